//! Decodes what is left of a damaged database's tables, with or without their definitions.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::codec::Fields;
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::{Result, collect_damage};
use latchwork_storage::heap::{LoneVersion, RowLocation};
use latchwork_storage::page::FileId;
use latchwork_storage::recovery::salvage::Remains;
use latchwork_storage::txn::TableId;

use super::Tables;
use super::catalog::{Catalog, TableDef};
use super::catalog_rows;
use super::definition::{Index, MAX_COLUMNS, Table};
use super::executor::Executor;
use super::field::Field;
use super::row::{RowReader, StoredRow};
use super::schema::{Heaps, Schema, StoredTable};
use crate::value::{Type, Value};

/// The types that a column with no definition can be given, in order of preference.
const GUESSES: [Type; 6] =
    [Type::Text, Type::Integer, Type::Float, Type::Bool, Type::Json, Type::Bytes];

/// A table to be salvaged.
pub(crate) struct FoundTable(Arc<TableDef>);

impl FoundTable {
    pub(crate) fn definition(&self) -> &Table {
        &self.0.stored.table
    }

    pub(crate) fn indexes(&self) -> impl Iterator<Item = &Index> {
        self.0.stored.indexes.iter().map(|index| &index.1)
    }

    pub(crate) fn file(&self) -> FileId {
        self.0.stored.heaps.rows()
    }

    fn guessed(file: FileId, types: Vec<Type>) -> Result<Self> {
        let add = |table: Table, (n, of)| table.column(format!("column_{n}"), of);
        let table = (1..).zip(types).fold(Table::new(format!("data_{}", file.0)), add);
        let stored =
            StoredTable { id: TableId(file.0), heaps: Heaps(file), table, indexes: Vec::new() };
        TableDef::compile(stored).map(|def| Self(Arc::new(def)))
    }
}

/// What is left of the catalog.
#[derive(Default)]
pub(crate) struct FoundCatalog {
    /// Oldest first.
    pub tables: Vec<FoundTable>,
    pub damage: Vec<Damage>,
    /// The ids of the transactions that changed it, and whose outcome is unknown.
    pub unknown_transactions: BTreeSet<u64>,
}

/// A row's values, with null for each that cannot be read.
pub(crate) struct SalvagedRow {
    pub values: Vec<Value>,
    /// The place of each column that cannot be read, and why.
    pub lost: Vec<(usize, Damage)>,
}

pub(crate) struct SalvageReader(Executor);

impl SalvageReader {
    /// `tables` must be of an engine that has been opened on the disk that `remains` has prepared.
    pub(crate) fn new(tables: &Arc<Tables>) -> Self {
        Self(Executor::new(Arc::clone(tables)))
    }

    /// Reads each row of the catalog that can be read.
    ///
    /// A row that cannot be trusted is still better than a guess, so it is used if its table's file
    /// exists, and no sound row defines that table.
    pub(crate) fn catalog(&mut self, remains: &mut Remains) -> Result<FoundCatalog> {
        Heaps::OF_CATALOG.files().into_iter().try_for_each(|file| remains.mend_metapage(file))?;
        let tables = Arc::clone(&self.0.state().tables);
        let rows = self.0.state().reader(&tables.catalog_table)?.rows;
        let mut found = FoundCatalog::default();
        let mut schemas = Vec::new();
        let outcomes = &remains.outcomes;
        let flaws = remains.read_heap(Heaps::OF_CATALOG.rows(), |version, is_verified| {
            if outcomes.is_garbage(&version) {
                return Ok(());
            }
            let unknown = outcomes.unknown_in(&version).filter(|_| is_verified);
            found.unknown_transactions.extend(unknown.map(|xid| xid.0));
            let is_sound = is_verified && outcomes.is_visible(&version);
            let decoded = catalog_rows::decode(rows, stored(&version));
            let damage = if is_sound { &mut found.damage } else { &mut Vec::new() };
            let schema = collect_damage(decoded, damage)?;
            schemas.extend(schema.map(|schema| (is_sound, version.creator, version.id, schema)));
            Ok(())
        })?;
        if outcomes.has_catalog() {
            found.damage.extend(flaws.of_length);
            found.damage.extend(flaws.of_pages.into_iter().map(|(_, damage)| damage));
        }

        // If a table is defined twice, the sound and then the newer definition wins.
        schemas.sort_by_key(|&(is_sound, creator, ..)| Reverse((is_sound, creator)));
        let heaps = BTreeSet::from_iter(remains.heaps());
        let mut catalog = Catalog::default();
        for (is_sound, _, row, schema) in schemas {
            for table in schema.tables {
                let mut with_table = catalog.clone();
                let is_wanted = is_sound || heaps.contains(&table.heaps.rows());
                let schema = Schema { next_file: 0, tables: vec![table] };
                if is_wanted && with_table.add_row(row, schema, &catalog).is_ok() {
                    catalog = with_table;
                } else if is_sound {
                    let page = Heaps::OF_CATALOG.rows().page(row.page());
                    let detail = format!("the definition in slot {} cannot be used", row.slot());
                    found.damage.push(page.damage(Rule::RowDecodes, detail));
                }
            }
        }
        for table in catalog.tables() {
            table.stored.heaps.files().into_iter().try_for_each(|it| remains.mend_metapage(it))?;
            found.tables.extend(catalog.by_id(table.stored.id).cloned().map(FoundTable));
        }
        Ok(found)
    }

