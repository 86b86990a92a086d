//! The decoders that the public interface reaches only through a page or a directory.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::path::Path;

use latchwork_facade::disk::Disk;
use latchwork_facade::sync::unmodelled::Arc;

use crate::expr::{Expr, Scope};
use crate::heap::{Place, RowId};
use crate::table::{Catalog, Schema, StoredRow};
use crate::{Connection, Inspector, Key, KeyColumn, PageDescription, Result, Type, Value};

/// It cannot look up the names of tables and indexes.
pub fn inspector(disk: impl Disk + 'static) -> Result<Inspector> {
    Inspector::on_disk(Arc::new(disk), Path::new(""))
}

pub fn describe_page(page: (u32, u32), bytes: &[u8], holds_rows: bool) -> PageDescription {
    crate::inspect::describe_page(super::page_id(page), bytes, holds_rows)
}

pub fn describe_row(image: &[u8]) -> String {
    crate::table::describe_image(image)
}

/// Reads `image` as a row of `table`: first the columns `early`, as a filter would, and then all.
pub fn decode_row(
    connection: &mut Connection,
    table: &str,
    image: &[u8],
    early: &[usize],
) -> Result<Vec<Value>> {
    let worker = &mut connection.worker;
    let nowhere = RowId(0);
    worker.begin(crate::table::Mode::Snapshot, None)?;
    let values = worker.catalog.table(table).and_then(|table| {
        worker.read(table, |table| {
            let mut row = StoredRow::new(Place { root: nowhere, version: nowhere }, image);
            table.decode(&mut row, early)?;
            table.decode_all(row)
        })
    });
    worker.abort();
    values
}

/// The catalog's one value, as of the connection's last transaction.
pub fn stored_catalog(connection: &Connection) -> Vec<u8> {
    connection.worker.catalog.schema().encode()
}

/// Decodes and compiles a catalog, and encodes it again. `None` if it does not decode.
pub fn recode_catalog(bytes: &[u8]) -> Option<Result<Vec<u8>>> {
    let catalog = Catalog::compile(Schema::decode(bytes)?, None, &Catalog::default());
    Some(catalog.map(|catalog| catalog.schema().encode()))
}

pub fn body_of(value: &Value) -> Cow<'_, [u8]> {
    value.body()
}

pub fn value_of(of: &Type, body: &[u8]) -> Option<Value> {
    Value::from_body(of, body.into())
}

pub fn key_of(value: &Value) -> Vec<u8> {
    value.key()
}

pub fn columns_of_key(key: &[u8]) -> Vec<KeyColumn> {
    Key(key.to_vec()).columns()
}

/// Its keys in an inverted index.
pub fn elements_of(value: &Value) -> Vec<Vec<u8>> {
    value.elements()
}

pub fn compare(left: &Value, right: &Value) -> Ordering {
    left.compare(right)
}

pub fn is_identical(left: &Value, right: &Value) -> bool {
    left.is_identical(right)
}

/// Whether a column of this type would store the value unchanged.
pub fn is_of_type(value: &Value, of: &Type) -> bool {
    of.admit(value.clone()).is_ok_and(|admitted| admitted.is_identical(value))
}

/// An expression, parsed and bound.
pub struct Expression(Expr);

impl Expression {
    pub fn parse(text: &str, columns: &[(String, Type)], parameters: &[Value]) -> Result<Self> {
        Expr::parse(text, &Scope { columns, parameters }).map(Self)
    }

    /// With the place of the column that it sets.
    pub fn parse_assignment(
        text: &str,
        columns: &[(String, Type)],
        parameters: &[Value],
    ) -> Result<(usize, Self)> {
        let (column, value) = Expr::parse_assignment(text, &Scope { columns, parameters })?;
        Ok((column, Self(value)))
    }

    pub fn value_type(&self) -> Option<&Type> {
        self.0.value_type()
    }

    pub fn evaluate(&self, row: &[Value]) -> Result<Value> {
        self.0.evaluate(row).map(Cow::into_owned)
    }
}
