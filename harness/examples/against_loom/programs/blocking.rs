//! Programs on the library's blocking primitives.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::{AtomicBool, Condvar, Mutex, RwLock, mpsc, thread};
use super::support::{Data, in_parallel};

pub(super) fn mutex_counter(threads: usize, rounds: usize) {
    let (count, _) = in_parallel(Mutex::new(0), threads, move |count, _| {
        for _ in 0..rounds {
            *count.lock().unwrap() += 1;
        }
    });
    assert_eq!(*count.lock().unwrap(), threads * rounds);
}

/// One writer keeps two numbers equal, and the readers never see them differ.
pub(super) fn rwlock(readers: usize, rounds: usize) {
    in_parallel(RwLock::new([0, 0]), 1 + readers, move |pair, me| {
        for round in 1..=rounds {
            if me == 0 {
                *pair.write().unwrap() = [round, round];
            } else {
                let pair = pair.read().unwrap();
                assert_eq!(pair[0], pair[1]);
            }
        }
    });
}

/// A producer hands items to a consumer through one slot.
pub(super) fn condvar_hand_off(items: usize) {
    in_parallel((Mutex::new(None), Condvar::new()), 2, move |(slot, changed), me| {
        let is_producer = me == 0;
        for item in 0..items {
            let mut slot = slot.lock().unwrap();
            while slot.is_some() == is_producer {
                slot = changed.wait(slot).unwrap();
            }
            if is_producer {
                *slot = Some(item);
            } else {
                assert_eq!(slot.take(), Some(item));
            }
            drop(slot);
            changed.notify_one();
        }
    });
}

/// Each sender's messages arrive in order.
pub(super) fn channel(senders: usize, messages: usize) {
    let (sender, receiver) = mpsc::channel();
    let spawn = |from: usize| {
        let sender = sender.clone();
        thread::spawn(move || (0..messages).for_each(|number| sender.send((from, number)).unwrap()))
    };
    let handles: Vec<_> = (0..senders).map(spawn).collect();
    let mut expected = vec![0; senders];
    for _ in 0..senders * messages {
        let (from, number) = receiver.recv().unwrap();
        assert_eq!(number, expected[from]);
        expected[from] += 1;
    }
    handles.into_iter().for_each(|handle| handle.join().unwrap());
}

/// A cell that is initialised by double-checked locking.
struct OnceCell {
    is_ready: AtomicBool,
    initialising: Mutex<()>,
    value: Data,
}

impl OnceCell {
    fn get_or_init(&self, value: usize) -> usize {
        if !self.is_ready.load(Acquire) {
            let _guard = self.initialising.lock().unwrap();
            if !self.is_ready.load(Relaxed) {
                self.value.set(value);
                self.is_ready.store(true, Release);
            }
        }
        self.value.get()
    }
}

/// The threads race to initialise the cell, and all get the same value.
pub(super) fn once_cell(threads: usize) {
    let cell = OnceCell {
        is_ready: AtomicBool::new(false),
        initialising: Mutex::new(()),
        value: Data::new(0),
    };
    let (_, values) = in_parallel(cell, threads, |cell, me| cell.get_or_init(me + 1));
    assert!(values.iter().all(|&value| value != 0 && value == values[0]));
}