    /// Finds the heaps with rows that belong to none of `defined`, and guesses a definition for each.
    pub(crate) fn undefined_tables(
        &mut self,
        remains: &mut Remains,
        defined: &[FoundTable],
    ) -> Result<Vec<FoundTable>> {
        let mut taken = BTreeSet::from_iter(Heaps::OF_CATALOG.files());
        taken.extend(defined.iter().flat_map(|table| table.0.stored.files()));
        let mut found = Vec::new();
        for file in remains.heaps() {
            if taken.contains(&file) {
                continue;
            }
            Heaps(file).files().into_iter().try_for_each(|file| remains.mend_metapage(file))?;
            let (types, has_large_values) = self.guess_columns(remains, file)?;
            // Otherwise the next file is either empty, or the rows of another table.
            taken.extend(has_large_values.then(|| Heaps(file).large_values()));
            if !types.is_empty() {
                found.push(FoundTable::guessed(file, types)?);
            }
        }
        Ok(found)
    }

    /// Returns the types that fit all the rows in a heap, and whether any row has a large value.
    fn guess_columns(&mut self, remains: &Remains, file: FileId) -> Result<(Vec<Type>, bool)> {
        let as_bytes = FoundTable::guessed(file, vec![Type::Bytes])?;
        let rows = self.0.state().reader(&as_bytes.0)?.rows;
        let mut columns: Vec<Vec<Type>> = Vec::new();
        let mut has_large_values = false;
        remains.read_heap(file, |version, is_verified| {
            if remains.outcomes.is_garbage(&version) {
                return Ok(());
            }
            let mut row = stored(&version);
            collect_damage(rows.load_spilled_image(&mut row), &mut Vec::new())?;
            has_large_values |= row.spill.is_some();
            let mut fields = Fields(&row.image);
            for place in 0..MAX_COLUMNS {
                let has_ended = place > 0 && fields.0.is_empty();
                let Some(field) = Field::take(&mut fields).filter(|_| !has_ended) else { break };
                has_large_values |= field.pointer().is_some();
                if place == columns.len() {
                    columns.push(GUESSES.into());
                }
                let fitting = types_of(rows, field, &version)?;
                // A field that nothing vouches for must not rule out the type of the others.
                if is_verified || columns[place].iter().any(|of| fitting.contains(of)) {
                    columns[place].retain(|of| fitting.contains(of));
                }
            }
            Ok(())
        })?;
        let first = |types: Vec<Type>| types.into_iter().next().unwrap_or(Type::Bytes);
        Ok((columns.into_iter().map(first).collect(), has_large_values))
    }

    /// Returns the highest id that the table may have generated, if it generates any.
    pub(crate) fn last_id(&mut self, table: &FoundTable) -> Result<Option<u64>> {
        let rows = self.0.state().reader(&table.0)?.rows;
        table.0.generated.map(|_| rows.heaps.rows.last_id(rows.session)).transpose()
    }

    /// Decodes as much of a version as can be read.
    pub(crate) fn decode(
        &mut self,
        table: &FoundTable,
        version: &LoneVersion<'_>,
    ) -> Result<SalvagedRow> {
        let rows = self.0.state().reader(&table.0)?.rows;
        if let Some(values) = collect_damage(rows.decode_all(stored(version)), &mut Vec::new())? {
            return Ok(SalvagedRow { values, lost: Vec::new() });
        }
        let mut row = stored(version);
        let mut salvaged = SalvagedRow { values: Vec::new(), lost: Vec::new() };
        for place in 0..table.0.columns.len() {
            let mut found = Vec::new();
            let value = collect_damage(rows.decode_one(&mut row, place), &mut found)?;
            salvaged.values.push(value.unwrap_or_default());
            salvaged.lost.extend(found.pop().map(|damage| (place, damage)));
        }
        Ok(salvaged)
    }
}

fn stored(version: &LoneVersion<'_>) -> StoredRow {
    StoredRow::new(RowLocation { root: version.id, version: version.id }, version.data)
}

/// Returns those of [`GUESSES`] that the field can be of. The first column of `rows` must be of bytes.
fn types_of(rows: RowReader<'_>, field: Field<'_>, version: &LoneVersion<'_>) -> Result<Vec<Type>> {
    let value = match field {
        Field::Bool(_) => return Ok(vec![Type::Bool]),
        Field::Integer(_) => return Ok(vec![Type::Integer]),
        Field::Float(_) => return Ok(vec![Type::Float]),
        Field::Null => return Ok(GUESSES.into()),
        field => collect_damage(rows.value_of(field, 0, version.id), &mut Vec::new())?,
    };
    let fits = |of: &Type| {
        let Some(Value::Bytes(body)) = &value else { return true };
        // JSON and arrays start with a tag, which would read as a control character.
        let is_tagged = body.first().is_some_and(|&first| first < b'\t');
        !(*of == Type::Text && is_tagged) && Value::from_body(of, Cow::Borrowed(body)).is_some()
    };
    Ok([Type::Text, Type::Json, Type::Bytes].into_iter().filter(fits).collect())
}
