//! The life of a connection's transactions: beginning, running statements, failing and ending.

use std::borrow::Cow;

use latchwork_facade::mark;
use latchwork_facade::sync::thread::ThreadId;
use latchwork_facade::sync::{Mutex, unmodelled::Arc};
use latchwork_storage::error::{Conflict, Error, Result};
use latchwork_storage::rank;
use latchwork_storage::txn::{CatalogVersion, Changes, KeyRange, KeySpace, TableId, TableLock};
use latchwork_storage::txn::{TxnOutcome, Xid};

use super::Tables;
use super::catalog::{Catalog, TableDef};
use super::catalog_rows;
use super::file_ledger::FileChanges;
use super::footprint::note_names;
use super::savepoint::Savepoint;
use super::state::{ConnectionState, TableReader};

/// The kind of a transaction, which decides how it is isolated from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TxnMode {
    /// Reads from one snapshot, and has its reads validated at commit.
    Serializable,
    /// Reads from one snapshot, with no validation.
    Snapshot,
    /// Locks every table, and so is the only writer until it ends.
    Exclusive,
    /// Does nothing but change a definition, so it may take a newer snapshot after each wait.
    Altering,
}

/// Why the transaction refuses further work.
pub(super) struct Failure {
    cause: Cow<'static, str>,
    pub extent: Extent,
}

/// What an error has made useless.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    /// The work since the innermost savepoint. Rolling back to that ends the failure.
    Savepoint,
    Transaction,
    /// The transaction, which is worth running again.
    Attempt,
}

/// Runs one connection's transactions, one after another.
pub struct Executor {
    /// The catalog as the snapshot sees it. It is kept outside the `state` mutex so that iterators
    /// can borrow definitions from it.
    pub catalog: Arc<Catalog>,
    pub(super) mode: TxnMode,
    /// If the transaction has changed a definition, its id and what that has done to the files.
    pub(super) file_changes: Option<(Xid, FileChanges)>,
    /// Whether any statement of this transaction has changed something.
    pub(super) has_written: bool,
    /// The open savepoints, the outermost first.
    pub(super) savepoints: Vec<Savepoint>,
    /// Set if an error has rolled the transaction back. Later calls fail until the next `begin`.
    pub(super) failure: Option<Failure>,
    /// Reads have only `&self`, since several iterators can be open at once, and so lock this.
    /// Writes have `&mut self` and need no lock.
    state: Mutex<ConnectionState>,
}

impl Executor {
    pub(crate) fn new(tables: Arc<Tables>) -> Self {
        Self {
            catalog: Arc::default(),
            mode: TxnMode::Snapshot,
            file_changes: None,
            has_written: false,
            savepoints: Vec::new(),
            failure: None,
            state: Mutex::new(ConnectionState::new(tables)).labelled(rank::CONNECTION),
        }
    }

    #[inline]
    pub(crate) fn state(&mut self) -> &mut ConnectionState {
        self.state.get_mut()
    }

    /// Begins a transaction and takes its snapshot.
    ///
    /// `confined_to` is given if the transaction must end within the current call on that thread,
    /// as in `Connection::retrying`. It then cannot be handed to another thread, which matters to
    /// the detection of a thread that waits for itself.
    pub(crate) fn begin(&mut self, mode: TxnMode, confined_to: Option<ThreadId>) -> Result<()> {
        // If the last `Transaction` was leaked instead of dropped, it is still running.
        self.abort();
        self.mode = mode;
        self.failure = None;
        self.state().txn.begin(mode == TxnMode::Serializable, confined_to);
        let mut begin = || {
            self.take_snapshot()?;
            if mode == TxnMode::Exclusive {
                // The second snapshot includes the commits of the writers that the lock waited for.
                self.state().lock_table(TableLock::Everything)?;
                self.take_snapshot()?;
            }
            Ok(())
        };
        begin().map_err(|error| self.fail(error))
    }

