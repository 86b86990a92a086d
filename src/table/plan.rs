//! Decides how a query finds its rows, and how it puts them in order.

use std::fmt;

use super::catalog::IndexDef;
use super::choice::{IndexPath, cheapest};
use super::definition::IndexKind;
use super::query::Prepared;
use super::state::TableReader;
use crate::expr::order::ordered_paths;
use crate::expr::plan::{AccessPath, Candidate, access_paths, access_paths_for_short_lists};
use latchwork_storage::error::Result;

/// A list is searched for in an index only if the table has this many rows for each of its values.
/// With fewer, testing every row against the list is quicker.
const ROWS_PER_LISTED_VALUE: usize = 6;
/// A list of up to this many values is searched for however small the table. That takes little time,
/// and keeps the rest of the table out of the read set.
const ALWAYS_SEARCHED_VALUES: usize = 1000;
/// Sorting costs too little to matter if it is of at most this many of the configured margins of
/// rows, beyond those that are wanted.
pub(super) const MARGINS_SORTED: u64 = 8;

impl<'c> Prepared<'c> {
    fn candidates(&self) -> Vec<Candidate<'c>> {
        let candidate = |index: &'c IndexDef| Candidate {
            method: index.index.kind.method(),
            keys: &index.keys,
            predicate: index.predicate.as_ref(),
            is_unique: index.index.is_unique,
            is_covering: self.is_covered_by(index),
        };
        self.table.indexes.iter().filter(|_| self.uses_indexes).map(candidate).collect()
    }

    fn cheapest(
        &self,
        table: &mut TableReader<'_>,
        paths: Vec<AccessPath>,
    ) -> Result<Option<IndexPath<'c>>> {
        let path = |it: AccessPath| IndexPath::new(&self.table.indexes[it.candidate], it.access);
        cheapest(table, paths.into_iter().map(path).collect())
    }

    /// Returns the cheapest way to find the rows through an index, or `None` to scan the table.
    pub(super) fn path(&self, table: &mut TableReader<'_>) -> Result<Option<IndexPath<'c>>> {
        let Some(filter) = &self.filter else { return Ok(None) };
        let candidates = self.candidates();
        let mut paths = if candidates.is_empty() {
            return Ok(None);
        } else if filter.listed_values() <= ALWAYS_SEARCHED_VALUES {
            access_paths(filter, &candidates)
        } else {
            let rows = table.rows.heaps.rows.estimate_rows(table.rows.session)?;
            let max = (rows / ROWS_PER_LISTED_VALUE).max(ALWAYS_SEARCHED_VALUES);
            access_paths_for_short_lists(filter, &candidates, max)
        };
        if paths.first().is_some_and(|path| path.is_one_row) {
            paths.truncate(1);
        }
        self.cheapest(table, paths)
    }

    /// Returns an index to read in the query's order, or `None` if the rows are better sorted.
    /// `wanted` is how many rows the caller is likely to take, if that is not all of them.
    pub(super) fn ordered_path(
        &self,
        table: &mut TableReader<'_>,
        wanted: Option<u64>,
    ) -> Result<Option<IndexPath<'c>>> {
        let paths = ordered_paths(self.filter.as_ref(), &self.order, &self.candidates());
        let Some(mut ordered) = self.cheapest(table, paths)? else { return Ok(None) };
        let Some(mut rival) = self.path(table)?.filter(|it| it.index.file != ordered.index.file)
        else {
            return Ok(Some(ordered));
        };
        let few = MARGINS_SORTED * table.indexes.tables.config.margin_rows;
        let is_sort_better = match wanted {
            Some(rows) => rival.cost_within(table, rows.saturating_add(few))?.is_some(),
            // The rival is the cheapest of all, but it leaves a sort to be done.
            None => {
                let cost = rival.cost_within(table, u64::MAX)?.unwrap_or(u64::MAX);
                ordered.cost_within(table, cost.saturating_mul(2))?.is_none()
            }
        };
        Ok((!is_sort_better).then_some(ordered))
    }

    /// Chooses an index as running the query would.
    pub(crate) fn plan(self, table: &mut TableReader<'_>) -> Result<Plan> {
        let ordered = match self.order.is_empty() {
            true => None,
            false => self.ordered_path(table, self.limit)?,
        };
        let sorts = !self.order.is_empty() && ordered.is_none();
        let query = if sorts { Self { selected: None, ..self } } else { self };
        let index = match ordered {
            Some(path) => Some(path.index),
            None => query.path(table)?.map(|path| path.index),
        };
        Ok(Plan {
            table: query.table.name().into(),
            index: index.map(|index| (index.index.name.clone(), index.index.kind)),
            is_index_only: index.is_some_and(|index| query.is_covered_by(index)),
            sorts,
        })
    }
}

/// How a [`Query`](super::Query) finds its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    table: String,
    index: Option<(String, IndexKind)>,
    is_index_only: bool,
    sorts: bool,
}

impl Plan {
    /// Returns the name of the index that is used, or `None` if the whole table is read.
    pub fn index(&self) -> Option<&str> {
        self.index.as_ref().map(|index| &*index.0)
    }

    /// Whether the values come from the index, and not from the table.
    pub fn is_index_only(&self) -> bool {
        self.is_index_only
    }

    /// Whether all the rows that pass the filter are found first, and then sorted.
    pub fn sorts(&self) -> bool {
        self.sorts
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.index {
            Some((name, kind)) => {
                write!(f, "search {:?} by {} index {name:?}", self.table, kind.name())?
            }
            None => write!(f, "scan all of {:?}", self.table)?,
        }
        f.write_str(if self.is_index_only { " alone" } else { "" })?;
        f.write_str(if self.sorts { ", and sort" } else { "" })
    }
}
