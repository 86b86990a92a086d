//! Removing dead index entries ahead of vacuum, where they get in the way: from a leaf that is full
//! of old versions, and after a lookup has had to pass over a run of them.
//!
//! Rows are judged while their entries are latched. Before that, vacuum could free a dead row's slot
//! and another row with the same key could take it (`heap/cleanup-vs-slot-reuse`).

use latchwork_facade::seeded_bug;

use super::catalog::IndexDef;
use super::open::{IndexIo, TableIo};
use crate::buffer::Session;
use crate::codec::ShortBytes;
use crate::error::Result;
use crate::heap::{Heap, RowId};
use crate::txn::{TableId, Txn, TxnRecord, Xid};

pub(super) struct Judge<'a> {
    pub heap: &'a Heap,
    pub session: &'a Session,
    pub txn: &'a Txn,
    pub table: TableId,
    /// Whether what the transaction has both created and deleted is dead. In mid-update it is not,
    /// since a duplicate key takes the deletion back.
    pub counts_own: bool,
}

impl Judge<'_> {
    /// Those of the sorted `rows` whose entries may go. Standbys are told first.
    pub(super) fn dead_among(&self, rows: &[u64]) -> Result<Vec<u64>> {
        let mut roots = rows.iter().copied().map(RowId).collect();
        let own = (self.counts_own && self.txn.has_id()).then(|| self.txn.id());
        let through = self.heap.retain_dead(self.session, &self.txn.registry, own, &mut roots)?;
        if through != Xid::NONE {
            TxnRecord::Cleanup { table: self.table, through }.log(&self.session.pool.log)?;
        }
        Ok(roots.iter().map(|root| root.0).collect())
    }
}

/// The entries that a lookup has passed over since the last visible row.
#[derive(Default)]
pub(super) struct Misses<'c> {
    pub rows: Vec<u64>,
    /// An entry in the same leaf, or with the same hash code.
    pub near: Option<(&'c IndexDef, ShortBytes, u64)>,
}

impl Misses<'_> {
    /// An error is left for a writer or for vacuum to report, since the lookup needs none of this.
    #[inline]
    pub(super) fn end_run(&mut self, table: &mut TableIo<'_>) {
        if self.rows.len() >= table.tables.engine.options.tuning.dead_run {
            let _ = self.remove_dead(table);
        }
        self.rows.clear();
    }

    #[cold]
    fn remove_dead(&mut self, table: &mut TableIo<'_>) -> Result<()> {
        let TableIo { tables, session, txn, .. } = *table;
        let may_write = tables.engine.is_writing() && !txn.snapshot.is_on_standby;
        let (Some((index, key, row)), true) = (&self.near, may_write) else { return Ok(()) };
        let heap = &table.open.rows.heap;
        let id = table.def.stored.id;
        let judge = Judge { heap, session, txn, table: id, counts_own: true };
        self.rows.sort_unstable();
        let mut early =
            seeded_bug!("heap/judged-before-latch").then(|| judge.dead_among(&self.rows));
        let dead = &mut || early.take().unwrap_or_else(|| judge.dead_among(&self.rows));
        match table.open.indexes.get(tables, index)? {
            IndexIo::Tree(tree) => tree.remove_near(key, *row, dead),
            IndexIo::Hash(connection, shared) => {
                connection.remove_near(shared.index.code_of(key), dead)
            }
        }
    }
}