    /// Takes a new snapshot, for a transaction that has read and written nothing. If the
    /// definitions have changed or the standby has been promoted, it closes the connection's tables
    /// and loads the catalog again.
    pub(super) fn take_snapshot(&mut self) -> Result<()> {
        let state = self.state.get_mut();
        let was_on_standby = state.txn.snapshot.is_on_standby;
        state.txn.take_snapshot();
        let snapshot = &state.txn.snapshot;
        if self.catalog.version != Some(snapshot.catalog)
            || was_on_standby != snapshot.is_on_standby
        {
            state.close_tables();
            self.catalog = catalog_rows::load(state)?;
        }
        Ok(())
    }

    /// Runs one step of a read of `table`, such as fetching a scan's next row. On a standby, it
    /// fails if replay may have removed index entries or files that the step needed.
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

    /// Runs one statement that changes rows. `run` is given the catalog, to look up names, and the
    /// connection's state, from which to borrow the table.
    #[inline]
    pub(crate) fn write<T>(
        &mut self,
        run: impl FnOnce(&Catalog, &mut ConnectionState) -> Result<T>,
    ) -> Result<T> {
        self.statement(|this| run(&this.catalog, this.state.get_mut()))
    }

    /// Like `write`, for a statement that runs the user's code, such as an iterator, between its
    /// changes. The transaction is marked as failed for the duration, so if that code panics and
    /// the panic is caught, the half-done statement cannot be committed.
    #[inline]
    pub(crate) fn write_failing_on_panic<T>(
        &mut self,
        run: impl FnOnce(&Catalog, &mut ConnectionState) -> Result<T>,
    ) -> Result<T> {
        self.statement(|this| {
            this.failure =
                Some(Failure { cause: "a statement panicked".into(), extent: Extent::Transaction });
            let outcome = run(&this.catalog, this.state.get_mut());
            this.failure = None;
            outcome
        })
    }

