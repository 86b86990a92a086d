//! Rebuilding the registry from the log, in recovery and on a standby, and what a standby's readers
//! and its replay need to know of each other.

use latchwork_facade::sync::Ordering::Relaxed;

use super::record::TxnRecord;
use super::registry::{Registry, RegistryState};
use super::{TableId, TxnOutcome, Xid};

impl Registry {
    /// Returns the highest id in a replayed clean-up record that affects `table`. The catalog's
    /// records affect every table, since they stand for the removal of files.
    pub(super) fn cleaned_through(&self, table: TableId) -> Xid {
        let state = self.lock();
        let of = |table| state.cleanups.get(&table).copied().unwrap_or_default();
        of(table).max(of(TableId::CATALOG))
    }

    /// Whether a snapshot is held whose oldest id lies after `after`, and at or before `through`,
    /// although a new snapshot's would not. Only then is there a reader worth waiting for.
    pub fn has_snapshot_within(&self, after: Xid, through: Xid) -> bool {
        let state = self.lock();
        let mut held = state.held_snapshots();
        through < state.oldest_running() && held.any(|oldest| after < oldest && oldest <= through)
    }

    /// Notes that the log mentions `xid`, before redo applies the record that does so. Returns
    /// `None` if no primary could have given out that id, which means that the log is damaged.
    pub fn observe_xid(&self, xid: Xid) -> Option<()> {
        self.observe_xids_through(&mut self.lock(), xid)
    }

    /// Marks every id from `state.next` through `xid` as running (rule 4 in `txn`). Returns `None`
    /// if that would exceed a limit that `assign` enforces.
    fn observe_xids_through(&self, state: &mut RegistryState, xid: Xid) -> Option<()> {
        if xid >= state.next {
            (xid < self.id_limit(state)).then_some(())?;
            state.add_running_before(Xid(xid.0 + 1));
            self.next_id.store(state.next.0, Relaxed);
        }
        Some(())
    }

    /// Replays a transaction record. Returns `None` if its id is impossible.
    ///
    /// The checkpoint's summary was taken after its redo point, and so may already include the
    /// record's effect. Replaying such a record is harmless.
    pub fn redo(&self, record: TxnRecord) -> Option<()> {
        let state = &mut *self.lock();
        match record {
            TxnRecord::Commit { xid, changes_catalog } => {
                self.observe_xids_through(state, xid)?;
                state.catalog.0 += u64::from(changes_catalog);
                self.stop_running(state, xid, TxnOutcome::Committed);
                // If the id had already ended, `stop_running` did nothing. The catalog's version
                // may still have changed, so kept snapshots must not be reused.
                self.commits.advance_generation();
            }
            TxnRecord::Abort(xid) => {
                self.observe_xids_through(state, xid)?;
                self.stop_running(state, xid, TxnOutcome::Aborted);
            }
            TxnRecord::Cleanup { table, through } => {
                let latest = state.cleanups.entry(table).or_default();
                *latest = through.max(*latest);
            }
            TxnRecord::Frozen(before) => self.clear_status_before(state, before),
        }
        Some(())
    }

    /// Starts an epoch whose first id is `first`, by aborting every earlier id that has not ended
    /// (rule 5 in `txn`). Returns `None` if `first` is impossible.
    pub fn abort_before(&self, first: Xid) -> Option<()> {
        let state = &mut *self.lock();
        self.observe_xids_through(state, Xid(first.0.checked_sub(1)?))?;

        // Go from the newest to the oldest, since removing the oldest shifts all the others.
        for place in (0..state.running.partition_point(|running| running.xid < first)).rev() {
            self.stop_running(state, state.running[place].xid, TxnOutcome::Aborted);
        }
        Some(())
    }

    /// Turns a standby's registry into a primary's. Transactions that begin afterwards can write.
    pub fn promote(&self) {
        let mut state = self.lock();
        state.is_standby = false;
        self.commits.advance_generation();
    }
}
