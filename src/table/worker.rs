//! A connection's transactions: beginning, claiming tables, failing and ending.

use std::borrow::Cow;
use std::time::Duration;

use latchwork_facade::sync::thread::ThreadId;
use latchwork_facade::sync::{Mutex, Ordering::Relaxed, unmodelled::Arc};
use latchwork_facade::{mark, seeded_bug};

use super::Tables;
use super::batch::Batch;
use super::catalog::{Catalog, TableDef};
use super::footprint::note_names;
use super::open::{Io, TableIo};
use super::row::StoredRow;
use super::schema::Schema;
use super::source::Source;
use crate::error::{Conflict, Error, Result};
use crate::index::btree::Direction;
use crate::rank;
use crate::txn::{CatalogVersion, Changes, Claim, KeyRange, Part, TableId, Timeout};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Serializable,
    Snapshot,
    Exclusive,
    /// It does nothing but change a definition, so its snapshot may move on.
    Altering,
}

struct Failure {
    cause: Cow<'static, str>,
    is_conflict: bool,
}

pub(crate) struct Worker {
    /// As the snapshot sees it. It is outside the lock, so that iterators can borrow from it.
    pub catalog: Arc<Catalog>,
    /// If there is a newer one, as of the last claim.
    latest: Option<Arc<Catalog>>,
    claimed: Vec<TableId>,
    pub(super) mode: Mode,
    has_written: bool,
    failure: Option<Failure>,
    pub(super) batch: Batch,
    pub(super) io: Mutex<Io>,
}

impl Worker {
    pub(crate) fn new(tables: Arc<Tables>) -> Self {
        Self {
            catalog: Arc::default(),
            latest: None,
            claimed: Vec::new(),
            mode: Mode::Snapshot,
            has_written: false,
            failure: None,
            batch: Batch::default(),
            io: Mutex::new(Io::new(tables)).labelled(rank::CONNECTION),
        }
    }

    /// `confined_to` is the thread inside whose call the transaction must end, if there is one.
    pub(crate) fn begin(&mut self, mode: Mode, confined_to: Option<ThreadId>) -> Result<()> {
        // A transaction that was forgotten and not dropped is still running.
        self.abort();
        self.mode = mode;
        self.failure = None;
        self.io.get_mut().txn.begin(mode == Mode::Serializable, confined_to);
        let mut begin = || {
            self.catch_up()?;
            if mode == Mode::Exclusive {
                self.io.get_mut().claim(Claim::Everything)?;
                self.catch_up()?;
            }
            Ok(())
        };
        begin().map_err(|error| self.fail(error))
    }

    pub(crate) fn set_lock_timeout(&mut self, length: Duration) {
        self.io.get_mut().txn.timeout = Timeout { length, restarts_on_progress: false };
    }

    /// After a conflict: keeps rivals off what the transaction read, until `unreserve`.
    pub(crate) fn reserve_reads(&mut self) {
        self.io.get_mut().txn.reserve_reads();
    }

    #[inline]
    pub(crate) fn unreserve(&mut self) {
        self.io.get_mut().txn.unreserve();
    }

