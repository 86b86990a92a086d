//! Canaries for publishing an object. Creating it is a write, which must happen before each use.

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicBool, AtomicPtr, AtomicU32, Mutex, Ordering, compiler_fence};
use latchwork_facade::{mark, seeded_bug};

use super::Mistake::{Breaks, RacesWithCreation};
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[RacesWithCreation("sync/new-cell-published-relaxed")];
    canaries.add("sync/publish-cell", cell, &["seen"], mistakes);
    let mistakes = &[RacesWithCreation("sync/new-atomic-published-relaxed")];
    canaries.add("sync/publish-atomic", atomic, &["seen"], mistakes);
    let mistakes = &[RacesWithCreation("sync/new-mutex-published-relaxed")];
    canaries.add("sync/publish-mutex", mutex, &["seen"], mistakes);
    canaries.add("sync/publish-older", older_than_the_reader, &["seen"], &[]);
    let mistakes = &[Breaks("sync/compiler-fence-trusted", "data-race")];
    canaries.add("sync/publish-fenced", fenced, &[], mistakes);
}

/// One thread stores the pointer to the box that `make` returns, and another reads through it.
fn publish<T: Send + Sync>(make: impl FnOnce() -> Box<T> + Send, order: Ordering, read: fn(&T)) {
    let slot = AtomicPtr::<T>::default();
    beside(
        || slot.store(Box::into_raw(make()), order),
        || {
            // SAFETY: the box is freed only after both threads have ended.
            if let Some(value) = unsafe { slot.load(Acquire).as_ref() } {
                mark!("seen");
                read(value);
            }
        },
    );
    // SAFETY: the pointer came from a box, and both threads have ended.
    drop(unsafe { Box::from_raw(slot.into_inner()) });
}

fn cell() {
    let order = relaxed_if(seeded_bug!("sync/new-cell-published-relaxed"), Release);
    publish(Box::<Data>::default, order, |it| assert_eq!(it.get(), 0));
}

fn atomic() {
    let order = relaxed_if(seeded_bug!("sync/new-atomic-published-relaxed"), Release);
    publish(|| Box::new(AtomicU32::new(7)), order, |it| assert_eq!(it.load(Relaxed), 7));
}

fn mutex() {
    let order = relaxed_if(seeded_bug!("sync/new-mutex-published-relaxed"), Release);
    publish(|| Box::new(Mutex::new(7)), order, |it| assert_eq!(*it.lock(), 7));
}

/// The spawn orders the creation before the reader, so the pointer needs no ordering.
fn older_than_the_reader() {
    let mut objects = Box::new((Data::default(), AtomicU32::new(7), Mutex::new(7)));
    let slot = AtomicPtr::<(Data, AtomicU32, Mutex<u32>)>::default();
    let read = || {
        // SAFETY: the box outlives this thread, and nobody else uses it meanwhile.
        if let Some((cell, atomic, mutex)) = unsafe { slot.load(Relaxed).as_ref() } {
            mark!("seen");
            assert_eq!((cell.get(), atomic.load(Relaxed), *mutex.lock()), (0, 7, 7));
        }
    };
    beside(read, || slot.store(&raw mut *objects, Relaxed));
}

/// A compiler fence orders nothing between threads.
fn fenced() {
    let data = Data::default();
    let is_ready = AtomicBool::new(false);
    let is_mistaken = seeded_bug!("sync/compiler-fence-trusted");
    let fence = if is_mistaken { compiler_fence } else { latchwork_facade::sync::fence };
    let publish = || (data.set(1), fence(Release), is_ready.store(true, Relaxed));
    beside(publish, || assert!(!is_ready.load(Acquire) || data.get() == 1));
}
