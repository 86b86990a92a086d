//! The definitions of tables and indexes as users write them, and the checks on those.

use crate::expr::plan::Method;
use crate::value::{Type, Value};
use latchwork_storage::error::{Details, Error, Result};

pub(super) const MAX_NAME_BYTES: usize = 1024;
pub(super) const MAX_COLUMNS: usize = 4096;
pub(super) const MAX_INDEX_COLUMNS: usize = 32;
const MAX_DEFAULT_BYTES: usize = 64 << 10;

/// A column of a [`Table`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// The column's name, which is unique within its table.
    pub name: String,
    /// The type of its values.
    pub of: Type,
    /// Whether it accepts null. This is false for a [required](Table::required) column.
    pub is_nullable: bool,
    /// What it holds in a row that is inserted without it.
    pub default: ColumnDefault,
}

/// What a column holds in a row that is inserted without it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ColumnDefault {
    /// This value, which is null unless the column has been [given one](Table::with_default).
    Value(Value),
    /// A new id: see [`Table::generated`].
    Generated,
}

impl ColumnDefault {
    pub(super) const NULL: Self = Self::Value(Value::Null);

    /// Returns the value to insert in order to get this default. For a generated id, that is null.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Value(value) => value.clone(),
            Self::Generated => Value::Null,
        }
    }
}

impl PartialEq for ColumnDefault {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Value(left), Self::Value(right)) => left.is_identical(right),
            (Self::Generated, Self::Generated) => true,
            _ => false,
        }
    }
}

impl Eq for ColumnDefault {}

impl Column {
    pub(super) fn new(name: impl Into<String>, of: Type, is_nullable: bool) -> Self {
        Self { name: name.into(), of, is_nullable, default: ColumnDefault::NULL }
    }
}

/// A table's definition.
///
/// ```
/// use latchwork::{Table, Type};
///
/// let people = Table::new("people").required("id", Type::Integer).column("name", Type::Text);
/// assert!(people.columns[1].is_nullable);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// The table's name, which no other table or index may have.
    pub name: String,
    /// The columns, in the order of a row's values.
    pub columns: Vec<Column>,
    /// See [`fillfactor`](Self::fillfactor()).
    pub fillfactor: u8,
}

