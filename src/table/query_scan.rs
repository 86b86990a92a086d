//! Gives a query's rows in its order, and up to its limit.
//!
//! Reading an index in the order is quick if the rows that pass the filter come early in it, and no
//! estimate can tell whether they do. So the scan counts the rows that it rejects. Once those have
//! cost about half of what sorting would, it sorts the rest instead.

use std::collections::VecDeque;

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowSet};
use latchwork_storage::index::btree::Direction;
use latchwork_storage::page::FileId;

use super::heap_order::Demand;
use super::plan::MARGINS_SORTED;
use super::query::Prepared;
use super::row::StoredRow;
use super::scan::RowScan;
use super::sort::sorted_roots;
use super::state::TableReader;
use crate::expr::Expr;

/// A scan of the whole table tests about this many rows in the time of one fetch through an index.
const SCANNED_ROWS_PER_FETCH: u64 = 3;

/// A cursor over the rows that a read returns.
pub(crate) struct QueryScan<'c> {
    source: Source<'c>,
    /// How many more rows it may return.
    limit: Option<u64>,
}

#[expect(clippy::large_enum_variant, reason = "most reads are plain scans, which would allocate")]
enum Source<'c> {
    Scan(RowScan<'c>),
    InOrder(Box<OrderedScan<'c>>),
    /// The roots of rows that have been found, and added to the read set.
    Listed(VecDeque<RowId>),
}

/// Reads an index that has the query's order.
struct OrderedScan<'c> {
    scan: RowScan<'c>,
    index: FileId,
    query: Prepared<'c>,
    row_test: Option<Expr>,
    /// The rows that a sort would have to leave out. With no filter there will be no sort.
    returned: RowSet,
    rejected: u64,
    /// The count of rejected rows at which sorting is next considered.
    next_review: u64,
}

enum Step {
    Row(StoredRow),
    End,
    SortTheRest,
}

impl<'c> From<RowScan<'c>> for QueryScan<'c> {
    fn from(scan: RowScan<'c>) -> Self {
        Self { source: Source::Scan(scan), limit: None }
    }
}

impl<'c> QueryScan<'c> {
    pub(crate) fn new(
        table: &mut TableReader<'_>,
        query: Prepared<'c>,
        demand: Demand,
    ) -> Result<Self> {
        let limit = query.limit;
        let demand = if limit.is_some() { Demand::Unknown } else { demand };
        Ok(Self { source: Source::new(table, query, demand, limit)?, limit })
    }

    /// Starts a scan of whole rows that is likely to stop at once, but is not limited.
    pub(super) fn for_first_rows(table: &mut TableReader<'_>, query: Prepared<'c>) -> Result<Self> {
        let query = Prepared { limit: None, selected: None, ..query };
        Ok(Self { source: Source::new(table, query, Demand::Unknown, Some(1))?, limit: None })
    }

    /// Returns the next row from the end that `direction` starts at.
    #[inline]
    pub(crate) fn next(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
    ) -> Result<Option<StoredRow>> {
        match (self.limit, direction) {
            (None, _) => self.source.next(table, direction, None),
            (Some(0), _) => Ok(None),
            (Some(rows), Direction::Forward) => {
                self.limit = Some(rows - 1);
                self.source.next(table, direction, Some(rows))
            }
            // The last row within the limit is known only once all have been found.
            (Some(_), Direction::Backward) => {
                let mut roots = VecDeque::new();
                while let Some(row) = self.next(table, Direction::Forward)? {
                    roots.push_back(row.place.root);
                }
                *self = Self { source: Source::Listed(roots), limit: None };
                self.next(table, direction)
            }
        }
    }
}

impl<'c> Source<'c> {
    /// `wanted` is how many rows the caller is likely to take, if that is not all of them.
    fn new(
        table: &mut TableReader<'_>,
        query: Prepared<'c>,
        demand: Demand,
        wanted: Option<u64>,
    ) -> Result<Self> {
        if query.order.is_empty() {
            return RowScan::querying(table, query, demand).map(Self::Scan);
        }
        table.rows.txn.begin_call();
        let Some(path) = query.ordered_path(table, wanted)? else {
            mark!("rows sorted");
            return sorted_roots(table, &query, &RowSet::default(), query.limit).map(Self::Listed);
        };
        mark!("index read in a query's order");
        Ok(Self::InOrder(Box::new(OrderedScan {
            index: path.index.file,
            scan: RowScan::of_path(table, path, &query, Demand::Unknown)?,
            row_test: query.filter.clone().map(Expr::into_row_test),
            query,
            returned: RowSet::default(),
            rejected: 0,
            next_review: 1 + MARGINS_SORTED * table.indexes.tables.config.margin_rows / 2,
        })))
    }

    /// `limit` is the most rows that will be taken, counting this one.
    #[inline]
    fn next(
        &mut self,
        table: &mut TableReader<'_>,
        direction: Direction,
        limit: Option<u64>,
    ) -> Result<Option<StoredRow>> {
        match self {
            Self::Scan(scan) => scan.next(table, direction),
            Self::InOrder(ordered) => match ordered.step(table, direction)? {
                Step::Row(row) => Ok(Some(row)),
                Step::End => Ok(None),
                Step::SortTheRest => {
                    mark!("index's order given up");
                    let roots = sorted_roots(table, &ordered.query, &ordered.returned, limit)?;
                    *self = Self::Listed(roots);
                    self.next(table, direction, limit)
                }
            },
            Self::Listed(roots) => {
                let is_forward = direction == Direction::Forward;
                let root = if is_forward { roots.pop_front() } else { roots.pop_back() };
                let fetch =
                    |root| table.rows.fetch(root)?.ok_or_else(|| table.rows.undecodable(root));
                root.map(fetch).transpose()
            }
        }
    }
}

impl OrderedScan<'_> {
    fn step(&mut self, table: &mut TableReader<'_>, direction: Direction) -> Result<Step> {
        let is_descending = self.query.order[0].direction.is_descending;
        let is_forward = (direction == Direction::Forward) != is_descending;
        let direction = if is_forward { Direction::Forward } else { Direction::Backward };
        while let Some(mut row) = self.scan.next(table, direction)? {
            let Some(row_test) = &self.row_test else { return Ok(Step::Row(row)) };
            table.rows.decode(&mut row, row_test.columns())?;
            if row_test.is_true(&row.values)? {
                self.returned.insert(row.place.root.0);
                return Ok(Step::Row(row));
            }
            self.rejected += 1;
            if self.rejected == self.next_review {
                self.next_review += self.rejected.div_ceil(2);
                if self.is_sort_within(table, 2 * self.rejected)? {
                    return Ok(Step::SortTheRest);
                }
            }
        }
        Ok(Step::End)
    }

    /// Whether finding all the rows in some other way costs no more than this many fetches.
    fn is_sort_within(&self, table: &mut TableReader<'_>, fetches: u64) -> Result<bool> {
        // This same index is quicker only as a scan is, by fetching many rows in the heap's order.
        match self.query.path(table)?.filter(|path| path.index.file != self.index) {
            Some(mut path) => Ok(path.cost_within(table, fetches)?.is_some()),
            None => {
                let rows = table.rows.heaps.rows.estimate_rows(table.rows.session)?;
                Ok(rows as u64 <= fetches * SCANNED_ROWS_PER_FETCH)
            }
        }
    }
}
