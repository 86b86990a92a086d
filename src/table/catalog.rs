//! The catalog in memory: one version of the schema, with its expressions parsed.
//!
//! The schema is stored as the only row of an internal table. So a change to it commits, aborts,
//! recovers and reaches a standby as any row does, and each snapshot sees the definitions that go
//! with its rows.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::suggest::nearest;
use latchwork_facade::sync::unmodelled::Arc;

use super::definition::{Index, IndexKind, Table};
use super::schema::{Heaps, Schema, StoredTable};
use crate::expr::{Expr, Scope};
use crate::value::{Type, Value, excerpt};
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{CatalogVersion, TableId};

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
}

/// A table's definition, with those of its indexes.
pub struct TableDef {
    pub(crate) stored: StoredTable,
    /// Each column's name and type, in the form that expressions are parsed against.
    pub columns: Vec<(String, Type)>,
    pub(crate) indexes: Vec<IndexDef>,
}

/// The definitions of all the tables, as one snapshot sees them. It is immutable: a change of
/// definition compiles a new one.
#[derive(Default)]
pub struct Catalog {
    /// `None` if a transaction has changed this catalog and not yet committed, or if none is
    /// loaded.
    pub version: Option<CatalogVersion>,
    /// The schema's `next_file`, or `None` if no schema is loaded.
    next_file: Option<u32>,
    pub tables: Vec<Arc<TableDef>>,
    /// Maps each name to a position in `tables` and, for an index, to its position in that table.
    names: BTreeMap<String, (usize, Option<usize>)>,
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
    fn compile(file: FileId, index: &Index, columns: &[(String, Type)]) -> Result<Self> {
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
        Ok(Self { file, index: index.clone(), keys, predicate, included, columns })
    }
}

impl TableDef {
    fn compile(stored: StoredTable) -> Result<Self> {
        let columns: Vec<_> =
            stored.table.columns.iter().map(|it| (it.name.clone(), it.of.clone())).collect();
        let compile = |(file, index): &(FileId, Index)| IndexDef::compile(*file, index, &columns);
        let indexes = stored.indexes.iter().map(compile).collect::<Result<Vec<_>>>()?;
        Ok(Self { stored, columns, indexes })
    }

    /// Returns the definition of the internal table that holds the schema.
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

    pub(super) fn scope<'a>(&'a self, parameters: &'a [Value]) -> Scope<'a> {
        Scope { columns: &self.columns, parameters }
    }

    /// Whether this definition has the same heaps as `earlier`, and all of its indexes. If so, a
    /// transaction that reads by `earlier` finds the rows that are written by this one.
    pub(super) fn extends(&self, earlier: &Self) -> bool {
        let keeps = |old: &IndexDef| self.indexes.iter().any(|index| index.file == old.file);
        self.stored.heaps == earlier.stored.heaps && earlier.indexes.iter().all(keeps)
    }
}

impl Catalog {
    /// Builds a catalog from `schema`, and fails if a name is used twice or an expression is
    /// invalid. A table that is the same as in `earlier` is shared with it instead of being parsed
    /// again.
    pub fn compile(
        schema: Schema,
        version: Option<CatalogVersion>,
        earlier: &Self,
    ) -> Result<Self> {
        let mut catalog = Self { version, next_file: Some(schema.next_file), ..Self::default() };
        for (place, stored) in schema.tables.into_iter().enumerate() {
            let indexes =
                stored.indexes.iter().zip(0..).map(|((_, index), n)| (&index.name, Some(n)));
            for (name, index) in indexes.chain([(&stored.table.name, None)]) {
                if catalog.names.insert(name.clone(), (place, index)).is_some() {
                    let text = format!("a table or index named {name:?}");
                    return Err(Error::AlreadyExists(Details::new(text).named(name)));
                }
            }
            let known = earlier.names.get(&stored.table.name).map(|at| &earlier.tables[at.0]);
            catalog.tables.push(match known.filter(|known| known.stored == stored) {
                Some(known) => Arc::clone(known),
                None => Arc::new(TableDef::compile(stored)?),
            });
        }
        Ok(catalog)
    }

    /// Returns a copy of the schema that this catalog was compiled from.
    pub fn schema(&self) -> Schema {
        let tables = self.tables.iter().map(|table| table.stored.clone()).collect();
        self.next_file.map_or_else(Schema::default, |next_file| Schema { next_file, tables })
    }

    fn names_of(&self, are_indexes: bool) -> impl Iterator<Item = &str> {
        self.names
            .iter()
            .filter(move |(_, at)| at.1.is_some() == are_indexes)
            .map(|(name, _)| &**name)
    }

    #[inline]
    pub fn table(&self, name: &str) -> Result<&TableDef> {
        match self.names.get(name) {
            Some(&(place, None)) => Ok(&self.tables[place]),
            _ => Err(not_found("table", name, self.names_of(false))),
        }
    }

    #[inline]
    pub(crate) fn index(&self, name: &str) -> Result<(&TableDef, &IndexDef)> {
        match self.names.get(name) {
            Some(&(place, Some(index))) => {
                Ok((&self.tables[place], &self.tables[place].indexes[index]))
            }
            _ => Err(not_found("index", name, self.names_of(true))),
        }
    }

    /// Looks up a name that may be a table's or an index's. Returns the table, and also the index
    /// if the name is an index's.
    pub(crate) fn owner(&self, name: &str) -> Result<(&TableDef, Option<&IndexDef>)> {
        let missing = || not_found("table or index", name, self.names.keys().map(String::as_str));
        let &(place, index) = self.names.get(name).ok_or_else(missing)?;
        let table = &*self.tables[place];
        Ok((table, index.map(|index| &table.indexes[index])))
    }

    pub(super) fn by_id(&self, id: TableId) -> Option<&TableDef> {
        self.tables.iter().find(|table| table.stored.id == id).map(|table| &**table)
    }
}
