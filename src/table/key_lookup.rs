//! Finds the rows that have one complete key.
//!
//! An index usually has only an entry or two for a key, and this fast path reads those without the
//! queues of a [`RowScan`]. It falls back on a scan if there are more.

use smallvec::SmallVec;

use super::catalog::IndexDef;
use super::cleanup::{DeadRun, Stretch};
use super::definition::IndexKind;
use super::indexes::IndexHandle;
use super::row::{RowReader, StoredRow};
use super::scan::{RowScan, read_row};
use super::state::TableReader;
use crate::value::Value;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, ScanOptions, Span};

/// The most entries that the fast path handles.
const MAX_FAST_PATH_ENTRIES: usize = 4;

/// A cursor over the visible rows that have one key.
pub(crate) struct KeyLookup<'c> {
    index: &'c IndexDef,
    key: ShortBytes,
    /// The roots that the fast path has yet to fetch, reversed so that `pop` gives the next.
    few: SmallVec<[RowId; MAX_FAST_PATH_ENTRIES]>,
    passed: DeadRun,
    /// The scan that is used instead of `few`, if the fast path does not apply.
    many: Option<Box<RowScan<'c>>>,
}

impl<'c> KeyLookup<'c> {
    #[inline]
    pub(crate) fn new(
        table: &mut TableReader<'_>,
        index: &'c IndexDef,
        key: Vec<Value>,
    ) -> Result<Self> {
        let key = index.whole_key(key)?;
        let mut lookup =
            Self { index, key, few: SmallVec::new(), passed: DeadRun::default(), many: None };
        if !index.is_current() {
            lookup.many = Some(Box::new(RowScan::of_key(table, index, lookup.key.clone())?));
            return Ok(lookup);
        }
        let viewpoint = table.rows.txn.viewpoint();
        let mut count = 0;
        let mut take = |root| {
            count += 1;
            if count <= MAX_FAST_PATH_ENTRIES {
                lookup.few.push(RowId(root));
            }
        };
        let has_more = match table.indexes.get(index)? {
            IndexHandle::Hash(hash, _) => {
                let code = hash.index.code_of(&lookup.key);
                hash.lookup_some(code, viewpoint, MAX_FAST_PATH_ENTRIES, &mut |row| take(row.0))?
            }
            IndexHandle::Tree(tree) => {
                let span = &mut Span::of_key(&lookup.key);
                let options = ScanOptions { viewpoint, enough: Some(MAX_FAST_PATH_ENTRIES + 1) };
                let step = tree.step(span, Direction::Forward, options, &mut |_, row| take(row))?;
                // Only a scan cleans up after empty leaves.
                step.has_more || step.empty_leaves > 1
            }
        };
        if has_more || count > MAX_FAST_PATH_ENTRIES {
            lookup.many = Some(Box::new(RowScan::of_key(table, index, lookup.key.clone())?));
        } else {
            table.footprint.note_key_read(index, &lookup.key);
        }
        lookup.few.reverse();
        Ok(lookup)
    }

    #[inline]
    pub(crate) fn next(&mut self, table: &mut TableReader<'_>) -> Result<Option<StoredRow>> {
        if let Some(scan) = &mut self.many {
            return scan.next(table, Direction::Forward);
        }
        let mut found = None;
        while let Some(root) = self.few.pop() {
            found = read_row(table, root, &mut self.passed)?;
            if let Some(row) = &mut found
                && (self.index.index.kind != IndexKind::Hash
                    || has_key(table.rows, row, self.index, &self.key)?)
            {
                break;
            }
            found = None;
        }
        // One more entry would take the key off the fast path, which a busy row would then seldom
        // get back to.
        if self.passed.is_due(table) || self.passed.rows() == MAX_FAST_PATH_ENTRIES - 1 {
            self.passed.clean(table, self.index, Stretch::Key(&self.key), true);
        }
        Ok(found)
    }
}

/// Whether `row` has `key` in `index`. A row found through a hash index needs this recheck, since
/// the index also finds other keys with the same code.
#[inline]
pub(super) fn has_key(
    rows: RowReader<'_>,
    row: &mut StoredRow,
    index: &IndexDef,
    key: &[u8],
) -> Result<bool> {
    if let ([only], None) = (&index.keys[..], &index.predicate)
        && let Some(column) = only.as_column()
    {
        let mut own = ShortBytes::new();
        rows.decode_one(row, column)?.push_key(&mut own);
        return Ok(*own == *key);
    }
    rows.decode(row, &index.columns)?;
    Ok(index.entries(&row.values)?.iter().any(|entry| entry.0 == key))
}