    /// Runs one statement that writes. The transaction is rolled back after a conflict, a failed
    /// wait, or any error that comes after the statement has changed something (rule 7 in `table`).
    /// If that error is about a value and a savepoint is open, only the savepoint fails.
    /// If a serializable transaction is writing by a newer definition than its snapshot has, an error
    /// about a value becomes a conflict.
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
            // The refusal may come from a definition that the snapshot does not show, and then no
            // serial order would explain both.
            _ if refuses_a_value(&error) && self.state.get_mut().is_ahead_of(&self.catalog) => {
                mark!("refused under a newer definition");
                self.fail(Error::Conflict(Conflict::TableChanged))
            }
            _ if refuses_a_value(&error) && has_changed && !self.savepoints.is_empty() => {
                mark!("savepoint failed");
                let cause = error.to_string().into();
                self.failure = Some(Failure { cause, extent: Extent::Savepoint });
                error
            }
            _ if has_changed => self.fail(error),
            Error::NotFound(_) => {
                // The caller has learnt that a name does not exist, which is a read of the catalog.
                self.definitions();
                error
            }
            _ => error,
        })
    }

    /// Returns the catalog, and adds all of it to the read set, since the caller may act on what is
    /// or is not defined.
    pub(crate) fn definitions(&self) -> &Catalog {
        if let Some(mut reads) = self.state.lock().txn.reads() {
            reads.add(KeyRange::all_of(TableId::CATALOG, KeySpace::Whole));
        }
        &self.catalog
    }

    /// Calls `find` to look up names in the catalog. If it fails, the whole catalog is added to the
    /// read set, because the caller has learnt that a name does not exist.
    #[inline]
    pub(crate) fn resolve<'a, T>(
        &'a self,
        find: impl FnOnce(&'a Catalog) -> Result<T>,
    ) -> Result<T> {
        find(&self.catalog).inspect_err(|_| _ = self.definitions())
    }

    /// Validates and commits the transaction, which has ended when this returns. If the log cannot
    /// be written or synced, it returns `OutcomeUnknown`, and recovery decides whether the commit
    /// stands. After any other error, the transaction has been rolled back.
    pub(crate) fn commit(&mut self) -> Result<()> {
        self.require_unfailed()?;
        let changes = match self.has_written {
            false => Changes::Nothing,
            true if self.changes_catalog() => Changes::Definitions,
            true => Changes::Rows,
        };
        let ConnectionState { tables, txn, locked_tables, .. } = self.state.get_mut();
        if changes == Changes::Definitions {
            // The snapshot was taken with the catalog locked, so it has the latest version.
            let mut committed = Catalog::clone(&self.catalog);
            committed.version = Some(CatalogVersion(txn.snapshot.catalog.0 + 1));
            tables.recent_catalogs.lock().add(Arc::new(committed));
        }
        let note_names = |reads: &mut _| note_names(&self.catalog, locked_tables, reads);
        let result = txn.commit(changes, note_names, |end| tables.engine.flush_as_configured(end));
        let outcome = if result.is_ok() { TxnOutcome::Committed } else { TxnOutcome::Aborted };
        self.end_transaction(outcome);
        result.map_err(|error| self.fail(error))
    }

    /// Rolls back the current transaction, if there is one.
    #[inline]
    pub(crate) fn abort(&mut self) {
        self.state().txn.abort();
        self.end_transaction(TxnOutcome::Aborted);
    }

    /// Rolls back, remembers `error` as the cause, and returns it. An error about a wait is first
    /// given the name of the table concerned.
    #[cold]
    pub(super) fn fail(&mut self, mut error: Error) -> Error {
        if let Error::LockTimeout { table, .. } | Error::SelfDeadlock { table, .. } = &mut error {
            let subject = self.state().txn.subject.get();
            *table = subject.and_then(|id| self.catalog.by_id(id)).map(|it| it.name().into());
        }
        let is_conflict = matches!(error, Error::Conflict(_));
        let extent = if is_conflict { Extent::Attempt } else { Extent::Transaction };
        self.failure = Some(Failure { cause: error.to_string().into(), extent });
        self.abort();
        error
    }

    /// Tells the heaps and vacuum what the transaction has left behind, and resets its state.
    #[inline]
    fn end_transaction(&mut self, outcome: TxnOutcome) {
        let state = self.state.get_mut();
        self.has_written = false;
        self.savepoints.clear();
        state.count_garbage(outcome);
        if let Some((xid, changes)) = self.file_changes.take() {
            state.tables.file_ledger.lock().settle(xid, changes, outcome);
        }
        state.forget_transaction();
    }

    /// Whether the transaction has changed a definition, which leaves its catalog without a
    /// version.
    fn changes_catalog(&self) -> bool {
        self.catalog.version.is_none()
    }

    #[inline]
    pub(super) fn require_unfailed(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |failure| Err(Error::rolled_back(&failure.cause)))
    }

    /// Whether the latest transaction was rolled back by a conflict, and so is worth retrying.
    pub(crate) fn has_conflicted(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.extent == Extent::Attempt)
    }

    /// Ends any transaction, and reports to each heap and index what this connection has counted.
    pub(crate) fn close_tables(&mut self) {
        self.abort();
        self.state().close_tables();
    }

    /// Returns how many times this connection has computed an index's entries for a row that it
    /// wrote. It lets a test check that an update evaluates no more indexes than it must.
    pub fn index_evaluations(&mut self) -> u64 {
        self.state().evaluations
    }

    /// Returns how many times this connection has visited a page. It lets a test measure the cost of
    /// an operation without a clock.
    pub fn page_visits(&mut self) -> u64 {
        self.state().page_visits()
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        self.close_tables();
    }
}

fn refuses_a_value(error: &Error) -> bool {
    matches!(
        error,
        Error::DuplicateKey { .. }
            | Error::NullRefused(_)
            | Error::TypeMismatch(_)
            | Error::Arithmetic(_)
            | Error::InvalidExpression(_)
            | Error::LimitReached(_)
    )
}
