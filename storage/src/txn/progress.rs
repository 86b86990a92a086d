//! How a connection shows those who wait for it that it is working through a long statement.
//!
//! Only progress within one call counts. So a transaction that makes short calls without end still
//! makes its waiters time out.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Label};

use super::Txn;

/// The count's lowest bit says that an index is being built.
const BUILDING: u64 = 1;
const STEP: u64 = 2;
/// Its upper half numbers the calls. A carry from the steps only makes one call look like two.
const CALL: u64 = 1 << 32;

/// Only its connection writes it. It orders nothing, and decides only how long a waiter waits.
pub(super) struct Progress(AtomicU64);

/// One look at a connection's progress.
#[derive(Clone, Copy)]
pub(super) struct Activity {
    /// The address of the connection's count, which tells it from another's.
    connection: usize,
    count: u64,
}

/// What a connection has done between two looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProgressChange {
    None,
    /// Only a further look can tell whether it is a long one.
    NewCall,
    Progress,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0).labelled(Label::new("progress count")))
    }

    pub(super) fn activity(&self) -> Activity {
        Activity { connection: std::ptr::from_ref(self).addr(), count: self.0.load(Relaxed) }
    }

    #[inline]
    fn add(&self, amount: u64) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount), Relaxed);
    }
}

impl Activity {
    pub(super) fn since(self, before: Option<Self>) -> ProgressChange {
        match before.filter(|it| it.connection == self.connection && it.count != self.count) {
            _ if self.count & BUILDING != 0 => ProgressChange::Progress,
            Some(before) if before.count / CALL == self.count / CALL => ProgressChange::Progress,
            Some(_) => ProgressChange::NewCall,
            None => ProgressChange::None,
        }
    }
}

/// Lasts as long as an index build, whose sort works for a while with no step to count.
pub struct Building<'a>(&'a Progress);

impl Drop for Building<'_> {
    fn drop(&mut self) {
        self.0.add(BUILDING);
    }
}

impl Txn {
    #[inline]
    pub fn begin_call(&self) {
        self.is_new_call.set(true);
    }

    /// For each further row or page of one statement.
    #[inline]
    pub fn note_progress(&self) {
        if self.id.is_some() || self.reservation.is_some() {
            self.progress.add(if self.is_new_call.take() { CALL } else { STEP });
        }
    }

    pub fn begin_building(&self) -> Building<'_> {
        self.progress.add(BUILDING);
        Building(&self.progress)
    }
}
