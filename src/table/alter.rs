//! The statements that change definitions (DDL). Each locks the catalog, edits a copy of one table's
//! definition, stores that in the catalog's rows, and only then creates any files that it names
//! (rule 5 in `table`). Those that change a column are in `alter_column`.

use std::collections::BTreeSet;

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::page::FileId;
use latchwork_storage::txn::{KeyRange, KeySpace, TableId, TableLock};

use super::build::{build_index, copy_rows};
use super::catalog::{Catalog, TableDef};
use super::catalog_rows;
use super::definition::{Column, ColumnDefault, Index, Table, require_name};
use super::executor::{Executor, TxnMode};
use super::file_ledger::{first_number_after, require_numbers};
use super::open::create_heaps;
use super::schema::{Heaps, StoredTable};
use crate::expr::Versions;

const MAX_TABLES: usize = 10_000;
const MAX_INDEXES_OF_A_TABLE: usize = 256;

pub(crate) fn create_table(executor: &mut Executor, table: &Table) -> Result<()> {
    table.validate()?;
    lock_catalog(executor)?;
    if executor.catalog.table_count() >= MAX_TABLES {
        let text = format!("a database has at most {MAX_TABLES} tables");
        return Err(Error::LimitReached(Details::new(text).with_limit(MAX_TABLES)));
    }
    let heaps = Heaps(unused_file_numbers(executor, 2)?);
    let id = TableId(heaps.rows().0);
    let stored = StoredTable { id, heaps, table: table.clone(), indexes: Vec::new() };
    redefine(executor, stored)?;
    note_new_name(executor, &table.name);
    create_heaps(&executor.state().session, heaps, table.fillfactor)
}

pub(crate) fn create_index(executor: &mut Executor, table: &str, index: &Index) -> Result<()> {
    index.validate()?;
    let mut stored = lock_table(executor, |catalog| catalog.table(table))?.stored.clone();
    if stored.indexes.len() >= MAX_INDEXES_OF_A_TABLE {
        let text = format!("a table has at most {MAX_INDEXES_OF_A_TABLE} indexes");
        return Err(Error::LimitReached(
            Details::new(text).in_table(table).with_limit(MAX_INDEXES_OF_A_TABLE),
        ));
    }
    stored.indexes.push((unused_file_numbers(executor, 1)?, index.clone(), Versions::CURRENT));
    let table = redefine(executor, stored)?;
    note_new_name(executor, &index.name);
    let newest = table.indexes.last().expect("it has just been added");
    build_index(&mut executor.state().writer(&table)?, newest)
}

pub(crate) fn rename(executor: &mut Executor, name: &str, new_name: &str) -> Result<()> {
    require_name(new_name)?;
    let mut stored = lock_table(executor, |catalog| Ok(catalog.owner(name)?.0))?.stored.clone();
    let StoredTable { id, table, indexes, .. } = &mut stored;
    note_new_name(executor, new_name);
    // An exclusive transaction can combine a rename with other changes to replace one table with
    // another, so the table's readers must not commit.
    if executor.mode == TxnMode::Exclusive {
        invalidate_reads_of(executor, *id);
    }
    let names = indexes.iter_mut().map(|index| &mut index.1.name).chain([&mut table.name]);
    names.filter(|old| *old == name).for_each(|old| *old = new_name.into());
    redefine(executor, stored).map(drop)
}

/// Removes the table from the catalog. Vacuum removes its files later (rule 5 in `table`).
pub(crate) fn drop_table(executor: &mut Executor, name: &str) -> Result<()> {
    let id = lock_table(executor, |catalog| catalog.table(name))?.stored.id;
    invalidate_reads_of(executor, id);
    replace_definition(executor, id, None)
}

pub(crate) fn drop_index(executor: &mut Executor, name: &str) -> Result<()> {
    let mut stored = lock_table(executor, |catalog| Ok(catalog.any_index(name)?.0))?.stored.clone();
    stored.indexes.retain(|index| index.1.name != name);
    invalidate_reads_of(executor, stored.id);
    redefine(executor, stored).map(drop)
}

/// Copies the table and its indexes to new files. Older snapshots go on reading the old ones.
pub(crate) fn rewrite(executor: &mut Executor, name: &str) -> Result<()> {
    let old = lock_table(executor, |catalog| catalog.table(name))?;
    rewrite_as(executor, &old, old.stored.table.clone())
}