    /// Takes a new snapshot, for a transaction that has read and written nothing.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        let io = self.io.get_mut();
        let was_on_standby = io.txn.snapshot.is_on_standby;
        io.txn.take_snapshot();
        let version = io.txn.snapshot.catalog;
        let is_on_standby = io.txn.snapshot.is_on_standby;
        if self.catalog.version != Some(version) || was_on_standby != is_on_standby {
            io.close_tables();
            self.catalog = io.catalog()?;
        }
        Ok(())
    }

    pub(super) fn changes_catalog(&self) -> bool {
        self.catalog.version.is_none()
    }

    pub(crate) fn commit(&mut self) -> Result<()> {
        self.require_unfailed()?;
        let changes = match self.has_written {
            false => Changes::Nothing,
            true if self.changes_catalog() => Changes::Definitions,
            true => Changes::Rows,
        };
        let Io { tables, txn, .. } = self.io.get_mut();
        let note_names = |reads: &mut _| note_names(&self.catalog, &self.claimed, reads);
        let outcome = txn.commit(changes, note_names, |end| tables.engine.commit(end));
        self.tidy(outcome.is_ok());
        outcome.map_err(|error| self.fail(error))
    }

    /// Rolls back, and remembers why. An error about a wait is given its table's name.
    #[cold]
    fn fail(&mut self, mut error: Error) -> Error {
        if let Error::LockTimeout { table, .. } | Error::SelfDeadlock { table, .. } = &mut error {
            let subject = self.io.get_mut().txn.subject.get();
            *table = subject.and_then(|id| self.catalog.by_id(id)).map(|it| it.name().into());
        }
        let is_conflict = matches!(error, Error::Conflict(_));
        self.failure = Some(Failure { cause: error.to_string().into(), is_conflict });
        self.abort();
        error
    }

    /// Does nothing if there is no transaction.
    #[inline]
    pub(crate) fn abort(&mut self) {
        self.io.get_mut().txn.abort();
        self.tidy(false);
    }

    #[inline]
    fn tidy(&mut self, has_committed: bool) {
        self.latest = None;
        self.io.get_mut().effort.has_changed_rows = false;
        // A refused row changes nothing, and still leaves garbage to be counted.
        if std::mem::take(&mut self.has_written) || !self.claimed.is_empty() {
            let changes_catalog = self.changes_catalog();
            let io = self.io.get_mut();
            io.writers().for_each(|writer| writer.end_transaction(has_committed));
            if changes_catalog {
                io.tables.may_have_unused_files.store(true, Relaxed);
            }
        }
        self.claimed.clear();
    }

    #[inline]
    pub(crate) fn require_unfailed(&self) -> Result<()> {
        let failed =
            |failure: &Failure| Err(Error::RolledBack { cause: failure.cause.to_string() });
        self.failure.as_ref().map_or(Ok(()), failed)
    }

    pub(crate) fn has_conflicted(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.is_conflict)
    }

    #[inline]
    pub(crate) fn read<T>(
        &self,
        table: &TableDef,
        read: impl FnOnce(&mut TableIo<'_>) -> Result<T>,
    ) -> Result<T> {
        self.require_unfailed()?;
        let mut io = self.io.lock();
        let outcome = read(&mut io.table(table)?);
        io.txn.unless_cleaned_up(table.stored.id, outcome)
    }

    /// Runs one statement that writes (rule 7).
    #[inline]
    pub(crate) fn statement<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.require_unfailed()?;
        self.io.get_mut().txn.begin_call();
        let outcome = run(self);
        let has_changed = std::mem::take(&mut self.io.get_mut().effort.has_changed_rows);
        self.has_written |= has_changed;
        outcome.map_err(|error| match error {
            Error::Conflict(_) | Error::LockTimeout { .. } | Error::SelfDeadlock { .. } => {
                self.fail(error)
            }
            _ if has_changed && !seeded_bug!("txn/half-statement-kept") => self.fail(error),
            Error::NotFound(_) => {
                self.definitions();
                error
            }
            _ => error,
        })
    }

    /// The catalog, for a caller who may act on whatever is or is not in it. So this counts as a read.
    pub(crate) fn definitions(&self) -> &Catalog {
        if let Some(mut reads) = self.io.lock().txn.reads() {
            reads.add(KeyRange::all_of(TableId::CATALOG, Part::Whole));
        }
        &self.catalog
    }

    /// Looks names up. That one is missing counts as a read of the catalog.
    #[inline]
    pub(crate) fn resolve<'a, T>(
        &'a self,
        find: impl FnOnce(&'a Catalog) -> Result<T>,
    ) -> Result<T> {
        find(&self.catalog).inspect_err(|_| _ = self.definitions())
    }

    /// For a statement that runs the caller's code between its changes. If that panics and is caught,
    /// the half-done statement cannot be committed.
    #[inline]
    pub(super) fn failing_on_panic<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.failure = Some(Failure { cause: "a statement panicked".into(), is_conflict: false });
        let outcome = run(self);
        self.failure = None;
        outcome
    }

    /// The catalog to resolve names in, and the way to write to what they name.
    #[inline]
    pub(super) fn parts(&mut self) -> (&Catalog, Claimant<'_>) {
        let Self { catalog, latest, claimed, io, .. } = self;
        (catalog, Claimant { latest, claimed, io: io.get_mut() })
    }

    /// Between transactions: reports what this connection has counted.
    pub(crate) fn close_tables(&mut self) {
        self.abort();
        self.io.get_mut().close_tables();
    }

    #[cfg(feature = "internals")]
    pub(crate) fn evaluations(&self) -> u64 {
        self.io.lock().effort.evaluations
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.close_tables();
    }
}

