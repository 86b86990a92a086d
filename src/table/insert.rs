//! Inserting a row: into the heap first, and then into each index (rule 1 in `table`).

use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::{RowId, RowLocation};
use latchwork_storage::index::btree::{InsertHooks, Uniqueness};
use smallvec::SmallVec;

use super::catalog::{Catalog, IndexDef, TableDef};
use super::cleanup::DeadRowFinder;
use super::entries::IndexEntries;
use super::row_writer::{EncodedRow, fields_of_values, require_fit};
use super::state::{ConnectionState, TableReader, TableWriter};
use super::unique;
use super::update::in_column_order;
use crate::value::Value;

/// What one index is to store for a new version of a row.
pub(super) struct NewEntries {
    pub entries: IndexEntries,
    /// Whether the row's previous version has the same entries, so that these add no new key.
    pub is_unchanged: bool,
}

/// One entry that is about to be added to an index.
#[derive(Clone, Copy)]
pub(super) struct NewEntry<'a> {
    pub index: &'a IndexDef,
    pub key: &'a [u8],
    pub payload: &'a [u8],
    pub root: RowId,
    pub is_unchanged: bool,
    pub cause: Cause,
}

/// Why a version is being stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Insert,
    /// It replaces a version, whose deletion a duplicate key would undo.
    Update,
}

/// Runs the statement `insert`.
#[inline]
pub(crate) fn insert(
    catalog: &Catalog,
    state: &mut ConnectionState,
    table: &str,
    values: Vec<Value>,
) -> Result<()> {
    let mut table = state.lock_for_write(catalog.table(table)?)?;
    insert_row(&mut table, values).map(drop)
}

/// Runs the statement `insert_named`, given the positions of the columns, and returns the row's
/// values as the snapshot's definition has them.
pub(crate) fn insert_named(
    def: &TableDef,
    state: &mut ConnectionState,
    given: Vec<(usize, Value)>,
) -> Result<Vec<Value>> {
    let given = in_column_order(def, given)?;
    let mut table = state.lock_for_write(def)?;
    let row = table.reader.rows.def.stored.table.row_with(given);
    let mut stored = insert_row(&mut table, row)?;
    stored.truncate(def.columns.len());
    Ok(stored)
}

/// Checks, encodes and stores one row, and returns its values as stored. A duplicate key is undone,
/// and so does not abort the transaction (rule 7 in `table`).
#[inline]
pub(super) fn insert_row(
    table: &mut TableWriter<'_>,
    mut values: Vec<Value>,
) -> Result<Vec<Value>> {
    // Every check that needs no write comes first, so that a refused row changes nothing.
    let def = table.reader.rows.def;
    table.complete_row(&mut values)?;
    let mut new_entries = SmallVec::<[_; 2]>::new();
    for index in &def.indexes {
        let entries = table.reader.indexes.prepare_entries(index, &values)?;
        new_entries.push(NewEntries { entries, is_unchanged: false });
    }
    let mut fields = fields_of_values(&values);
    require_fit(def, &fields)?;
    let keys = def.indexes.iter().zip(new_entries.iter().map(|new| &new.entries));
    table.reader.footprint.yield_before_adding(keys)?;

    let had_changed = table.row_writer.begin_change()?;
    let encoded = table.row_writer.encode(&mut fields, table.row_writer.txn.id())?;
    let outcome = insert_version(table, &encoded, &values, &new_entries, Cause::Insert);
    if let Err(Error::DuplicateKey { .. }) = outcome {
        table.row_writer.take_back_change(had_changed);
    }
    drop(fields);
    outcome.map(|()| values)
}

/// Stores a version that starts a new chain, and adds its entries to each of the table's indexes.
///
/// If a unique index refuses the key, the version and its large values are deleted again. Entries
/// already added to other indexes then point to a deleted version, and are left for vacuum.
#[inline]
pub(super) fn insert_version(
    table: &mut TableWriter<'_>,
    encoded: &EncodedRow,
    values: &[Value],
    new_entries: &[NewEntries],
    cause: Cause,
) -> Result<()> {
    let TableWriter { reader, row_writer } = table;
    let indexes = &reader.rows.def.indexes;
    let root = row_writer.insert(&encoded.image, row_writer.txn.id())?;
    let outcome = indexes.iter().zip(new_entries).try_for_each(|(index, new)| {
        add_entries(reader, index, &new.entries, root, values, new.is_unchanged, cause)
    });
    if let Err(Error::DuplicateKey { .. }) = outcome {
        row_writer.delete(RowLocation { root, version: root })?;
        row_writer.delete_large_values(&encoded.large_values)?;
    }
    outcome?;
    reader.footprint.note_new_rows();
    for (index, new) in indexes.iter().zip(new_entries) {
        if !new.is_unchanged {
            reader.footprint.note_new_entries(index, &new.entries);
        }
    }
    Ok(())
}

/// Adds a row's entries to one index, checking uniqueness if the index asks for it. `values` is
/// used only to show the key in a duplicate-key error.
#[inline]
pub(super) fn add_entries(
    table: &mut TableReader<'_>,
    index: &IndexDef,
    entries: &IndexEntries,
    root: RowId,
    values: &[Value],
    is_unchanged: bool,
    cause: Cause,
) -> Result<()> {
    let is_unique = entries.unique_key(index).is_some();
    for (key, payload) in entries.iter() {
        let entry = NewEntry { index, key, payload, root, is_unchanged, cause };
        if is_unique {
            unique::add_unique_entry(table, entry, values)?;
        } else {
            add_entry(table, entry, None)?;
        }
    }
    Ok(())
}

/// Adds one entry. If `uniqueness` is given, a B-tree first checks the key as that says.
#[inline]
pub(super) fn add_entry(
    table: &mut TableReader<'_>,
    entry: NewEntry<'_>,
    uniqueness: Option<Uniqueness<'_>>,
) -> Result<()> {
    // An unchanged key suggests that the leaf holds entries for older versions. If the leaf is
    // full, the tree tries to make room by removing the dead ones before it splits.
    let finder = DeadRowFinder { rows: table.rows, includes_own_writes: false };
    let mut dead_among = |rows: &[u64]| finder.dead_among(rows);
    let dead_among = entry.is_unchanged.then_some(&mut dead_among as _);
    let hooks = InsertHooks { uniqueness, dead_among };
    table.indexes.get(entry.index)?.insert(entry.key, entry.payload, entry.root, hooks)
}
