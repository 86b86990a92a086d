//! A transaction, whose methods are the statements. Each hands its work to the table layer.

use std::ops::RangeBounds;
use std::time::Duration;

use latchwork_facade::sync::thread::ThreadId;

use super::rows::{Row, Rows};
use crate::table::{
    Demand, Executor, Index, KeyLookup, Lookup, Plan, Query, RowScan, Table, TxnMode, Updated,
};
use crate::table::{alter, batch, delete, insert, update};
use crate::value::{IntoValues, Type, Value};
use latchwork_storage::error::Result;
use latchwork_storage::index::btree::Direction;
use latchwork_storage::txn::Timeout;

/// A transaction, which reads from one snapshot and commits all its writes together. Dropping it
/// rolls it back.
///
/// A row or a key is passed as a tuple, a `Vec<Value>`, or one plain value. A transaction's size is
/// limited by the disk, and not by memory.
///
/// After most errors the transaction can go on. It is rolled back if the error is a
/// [`Conflict`](crate::Conflict) or a failed wait, or if the failing call had already changed
/// something. Every later call then returns an error that says so.
///
/// ```
/// # use latchwork::*;
/// # let directory = tempfile::tempdir()?;
/// # let mut connection = Database::open(&directory, &Options::default())?.connect();
/// let games = Table::new("games").column("city", Type::Text).column("year", Type::Integer);
/// connection.create_table(&games)?;
/// connection.create_index("games", &Index::btree("by_city").on("city").on("year"))?;
///
/// let mut transaction = connection.begin()?;
/// for row in [("London", 1908), ("Oslo", 1952), ("London", 2012), ("Los Angeles", 1984)] {
///     transaction.insert("games", row)?;
/// }
/// let latest = transaction.prefix("by_city", "London")?.next_back().unwrap()?;
/// assert_eq!(latest.get::<i64>("year")?, 2012);
/// assert_eq!(transaction.starts_with("by_city", "Lo")?.count(), 3);
/// assert_eq!(transaction.range("by_city", ("London", 2000)..("Oslo", 1900))?.count(), 2);
/// transaction.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction<'c>(&'c mut Executor);

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl<'c> Transaction<'c> {
    pub(super) fn begin(
        executor: &'c mut Executor,
        mode: TxnMode,
        confined_to: Option<ThreadId>,
    ) -> Result<Self> {
        executor.begin(mode, confined_to).map(|()| Self(executor))
    }

    /// Commits, and returns once the writes are as durable as the [`Durability`](crate::Durability)
    /// asks. Only then do other transactions see them.
    ///
    /// A [serializable](crate::Connection::begin) transaction that has written something fails here
    /// with a [`Conflict`](crate::Conflict) if another has changed what it read. No other kind of
    /// transaction conflicts at commit.
    ///
    /// If the log cannot be written or synced, this fails with
    /// [`OutcomeUnknown`](crate::Error::OutcomeUnknown) and the database halts. Only reopening it
    /// shows whether the transaction has committed. After any other error, it has not.
    pub fn commit(self) -> Result<()> {
        self.0.commit()
    }

    /// Discards the transaction's writes, as dropping it does.
    pub fn rollback(self) {}

    /// Sets how long this transaction waits for another from here on, in place of
    /// [`Options::lock_timeout`](crate::Options::lock_timeout). This limit applies to each wait,
    /// even while the other transaction is making progress. With zero, a write fails instead of
    /// waiting.
    pub fn set_lock_timeout(&mut self, timeout: Duration) {
        self.0.state().txn.timeout = Timeout { length: timeout, restarts_on_progress: false };
    }
}

