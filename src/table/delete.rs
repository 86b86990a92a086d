//! Deleting rows. Only the heaps change: a deleted row's index entries stay until vacuum or
//! `cleanup` removes them.

use latchwork_storage::error::Result;
use latchwork_storage::index::btree::Direction;

use super::catalog::Catalog;
use super::field::Field;
use super::heap_order::Demand;
use super::key_lookup::KeyLookup;
use super::query::Query;
use super::query_scan::QueryScan;
use super::row::StoredRow;
use super::state::{ConnectionState, TableWriter};
use super::targets::for_each_target;
use crate::value::Value;

/// Runs the statement `delete`, and returns how many rows had the key.
pub(crate) fn delete(
    catalog: &Catalog,
    state: &mut ConnectionState,
    index: &str,
    key: Vec<Value>,
) -> Result<u64> {
    let (table, index) = catalog.index(index)?;
    let mut table = state.lock_for_write(table)?;
    let mut lookup = KeyLookup::new(&mut table.reader, index, key)?;
    for_each_target(&mut table, |table| lookup.next(table), delete_row)
}

/// Runs the statement `delete_where`, and returns how many rows passed the filter.
pub(crate) fn delete_where(
    catalog: &Catalog,
    state: &mut ConnectionState,
    query: &Query,
) -> Result<u64> {
    let prepared = query.prepare(catalog)?.for_change();
    let mut table = state.lock_for_write(prepared.table)?;
    let mut scan = QueryScan::new(&mut table.reader, prepared, Demand::All)?;
    for_each_target(&mut table, |table| scan.next(table, Direction::Forward), delete_row)
}

/// Marks the row's version as deleted, and with it any values that it stores out of line.
pub(super) fn delete_row(table: &mut TableWriter<'_>, mut row: StoredRow) -> Result<()> {
    let rows = table.reader.rows;
    rows.load_spilled_image(&mut row)?;
    table.reader.footprint.yield_before_changing(rows, &mut row)?;
    let fields = rows.fields_of(&row.image, row.place.version)?;
    let large_values = Vec::from_iter(fields.iter().filter_map(Field::pointer).chain(row.spill));
    table.row_writer.begin_change()?;
    table.row_writer.delete(row.place)?;
    table.reader.footprint.note_changed_row(row.place.root);
    table.row_writer.delete_large_values(&large_values)
}
