//! Reading and writing the one row in which the schema is stored.

use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::damage::Rule;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::Direction;
use latchwork_storage::txn::CatalogVersion;

use super::catalog::Catalog;
use super::insert::insert_row;
use super::open::create_heaps;
use super::row::{RowReader, StoredRow};
use super::scan::RowScan;
use super::schema::{Heaps, Schema};
use super::state::{ConnectionState, TableReader};
use super::update::update_row;
use crate::value::Value;

/// Returns the catalog that the transaction's snapshot sees. It is read from the row only if the
/// shared cache holds another version, and replaces that one if it is newer.
pub(super) fn load(state: &mut ConnectionState) -> Result<Arc<Catalog>> {
    let tables = Arc::clone(&state.tables);
    let version = state.txn.snapshot.catalog;
    let known = Arc::clone(&tables.latest_catalog.lock());
    if known.version == Some(version) {
        return Ok(known);
    }
    let catalog = if version == CatalogVersion(0) {
        Catalog::compile(Schema::default(), Some(version), &known)?
    } else {
        let mut table = state.reader(&tables.catalog_table)?;
        let row = only_row(&mut table)?.ok_or_else(|| table.rows.undecodable(RowId(0)))?;
        let stored_at = row.place.version;
        let compiled = Catalog::compile(decode(table.rows, row)?, Some(version), &known);
        compiled.map_err(|_| table.rows.undecodable(stored_at))?
    };
    let catalog = Arc::new(catalog);
    let mut latest = tables.latest_catalog.lock();
    if latest.version < catalog.version {
        *latest = Arc::clone(&catalog);
    }
    Ok(catalog)
}

/// Replaces the row with an encoded schema, as part of a transaction that has locked the catalog.
pub(super) fn store(state: &mut ConnectionState, schema: Vec<u8>) -> Result<()> {
    let tables = Arc::clone(&state.tables);
    if !files_exist(state)? {
        create_heaps(&state.session, Heaps::OF_CATALOG, 100)?;
    }
    let mut table = state.writer(&tables.catalog_table)?;
    match only_row(&mut table.reader)? {
        Some(row) => update_row(&mut table, row, &mut [(0, Value::Bytes(schema))]).map(drop),
        None => insert_row(&mut table, vec![Value::Bytes(schema)]),
    }
}

/// Whether the catalog's heaps have been created.
///
/// The first change of definition creates them, and a crash during it can leave them blank. So a
/// missing page is damage only once some change of definition has committed.
pub(super) fn files_exist(state: &ConnectionState) -> Result<bool> {
    let is_due = state.txn.snapshot.catalog > CatalogVersion(0);
    match state.tables.open_heaps(&state.session, Heaps::OF_CATALOG) {
        Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists && !is_due => Ok(false),
        opened => opened.map(|_| true),
    }
}

/// Decodes the schema in one version of the catalog's row.
pub(super) fn decode(rows: RowReader<'_>, row: StoredRow) -> Result<Schema> {
    let version = row.place.version;
    let schema = match &rows.decode_all(row)?[..] {
        [Value::Bytes(bytes)] => Schema::decode(bytes),
        _ => None,
    };
    schema.ok_or_else(|| rows.undecodable(version))
}

fn only_row(table: &mut TableReader<'_>) -> Result<Option<StoredRow>> {
    RowScan::everything(table.rows)?.next(table, Direction::Forward)
}
