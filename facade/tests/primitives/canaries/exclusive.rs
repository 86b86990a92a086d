//! Canaries for `get_mut`, `into_inner` and dropping, each of which writes a cell or an atomic.

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::Ordering::{AcqRel, Relaxed};
use latchwork_facade::sync::{AtomicU32, unmodelled};

use super::Mistake::{Breaks, RacesWithAtomic};
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[
        RacesWithAtomic("sync/atomic-borrowed-unordered"),
        RacesWithAtomic("sync/atomic-consumed-unordered"),
        RacesWithAtomic("sync/atomic-dropped-unordered"),
    ];
    canaries.add("sync/exclusive-atomic", atomic, &[], mistakes);
    let mistakes = &[
        Breaks("sync/cell-borrowed-unordered", "data-race"),
        Breaks("sync/cell-consumed-unordered", "data-race"),
        Breaks("sync/cell-dropped-unordered", "data-race"),
    ];
    canaries.add("sync/exclusive-cell", cell, &[], mistakes);
    canaries.add("sync/exclusive-in-std-arc", dropped_by_std_arc, &[], &[]);
}

/// A value that two threads share by a hand-written count. No checker watches the slot itself.
struct Counted<T> {
    owners: AtomicU32,
    slot: std::cell::UnsafeCell<Option<T>>,
}

// SAFETY: only the last owner changes the slot. A seeded mistake removes the order before that only
// under a checker, which runs one thread at a time.
unsafe impl<T: Send + Sync> Sync for Counted<T> {}

/// Two threads `share` the value, and the last to finish passes it to `own`.
fn last_owner<T: Send + Sync>(value: T, share: fn(&T), own: fn(&mut Option<T>), is_mistaken: bool) {
    let counted = &Counted { owners: AtomicU32::new(2), slot: Some(value).into() };
    let leave = move || {
        let Counted { owners, slot } = counted;
        // SAFETY: this thread is still an owner, so nobody changes the slot.
        share(unsafe { &*slot.get() }.as_ref().unwrap());
        if owners.fetch_sub(1, relaxed_if(is_mistaken, AcqRel)) == 1 {
            // SAFETY: the other owner has finished.
            own(unsafe { &mut *slot.get() });
        }
    };
    beside(leave, leave);
}

fn atomic() {
    let run = |own, is_mistaken| {
        last_owner(AtomicU32::new(7), |it| assert_eq!(it.load(Relaxed), 7), own, is_mistaken);
    };
    run(|it| *it.as_mut().unwrap().get_mut() = 8, seeded_bug!("sync/atomic-borrowed-unordered"));
    run(|it| _ = it.take().unwrap().into_inner(), seeded_bug!("sync/atomic-consumed-unordered"));
    run(|it| *it = None, seeded_bug!("sync/atomic-dropped-unordered"));
}

fn cell() {
    let run = |own, is_mistaken| {
        last_owner(Data::default(), |it| assert_eq!(it.get(), 0), own, is_mistaken);
    };
    run(|it| *it.as_mut().unwrap().0.get_mut() = 8, seeded_bug!("sync/cell-borrowed-unordered"));
    run(|it| _ = it.take().unwrap().0.into_inner(), seeded_bug!("sync/cell-consumed-unordered"));
    run(|it| *it = None, seeded_bug!("sync/cell-dropped-unordered"));
}

/// std's `Arc` orders the drop of its value, although no checker sees its count.
fn dropped_by_std_arc() {
    let own = unmodelled::Arc::new(AtomicU32::new(0));
    let other = unmodelled::Arc::clone(&own);
    let (left, right) =
        beside(move || other.fetch_add(1, Relaxed), move || own.fetch_add(1, Relaxed));
    assert_eq!(left + right, 1);
}
