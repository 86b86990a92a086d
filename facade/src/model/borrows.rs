//! Counts the guards that have given out references to a lock's data, as a `RefCell` does.
//!
//! The real lock keeps such references apart, but a seeded bug or the audit may skip it. This count
//! then stops the second of two conflicting references from being made. A guard is counted from its
//! first use until its release, since nothing tells when the references that it gave out end.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

const READER: u32 = 1;
const WRITER: u32 = 1 << 31;

/// The sum of the shares of a lock's guards.
pub(super) struct Borrows(AtomicU32);

impl Borrows {
    pub(super) const fn new() -> Self {
        Self(AtomicU32::new(0))
    }
}

/// One guard's share: zero, `READER` or `WRITER`. It is atomic because several threads may read
/// through one guard at once.
#[derive(Default)]
pub(super) struct Borrow(AtomicU32);

impl Borrow {
    /// Counts the guard as a reader or a writer. Returns false if that conflicts with another
    /// guard. A caller that `writes` has the guard to itself.
    pub(super) fn extend(&self, lock: &Borrows, writes: bool) -> bool {
        let wanted = if writes { WRITER } else { READER };
        let held = self.0.load(Acquire);
        if held >= wanted {
            return true;
        }
        let most_others = if writes { 0 } else { WRITER - 2 };
        let admit = |all: u32| (all - held <= most_others).then(|| all - held + wanted);
        if lock.0.fetch_update(AcqRel, Acquire, admit).is_err() {
            return false;
        }
        if self.0.swap(wanted, AcqRel) != held {
            // Another thread that reads through this guard has counted it meanwhile.
            lock.0.fetch_sub(READER, Release);
        }
        true
    }

    /// Takes the guard out of the count. The references that it gave out must have ended.
    pub(super) fn end(&mut self, lock: &Borrows) {
        let share = std::mem::take(self.0.get_mut());
        if share != 0 {
            lock.0.fetch_sub(share, Release);
        }
    }
}
