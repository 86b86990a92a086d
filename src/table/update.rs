//! Updates, and the decision whether one is heap-only.
//!
//! The decision starts from the values that changed, and not from the columns that were assigned.
//! An index is *touched* if it reads a changed column, and only then are its expressions evaluated,
//! for the old row and the new. If every touched index finds the two the same, the update is heap-only:
//! the new version is chained to the old one in its page, and no index is written.

use latchwork_facade::mark;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::index::btree::Direction;

use super::catalog::{Catalog, IndexDef, TableDef, not_found};
use super::definition::IndexKind;
use super::entries::IndexEntries;
use super::field::Field;
use super::insert::{NewEntries, insert_row, insert_version};
use super::key_lookup::KeyLookup;
use super::query::Query;
use super::row::{RowReader, StoredRow};
use super::row_writer::require_fit;
use super::scan::RowScan;
use super::state::{ConnectionState, TableReader, TableWriter};
use super::targets::for_each_target;
use crate::expr::Expr;
use crate::value::Value;

/// What an update did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    /// All that matched, whether or not their values changed.
    pub rows: u64,
    /// Those that needed no new entry in any index.
    pub heap_only: u64,
}

/// New values by column, in order of column.
type Assignments<T> = Vec<(usize, T)>;

/// The place among the table's indexes of each one that is touched, with its new entries.
type TouchedIndexes = Vec<(usize, NewEntries)>;

/// The statement `update`.
pub(crate) fn update<'n>(
    catalog: &Catalog,
    state: &mut ConnectionState,
    index: &str,
    key: Vec<Value>,
    assignments: impl Iterator<Item = (&'n str, Value)>,
) -> Result<Updated> {
    let (def, index) = catalog.index(index)?;
    let names = || def.columns.iter().map(|column| &*column.0);
    let mut by_column = Vec::with_capacity(assignments.size_hint().0);
    for (name, value) in assignments {
        let column = names().position(|known| known == name);
        by_column.push((column.ok_or_else(|| not_found("column", name, names()))?, value));
    }
    let mut assignments = in_column_order(def, by_column)?;
    let mut table = state.lock_for_write(def)?;
    let mut lookup = KeyLookup::new(&mut table.reader, index, key)?;
    update_each(
        &mut table,
        |table| lookup.next(table),
        |table, row| update_row(table, row, &mut assignments),
    )
}

/// The statement `update_where`.
pub(crate) fn update_where<'a>(
    catalog: &Catalog,
    state: &mut ConnectionState,
    query: &Query,
    assignments: impl Iterator<Item = &'a str>,
) -> Result<Updated> {
    let (prepared, assignments) = query.prepare_update(catalog, assignments)?;
    let assignments = in_column_order(prepared.table, assignments)?;
    let mut table = state.lock_for_write(prepared.table)?;
    let mut scan = RowScan::querying(&mut table.reader, prepared)?;
    update_each(
        &mut table,
        |table| scan.next(table, Direction::Forward),
        |table, mut row| {
            let evaluate = |(column, expression): &(usize, Expr)| {
                table.reader.rows.decode(&mut row, expression.columns())?;
                Ok((*column, expression.evaluate(&row.values)?.into_owned()))
            };
            let mut values = assignments.iter().map(evaluate).collect::<Result<Vec<_>>>()?;
            update_row(table, row, &mut values)
        },
    )
}

/// The statement `upsert`. True if it inserted.
pub(crate) fn upsert(
    catalog: &Catalog,
    state: &mut ConnectionState,
    index: &str,
    mut values: Vec<Value>,
) -> Result<bool> {
    let (def, index) = catalog.index(index)?;
    let name = &index.index.name;
    if !index.index.is_unique {
        let text = format!("an upsert needs a unique index, and {name:?} is not");
        return Err(Error::InvalidOption(Details::new(text).in_table(def.name()).in_index(name)));
    }
    let given = values.len();
    def.admit_row(&mut values)?;
    let mut table = state.lock_for_write(def)?;
    if let Some(key) = index.entries(&values)?.unique_key(index) {
        let mut scan = RowScan::of_key(&mut table.reader, index, key.into())?;
        if let Some(row) = scan.next(&mut table.reader, Direction::Forward)? {
            let mut assignments = Vec::from_iter((0..given).zip(values));
            return update_row(&mut table, row, &mut assignments).map(|_| false);
        }
    }
    insert_row(&mut table, values).map(|()| true)
}

fn in_column_order<T>(table: &TableDef, mut assignments: Assignments<T>) -> Result<Assignments<T>> {
    assignments.sort_by_key(|assignment| assignment.0);
    if let Some(pair) = assignments.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let name = &table.columns[pair[0].0].0;
        let text = format!("column {name:?} is assigned twice");
        return Err(Error::InvalidExpression(
            Details::new(text).in_table(table.name()).in_column(name),
        ));
    }
    Ok(assignments)
}

