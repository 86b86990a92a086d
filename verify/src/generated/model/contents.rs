//! What a database holds, and what each statement does to that when it runs alone.

use std::collections::{BTreeMap, BTreeSet};

use super::super::operations::Statement;
use super::super::operations::{BY_ID, EXTRA, NOTE_ID};
use super::super::operations::{Change, Definition, Filter, Id, IndexShape, Key, Read, Write};
use super::TransactionNumber;

/// Before [`Definition::AddColumn`].
pub(crate) const COLUMNS: usize = 4;
/// What [`Write::Upsert`] gives the column `value`.
pub(crate) const UPSERTED: i64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Row {
    pub id: Id,
    pub key: Option<Key>,
    pub value: i64,
    pub padding: Padding,
}

/// The world says how many bytes each stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Padding {
    Usual,
    Grown,
    /// Enough to fill a cramped pool.
    Ballast,
}

impl Row {
    pub(crate) fn new(id: Id) -> Self {
        Self { id, key: Some(id), value: 0, padding: Padding::Usual }
    }

    fn passes(&self, filter: Filter) -> bool {
        match filter {
            Filter::All => true,
            Filter::Ids(first, last) => (first..=last).contains(&self.id),
            Filter::HasKey(key) => self.key == Some(key),
            Filter::Fresh(key) => self.key == Some(key) && self.value == 0,
        }
    }
}

/// A table as a user can tell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Schema {
    pub name: String,
    pub columns: usize,
    pub indexes: Vec<String>,
}

/// Every table, oldest first, with its rows in order.
pub(crate) type Dump = Vec<(Schema, Vec<Row>)>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Answer {
    /// In order.
    Rows(Vec<Row>),
    Count(usize),
    Schemas(Vec<Schema>),
    /// A write has changed this many rows, or a definition has been changed.
    Done(usize),
    Duplicate,
    NotFound,
    AlreadyExists,
}

/// A statement that has run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ran {
    pub statement: Statement,
    /// The table or the index that it named.
    pub target: &'static str,
    pub answer: Answer,
}

