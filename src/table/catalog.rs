//! The catalog in memory: one version of the definitions, with their expressions parsed.
//!
//! The definitions are stored as the rows of an internal table: see `catalog_rows`. So a change to
//! them commits, aborts, recovers and reaches a standby as any row does, and each snapshot sees the
//! definitions that go with its rows.

use std::collections::BTreeSet;

use latchwork_facade::suggest::nearest;
use latchwork_facade::sync::unmodelled::Arc;

use super::definition::{ColumnDefault, Index, IndexKind, Table};
use super::outdated::IndexState;
use super::persistent_map::PersistentMap;
use super::schema::{Heaps, Schema, StoredTable};
use crate::expr::{Expr, Scope};
use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::heap::RowId;
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{CatalogVersion, TableId};

/// A name that is not found is compared with at most this many others, to suggest one.
const MAX_COMPARED_NAMES: usize = 256;

/// An index's definition, with its expressions parsed and its column names resolved to positions.
pub(crate) struct IndexDef {
    pub file: FileId,
    pub index: Index,
    pub keys: Vec<Expr>,
    pub predicate: Option<Expr>,
    pub included: Vec<usize>,
    /// The sorted positions of all the columns that the index reads: in its key, in its predicate
    /// or as included columns.
    pub columns: Vec<usize>,
    pub(super) state: IndexState,
    /// Why the expressions of an index from another release do not parse, if they do not.
    pub(super) parse_error: Option<String>,
}

/// A table's definition, with those of its indexes.
pub struct TableDef {
    pub(crate) stored: StoredTable,
    /// Each column's name and type, in the form that expressions are parsed against.
    pub columns: Vec<(String, Type)>,
    /// The position of the column whose ids are generated, if there is one.
    pub(super) generated: Option<usize>,
    /// The indexes that are current.
    pub(crate) indexes: Vec<IndexDef>,
    /// The others, which are neither read nor added to: see `outdated`.
    pub(super) outdated: Vec<IndexDef>,
}

/// The row of the catalog's table in which a definition is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct CatalogRow {
    pub root: RowId,
    /// Whether it holds other tables too, as format version 1 had it.
    pub is_shared: bool,
}

/// The definitions of all the tables, as one snapshot sees them. A change of definition edits a
/// clone, which shares nearly all its memory with the original.
#[derive(Clone, Default)]
pub struct Catalog {
    /// `None` if a transaction has changed this catalog and not yet committed, or if none is
    /// loaded.
    pub version: Option<CatalogVersion>,
    /// No committed table or index has used this file number or a higher one.
    pub(super) next_file: u32,
    /// The row, if there is one, that holds no table and only keeps `next_file` from going back.
    pub(super) counter_row: Option<RowId>,
    /// Ids are given out in ascending order, so this has the oldest table first.
    tables: PersistentMap<TableId, Arc<TableDef>>,
    rows: PersistentMap<TableId, CatalogRow>,
    /// Maps each name to its table and, for an index, to its position in `all_indexes`.
    names: PersistentMap<Arc<str>, (Arc<TableDef>, Option<usize>)>,
    /// Maps the file of each table's rows to the table.
    by_heap: PersistentMap<FileId, TableId>,
}

/// Makes the error for an unknown name. It suggests the closest name in `among`, if any is close.
pub(crate) fn not_found<'a>(
    kind: &str,
    name: &str,
    among: impl IntoIterator<Item = &'a str>,
) -> Error {
    let shown = excerpt(name);
    let near = nearest(&shown, among);
    let text = match near {
        Some(near) => format!("{kind} \"{shown}\" (the nearest name is {near:?})"),
        None => format!("{kind} \"{shown}\""),
    };
    Error::NotFound(Details::new(text).named(name).near(near))
}