/// `update` changes one row, and says whether that was heap-only.
fn update_each<'a>(
    table: &mut TableWriter<'a>,
    next: impl FnMut(&mut TableReader<'a>) -> Result<Option<StoredRow>>,
    mut update: impl FnMut(&mut TableWriter<'a>, StoredRow) -> Result<bool>,
) -> Result<Updated> {
    let mut heap_only = 0;
    let rows = for_each_target(table, next, |table, row| {
        update(table, row).map(|is_heap_only| heap_only += u64::from(is_heap_only))
    })?;
    Ok(Updated { rows, heap_only })
}

/// Replaces `row` with a version that has the `assignments`. True if that was heap-only.
pub(super) fn update_row(
    table: &mut TableWriter<'_>,
    mut row: StoredRow,
    assignments: &mut [(usize, Value)],
) -> Result<bool> {
    let TableReader { rows, footprint, .. } = table.reader;
    let def = rows.def;
    let old = row.place.version;
    rows.unspill(&mut row)?;
    for (column, value) in assignments.iter_mut() {
        def.admit(*column, value)?;
    }
    footprint.yield_before_changing(rows, &mut row)?;
    let changes = indexed_changes(rows, &mut row, assignments)?;
    let touched = match changes.is_empty() {
        true => TouchedIndexes::new(),
        false => compare_entries(&mut table.reader, &mut row, changes)?,
    };
    let new_keys = touched.iter().map(|(place, new)| (&def.indexes[*place], &new.entries));
    footprint.yield_before_adding(new_keys)?;

    let mut fields = rows.fields_of(&row.image, old)?;
    let mut replaced_large_values = Vec::from_iter(row.spill);
    for &(column, ref value) in assignments.iter() {
        // A large value that is written back as it was is not compressed or stored again.
        let field = &mut fields[column];
        let is_large = matches!(field, Field::Compressed { .. } | Field::OutOfLine(_));
        if !(is_large && rows.value_of(field.clone(), column, old)?.is_identical(value)) {
            replaced_large_values.extend(std::mem::replace(field, Field::of(value)).pointer());
        }
    }
    require_fit(def, &fields)?;
    let had_changed = table.heaps.begin_change()?;
    let encoded = table.heaps.encode(&mut fields, rows.txn.id())?;
    drop(fields);

    let may_be_heap_only = table.reader.indexes.tables.config.heap_only_updates
        && touched.iter().all(|(_, new)| new.is_unchanged);
    let is_heap_only = if may_be_heap_only {
        table.heaps.replace_in_page(old, &encoded.image)?
    } else {
        table.heaps.delete(old).map(|()| false)?
    };
    if is_heap_only {
        mark!("heap-only update");
    } else {
        let new_entries = entries_for_every_index(&mut table.reader, &mut row, touched)?;
        let outcome = insert_version(table, &encoded, &row.values, &new_entries);
        if let Err(Error::DuplicateKey { .. }) = outcome {
            table.heaps.undelete(old)?;
            table.heaps.take_back_change(had_changed);
        }
        outcome?;
    }
    footprint.note_changed_row(row.place.root);
    table.heaps.count_update(is_heap_only);
    table.heaps.delete_large_values(&replaced_large_values).map(|()| is_heap_only)
}

/// Those of the assignments that change a value which an index reads, however that is stored.
#[inline]
fn indexed_changes(
    rows: RowReader<'_>,
    row: &mut StoredRow,
    assignments: &[(usize, Value)],
) -> Result<Assignments<Value>> {
    let mut changes = Vec::new();
    for &(column, ref value) in assignments {
        if rows.def.indexes.iter().any(|index| index.columns.contains(&column)) {
            rows.decode(row, &[column])?;
            if !value.is_identical(&row.values[column]) {
                changes.push((column, value.clone()));
            }
        }
    }
    Ok(changes)
}

/// Works out each touched index's entries before and after the `changes`, which it puts into `row`.
fn compare_entries(
    table: &mut TableReader<'_>,
    row: &mut StoredRow,
    changes: Assignments<Value>,
) -> Result<TouchedIndexes> {
    let indexes = &table.rows.def.indexes;
    let mut old_entries = Vec::new();
    for (place, index) in indexes.iter().enumerate() {
        if changes.iter().any(|(column, _)| index.columns.contains(column)) {
            old_entries.push((place, entries_of(table, index, row)?));
        }
    }
    changes.into_iter().for_each(|(column, value)| row.values[column] = value);
    let mut touched = TouchedIndexes::new();
    for (place, old) in old_entries {
        let index = &indexes[place];
        let entries = table.indexes.prepare_entries(index, &row.values)?;
        let is_unchanged = table.indexes.are_same(index, &old, &entries)?;
        // Two keys with one code are the same to a hash index, but not to a transaction that has looked
        // for the new key and found nothing.
        if is_unchanged && index.index.kind == IndexKind::Hash {
            table.footprint.note_new_entries(index, &entries);
        }
        touched.push((place, NewEntries { entries, is_unchanged }));
    }
    Ok(touched)
}

/// For an update that is not heap-only, whose new version needs entries in the untouched indexes too.
fn entries_for_every_index(
    table: &mut TableReader<'_>,
    row: &mut StoredRow,
    touched: TouchedIndexes,
) -> Result<Vec<NewEntries>> {
    let indexes = &table.rows.def.indexes;
    let mut touched = touched.into_iter().peekable();
    let entries = |(place, index)| match touched.next_if(|it| it.0 == place) {
        Some((_, new)) => Ok(new),
        None => Ok(NewEntries { entries: entries_of(table, index, row)?, is_unchanged: true }),
    };
    indexes.iter().enumerate().map(entries).collect()
}

fn entries_of(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    row: &mut StoredRow,
) -> Result<IndexEntries> {
    table.rows.decode(row, &index.columns)?;
    table.indexes.prepare_entries(index, &row.values)
}