pub(super) struct Claimant<'w> {
    latest: &'w mut Option<Arc<Catalog>>,
    claimed: &'w mut Vec<TableId>,
    io: &'w mut Io,
}

impl<'w> Claimant<'w> {
    /// Rule 3.
    #[inline]
    pub(super) fn claim(self, table: &'w TableDef) -> Result<TableIo<'w>> {
        let id = table.stored.id;
        self.io.txn.subject.set(Some(id));
        if !self.claimed.contains(&id) {
            let version = self.io.claim(Claim::Write(id))?;
            if version != self.io.txn.snapshot.catalog && !seeded_bug!("txn/stale-definition-used")
            {
                mark!("definitions changed under a writer");
                let held = self.io.txn.look_ahead();
                let latest = self.io.catalog();
                self.io.txn.snapshot = held;
                *self.latest = Some(latest?);
            }
            self.claimed.push(id);
        }
        let Some(latest) = self.latest else { return self.io.table(table) };
        let extended = latest.by_id(id).filter(|latest| latest.extends(table));
        self.io.table(extended.ok_or(Error::Conflict(Conflict::TableChanged))?)
    }
}

impl Io {
    pub(super) fn claim(&mut self, claim: Claim) -> Result<CatalogVersion> {
        // A standby's checkpoints are not a writer's business.
        if !self.txn.has_id() && !self.txn.snapshot.is_on_standby {
            self.tables.engine.before_write()?;
        }
        self.txn.claim(claim)
    }

    /// As the snapshot sees it.
    fn catalog(&mut self) -> Result<Arc<Catalog>> {
        let tables = Arc::clone(&self.tables);
        let version = self.txn.snapshot.catalog;
        let known = Arc::clone(&tables.latest_catalog.lock());
        let is_newer = known.version > Some(version);
        if known.version == Some(version) || is_newer && seeded_bug!("txn/newer-catalog-served") {
            return Ok(known);
        }
        let catalog = if version == CatalogVersion(0) {
            Catalog::compile(Schema::default(), Some(version), &known)?
        } else {
            let mut table = self.table(&tables.catalog_table)?;
            let row = table.only_row()?.ok_or_else(|| table.undecodable(crate::heap::RowId(0)))?;
            let place = row.place.version;
            let compiled = Catalog::compile(table.schema_in(row)?, Some(version), &known);
            compiled.map_err(|_| table.undecodable(place))?
        };
        let catalog = Arc::new(catalog);
        let mut latest = tables.latest_catalog.lock();
        if latest.version < catalog.version {
            *latest = Arc::clone(&catalog);
        }
        Ok(catalog)
    }
}

/// For the catalog's own table.
impl TableIo<'_> {
    pub(super) fn only_row(&mut self) -> Result<Option<StoredRow>> {
        Source::everything(self)?.next(self, Direction::Forward)
    }

    pub(super) fn schema_in(&self, row: StoredRow) -> Result<Schema> {
        let version = row.place.version;
        let schema = match &self.decode_all(row)?[..] {
            [Value::Bytes(bytes)] => Schema::decode(bytes),
            _ => None,
        };
        schema.ok_or_else(|| self.undecodable(version))
    }
}