impl IndexDef {
    pub(super) fn compile(file: FileId, index: &Index, columns: &[(String, Type)]) -> Result<Self> {
        let scope = &Scope { columns, parameters: &[] };
        let keys =
            index.keys.iter().map(|key| Expr::parse(key, scope)).collect::<Result<Vec<_>>>()?;
        let predicate =
            index.predicate.as_ref().map(|it| Expr::parse_predicate(it, scope)).transpose()?;
        let place_of = |name: &String| {
            let missing = || not_found("column", name, columns.iter().map(|column| &*column.0));
            columns.iter().position(|column| column.0 == *name).ok_or_else(missing)
        };
        let included = index.included.iter().map(place_of).collect::<Result<Vec<_>>>()?;
        let has_elements = matches!(keys[0].value_type(), Some(Type::Array(_) | Type::Json));
        if index.kind == IndexKind::Inverted && !has_elements {
            let mistake = format!("inverted index {:?} needs an array or JSON", index.name);
            return Err(Error::TypeMismatch(Details::new(mistake).in_index(&index.name)));
        }
        let read = keys.iter().chain(&predicate).flat_map(Expr::columns).chain(&included);
        let columns = Vec::from_iter(BTreeSet::from_iter(read.copied()));
        let state = IndexState::Current;
        let index = index.clone();
        Ok(Self { file, index, keys, predicate, included, columns, state, parse_error: None })
    }
}

impl TableDef {
    pub(super) fn compile(stored: StoredTable) -> Result<Self> {
        let columns: Vec<_> =
            stored.table.columns.iter().map(|it| (it.name.clone(), it.of.clone())).collect();
        let compile = |index| IndexDef::compile_stored(index, &columns);
        let all = stored.indexes.iter().map(compile).collect::<Result<Vec<_>>>()?;
        let (indexes, outdated) = all.into_iter().partition(IndexDef::is_current);
        let generated =
            stored.table.columns.iter().position(|it| it.default == ColumnDefault::Generated);
        Ok(Self { stored, columns, generated, indexes, outdated })
    }

    /// Yields the current indexes, and then the others.
    #[inline]
    pub(super) fn all_indexes(&self) -> impl Iterator<Item = &IndexDef> {
        self.indexes.iter().chain(&self.outdated)
    }

    /// Returns the definition of the internal table that holds the definitions.
    pub(super) fn of_catalog() -> Self {
        let table = Table::new("catalog").required("schema", Type::Bytes);
        let id = TableId::CATALOG;
        let heaps = Heaps::OF_CATALOG;
        let indexes = Vec::new();
        Self::compile(StoredTable { id, heaps, table, indexes }).expect("it has no expressions")
    }

    pub(crate) fn name(&self) -> &str {
        &self.stored.table.name
    }

    /// Returns the names of the indexes, each with its position, and then that of the table.
    pub(super) fn names(&self) -> impl Iterator<Item = (&str, Option<usize>)> {
        let indexes = self.all_indexes().zip(0..).map(|(it, place)| (&*it.index.name, Some(place)));
        indexes.chain([(self.name(), None)])
    }

    /// Returns the position of the column that has exactly this name.
    #[inline]
    pub(super) fn place_of(&self, name: &str) -> Result<usize> {
        self.stored.table.place_of(name)
    }

    pub(super) fn scope<'a>(&'a self, parameters: &'a [Value]) -> Scope<'a> {
        Scope { columns: &self.columns, parameters }
    }

    /// Whether this definition has the same heaps as `earlier`, and all its columns and indexes. If
    /// so, a transaction that reads by `earlier` finds the rows that are written by this one.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let keeps = |old: &IndexDef| self.indexes.iter().any(|index| index.file == old.file);
        self.stored.heaps == earlier.stored.heaps
            && self.columns.starts_with(&earlier.columns)
            && earlier.indexes.iter().all(keeps)
    }
}

impl Catalog {
    /// Adds what the row `root` holds, and fails if a name is used twice or an expression is
    /// invalid. A table that is the same as in `earlier` is shared with it instead of being parsed
    /// again.
    pub fn add_row(&mut self, root: RowId, schema: Schema, earlier: &Self) -> Result<()> {
        self.next_file = self.next_file.max(schema.next_file);
        if schema.tables.is_empty() {
            self.counter_row = Some(root);
        }
        let row = CatalogRow { root, is_shared: schema.tables.len() > 1 };
        for stored in schema.tables {
            let id = stored.id;
            self.add(match earlier.tables.get(&id).filter(|known| known.stored == stored) {
                Some(known) => Arc::clone(known),
                None => Arc::new(TableDef::compile(stored)?),
            })?;
            self.set_row(id, row);
        }
        Ok(())
    }

