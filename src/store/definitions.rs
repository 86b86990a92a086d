//! The methods of a transaction that change definitions.

use super::Transaction;
use crate::table::{Index, Table, alter, alter_column};
use crate::value::{Type, Value};
use latchwork_storage::error::Result;

/// Changing definitions, as [`Connection`](crate::Connection) does, together with other writes. The
/// transaction must be [exclusive](crate::Connection::begin_exclusive).
impl Transaction<'_> {
    /// See [`Connection::create_table`](crate::Connection::create_table).
    pub fn create_table(&mut self, table: &Table) -> Result<()> {
        self.executor.statement(|executor| alter::create_table(executor, table))
    }

    /// See [`Connection::create_index`](crate::Connection::create_index).
    pub fn create_index(&mut self, table: &str, index: &Index) -> Result<()> {
        self.executor.statement(|executor| alter::create_index(executor, table, index))
    }

    /// See [`Connection::add_column`](crate::Connection::add_column).
    pub fn add_column(&mut self, table: &str, name: &str, of: Type) -> Result<()> {
        self.executor.statement(|executor| alter_column::add_column(executor, table, name, of))
    }

    /// See [`Connection::rename_column`](crate::Connection::rename_column).
    pub fn rename_column(&mut self, table: &str, name: &str, new_name: &str) -> Result<()> {
        self.executor
            .statement(|executor| alter_column::rename_column(executor, table, name, new_name))
    }

    /// See [`Connection::drop_column`](crate::Connection::drop_column).
    pub fn drop_column(&mut self, table: &str, name: &str) -> Result<()> {
        self.executor.statement(|executor| alter_column::drop_column(executor, table, name))
    }

    /// See [`Connection::set_default`](crate::Connection::set_default).
    pub fn set_default(
        &mut self,
        table: &str,
        column: &str,
        value: impl Into<Value>,
    ) -> Result<()> {
        self.executor
            .statement(|executor| alter_column::set_default(executor, table, column, value.into()))
    }

    /// See [`Connection::rename`](crate::Connection::rename).
    pub fn rename(&mut self, name: &str, new_name: &str) -> Result<()> {
        self.executor.statement(|executor| alter::rename(executor, name, new_name))
    }

    /// See [`Connection::drop_table`](crate::Connection::drop_table).
    pub fn drop_table(&mut self, name: &str) -> Result<()> {
        self.executor.statement(|executor| alter::drop_table(executor, name))
    }

    /// See [`Connection::drop_index`](crate::Connection::drop_index).
    pub fn drop_index(&mut self, name: &str) -> Result<()> {
        self.executor.statement(|executor| alter::drop_index(executor, name))
    }

    /// Keeps a table that this transaction has made from generating `id`, or any lower one.
    pub(crate) fn skip_ids_through(&mut self, table: &str, id: u64) -> Result<()> {
        self.executor
            .write(|catalog, state| state.reader(catalog.table(table)?)?.rows.skip_ids_through(id))
    }

    /// Copies one table and its indexes to new files, for `Connection::compact`.
    pub(super) fn rewrite(&mut self, table: &str) -> Result<()> {
        self.executor.statement(|executor| alter::rewrite(executor, table))
    }
}
