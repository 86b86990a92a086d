//! Runs each statement through the public interface, and translates its result for the model.

use std::collections::VecDeque;

use latchwork::{Connection, Error, Query, Rows, Transaction, Type, Value};
use latchwork_harness::Broken;

use super::model::{Answer, AnsweredStatement, COLUMNS, Padding, Row, Schema, UPSERTED};
use super::operations::{ADDED, JOBS, MOVED, Sorting};
use super::operations::{BY_ID, BY_KEY, EXTRA, NOTE_ID, NOTES, TABLE};
use super::operations::{Change, Definition, Filter, IndexShape, Order, Read, Statement, Write};
use super::world::{WorldLayout, index_named, key_text, table_named};

/// Why a statement has no answer.
#[derive(Debug)]
pub(super) enum Failure {
    /// The kernel returned an error, which has yet to be judged.
    Kernel(Error),
    /// The kernel returned something that breaks a rule whatever the state, such as a row that
    /// nobody wrote.
    Broken(Broken),
    /// The actor's own closure returned an error, in order to roll back.
    GaveUp,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Kernel(error)
    }
}

impl From<Broken> for Failure {
    fn from(broken: Broken) -> Self {
        Self::Broken(broken)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Kernel(error) => error.fmt(f),
            Self::Broken(broken) => broken.message.fmt(f),
            Self::GaveUp => f.write_str("it gave up"),
        }
    }
}

/// The result of a call whose error, if any, may still turn out to be legitimate.
pub(super) type Attempt<T> = Result<T, Failure>;

/// Breaks `rule` unless `holds` is true. It is `ensure!` for a function that returns an
/// [`Attempt`].
pub(super) fn require(holds: bool, rule: &str, message: impl FnOnce() -> String) -> Attempt<()> {
    if holds { Ok(()) } else { Err(Failure::Broken(Broken::new(rule, message()))) }
}

/// Makes a change of definition on a [`Connection`] or a [`Transaction`]. It is a macro because the
/// two have these methods in common, but share no trait.
macro_rules! define {
    ($handle:expr, $definition:expr) => {
        match $definition {
            Definition::CreateTable(name) => $handle.create_table(&table_named(name)),
            Definition::DropTable(name) => $handle.drop_table(name),
            Definition::Rename(name, new_name) => $handle.rename(name, new_name),
            Definition::AddColumn => $handle.add_column(TABLE, ADDED, Type::Bool),
            Definition::RenameColumn => $handle.rename_column(TABLE, ADDED, MOVED),
            Definition::DropColumn(name) => $handle.drop_column(TABLE, name),
            Definition::SetDefault(value) => $handle.set_default(JOBS, "value", value),
            Definition::CreateIndex(shape) => {
                $handle.create_index(TABLE, &index_named(EXTRA, shape))
            }
            Definition::DropIndex(name) => $handle.drop_index(name),
        }
        .map(|()| Answer::Done(1))
        .map_err(Failure::from)
    };
}

