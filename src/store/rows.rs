//! The rows that a read returns.

use std::fmt;

use latchwork_facade::sync::unmodelled::Arc;

use crate::table::{Executor, QueryScan, RowReader, StoredRow, TableDef, TableReader, not_found};
use crate::value::{FromValue, Value};
use latchwork_storage::error::Result;
use latchwork_storage::index::btree::Direction;

/// A copy of a row's values.
#[derive(Clone, PartialEq)]
pub struct Row {
    columns: Arc<[String]>,
    values: Vec<Value>,
}

/// The columns that a query has selected: their positions in the table, and their names.
pub(super) struct Selection(Vec<usize>, Arc<[String]>);

impl Selection {
    pub(super) fn new(table: &TableDef, places: &[usize]) -> Self {
        Self(places.into(), places.iter().map(|&place| table.columns[place].0.clone()).collect())
    }
}

impl Row {
    pub(super) fn new(columns: Arc<[String]>, values: Vec<Value>) -> Self {
        Self { columns, values }
    }

    /// Decodes the selected columns of a stored row, or all of them if there is no selection.
    #[inline]
    pub(super) fn selected(
        row: StoredRow,
        rows: RowReader<'_>,
        selection: Option<&Selection>,
    ) -> Result<Self> {
        let Some(Selection(places, names)) = selection else { return Self::of(row, rows) };
        Ok(Self { values: rows.decode_some(row, places)?, columns: Arc::clone(names) })
    }

    /// Decodes all the columns of a stored row.
    #[inline]
    pub(super) fn of(row: StoredRow, rows: RowReader<'_>) -> Result<Self> {
        Ok(Self { values: rows.decode_all(row)?, columns: rows.column_names() })
    }

    /// Returns the named column's value as a Rust type. Ask for an `Option` if it may be null.
    pub fn get<T: FromValue>(&self, column: &str) -> Result<T> {
        let missing = || not_found("column", column, self.columns.iter().map(String::as_str));
        let place = self.columns.iter().position(|name| name == column).ok_or_else(missing)?;
        T::from_value(&self.values[place]).map_err(|error| {
            error.with_value_details(|it| {
                it.prefixed(format_args!("column {column:?}")).in_column(column)
            })
        })
    }

    /// Returns the row as a struct or a map, whose fields are matched to the columns by name. A
    /// JSON value can be read as any type that it fits, and text as an enum's unit variant.
    ///
    /// See [`Transaction::insert_struct`](crate::Transaction::insert_struct) for an example.
    #[cfg(feature = "serde")]
    pub fn to_struct<'r, T: serde::Deserialize<'r>>(&'r self) -> Result<T> {
        crate::value::struct_of_fields(&self.columns, &self.values)
    }

    /// Returns the values, in the order of the table's columns or of those that were selected.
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
    scan: Option<QueryScan<'t>>,
    selection: Option<Selection>,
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
        selection: Option<Selection>,
        start: impl FnOnce(&mut TableReader<'_>) -> Result<QueryScan<'t>>,
    ) -> Result<Self> {
        Ok(Self { executor, table, scan: Some(executor.read(table, start)?), selection })
    }

    fn step(&mut self, direction: Direction) -> Option<Result<Row>> {
        let scan = self.scan.as_mut()?;
        let next = self.executor.read(self.table, |table| {
            let row = scan.next(table, direction)?;
            row.map(|row| Row::selected(row, table.rows, self.selection.as_ref())).transpose()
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