/// Reading.
impl Transaction<'_> {
    /// Returns the first row that has `key` in a B-tree or hash index. The key must be complete.
    pub fn get(&self, index: &str, key: impl IntoValues) -> Result<Option<Row>> {
        let (table, index) = self.0.resolve(|catalog| catalog.index(index))?;
        let key = key.into_values();
        self.0.read(table, |table| {
            let row = KeyLookup::new(table, index, key)?.next(table)?;
            row.map(|row| Row::of(row, table.rows)).transpose()
        })
    }

    /// Returns the rows whose key starts with `values`, in the index's order, with nulls first.
    /// `()` matches every row. A hash index needs the whole key.
    pub fn prefix(&self, index: &str, values: impl IntoValues) -> Result<Rows<'_>> {
        self.look_up(index, Lookup::Prefix(values.into_values()))
    }

    /// Like [`prefix`](Self::prefix), but the last value matches any text or bytes that start with
    /// it. The index must be a B-tree.
    pub fn starts_with(&self, index: &str, values: impl IntoValues) -> Result<Rows<'_>> {
        self.look_up(index, Lookup::StartsWith(values.into_values()))
    }

    /// Returns the rows whose key in a B-tree is within `keys`, in order. A bound may give only the
    /// key's leading values.
    pub fn range<K: IntoValues + Clone>(
        &self,
        index: &str,
        keys: impl RangeBounds<K>,
    ) -> Result<Rows<'_>> {
        let [from, to] =
            [keys.start_bound(), keys.end_bound()].map(|bound| bound.cloned().map(K::into_values));
        self.look_up(index, Lookup::Range(from, to))
    }

    fn look_up(&self, index: &str, lookup: Lookup) -> Result<Rows<'_>> {
        let (table, index) = self.0.resolve(|catalog| catalog.index(index))?;
        Rows::new(self.0, table, |table| RowScan::looking_up(table, index, lookup))
    }

    /// Returns the rows that pass the query's filter, in no promised order. It uses an index if one
    /// applies.
    pub fn query(&self, query: &Query) -> Result<Rows<'_>> {
        let prepared = self.0.resolve(|catalog| query.prepare(catalog))?;
        Rows::new(self.0, prepared.table, |table| {
            RowScan::querying(table, prepared, Demand::Unknown)
        })
    }

    /// Counts the rows that [`query`](Self::query) would return. It decodes only the columns that
    /// the filter reads.
    pub fn count(&self, query: &Query) -> Result<u64> {
        let prepared = self.0.resolve(|catalog| query.prepare(catalog))?;
        self.0.read(prepared.table, |table| {
            let mut scan = RowScan::querying(table, prepared, Demand::All)?;
            let mut count = 0;
            while scan.next(table, Direction::Forward)?.is_some() {
                count += 1;
            }
            Ok(count)
        })
    }

    /// Returns which index [`query`](Self::query) would use, if any. Where several apply, the
    /// choice depends on what they hold, and so can change as the table does.
    pub fn explain(&self, query: &Query) -> Result<Plan> {
        let prepared = self.0.resolve(|catalog| query.prepare(catalog))?;
        self.0.read(prepared.table, |table| prepared.plan(table))
    }

    /// Returns the definitions of all the tables, oldest first.
    pub fn tables(&self) -> Vec<Table> {
        self.0.definitions().tables().map(|table| table.stored.table.clone()).collect()
    }

    /// Returns a table's definition, as this transaction sees it.
    pub fn table(&self, name: &str) -> Result<Table> {
        Ok(self.0.definitions().table(name)?.stored.table.clone())
    }

    /// Returns the definitions of a table's indexes, oldest first.
    pub fn indexes(&self, table: &str) -> Result<Vec<Index>> {
        let stored = &self.0.definitions().table(table)?.stored;
        Ok(stored.indexes.iter().map(|index| index.1.clone()).collect())
    }
}

