//! The statement `claim`, by which workers share out the rows of a queue.

use latchwork_storage::error::Result;
use latchwork_storage::index::btree::Direction;

use super::query::Prepared;
use super::query_scan::QueryScan;
use super::row::StoredRow;
use super::state::{ConnectionState, TableWriter};

/// Claims the query's first row that no other transaction has claimed or changed, and returns it.
///
/// Only that row joins the read set. If the rows and keys that the search passes did too, each
/// worker would conflict with those whose rows it had skipped, and with every producer.
pub(crate) fn claim(state: &mut ConnectionState, query: Prepared<'_>) -> Result<Option<StoredRow>> {
    let mut table = state.lock_for_write(query.table)?;
    let txn = table.reader.rows.txn;
    txn.skips_reads.set(true);
    let claimed = claim_first(&mut table, query);
    txn.skips_reads.set(false);
    Ok(claimed?.inspect(|row| table.reader.footprint.note_row_read(row.place.root)))
}

fn claim_first(table: &mut TableWriter<'_>, query: Prepared<'_>) -> Result<Option<StoredRow>> {
    let TableWriter { reader, row_writer } = table;
    row_writer.engine.before_write()?;
    let mut scan = QueryScan::for_first_rows(reader, query)?;
    while let Some(row) = scan.next(reader, Direction::Forward)? {
        if row_writer.rows.try_claim(row_writer.session, row_writer.txn, row.place.version)? {
            return Ok(Some(row));
        }
    }
    Ok(None)
}
