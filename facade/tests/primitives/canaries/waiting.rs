//! Canaries for condition variables, once-cells and futures.

use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use latchwork_facade::future::block_on;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicBool, AtomicU32, Condvar, Mutex, Once, OnceLock, poison};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::{Breaks, WeaklyBreaks};
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes =
        &[Breaks("sync/wait-without-check", "deadlock"), Breaks("sync/wait-once", "assertion")];
    canaries.add("sync/condvar", condvar, &[], mistakes);
    let mistakes = &[Breaks("sync/timeout-ignored", "assertion")];
    canaries.add("sync/condvar-timeout", timeout, &["notified", "timed out"], mistakes);
    canaries.add("sync/condvar-polls", polls, &[], &[]);
    canaries.add("sync/notify-all", notify_all, &[], &[Breaks("sync/notify-one", "deadlock")]);
    canaries.add("sync/std-signatures", std_signatures, &[], &[]);
    let mistakes = &[Breaks("sync/check-then-set", "assertion")];
    canaries.add("sync/once", once, &[], mistakes);
    let mistakes = &[WeaklyBreaks("sync/once-announced-relaxed", "assertion")];
    canaries.add("sync/once-lock", once_lock, &[], mistakes);
    canaries.add("sync/block-on", wakers, &[], &[Breaks("sync/waker-too-late", "deadlock")]);
    canaries.add("sync/block-on-polls", self_waking, &[], &[]);
}

fn condvar() {
    let is_ready = Mutex::new(false);
    let changed = Condvar::new();
    let announce = || {
        *is_ready.lock() = true;
        changed.notify_one();
    };
    beside(announce, || {
        let mut is_ready = is_ready.lock();
        if seeded_bug!("sync/wait-without-check") {
            return changed.wait(&mut is_ready);
        } else if seeded_bug!("sync/wait-once") && !*is_ready {
            changed.wait(&mut is_ready);
        } else {
            changed.wait_while(&mut is_ready, |is_ready| !*is_ready);
        }
        assert!(*is_ready);
    });
}

fn timeout() {
    let is_ready = Mutex::new(false);
    let changed = Condvar::new();
    let announce = || {
        *is_ready.lock() = true;
        changed.notify_one();
    };
    beside(announce, || {
        let mut is_ready = is_ready.lock();
        let limit = Duration::from_micros(1);
        let was_ready = *is_ready;
        let result = changed.wait_while_for(&mut is_ready, |is_ready| !*is_ready, limit);
        if result.timed_out() && !seeded_bug!("sync/timeout-ignored") {
            return mark!("timed out");
        }
        assert!(*is_ready);
        if !was_ready {
            mark!("notified");
        }
    });
}

/// Nobody notifies, so only timeouts end the wait.
fn polls() {
    let is_ready = Mutex::new(false);
    let changed = Condvar::new();
    beside(
        || *is_ready.lock() = true,
        || {
            let mut is_ready = is_ready.lock();
            while !*is_ready {
                changed.wait_until(&mut is_ready, Instant::now());
            }
        },
    );
}

/// The mistake shows only if a waiter that came later, and waits for something else, is notified.
fn notify_all() {
    let stage = Mutex::new(0);
    let changed = Condvar::new();
    let main = thread::current();
    let wait_for = |wanted: u32| {
        let mut stage = stage.lock();
        main.unpark();
        changed.wait_while(&mut stage, |stage| *stage < wanted);
    };
    thread::scope(|scope| {
        let first = scope.spawn(|| wait_for(1));
        thread::park();
        scope.spawn(|| wait_for(2));
        *stage.lock() = 1;
        if seeded_bug!("sync/notify-one") {
            changed.notify_one()
        } else {
            changed.notify_all()
        }
        first.join().unwrap();
        *stage.lock() = 2;
        changed.notify_all();
    });
}

fn std_signatures() {
    let is_ready = poison::Mutex::new(false);
    let changed = poison::Condvar::new();
    let data = poison::RwLock::new(0);
    let announce = || {
        *data.write().unwrap() = 1;
        *is_ready.lock().unwrap() = true;
        changed.notify_all();
    };
    beside(announce, || {
        drop(changed.wait_while(is_ready.lock().unwrap(), |is_ready| !*is_ready).unwrap());
        assert_eq!(*data.try_read().unwrap(), 1);
    });
}

fn once() {
    let once = Once::new();
    let runs = AtomicU32::new(0);
    let data = Data::default();
    let initialise = || {
        if seeded_bug!("sync/check-then-set") && !once.is_completed() {
            runs.fetch_add(1, Relaxed);
            return once.call_once(|| data.set(1));
        }
        once.call_once(|| (_, ()) = (runs.fetch_add(1, Relaxed), data.set(1)));
        assert_eq!(data.get(), 1);
    };
    beside(initialise, initialise);
    assert_eq!(runs.load(Relaxed), 1);
}

fn once_lock() {
    let cell = OnceLock::new();
    let data = Data::default();
    let is_set = AtomicBool::new(false);
    let set = || {
        data.set(1);
        cell.set(2).unwrap();
        is_set.store(true, relaxed_if(seeded_bug!("sync/once-announced-relaxed"), Release));
    };
    beside(set, || {
        let was_announced = is_set.load(Acquire);
        match cell.get() {
            Some(value) => assert_eq!((data.get(), *value), (1, 2)),
            None => assert!(!was_announced),
        }
        assert_eq!((*cell.wait(), data.get()), (2, 1));
    });
}

fn wakers() {
    let is_ready = AtomicBool::new(false);
    let waker = Mutex::new(None::<Waker>);
    let finish = || {
        is_ready.store(true, Release);
        let waker = waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    };
    let ready = poll_fn(|context| {
        let was_ready = is_ready.load(Acquire);
        *waker.lock() = Some(context.waker().clone());
        let is_ready =
            if seeded_bug!("sync/waker-too-late") { was_ready } else { is_ready.load(Acquire) };
        if is_ready { Poll::Ready(7) } else { Poll::Pending }
    });
    assert_eq!(beside(finish, || block_on(ready)).1, 7);
}

fn self_waking() {
    let is_ready = AtomicBool::new(false);
    let ready = poll_fn(|context| {
        if is_ready.load(Acquire) {
            return Poll::Ready(7);
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    assert_eq!(beside(|| is_ready.store(true, Release), || block_on(ready)).1, 7);
}
