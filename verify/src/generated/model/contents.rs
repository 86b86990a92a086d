//! One state of the model: the tables and rows of a database, and what each statement does to them
//! when it runs alone.

use std::collections::{BTreeMap, BTreeSet};

use super::super::operations::{ADDED, BY_ID, EXTRA, JOBS, MOVED, NOTE_ID};
use super::super::operations::{Change, Definition, Filter, Id, IndexShape, Key, Read, Write};
use super::super::operations::{SavepointStep, Sorting, Statement};
use super::TransactionNumber;

/// A table's columns before [`Definition::AddColumn`].
pub(crate) const COLUMNS: [&str; 4] = ["id", "key", "value", "padding"];
/// What [`Write::Upsert`] gives the column `value`.
pub(crate) const UPSERTED: i64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Row {
    pub id: Id,
    pub key: Option<Key>,
    pub value: i64,
    pub padding: Padding,
}

/// The length of a row's column `padding`. The world decides how many bytes each stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Padding {
    Usual,
    /// The length after [`Change::Padding`].
    Grown,
    /// Enough to fill a cramped pool.
    Ballast,
}

impl Row {
    pub(crate) fn new(id: Id) -> Self {
        Self { id, key: Some(id), value: 0, padding: Padding::Usual }
    }

    /// Returns a key that sorts as `sorting` orders rows. Every key's text has two digits.
    pub(crate) fn rank(&self, sorting: Sorting) -> (i64, Option<i64>) {
        match sorting {
            Sorting::ById => (self.id, None),
            Sorting::ByIdDescending => (-self.id, None),
            Sorting::ByKey => (0, self.key),
            Sorting::ByValue => (-self.value, Some(self.id)),
        }
    }

    fn passes(&self, filter: Filter) -> bool {
        match filter {
            Filter::All => true,
            Filter::Ids(first, last) => (first..=last).contains(&self.id),
            Filter::HasKey(key) => self.key == Some(key),
            Filter::Fresh(key) => self.key == Some(key) && self.value == 0,
            Filter::FreshAmong(key, first, last) => {
                self.passes(Filter::Fresh(key)) && self.passes(Filter::Ids(first, last))
            }
        }
    }
}

/// A table's definition, as the public interface reports it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Schema {
    pub name: String,
    pub columns: Vec<String>,
    /// The default of the column `value`, or zero if it has none.
    pub default: i64,
    pub indexes: Vec<String>,
}

/// All that a user can see of a database: every table, oldest first, with its rows sorted.
pub(crate) type Dump = Vec<(Schema, Vec<Row>)>;

/// The result of a statement. The errors that depend only on the contents count as answers too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Answer {
    /// The rows that a read found, sorted.
    Rows(Vec<Row>),
    Count(usize),
    /// The values of the one column that a query selected, sorted.
    Numbers(Vec<i64>),
    /// What a claim found. It is *contested* if another writer has overlapped the transaction, and
    /// may then have passed over any row.
    Claimed {
        row: Option<Row>,
        is_contested: bool,
    },
    /// A write has inserted this row, with a generated id and a default.
    Inserted(Row),
    Schemas(Vec<Schema>),
    /// A write has changed this many rows. A change of definition counts as one.
    Done(usize),
    Duplicate,
    NotFound,
    AlreadyExists,
}

impl Answer {
    pub(super) fn is_change(&self) -> bool {
        matches!(self, Self::Done(1..) | Self::Inserted(_))
    }
}

/// A statement that the kernel has run, with the answer that it gave.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AnsweredStatement {
    pub statement: Statement,
    /// The table or the index that the statement named.
    pub target: &'static str,
    pub answer: Answer,
}

/// Identifies a row or a table across updates and renames. It consists of the transaction that
/// created it, and a serial number within that transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Identity(TransactionNumber, usize);

