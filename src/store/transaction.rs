//! A transaction, whose methods are the statements. Each hands its work to the table layer.

use std::ops::RangeBounds;
use std::time::Duration;

use latchwork_facade::sync::thread::ThreadId;

use super::rows::{Row, Rows, Selection};
use crate::table::{
    Demand, Executor, Index, KeyLookup, Lookup, Plan, Query, QueryScan, RowScan, SavepointDepth,
    Table, TxnMode, Updated,
};
use crate::table::{batch, claim, delete, insert, update};
use crate::value::{IntoValues, Value};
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
/// let starting = transaction.starts_with("by_city", "Lo")?.collect::<Result<Vec<_>>>()?;
/// assert_eq!(starting.len(), 3);
/// let between = transaction.range("by_city", ("London", 2000)..("Oslo", 1900))?;
/// assert_eq!(between.collect::<Result<Vec<_>>>()?.len(), 2);
/// transaction.commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "dropping a transaction rolls it back"]
pub struct Transaction<'c> {
    pub(super) executor: &'c mut Executor,
    /// Set if this is a savepoint within another transaction.
    savepoint: Option<SavepointDepth>,
}

impl std::fmt::Debug for Transaction<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        match self.savepoint {
            None => self.executor.abort(),
            Some(depth) => self.executor.roll_back_to(depth),
        }
    }
}

impl<'c> Transaction<'c> {
    pub(super) fn begin(
        executor: &'c mut Executor,
        mode: TxnMode,
        confined_to: Option<ThreadId>,
    ) -> Result<Self> {
        executor.begin(mode, confined_to).map(|()| Self { executor, savepoint: None })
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
    ///
    /// For a [savepoint](Self::savepoint), this only makes its writes part of the transaction
    /// around it.
    pub fn commit(self) -> Result<()> {
        match self.savepoint {
            None => self.executor.commit(),
            Some(depth) => self.executor.release_savepoint(depth),
        }
    }

    /// Sets a savepoint, and returns it as a transaction within this one. Committing that keeps its
    /// writes in this one. Rolling it back, or dropping it, undoes them, and this one goes on.
    ///
    /// If a statement is refused a value halfway, as for a duplicate key among many rows, only the
    /// savepoint is lost. A conflict, a failed wait or an error of the disk still rolls back the
    /// whole transaction. What a savepoint has read counts as read even after it is rolled back.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// # connection.create_table(&Table::new("seats").column("number", Type::Integer))?;
    /// # connection.create_index("seats", &Index::btree("by_number").on("number").unique())?;
    /// let mut transaction = connection.begin()?;
    /// for party in [[1, 2], [3, 2], [4, 5]] {
    ///     let mut booking = transaction.savepoint()?;
    ///     match booking.insert_all("seats", party) {
    ///         Err(Error::DuplicateKey { .. }) => booking.rollback(),
    ///         booked => booked.and(booking.commit())?,
    ///     }
    /// }
    /// assert_eq!(transaction.count(&Query::new("seats"))?, 4);
    /// transaction.commit()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn savepoint(&mut self) -> Result<Transaction<'_>> {
        let savepoint = Some(self.executor.set_savepoint()?);
        Ok(Transaction { executor: self.executor, savepoint })
    }

    /// Discards the transaction's writes, as dropping it does.
    pub fn rollback(self) {}

    /// Sets how long this transaction waits for another from here on, in place of
    /// [`Options::lock_timeout`](crate::Options::lock_timeout). This limit applies to each wait,
    /// even while the other transaction is making progress. With zero, a write fails instead of
    /// waiting.
    pub fn set_lock_timeout(&mut self, timeout: Duration) {
        self.executor.state().txn.timeout =
            Timeout { length: timeout, restarts_on_progress: false };
    }
}

