//! The life of a connection's transactions: beginning, running statements, failing and ending.

use std::borrow::Cow;

use latchwork_facade::sync::thread::ThreadId;
use latchwork_facade::sync::{Mutex, Ordering::Relaxed, unmodelled::Arc};
use latchwork_storage::error::{Error, Result};
use latchwork_storage::rank;
use latchwork_storage::txn::{Changes, KeyRange, KeySpace, TableId, TableLock};

use super::Tables;
use super::catalog::{Catalog, TableDef};
use super::catalog_row;
use super::footprint::note_names;
use super::state::{ConnectionState, TableReader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxnMode {
    Serializable,
    Snapshot,
    /// The only writer until it ends.
    Exclusive,
    /// It does nothing but change a definition, so it may take a newer snapshot after each wait.
    Altering,
}

/// Why the transaction has been rolled back.
struct Failure {
    cause: Cow<'static, str>,
    is_conflict: bool,
}

/// Runs one connection's transactions, one after another.
pub struct Executor {
    /// The catalog as the snapshot sees it. It is outside the lock, so that iterators can borrow from it.
    pub catalog: Arc<Catalog>,
    pub(super) mode: TxnMode,
    has_written: bool,
    failure: Option<Failure>,
    /// Reads lock it, since several iterators can be open at once. Writes have `&mut self`.
    state: Mutex<ConnectionState>,
}

impl Executor {
    pub(crate) fn new(tables: Arc<Tables>) -> Self {
        Self {
            catalog: Arc::default(),
            mode: TxnMode::Snapshot,
            has_written: false,
            failure: None,
            state: Mutex::new(ConnectionState::new(tables)).labelled(rank::CONNECTION),
        }
    }

    #[inline]
    pub(crate) fn state(&mut self) -> &mut ConnectionState {
        self.state.get_mut()
    }

    /// `confined_to` is the thread inside whose call the transaction must end, if there is one.
    pub(crate) fn begin(&mut self, mode: TxnMode, confined_to: Option<ThreadId>) -> Result<()> {
        // A transaction that was forgotten and not dropped is still running.
        self.abort();
        self.mode = mode;
        self.failure = None;
        self.state().txn.begin(mode == TxnMode::Serializable, confined_to);
        let mut begin = || {
            self.take_snapshot()?;
            if mode == TxnMode::Exclusive {
                self.state().lock_table(TableLock::Everything)?;
                self.take_snapshot()?;
            }
            Ok(())
        };
        begin().map_err(|error| self.fail(error))
    }

    /// Takes a new snapshot and its catalog, for a transaction that has read and written nothing.
    pub(super) fn take_snapshot(&mut self) -> Result<()> {
        let state = self.state.get_mut();
        let was_on_standby = state.txn.snapshot.is_on_standby;
        state.txn.take_snapshot();
        let snapshot = &state.txn.snapshot;
        if self.catalog.version != Some(snapshot.catalog)
            || was_on_standby != snapshot.is_on_standby
        {
            state.close_tables();
            self.catalog = catalog_row::load(state)?;
        }
        Ok(())
    }

    /// Runs one step of a read.
    #[inline]
    pub fn read<T>(
        &self,
        table: &TableDef,
        read: impl FnOnce(&mut TableReader<'_>) -> Result<T>,
    ) -> Result<T> {
        self.require_unfailed()?;
        let mut state = self.state.lock();
        let outcome = read(&mut state.reader(table)?);
        state.txn.unless_cleaned_up(table.stored.id, outcome)
    }

    /// Runs one statement that changes rows. It gets the catalog to look its names up in, and the state
    /// from which to borrow the table.
    #[inline]
    pub(crate) fn write<T>(
        &mut self,
        run: impl FnOnce(&Catalog, &mut ConnectionState) -> Result<T>,
    ) -> Result<T> {
        self.statement(|this| run(&this.catalog, this.state.get_mut()))
    }

    /// As `write`, for a statement that runs the caller's code between its changes. If that panics and
    /// is caught, the half-done statement cannot be committed.
    #[inline]
    pub(crate) fn write_failing_on_panic<T>(
        &mut self,
        run: impl FnOnce(&Catalog, &mut ConnectionState) -> Result<T>,
    ) -> Result<T> {
        self.statement(|this| {
            this.failure =
                Some(Failure { cause: "a statement panicked".into(), is_conflict: false });
            let outcome = run(&this.catalog, this.state.get_mut());
            this.failure = None;
            outcome
        })
    }

    /// Runs one statement that writes, and rolls the transaction back if it fails halfway (rule 7).
    #[inline]
    pub(crate) fn statement<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.require_unfailed()?;
        self.state().txn.begin_call();
        let outcome = run(self);
        let has_changed = std::mem::take(&mut self.state().has_changed_rows);
        self.has_written |= has_changed;
        outcome.map_err(|error| match error {
            Error::Conflict(_) | Error::LockTimeout { .. } | Error::SelfDeadlock { .. } => {
                self.fail(error)
            }
            _ if has_changed => self.fail(error),
            Error::NotFound(_) => {
                self.definitions();
                error
            }
            _ => error,
        })
    }

    /// The catalog, for a caller who may act on whatever is or is not in it. So this counts as a read.
    pub(crate) fn definitions(&self) -> &Catalog {
        if let Some(mut reads) = self.state.lock().txn.reads() {
            reads.add(KeyRange::all_of(TableId::CATALOG, KeySpace::Whole));
        }
        &self.catalog
    }

    /// Looks names up. Finding that one is missing counts as a read of the catalog.
    #[inline]
    pub(crate) fn resolve<'a, T>(
        &'a self,
        find: impl FnOnce(&'a Catalog) -> Result<T>,
    ) -> Result<T> {
        find(&self.catalog).inspect_err(|_| _ = self.definitions())
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.require_unfailed()?;
        let changes = match self.has_written {
            false => Changes::Nothing,
            true if self.changes_catalog() => Changes::Definitions,
            true => Changes::Rows,
        };
        let ConnectionState { tables, txn, locked_tables, .. } = self.state.get_mut();
        let note_names = |reads: &mut _| note_names(&self.catalog, locked_tables, reads);
        let outcome = txn.commit(changes, note_names, |end| tables.engine.commit(end));
        self.end_transaction(outcome.is_ok());
        outcome.map_err(|error| self.fail(error))
    }

    /// Does nothing if there is no transaction.
    #[inline]
    pub(crate) fn abort(&mut self) {
        self.state().txn.abort();
        self.end_transaction(false);
    }

    /// Rolls back, and remembers why. An error about a wait is given its table's name.
    #[cold]
    fn fail(&mut self, mut error: Error) -> Error {
        if let Error::LockTimeout { table, .. } | Error::SelfDeadlock { table, .. } = &mut error {
            let subject = self.state().txn.subject.get();
            *table = subject.and_then(|id| self.catalog.by_id(id)).map(|it| it.name().into());
        }
        let is_conflict = matches!(error, Error::Conflict(_));
        self.failure = Some(Failure { cause: error.to_string().into(), is_conflict });
        self.abort();
        error
    }

    #[inline]
    fn end_transaction(&mut self, has_committed: bool) {
        let changes_catalog = self.changes_catalog();
        let state = self.state.get_mut();
        // A refused row changes nothing, and still leaves garbage to be counted.
        if std::mem::take(&mut self.has_written) || !state.locked_tables.is_empty() {
            state.count_garbage(has_committed);
            if changes_catalog {
                state.tables.may_have_unused_files.store(true, Relaxed);
            }
        }
        state.forget_transaction();
    }

    fn changes_catalog(&self) -> bool {
        self.catalog.version.is_none()
    }

    #[inline]
    fn require_unfailed(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(Error::rolled_back(&failure.cause)))
    }

    pub(crate) fn has_conflicted(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.is_conflict)
    }

    /// Ends any transaction, and reports to each heap and index what this connection has counted.
    pub(crate) fn close_tables(&mut self) {
        self.abort();
        self.state().close_tables();
    }

    /// How often the connection has worked out an index's entries for a row that it wrote.
    pub fn index_evaluations(&self) -> u64 {
        self.state.lock().evaluations
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close_tables();
    }
}