/// A row or a table, whatever its contents and its name become: its maker, and a serial number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Identity(TransactionNumber, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Version {
    pub row: Row,
    writer: TransactionNumber,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Table {
    pub identity: Identity,
    name: &'static str,
    columns: usize,
    pub indexes: Vec<(&'static str, IndexShape)>,
    pub rows: BTreeMap<Identity, Version>,
}

impl Table {
    pub(super) fn has_duplicates(&self) -> bool {
        self.indexes.iter().filter(|(_, shape)| shape.is_unique()).any(|&(name, shape)| {
            let rows = self.rows.values().map(|version| version.row);
            let indexed = rows.filter(|row| shape != IndexShape::Partial || row.value == 0);
            let mut keys =
                indexed.filter_map(|row| if name == BY_ID { Some(row.id) } else { row.key });
            let mut seen = BTreeSet::new();
            keys.any(|key| !seen.insert(key))
        })
    }

    pub(super) fn sorted_rows(&self) -> Vec<Row> {
        let mut rows = Vec::from_iter(self.rows.values().map(|version| version.row));
        rows.sort();
        rows
    }

    fn schema(&self) -> Schema {
        let indexes = self.indexes.iter().map(|(name, _)| (*name).to_owned()).collect();
        Schema { name: self.name.to_owned(), columns: self.columns, indexes }
    }

    fn answers(&self, read: Read, answer: &Answer) -> bool {
        let those = |is_wanted: &dyn Fn(&Row) -> bool| {
            Vec::from_iter(self.sorted_rows().into_iter().filter(is_wanted))
        };
        // Where ids need not be unique, any row with the id will do.
        let is_one_with = |id: Option<Id>| {
            let candidates = those(&|row| Some(row.id) == id);
            matches!(answer, Answer::Rows(rows) if rows.len() == candidates.len().min(1)
                && rows.iter().all(|row| candidates.contains(row)))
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
            Read::Find(key) => Filter::HasKey(key),
            Read::Range(first, last, _) => Filter::Ids(first, last),
            Read::Query(filter) => filter,
            Read::Notes => Filter::All,
            Read::Describe => unreachable!("it reads no table"),
        };
        *answer == Answer::Rows(those(&|row| row.passes(filter)))
    }

    /// Returns how many rows it has changed.
    fn write(&mut self, write: Write, author: &mut Author) -> usize {
        let writer = author.transaction;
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
                return self.write(Write::SetWhere(Filter::Ids(id, id), change), author);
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
            Write::Delete(id) => {
                return self.write(Write::DeleteWhere(Filter::Ids(id, id)), author);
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
        self.rows.extend(inserted.iter().map(|&row| (author.identity(), Version { row, writer })));
        inserted.len()
    }
}

/// A transaction, as the maker of rows and tables.
pub(super) struct Author {
    transaction: TransactionNumber,
    made: usize,
}

impl Author {
    pub(super) fn new(transaction: TransactionNumber) -> Self {
        Self { transaction, made: 0 }
    }

    fn identity(&mut self) -> Identity {
        self.made += 1;
        Identity(self.transaction, self.made)
    }
}

/// Oldest table first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Contents {
    pub(super) tables: Vec<Table>,
}

impl Contents {
    /// For the state that a world starts in.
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
        self.tables.push(Table { identity, name, columns: COLUMNS, indexes, rows });
        self
    }

    pub(crate) fn dump(&self) -> Dump {
        self.tables.iter().map(|table| (table.schema(), table.sorted_rows())).collect()
    }

    pub(super) fn has_same_indexes(&self, other: &Self) -> bool {
        self.tables.iter().map(|it| &it.indexes).eq(other.tables.iter().map(|it| &it.indexes))
    }

    pub(super) fn table(&self, identity: Identity) -> Option<&Table> {
        self.tables.iter().find(|table| table.identity == identity)
    }

    pub(super) fn owner_of(&self, name: &str) -> Option<Identity> {
        self.place_of(name).map(|place| self.tables[place].identity)
    }

    /// The place of the table that has this name, or an index with it.
    fn place_of(&self, name: &str) -> Option<usize> {
        let has_name = |it: &Table| it.name == name || it.indexes.iter().any(|it| it.0 == name);
        self.tables.iter().position(has_name)
    }

    /// Runs the statements. `None` if one of them would have given another answer.
    pub(super) fn after(&self, statements: &[Ran], mut author: Author) -> Option<Self> {
        let mut contents = self.clone();
        statements.iter().all(|ran| contents.run(ran, &mut author)).then_some(contents)
    }

    fn run(&mut self, ran: &Ran, author: &mut Author) -> bool {
        let answer = match (ran.statement, self.place_of(ran.target)) {
            (Statement::Read(Read::Describe), _) => {
                Answer::Schemas(self.tables.iter().map(Table::schema).collect())
            }
            (Statement::Define(definition), place) => self.define(definition, place, author),
            (_, None) => Answer::NotFound,
            (Statement::Read(read), Some(place)) => {
                return self.tables[place].answers(read, &ran.answer);
            }
            (Statement::Write(write), Some(place)) => {
                self.change(place, |table| table.write(write, author))
            }
        };
        answer == ran.answer
    }

    /// A change that would leave a duplicate has no effect.
    fn change(&mut self, place: usize, change: impl FnOnce(&mut Table) -> usize) -> Answer {
        let mut table = self.tables[place].clone();
        let count = change(&mut table);
        if table.has_duplicates() {
            return Answer::Duplicate;
        }
        self.tables[place] = table;
        Answer::Done(count)
    }

    fn define(
        &mut self,
        definition: Definition,
        place: Option<usize>,
        author: &mut Author,
    ) -> Answer {
        let Some(place) = place else {
            let Definition::CreateTable(name) = definition else { return Answer::NotFound };
            self.tables.push(Table {
                identity: author.identity(),
                name,
                columns: COLUMNS,
                indexes: Vec::new(),
                rows: BTreeMap::new(),
            });
            return Answer::Done(1);
        };
        match definition {
            Definition::DropTable(_) => _ = self.tables.remove(place),
            Definition::DropIndex(name) => {
                self.tables[place].indexes.retain(|index| index.0 != name)
            }
            Definition::Rename(_, new_name) if self.place_of(new_name).is_none() => {
                self.tables[place].name = new_name;
            }
            Definition::AddColumn if self.tables[place].columns == COLUMNS => {
                self.tables[place].columns += 1;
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
