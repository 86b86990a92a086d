//! Records what a statement reads and writes, in its transaction's read set and write set. A
//! serializable transaction that writes fails at commit if its read set overlaps the write set of
//! one that committed after its snapshot.
//!
//! A read can be invalidated in two ways: a row that it saw is changed, or another row comes to
//! match it (a phantom). So a reader records each row that it sees, and the keys that it looked
//! for, whether or not it found any. A writer records each row that it updates or deletes, and the
//! new keys that it gives a row. It need not compute the keys that the row had before, so a
//! heap-only update still evaluates no index.
//!
//! | Statement | Records |
//! |---|---|
//! | A lookup by key | The key, and the rows seen |
//! | A range or a prefix | The keys from its start to the last row returned, and the rows seen |
//! | A scan | The whole table |
//! | An insert | That the table has new rows, and their keys |
//! | An update or a delete | The row, and any keys that it did not have before |
//!
//! A transaction that keeps conflicting *reserves* the keys that it reads. A writer *yields* to
//! such a reservation, by waiting for it to end, before it writes any of those keys.

use std::collections::{BTreeSet, VecDeque};

use super::catalog::{Catalog, IndexDef};
use super::entries::IndexEntries;
use super::row::{RowReader, StoredRow};
use latchwork_storage::codec::RowBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, Span};
use latchwork_storage::txn::{KeyRange, KeySet, KeySpace, TableId, Txn};

/// Records a statement's reads and writes of one table. Reads are recorded only if the transaction
/// keeps a read set.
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

    /// Records a read of each of the sorted `roots`. Consecutive ones share a range.
    pub(super) fn note_rows_read(&self, roots: &[RowId]) {
        for run in roots.chunk_by(|left, right| left.0 + 1 == right.0) {
            let [from, to] = [run[0].0, run[run.len() - 1].0 + 1].map(u64::to_be_bytes);
            self.note_range_read(KeySpace::Rows, &from, Some(&to));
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

    /// Records that the table has gained rows, which conflicts with any scan of the whole table.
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

    /// Records a read of the keys from `from` up to but not including `to`, unless there are none.
    #[inline]
    fn note_range_read(&self, part: KeySpace, from: &[u8], to: Option<&[u8]>) {
        if let Some(mut reads) = self.txn.reads().filter(|_| to.is_none_or(|to| from < to)) {
            reads.add(KeyRange::new(self.table, part, from, to));
        }
    }

    /// Waits for the transactions that have reserved any key of the `new` entries. Call it before
    /// adding them, with no latch held.
    #[inline]
    pub(super) fn yield_before_adding<'e>(
        &self,
        new: impl IntoIterator<Item = (&'e IndexDef, &'e IndexEntries)>,
    ) -> Result<()> {
        let Some(mut keys) = self.keys_to_yield() else { return Ok(()) };
        new.into_iter().for_each(|(index, entries)| self.add_keys(&mut keys, index, entries));
        self.txn.yield_to_reservations(self.table, &keys)
    }

    /// Waits for the transactions that have reserved any of the keys that `row` has. Call it before
    /// updating or deleting the row, with no latch held.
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

    /// Starts the set of keys that a write must check against reservations. Returns `None` if there
    /// are no reservations, so that the caller need not compute any keys.
    #[inline]
    fn keys_to_yield(&self) -> Option<KeySet> {
        self.txn.has_reservations_ahead().then(|| {
            let mut keys = KeySet::new(self.txn.limits.key_set_bytes);
            // This key makes even a write with no index keys overlap a reservation of the whole
            // table.
            keys.add_key(self.table, KeySpace::NewRows, &[]);
            keys
        })
    }
}

/// Adds to `reads` the names of the tables that the transaction has read or written, and the names
/// of their indexes. It is called at commit, if any definition has changed.
///
/// The transaction can still commit if one of these was merely renamed, but conflicts if another
/// table or index has taken the name.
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

/// The key ranges of a B-tree that a scan has yet to pass.
///
/// A scan may be dropped at any row, and the keys that it never reached should cause no conflict.
/// So ranges move from here to the read set only as the scan advances.
pub(super) struct UnreadRanges {
    part: KeySpace,
    /// Half-open ranges, in key order. One with no upper bound runs to the end of the index.
    ranges: VecDeque<(RowBytes, Option<RowBytes>)>,
}

impl UnreadRanges {
    /// Starts with all of `spans` unread. Returns `None` if the transaction keeps no read set.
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

    /// Records as read every key from the end at which the scan started, up to and including `key`.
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
                    // Appending a zero gives the smallest byte string that sorts after `key`.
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

    /// Records all the remaining ranges as read, for a scan that has run out of rows.
    pub(super) fn read_to_end(self, footprint: Footprint<'_>) {
        for (from, to) in &self.ranges {
            footprint.note_range_read(self.part, from, to.as_deref());
        }
    }
}
