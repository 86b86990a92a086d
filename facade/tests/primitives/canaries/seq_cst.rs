//! Canaries that are correct only because of `SeqCst`. Each mistake weakens one operation or fence.

use latchwork_facade::seeded_bug;
use latchwork_facade::sync::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicBool, fence};

use super::Mistake::WeaklyBreaks;
use super::beside;
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[WeaklyBreaks("sync/readers-only-acquire", "assertion")];
    canaries.add("sync/seq-cst-readers-agree", || readers_agree(SeqCst), &[], mistakes);
    canaries.add("sync/seq-cst-readers-of-releases", || readers_agree(Release), &[], &[]);
    let mistakes = &[WeaklyBreaks("sync/dekker-only-acq-rel", "assertion")];
    canaries.add("sync/seq-cst-dekker", dekker, &[], mistakes);
    let mistakes = &[WeaklyBreaks("sync/fence-only-acq-rel", "assertion")];
    canaries.add("sync/seq-cst-fence-and-access", fence_and_access, &[], mistakes);
    canaries.add("sync/seq-cst-fence-after-read", fence_after_read, &[], &[]);
}

/// Independent reads of independent writes.
fn readers_agree(write: Ordering) {
    let x = AtomicBool::new(false);
    let y = AtomicBool::new(false);
    let read = if seeded_bug!("sync/readers-only-acquire") { Acquire } else { SeqCst };
    let came_first =
        |first: &AtomicBool, second: &AtomicBool| first.load(read) && !second.load(read);
    let readers = || beside(|| came_first(&x, &y), || came_first(&y, &x));
    let (_, (_, orders)) =
        beside(|| x.store(true, write), || beside(|| y.store(true, write), readers));
    assert_ne!(orders, (true, true));
}

fn dekker() {
    let x = AtomicBool::new(false);
    let y = AtomicBool::new(false);
    let write = if seeded_bug!("sync/dekker-only-acq-rel") { AcqRel } else { SeqCst };
    let enters =
        |own: &AtomicBool, other: &AtomicBool| !own.swap(true, write) && !other.load(SeqCst);
    assert_ne!(beside(|| enters(&x, &y), || enters(&y, &x)), (true, true));
}

fn fence_and_access() {
    let x = AtomicBool::new(false);
    let y = AtomicBool::new(false);
    let by_access = || (x.store(true, SeqCst), y.load(SeqCst)).1;
    let by_fence = || {
        y.store(true, Relaxed);
        fence(if seeded_bug!("sync/fence-only-acq-rel") { AcqRel } else { SeqCst });
        x.load(Relaxed)
    };
    assert_ne!(beside(by_access, by_fence), (false, false));
}

/// Read-to-write causality: the fence passes on a write that its thread only saw.
fn fence_after_read() {
    let x = AtomicBool::new(false);
    let y = AtomicBool::new(false);
    let x_then_y = || (x.load(Relaxed), fence(SeqCst)).0 && !y.load(Relaxed);
    let y_then_x = || (y.store(true, SeqCst), !x.load(SeqCst)).1;
    assert_ne!(beside(|| x.store(true, Relaxed), || beside(x_then_y, y_then_x)).1, (true, true));
}