/// Does as `rewrite` does to a table that is locked, and keeps only the columns of `table`.
pub(super) fn rewrite_as(executor: &mut Executor, old: &TableDef, table: Table) -> Result<()> {
    invalidate_reads_of(executor, old.stored.id);
    let heaps = Heaps(unused_file_numbers(executor, 2 + old.stored.indexes.len() as u32)?);
    let mut stored = StoredTable { heaps, table, ..old.stored.clone() };
    for (index, file) in stored.indexes.iter_mut().zip(heaps.large_values().0 + 1..) {
        if old.outdated.iter().any(|outdated| outdated.file == index.0) {
            // Its entries will point into heaps that have gone, so it is abandoned.
            index.2 = Versions::NONE;
        } else {
            index.0 = FileId(file);
        }
    }
    let new = redefine(executor, stored)?;
    let state = executor.state();
    create_heaps(&state.session, heaps, new.stored.table.fillfactor)?;
    copy_rows(state, old, &new)?;
    new.indexes.iter().try_for_each(|index| build_index(&mut state.writer(&new)?, index))
}

fn lock_catalog(executor: &mut Executor) -> Result<()> {
    if matches!(executor.mode, TxnMode::Serializable | TxnMode::Snapshot) {
        let mistake =
            "definitions change only in an exclusive transaction, or through the connection";
        return Err(Error::InvalidOption(Details::new(mistake)));
    }
    lock_to_alter(executor, TableId::CATALOG)
}

/// Locks the catalog, and then the table that `choose` picks from it. Returns that table.
pub(super) fn lock_table(
    executor: &mut Executor,
    choose: impl FnOnce(&Catalog) -> Result<&TableDef>,
) -> Result<Arc<TableDef>> {
    lock_catalog(executor)?;
    let id = choose(&executor.catalog)?.stored.id;
    lock_to_alter(executor, id)?;
    Ok(Arc::clone(executor.catalog.by_id(id).expect("the catalog is locked")))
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

/// Gives a table this definition, in place of any that it has.
pub(super) fn redefine(executor: &mut Executor, mut stored: StoredTable) -> Result<Arc<TableDef>> {
    // A default is kept as a row would hold it, so an integer for a float column is converted.
    for Column { of, default, .. } in &mut stored.table.columns {
        if let ColumnDefault::Value(value) = default {
            of.admit_in_place(value)?;
        }
    }
    let table = Arc::new(TableDef::compile(stored)?);
    replace_definition(executor, table.stored.id, Some(&table)).map(|()| table)
}

/// Stores the table's `new` definition, or with `None` its absence. The transaction uses the changed
/// catalog from here on. Nothing is written if a name would be used twice.
fn replace_definition(
    executor: &mut Executor,
    id: TableId,
    new: Option<&Arc<TableDef>>,
) -> Result<()> {
    let before = Arc::clone(&executor.catalog);
    let old = before.by_id(id);
    let mut catalog = Catalog::clone(&before);
    catalog.version = None;
    old.inspect(|old| catalog.remove(old));
    new.map_or(Ok(()), |new| catalog.add(Arc::clone(new)))?;
    let [old_files, new_files] =
        [old, new].map(|it| BTreeSet::from_iter(it.iter().flat_map(|it| it.stored.files())));
    catalog.next_file = catalog.next_file.max(new_files.last().map_or(0, |last| last.0 + 1));

    catalog_rows::store(executor.state(), &mut catalog, id, before.row_of(id))?;
    let mut ledger = executor.state().tables.file_ledger.lock();
    ledger.next_file = ledger.next_file.map(|next| next.max(catalog.next_file));
    drop(ledger);
    let writer = executor.state().txn.id();
    let (_, changes) = executor.file_changes.get_or_insert_with(|| (writer, Default::default()));
    changes.added.extend(new_files.difference(&old_files));
    changes.removed.extend(old_files.difference(&new_files));
    executor.catalog = Arc::new(catalog);
    Ok(())
}

/// Records a write of the whole table, so that the serializable transactions that have read it fail
/// validation at commit.
///
/// Their read sets could otherwise miss a conflict. Later writers do not record keys in a dropped
/// index or row ids in the old files, and may use the table's name for a different table.
pub(super) fn invalidate_reads_of(executor: &mut Executor, table: TableId) {
    executor.state().txn.writes().add(KeyRange::all_of(table, KeySpace::Whole));
}

/// Adds `name` to the write set, to conflict with the transactions that knew another table or index
/// by that name (see `footprint::note_names`).
fn note_new_name(executor: &mut Executor, name: &str) {
    executor.state().txn.writes().add_key(TableId::CATALOG, KeySpace::Names, name.as_bytes());
}

/// Returns the first of `count` consecutive file numbers that have never been used. They count as
/// used once a definition with them is stored.
pub(super) fn unused_file_numbers(executor: &mut Executor, count: u32) -> Result<FileId> {
    let tables = &executor.state().tables;
    let known = tables.file_ledger.lock().next_file;
    let unused = match known {
        Some(unused) => unused,
        None => {
            let listed = first_number_after(&tables.engine.pool.files.list()?);
            *tables.file_ledger.lock().next_file.insert(listed)
        }
    };
    let first = unused.max(executor.catalog.next_file);
    require_numbers(first, count).map(|()| FileId(first))
}
