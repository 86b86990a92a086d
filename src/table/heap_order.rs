//! Fetches the many rows of a large query a page at a time, in the heap's order.
//!
//! An index gives rows in the order of their keys, which may visit each heap page once for every
//! row in it. For much of a table, that is many times slower than a scan. A query promises no order,
//! so it collects a *batch* of roots from the index, sorts them, and visits each page once.
//!
//! A caller may want only the first few rows, and should not pay for the rest. So a query starts in
//! the index's order, and each batch is a fixed multiple of the rows found before it.

use std::ops::Range;

use latchwork_facade::mark;
use latchwork_storage::error::Result;
use latchwork_storage::heap::{RowId, RowLocation};
use latchwork_storage::index::btree::Direction;

use super::config::TableConfig;
use super::state::TableReader;

/// Each batch is this many times the rows before it, if the caller may stop at any row.
const BATCH_GROWTH: usize = 8;
/// The most roots in a batch, which then takes 8 MiB.
const MAX_BATCH: usize = 1 << 20;

/// How many of a query's rows the caller will take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Demand {
    All,
    Unknown,
}

pub(super) struct HeapOrder {
    demand: Demand,
    /// How many visible rows the query has fetched, in either order.
    fetched: usize,
    /// How many it fetches in the index's order.
    in_index_order: usize,
    /// The sorted batch, and the part of it that is still to be fetched.
    roots: Vec<RowId>,
    unfetched: Range<usize>,
    /// The end of the run of consecutive pages that the batch is being read from.
    run_end: u32,
}

impl HeapOrder {
    pub(super) fn new(config: &TableConfig, demand: Demand) -> Self {
        let in_index_order = match demand {
            Demand::All => config.rows_in_index_order.div_ceil(BATCH_GROWTH),
            Demand::Unknown => config.rows_in_index_order,
        };
        Self { demand, fetched: 0, in_index_order, roots: Vec::new(), unfetched: 0..0, run_end: 0 }
    }

    /// Counts a visible row that was fetched in the index's order.
    pub(super) fn count_row(&mut self) {
        self.fetched += 1;
    }

    /// Sets a row that was read from its entry against one that was fetched, so that a query keeps
    /// to the index for as long as that spares it most visits to the heap.
    pub(super) fn count_spared_fetch(&mut self) {
        self.fetched = self.fetched.saturating_sub(1);
    }

    /// Whether the query has found enough rows to go on in batches.
    pub(super) fn is_due(&self) -> bool {
        self.fetched >= self.in_index_order
    }

    /// Returns how many roots the next batch should have, or `None` if this one is not finished.
    pub(super) fn wanted(&self) -> Option<usize> {
        self.unfetched.is_empty().then(|| match self.demand {
            Demand::All => MAX_BATCH,
            Demand::Unknown => self.fetched.saturating_mul(BATCH_GROWTH).clamp(1, MAX_BATCH),
        })
    }

    pub(super) fn start_batch(&mut self, mut roots: Vec<RowId>) {
        roots.sort_unstable();
        self.unfetched = 0..roots.len();
        self.roots = roots;
        self.run_end = 0;
    }

    /// Fetches the batch's rows in its first or last page, passes the visible ones to `take`, and
    /// adds them to the read set. Returns false if the batch is finished.
    pub(super) fn read_page(
        &mut self,
        table: &TableReader<'_>,
        direction: Direction,
        mut take: impl FnMut(RowLocation, &[u8]),
    ) -> Result<bool> {
        let rest = &self.roots[self.unfetched.clone()];
        let mut pages = rest.chunk_by(|left, right| left.page() == right.page());
        let is_forward = direction == Direction::Forward;
        let Some(roots) = (if is_forward { pages.next() } else { pages.next_back() }) else {
            return Ok(false);
        };
        mark!("rows fetched in the heap's order");
        let rows = table.rows;
        let heap = &rows.heaps.rows;
        if is_forward {
            self.unfetched.start += roots.len();
            let page = roots[0].page().0;
            if page >= self.run_end {
                let run =
                    pages.zip(page..u32::MAX).take_while(|(it, last)| it[0].page().0 == last + 1);
                self.run_end = page.saturating_add(1 + run.count() as u32);
            }
            rows.session.read_ahead(heap.page_of(roots[0]), self.run_end - page);
        } else {
            self.unfetched.end -= roots.len();
        }
        rows.txn.note_progress();
        let mut visible = Vec::with_capacity(roots.len());
        heap.fetch_in_page(rows.session, rows.txn, roots, |place, image| {
            visible.push(place.root);
            take(place, image);
        })?;
        self.fetched += visible.len();
        table.footprint.note_rows_read(&visible);
        Ok(true)
    }
}
