//! What a statement adds to its transaction's read set and write set.
//!
//! A read can be spoilt in two ways: a row that it saw is changed, or a row comes to match it. So a
//! reader notes each row that it sees, and the keys that it looked for whether or not it found any. A
//! writer notes each row that it updates or deletes, and the keys that it gives a row. It need not
//! work out the keys that a row had, so a heap-only update still evaluates no index.
//!
//! | Statement | Notes |
//! |---|---|
//! | A lookup by key | The key, and the rows seen |
//! | A range or a prefix | The keys from its start to the last row that was taken, and the rows seen |
//! | A scan | The whole table |
//! | An insert | That the table has new rows, and their keys |
//! | An update or a delete | The row, and any keys that it did not have |

use std::collections::{BTreeSet, VecDeque};

use super::catalog::{Catalog, IndexDef};
use super::entries::IndexEntries;
use super::row::{RowReader, StoredRow};
use latchwork_storage::codec::RowBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, Span};
use latchwork_storage::txn::{KeyRange, KeySet, KeySpace, TableId, Txn};

/// Notes a statement's reads and writes of one table.
#[derive(Clone, Copy)]
pub(super) struct Footprint<'a> {
    pub txn: &'a Txn,
    pub table: TableId,
}

impl Footprint<'_> {
    #[inline]
    pub(super) fn note_key_read(&self, index: &IndexDef, key: &[u8]) {
        if let Some(mut reads) = self.txn.reads() {
            reads.add_key(self.table, KeySpace::Index(index.file), key);
        }
    }

    #[inline]
    pub(super) fn note_row_read(&self, root: RowId) {
        if let Some(mut reads) = self.txn.reads() {
            reads.add_key(self.table, KeySpace::Rows, &root.0.to_be_bytes());
        }
    }

    pub(super) fn note_table_read(&self) {
        if let Some(mut reads) = self.txn.reads() {
            reads.add(KeyRange::all_of(self.table, KeySpace::Whole));
        }
    }

    #[inline]
    pub(super) fn note_changed_row(&self, root: RowId) {
        self.txn.writes().add_key(self.table, KeySpace::Rows, &root.0.to_be_bytes());
    }

    #[inline]
    pub(super) fn note_new_rows(&self) {
        self.txn.writes().add_key(self.table, KeySpace::NewRows, &[]);
    }

    #[inline]
    pub(super) fn note_new_entries(&self, index: &IndexDef, entries: &IndexEntries) {
        self.add_keys(&mut self.txn.writes(), index, entries);
    }

    #[inline]
    fn add_keys(&self, set: &mut KeySet, index: &IndexDef, entries: &IndexEntries) {
        for (key, _) in entries.iter() {
            set.add_key(self.table, KeySpace::Index(index.file), key);
        }
    }

    #[inline]
    fn note_range_read(&self, part: KeySpace, from: &[u8], to: Option<&[u8]>) {
        if let Some(mut reads) = self.txn.reads().filter(|_| to.is_none_or(|to| from < to)) {
            reads.add(KeyRange::new(self.table, part, from, to));
        }
    }

    /// Before entries are added: waits for the retried transactions that have reserved any of their keys.
    #[inline]
    pub(super) fn yield_before_adding<'e>(
        &self,
        new: impl IntoIterator<Item = (&'e IndexDef, &'e IndexEntries)>,
    ) -> Result<()> {
        let Some(mut keys) = self.keys_to_yield() else { return Ok(()) };
        new.into_iter().for_each(|(index, entries)| self.add_keys(&mut keys, index, entries));
        self.txn.yield_to_reservations(self.table, &keys)
    }

    /// The same before `row` is updated or deleted, for the keys that it has now.
    #[inline]
    pub(super) fn yield_before_changing(
        &self,
        rows: RowReader<'_>,
        row: &mut StoredRow,
    ) -> Result<()> {
        let Some(mut keys) = self.keys_to_yield() else { return Ok(()) };
        for index in &rows.def.indexes {
            rows.decode(row, &index.columns)?;
            self.add_keys(&mut keys, index, &index.entries(&row.values)?);
        }
        self.txn.yield_to_reservations(self.table, &keys)
    }

    /// A set to which to add the keys of a write. `None` if there is no reservation to yield to.
    #[inline]
    fn keys_to_yield(&self) -> Option<KeySet> {
        self.txn.heeds_reservations().then(|| {
            let mut keys = KeySet::new(self.txn.limits.key_set_bytes);
            // Any write at all meets a reservation of the whole table.
            keys.add_key(self.table, KeySpace::NewRows, &[]);
            keys
        })
    }
}

/// A transaction follows a table or an index through a renaming, but not if another takes the name.
/// So it has read the names of the tables that it has read or written, and of their indexes.
#[cold]
pub(super) fn note_names(catalog: &Catalog, written: &[TableId], reads: &mut KeySet) {
    let used = reads.ranges().map(|range| range.table).chain(written.iter().copied());
    for table in BTreeSet::from_iter(used).into_iter().filter_map(|id| catalog.by_id(id)) {
        let indexes = table.indexes.iter().map(|index| index.index.name.as_str());
        for name in indexes.chain([table.name()]) {
            reads.add_key(TableId::CATALOG, KeySpace::Names, name.as_bytes());
        }
    }
}

/// The ranges of a B-tree that an iterator has yet to pass. It may be dropped at any row, and what it
/// never got to is no part of the read set.
pub(super) struct UnreadRanges {
    part: KeySpace,
    /// In order. Each is from one key up to another, or to the end.
    ranges: VecDeque<(RowBytes, Option<RowBytes>)>,
}

impl UnreadRanges {
    /// `None` if the transaction keeps no read set.
    pub(super) fn new(
        footprint: Footprint<'_>,
        index: &IndexDef,
        spans: &VecDeque<Span>,
    ) -> Option<Self> {
        footprint.txn.reads()?;
        let ranges =
            spans.iter().map(Span::keys).map(|(from, to)| (from.into(), to.map(Into::into)));
        Some(Self { part: KeySpace::Index(index.file), ranges: ranges.collect() })
    }

    /// Notes as read all that lies between one end and `key`, and that key too.
    #[inline]
    pub(super) fn read_through(
        &mut self,
        footprint: Footprint<'_>,
        key: &[u8],
        direction: Direction,
    ) {
        let part = self.part;
        let has_passed = |to: &Option<RowBytes>| to.as_ref().is_some_and(|to| **to <= *key);
        match direction {
            Direction::Forward => {
                while let Some((from, to)) = self.ranges.pop_front_if(|range| has_passed(&range.1))
                {
                    footprint.note_range_read(part, &from, to.as_deref());
                }
                if let Some((from, _)) = self.ranges.front_mut().filter(|range| *range.0 <= *key) {
                    let mut after_key = RowBytes::from_slice(key);
                    after_key.push(0);
                    footprint.note_range_read(part, from, Some(&after_key));
                    *from = after_key;
                }
            }
            Direction::Backward => {
                while let Some((from, to)) = self.ranges.pop_back_if(|range| *range.0 > *key) {
                    footprint.note_range_read(part, &from, to.as_deref());
                }
                if let Some((_, to)) = self.ranges.back_mut().filter(|range| !has_passed(&range.1))
                {
                    footprint.note_range_read(part, key, to.as_deref());
                    *to = Some(RowBytes::from_slice(key));
                }
            }
        }
    }

    pub(super) fn read_to_end(self, footprint: Footprint<'_>) {
        for (from, to) in &self.ranges {
            footprint.note_range_read(self.part, from, to.as_deref());
        }
    }
}
