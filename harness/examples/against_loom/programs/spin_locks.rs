//! Three locks that spin. Under each, two threads increment a counter, `increments` times in all.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use super::primitives::{AtomicBool, AtomicUsize, fence, spin_loop};
use super::support::{Data, in_parallel};

/// `me` is the thread's number, which is 0 or 1.
trait Lock: Default + Send + Sync + 'static {
    fn lock(&self, me: usize);
    fn unlock(&self, me: usize);
}

fn count_under<L: Lock>(increments: usize) {
    let (shared, _) = in_parallel((L::default(), Data::new(0)), 2, move |(lock, count), me| {
        for _ in (me..increments).step_by(2) {
            lock.lock(me);
            count.set(count.get() + 1);
            lock.unlock(me);
        }
    });
    assert_eq!(shared.1.get(), increments);
}

#[derive(Default)]
struct TestAndSet {
    is_locked: AtomicBool,
}

impl Lock for TestAndSet {
    fn lock(&self, _: usize) {
        while self.is_locked.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            spin_loop();
        }
    }

    fn unlock(&self, _: usize) {
        self.is_locked.store(false, Release);
    }
}

pub(super) fn test_and_set(increments: usize) {
    count_under::<TestAndSet>(increments);
}

#[derive(Default)]
struct Ticket {
    next: AtomicUsize,
    serving: AtomicUsize,
}

impl Lock for Ticket {
    fn lock(&self, _: usize) {
        let ticket = self.next.fetch_add(1, Relaxed);
        while self.serving.load(Acquire) != ticket {
            spin_loop();
        }
    }

    fn unlock(&self, _: usize) {
        self.serving.fetch_add(1, Release);
    }
}

pub(super) fn ticket(increments: usize) {
    count_under::<Ticket>(increments);
}

#[derive(Default)]
struct Peterson {
    wants: [AtomicBool; 2],
    turn: AtomicUsize,
}

impl Lock for Peterson {
    fn lock(&self, me: usize) {
        let other = 1 - me;
        self.wants[me].store(true, Relaxed);
        fence(SeqCst);
        // A store would do, but loom does not put two threads' stores in one order.
        self.turn.swap(other, AcqRel);
        fence(SeqCst);
        while self.wants[other].load(Acquire) && self.turn.load(Acquire) == other {
            spin_loop();
        }
    }

    fn unlock(&self, me: usize) {
        self.wants[me].store(false, Release);
    }
}

pub(super) fn peterson(increments: usize) {
    count_under::<Peterson>(increments);
}