/// Reading.
impl Transaction<'_> {
    /// Returns the first row that has `key` in a B-tree or hash index. The key must be complete.
    pub fn get(&self, index: &str, key: impl IntoValues) -> Result<Option<Row>> {
        let (table, index) = self.executor.resolve(|catalog| catalog.index(index))?;
        let key = key.into_values();
        self.executor.read(table, |table| {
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
        let (table, index) = self.executor.resolve(|catalog| catalog.index(index))?;
        Rows::new(self.executor, table, None, |table| {
            RowScan::looking_up(table, index, lookup).map(Into::into)
        })
    }

    /// Returns the rows that pass the query's filter, in its order if it has one, and otherwise in
    /// no promised order. It uses an index if one applies.
    pub fn query(&self, query: &Query) -> Result<Rows<'_>> {
        let prepared = self.executor.resolve(|catalog| query.prepare(catalog))?;
        let selection = prepared.selected.as_ref().map(|it| Selection::new(prepared.table, it));
        Rows::new(self.executor, prepared.table, selection, |table| {
            QueryScan::new(table, prepared, Demand::Unknown)
        })
    }

    /// Counts the rows that [`query`](Self::query) would return. It decodes only the columns that
    /// the filter reads, and takes them from the index if that holds them.
    pub fn count(&self, query: &Query) -> Result<u64> {
        let prepared = self.executor.resolve(|catalog| query.prepare(catalog))?;
        self.executor.read(prepared.table, |table| {
            let mut scan = QueryScan::new(table, prepared.for_count(), Demand::All)?;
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
        let prepared = self.executor.resolve(|catalog| query.prepare(catalog))?;
        self.executor.read(prepared.table, |table| prepared.plan(table))
    }

    /// Returns the definitions of all the tables, oldest first.
    pub fn tables(&self) -> Vec<Table> {
        self.executor.definitions().tables().map(|table| table.stored.table.clone()).collect()
    }

    /// Returns a table's definition, as this transaction sees it.
    pub fn table(&self, name: &str) -> Result<Table> {
        Ok(self.executor.definitions().table(name)?.stored.table.clone())
    }

    /// Returns the definitions of a table's indexes, oldest first.
    pub fn indexes(&self, table: &str) -> Result<Vec<Index>> {
        let stored = &self.executor.definitions().table(table)?.stored;
        Ok(stored.indexes.iter().map(|index| index.1.clone()).collect())
    }
}

/// Writing. A write to a row or a unique key that another transaction is changing waits for that
/// transaction to end.
impl Transaction<'_> {
    /// Inserts a row, whose values are in the order of the columns. Columns left off the end get
    /// their [defaults](Table::with_default), and null in a [generated](Table::generated) column
    /// becomes a new id.
    pub fn insert(&mut self, table: &str, row: impl IntoValues) -> Result<()> {
        self.executor
            .write(|catalog, state| insert::insert(catalog, state, table, row.into_values()))
    }

    /// Inserts a row that has these columns, and the defaults in the others. Returns it as it is
    /// stored, with any [generated](Table::generated) id.
    pub fn insert_named<'n, V: Into<Value>>(
        &mut self,
        table: &str,
        columns: impl IntoIterator<Item = (&'n str, V)>,
    ) -> Result<Row> {
        self.insert_by_place(table, |table| {
            let place = |(name, value): (_, V)| Ok((table.place_of(name)?, value.into()));
            columns.into_iter().map(place).collect()
        })
    }

    /// Does as [`insert_named`](Self::insert_named) does, with the fields of a struct or a map.
    ///
    /// A JSON column takes any field. In other columns `None` is null, an enum's unit variant is
    /// text, and a sequence is an array or bytes.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Note {
    ///     id: Option<u64>,
    ///     tags: Vec<String>,
    /// }
    /// connection.create_table(&Table::new("notes").generated("id").column("tags", "text[]".parse()?))?;
    /// let note = Note { id: None, tags: vec!["draft".into()] };
    /// let stored: Note = connection.retrying(|it| it.insert_struct("notes", &note))?.to_struct()?;
    /// assert_eq!((stored.id, stored.tags), (Some(1), note.tags));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "serde")]
    pub fn insert_struct(&mut self, table: &str, row: &impl serde::Serialize) -> Result<Row> {
        self.insert_by_place(table, |table| table.fields_of(row))
    }

    /// Inserts the values that `given` returns for the table, each with its column's position.
    fn insert_by_place(
        &mut self,
        table: &str,
        given: impl FnOnce(&Table) -> Result<Vec<(usize, Value)>>,
    ) -> Result<Row> {
        self.executor.write(|catalog, state| {
            let def = catalog.table(table)?;
            let values = insert::insert_named(def, state, given(&def.stored.table)?)?;
            Ok(Row::new(state.reader(def)?.rows.column_names(), values))
        })
    }

    /// Inserts many rows, faster than calling [`insert`](Self::insert) for each. It is all or
    /// nothing: after an error, either no row was inserted or the transaction is rolled back.
    pub fn insert_all(
        &mut self,
        table: &str,
        rows: impl IntoIterator<Item = impl IntoValues>,
    ) -> Result<()> {
        let rows = &mut rows.into_iter().map(IntoValues::into_values);
        self.executor
            .write_failing_on_panic(|catalog, state| batch::insert_all(catalog, state, table, rows))
    }

    /// Inserts the row and returns true, unless a row with the same key in the unique `index`
    /// exists. In that case it updates that row with the given values, leaves any columns after
    /// them unchanged, and returns false.
    pub fn upsert(&mut self, index: &str, row: impl IntoValues) -> Result<bool> {
        self.executor
            .write(|catalog, state| update::upsert(catalog, state, index, row.into_values()))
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
        self.executor.write(|catalog, state| {
            update::update(catalog, state, index, key.into_values(), columns)
        })
    }

    /// Updates the rows that [`query`](Self::query) would return.
    ///
    /// Each assignment is `COLUMN = EXPRESSION`. All the expressions read the row as it was before
    /// the update, and share the query's parameters. Unique keys need hold only at the end of the
    /// statement, so `n = n + 1` works on a unique column.
    pub fn update_where(
        &mut self,
        query: &Query,
        assignments: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Updated> {
        let assignments = Vec::from_iter(assignments);
        self.executor.write(|catalog, state| {
            update::update_where(catalog, state, query, assignments.iter().map(AsRef::as_ref))
        })
    }

    /// Deletes every row that has this whole key in a B-tree or hash index, and says how many.
    pub fn delete(&mut self, index: &str, key: impl IntoValues) -> Result<u64> {
        self.executor
            .write(|catalog, state| delete::delete(catalog, state, index, key.into_values()))
    }

    /// Deletes the rows that [`query`](Self::query) would give, and says how many.
    pub fn delete_where(&mut self, query: &Query) -> Result<u64> {
        self.executor.write(|catalog, state| delete::delete_where(catalog, state, query))
    }

    /// Returns the query's first row that no other transaction is changing or has claimed, and
    /// claims it. It never waits for a row, and takes no notice of the query's limit.
    ///
    /// Until this transaction ends, other claims pass the row by, and other writers of it wait. So
    /// this one can update or delete it with no conflict. A second claim finds the same row, unless
    /// it has been changed to leave the query.
    ///
    /// A claim counts as a read of that row alone. The transaction still commits if an earlier row
    /// has appeared meanwhile, and `None` does not show that the query has no rows: others may hold
    /// them, or have changed or added them since this transaction began.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let database = Database::open(&directory, &Options::default())?;
    /// # let [mut first, mut second] = [database.connect(), database.connect()];
    /// # first.create_table(&Table::new("jobs").generated("id"))?;
    /// # first.create_index("jobs", &Index::btree("by_id").on("id").unique())?;
    /// # first.retrying(|it| it.insert_all("jobs", [(), ()]))?;
    /// let oldest = Query::new("jobs").order_by("id");
    /// let mut workers = [first.begin()?, second.begin()?];
    /// for (worker, expected) in workers.iter_mut().zip([1, 2]) {
    ///     let id: i64 = worker.claim(&oldest)?.expect("a job is free").get("id")?;
    ///     assert_eq!(id, expected);
    ///     worker.delete("by_id", id)?;
    /// }
    /// workers.into_iter().try_for_each(Transaction::commit)?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn claim(&mut self, query: &Query) -> Result<Option<Row>> {
        self.executor.write(|catalog, state| {
            let prepared = query.prepare(catalog)?;
            let def = prepared.table;
            let selection = prepared.selected.as_ref().map(|places| Selection::new(def, places));
            let Some(row) = claim::claim(state, prepared)? else { return Ok(None) };
            Row::selected(row, state.reader(def)?.rows, selection.as_ref()).map(Some)
        })
    }
}
