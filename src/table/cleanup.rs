//! Removing dead index entries ahead of vacuum, in the two places where they get in the way: when
//! an insert finds a leaf full of old versions, and when a lookup has had to skip a long run of
//! them.
//!
//! A row is judged dead only while the index page with its entry is latched. If it were judged
//! earlier, vacuum could free the row's slot in between, a new row with the same key could take the
//! slot, and the new row's entry would be the one removed. The scenario
//! `heap/cleanup-vs-slot-reuse` checks this.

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
    /// Whether a version that this transaction has both created and deleted counts as dead. It must
    /// not during an update, because a duplicate key would undo the deletion.
    pub includes_own_writes: bool,
}

impl DeadRowFinder<'_> {
    /// Returns those of the sorted `roots` whose entries can be removed.
    ///
    /// Before returning, it logs a `Cleanup` record. That makes reads on a standby fail if their
    /// snapshots are old enough to need the entries.
    pub(super) fn dead_among(&self, roots: &[u64]) -> Result<Vec<u64>> {
        let RowReader { def, session, txn, heaps } = self.rows;
        let mut roots = roots.iter().copied().map(RowId).collect();
        let own = (self.includes_own_writes && txn.has_id()).then(|| txn.id());
        let through = heaps.rows.retain_dead(session, &txn.registry, own, &mut roots)?;
        if through != Xid::NONE {
            TxnRecord::Cleanup { table: def.stored.id, through }.log(&session.pool.log)?;
        }
        Ok(roots.iter().map(|root| root.0).collect())
    }
}

/// The consecutive entries that a lookup has skipped since its last visible row. Their rows are
/// invisible to this snapshot, and so may be dead.
#[derive(Default)]
pub(super) struct DeadRun<'c> {
    pub roots: Vec<u64>,
    /// Where to clean up: the index, key and root of an entry that is in the same leaf as the run,
    /// or has the same hash code.
    pub near: Option<(&'c IndexDef, ShortBytes, u64)>,
}

impl DeadRun<'_> {
    /// Ends the run, and removes its dead entries if it was long enough. The lookup does not depend
    /// on this, so an error is ignored, and left for a writer or vacuum to meet and report.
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
        let finder = DeadRowFinder { rows: table.rows, includes_own_writes: true };
        self.roots.sort_unstable();
        table.indexes.get(index)?.remove_near(key, *root, &mut || finder.dead_among(&self.roots))
    }
}
