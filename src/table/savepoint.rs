//! Setting savepoints, releasing them and rolling back to them. `undo` has the part that concerns
//! rows.
//!
//! A rollback leaves the read set as it is, since the transaction may act on what it has learnt. It
//! also keeps the write set, the table locks and the claims, which can only make others wait or
//! conflict.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::Result;

use super::catalog::Catalog;
use super::executor::{Executor, Extent};

/// What a transaction goes back to, apart from its rows.
pub(super) struct Savepoint {
    catalog: Arc<Catalog>,
    has_written: bool,
    /// The lengths of the lists in the transaction's `FileChanges`.
    added_files: usize,
    removed_files: usize,
}

/// Identifies an open savepoint by how many others are around it.
#[derive(Clone, Copy)]
pub(crate) struct SavepointDepth(usize);

impl Executor {
    pub(crate) fn set_savepoint(&mut self) -> Result<SavepointDepth> {
        self.require_unfailed()?;
        let files = self.file_changes.as_ref().map(|(_, files)| files);
        self.savepoints.push(Savepoint {
            catalog: Arc::clone(&self.catalog),
            has_written: self.has_written,
            added_files: files.map_or(0, |files| files.added.len()),
            removed_files: files.map_or(0, |files| files.removed.len()),
        });
        self.state().undo.push();
        Ok(SavepointDepth(self.savepoints.len() - 1))
    }

    /// Ends a savepoint, and keeps the work since.
    pub(crate) fn release_savepoint(
        &mut self,
        SavepointDepth(depth): SavepointDepth,
    ) -> Result<()> {
        self.require_unfailed().map(|()| self.keep_savepoints(depth))
    }

    /// Releases all but the outermost `count` savepoints.
    fn keep_savepoints(&mut self, count: usize) {
        while self.savepoints.len() > count {
            self.savepoints.pop();
            self.state().undo.merge();
        }
    }

    /// Ends a savepoint, if it is still open, and undoes the work since. If that fails, the whole
    /// transaction is rolled back.
    pub(crate) fn roll_back_to(&mut self, SavepointDepth(depth): SavepointDepth) {
        let is_lost = self.failure.as_ref().is_some_and(|it| it.extent != Extent::Savepoint);
        if is_lost || depth >= self.savepoints.len() {
            return;
        }
        mark!("rolled back to a savepoint");
        // There are inner ones only if their handles were leaked.
        self.keep_savepoints(depth + 1);
        let savepoint = self.savepoints.pop().expect("it is open");
        self.failure = None;
        self.has_written = savepoint.has_written;
        if !Arc::ptr_eq(&self.catalog, &savepoint.catalog) {
            self.catalog = savepoint.catalog;
            self.state().forget_column_names();
        }
        if let Some((_, files)) = &mut self.file_changes {
            // The new files are unused, whether the transaction commits or aborts.
            files.removed.truncate(savepoint.removed_files);
            files.removed.extend(&files.added[savepoint.added_files..]);
        }
        self.state().txn.begin_call();
        if let Err(error) = self.state().undo_savepoint() {
            self.fail(error);
        }
    }
}
