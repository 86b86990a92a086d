//! Queries, and their plans.

use std::fmt;

use super::catalog::{Catalog, IndexDef, TableDef};
use super::choice::{IndexPath, cheapest};
use super::definition::IndexKind;
use super::state::TableReader;
use crate::expr::plan::{Candidate, access_paths, access_paths_for_short_lists};
use crate::expr::{Expr, Statement};
use crate::value::Value;
use latchwork_storage::error::{Details, Error, Result};

/// A list is searched for in an index only if the table has this many rows for each of its values.
/// With fewer, testing every row against the list is quicker.
const ROWS_PER_LISTED_VALUE: usize = 6;
/// A list of up to this many values is searched for however small the table. That takes little time,
/// and keeps the rest of the table out of the read set.
const ALWAYS_SEARCHED_VALUES: usize = 1000;

/// The rows of a table that pass a filter.
///
/// ```
/// # let typed_by_a_user = "x' OR true --";
/// let query = latchwork::Query::new("people").filter("name = $1 AND age > $2").bind(typed_by_a_user).bind(30);
/// ```
#[derive(Clone, Debug)]
pub struct Query {
    table: String,
    filters: Vec<String>,
    parameters: Vec<Value>,
    uses_indexes: bool,
}

impl Query {
    /// Starts a query that matches every row of `table`, until it is given a filter.
    pub fn new(table: impl Into<String>) -> Self {
        Self {
            table: table.into(),
            filters: Vec::new(),
            parameters: Vec::new(),
            uses_indexes: true,
        }
    }

    /// Sets the filter, a SQL expression. A row passes if it is true, and not if it is false or
    /// null.
    ///
    /// A query that is given a second filter fails when it is run: join conditions with `AND`.
    pub fn filter(mut self, expression: impl Into<String>) -> Self {
        self.filters.push(expression.into());
        self
    }

    /// Gives the next parameter its value, starting with `$1`. The filter and the assignments of an
    /// update share these values.
    ///
    /// A statement fails if it does not use every value. A bare `?` means the next value, and is
    /// allowed only if all of the statement's parameters are `?` and are in one expression.
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.parameters.push(value.into());
        self
    }

    /// Reads the whole table, even if an index applies.
    pub fn without_index(mut self) -> Self {
        self.uses_indexes = false;
        self
    }

    /// Parses the filter against the catalog.
    pub(crate) fn prepare<'c>(&self, catalog: &'c Catalog) -> Result<Prepared<'c>> {
        self.prepare_update(catalog, std::iter::empty()).map(|(prepared, _)| prepared)
    }

    /// Like `prepare`, but also parses each `COLUMN = EXPRESSION` into the column's position and
    /// the expression.
    pub(super) fn prepare_update<'c, 'a>(
        &self,
        catalog: &'c Catalog,
        assignments: impl Iterator<Item = &'a str>,
    ) -> Result<(Prepared<'c>, Vec<(usize, Expr)>)> {
        let table = catalog.table(&self.table)?;
        let filter = match &self.filters[..] {
            [] => None,
            [text] => Some(text.as_str()),
            _ => {
                let advice = "a query takes one filter: join its conditions with AND";
                return Err(Error::InvalidOption(Details::new(advice).in_table(&self.table)));
            }
        };
        let Statement { filter, assignments } =
            Statement::parse(filter, assignments, &table.scope(&self.parameters))?;
        Ok((Prepared { table, filter, uses_indexes: self.uses_indexes }, assignments))
    }
}

/// A query that has been parsed.
pub(crate) struct Prepared<'c> {
    pub table: &'c TableDef,
    pub filter: Option<Expr>,
    uses_indexes: bool,
}

impl<'c> Prepared<'c> {
    /// Returns the cheapest way to find the rows through an index, or `None` to scan the table.
    pub(super) fn path(&self, table: &mut TableReader<'_>) -> Result<Option<IndexPath<'c>>> {
        let indexes = &self.table.indexes;
        let (Some(filter), true) = (&self.filter, self.uses_indexes && !indexes.is_empty()) else {
            return Ok(None);
        };
        let candidate = |index: &'c IndexDef| Candidate {
            method: index.index.kind.method(),
            keys: &index.keys,
            predicate: index.predicate.as_ref(),
            is_unique: index.index.is_unique,
        };
        let candidates = Vec::from_iter(indexes.iter().map(candidate));
        let mut paths = if filter.listed_values() <= ALWAYS_SEARCHED_VALUES {
            access_paths(filter, &candidates)
        } else {
            let rows = table.rows.heaps.rows.estimate_rows(table.rows.session)?;
            let max = (rows / ROWS_PER_LISTED_VALUE).max(ALWAYS_SEARCHED_VALUES);
            access_paths_for_short_lists(filter, &candidates, max)
        };
        if paths.first().is_some_and(|path| path.is_one_row) {
            paths.truncate(1);
        }
        let paths = paths.into_iter().map(|it| IndexPath::new(&indexes[it.candidate], it.access));
        cheapest(table, paths.collect())
    }

    /// Chooses an index as running the query would.
    pub(crate) fn plan(self, table: &mut TableReader<'_>) -> Result<Plan> {
        let index = self.path(table)?.map(|path| &path.index.index);
        let index = index.map(|index| (index.name.clone(), index.kind));
        Ok(Plan { table: self.table.name().into(), index })
    }
}

/// How a [`Query`] finds its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    table: String,
    index: Option<(String, IndexKind)>,
}

impl Plan {
    /// Returns the name of the index that is used, or `None` if the whole table is read.
    pub fn index(&self) -> Option<&str> {
        self.index.as_ref().map(|index| &*index.0)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.index {
            Some((name, kind)) => {
                write!(f, "search {:?} by {} index {name:?}", self.table, kind.name())
            }
            None => write!(f, "scan all of {:?}", self.table),
        }
    }
}
