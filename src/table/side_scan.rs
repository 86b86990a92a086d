//! Scans the table beside a query whose index keeps giving rows that the filter rejects.
//!
//! The rows that pass may be common, and yet come last in the index. A caller that wants only a few
//! would then get them far sooner from a scan, and no estimate can tell. So during a long run of
//! rejected rows, the query also tests a few rows of the table for each, and returns those that pass.
//!
//! Only the index's end ends the query. So the read set gains just the rows that the scan returns.

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::Direction;

use super::row::StoredRow;
use super::scan::RowScan;
use super::state::TableReader;
use crate::expr::Expr;

/// The scan tests this many rows for each that the index has wasted, which takes about as long.
const ROWS_PER_REJECTION: usize = 3;

#[derive(Default)]
pub(super) struct SideScan<'c> {
    /// It covers half of the table. Beyond that the index is no slower than it, by much.
    scan: Option<Box<RowScan<'c>>>,
    /// The rows that the query has returned, from either source.
    returned: RowSet,
    /// How many rows in a row from the index have been rejected.
    rejected: usize,
    /// How many rows the scan may test before the index has its next turn.
    allowance: usize,
}

impl SideScan<'_> {
    /// Notes a row from the index, and returns whether the query should return it.
    #[inline]
    pub(super) fn admits(&mut self, table: &TableReader<'_>, root: RowId, passes: bool) -> bool {
        if !passes {
            self.rejected += 1;
            if self.rejected > table.indexes.tables.config.rejections_before_scan {
                self.allowance += ROWS_PER_REJECTION;
            }
            return false;
        }
        self.rejected = 0;
        self.is_new(root)
    }

    #[inline]
    fn is_new(&mut self, root: RowId) -> bool {
        let is_new = !self.returned.contains(root.0);
        self.returned.insert(root.0);
        is_new
    }

    /// Uses up the scan's allowance, unless it finds a row to return first.
    #[inline]
    pub(super) fn next(
        &mut self,
        table: &mut TableReader<'_>,
        row_test: &Expr,
    ) -> Result<Option<StoredRow>> {
        while let Some(left) = self.allowance.checked_sub(1) {
            self.allowance = left;
            let scan = match &mut self.scan {
                Some(scan) => scan,
                None => self.scan.insert(Box::new(RowScan::first_half(table.rows)?)),
            };
            let Some(mut row) = scan.next(table, Direction::Forward)? else { continue };
            table.rows.decode(&mut row, row_test.columns())?;
            // The index may rule this row out, and the query must then not fail because of it.
            if matches!(row_test.is_true(&row.values), Ok(true)) && self.is_new(row.place.root) {
                mark!("row found beside the index");
                table.footprint.note_row_read(row.place.root);
                return Ok(Some(row));
            }
        }
        Ok(None)
    }
}
