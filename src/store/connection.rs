//! A connection, which begins transactions and runs the changes that commit by themselves.

use latchwork_facade::mark;
use latchwork_facade::sync::thread;
use latchwork_facade::sync::unmodelled::Arc;

use super::{OpenDatabase, Transaction};
use crate::table::{Executor, Index, Table, TableStats, TxnMode, check};
use crate::value::{Type, Value};
use latchwork_storage::damage::Damage;
use latchwork_storage::error::{Error, Result};

/// One thread's session with a [`Database`](crate::Database). It runs one transaction at a time.
///
/// The methods that change definitions, such as [`create_index`](Self::create_index), each run and
/// commit a transaction of their own, and are crash-safe. Such a change waits for the transactions
/// that have written to its table, and new writers of that table wait for it. Readers never wait.
///
/// No wait lasts for ever. It ends in success, in an error if it would be a deadlock, or at
/// [`Options::lock_timeout`](crate::Options::lock_timeout).
pub struct Connection {
    #[doc(hidden)]
    pub executor: Executor,
    /// Declared after the executor so that it is dropped after it, since dropping it may close the
    /// database.
    shared: Arc<OpenDatabase>,
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

/// Releases the keys that a retry loop has reserved when the loop ends, even by a panic.
struct ReservationGuard<'a>(&'a mut Executor);

impl Drop for ReservationGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.state().txn.unreserve();
    }
}

impl Connection {
    pub(super) fn new(shared: &Arc<OpenDatabase>) -> Self {
        Self { executor: Executor::new(Arc::clone(&shared.tables)), shared: Arc::clone(shared) }
    }