impl WorldLayout {
    /// Returns the name that the statement is run against: an index, if the world has one that can
    /// serve it, and otherwise the table or index that it acts on.
    fn target_of(&self, statement: Statement) -> &'static str {
        let by_id =
            |serves: fn(IndexShape) -> bool| self.id_index.is_some_and(serves).then_some(BY_ID);
        let by_key =
            |serves: fn(IndexShape) -> bool| self.key_index.is_some_and(serves).then_some(BY_KEY);
        let target = match statement {
            Statement::Read(Read::Get(_)) | Statement::Write(Write::Set(..) | Write::Delete(_)) => {
                by_id(IndexShape::finds_by_value)
            }
            Statement::Read(Read::Range(..) | Read::FirstFrom(_) | Read::LastUpTo(_)) => {
                by_id(IndexShape::is_ordered)
            }
            Statement::Write(Write::Upsert(_)) => by_id(IndexShape::is_unique),
            Statement::Read(Read::Find(_)) => by_key(IndexShape::finds_by_value),
            Statement::Read(Read::StartsWith(_)) => by_key(IndexShape::is_ordered),
            Statement::Read(Read::Notes) => Some(NOTES),
            Statement::Write(Write::Note(name)) => Some(name),
            Statement::Write(Write::Enqueue | Write::EnqueueStruct)
            | Statement::Define(Definition::SetDefault(_)) => Some(JOBS),
            Statement::Define(
                Definition::CreateTable(name)
                | Definition::DropTable(name)
                | Definition::Rename(name, _)
                | Definition::DropIndex(name),
            ) => Some(name),
            _ => None,
        };
        target.unwrap_or(TABLE)
    }

    /// Pairs a statement with its result. The errors that depend only on the contents, such as a
    /// duplicate key, become answers for the model to check.
    fn ran(&self, statement: Statement, attempt: Attempt<Answer>) -> Attempt<AnsweredStatement> {
        let answer = match attempt {
            Err(Failure::Kernel(Error::DuplicateKey { .. })) => Answer::Duplicate,
            Err(Failure::Kernel(Error::NotFound(_))) => Answer::NotFound,
            Err(Failure::Kernel(Error::AlreadyExists(_))) => Answer::AlreadyExists,
            other => other?,
        };
        Ok(self.answered(statement, answer))
    }

    pub(super) fn answered(&self, statement: Statement, answer: Answer) -> AnsweredStatement {
        AnsweredStatement { statement, target: self.target_of(statement), answer }
    }

    /// Whether the statement was refused for a duplicate key, and may have changed other rows
    /// before that. The kernel then rolls back the whole transaction.
    pub(super) fn may_be_half_done(&self, ran: &AnsweredStatement) -> bool {
        let is_one_row = match ran.statement {
            Statement::Write(Write::Insert(_) | Write::Note(_)) => true,
            Statement::Write(Write::Set(..) | Write::Upsert(_)) => {
                self.id_index.is_some_and(IndexShape::is_unique)
            }
            _ => false,
        };
        ran.answer == Answer::Duplicate && !is_one_row
    }

    pub(super) fn run(
        &self,
        transaction: &mut Transaction<'_>,
        statement: Statement,
    ) -> Attempt<AnsweredStatement> {
        let target = self.target_of(statement);
        let attempt = match statement {
            Statement::Read(read) => self.read(transaction, read, target),
            Statement::Write(write) => self.write(transaction, write, target),
            Statement::Savepoint(_) => unreachable!("it needs a handle of its own"),
            Statement::Define(definition) => define!(transaction, definition),
        };
        self.ran(statement, attempt)
    }

    pub(super) fn define(
        &self,
        connection: &mut Connection,
        definition: Definition,
    ) -> Attempt<AnsweredStatement> {
        self.ran(Statement::Define(definition), define!(connection, definition))
    }

    /// Returns a query for `filter`, written so that the world's index on `key` can serve it.
    fn query(&self, filter: Filter) -> Query {
        let query = Query::new(TABLE);
        let (key, rest) = match filter {
            Filter::All => return query,
            Filter::Ids(first, last) if first == last => {
                return query.filter("id = $1").bind(first);
            }
            Filter::Ids(first, last) => {
                return query.filter("id BETWEEN $1 AND $2").bind(first).bind(last);
            }
            Filter::HasKey(key) => (key_text(key), String::new()),
            Filter::Fresh(key) => (key_text(key), " AND value = 0".into()),
            Filter::FreshAmong(key, first, last) => {
                // This changes no answer, and gives an inverted index two parts to intersect.
                let overlap = match self.key_index {
                    Some(IndexShape::Inverted) => " AND ARRAY[key] && ($1 || ARRAY['k70'])",
                    _ => "",
                };
                (
                    key_text(key),
                    format!(" AND value = 0 AND id BETWEEN {first} AND {last}{overlap}"),
                )
            }
        };
        match self.key_index {
            Some(IndexShape::Inverted) => {
                query.filter(format!("ARRAY[key] @> $1{rest}")).bind(vec![key])
            }
            Some(IndexShape::Expression) => {
                query.filter(format!("upper(key) = $1{rest}")).bind(key.to_uppercase())
            }
            _ => query.filter(format!("key = $1{rest}")).bind(key),
        }
    }

    /// Converts a row of the kernel to one of the model. It breaks a rule if the key, the padding
    /// or an added column holds something that no program writes.
    fn decode(&self, row: latchwork::Result<latchwork::Row>) -> Attempt<Row> {
        let row = row?;
        let key = row.get::<Option<String>>("key")?;
        let decoded = self.padding_of(&row.get::<Vec<u8>>("padding")?).map(|padding| {
            let key = key.as_ref().and_then(|key| key.strip_prefix('k')?.parse().ok());
            Ok::<_, Error>(Row { id: row.get("id")?, key, value: row.get("value")?, padding })
        });
        let decoded = decoded.transpose()?.filter(|it| it.key.map(key_text) == key);
        let is_as_written =
            decoded.is_some() && row.values()[4..].iter().all(|it| *it == Value::Null);
        require(is_as_written, "write-is-kept", || {
            format!("nobody wrote {:?}", row.into_values())
        })?;
        Ok(decoded.expect("it is as written"))
    }

    /// Decodes and sorts the rows that `found` yields. After an error, the iterator must yield
    /// nothing more.
    pub(super) fn sorted(
        &self,
        mut found: impl Iterator<Item = latchwork::Result<latchwork::Row>>,
    ) -> Attempt<Vec<Row>> {
        let rows = found.by_ref().map(|row| self.decode(row)).collect::<Attempt<Vec<_>>>();
        if matches!(rows, Err(Failure::Kernel(_))) {
            require(found.next().is_none(), "scan-is-complete", || {
                "it went on after an error".into()
            })?;
        }
        let mut rows = rows?;
        rows.sort();
        Ok(rows)
    }

    /// Takes the rows from the end or ends that `order` says, and requires that they come in the
    /// order of their ids. Returns them sorted.
    fn in_order(&self, mut rows: Rows<'_>, order: Order) -> Attempt<Vec<Row>> {
        let mut front = Vec::new();
        let mut back = VecDeque::new();
        loop {
            let is_forward = match order {
                Order::Forward => true,
                Order::Backward => false,
                Order::Inward => front.len() == back.len(),
            };
            match (is_forward, if is_forward { rows.next() } else { rows.next_back() }) {
                (_, None) => break,
                (true, Some(row)) => front.push(self.decode(row)?),
                (false, Some(row)) => back.push_front(self.decode(row)?),
            }
        }
        front.extend(back);
        let is_in_order = front.is_sorted_by_key(|row| row.id);
        require(is_in_order, "scan-is-complete", || format!("a range gave {front:?}"))?;
        front.sort();
        Ok(front)
    }

    /// Runs a query with an order and a limit, and requires that its rows come in that order.
    /// Returns them sorted.
    fn top(
        &self,
        transaction: &Transaction<'_>,
        query: Query,
        sorting: Sorting,
    ) -> Attempt<Vec<Row>> {
        let found = transaction.query(&query.order_by(sorting.in_sql()))?;
        let mut rows = found.map(|row| self.decode(row)).collect::<Attempt<Vec<_>>>()?;
        let is_in_order = rows.is_sorted_by_key(|row| row.rank(sorting));
        require(is_in_order, "scan-is-complete", || format!("an order gave {rows:?}"))?;
        rows.sort();
        Ok(rows)
    }

    /// Runs a read on the index `target`, or as a query if `target` is the table.
    fn read(&self, transaction: &Transaction<'_>, read: Read, target: &str) -> Attempt<Answer> {
        let queried = |filter| self.sorted(transaction.query(&self.query(filter))?);
        let rows = match (read, target != TABLE) {
            (Read::Get(id), true) => {
                self.sorted(transaction.get(target, id)?.map(Ok).into_iter())?
            }
            (Read::Get(id), false) => queried(Filter::Ids(id, id))?.into_iter().take(1).collect(),
            (Read::Find(key), true) => self.sorted(transaction.prefix(target, key_text(key))?)?,
            (Read::Find(key), false) => queried(Filter::HasKey(key))?,
            (Read::Range(first, last, order), true) => {
                self.in_order(transaction.range(target, first..=last)?, order)?
            }
            (Read::Range(first, last, _), false) => queried(Filter::Ids(first, last))?,
            (Read::FirstFrom(id), true) => self.sorted(transaction.range(target, id..)?.take(1))?,
            (Read::FirstFrom(id), false) => {
                queried(Filter::Ids(id, i64::MAX))?.into_iter().take(1).collect()
            }
            (Read::LastUpTo(id), true) => {
                self.sorted(transaction.range(target, ..=id)?.rev().take(1))?
            }
            (Read::LastUpTo(id), false) => Vec::from_iter(queried(Filter::Ids(0, id))?.pop()),
            (Read::StartsWith(tens), true) => {
                self.sorted(transaction.starts_with(target, key_text(tens))?)?
            }
            (Read::StartsWith(tens), false) => {
                let query = Query::new(TABLE).filter("starts_with(key, $1)").bind(key_text(tens));
                self.sorted(transaction.query(&query)?)?
            }
            (Read::Query(filter), _) => queried(filter)?,
            (Read::Notes, _) => self.sorted(transaction.query(&Query::new(NOTES))?)?,
            (Read::Count(filter), _) => {
                return Ok(Answer::Count(transaction.count(&self.query(filter))? as usize));
            }
            (Read::Top(filter, sorting, limit), _) => {
                self.top(transaction, self.query(filter).limit(limit.into()), sorting)?
            }
            (Read::IdsOnly(first, last), _) => {
                return Ok(select(transaction, self.query(Filter::Ids(first, last)), "id")?);
            }
            (Read::ValuesOnly(key), _) => {
                let query = Query::new(TABLE).filter("key = $1").bind(key_text(key));
                return Ok(select(transaction, query, "value")?);
            }
            (Read::Describe, _) => return Ok(Answer::Schemas(schemas(transaction)?)),
        };
        Ok(Answer::Rows(rows))
    }

    fn assignment(&self, change: Change) -> (&'static str, Value) {
        match change {
            Change::Value(value) => ("value", value.into()),
            Change::Key(key) => ("key", key.map(key_text).into()),
            Change::Id(id) => ("id", id.into()),
            Change::Padding => ("padding", self.bytes_of(Padding::Grown).into()),
        }
    }

    /// Runs a write. Where it could go through an index but `target` is the table, it is made with
    /// an equivalent query.
    fn write(
        &self,
        transaction: &mut Transaction<'_>,
        write: Write,
        target: &str,
    ) -> Attempt<Answer> {
        let new_row = |id| self.values_of(Row::new(id));
        let set = |transaction: &mut Transaction<'_>, filter, columns: Vec<(&str, Value)>| {
            let mut query = self.query(filter);
            // The assignments' parameters are numbered after those that the filter has bound.
            let first_parameter = match filter {
                Filter::All => 1,
                Filter::Ids(first, last) if first != last => 3,
                _ => 2,
            };
            let mut assignments = Vec::new();
            for (column, value) in columns {
                assignments.push(format!("{column} = ${}", first_parameter + assignments.len()));
                query = query.bind(value);
            }
            transaction.update_where(&query, assignments).map(|updated| updated.rows)
        };
        let count = match (write, target != TABLE) {
            (Write::Insert(id), _) => transaction.insert(TABLE, new_row(id)).map(|()| 1)?,
            (Write::Note(table), _) => transaction.insert(table, new_row(NOTE_ID)).map(|()| 1)?,
            (Write::InsertAll(first, last), _) => {
                transaction.insert_all(TABLE, (first..=last).map(new_row))?;
                (first..=last).count() as u64
            }
            (Write::Upsert(id), by_index) => {
                let row = self.values_of(Row { value: UPSERTED, ..Row::new(id) });
                if by_index {
                    transaction.upsert(target, row).map(|_| 1)?
                } else {
                    let columns = COLUMNS.into_iter().zip(row.clone());
                    match set(transaction, Filter::Ids(id, id), columns.collect())? {
                        0 => transaction.insert(TABLE, row).map(|()| 1)?,
                        updated => updated,
                    }
                }
            }
            (Write::Set(id, change), true) => {
                transaction.update(target, id, [self.assignment(change)])?.rows
            }
            (Write::Set(id, change), false) => {
                set(transaction, Filter::Ids(id, id), vec![self.assignment(change)])?
            }
            (Write::SetWhere(filter, change), _) => {
                set(transaction, filter, vec![self.assignment(change)])?
            }
            (Write::Increment(filter), _) => {
                transaction.update_where(&self.query(filter), ["value = value + 1"])?.rows
            }
            (Write::Delete(id), true) => transaction.delete(target, id)?,
            (Write::Delete(id), false) => {
                transaction.delete_where(&self.query(Filter::Ids(id, id)))?
            }
            (Write::DeleteWhere(filter), _) => transaction.delete_where(&self.query(filter))?,
            (Write::Shift(first, last), _) => {
                transaction
                    .update_where(&self.query(Filter::Ids(first, last)), ["id = id + 20"])?
                    .rows
            }
            (Write::Mirror(first, last), _) => {
                let query = self.query(Filter::Ids(first, last));
                transaction.update_where(&query, ["id = $1 + $2 - id"])?.rows
            }
            (Write::Claim(filter), _) => {
                let row = transaction.claim(&self.query(filter).order_by("id"))?;
                let row = row.map(|row| self.decode(Ok(row))).transpose()?;
                return Ok(Answer::Claimed { row, is_contested: true });
            }
            (Write::Enqueue, _) => {
                let padding = self.bytes_of(Padding::Usual);
                let row = transaction.insert_named(JOBS, [("padding", padding)]);
                return self.decode(row).map(Answer::Inserted);
            }
            (Write::EnqueueStruct, _) => {
                let job = NewJob { id: None, padding: self.bytes_of(Padding::Usual) };
                return self.decode(transaction.insert_struct(JOBS, &job)).map(Answer::Inserted);
            }
        };
        Ok(Answer::Done(count as usize))
    }
}

#[derive(serde::Serialize)]
struct NewJob {
    id: Option<u64>,
    padding: Vec<u8>,
}

/// Reads one integer column of the query's rows.
fn select(transaction: &Transaction<'_>, query: Query, column: &str) -> latchwork::Result<Answer> {
    let rows = transaction.query(&query.select([column]))?;
    let mut numbers = rows.map(|row| row?.get(column)).collect::<latchwork::Result<Vec<i64>>>()?;
    numbers.sort_unstable();
    Ok(Answer::Numbers(numbers))
}

/// Returns the definition of every table that the transaction sees.
pub(super) fn schemas(transaction: &Transaction<'_>) -> latchwork::Result<Vec<Schema>> {
    let describe = |name: String| {
        let columns = transaction.table(&name)?.columns;
        let default =
            if let Value::Integer(value) = columns[2].default.to_value() { value } else { 0 };
        let columns = columns.into_iter().map(|column| column.name).collect();
        let indexes = transaction.indexes(&name)?.into_iter().map(|index| index.name).collect();
        Ok(Schema { name, columns, default, indexes })
    };
    transaction.tables().into_iter().map(|table| describe(table.name)).collect()
}
