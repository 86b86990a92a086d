//! Reading rows from a B-tree's entries, where it holds every column that a query uses.
//!
//! An entry does not say whether its row is visible. The heap remembers which rows every snapshot
//! sees, and only for the others is it visited.

use latchwork_facade::mark;
use latchwork_storage::codec::{Fields, ShortBytes};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::sortable::encoded_columns;
use latchwork_storage::txn::Xid;

use super::catalog::{IndexDef, TableDef};
use super::definition::IndexKind;
use super::field::Field;
use super::query::Prepared;
use super::row::{RowReader, StoredRow};
use crate::expr::Expr;
use crate::value::Value;

/// An entry, with all that it stores.
pub(super) struct WholeEntry {
    pub root: RowId,
    pub key: ShortBytes,
    pub payload: ShortBytes,
    /// Whether its row is already known to be visible to every snapshot.
    pub is_live: bool,
}

/// Returns the column that a part of a key holds, if its values can be read back from there.
fn column_in(key: &Expr, table: &TableDef) -> Option<usize> {
    key.as_column().filter(|&column| table.columns[column].1.has_exact_keys())
}

impl Prepared<'_> {
    /// Whether `index` holds every column that the query selects or tests.
    pub(super) fn is_covered_by(&self, index: &IndexDef) -> bool {
        let Some(selected) = &self.selected else { return false };
        let is_held = |column: &usize| {
            index.included.contains(column)
                || index.keys.iter().any(|key| column_in(key, self.table) == Some(*column))
        };
        let tested = self.filter.iter().flat_map(Expr::columns);
        index.index.kind == IndexKind::BTree && selected.iter().chain(tested).all(is_held)
    }
}

/// Turns one scan's entries into rows.
pub(super) struct EntryReader<'c> {
    index: &'c IndexDef,
    /// The horizon, once the scan has needed it.
    horizon: Option<Xid>,
}

impl<'c> EntryReader<'c> {
    /// Returns `None` if the index does not cover the query, or on a standby, where no row is known
    /// to be live.
    pub(super) fn new(
        rows: RowReader<'_>,
        query: &Prepared<'_>,
        index: &'c IndexDef,
    ) -> Option<Self> {
        let is_usable = query.is_covered_by(index) && !rows.txn.snapshot.is_on_standby;
        is_usable.then_some(Self { index, horizon: None })
    }

    /// Returns the entry's row if every snapshot sees it. After `None` it must be fetched.
    pub(super) fn row_if_live(
        &mut self,
        rows: RowReader<'_>,
        entry: &WholeEntry,
    ) -> Result<Option<StoredRow>> {
        let heap = &rows.heaps.rows;
        // The scan may have learnt of this row's page since it read the entry.
        let has_learnt = || self.horizon.is_some() && heap.with_live_rows(|is| is(entry.root));
        if !entry.is_live && !has_learnt() {
            let registry = &rows.txn.registry;
            let horizon = *self.horizon.get_or_insert_with(|| registry.horizon());
            if !heap.learn_if_live(rows.session, registry, horizon, entry.root)? {
                return Ok(None);
            }
        }
        mark!("row read from its entry");
        let values = self.values_in(entry, rows.def).ok_or_else(|| {
            let detail = format!("an entry of index {:?} is malformed", self.index.index.name);
            Damage::in_file(self.index.file, Rule::IndexMatchesTable, detail)
        })?;
        Ok(Some(StoredRow::of_entry(entry.root, values)))
    }

    /// Returns a value for each of the table's columns, with null for those that are not held.
    fn values_in(&self, entry: &WholeEntry, table: &TableDef) -> Option<Vec<Value>> {
        let mut values = Vec::from_iter(table.columns.iter().map(|_| Value::Null));
        let mut parts = encoded_columns(&entry.key);
        for key in &self.index.keys {
            let part = parts.next()?;
            if let Some(column) = column_in(key, table) {
                values[column] = Value::from_key(&table.columns[column].1, part)?;
            }
        }
        let mut fields = Fields(&entry.payload);
        for &column in &self.index.included {
            values[column] =
                Field::take(&mut fields)?.into_plain_value(&table.columns[column].1)?;
        }
        Some(values)
    }
}
