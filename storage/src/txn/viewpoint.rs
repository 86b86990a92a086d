//! Comparing what two transactions see.
//!
//! Commits become visible in one order, so of any two snapshots, one includes all that the other
//! does. A fact such as "this row has been deleted" can therefore be shared between transactions,
//! labelled with the earliest viewpoint from which it is known to hold.

use super::recent_commits::CommitNumber;
use super::{Txn, Xid};

/// The work that a transaction sees: the commits up to some moment, and perhaps its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Viewpoint {
    /// The transaction, and how many times it has undone deletions by rolling back to a savepoint.
    /// What it found to be deleted before one of those need not be so afterwards.
    writer: Option<(Xid, u64)>,
    last_commit: CommitNumber,
}

impl Viewpoint {
    /// Whether this viewpoint is sure to see all the work that `other` does.
    #[inline]
    pub fn includes(self, other: Self) -> bool {
        self.last_commit >= other.last_commit
            && other.writer.is_none_or(|writer| self.writer == Some(writer))
    }

    /// Returns the viewpoint without the transaction's own work.
    pub fn committed(self) -> Self {
        Self { writer: None, ..self }
    }

    /// Returns the earliest viewpoint that includes both. They must not have different writers.
    pub fn join(self, other: Self) -> Self {
        Self {
            writer: self.writer.or(other.writer),
            last_commit: self.last_commit.max(other.last_commit),
        }
    }

    #[cfg(test)]
    pub(crate) fn after(commits: u64, writer: Option<Xid>) -> Self {
        Self { writer: writer.map(|xid| (xid, 0)), last_commit: CommitNumber(commits) }
    }
}

impl Txn {
    /// Returns what the transaction sees. It is `None` on a standby, where replay changes the
    /// indexes without updating what is known about them.
    #[inline]
    pub fn viewpoint(&self) -> Option<Viewpoint> {
        self.snapshot.generation.filter(|_| !self.snapshot.is_on_standby)?;
        let writer = self.id.map(|xid| (xid, self.restorations));
        Some(Viewpoint { writer, last_commit: self.snapshot.last_commit })
    }

    /// Notes that rows which the transaction had deleted are visible to it again.
    pub fn note_rows_restored(&mut self) {
        self.restorations += 1;
    }
}
