//! Turns a struct into a table's row, with serde.

use latchwork_storage::error::Result;
use serde::Serialize;

use super::definition::Table;
use crate::value::{Value, fields_of_struct};

impl Table {
    /// Returns the row that [`insert_struct`](crate::Transaction::insert_struct) would insert for a
    /// struct or a map, to be given to `insert_all` or `upsert`.
    pub fn row_from_struct(&self, row: &impl Serialize) -> Result<Vec<Value>> {
        self.fields_of(row).map(|given| self.row_with(given))
    }

    /// Returns the value of each field, with the position of its column.
    pub(crate) fn fields_of(&self, row: &impl Serialize) -> Result<Vec<(usize, Value)>> {
        fields_of_struct(row, &|name| self.place_of(name).map(|at| (at, &self.columns[at].of)))
    }
}
