//! Updates, and the decision whether one is heap-only (rule 2 in `table`).
//!
//! The decision starts from the values that actually changed, and not from the columns that were
//! assigned. An index is *touched* if it reads a changed column, and only then are its expressions
//! evaluated, for the old row and the new. If every touched index would store the same for both,
//! and the page has room, the update is heap-only: the new version is chained to the old one, and
//! no index is written. Otherwise the new version starts its own chain, and needs an entry in every
//! index.
//!
//! Unique keys need hold only at the end of a statement. Rows are updated one by one until a key is
//! refused, since it may be that of a row which has yet to change. That row and all the others are
//! then deleted, and only after that are their new versions inserted.

use latchwork_facade::mark;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::Direction;

use super::catalog::{Catalog, IndexDef, TableDef};
use super::definition::IndexKind;
use super::delete::delete_row;
use super::entries::IndexEntries;
use super::field::Field;
use super::heap_order::Demand;
use super::insert::{Cause, NewEntries, insert_row, insert_version};
use super::key_lookup::KeyLookup;
use super::query::Query;
use super::query_scan::QueryScan;
use super::row::{RowReader, StoredRow};
use super::row_writer::require_fit;
use super::scan::RowScan;
use super::state::{ConnectionState, TableReader, TableWriter};
use super::targets::for_each_target;
use crate::value::Value;

/// What an update did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Updated {
    /// The number of rows that matched, whether or not their values changed.
    pub rows: u64,
    /// How many of those rows needed no new entry in any index.
    pub heap_only: u64,
}

/// Pairs of a column's position and its new value, sorted by position.
type Assignments<T> = Vec<(usize, T)>;

/// For each touched index, its position among the table's indexes and its new entries.
type TouchedIndexes = Vec<(usize, NewEntries)>;

/// Runs the statement `update`, which sets columns in the rows that have `key`.
pub(crate) fn update<'n>(
    catalog: &Catalog,
    state: &mut ConnectionState,
    index: &str,
    key: Vec<Value>,
    assignments: impl Iterator<Item = (&'n str, Value)>,
) -> Result<Updated> {
    let (def, index) = catalog.index(index)?;
    let mut by_column = Vec::with_capacity(assignments.size_hint().0);
    for (name, value) in assignments {
        by_column.push((def.place_of(name)?, value));
    }
    let mut assignments = in_column_order(def, by_column)?;
    let mut table = state.lock_for_write(def)?;
    let mut lookup = KeyLookup::new(&mut table.reader, index, key)?;
    update_each(&mut table, |table| lookup.next(table), &mut assignments, |_, _, _| Ok(()))
}

/// Runs the statement `update_where`, which evaluates its assignments for each row that passes.
pub(crate) fn update_where<'a>(
    catalog: &Catalog,
    state: &mut ConnectionState,
    query: &Query,
    assignments: impl Iterator<Item = &'a str>,
) -> Result<Updated> {
    let (prepared, assignments) = query.prepare_update(catalog, assignments)?;
    let assignments = in_column_order(prepared.table, assignments)?;
    let mut table = state.lock_for_write(prepared.table)?;
    let mut scan = QueryScan::new(&mut table.reader, prepared.for_change(), Demand::All)?;
    let evaluate = |rows: RowReader<'_>, row: &mut StoredRow, values: &mut Assignments<Value>| {
        values.clear();
        for (column, expression) in &assignments {
            rows.decode(row, expression.columns())?;
            values.push((*column, expression.evaluate(&row.values)?.into_owned()));
        }
        Ok(())
    };
    update_each(&mut table, |table| scan.next(table, Direction::Forward), &mut Vec::new(), evaluate)
}

/// Runs the statement `upsert`. Returns true if it inserted a row, and false if it updated one.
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
    let mut table = state.lock_for_write(def)?;
    let def = table.reader.rows.def;
    def.admit_row(&mut values)?;
    if let Some(key) = index.entries(&values)?.unique_key(index) {
        let mut scan = RowScan::of_key(&mut table.reader, index, key.into())?;
        if let Some(row) = scan.next(&mut table.reader, Direction::Forward)? {
            let mut assignments = Vec::from_iter((0..given).zip(values));
            // A row that exists keeps its id, unless it is given another.
            assignments
                .retain(|(column, value)| !(value.is_null() && def.generated == Some(*column)));
            return update_row(&mut table, row, &mut assignments).map(|_| false);
        }
    }
    insert_row(&mut table, values).map(|_| true)
}

