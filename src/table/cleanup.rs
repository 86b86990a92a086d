//! Removing dead index entries ahead of vacuum, where they get in the way: from a leaf that is full
//! of old versions, and after a lookup has had to pass over a run of them.
//!
//! A row is found to be dead only while its entry's page is latched. If that were decided earlier, vacuum
//! could free the row's slot meanwhile, a new row with the same key could take the slot, and the new
//! row's entry would be removed (`heap/cleanup-vs-slot-reuse`).

use latchwork_storage::codec::ShortBytes;
use latchwork_storage::error::Result;
use latchwork_storage::heap::RowId;
use latchwork_storage::txn::{TxnRecord, Xid};

use super::catalog::IndexDef;
use super::row::RowReader;
use super::state::TableReader;

/// Tells an index which of its entries lead only to versions that no transaction can see.
pub(super) struct DeadRowFinder<'a> {
    pub rows: RowReader<'a>,
    /// Whether what the transaction has both created and deleted is dead. In mid-update it is not,
    /// since a duplicate key takes the deletion back.
    pub counts_own: bool,
}

impl DeadRowFinder<'_> {
    /// Those of the sorted `roots` whose entries may go. It first logs a record that tells standbys so.
    pub(super) fn dead_among(&self, roots: &[u64]) -> Result<Vec<u64>> {
        let RowReader { def, session, txn, heaps } = self.rows;
        let mut roots = roots.iter().copied().map(RowId).collect();
        let own = (self.counts_own && txn.has_id()).then(|| txn.id());
        let through = heaps.rows.retain_dead(session, &txn.registry, own, &mut roots)?;
        if through != Xid::NONE {
            TxnRecord::Cleanup { table: def.stored.id, through }.log(&session.pool.log)?;
        }
        Ok(roots.iter().map(|root| root.0).collect())
    }
}

/// The entries that a lookup has passed over since the last visible row.
#[derive(Default)]
pub(super) struct DeadRun<'c> {
    pub roots: Vec<u64>,
    /// The index, key and root of an entry in the same leaf, or with the same hash code.
    pub near: Option<(&'c IndexDef, ShortBytes, u64)>,
}

impl DeadRun<'_> {
    /// Removes the run's dead entries if it was long. An error is left for a writer or for vacuum to
    /// report, since the lookup needs none of this.
    #[inline]
    pub(super) fn end(&mut self, table: &mut TableReader<'_>) {
        if self.roots.len() >= table.indexes.tables.config.dead_run {
            let _ = self.remove_dead(table);
        }
        self.roots.clear();
    }

    #[cold]
    fn remove_dead(&mut self, table: &mut TableReader<'_>) -> Result<()> {
        let may_write =
            table.indexes.tables.engine.is_writing() && !table.rows.txn.snapshot.is_on_standby;
        let (Some((index, key, root)), true) = (&self.near, may_write) else { return Ok(()) };
        let finder = DeadRowFinder { rows: table.rows, counts_own: true };
        self.roots.sort_unstable();
        table.indexes.get(index)?.remove_near(key, *root, &mut || finder.dead_among(&self.roots))
    }
}
