//! Reading and writing the rows in which the definitions are stored.
//!
//! Each row is a [`Schema`], and a snapshot's catalog is the sum of the rows that it sees. A table
//! has a row to itself, so a change of definition writes only that. The next file number is the
//! highest in any row. Dropping a table could lower it, so that leaves the *counter row*, with no
//! table.
//!
//! Format version 1 kept every table in one row. That is read like any other, and the first
//! transaction that changes one of its tables divides it.

use latchwork_facade::mark;
use latchwork_facade::sync::unmodelled::Arc;
use latchwork_storage::damage::Rule;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::heap::RowId;
use latchwork_storage::index::btree::Direction;
use latchwork_storage::txn::{CatalogVersion, TableId};

use super::catalog::{Catalog, CatalogRow};
use super::delete::delete_row;
use super::open::create_heaps;
use super::row::{RowReader, StoredRow};
use super::row_writer::{fields_of_values, require_fit};
use super::scan::RowScan;
use super::schema::{Heaps, Schema};
use super::state::{ConnectionState, TableWriter};
use crate::value::Value;

/// Returns the catalog that the transaction's snapshot sees. It is read from the rows only if the
/// shared cache does not have that version.
pub(super) fn load(state: &mut ConnectionState) -> Result<Arc<Catalog>> {
    let tables = Arc::clone(&state.tables);
    let version = state.txn.snapshot.catalog;
    let known = tables.recent_catalogs.lock().nearest(version);
    if known.version == Some(version) {
        return Ok(known);
    }
    let mut catalog = Catalog::default();
    catalog.version = Some(version);
    if version > CatalogVersion(0) {
        let mut table = state.reader(&tables.catalog_table)?;
        let mut scan = RowScan::everything(table.rows)?;
        while let Some(row) = scan.next(&mut table, Direction::Forward)? {
            let place = row.place;
            let added = catalog.add_row(place.root, decode(table.rows, row)?, &known);
            added.map_err(|_| table.rows.undecodable(place.version))?;
        }
        // Even the drop of the last table leaves a row.
        if catalog.table_count() == 0 && catalog.counter_row.is_none() {
            return Err(table.rows.undecodable(RowId(0)));
        }
    }
    let catalog = Arc::new(catalog);
    tables.recent_catalogs.lock().add(Arc::clone(&catalog));
    Ok(catalog)
}

/// Brings the rows into line with `catalog`, in which the table `id` has been added, changed or
/// removed, and tells it of the new rows. `old` is the row that the table had. The transaction must
/// have locked the catalog.
pub(super) fn store(
    state: &mut ConnectionState,
    catalog: &mut Catalog,
    id: TableId,
    old: Option<CatalogRow>,
) -> Result<()> {
    let tables = Arc::clone(&state.tables);
    if !files_exist(state)? {
        create_heaps(&state.session, Heaps::OF_CATALOG, 100)?;
    }
    let table = &mut state.writer(&tables.catalog_table)?;
    let mut unstored = vec![id];
    if let Some(old) = old {
        delete(table, old.root)?;
        if old.is_shared {
            mark!("catalog of version 1 divided");
            let ids = catalog.tables().map(|table| table.stored.id);
            unstored.extend(ids.filter(|&id| catalog.row_of(id) == Some(old)));
        }
    }
    for id in unstored {
        let stored = catalog.by_id(id).map(|table| table.stored.clone());
        let is_dropped = stored.is_none();
        let schema = Schema { next_file: catalog.next_file, tables: Vec::from_iter(stored) };
        let root = insert(table, &schema)?;
        if !is_dropped {
            catalog.set_row(id, CatalogRow { root, is_shared: false });
        } else if let Some(earlier) = catalog.counter_row.replace(root) {
            delete(table, earlier)?;
        }
    }
    Ok(())
}

fn insert(table: &mut TableWriter<'_>, schema: &Schema) -> Result<RowId> {
    let TableWriter { reader, row_writer } = table;
    let xid = row_writer.txn.id();
    let values = [Value::Bytes(schema.encode())];
    let mut fields = fields_of_values(&values);
    require_fit(reader.rows.def, &fields)?;
    row_writer.begin_change()?;
    let encoded = row_writer.encode(&mut fields, xid)?;
    reader.footprint.note_new_rows();
    row_writer.insert(&encoded.image, xid)
}

fn delete(table: &mut TableWriter<'_>, root: RowId) -> Result<()> {
    let rows = table.reader.rows;
    delete_row(table, rows.fetch(root)?.ok_or_else(|| rows.undecodable(root))?)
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

/// Decodes the schema in a version of one of the catalog's rows.
pub(super) fn decode(rows: RowReader<'_>, row: StoredRow) -> Result<Schema> {
    let version = row.place.version;
    let schema = match &rows.decode_all(row)?[..] {
        [Value::Bytes(bytes)] => Schema::decode(bytes),
        _ => None,
    };
    schema.ok_or_else(|| rows.undecodable(version))
}