/// Sorts the assignments by column, and fails if a column is assigned twice.
pub(super) fn in_column_order<T>(
    table: &TableDef,
    mut assignments: Assignments<T>,
) -> Result<Assignments<T>> {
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

/// Updates each row that `next` gives. `evaluate` puts that row's new values in `assignments`.
fn update_each<'a>(
    table: &mut TableWriter<'a>,
    next: impl FnMut(&mut TableReader<'a>) -> Result<Option<StoredRow>>,
    assignments: &mut Assignments<Value>,
    evaluate: impl Fn(RowReader<'a>, &mut StoredRow, &mut Assignments<Value>) -> Result<()>,
) -> Result<Updated> {
    let rows = table.reader.rows;
    let mut heap_only = 0;
    // The first version whose new key was refused, and the versions that have been deleted since.
    let mut refused = None;
    let mut deleted = RowSet::default();
    let count = for_each_target(table, next, |table, mut row| {
        let place = row.place;
        if refused.is_some() {
            deleted.insert(place.version.0);
            return delete_row(table, row);
        }
        evaluate(rows, &mut row, assignments)?;
        match update_row(table, row, assignments) {
            Err(error @ Error::DuplicateKey { .. }) => refused = Some((place, error)),
            updated => heap_only += u64::from(updated?),
        }
        Ok(())
    })?;
    if let Some((place, error)) = refused {
        if count == 1 {
            return Err(error);
        }
        mark!("unique check put off");
        delete_row(table, rows.fetch(place.root)?.ok_or_else(|| rows.undecodable(place.root))?)?;
        deleted.insert(place.version.0);
        // These are plain inserts, which check even the keys that have not changed. Another of the
        // rows may have taken such a key meanwhile.
        for version in deleted.map(RowId) {
            rows.txn.note_progress();
            let mut row = rows.read_version(version)?;
            evaluate(rows, &mut row, assignments)?;
            admit_assignments(table, assignments)?;
            let mut values = rows.decode_all(row)?;
            assignments.iter().for_each(|(column, value)| values[*column] = value.clone());
            insert_row(table, values)?;
            table.row_writer.count_update(false);
        }
    }
    Ok(Updated { rows: count, heap_only })
}

/// Replaces `row` with a new version that has the `assignments`, and returns whether the update was
/// heap-only. After a duplicate key, the old version is restored (rule 7 in `table`).
pub(super) fn update_row(
    table: &mut TableWriter<'_>,
    mut row: StoredRow,
    assignments: &mut [(usize, Value)],
) -> Result<bool> {
    let TableReader { rows, footprint, .. } = table.reader;
    let def = rows.def;
    let old = row.place.version;
    // Check the new values and find the touched indexes, before anything is changed.
    def.require_indexes_ready()?;
    rows.load_spilled_image(&mut row)?;
    admit_assignments(table, assignments)?;
    footprint.yield_before_changing(rows, &mut row)?;
    let changes = indexed_changes(rows, &mut row, assignments)?;
    let touched = match changes.is_empty() {
        true => TouchedIndexes::new(),
        false => compare_entries(&mut table.reader, &mut row, changes)?,
    };
    let new_keys = touched.iter().map(|(place, new)| (&def.indexes[*place], &new.entries));
    footprint.yield_before_adding(new_keys)?;

    // Build the new image from the old fields, so that unassigned values are not even decoded.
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
    let had_changed = table.row_writer.begin_change()?;
    let encoded = table.row_writer.encode(&mut fields, rows.txn.id())?;
    drop(fields);

    let may_be_heap_only = table.reader.indexes.tables.config.heap_only_updates
        && touched.iter().all(|(_, new)| new.is_unchanged);
    let is_heap_only = if may_be_heap_only {
        table.row_writer.replace_in_page(row.place, &encoded.image)?
    } else {
        table.row_writer.delete(row.place).map(|()| false)?
    };
    if is_heap_only {
        mark!("heap-only update");
    } else {
        let new_entries = entries_for_every_index(&mut table.reader, &mut row, touched)?;
        let outcome = insert_version(table, &encoded, &row.values, &new_entries, Cause::Update);
        if let Err(Error::DuplicateKey { .. }) = outcome {
            table.row_writer.undelete(old)?;
            table.row_writer.take_back_change(had_changed);
        }
        outcome?;
    }
    footprint.note_changed_row(row.place.root);
    table.row_writer.count_update(is_heap_only);
    table.row_writer.delete_large_values(&replaced_large_values).map(|()| is_heap_only)
}

#[inline]
fn admit_assignments(table: &TableWriter<'_>, assignments: &mut [(usize, Value)]) -> Result<()> {
    let def = table.reader.rows.def;
    for (column, value) in assignments {
        def.admit(*column, value)?;
        if def.generated == Some(*column) {
            table.take_id(value)?;
        }
    }
    Ok(())
}

/// Returns the assignments that change a column which some index reads. It compares decoded values,
/// so it does not matter whether the old one is compressed or out of line.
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

/// Applies `changes` to `row.values`, and returns the touched indexes, each with its new entries
/// and whether those are the same as before.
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
        // A hash index may find the entry unchanged because the new key has the same code as the
        // old. The new key must still go into the write set, to conflict with a transaction that
        // has looked for it and found nothing.
        if is_unchanged && index.index.kind == IndexKind::Hash {
            table.footprint.note_new_entries(index, &entries);
        }
        touched.push((place, NewEntries { entries, is_unchanged }));
    }
    Ok(touched)
}

/// Returns new entries for all the table's indexes, computing those of the untouched ones. An
/// update that is not heap-only needs them, since its new version has a new root.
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
