//! Chooses among the indexes that can serve a query, by estimates of what each would cost.
//!
//! No statistics are kept. Each estimate comes from the index itself, by a descent to the keys that
//! the query wants. Costs are in *rows*: the unit is fetching one row and testing it.
//!
//! Estimating a bad path must not cost more than running a good one. So each path starts with the
//! least that it could cost, and only the path that looks cheapest is examined further, within a
//! budget of a few times its cost so far. The first to be cheapest with a complete estimate wins.
//!
//! Estimates add nothing to the read set. They decide how the rows are found, and not which.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use latchwork_facade::mark;
use latchwork_storage::error::Result;

use super::catalog::IndexDef;
use super::indexes::IndexHandle;
use super::inverted::{ENTRIES_PER_ROW, ElementSearch};
use super::state::TableReader;
use crate::expr::plan::Access;

/// The cost of one search of an index, apart from the rows that it finds.
const SEARCH_ROWS: u64 = 2;
/// A path's next budget is this many times its cost so far, and at least `MIN_BUDGET`.
const BUDGET_GROWTH: u64 = 4;
const MIN_BUDGET: u64 = 64;

/// An index, and what a query would read from it.
pub(super) struct IndexPath<'c> {
    pub index: &'c IndexDef,
    pub search: IndexSearch,
    /// The cost of the searches alone.
    least_cost: u64,
}

/// An [`Access`] that is ready to run.
pub(super) enum IndexSearch {
    Ranges(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    Keys(Vec<Vec<u8>>),
    Elements(ElementSearch),
}

/// What is known of the cost of a path's rows.
enum Estimate {
    About(u64),
    AtLeast(u64),
}

/// Returns the cheapest of `paths`, which are in order of preference by shape. The first is kept
/// unless another is cheaper by the configured margin.
pub(super) fn cheapest<'c>(
    table: &mut TableReader<'_>,
    mut paths: Vec<IndexPath<'c>>,
) -> Result<Option<IndexPath<'c>>> {
    if paths.len() < 2 {
        return Ok(paths.pop());
    }
    let margin = table.indexes.tables.config.margin_rows;
    let entry = |path: &IndexPath<'_>, place: usize, rows: u64, is_complete: bool| {
        let fixed = path.least_cost + if place == 0 { 0 } else { margin };
        Reverse((fixed.saturating_add(rows), place, is_complete))
    };
    let mut queue =
        BinaryHeap::from_iter(paths.iter().zip(0..).map(|(path, at)| entry(path, at, 0, false)));
    while let Some(Reverse((cost, place, is_complete))) = queue.pop() {
        if is_complete {
            if place > 0 {
                mark!("estimates overruled the shape");
            }
            return Ok(Some(paths.swap_remove(place)));
        }
        let path = &mut paths[place];
        queue.push(match path.estimate(table, cost)? {
            Estimate::About(rows) => entry(path, place, rows, true),
            Estimate::AtLeast(rows) => entry(path, place, rows, false),
        });
    }
    unreachable!("each path that is taken from the queue is returned or put back")
}

impl<'c> IndexPath<'c> {
    pub(super) fn new(index: &'c IndexDef, access: Access) -> Self {
        let least_cost = access.searches() as u64 * SEARCH_ROWS;
        let search = match access {
            Access::Ranges(ranges) => IndexSearch::Ranges(ranges),
            Access::Keys(keys) => IndexSearch::Keys(keys),
            Access::Elements(elements) => IndexSearch::Elements(ElementSearch::new(elements)),
        };
        Self { index, search, least_cost }
    }

    /// Returns the path's cost, or `None` if that is over `limit`. The estimate costs little beside
    /// the limit.
    pub(super) fn cost_within(
        &mut self,
        table: &mut TableReader<'_>,
        limit: u64,
    ) -> Result<Option<u64>> {
        let mut cost = self.least_cost;
        while cost <= limit && cost < u64::MAX {
            let (rows, is_complete) = match self.estimate(table, cost)? {
                Estimate::About(rows) => (rows, true),
                Estimate::AtLeast(rows) => (rows, false),
            };
            cost = self.least_cost.saturating_add(rows);
            if is_complete {
                return Ok((cost <= limit).then_some(cost));
            }
        }
        Ok(None)
    }

    /// Improves on `known`, the least that the path is known to cost. An `AtLeast` is above it.
    fn estimate(&mut self, table: &mut TableReader<'_>, known: u64) -> Result<Estimate> {
        let budget = known.saturating_mul(BUDGET_GROWTH).max(MIN_BUDGET);
        match &mut self.search {
            IndexSearch::Ranges(ranges) => {
                let tree = table.indexes.tree(self.index)?;
                sum(ranges, budget, |(from, to), limit| tree.estimate(from, to.as_deref(), limit))
            }
            IndexSearch::Keys(keys) => {
                let IndexHandle::Hash(hash, _) = table.indexes.get(self.index)? else {
                    unreachable!("only a hash index is searched for whole keys");
                };
                mark!("hash index estimated");
                sum(keys, budget, |key, limit| hash.estimate(hash.index.code_of(key), limit))
            }
            IndexSearch::Elements(search) => {
                let size = search.size(table, self.index)?;
                let reading = size.entries / ENTRIES_PER_ROW;
                Ok(if size.entries == size.rows {
                    Estimate::About(size.rows.saturating_add(reading))
                } else if reading > known {
                    Estimate::AtLeast(reading)
                } else {
                    // Common elements may share few rows, and only intersecting them can tell.
                    Estimate::About(search.roots(table, self.index)?.len() + reading)
                })
            }
        }
    }
}

/// Adds up an estimate for each search, until the total passes `budget`. `estimate` is given what
/// is left of the budget.
fn sum<T>(
    searches: &[T],
    budget: u64,
    mut estimate: impl FnMut(&T, u64) -> Result<u64>,
) -> Result<Estimate> {
    let mut total = 0u64;
    for search in searches {
        total = total.saturating_add(estimate(search, budget - total)?);
        if total > budget {
            return Ok(Estimate::AtLeast(total));
        }
    }
    Ok(Estimate::About(total))
}