impl Table {
    /// Starts the definition of a table, with no columns. Tables and indexes share one namespace,
    /// and names are case-sensitive.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), columns: Vec::new(), fillfactor: 100 }
    }

    /// Adds a column that may be null.
    pub fn column(mut self, name: impl Into<String>, of: Type) -> Self {
        self.columns.push(Column::new(name, of, true));
        self
    }

    /// Adds a column that may not be null.
    pub fn required(mut self, name: impl Into<String>, of: Type) -> Self {
        self.columns.push(Column::new(name, of, false));
        self
    }

    /// Adds a required integer column, in which a row gets a new id if it is inserted with null
    /// or without the column. A table can have one such column.
    ///
    /// Ids start at 1, and each is above all that the column has held, even in rows that have been
    /// deleted. A rollback or a crash leaves a gap. A row may also be given an id of your own, so
    /// add a unique index to rule out a repeat.
    ///
    /// ```
    /// # use latchwork::*;
    /// # let directory = tempfile::tempdir()?;
    /// # let mut connection = Database::open(&directory, &Options::default())?.connect();
    /// let jobs = Table::new("jobs").generated("id").column("task", Type::Text);
    /// connection.create_table(&jobs.required("tries", Type::Integer).with_default(0))?;
    /// let job = connection.retrying(|it| it.insert_named("jobs", [("task", "mail")]))?;
    /// assert_eq!((job.get("id")?, job.get("tries")?), (1, 0));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn generated(mut self, name: impl Into<String>) -> Self {
        let default = ColumnDefault::Generated;
        self.columns.push(Column { default, ..Column::new(name, Type::Integer, false) });
        self
    }

    /// Gives the column that was added last a default of up to 64 KiB. A row gets it if it is
    /// inserted without that column, and not if it is inserted with null.
    ///
    /// # Panics
    ///
    /// If no column has been added.
    pub fn with_default(mut self, value: impl Into<Value>) -> Self {
        let column = self.columns.last_mut().expect("a default comes after its column");
        column.default = ColumnDefault::Value(value.into());
        self
    }

    /// Sets how full inserts may make a page, from 10 to 100 percent; 100 by default. The rest is
    /// kept for heap-only updates, which put a row's new version in the same page and write to no
    /// index.
    pub fn fillfactor(mut self, percent: u8) -> Self {
        self.fillfactor = percent;
        self
    }

    pub(super) fn validate(&self) -> Result<()> {
        require_name(&self.name)?;
        latchwork_storage::index::require_fillfactor(self.fillfactor)?;
        if !(1..=MAX_COLUMNS).contains(&self.columns.len()) {
            let count = self.columns.len();
            let text = format!("a table has from 1 to {MAX_COLUMNS} columns, not {count}");
            return Err(Error::LimitReached(
                Details::new(text).in_table(&self.name).with_limit(MAX_COLUMNS).with_actual(count),
            ));
        }
        let mut names = std::collections::BTreeSet::new();
        for Column { name, of, .. } in &self.columns {
            require_name(name)?;
            // The catalog stores a type by its name, so the name must parse back.
            of.to_string().parse::<Type>()?;
            if !names.insert(name) {
                let text = format!("column {name:?}");
                return Err(Error::AlreadyExists(
                    Details::new(text).in_table(&self.name).in_column(name).named(name),
                ));
            }
        }
        self.columns.iter().try_for_each(|column| self.validate_default(column))
    }

    fn validate_default(&self, column: &Column) -> Result<()> {
        let place = || format!("the default of column {:?} of {:?}", column.name, self.name);
        let placed = |details: Box<Details>| {
            details.prefixed(place()).in_table(&self.name).in_column(&column.name)
        };
        let is_generated = |column: &&Column| column.default == ColumnDefault::Generated;
        let checked = match &column.default {
            ColumnDefault::Generated
                if column.of != Type::Integer
                    || column.is_nullable
                    || self.columns.iter().filter(is_generated).count() > 1 =>
            {
                let mistake = "a table generates ids in one column, which is a required integer";
                return Err(Error::InvalidOption(placed(Details::new(mistake))));
            }
            ColumnDefault::Generated => Ok(()),
            ColumnDefault::Value(value) => value.measure().and_then(|bytes| {
                if bytes > MAX_DEFAULT_BYTES {
                    let text = format!("it is limited to {} KiB", MAX_DEFAULT_BYTES >> 10);
                    return Err(Error::LimitReached(
                        Details::new(text).with_limit(MAX_DEFAULT_BYTES),
                    ));
                }
                column.of.admit(value.clone()).map(drop)
            }),
        };
        checked.map_err(|error| error.with_value_details(placed))
    }
}

pub(super) fn require_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(Error::LimitReached(
        Details::new(format!("a name has from 1 to {MAX_NAME_BYTES} bytes, not {}", name.len()))
            .with_limit(MAX_NAME_BYTES)
            .with_actual(name.len()),
    ))
}

/// How an index finds rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKind {
    /// Finds rows by equality, range or prefix, and returns them in key order.
    BTree,
    /// Finds rows by equality of the whole key, which may be of any length. Rows with a null in
    /// their key are not indexed.
    Hash,
    /// Finds rows by the elements of an array, or by the keys and values within a JSON value.
    Inverted,
}

impl IndexKind {
    /// Returns `btree`, `hash` or `inverted`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::BTree => "btree",
            Self::Hash => "hash",
            Self::Inverted => "inverted",
        }
    }

    pub(super) fn method(self) -> Method {
        match self {
            Self::BTree => Method::BTree,
            Self::Hash => Method::Hash,
            Self::Inverted => Method::Inverted,
        }
    }
}

