//! Inserting many rows in one statement. A few at a time go into the heap under one latch and in one
//! record, while the pages for their entries come into the cache.

use latchwork_facade::mark;

use super::entries::Entries;
use super::field::{Field, FieldList, put_image};
use super::open::{IndexIo, TableIo};
use super::worker::Worker;
use crate::codec::Put;
use crate::error::Result;
use crate::heap::RowId;
use crate::value::Value;

/// More would push the first rows' pages out of the cache again.
const MOST_ROWS: usize = 16;

/// Rows that are ready to be stored. A connection keeps one, for its memory.
#[derive(Default)]
pub(super) struct Batch {
    count: usize,
    /// Each after its length.
    images: Vec<u8>,
    /// By row, and then by index.
    entries: Vec<Entries>,
    /// Only if there is a unique index, whose refusal shows the key.
    values: Vec<Vec<Value>>,
    roots: Vec<RowId>,
}

impl Batch {
    fn clear(&mut self) {
        self.count = 0;
        self.images.clear();
        self.entries.clear();
        self.values.clear();
        self.roots.clear();
    }
}

impl Worker {
    #[inline]
    pub(crate) fn insert_all(
        &mut self,
        table: &str,
        rows: &mut dyn Iterator<Item = Vec<Value>>,
    ) -> Result<()> {
        self.failing_on_panic(|worker| {
            let mut batch = std::mem::take(&mut worker.batch);
            let (catalog, claimant) = worker.parts();
            let table = &mut claimant.claim(catalog.table(table)?)?;
            for (count, values) in rows.enumerate() {
                if count > 0 {
                    table.txn.note_progress();
                }
                table.add_to(&mut batch, values)?;
            }
            table.store(&mut batch)?;
            worker.batch = batch;
            Ok(())
        })
    }
}

impl TableIo<'_> {
    #[inline]
    fn add_to(&mut self, batch: &mut Batch, mut values: Vec<Value>) -> Result<()> {
        let def = self.def;
        def.admit_row(&mut values)?;
        let mut fields = FieldList::new();
        values.iter().for_each(|value| fields.push(Field::of(value)));
        if !self.fits_as_it_is(&fields) {
            drop(fields);
            return self.store(batch).and_then(|()| self.insert(values));
        }
        for index in &def.indexes {
            batch.entries.push(self.entries_for(index, &values)?);
        }
        batch.images.put_sized(|out| put_image(&fields, out));
        drop(fields);
        if def.indexes.iter().any(|index| index.index.is_unique) {
            batch.values.push(values);
        }
        batch.count += 1;
        if batch.count < MOST_ROWS { Ok(()) } else { self.store(batch) }
    }

    fn store(&mut self, batch: &mut Batch) -> Result<()> {
        if batch.count == 0 {
            return Ok(());
        }
        mark!("batch stored");
        let indexes = &self.def.indexes;
        let xid = self.txn.id();
        self.give_way(None, indexes.iter().cycle().zip(&batch.entries))?;
        self.begin_change()?;
        self.open.rows.insert_all(self.session, self.txn, xid, &batch.images, &mut batch.roots)?;
        self.note_new_rows();
        for (place, index) in indexes.iter().enumerate() {
            let entries = batch.entries.iter().skip(place).step_by(indexes.len());
            if let IndexIo::Hash(connection, _) = self.open.indexes.get(self.tables, index)? {
                connection.count_together(
                    entries.clone().filter(|it| it.iter().next().is_some()).count(),
                );
            }
            for (row, (&root, entries)) in batch.roots.iter().zip(entries).enumerate() {
                let values = batch.values.get(row).map_or(&[][..], Vec::as_slice);
                self.note_new_entries(index, entries);
                self.add_entries(index, entries, (root, values), false)?;
            }
        }
        batch.clear();
        Ok(())
    }
}