    /// Begins a serializable transaction: those that commit behave as if they had run one at a
    /// time.
    ///
    /// It reads the database as it is now, and writes alongside others. If it writes anything, and
    /// another commits a change to what it has read, then a write or the commit fails with
    /// [`Error::Conflict`], and it should be run again. [`retrying`](Self::retrying) does that.
    /// A transaction that only reads never conflicts, and on a primary never waits.
    pub fn begin(&mut self) -> Result<Transaction<'_>> {
        self.shared.admit_transaction();
        Transaction::begin(&mut self.executor, TxnMode::Serializable, None)
    }

    /// Begins a transaction with snapshot isolation, which is weaker than [`begin`](Self::begin):
    /// it conflicts over the rows and unique keys that it writes, and never over what it only
    /// reads.
    ///
    /// So two of these can each change a row that the other has read, and both commit. That is
    /// *write skew*. Their writes still count against the reads of serializable transactions.
    pub fn begin_snapshot(&mut self) -> Result<Transaction<'_>> {
        self.shared.admit_transaction();
        Transaction::begin(&mut self.executor, TxnMode::Snapshot, None)
    }

    /// Waits for the writers in progress, and begins a transaction that is the only writer until
    /// it ends, as in a single-writer store. It is serializable, never conflicts, and may change
    /// definitions.
    pub fn begin_exclusive(&mut self) -> Result<Transaction<'_>> {
        Transaction::begin(&mut self.executor, TxnMode::Exclusive, None)
    }

    /// Runs `work` in a [serializable](Self::begin) transaction and commits it, starting again
    /// after each conflict. Any other error rolls back and is returned.
    ///
    /// Other writers cannot starve it. After eight conflicts it reserves the keys that it reads,
    /// and transactions that want to write those keys wait their turn. If that is not enough, as
    /// when each attempt reads different keys, it reserves their whole tables.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// # connection.create_table(&Table::new("accounts").column("id", Type::Integer).column("balance", Type::Integer))?;
    /// # connection.retrying(|it| it.insert("accounts", (1, 100)).and(it.insert("accounts", (2, 0))))?;
    /// connection.retrying(|transaction| {
    ///     for (id, amount) in [(1, -30), (2, 30)] {
    ///         let account = Query::new("accounts").filter("id = $1").bind(id).bind(amount);
    ///         transaction.update_where(&account, ["balance = balance + $2"])?;
    ///     }
    ///     Ok::<_, Error>(())
    /// })?;
    /// # assert_eq!(connection.begin()?.count(&Query::new("accounts").filter("balance IN (70, 30)"))?, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn retrying<T, E: From<Error>>(
        &mut self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.shared.admit_transaction();
        self.retry(TxnMode::Serializable, work)
    }

    /// Runs `work` in transactions of the given mode until one ends without a conflict.
    fn retry<T, E: From<Error>>(
        &mut self,
        mode: TxnMode,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        let conflicts_before_reserving = self.shared.tables.config.conflicts_before_reserving;
        let confined_to = Some(thread::current().id());
        let ReservationGuard(executor) = &mut ReservationGuard(&mut self.executor);
        let mut attempt = |executor: &mut Executor| {
            let mut transaction = Transaction::begin(executor, mode, confined_to)?;
            let done = work(&mut transaction)?;
            Ok(transaction.commit().map(|()| done)?)
        };
        let mut conflicts = 0u32;
        loop {
            let outcome = attempt(executor);
            // The executor is asked because `work` may have turned the conflict into its own error.
            if !executor.has_conflicted() {
                return outcome;
            }
            mark!("retried after a conflict");
            conflicts = conflicts.saturating_add(1);
            if conflicts >= conflicts_before_reserving {
                executor.state().txn.reserve_reads();
            }
        }
    }

    /// Runs a change of definition in a transaction of its own, retrying after conflicts.
    fn alter(&mut self, work: impl FnMut(&mut Transaction<'_>) -> Result<()>) -> Result<()> {
        self.retry(TxnMode::Altering, work)
    }

    /// Removes the files of dropped tables and indexes that no snapshot can still use. An error is
    /// ignored: the drop has committed, and a later vacuum removes the files.
    fn release_files(&mut self) {
        let _ = self.shared.tables.remove_unused_files();
    }

    /// Creates a table, with no rows and no indexes.
    pub fn create_table(&mut self, table: &Table) -> Result<()> {
        self.alter(|transaction| transaction.create_table(table))
    }

    /// Creates an index over the table's existing rows. The build sorts in 32 MiB of memory, and
    /// uses a scratch file for what does not fit.
    pub fn create_index(&mut self, table: &str, index: &Index) -> Result<()> {
        self.alter(|transaction| transaction.create_index(table, index))
    }

    /// Adds a column after the table's last. It is null in the existing rows, none of which is
    /// rewritten.
    pub fn add_column(&mut self, table: &str, name: &str, of: Type) -> Result<()> {
        self.alter(|transaction| transaction.add_column(table, name, of.clone()))
    }

    /// Renames a column, also in the definitions of the indexes that use it. No row is rewritten.
    /// A writer of the table whose transaction began earlier gets a [`Conflict`](crate::Conflict).
    pub fn rename_column(&mut self, table: &str, name: &str, new_name: &str) -> Result<()> {
        self.alter(|transaction| transaction.rename_column(table, name, new_name))
    }

    /// Drops a column, which no index may use. It copies the table, as [`compact`](Self::compact)
    /// does, and so gives back the space of the column's values.
    pub fn drop_column(&mut self, table: &str, name: &str) -> Result<()> {
        self.alter(|transaction| transaction.drop_column(table, name))
            .map(|()| self.release_files())
    }

    /// Sets a column's [default](Table::with_default), or with null removes it. The existing rows
    /// stay as they are.
    pub fn set_default(
        &mut self,
        table: &str,
        column: &str,
        value: impl Into<Value>,
    ) -> Result<()> {
        let value = value.into();
        self.alter(|transaction| transaction.set_default(table, column, &value))
    }

    /// Renames a table or an index.
    pub fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        self.alter(|transaction| transaction.rename(name, new_name))
    }

    /// Drops a table and its indexes. Their files are removed once no older transaction is open.
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.alter(|transaction| transaction.drop_table(name)).map(|()| self.release_files())
    }

    /// Drops an index. Its file is removed once no older transaction is open.
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        self.alter(|transaction| transaction.drop_index(name)).map(|()| self.release_files())
    }

    /// Reclaims, in every table, the space of row versions that no transaction can see any more.
    /// Others may read and write meanwhile. Vacuum also runs automatically.
    pub fn vacuum(&mut self) -> Result<()> {
        self.executor.close_tables();
        self.shared.tables.vacuum()
    }

    /// Gives free space back to the file system, by copying each table and its indexes in turn.
    ///
    /// It needs disk space for one such copy. A table's writers wait while it is copied, and those
    /// whose transactions began earlier then get a [`Conflict`](crate::Conflict). The old files are
    /// removed once no older transaction is open.
    pub fn compact(&mut self) -> Result<()> {
        let tables = self.begin()?.tables();
        for table in tables {
            match self.alter(|transaction| transaction.rewrite(&table.name)) {
                // It was dropped or renamed meanwhile.
                Err(Error::NotFound(_)) => {}
                rewritten => rewritten?,
            }
            self.shared.tables.remove_unused_files()?;
        }
        let engine = &self.shared.engine;
        engine.checkpoint().and_then(|()| engine.pool.log.remove_spare_segments())
    }

    /// Verifies every page and row, and that each index agrees with its table. Returns all the
    /// damage that it finds. Writers go on meanwhile, but vacuum and a standby's replay wait.
    pub fn check(&mut self) -> Result<Vec<Damage>> {
        check::inspect(&mut self.executor, true).map(|(_, damage)| damage)
    }

    /// Returns the size of each table and its indexes, by reading every page. As with
    /// [`check`](Self::check), writers go on meanwhile. It fails on any damage that it meets, since
    /// that would make the counts wrong.
    pub fn stats(&mut self) -> Result<Vec<TableStats>> {
        let (stats, damage) = self.stats_and_damage()?;
        damage.into_iter().next().map_or(Ok(stats), |first| Err(first.into()))
    }

    /// Like `stats`, but returns whatever could be counted together with the damage that was found.
    /// The `latchwork` command uses it.
    #[doc(hidden)]
    pub fn stats_and_damage(&mut self) -> Result<(Vec<TableStats>, Vec<Damage>)> {
        check::inspect(&mut self.executor, false)
    }
}
