//! Finds the rows that have one complete key.
//!
//! An index usually has only an entry or two for a key, and this fast path reads those without the
//! queues of a [`RowScan`]. It falls back on a scan if there are more.

use smallvec::SmallVec;

use super::catalog::IndexDef;
use super::definition::IndexKind;
use super::indexes::IndexHandle;
use super::row::{RowReader, StoredRow};
use super::scan::{RowScan, read_row};
use super::state::TableReader;
use crate::value::Value;
use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::{Direction, Span};

/// The most entries that the fast path handles.
const MAX_FAST_PATH_ENTRIES: usize = 4;

/// A cursor over the visible rows that have one key.
pub(crate) struct KeyLookup<'c> {
    index: &'c IndexDef,
    key: ShortBytes,
    /// The roots that the fast path has yet to fetch, reversed so that `pop` gives the next.
    few: SmallVec<[RowId; MAX_FAST_PATH_ENTRIES]>,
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
        let mut lookup =
            Self { index, key: index.whole_key(key)?, few: SmallVec::new(), many: None };
        // Only a scan cleans up dead entries, so leave to it any run long enough for that.
        let max_few =
            MAX_FAST_PATH_ENTRIES.min(table.indexes.tables.config.dead_run.saturating_sub(1));
        let mut count = 0;
        let mut take = |root| {
            count += 1;
            if count <= max_few {
                lookup.few.push(RowId(root));
            }
        };
        let has_more = match table.indexes.get(index)? {
            IndexHandle::Hash(hash, _) => {
                hash.lookup(hash.index.code_of(&lookup.key), &mut |row| take(row.0))?;
                false
            }
            IndexHandle::Tree(tree) => {
                let mut span = Span::of_key(&lookup.key);
                tree.read_leaf(&mut span, Direction::Forward, &mut |_, row| take(row))?
            }
        };
        if has_more || count > max_few {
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
        while let Some(root) = self.few.pop() {
            let mut found = read_row(table, root)?;
            if let Some(row) = &mut found
                && (self.index.index.kind != IndexKind::Hash
                    || has_key(table.rows, row, self.index, &self.key)?)
            {
                return Ok(found);
            }
        }
        Ok(None)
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
