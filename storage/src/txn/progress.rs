//! Lets a waiter see that the connection it waits for is working through a long statement, so that
//! the waiter can restart its lock timeout.
//!
//! A *call* is one statement or scan that the user starts. Only progress within a single call
//! counts. So a transaction that makes an endless series of short calls still makes its waiters
//! time out.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Label};

use super::Txn;

/// The counter's lowest bit, which is set while an index is being built.
const BUILDING: u64 = 1;
/// What each row or page adds to the counter.
const STEP: u64 = 2;
/// What a new call adds to the counter, whose upper half therefore numbers the calls. A carry from
/// the steps is harmless: it only makes one call look like two.
const CALL: u64 = 1 << 32;

/// A connection's progress counter. Only that connection writes it. Relaxed ordering is enough,
/// because it publishes no other data and decides only how long a waiter waits.
pub(super) struct Progress(AtomicU64);

/// One reading of a connection's progress counter.
#[derive(Clone, Copy)]
pub(super) struct ProgressReading {
    /// The counter's address, which tells one connection's readings from another's.
    connection: usize,
    count: u64,
}

/// What a connection has done between two readings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProgressChange {
    None,
    /// It has begun another call. Only a further reading can tell whether that is a long one.
    NewCall,
    /// It has advanced within one call, or is building an index.
    Progress,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0).labelled(Label::new("progress count")))
    }

    pub(super) fn activity(&self) -> ProgressReading {
        ProgressReading { connection: std::ptr::from_ref(self).addr(), count: self.0.load(Relaxed) }
    }

    #[inline]
    fn add(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

impl ProgressReading {
    /// Compares this reading with an earlier one, which is ignored if it is of another connection.
    pub(super) fn since(self, before: Option<Self>) -> ProgressChange {
        match before.filter(|it| it.connection == self.connection && it.count != self.count) {
            _ if self.count & BUILDING != 0 => ProgressChange::Progress,
            Some(before) if before.count / CALL == self.count / CALL => ProgressChange::Progress,
            Some(_) => ProgressChange::NewCall,
            None => ProgressChange::None,
        }
    }
}

/// Makes the connection count as progressing until it is dropped. An index build needs this,
/// because its sort runs for a long time with no row or page to report.
pub struct IndexBuildGuard<'a>(&'a Progress);

impl Drop for IndexBuildGuard<'_> {
    fn drop(&mut self) {
        // The bit is set, so adding it again clears it and carries into the steps.
        self.0.add(BUILDING);
    }
}

impl Txn {
    /// Notes that a new call has begun. The counter shows it at the next `note_progress`.
    #[inline]
    pub fn begin_call(&self) {
        self.is_new_call.set(true);
    }

    /// Counts one more row or page of the current call. Does nothing if the connection has neither
    /// an id nor a reservation, since nobody can then be waiting for it.
    #[inline]
    pub fn note_progress(&self) {
        if self.id.is_some() || self.reservation.is_some() {
            self.progress.add(if self.is_new_call.take() { CALL } else { STEP });
        }
    }

    pub fn begin_building(&self) -> IndexBuildGuard<'_> {
        self.progress.add(BUILDING);
        IndexBuildGuard(&self.progress)
    }
}