/// An index's definition. Its key and its predicate are SQL expressions, such as a column's name.
///
/// ```
/// use latchwork::Index;
///
/// let index = Index::btree("active_emails").on("lower(email)").filter("is_active").unique();
/// assert_eq!(index.keys, ["lower(email)"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// The index's name, which no other table or index may have.
    pub name: String,
    /// Which searches it serves.
    pub kind: IndexKind,
    /// See [`on`](Self::on).
    pub keys: Vec<String>,
    /// See [`filter`](Self::filter).
    pub predicate: Option<String>,
    /// See [`include`](Self::include).
    pub included: Vec<String>,
    /// See [`unique`](Self::unique).
    pub is_unique: bool,
    /// See [`fillfactor`](Self::fillfactor()).
    pub fillfactor: u8,
}

impl Index {
    /// Starts the definition of an index. It has no key until [`on`](Self::on) gives it one.
    pub fn new(name: impl Into<String>, kind: IndexKind) -> Self {
        Self {
            name: name.into(),
            kind,
            keys: Vec::new(),
            predicate: None,
            included: Vec::new(),
            is_unique: false,
            fillfactor: if kind == IndexKind::Hash { 75 } else { 85 },
        }
    }

    /// See [`IndexKind::BTree`].
    pub fn btree(name: impl Into<String>) -> Self {
        Self::new(name, IndexKind::BTree)
    }

    /// See [`IndexKind::Hash`].
    pub fn hash(name: impl Into<String>) -> Self {
        Self::new(name, IndexKind::Hash)
    }

    /// See [`IndexKind::Inverted`].
    pub fn inverted(name: impl Into<String>) -> Self {
        Self::new(name, IndexKind::Inverted)
    }

    /// Adds an expression to the key.
    pub fn on(mut self, expression: impl Into<String>) -> Self {
        self.keys.push(expression.into());
        self
    }

    /// Leaves out the rows for which `predicate` is not true. It replaces any earlier predicate.
    pub fn filter(mut self, predicate: impl Into<String>) -> Self {
        self.predicate = Some(predicate.into());
        self
    }

    /// Stores a column in a B-tree's entries, outside the key. A query that [selects](crate::Query::select)
    /// only columns which the index holds then takes them from there.
    pub fn include(mut self, column: impl Into<String>) -> Self {
        self.included.push(column.into());
        self
    }

    /// Makes the index refuse two rows with the same key. Keys that contain a null are exempt.
    pub fn unique(mut self) -> Self {
        self.is_unique = true;
        self
    }

    /// Sets how full the index aims to keep its pages, from 10 to 100 percent. The default is 75
    /// for a hash index and otherwise 85, which gives some leaves room for a second version of
    /// every row.
    pub fn fillfactor(mut self, percent: u8) -> Self {
        self.fillfactor = percent;
        self
    }

    pub(super) fn validate(&self) -> Result<()> {
        require_name(&self.name)?;
        latchwork_storage::index::require_fillfactor(self.fillfactor)?;
        if self.keys.len() + self.included.len() > MAX_INDEX_COLUMNS {
            let limit =
                format!("an index has at most {MAX_INDEX_COLUMNS} keys and included columns");
            return Err(Error::LimitReached(
                Details::new(limit).in_index(&self.name).with_limit(MAX_INDEX_COLUMNS),
            ));
        }
        let mistake = match self.kind {
            _ if self.keys.is_empty() => "it needs a column or an expression",
            IndexKind::Inverted if self.keys.len() > 1 => "an inverted index has one expression",
            IndexKind::Inverted if self.is_unique => "an inverted index cannot be unique",
            IndexKind::Hash | IndexKind::Inverted if !self.included.is_empty() => {
                "only a B-tree can include columns"
            }
            _ => return Ok(()),
        };
        Err(Error::InvalidOption(
            Details::new(format!("index {:?}: {mistake}", self.name)).in_index(&self.name),
        ))
    }
}
