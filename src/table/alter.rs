//! The statements that change definitions (DDL). Each locks the catalog, edits a copy of the
//! schema, stores that as a new version of the catalog's row, and only then creates any files that
//! the new version names (rule 5 in `table`).

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{KeyRange, KeySpace, TableId, TableLock};

use super::build::{build_index, copy_rows};
use super::catalog::Catalog;
use super::catalog_row;
use super::definition::{Column, Index, Table, require_name};
use super::executor::{Executor, TxnMode};
use super::open::create_heaps;
use super::schema::{Heaps, Schema, StoredTable};
use crate::value::Type;

const MAX_TABLES: usize = 10_000;
const MAX_INDEXES_OF_A_TABLE: usize = 256;

pub(crate) fn create_table(executor: &mut Executor, table: &Table) -> Result<()> {
    table.validate()?;
    let (mut schema, _) = lock_schema(executor, |_| Ok(TableId::CATALOG))?;
    if schema.tables.len() >= MAX_TABLES {
        let text = format!("a database has at most {MAX_TABLES} tables");
        return Err(Error::LimitReached(Details::new(text).with_limit(MAX_TABLES)));
    }
    let heaps = Heaps(allocate_files(executor, &mut schema, 2)?);
    let id = TableId(heaps.rows().0);
    schema.tables.push(StoredTable { id, heaps, table: table.clone(), indexes: Vec::new() });
    store_schema(executor, schema)?;
    note_new_name(executor, &table.name);
    create_heaps(&executor.state().session, heaps, table.fillfactor)
}

pub(crate) fn create_index(executor: &mut Executor, table: &str, index: &Index) -> Result<()> {
    index.validate()?;
    let (mut schema, place) = lock_schema_and_table(executor, table)?;
    if schema.tables[place].indexes.len() >= MAX_INDEXES_OF_A_TABLE {
        let text = format!("a table has at most {MAX_INDEXES_OF_A_TABLE} indexes");
        return Err(Error::LimitReached(
            Details::new(text).in_table(table).with_limit(MAX_INDEXES_OF_A_TABLE),
        ));
    }
    let file = allocate_files(executor, &mut schema, 1)?;
    schema.tables[place].indexes.push((file, index.clone()));
    store_schema(executor, schema)?;
    note_new_name(executor, &index.name);
    let catalog = Arc::clone(&executor.catalog);
    let (table, index) = catalog.index(&index.name)?;
    build_index(&mut executor.state().writer(table)?, index)
}

pub(crate) fn add_column(executor: &mut Executor, table: &str, name: &str, of: Type) -> Result<()> {
    let (mut schema, place) = lock_schema_and_table(executor, table)?;
    let table = &mut schema.tables[place].table;
    table.columns.push(Column { name: name.into(), of, is_nullable: true });
    table.validate()?;
    // An index's expressions are stored as text and parsed again at each opening. A new column must
    // not change what they mean, as it would by matching a name in them more exactly.
    let after = Catalog::compile(schema.clone(), None, &executor.catalog)?;
    for (old, new) in
        executor.catalog.tables[place].indexes.iter().zip(&after.tables[place].indexes)
    {
        if old.keys != new.keys || old.predicate != new.predicate {
            let mistake =
                format!("a column {name:?} would change what index {:?} means", old.index.name);
            return Err(Error::InvalidOption(
                Details::new(mistake).in_index(&old.index.name).in_column(name),
            ));
        }
    }
    store_schema(executor, schema)
}

pub(crate) fn rename(executor: &mut Executor, name: &str, new_name: &str) -> Result<()> {
    require_name(new_name)?;
    let (mut schema, place) =
        lock_schema(executor, |catalog| Ok(catalog.owner(name)?.0.stored.id))?;
    let StoredTable { id, table, indexes, .. } = &mut schema.tables[place];
    note_new_name(executor, new_name);
    // An exclusive transaction can combine a rename with other changes to replace one table with
    // another, so the table's readers must not commit.
    if executor.mode == TxnMode::Exclusive {
        invalidate_reads_of(executor, *id);
    }
    let names = indexes.iter_mut().map(|index| &mut index.1.name).chain([&mut table.name]);
    names.filter(|old| *old == name).for_each(|old| *old = new_name.into());
    store_schema(executor, schema)
}

/// Removes the table from the schema. Vacuum removes its files later (rule 5 in `table`).
pub(crate) fn drop_table(executor: &mut Executor, name: &str) -> Result<()> {
    let (mut schema, place) = lock_schema_and_table(executor, name)?;
    invalidate_reads_of(executor, schema.tables.remove(place).id);
    store_schema(executor, schema)
}

