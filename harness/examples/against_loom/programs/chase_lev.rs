//! Chase and Lev's work-stealing deque, with the orderings of "Correct and Efficient Work-Stealing
//! for Weak Memory Models" (Lê, Pop, Cohen and Zappa Nardelli, 2013). It never has to grow.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::primitives::{AtomicUsize, fence};
use super::support::{assert_each_once, in_parallel};

const CAPACITY: usize = 8;
/// Both ends start here, so that `take` can step back from an empty deque.
const START: usize = 1;

struct Deque {
    top: AtomicUsize,
    bottom: AtomicUsize,
    slots: [AtomicUsize; CAPACITY],
}

impl Deque {
    fn push(&self, item: usize) {
        let bottom = self.bottom.load(Relaxed);
        self.slots[bottom % CAPACITY].store(item, Relaxed);
        fence(Release);
        self.bottom.store(bottom + 1, Relaxed);
    }

    fn take(&self) -> Option<usize> {
        let bottom = self.bottom.load(Relaxed) - 1;
        self.bottom.store(bottom, Relaxed);
        fence(SeqCst);
        let top = self.top.load(Relaxed);
        let item = (top <= bottom).then(|| self.slots[bottom % CAPACITY].load(Relaxed));
        if top < bottom {
            return item;
        }
        // At most one item is left, and a thief may be taking it.
        let item = item.filter(|_| self.advance_top(top));
        self.bottom.store(bottom + 1, Relaxed);
        item
    }

    fn steal(&self) -> Option<usize> {
        let top = self.top.load(Acquire);
        fence(SeqCst);
        let bottom = self.bottom.load(Acquire);
        let item = (top < bottom).then(|| self.slots[top % CAPACITY].load(Relaxed));
        item.filter(|_| self.advance_top(top))
    }

    fn advance_top(&self, top: usize) -> bool {
        self.top.compare_exchange(top, top + 1, SeqCst, Relaxed).is_ok()
    }
}

/// The owner pushes the items and takes back what it can, while each thief tries to steal one.
pub(super) fn take_and_steal(items: usize, thieves: usize) {
    let deque = Deque {
        top: AtomicUsize::new(START),
        bottom: AtomicUsize::new(START),
        slots: Default::default(),
    };
    let (deque, took) = in_parallel(deque, 1 + thieves, move |deque, me| {
        if me != 0 {
            return Vec::from_iter(deque.steal());
        }
        (1..=items).for_each(|item| deque.push(item));
        (0..items).filter_map(|_| deque.take()).collect()
    });
    assert_each_once(took, || deque.take(), items);
}