/// A row with its last writer, so that an update which leaves the values as they were still counts
/// as a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Version {
    pub row: Row,
    writer: TransactionNumber,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Table {
    pub identity: Identity,
    name: &'static str,
    columns: Vec<&'static str>,
    /// The default that the definition shows.
    pub default: i64,
    /// The default that a writer gets, which may be newer than its snapshot.
    pub default_for_writes: i64,
    pub indexes: Vec<(&'static str, IndexShape)>,
    pub rows: BTreeMap<Identity, Version>,
}

impl Table {
    fn new(identity: Identity, name: &'static str) -> Self {
        Self {
            identity,
            name,
            columns: COLUMNS.into(),
            default: 0,
            default_for_writes: 0,
            indexes: Vec::new(),
            rows: BTreeMap::new(),
        }
    }

    /// Whether two rows have the same key in a unique index, or the same generated id. Null keys
    /// never clash.
    pub(super) fn has_duplicates(&self) -> bool {
        let generated = (self.name == JOBS).then_some(&(BY_ID, IndexShape::UniqueBTree));
        self.indexes.iter().chain(generated).filter(|(_, shape)| shape.is_unique()).any(
            |&(name, shape)| {
                let rows = self.rows.values().map(|version| version.row);
                let indexed = rows.filter(|row| shape != IndexShape::Partial || row.value == 0);
                let mut keys =
                    indexed.filter_map(|row| if name == BY_ID { Some(row.id) } else { row.key });
                let mut seen = BTreeSet::new();
                keys.any(|key| !seen.insert(key))
            },
        )
    }

    pub(super) fn sorted_rows(&self) -> Vec<Row> {
        let mut rows = Vec::from_iter(self.rows.values().map(|version| version.row));
        rows.sort();
        rows
    }

    fn schema(&self) -> Schema {
        let indexes = self.indexes.iter().map(|(name, _)| (*name).to_owned()).collect();
        let columns = self.columns.iter().copied().map(str::to_owned).collect();
        Schema { name: self.name.to_owned(), columns, default: self.default, indexes }
    }

    /// Whether `rows` are the first `limit` that pass `filter`, with ties broken in some way.
    fn has_first(&self, rows: &[Row], filter: Filter, sorting: Sorting, limit: usize) -> bool {
        let ranks = |rows: &[Row]| {
            let mut ranks = Vec::from_iter(rows.iter().map(|row| row.rank(sorting)));
            ranks.sort_unstable();
            ranks
        };
        let mut passing = self.sorted_rows();
        passing.retain(|row| row.passes(filter));
        ranks(&passing).into_iter().take(limit).eq(ranks(rows))
            && rows.iter().all(|row| {
                passing.iter().position(|it| it == row).map(|at| passing.remove(at)).is_some()
            })
    }

    /// Whether a claim may have found `row`.
    fn may_give(&self, filter: Filter, row: Option<Row>, is_contested: bool) -> bool {
        match is_contested {
            true => row.is_none_or(|row| row.passes(filter) && self.sorted_rows().contains(&row)),
            false => self.has_first(row.as_slice(), filter, Sorting::ById, 1),
        }
    }

    /// Inserts a job, and returns whether the kernel has given it a new id and the right default.
    fn enqueue(&mut self, row: Row, identities: &mut IdentitySource) -> bool {
        self.rows.insert(identities.identity(), Version { row, writer: identities.transaction });
        row == Row { key: None, value: self.default_for_writes, ..Row::new(row.id) }
            && !self.has_duplicates()
    }

    /// Whether `answer` is a correct result of `read` on this table.
    fn answers(&self, read: Read, answer: &Answer) -> bool {
        let those = |is_wanted: &dyn Fn(&Row) -> bool| {
            Vec::from_iter(self.sorted_rows().into_iter().filter(is_wanted))
        };
        // These reads return at most one row. If several have the id, any of them is correct.
        let is_one_with = |id: Option<Id>| {
            let candidates = those(&|row| Some(row.id) == id);
            matches!(answer, Answer::Rows(rows) if rows.len() == candidates.len().min(1)
                && rows.iter().all(|row| candidates.contains(row)))
        };
        let is_column = |rows: Vec<Row>, column: fn(&Row) -> i64| {
            let mut numbers = Vec::from_iter(rows.iter().map(column));
            numbers.sort_unstable();
            *answer == Answer::Numbers(numbers)
        };
        let ids = || self.rows.values().map(|version| version.row.id);
        let filter = match read {
            Read::Get(id) => return is_one_with(Some(id)),
            Read::FirstFrom(start) => return is_one_with(ids().filter(|&id| id >= start).min()),
            Read::LastUpTo(end) => return is_one_with(ids().filter(|&id| id <= end).max()),
            Read::StartsWith(tens) => {
                let rows = those(&|row| row.key.is_some_and(|key| key / 10 == tens));
                return *answer == Answer::Rows(rows);
            }
            Read::Count(filter) => {
                return *answer == Answer::Count(those(&|row| row.passes(filter)).len());
            }
            Read::Top(filter, sorting, limit) => {
                return matches!(answer, Answer::Rows(rows)
                    if self.has_first(rows, filter, sorting, limit.into()));
            }
            Read::IdsOnly(first, last) => {
                return is_column(those(&|row| row.passes(Filter::Ids(first, last))), |row| row.id);
            }
            Read::ValuesOnly(key) => {
                return is_column(those(&|row| row.key == Some(key)), |row| row.value);
            }
            Read::Find(key) => Filter::HasKey(key),
            Read::Range(first, last, _) => Filter::Ids(first, last),
            Read::Query(filter) => filter,
            Read::Notes => Filter::All,
            Read::Describe => unreachable!("it reads no table"),
        };
        *answer == Answer::Rows(those(&|row| row.passes(filter)))
    }

    /// Applies the write without checking unique keys, and returns how many rows it has changed.
    fn write(&mut self, write: Write, identities: &mut IdentitySource) -> usize {
        let writer = identities.transaction;
        let mut update = |filter, change: &dyn Fn(&mut Row)| {
            let versions = self.rows.values_mut().filter(|version| version.row.passes(filter));
            let rewrite = |version: &mut Version| {
                change(&mut version.row);
                version.writer = writer;
            };
            versions.map(rewrite).count()
        };
        let inserted = match write {
            Write::Set(id, change) => {
                return self.write(Write::SetWhere(Filter::Ids(id, id), change), identities);
            }
            Write::SetWhere(filter, change) => {
                return update(filter, &|row| match change {
                    Change::Value(value) => row.value = value,
                    Change::Key(key) => row.key = key,
                    Change::Id(id) => row.id = id,
                    Change::Padding => row.padding = Padding::Grown,
                });
            }
            Write::Increment(filter) => return update(filter, &|row| row.value += 1),
            Write::Shift(first, last) => {
                return update(Filter::Ids(first, last), &|row| row.id += 20);
            }
            Write::Mirror(first, last) => {
                return update(Filter::Ids(first, last), &|row| row.id = first + last - row.id);
            }
            Write::Claim(_) | Write::Enqueue | Write::EnqueueStruct => {
                unreachable!("what it does depends on its answer")
            }
            Write::Delete(id) => {
                return self.write(Write::DeleteWhere(Filter::Ids(id, id)), identities);
            }
            Write::DeleteWhere(filter) => {
                return self.rows.extract_if(.., |_, version| version.row.passes(filter)).count();
            }
            Write::Upsert(id) => {
                let new = Row { value: UPSERTED, ..Row::new(id) };
                match update(Filter::Ids(id, id), &|row| *row = new) {
                    0 => vec![new],
                    updated => return updated,
                }
            }
            Write::Insert(id) => vec![Row::new(id)],
            Write::InsertAll(first, last) => (first..=last).map(Row::new).collect(),
            Write::Note(_) => vec![Row::new(NOTE_ID)],
        };
        self.rows
            .extend(inserted.iter().map(|&row| (identities.identity(), Version { row, writer })));
        inserted.len()
    }
}

/// Gives identities to the rows and tables that one transaction creates.
pub(super) struct IdentitySource {
    transaction: TransactionNumber,
    made: usize,
}

impl IdentitySource {
    pub(super) fn new(transaction: TransactionNumber) -> Self {
        Self { transaction, made: 0 }
    }

    fn identity(&mut self) -> Identity {
        self.made += 1;
        Identity(self.transaction, self.made)
    }
}

/// One state of the database: its tables, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Contents {
    pub(super) tables: Vec<Table>,
}

