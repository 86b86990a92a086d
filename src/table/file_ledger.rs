//! Gives out file numbers, and tracks the files that changes of definition have left unused, so
//! that neither takes a listing of the directory.
//!
//! The ledger is only in memory. So it knows nothing of what came before the database was opened or
//! promoted, and for that, vacuum compares the directory with the catalog.

use std::collections::BTreeSet;

use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{TxnOutcome, Xid};

use super::schema::Heaps;

/// What one transaction has done to the set of files that the catalog names.
#[derive(Default)]
pub(super) struct FileChanges {
    pub added: Vec<FileId>,
    pub removed: Vec<FileId>,
}

pub(super) struct FileLedger {
    /// Above the number of every file that exists or is being created, even for a transaction that
    /// has aborted. It is `None` until the directory has been listed.
    pub next_file: Option<u32>,
    /// Each unused file, after the horizon from which no snapshot can know of it.
    unused: BTreeSet<(Xid, FileId)>,
    /// The ledger has the files that this transaction and all later ones leave.
    complete_from: Xid,
    /// The horizon at which vacuum last compared the directory with the catalog.
    compared_at: Xid,
}

impl FileLedger {
    pub(super) fn starting_at(next: Xid) -> Self {
        Self {
            next_file: None,
            unused: BTreeSet::new(),
            complete_from: next,
            compared_at: Xid::NONE,
        }
    }

    /// Notes the files that the transaction `xid` has left unused by ending.
    pub(super) fn settle(&mut self, xid: Xid, changes: FileChanges, outcome: TxnOutcome) {
        let (horizon, files) = match outcome {
            TxnOutcome::Committed => (Xid(xid.0 + 1), changes.removed),
            TxnOutcome::Aborted => (Xid::NONE, changes.added),
        };
        self.unused.extend(files.into_iter().map(|file| (horizon, file)));
    }

    /// Returns the files that can be removed at `horizon`.
    pub(super) fn removable(&self, horizon: Xid) -> BTreeSet<FileId> {
        self.unused.range(..=(horizon, FileId(u32::MAX))).map(|unused| unused.1).collect()
    }

    /// Notes that `removed`, which includes what was [`removable`](Self::removable), is gone.
    pub(super) fn forget(&mut self, horizon: Xid, removed: &BTreeSet<FileId>) {
        let due = ..=(horizon, FileId(u32::MAX));
        self.unused.extract_if(due, |unused| removed.contains(&unused.1)).for_each(drop);
    }

    /// Whether the directory may have files that can be removed at `horizon`, and are not listed.
    pub(super) fn needs_comparison(&self, horizon: Xid) -> bool {
        self.compared_at < self.complete_from.min(horizon)
    }

    pub(super) fn note_comparison(&mut self, horizon: Xid) {
        self.compared_at = horizon;
    }
}

/// Returns the first number that is above those of the `existing` files and the catalog's own.
pub(super) fn first_number_after(existing: &[FileId]) -> u32 {
    let files = existing.iter().copied().chain(Heaps::OF_CATALOG.files());
    files.map(|file| file.0.saturating_add(1)).fold(0, u32::max)
}

/// Fails unless there are `count` numbers from `first`, and one more for the counter.
pub(super) fn require_numbers(first: u32, count: u32) -> Result<()> {
    first.checked_add(count).map(drop).ok_or_else(|| {
        let text = format!("a database makes at most {} files", u32::MAX);
        Error::LimitReached(Details::new(text).with_limit(u32::MAX))
    })
}
