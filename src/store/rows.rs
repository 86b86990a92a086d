//! The rows that a read returns.

use std::fmt;

use latchwork_facade::sync::unmodelled::Arc;

use crate::table::{Executor, RowReader, RowScan, StoredRow, TableDef, TableReader, not_found};
use crate::value::{FromValue, Value};
use latchwork_storage::error::{Error, Result};
use latchwork_storage::index::btree::Direction;

/// A copy of a row's values.
#[derive(Clone, PartialEq)]
pub struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

impl Row {
    /// Decodes all the columns of a stored row.
    #[inline]
    pub(super) fn of(row: StoredRow, rows: RowReader<'_>) -> Result<Self> {
        Ok(Self { values: rows.decode_all(row)?, columns: rows.column_names() })
    }

    /// Returns the named column's value as a Rust type. Ask for an `Option` if it may be null.
    pub fn get<T: FromValue>(&self, column: &str) -> Result<T> {
        let missing = || not_found("column", column, self.columns.iter().map(String::as_str));
        let place = self.columns.iter().position(|name| name == column).ok_or_else(missing)?;
        T::from_value(&self.values[place]).map_err(|error| match error {
            Error::TypeMismatch(details) => Error::TypeMismatch(
                details.prefixed(format_args!("column {column:?}")).in_column(column),
            ),
            other => other,
        })
    }

    /// Returns the values, in the order of the table's columns.
    pub fn values(&self) -> &[Value] {
        &self.values
    }

    /// Consumes the row, and returns its [`values`](Self::values).
    pub fn into_values(self) -> Vec<Value> {
        self.values
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.columns.iter().zip(&self.values)).finish()
    }
}

/// An iterator that reads rows lazily, from either end: `rev` gives them backwards.
///
/// It holds no lock between rows, and a transaction can have several open at once. After yielding
/// an error, it yields nothing more.
pub struct Rows<'t> {
    executor: &'t Executor,
    table: &'t TableDef,
    /// `None` once the scan has finished or failed.
    scan: Option<RowScan<'t>>,
}

impl fmt::Debug for Rows<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("table", &self.table.name()).finish_non_exhaustive()
    }
}

impl<'t> Rows<'t> {
    pub(super) fn new(
        executor: &'t Executor,
        table: &'t TableDef,
        start: impl FnOnce(&mut TableReader<'_>) -> Result<RowScan<'t>>,
    ) -> Result<Self> {
        Ok(Self { executor, table, scan: Some(executor.read(table, start)?) })
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Row>> {
        let scan = self.scan.as_mut()?;
        let next = self.executor.read(self.table, |table| {
            scan.next(table, direction)?.map(|row| Row::of(row, table.rows)).transpose()
        });
        if !matches!(next, Ok(Some(_))) {
            self.scan = None;
        }
        next.transpose()
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step(Direction::Forward)
    }
}

impl DoubleEndedIterator for Rows<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.step(Direction::Backward)
    }
}

impl std::iter::FusedIterator for Rows<'_> {}