impl Contents {
    /// Adds a table to the state that a world starts in.
    pub(crate) fn with_table(
        mut self,
        name: &'static str,
        indexes: Vec<(&'static str, IndexShape)>,
        rows: &[Row],
    ) -> Self {
        let writer = TransactionNumber::SET_UP;
        let version = |(n, &row)| (Identity(writer, n), Version { row, writer });
        let rows = rows.iter().enumerate().map(version).collect();
        let identity = Identity(writer, self.tables.len());
        self.tables.push(Table { indexes, rows, ..Table::new(identity, name) });
        self
    }

    pub(crate) fn dump(&self) -> Dump {
        self.tables.iter().map(|table| (table.schema(), table.sorted_rows())).collect()
    }

    /// Whether a writer has the same indexes and defaults to obey in both states.
    pub(super) fn binds_writers_as(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Table, &Table)| {
            one.indexes == other.indexes && one.default == other.default
        };
        self.tables.len() == other.tables.len()
            && self.tables.iter().zip(&other.tables).all(is_same)
    }

    pub(super) fn table(&self, identity: Identity) -> Option<&Table> {
        self.tables.iter().find(|table| table.identity == identity)
    }

    /// Returns the identity of the table that has this name, or has an index of this name.
    pub(super) fn owner_of(&self, name: &str) -> Option<Identity> {
        self.place_of(name).map(|place| self.tables[place].identity)
    }

