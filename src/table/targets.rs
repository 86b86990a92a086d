//! Visiting the rows that an update or a delete is to change.

use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};

use super::row::StoredRow;
use super::state::{TableReader, TableWriter};

/// Calls `change` for each row that `next` gives, and returns how many there were.
///
/// It finds all the rows before it changes any. Otherwise an update could meet the new version of a
/// row further on in its scan, and change it again (the Halloween problem).
pub(super) fn for_each_target<'a>(
    table: &mut TableWriter<'a>,
    mut next: impl FnMut(&mut TableReader<'a>) -> Result<Option<StoredRow>>,
    mut change: impl FnMut(&mut TableWriter<'a>, StoredRow) -> Result<()>,
) -> Result<u64> {
    // Most statements have one target, which is kept so that it need not be fetched again.
    let Some(first) = next(&mut table.reader)? else { return Ok(0) };
    let mut others = RowSet::default();
    while let Some(row) = next(&mut table.reader)? {
        others.insert(row.place.root.0);
    }
    change(table, first)?;
    let rows = table.reader.rows;
    let mut count = 1;
    for root in others.map(RowId) {
        let row = rows.fetch(root)?.ok_or_else(|| rows.undecodable(root))?;
        rows.txn.note_progress();
        change(table, row)?;
        count += 1;
    }
    Ok(count)
}
