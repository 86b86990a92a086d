//! Bounded queues in an array: Lamport's for one producer and one consumer, and Vyukov's for many.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::{AtomicUsize, spin_loop};
use super::support::{Data, assert_each_once, in_parallel};

const SPSC_CAPACITY: usize = 2;
const MPMC_CAPACITY: usize = 4;

struct Spsc {
    head: AtomicUsize,
    tail: AtomicUsize,
    slots: [Data; SPSC_CAPACITY],
}

impl Spsc {
    fn push(&self, item: usize) {
        let tail = self.tail.load(Relaxed);
        while tail - self.head.load(Acquire) == SPSC_CAPACITY {
            spin_loop();
        }
        self.slots[tail % SPSC_CAPACITY].set(item);
        self.tail.store(tail + 1, Release);
    }

    fn pop(&self) -> usize {
        let head = self.head.load(Relaxed);
        while self.tail.load(Acquire) == head {
            spin_loop();
        }
        let item = self.slots[head % SPSC_CAPACITY].get();
        self.head.store(head + 1, Release);
        item
    }
}

/// The items arrive in order, and each side waits for the other when it must.
pub(super) fn spsc(items: usize) {
    let slots = std::array::from_fn(|_| Data::new(0));
    let ring = Spsc { head: AtomicUsize::new(0), tail: AtomicUsize::new(0), slots };
    in_parallel(ring, 2, move |ring, me| {
        for item in 1..=items {
            match me {
                0 => ring.push(item),
                _ => assert_eq!(ring.pop(), item),
            }
        }
    });
}

struct Slot {
    /// The position of the push that may fill the slot, or one more once that push has done so.
    stamp: AtomicUsize,
    item: Data,
}

struct Mpmc {
    head: AtomicUsize,
    tail: AtomicUsize,
    slots: [Slot; MPMC_CAPACITY],
}

impl Mpmc {
    /// Claims the next position of `end`, if its slot's stamp is `lead` ahead of that position.
    fn claim(&self, end: &AtomicUsize, lead: usize) -> Option<(usize, &Slot)> {
        let mut position = end.load(Relaxed);
        loop {
            let slot = &self.slots[position % MPMC_CAPACITY];
            if slot.stamp.load(Acquire) < position + lead {
                return None;
            }
            // If the stamp is further ahead, another thread has moved `end`, and this fails.
            match end.compare_exchange_weak(position, position + 1, Relaxed, Relaxed) {
                Ok(_) => return Some((position, slot)),
                Err(newer) => position = newer,
            }
        }
    }

    fn push(&self, item: usize) {
        let (position, slot) = self.claim(&self.tail, 0).expect("the queue has room");
        slot.item.set(item);
        slot.stamp.store(position + 1, Release);
    }

    fn pop(&self) -> Option<usize> {
        let (position, slot) = self.claim(&self.head, 1)?;
        let item = slot.item.get();
        slot.stamp.store(position + MPMC_CAPACITY, Release);
        Some(item)
    }
}

/// The threads share out the items. Each pushes its share, and then tries to pop one.
pub(super) fn mpmc(threads: usize, items: usize) {
    let slots =
        std::array::from_fn(|index| Slot { stamp: AtomicUsize::new(index), item: Data::new(0) });
    let queue = Mpmc { head: AtomicUsize::new(0), tail: AtomicUsize::new(0), slots };
    let (queue, took) = in_parallel(queue, threads, move |queue, me| {
        (me + 1..=items).step_by(threads).for_each(|item| queue.push(item));
        Vec::from_iter(queue.pop())
    });
    assert_each_once(took, || queue.pop(), items);
}
