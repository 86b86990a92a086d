//! Canaries for cells, tracked allocations and compare-and-swap.

use std::ptr;

use latchwork_facade::alloc::{allocate, deref, free};
use latchwork_facade::sync::Ordering::{AcqRel, Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicBool, AtomicI8, AtomicPtr, AtomicU32, fence};
use latchwork_facade::{mark, seeded_bug};

use super::Mistake::{Breaks, WeaklyBreaks};
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    canaries.add("sync/cell", cell, &[], &[Breaks("sync/cell-published-relaxed", "data-race")]);
    let mistakes = &[
        Breaks("sync/pointer-published-relaxed", "data-race"),
        Breaks("sync/loser-not-freed", "leak"),
        Breaks("sync/freed-twice", "use-after-free"),
        Breaks("sync/read-after-free", "use-after-free"),
    ];
    canaries.add("sync/allocation", install, &["lost"], mistakes);
    let mistakes = &[
        Breaks("sync/count-freed-early", "use-after-free"),
        Breaks("sync/count-released-relaxed", "data-race"),
    ];
    canaries.add("sync/counted-by-hand", counted, &[], mistakes);
    let mistakes = &[Breaks("sync/weak-swap-not-retried", "assertion")];
    canaries.add("sync/weak-swap", weak_swap, &[], mistakes);
    let mistakes = &[WeaklyBreaks("sync/failed-swap-trusted", "assertion")];
    canaries.add("sync/failed-swap", failed_swap, &[], mistakes);
}

fn cell() {
    let data = Data::default();
    let is_ready = AtomicBool::new(false);
    let order = relaxed_if(seeded_bug!("sync/cell-published-relaxed"), Release);
    let publish = || (data.set(1), is_ready.store(true, order));
    beside(publish, || assert!(!is_ready.load(Acquire) || data.get() == 1));
}

/// Two threads race to fill one slot.
fn install() {
    let slot = AtomicPtr::<u32>::default();
    let order = relaxed_if(seeded_bug!("sync/pointer-published-relaxed"), AcqRel);
    let fill = || {
        let own = allocate(7);
        let Err(winner) = slot.compare_exchange(ptr::null_mut(), own, order, Acquire) else {
            return;
        };
        mark!("lost");
        // SAFETY: the winner's allocation is freed only after both threads have ended, and no other
        // thread has seen `own`. The seeded mistakes are armed only under a checker, which stops
        // them before they touch the memory.
        unsafe {
            assert_eq!(*deref(winner), 7);
            if !seeded_bug!("sync/loser-not-freed") {
                free(own);
            }
            if seeded_bug!("sync/freed-twice") {
                free(own);
            }
            if seeded_bug!("sync/read-after-free") {
                deref(own);
            }
        }
    };
    beside(fill, fill);
    // SAFETY: both threads have ended.
    assert_eq!(unsafe { free(slot.into_inner()) }, 7);
}

/// An atomic in a tracked allocation is checked even when it is reached without `deref`.
fn counted() {
    let shared = AtomicPtr::new(allocate(AtomicU32::new(2)));
    let give_up = || {
        let count = shared.load(Relaxed);
        let order = relaxed_if(seeded_bug!("sync/count-released-relaxed"), Release);
        let last = if seeded_bug!("sync/count-freed-early") { 2 } else { 1 };
        // SAFETY: each thread owns one of the two references, and only the last to give its own up
        // frees the count. The seeded mistakes are armed only under a checker, which keeps freed
        // memory.
        unsafe {
            if (*count).fetch_sub(1, order) == last {
                fence(Acquire);
                free(count);
            }
        }
    };
    beside(give_up, give_up);
}

fn weak_swap() {
    let balance = AtomicI8::new(0);
    let is_claimed = AtomicBool::new(false);
    let withdraw = || balance.fetch_update(Relaxed, Relaxed, |old| Some(old - 1)).unwrap();
    beside(withdraw, withdraw);
    while is_claimed.compare_exchange_weak(false, true, Relaxed, Relaxed).is_err()
        && !seeded_bug!("sync/weak-swap-not-retried")
    {}
    assert_eq!((balance.load(Relaxed), is_claimed.load(Relaxed)), (-2, true));
}

/// A compare-and-swap that fails is only a load, and may be as stale as one.
fn failed_swap() {
    let stage = AtomicU32::new(0);
    let is_ready = AtomicBool::new(false);
    let order = relaxed_if(seeded_bug!("sync/failed-swap-trusted"), Release);
    let advance = || stage.compare_exchange(1, 2, Relaxed, Relaxed).is_ok();
    beside(
        || (stage.store(1, Relaxed), is_ready.store(true, order)),
        || assert!(!is_ready.load(Acquire) || advance()),
    );
}
