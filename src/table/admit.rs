//! Checking the values that are given for a row against its table's columns.

use latchwork_storage::error::{Details, Error, Result};

use super::catalog::TableDef;
use crate::value::Value;

impl TableDef {
    /// Checks that `column` can hold `value`, and converts the value in place to the column's type.
    /// An error names the column and the table.
    #[inline]
    pub(super) fn admit(&self, column: usize, value: &mut Value) -> Result<()> {
        let column = &self.stored.table.columns[column];
        let place = || format!("column {:?} of {:?}", column.name, self.name());
        if !column.is_nullable && matches!(value, Value::Null) {
            return Err(Error::NullRefused(
                Details::new(place()).in_table(self.name()).in_column(&column.name),
            ));
        }
        let placed = |details: Box<Details>| {
            details.prefixed(place()).in_table(self.name()).in_column(&column.name)
        };
        column.of.admit_in_place(value).map_err(|error| match error {
            Error::TypeMismatch(details) => Error::TypeMismatch(placed(details)),
            Error::LimitReached(details) => Error::LimitReached(placed(details)),
            other => other,
        })
    }

    /// Checks and converts each value of a row, after padding it with nulls for any columns that
    /// were left off the end.
    #[inline]
    pub(super) fn admit_row(&self, values: &mut Vec<Value>) -> Result<()> {
        self.require_indexes_ready()?;
        let given = values.len();
        let columns = self.columns.len();
        if given > columns {
            let name = self.name();
            let text = format!("{name:?} has {columns} columns, not {given}");
            return Err(Error::TypeMismatch(
                Details::new(text).in_table(name).with_limit(columns).with_actual(given),
            ));
        }
        if given < columns {
            values.resize(columns, Value::Null);
        }
        for (column, value) in values.iter_mut().enumerate() {
            self.admit(column, value)?;
        }
        Ok(())
    }
}