    /// Adds a table that has no row yet. After an error the catalog must be thrown away.
    pub(super) fn add(&mut self, table: Arc<TableDef>) -> Result<()> {
        let taken = |name: &str| {
            let text = format!("a table or index named {name:?}");
            Error::AlreadyExists(Details::new(text).named(name))
        };
        for (name, index) in table.names() {
            if !self.names.insert(name.into(), (Arc::clone(&table), index)) {
                return Err(taken(name));
            }
        }
        let StoredTable { id, heaps, .. } = table.stored;
        let is_new = self.tables.insert(id, Arc::clone(&table));
        if is_new && self.by_heap.insert(heaps.rows(), id) {
            Ok(())
        } else {
            Err(taken(table.name()))
        }
    }

    pub(super) fn remove(&mut self, table: &TableDef) {
        table.names().for_each(|(name, _)| self.names.remove(name));
        self.tables.remove(&table.stored.id);
        self.rows.remove(&table.stored.id);
        self.by_heap.remove(&table.stored.heaps.rows());
    }

    pub(super) fn row_of(&self, id: TableId) -> Option<CatalogRow> {
        self.rows.get(&id).copied()
    }

    pub(super) fn set_row(&mut self, id: TableId, row: CatalogRow) {
        self.rows.remove(&id);
        self.rows.insert(id, row);
    }

    /// Returns the tables, oldest first.
    pub fn tables(&self) -> impl Iterator<Item = &TableDef> {
        self.tables.iter().map(|(_, table)| &**table)
    }

    pub(super) fn table_count(&self) -> usize {
        self.tables.len()
    }

    /// Returns a copy of all the definitions, as one row would hold them.
    pub fn schema(&self) -> Schema {
        let tables = self.tables().map(|table| table.stored.clone()).collect();
        Schema { next_file: self.next_file, tables }
    }

    /// Makes the error for an unknown name, which `is_wanted` says the kind of, given whether it is
    /// an index's. If there are many names, it suggests only one that starts nearly the same.
    #[cold]
    fn missing(&self, kind: &str, name: &str, is_wanted: fn(bool) -> bool) -> Error {
        let stem = name.char_indices().nth_back(1).map_or("", |(end, _)| &name[..end]);
        let first = if self.names.len() > MAX_COMPARED_NAMES { stem } else { "" };
        let near = self.names.iter_after(|other| **other < *first).take(MAX_COMPARED_NAMES);
        let wanted = near.filter(|(_, (_, index))| is_wanted(index.is_some()));
        not_found(kind, name, wanted.map(|(name, _)| &**name))
    }

    #[inline]
    pub fn table(&self, name: &str) -> Result<&TableDef> {
        match self.names.get(name) {
            Some((table, None)) => Ok(table),
            _ => Err(self.missing("table", name, |is_index| !is_index)),
        }
    }

    #[inline]
    pub(crate) fn index(&self, name: &str) -> Result<(&TableDef, &IndexDef)> {
        let (table, index) = self.any_index(name)?;
        index.require_parsed().map(|()| (table, index))
    }

    /// Like `index`, but also returns one whose expressions do not parse.
    #[inline]
    pub(super) fn any_index(&self, name: &str) -> Result<(&TableDef, &IndexDef)> {
        let entry = self.names.get(name);
        let found =
            entry.and_then(|(table, place)| Some((&**table, table.all_indexes().nth((*place)?)?)));
        found.ok_or_else(|| self.missing("index", name, |is_index| is_index))
    }

    /// Looks up a name that may be a table's or an index's. Returns the table, and also the index
    /// if the name is an index's.
    pub(crate) fn owner(&self, name: &str) -> Result<(&TableDef, Option<&IndexDef>)> {
        let missing = || self.missing("table or index", name, |_| true);
        let (table, index) = self.names.get(name).ok_or_else(missing)?;
        Ok((table, index.and_then(|index| table.all_indexes().nth(index))))
    }

    pub(super) fn by_id(&self, id: TableId) -> Option<&Arc<TableDef>> {
        self.tables.get(&id)
    }

    /// Returns the table whose rows are in `file`.
    pub(super) fn by_heap(&self, file: FileId) -> Option<&Arc<TableDef>> {
        self.by_id(*self.by_heap.get(&file)?)
    }
}