pub(crate) fn drop_index(executor: &mut Executor, name: &str) -> Result<()> {
    let (mut schema, place) =
        lock_schema(executor, |catalog| Ok(catalog.index(name)?.0.stored.id))?;
    schema.tables[place].indexes.retain(|index| index.1.name != name);
    invalidate_reads_of(executor, schema.tables[place].id);
    store_schema(executor, schema)
}

/// Copies the table and its indexes to new files. Older snapshots go on reading the old ones.
pub(crate) fn rewrite(executor: &mut Executor, name: &str) -> Result<()> {
    let (mut schema, place) = lock_schema_and_table(executor, name)?;
    let old = Arc::clone(&executor.catalog.tables[place]);
    invalidate_reads_of(executor, old.stored.id);
    let heaps = Heaps(allocate_files(executor, &mut schema, 2 + old.indexes.len() as u32)?);
    let stored = &mut schema.tables[place];
    stored.heaps = heaps;
    for (index, file) in stored.indexes.iter_mut().zip(heaps.large_values().0 + 1..) {
        index.0 = FileId(file);
    }
    store_schema(executor, schema)?;
    let new = Arc::clone(&executor.catalog.tables[place]);
    let state = executor.state();
    create_heaps(&state.session, heaps, new.stored.table.fillfactor)?;
    copy_rows(state, &old, &new)?;
    new.indexes.iter().try_for_each(|index| build_index(&mut state.writer(&new)?, index))
}

/// Locks the catalog, and then the table that `choose` picks from it. Returns a copy of the schema,
/// and the table's position in it. To lock no table, `choose` returns `TableId::CATALOG`.
fn lock_schema(
    executor: &mut Executor,
    choose: impl FnOnce(&Catalog) -> Result<TableId>,
) -> Result<(Schema, usize)> {
    if matches!(executor.mode, TxnMode::Serializable | TxnMode::Snapshot) {
        let mistake =
            "definitions change only in an exclusive transaction, or through the connection";
        return Err(Error::InvalidOption(Details::new(mistake)));
    }
    lock_to_alter(executor, TableId::CATALOG)?;
    let id = choose(&executor.catalog)?;
    if id != TableId::CATALOG {
        lock_to_alter(executor, id)?;
    }
    let schema = executor.catalog.schema();
    let place = schema.tables.iter().take_while(|table| table.id != id).count();
    Ok((schema, place))
}

fn lock_schema_and_table(executor: &mut Executor, name: &str) -> Result<(Schema, usize)> {
    lock_schema(executor, |catalog| Ok(catalog.table(name)?.stored.id))
}

/// Waits for the table's writers and keeps new ones out. It then takes a new snapshot, which
/// includes the work of every writer that it waited for. An exclusive transaction has locked
/// everything already, so for one of those this does nothing.
fn lock_to_alter(executor: &mut Executor, table: TableId) -> Result<()> {
    if executor.mode == TxnMode::Altering {
        executor.state().lock_table(TableLock::Alter(table))?;
        executor.take_snapshot()?;
    }
    Ok(())
}

/// Writes `schema` to the catalog's row, and makes it the catalog that this transaction uses from
/// here on. Nothing is written if the schema is not valid.
fn store_schema(executor: &mut Executor, schema: Schema) -> Result<()> {
    let encoded = schema.encode();
    let catalog = Catalog::compile(schema, None, &executor.catalog)?;
    catalog_row::store(executor.state(), encoded)?;
    executor.state().forget_column_names();
    executor.catalog = Arc::new(catalog);
    Ok(())
}

/// Records a write of the whole table, so that the serializable transactions that have read it fail
/// validation at commit.
///
/// Their read sets could otherwise miss a conflict. Later writers do not record keys in a dropped
/// index or row ids in the old files, and may use the table's name for a different table.
fn invalidate_reads_of(executor: &mut Executor, table: TableId) {
    executor.state().txn.writes().add(KeyRange::all_of(table, KeySpace::Whole));
}

/// Adds `name` to the write set, to conflict with the transactions that knew another table or index
/// by that name (see `footprint::note_names`).
fn note_new_name(executor: &mut Executor, name: &str) {
    executor.state().txn.writes().add_key(TableId::CATALOG, KeySpace::Names, name.as_bytes());
}

/// Takes `count` consecutive file ids, and returns the first.
fn allocate_files(executor: &mut Executor, schema: &mut Schema, count: u32) -> Result<FileId> {
    schema.allocate(count, &executor.state().session.pool.files.list()?)
}