/// Writing. A write to a row or a unique key that another transaction is changing waits for that
/// transaction to end.
impl Transaction<'_> {
    /// Inserts a row, whose values are in the order of the columns. Columns left off the end are
    /// null.
    pub fn insert(&mut self, table: &str, row: impl IntoValues) -> Result<()> {
        self.0.write(|catalog, state| insert::insert(catalog, state, table, row.into_values()))
    }

    /// Inserts many rows, faster than calling [`insert`](Self::insert) for each. It is all or
    /// nothing: after an error, either no row was inserted or the transaction is rolled back.
    pub fn insert_all(
        &mut self,
        table: &str,
        rows: impl IntoIterator<Item = impl IntoValues>,
    ) -> Result<()> {
        let rows = &mut rows.into_iter().map(IntoValues::into_values);
        self.0
            .write_failing_on_panic(|catalog, state| batch::insert_all(catalog, state, table, rows))
    }

    /// Inserts the row and returns true, unless a row with the same key in the unique `index`
    /// exists. In that case it updates that row with the given values, leaves any columns after
    /// them unchanged, and returns false.
    pub fn upsert(&mut self, index: &str, row: impl IntoValues) -> Result<bool> {
        self.0.write(|catalog, state| update::upsert(catalog, state, index, row.into_values()))
    }

    /// Sets columns in every row that has this whole key in a B-tree or hash index.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// # connection.create_table(&Table::new("people").column("id", Type::Integer).column("name", Type::Text).column("age", Type::Integer))?;
    /// # connection.create_index("people", &Index::hash("by_id").on("id"))?;
    /// # let mut transaction = connection.begin()?;
    /// transaction.insert("people", (1, "Ada", 35))?;
    /// transaction.update("by_id", 1, [("age", 36)])?;
    /// let updated = transaction.update("by_id", 1, [("name", "A.".into()), ("age", Value::Null)])?;
    /// assert_eq!((updated.rows, updated.heap_only), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn update<'n, V: Into<Value>>(
        &mut self,
        index: &str,
        key: impl IntoValues,
        columns: impl IntoIterator<Item = (&'n str, V)>,
    ) -> Result<Updated> {
        let columns = columns.into_iter().map(|(name, value)| (name, value.into()));
        self.0.write(|catalog, state| {
            update::update(catalog, state, index, key.into_values(), columns)
        })
    }

    /// Updates the rows that [`query`](Self::query) would return.
    ///
    /// Each assignment is `COLUMN = EXPRESSION`. All the expressions read the row as it was before
    /// the update, and share the query's parameters. Unique keys are checked as each row changes,
    /// and not at the end of the statement.
    pub fn update_where(
        &mut self,
        query: &Query,
        assignments: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Updated> {
        let assignments = Vec::from_iter(assignments);
        self.0.write(|catalog, state| {
            update::update_where(catalog, state, query, assignments.iter().map(AsRef::as_ref))
        })
    }

    /// Deletes every row that has this whole key in a B-tree or hash index, and says how many.
    pub fn delete(&mut self, index: &str, key: impl IntoValues) -> Result<u64> {
        self.0.write(|catalog, state| delete::delete(catalog, state, index, key.into_values()))
    }

    /// Deletes the rows that [`query`](Self::query) would give, and says how many.
    pub fn delete_where(&mut self, query: &Query) -> Result<u64> {
        self.0.write(|catalog, state| delete::delete_where(catalog, state, query))
    }
}

/// Changing definitions, as [`Connection`](crate::Connection) does, together with other writes. The
/// transaction must be [exclusive](crate::Connection::begin_exclusive).
impl Transaction<'_> {
    /// See [`Connection::create_table`](crate::Connection::create_table).
    pub fn create_table(&mut self, table: &Table) -> Result<()> {
        self.0.statement(|executor| alter::create_table(executor, table))
    }

    /// See [`Connection::create_index`](crate::Connection::create_index).
    pub fn create_index(&mut self, table: &str, index: &Index) -> Result<()> {
        self.0.statement(|executor| alter::create_index(executor, table, index))
    }

    /// See [`Connection::add_column`](crate::Connection::add_column).
    pub fn add_column(&mut self, table: &str, name: &str, of: Type) -> Result<()> {
        self.0.statement(|executor| alter::add_column(executor, table, name, of))
    }

    /// See [`Connection::rename`](crate::Connection::rename).
    pub fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        self.0.statement(|executor| alter::rename(executor, name, new_name))
    }

    /// See [`Connection::drop_table`](crate::Connection::drop_table).
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.0.statement(|executor| alter::drop_table(executor, name))
    }

    /// See [`Connection::drop_index`](crate::Connection::drop_index).
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        self.0.statement(|executor| alter::drop_index(executor, name))
    }

    /// Copies one table and its indexes to new files, for `Connection::compact`.
    pub(super) fn rewrite(&mut self, table: &str) -> Result<()> {
        self.0.statement(|executor| alter::rewrite(executor, table))
    }
}
