//! Inserting many rows in one statement.
//!
//! Rows are collected into small batches. The rows of a batch go into the heap together, sharing a
//! page latch and a log record. Meanwhile the index pages that their entries will need are
//! prefetched into the processor's cache.

use latchwork_facade::mark;
use latchwork_storage::codec::Put;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;

use super::catalog::Catalog;
use super::entries::IndexEntries;
use super::field::put_image;
use super::indexes::IndexHandle;
use super::insert::{Cause, add_entries, insert_row};
use super::row_writer::fields_of_values;
use super::state::{ConnectionState, TableWriter};
use crate::value::Value;

/// The most rows in a batch. With more, the index pages prefetched for the first rows would be
/// pushed out of the processor's cache before they were used.
const MAX_ROWS: usize = 16;

/// Runs the statement `insert_all`. An error drops the batch, with any rows not yet stored.
#[inline]
pub(crate) fn insert_all(
    catalog: &Catalog,
    state: &mut ConnectionState,
    table: &str,
    rows: &mut dyn Iterator<Item = Vec<Value>>,
) -> Result<()> {
    let mut batch = std::mem::take(&mut state.batch);
    let mut table = state.lock_for_write(catalog.table(table)?)?;
    for (count, values) in rows.enumerate() {
        if count > 0 {
            table.row_writer.txn.note_progress();
        }
        batch.add(&mut table, values)?;
    }
    batch.store(&mut table)?;
    state.batch = batch;
    Ok(())
}

/// Rows that have been checked and encoded, but not yet stored.
#[derive(Default)]
pub(super) struct Batch {
    count: usize,
    /// The rows' images end to end, each preceded by its length.
    images: Vec<u8>,
    /// The first row's entries for each index in turn, then the second row's, and so on.
    entries: Vec<IndexEntries>,
    /// The rows' values. They are kept only if the table has a unique index, so that a
    /// duplicate-key error can show the key.
    values: Vec<Vec<Value>>,
    /// The row ids that the heap assigns while the batch is stored.
    roots: Vec<RowId>,
}

impl Batch {
    /// Adds a row, and stores the batch if that fills it. A row too large for a page is inserted by
    /// itself, after the rows before it.
    #[inline]
    fn add(&mut self, table: &mut TableWriter<'_>, mut values: Vec<Value>) -> Result<()> {
        let def = table.reader.rows.def;
        table.complete_row(&mut values)?;
        let fields = fields_of_values(&values);
        if !table.row_writer.fits_as_it_is(&fields) {
            drop(fields);
            return self.store(table).and_then(|()| insert_row(table, values).map(drop));
        }
        for index in &def.indexes {
            self.entries.push(table.reader.indexes.prepare_entries(index, &values)?);
        }
        self.images.put_sized(|out| put_image(&fields, out));
        drop(fields);
        if def.indexes.iter().any(|index| index.index.is_unique) {
            self.values.push(values);
        }
        self.count += 1;
        if self.count < MAX_ROWS { Ok(()) } else { self.store(table) }
    }

    /// Writes the rows to the heap, then their entries to one index at a time, and empties the
    /// batch.
    fn store(&mut self, table: &mut TableWriter<'_>) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        mark!("batch stored");
        let TableWriter { reader, row_writer } = table;
        let indexes = &reader.rows.def.indexes;
        reader.footprint.yield_before_adding(indexes.iter().cycle().zip(&self.entries))?;
        row_writer.begin_change()?;
        row_writer.insert_all(&self.images, &mut self.roots)?;
        reader.footprint.note_new_rows();
        for (place, index) in indexes.iter().enumerate() {
            let entries = self.entries.iter().skip(place).step_by(indexes.len());
            if let IndexHandle::Hash(hash, _) = reader.indexes.get(index)? {
                // Let one update of the metapage's entry count cover the whole batch.
                hash.combine_next_counts(
                    entries.clone().filter(|it| it.iter().next().is_some()).count(),
                );
            }
            for (row, (&root, entries)) in self.roots.iter().zip(entries).enumerate() {
                let values = self.values.get(row).map_or(&[][..], Vec::as_slice);
                reader.footprint.note_new_entries(index, entries);
                add_entries(reader, index, entries, root, values, false, Cause::Insert)?;
            }
        }
        self.clear();
        Ok(())
    }

    fn clear(&mut self) {
        self.count = 0;
        self.images.clear();
        self.entries.clear();
        self.values.clear();
        self.roots.clear();
    }
}