    /// Returns the position in `tables` of the table that has this name, or has an index of this
    /// name.
    fn place_of(&self, name: &str) -> Option<usize> {
        let has_name = |it: &Table| it.name == name || it.indexes.iter().any(|it| it.0 == name);
        self.tables.iter().position(has_name)
    }

    /// Runs the statements on a copy of this state, and returns the result. Returns `None` if the
    /// kernel's answer to one of them is not one that it could have had here.
    pub(super) fn after(
        &self,
        statements: &[AnsweredStatement],
        mut identities: IdentitySource,
    ) -> Option<Self> {
        let mut contents = self.clone();
        let mut savepoints = Vec::new();
        for ran in statements {
            match ran.statement {
                Statement::Savepoint(SavepointStep::Open) => savepoints.push(contents.clone()),
                Statement::Savepoint(SavepointStep::Release) => _ = savepoints.pop(),
                Statement::Savepoint(SavepointStep::RollBack) => contents = savepoints.pop()?,
                _ => contents.run(ran, &mut identities).then_some(())?,
            }
        }
        Some(contents)
    }

    /// Runs one statement, and returns whether the kernel's answer to it is correct.
    fn run(&mut self, ran: &AnsweredStatement, identities: &mut IdentitySource) -> bool {
        let answer = match (ran.statement, self.place_of(ran.target)) {
            (Statement::Read(Read::Describe), _) => {
                Answer::Schemas(self.tables.iter().map(Table::schema).collect())
            }
            (Statement::Define(definition), place) => self.define(definition, place, identities),
            (Statement::Savepoint(_), _) => unreachable!("the caller keeps the savepoints"),
            (_, None) => Answer::NotFound,
            (Statement::Write(Write::Claim(filter)), Some(place)) => {
                return matches!(ran.answer, Answer::Claimed { row, is_contested }
                    if self.tables[place].may_give(filter, row, is_contested));
            }
            (Statement::Write(Write::Enqueue | Write::EnqueueStruct), Some(place)) => {
                return matches!(ran.answer, Answer::Inserted(row)
                    if self.tables[place].enqueue(row, identities));
            }
            (Statement::Read(read), Some(place)) => {
                return self.tables[place].answers(read, &ran.answer);
            }
            (Statement::Write(write), Some(place)) => {
                self.change(place, |table| table.write(write, identities))
            }
        };
        answer == ran.answer
    }

    /// Applies `change` to the table at `place`, unless that would leave a duplicate in a unique
    /// index.
    fn change(&mut self, place: usize, change: impl FnOnce(&mut Table) -> usize) -> Answer {
        let mut table = self.tables[place].clone();
        let count = change(&mut table);
        if table.has_duplicates() {
            return Answer::Duplicate;
        }
        self.tables[place] = table;
        Answer::Done(count)
    }

    /// Applies a change of definition. `place` is the position of the table that it names, if that
    /// exists.
    fn define(
        &mut self,
        definition: Definition,
        place: Option<usize>,
        identities: &mut IdentitySource,
    ) -> Answer {
        let Some(place) = place else {
            let Definition::CreateTable(name) = definition else { return Answer::NotFound };
            self.tables.push(Table::new(identities.identity(), name));
            return Answer::Done(1);
        };
        let column = |name| self.tables[place].columns.iter().position(|&it| it == name);
        match definition {
            Definition::DropTable(_) => _ = self.tables.remove(place),
            Definition::DropIndex(name) => {
                self.tables[place].indexes.retain(|index| index.0 != name)
            }
            Definition::Rename(_, new_name) if self.place_of(new_name).is_none() => {
                self.tables[place].name = new_name;
            }
            Definition::AddColumn if column(ADDED).is_none() => {
                self.tables[place].columns.push(ADDED)
            }
            Definition::RenameColumn => match (column(ADDED), column(MOVED)) {
                (None, _) => return Answer::NotFound,
                (Some(_), Some(_)) => return Answer::AlreadyExists,
                (Some(at), None) => self.tables[place].columns[at] = MOVED,
            },
            Definition::DropColumn(name) => match column(name) {
                None => return Answer::NotFound,
                Some(at) => _ = self.tables[place].columns.remove(at),
            },
            Definition::SetDefault(value) => {
                self.tables[place].default = value;
                self.tables[place].default_for_writes = value;
            }
            Definition::CreateIndex(shape) if self.place_of(EXTRA).is_none() => {
                return self.change(place, |table| {
                    table.indexes.push((EXTRA, shape));
                    1
                });
            }
            Definition::CreateTable(_)
            | Definition::Rename(..)
            | Definition::AddColumn
            | Definition::CreateIndex(_) => return Answer::AlreadyExists,
        }
        Answer::Done(1)
    }
}
