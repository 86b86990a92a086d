//! Filling new files from a table's rows: building an index, and copying a table to compact it. The
//! caller has locked the table against other writers.

use latchwork_facade::sync::random_u64;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{self, BTreeEntry, BuildOptions, Direction, Span};
use latchwork_storage::index::hash::{HashIndex, HashShape};
use latchwork_storage::txn::Xid;

use super::Tables;
use super::catalog::{IndexDef, TableDef};
use super::definition::IndexKind;
use super::entries::IndexEntries;
use super::indexes::IndexHandle;
use super::insert::{Cause, add_entries};
use super::row::StoredRow;
use super::row_writer::fields_of_values;
use super::scan::RowScan;
use super::state::{ConnectionState, TableReader, TableWriter};

/// Copies the visible rows of `from` into the heaps of `to`, which has all or some of its columns.
///
/// The copies are written frozen, with no creating transaction, and so are visible to every
/// snapshot. That is safe because a snapshot knows of the new files only if it sees this
/// transaction's commit.
pub(super) fn copy_rows(state: &mut ConnectionState, from: &TableDef, to: &TableDef) -> Result<()> {
    if from.generated.is_some() {
        let old = state.reader(from)?.rows;
        let last_id = old.heaps.rows.last_id(old.session)?;
        state.reader(to)?.rows.skip_ids_through(last_id)?;
    }
    let columns = to.columns.iter().map(|(name, _)| from.place_of(name));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let mut scan = RowScan::everything(state.reader(from)?.rows)?;
    while let Some(row) = scan.next(&mut state.reader(from)?, Direction::Forward)? {
        let mut values = state.reader(from)?.rows.decode_all(row)?;
        let values = Vec::from_iter(columns.iter().map(|&at| std::mem::take(&mut values[at])));
        let mut row_writer = state.writer(to)?.row_writer;
        row_writer.begin_change()?;
        let encoded = row_writer.encode(&mut fields_of_values(&values), Xid::NONE)?;
        row_writer.insert(&encoded.image, Xid::NONE)?;
    }
    Ok(())
}

/// Creates the index's file, with entries for the latest version of each row (rule 4 in `table`).
pub(super) fn build_index(table: &mut TableWriter<'_>, index: &IndexDef) -> Result<()> {
    // Tells waiters that this transaction is making progress, which restarts their lock timeouts.
    let _building = table.row_writer.txn.begin_building();
    if index.index.kind == IndexKind::Hash {
        build_hash(table, index)
    } else {
        build_tree(&mut table.reader, index)
    }
}

/// Returns the scan's next row, with the entries that `index` should hold for it.
fn next_with_entries(
    table: &mut TableReader<'_>,
    scan: &mut RowScan<'_>,
    index: &IndexDef,
) -> Result<Option<(StoredRow, IndexEntries)>> {
    let Some(mut row) = scan.next(table, Direction::Forward)? else { return Ok(None) };
    table.rows.decode(&mut row, &index.columns)?;
    index.entries(&row.values).map(|entries| Some((row, entries)))
}

/// Builds a hash index by inserting its entries one by one, which also finds duplicate keys.
fn build_hash(table: &mut TableWriter<'_>, index: &IndexDef) -> Result<()> {
    let TableWriter { reader, row_writer } = table;
    let Tables { engine, config, .. } = reader.indexes.tables;
    let shape = config.hash_shape.clone();
    let shape = shape.unwrap_or_else(|| HashShape::new(index.index.fillfactor, random_u64()));
    HashIndex::create(&engine.pool, index.file, &shape)?;
    let mut scan = RowScan::everything(reader.rows)?;
    while let Some((row, entries)) = next_with_entries(reader, &mut scan, index)? {
        row_writer.begin_change()?;
        add_entries(reader, index, &entries, row.place.root, &row.values, false, Cause::Insert)?;
    }
    Ok(())
}

/// Builds a B-tree or an inverted index by sorting the entries and writing the tree bottom up. A
/// unique index is checked for duplicate keys afterwards.
fn build_tree(table: &mut TableReader<'_>, index: &IndexDef) -> Result<()> {
    let Tables { engine, config, .. } = table.indexes.tables;
    let mut scan = RowScan::everything(table.rows)?;
    let options = BuildOptions {
        fillfactor: index.index.fillfactor,
        items_per_node: config.items_per_node,
        sort_bytes: config.sort_bytes,
        ..BuildOptions::default()
    };
    let mut ready = Vec::new();
    let mut next = || {
        while ready.is_empty() {
            let Some((row, entries)) = next_with_entries(table, &mut scan, index)? else { break };
            let entry = |key: ShortBytes, payload| {
                BTreeEntry::new(key.into_vec(), row.place.root.0, payload)
            };
            match entries {
                IndexEntries::None => {}
                IndexEntries::Key { key, payload, .. } => ready.push(entry(key, payload)),
                IndexEntries::Elements(keys) => {
                    ready.extend(keys.into_iter().map(|key| entry(key, Vec::new())))
                }
            }
        }
        Ok(ready.pop())
    };
    let entries = std::iter::from_fn(|| next().transpose());
    btree::build(&engine.pool, index.file, &options, entries, &|| engine.before_write())
        .map_err(|error| index.name_in_limit_error(error))?;
    if !index.index.is_unique {
        return Ok(());
    }
    let duplicate = find_duplicate(table, index)?;
    duplicate.map_or(Ok(()), |row| Err(index.duplicate(&row.values)))
}

/// Returns a row that has the same key as an earlier one, if any does. The tree must be freshly
/// built, with an entry for each visible row and no others.
fn find_duplicate(table: &mut TableReader<'_>, index: &IndexDef) -> Result<Option<StoredRow>> {
    let rows = table.rows;
    let mut span = Span::new(&[], None);
    let mut last_key = ShortBytes::new();
    let mut run = 0;
    let mut has_more = true;
    while has_more {
        let IndexHandle::Tree(tree) = table.indexes.get(index)? else {
            unreachable!("it was built as a tree");
        };
        let mut second_of_their_key = Vec::new();
        has_more = tree.read_leaf(&mut span, Direction::Forward, &mut |item, row| {
            let key = item.key();
            run = if key == last_key { run + 1 } else { 1 };
            second_of_their_key.extend((run == 2).then_some(RowId(row)));
            last_key = key;
        })?;
        // Equal keys are not duplicates if they contain a null, so recompute the key from the row.
        for root in second_of_their_key {
            let mut row = rows.fetch(root)?.ok_or_else(|| rows.undecodable(root))?;
            rows.decode(&mut row, &index.columns)?;
            if index.entries(&row.values)?.unique_key(index).is_some() {
                return Ok(Some(row));
            }
        }
    }
    Ok(None)
}
