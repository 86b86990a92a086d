//! Completing the values that are given for a row, and checking them against its table's columns.

use latchwork_storage::error::{Details, Error, Result};

use super::catalog::{TableDef, not_found};
use super::definition::Table;
use super::state::TableWriter;
use crate::value::Value;

impl Table {
    /// Returns the position of the column that has exactly this name.
    #[inline]
    pub(crate) fn place_of(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| &*column.name);
        names().position(|known| known == name).ok_or_else(|| not_found("column", name, names()))
    }

    /// Returns a whole row, with `given` in the columns at those positions, and the defaults in the
    /// others.
    pub(crate) fn row_with(&self, given: Vec<(usize, Value)>) -> Vec<Value> {
        let mut row = Vec::from_iter(self.columns.iter().map(|column| column.default.to_value()));
        given.into_iter().for_each(|(place, value)| row[place] = value);
        row
    }
}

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
        column.of.admit_in_place(value).map_err(|error| error.with_value_details(placed))
    }

    /// Checks and converts each value of a row, after adding the defaults of any columns that were
    /// left off the end. An id that is to be generated stays null.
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
            values
                .extend(self.stored.table.columns[given..].iter().map(|it| it.default.to_value()));
        }
        for (column, value) in values.iter_mut().enumerate() {
            if !(value.is_null() && self.generated == Some(column)) {
                self.admit(column, value)?;
            }
        }
        Ok(())
    }
}

impl TableWriter<'_> {
    /// Admits a row that is about to be inserted, and gives it an id if it needs one.
    #[inline]
    pub(super) fn complete_row(&self, values: &mut Vec<Value>) -> Result<()> {
        let def = self.reader.rows.def;
        def.admit_row(values)?;
        def.generated.map_or(Ok(()), |column| self.take_id(&mut values[column]))
    }

    /// Replaces a null in the generated column with a new id. Any other value is the user's own id,
    /// which must then never be generated.
    pub(super) fn take_id(&self, value: &mut Value) -> Result<()> {
        let rows = self.reader.rows;
        let block = self.reader.indexes.tables.config.ids_per_reservation;
        if let Value::Integer(id) = *value {
            return rows.heaps.rows.skip_ids_through(rows.session, id.max(0) as u64, block);
        }
        let id = rows.heaps.rows.generate_id(rows.session, block)?;
        *value = Value::Integer(id.try_into().map_err(|_| {
            let name = rows.def.name();
            let text =
                format!("{name:?} has no ids left to generate, since it has had {}", i64::MAX);
            Error::LimitReached(Details::new(text).in_table(name))
        })?);
        Ok(())
    }
}
