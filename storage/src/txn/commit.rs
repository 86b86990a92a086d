//! Committing: validation, the commit record, and making commits visible in order.
//!
//! Serializable transactions behave as if each ran alone at the moment of its commit record. This is
//! backward optimistic validation (Kung and Robinson, 1981), over keys and ranges.
//!
//! 1. A commit is *validated* if nothing that it read has been written by a commit which its snapshot
//!    does not include. That covers the commits which are logged but still syncing.
//! 2. The end of validation, the commit record and the entry in the history happen under one hold
//!    of the registry's lock. So the log has the commits in their serial order, and a crash or a
//!    standby cuts that order short without changing it.
//! 3. Commits become visible in the same order, so a snapshot is a point in it, and a transaction
//!    that only reads needs no validation. Nobody waits for this: a flush that has covered one commit
//!    has covered all the earlier ones, so whoever returns from it makes them visible too.

use latchwork_facade::mark;

use super::history::{CommitNumber, ReadSet};
use super::keys::KeySet;
use super::record::TxnRecord;
use super::registry::{Locked, Registry, RegistryState};
use super::{CatalogVersion, Txn, Xid};
use crate::error::{Conflict, Error, Result};
use crate::page::Lsn;
use crate::wal::{Log, LogCredit};

/// What a transaction has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    Nothing,
    Rows,
    Definitions,
}

/// A commit that is in the log, and not yet visible.
#[derive(Clone, Copy)]
pub(super) struct Logged {
    record_end: Lsn,
    history_end: CommitNumber,
    pub changes_catalog: bool,
}

impl Txn {
    /// `flush` makes the log, up to a position, as durable as a commit should be. `note_names` adds to
    /// the read set the names that the transaction relies on, if any definition has changed.
    pub fn commit(
        &mut self,
        changes: Changes,
        note_names: impl FnOnce(&mut KeySet),
        flush: impl FnOnce(Lsn) -> Result<()>,
    ) -> Result<()> {
        let Some(id) = self.id else {
            self.abort();
            return Ok(());
        };
        self.pool.log.health.check().inspect_err(|_| self.abort())?;
        if changes == Changes::Nothing {
            self.registry.commit_unchanged(&self.pool.log, &mut self.credit, id);
            self.forget();
            return Ok(());
        }
        let record_end =
            match self.validate_and_log(id, changes == Changes::Definitions, note_names) {
                Ok(record_end) => record_end,
                Err(conflict) => return Err(self.abort_after(conflict, flush)),
            };

        let flushed = flush(record_end);
        self.forget();
        if flushed.is_err() {
            self.registry.abandon(id, record_end);
        } else if !self.registry.publish(record_end) {
            self.registry.abandon(id, record_end);
            return Err(Error::OutcomeUnknown { cause: "an earlier commit has failed".into() });
        }
        flushed
    }

    fn validate_and_log(
        &mut self,
        id: Xid,
        changes_catalog: bool,
        note_names: impl FnOnce(&mut KeySet),
    ) -> Result<Lsn, Conflict> {
        let registry = &*self.registry;
        let reads = self.reads.get_mut();
        let mut state = registry.lock_validated(&reads.sort(), self.snapshot.commits)?;
        if self.is_serializable && state.has_newer_catalog_than(self.snapshot.catalog) {
            drop(state);
            mark!("names validated");
            note_names(reads);
            state = registry.lock_validated(&reads.sort(), self.snapshot.commits)?;
        }

        let history_end = state.retain_writes(id, self.writes.get_mut(), self.limits.history_bytes);
        let record = TxnRecord::Commit { xid: id, changes_catalog };
        let record_end = record.append(&self.pool.log, &mut self.credit);
        let place = state.place_of(id).expect("it is running");
        state.running[place].commit = Some(Logged { record_end, history_end, changes_catalog });
        Ok(record_end)
    }

    /// The rival may still be syncing. This sees its commit through, or the next attempt would take
    /// a snapshot without it, and fail in the same way.
    #[cold]
    fn abort_after(&mut self, conflict: Conflict, flush: impl FnOnce(Lsn) -> Result<()>) -> Error {
        mark!("validation failed");
        self.abort();
        let last_logged = self.registry.state.lock().logged().map(|(_, it)| it.record_end).max();
        if let Some(record_end) = last_logged {
            mark!("rival was still syncing");
            if flush(record_end).is_err() || !self.registry.publish(record_end) {
                return self.pool.log.health.halted();
            }
        }
        Error::Conflict(conflict)
    }
}

impl RegistryState {
    fn logged(&self) -> impl Iterator<Item = (Xid, Logged)> {
        self.running.iter().filter_map(|running| Some((running.xid, running.commit?)))
    }

    #[inline]
    fn has_newer_catalog_than(&self, version: CatalogVersion) -> bool {
        self.catalog != version || self.logged().any(|(_, it)| it.changes_catalog)
    }

    fn retain_writes(&mut self, writer: Xid, writes: &KeySet, max_bytes: usize) -> CommitNumber {
        if self.history.append(writer, writes, max_bytes) {
            let horizon = self.horizon();
            self.history.trim(horizon, max_bytes);
        }
        self.history.end()
    }
}

impl Registry {
    /// Takes the lock, if nothing that was read has been written since the snapshot.
    #[inline]
    fn lock_validated(
        &self,
        reads: &ReadSet<'_>,
        snapshot: CommitNumber,
    ) -> Result<Locked<'_>, Conflict> {
        let mut state = self.state.lock();
        if reads.keys().len() == 0 {
            return Ok(state);
        }
        let mut validated = snapshot;
        let backlog = state.history.sealed_after(reads, snapshot)?;
        if let Some(last) = backlog.last() {
            // A long transaction has much to look through, and others go on committing meanwhile.
            mark!("validated without the lock");
            drop(state);
            backlog.iter().try_for_each(|chunk| chunk.validate(reads, snapshot))?;
            validated = last.end();
            state = self.state.lock();
        }

        state.history.validate(reads, validated).map(|()| state)
    }

    /// It has no place in the serial order, and nothing to make durable.
    fn commit_unchanged(&self, log: &Log, credit: &mut LogCredit, xid: Xid) {
        let mut state = self.state.lock();
        TxnRecord::Commit { xid, changes_catalog: false }.append(log, credit);
        self.end(&mut state, xid, false);
        Self::unlock_and_wake(state);
    }

    /// Makes the commits visible whose records end at or before `through`. False if one of them has
    /// been abandoned: those after it then stay hidden too.
    fn publish(&self, through: Lsn) -> bool {
        let mut state = self.state.lock();
        let abandoned = state.first_abandoned;
        let is_in_order = |record_end| abandoned.is_none_or(|first| record_end < first);
        let is_due = |(_, commit): &(Xid, Logged)| {
            commit.record_end <= through && is_in_order(commit.record_end)
        };
        while let Some((xid, commit)) = { state.logged().find(is_due) } {
            if commit.record_end < through {
                mark!("earlier commit made visible");
            }
            state.visible = state.visible.max(commit.history_end);
            self.end(&mut state, xid, false);
        }
        Self::unlock_and_wake(state);
        is_in_order(through)
    }

    /// The database has halted, and only recovery can tell whether this commit stands. Until then it
    /// counts as aborted, unless a later one has made it visible already.
    #[cold]
    fn abandon(&self, xid: Xid, record_end: Lsn) {
        let mut state = self.state.lock();
        if state.place_of(xid).is_some() {
            state.first_abandoned = state.first_abandoned.into_iter().chain([record_end]).min();
            self.end(&mut state, xid, true);
        }
        Self::unlock_and_wake(state);
    }
}
