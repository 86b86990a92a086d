//! Canaries for locks: readers behind a queued writer, and mapped guards.

use latchwork_facade::sync::{MappedMutexGuard, Mutex, MutexGuard};
use latchwork_facade::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::Breaks;
use super::beside;
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/reader-awaits-reader", "deadlock")];
    canaries.add("sync/queued-writer", queued_writer, &[], mistakes);
    canaries.add("sync/try-read-behind-writer", try_read_behind_writer, &["shut out"], &[]);
    let mistakes = &[Breaks("sync/mapped-guard-dropped", "assertion")];
    canaries.add("sync/mapped-guards", mapped_guards, &[], mistakes);
}

/// The mistake is harmless unless a writer comes between the two readers.
fn queued_writer() {
    let lock = RwLock::new(0);
    let read_twice = || {
        let first = seeded_bug!("sync/reader-awaits-reader").then(|| lock.read());
        assert!(beside(|| *lock.read(), || ()).0 <= 1);
        drop(first);
    };
    beside(|| *lock.write() += 1, read_twice);
}

fn try_read_behind_writer() {
    let lock = RwLock::new(0);
    thread::scope(|scope| {
        let first = lock.read();
        scope.spawn(|| *lock.write() += 1);
        let second = beside(|| lock.try_read().map(|value| *value), || ()).0;
        let Some(second) = second else { return mark!("shut out") };
        assert_eq!(second, *first);
    });
}

/// A guard that is mapped to a part of the data keeps the whole lock held.
fn mapped_guards() {
    let lists = Mutex::new((vec![0], ()));
    let totals = RwLock::new([0; 2]);
    let count = || {
        let list = MutexGuard::map(lists.lock(), |lists| &mut lists.0);
        let list = MappedMutexGuard::try_map(list, |list| list.get_mut(1)).unwrap_err();
        MappedMutexGuard::map(list, |list| &mut list[0])
    };
    let add = || {
        let mut held = count();
        let next = *held + 1;
        if seeded_bug!("sync/mapped-guard-dropped") {
            drop(held);
            held = count();
        }
        *held = next;
        *RwLockWriteGuard::map(totals.write(), |totals| &mut totals[1]) += 1;
    };
    beside(add, add);
    assert_eq!((*count(), *RwLockReadGuard::map(totals.read(), |totals| &totals[1])), (2, 2));
}
