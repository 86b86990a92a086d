//! What a transaction has done to the heaps since each of its savepoints, and undoing that.
//!
//! A transaction has only one id, so a rollback to a savepoint cannot work by aborting one. It
//! instead deletes the versions that have been created since, and undeletes those that have been
//! deleted. Both are ordinary logged changes, so redo and standbys need know nothing of savepoints.
//! No index changes: the entries of the new rows become garbage, and those of the old still exist.
//!
//! # Rules
//!
//! 1. A version from before the latest savepoint is never overwritten in place.
//! 2. A row that a rollback could restore keeps its index entries, even if this transaction both
//!    created and deleted it.
//! 3. Once a row that an index's hints call obsolete has been restored, the transaction no longer
//!    uses the hints that rest on its own deletions.

use std::cell::RefCell;
use std::collections::BTreeMap;

use latchwork_facade::mark;
use latchwork_storage::buffer::Session;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{HeapWriter, OwnVersion, RowId, RowLocation, RowSet};
use latchwork_storage::page::FileId;
use latchwork_storage::recovery::Engine;
use latchwork_storage::txn::Txn;

/// The changes to one heap between one savepoint and the next.
#[derive(Default)]
pub(super) struct HeapChanges {
    created: RowSet,
    /// The earlier versions that have been deleted or replaced.
    deleted: RowSet,
    /// The roots of those versions.
    restorable: RowSet,
    /// Whether an index's hints may call one of those rows obsolete.
    is_hinted: bool,
}

/// The changes since one savepoint, by heap.
pub(super) type Changes = BTreeMap<FileId, HeapChanges>;

/// The changes since each open savepoint, the outermost first. With none open, it records nothing.
#[derive(Default)]
pub(super) struct UndoLog(RefCell<Vec<Changes>>);

impl UndoLog {
    pub(super) fn push(&mut self) {
        self.0.get_mut().push(Changes::new());
    }

    /// Ends the innermost savepoint, and returns what must be undone to go back to it.
    pub(super) fn pop(&mut self) -> Changes {
        self.0.get_mut().pop().unwrap_or_default()
    }

    /// Ends the innermost savepoint. Its changes become those of the one around it, if any.
    pub(super) fn merge(&mut self) {
        let inner = self.pop();
        let Some(outer) = self.0.get_mut().last_mut() else { return };
        for (file, HeapChanges { created, deleted, restorable, is_hinted }) in inner {
            let outer = outer.entry(file).or_default();
            let is_earlier = |number: &u64| !outer.created.contains(*number);
            deleted.filter(is_earlier).for_each(|version| outer.deleted.insert(version));
            restorable.filter(is_earlier).for_each(|root| outer.restorable.insert(root));
            outer.created.unite(created);
            outer.is_hinted |= is_hinted;
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.0.get_mut().clear();
    }

    /// Calls `work` with the changes since the innermost savepoint, if there is one.
    #[inline]
    fn with_latest<T>(&self, file: FileId, work: impl FnOnce(&mut HeapChanges) -> T) -> Option<T> {
        self.0.borrow_mut().last_mut().map(|changes| work(changes.entry(file).or_default()))
    }

    #[inline]
    pub(super) fn note_created(&self, file: FileId, version: RowId) {
        self.with_latest(file, |changes| changes.created.insert(version.0));
    }

    #[inline]
    pub(super) fn note_deleted(&self, file: FileId, row: RowLocation) {
        self.with_latest(file, |changes| {
            if !changes.created.contains(row.version.0) {
                changes.deleted.insert(row.version.0);
                changes.restorable.insert(row.root.0);
            }
        });
    }

    pub(super) fn note_undeleted(&self, file: FileId, version: RowId) {
        self.with_latest(file, |changes| changes.deleted.remove(version.0));
    }

    /// Returns what an update may do to `version`, if this transaction has created it (rule 1).
    #[inline]
    pub(super) fn fate_of(&self, file: FileId, version: RowId) -> OwnVersion {
        let is_needed = self.with_latest(file, |changes| !changes.created.contains(version.0));
        if is_needed == Some(true) { OwnVersion::Keep } else { OwnVersion::Overwrite }
    }

    /// Whether a rollback could restore a version of this row (rule 2).
    pub(super) fn may_restore(&self, file: FileId, root: RowId) -> bool {
        let savepoints = self.0.borrow();
        savepoints.iter().filter_map(|it| it.get(&file)).any(|it| it.restorable.contains(root.0))
    }

    /// Notes that an index's hints are about to call this row obsolete (rule 3).
    pub(super) fn note_hinted(&self, file: FileId, root: RowId) {
        for changes in self.0.borrow_mut().iter_mut().filter_map(|it| it.get_mut(&file)) {
            changes.is_hinted |= changes.restorable.contains(root.0);
        }
    }
}

impl HeapChanges {
    /// Returns the first of the versions that undoing the changes restores.
    pub(super) fn first_deleted(&self) -> Option<RowId> {
        self.deleted.starting_at(0).next().map(RowId)
    }

    /// Undoes the changes. The new versions go first, so that each chain ends in a deleted one.
    pub(super) fn undo(
        self,
        heap: &mut HeapWriter,
        (engine, session, txn): (&Engine, &Session, &mut Txn),
    ) -> Result<()> {
        if !self.deleted.is_empty() {
            mark!("deleted rows restored");
        }
        if self.is_hinted {
            txn.note_rows_restored();
        }
        let before_each = || engine.before_write().map(|()| txn.note_progress());
        for version in self.created.map(RowId) {
            before_each().and_then(|()| heap.delete_own(session, txn, version))?;
        }
        for version in self.deleted.map(RowId) {
            before_each().and_then(|()| heap.undelete(session, txn, version))?;
        }
        Ok(())
    }
}
