//! Committing: validation, the commit record, and making commits visible in order.
//!
//! Serializable transactions behave as if each ran alone at the moment of its commit record. The
//! method is backward optimistic validation (Kung and Robinson, 1981), over keys and ranges.
//!
//! 1. A transaction passes *validation* if nothing that it read has been written by a commit that
//!    its snapshot does not include. Those include the commits that are logged but still being
//!    flushed.
//! 2. The last part of validation, the commit record and the addition to the commit history share
//!    one critical section of the registry's lock. So the log has the commits in their serial
//!    order, and a crashed database or a lagging standby has a prefix of that order.
//! 3. Commits become visible in the same order. So every snapshot is a prefix of it too, and a
//!    transaction that only reads needs no validation. No committer has to wait for its turn: a
//!    flush that covers one commit covers all the earlier ones, so the thread that returns from it
//!    makes those visible as well.
//! 4. If a flush fails, the database has halted and the committer gets `OutcomeUnknown`. Unless
//!    another thread has already published the commit, it is abandoned: it counts as aborted, and
//!    no later commit may be published. Recovery then finds its record or does not, and that
//!    decides whether it stands.
//!
//! Validation is only about reads. Two writers of one row, or of one unique key, conflict earlier,
//! in their statements: see `heap::write`, and `table::unique` in the `latchwork` crate.
//!
//! For example, A and B each read keys x and y under the same snapshot, and then A writes x and B
//! writes y. A commits first, which adds x to the history. B's validation finds x there, after B's
//! snapshot and in B's read set, so B fails with a conflict.

use latchwork_facade::mark;

use super::history::ReadSet;
use super::keys::KeySet;
use super::recent_commits::CommitNumber;
use super::record::TxnRecord;
use super::registry::{Registry, RegistryGuard, RegistryState};
use super::{CatalogVersion, Txn, TxnOutcome, Xid};
use crate::error::{Conflict, Error, Result};
use crate::page::Lsn;
use crate::wal::{Log, LogCredit};

/// What a transaction has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    /// The transaction has no net effect on any row. It may still have changed pages: a row that is
    /// refused as a duplicate has been inserted and deleted again.
    Nothing,
    Rows,
    Definitions,
}

/// A commit that is in the log, and not yet visible.
#[derive(Clone, Copy)]
pub(super) struct LoggedCommit {
    /// The LSN of the end of the commit record.
    record_end: Lsn,
    number: CommitNumber,
    pub changes_catalog: bool,
}

impl Txn {
    /// Validates the transaction, logs its commit, flushes the log and makes the commit visible.
    /// The transaction has ended when this returns, whatever the result.
    ///
    /// `flush` must make the log, up to the given LSN, as durable as the user asked. `note_names`
    /// must add to the read set the names of the tables and indexes that the transaction relies on.
    /// It is called only if a definition has changed since the snapshot.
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
            self.reset();
            return Ok(());
        }
        let LoggedCommit { record_end, number, .. } =
            match self.validate_and_log(id, changes == Changes::Definitions, note_names) {
                Ok(commit) => commit,
                Err(conflict) => return Err(self.abort_and_publish_logged(conflict, flush)),
            };

        let flushed = flush(record_end);
        // The transaction reads nothing more, so its snapshot can go. Its id is still running, and
        // holds the horizon back until the commit is published.
        self.reset();
        if flushed.is_err() {
            self.registry.abandon(id, number);
        } else if !self.publish_on_fast_path(number) && !self.registry.publish(number) {
            // This flush succeeded, yet an earlier commit's failed. That committer found its record
            // not yet durable, and then gave up because something else had halted the database,
            // although a sync that was under way covered both. Publishing this commit without that
            // one would break rule 3.
            self.registry.abandon(id, number);
            return Err(Error::OutcomeUnknown { cause: "an earlier commit has failed".into() });
        }
        flushed
    }

    /// Validates the reads, adds the writes to the history and appends the commit record (rule 2).
    fn validate_and_log(
        &mut self,
        id: Xid,
        changes_catalog: bool,
        note_names: impl FnOnce(&mut KeySet),
    ) -> Result<LoggedCommit, Conflict> {
        let registry = &*self.registry;
        let reads = self.reads.get_mut();
        let mut state = registry.lock_validated(&reads.sort(), self.snapshot.last_commit)?;
        if self.is_serializable && state.has_newer_catalog_than(self.snapshot.catalog) {
            drop(state);
            mark!("names validated");
            note_names(reads);
            state = registry.lock_validated(&reads.sort(), self.snapshot.last_commit)?;
        }

        let number = state.add_to_history(id, self.writes.get_mut(), self.limits.history_bytes);
        registry.commits.add(&registry.commit_ring, number, id, self.superseded.get());
        let record = TxnRecord::Commit { xid: id, changes_catalog };
        // This cannot fail: `lock_table` secured the credit before it gave out the id.
        let record_end = record.append(&self.pool.log, &mut self.credit);
        let place = state.place_of(id).expect("it is running");
        Ok(*state.running[place].commit.insert(LoggedCommit {
            record_end,
            number,
            changes_catalog,
        }))
    }

    /// Aborts after a failed validation, and returns the error to report.
    ///
    /// The commit that caused the conflict may still be flushing. This flushes every logged commit
    /// and makes it visible. Otherwise a retry could take a snapshot without that commit, and fail
    /// in the same way.
    #[cold]
    fn abort_and_publish_logged(
        &mut self,
        conflict: Conflict,
        flush: impl FnOnce(Lsn) -> Result<()>,
    ) -> Error {
        mark!("validation failed");
        self.abort();
        let last_logged = self.registry.lock().logged().max_by_key(|(_, it)| it.number);
        if let Some((_, LoggedCommit { record_end, number, .. })) = last_logged {
            mark!("rival was still syncing");
            if flush(record_end).is_err() || !self.registry.publish(number) {
                return self.pool.log.health.halted();
            }
        }
        // The rival may have been abandoned, and then a retry would not help.
        self.pool.log.health.check().err().unwrap_or(Error::Conflict(conflict))
    }
}

impl RegistryState {
    /// Returns the commits that are logged and not yet visible.
    fn logged(&self) -> impl Iterator<Item = (Xid, LoggedCommit)> {
        self.running.iter().filter_map(|running| Some((running.xid, running.commit?)))
    }

    /// Whether a change to the catalog has been logged since `version`, visible or not.
    #[inline]
    fn has_newer_catalog_than(&self, version: CatalogVersion) -> bool {
        self.catalog != version || self.logged().any(|(_, it)| it.changes_catalog)
    }

    /// Adds a commit's write set to the history, and returns the commit's number.
    fn add_to_history(&mut self, writer: Xid, writes: &KeySet, max_bytes: usize) -> CommitNumber {
        if self.history.append(writer, writes, max_bytes) {
            let horizon = self.horizon();
            self.history.trim(horizon, max_bytes);
        }
        self.history.end()
    }
}

impl Registry {
    /// Validates `reads` against the commits after `since`. On success, returns with the
    /// registry's lock held, so that no other commit can be logged before the caller's.
    #[inline]
    fn lock_validated(
        &self,
        reads: &ReadSet<'_>,
        since: CommitNumber,
    ) -> Result<RegistryGuard<'_>, Conflict> {
        let mut state = self.lock();
        // Only a serializable transaction records its reads, so this is how the others skip
        // validation.
        if reads.keys().len() == 0 {
            return Ok(state);
        }
        let mut validated = since;
        let backlog = state.history.sealed_after(reads, since)?;
        if let Some(last) = backlog.last() {
            // A long transaction may have many sealed chunks to check. Do that without the lock, so
            // that others can go on committing, and then check what they added.
            mark!("validated without the lock");
            drop(state);
            backlog.iter().try_for_each(|chunk| chunk.validate(reads, since))?;
            validated = last.end();
            state = self.lock();
        }

        state.history.validate(reads, validated).map(|()| state)
    }

    /// Commits a transaction that has an id but has no net effect on any row. It has no place in
    /// the serial order and nothing to make durable, so it needs neither validation nor a flush.
    fn commit_unchanged(&self, log: &Log, credit: &mut LogCredit, xid: Xid) {
        let mut state = self.lock();
        TxnRecord::Commit { xid, changes_catalog: false }.append(log, credit);
        self.end(&mut state, xid, TxnOutcome::Committed);
        Self::unlock_and_wake(state);
    }

    /// Makes the commits up to `through` visible (rule 3), and wakes those who wait for them. Returns
    /// false if one of them has been abandoned, in which case those after it stay hidden too.
    fn publish(&self, through: CommitNumber) -> bool {
        let mut state = self.lock();
        let before_abandoned = state.first_abandoned.map(|first| CommitNumber(first.0 - 1));
        let last = before_abandoned.map_or(through, |before| before.min(through));
        self.end_commits_through(&mut state, last);
        self.commits.make_visible(last);
        Self::unlock_and_wake(state);
        last == through
    }

    /// Ends the ids of the commits up to `through`.
    #[inline]
    pub(super) fn end_commits_through(&self, state: &mut RegistryState, through: CommitNumber) {
        if through <= state.visible {
            return;
        }
        state.visible = through;
        // This goes in the order of the ids, and not of the log. That does not matter, since nobody
        // reads the running set meanwhile.
        while let Some((xid, commit)) = { state.logged().find(|(_, it)| it.number <= through) } {
            if commit.number < through {
                mark!("earlier commit made visible");
            }
            self.end(state, xid, TxnOutcome::Committed);
        }
    }

    /// Gives up on a logged commit, because its flush or an earlier commit's has failed.
    ///
    /// The database has halted, and only recovery can tell whether the commit stands. Until then it
    /// counts as aborted, unless a later committer has already made it visible.
    #[cold]
    fn abandon(&self, xid: Xid, number: CommitNumber) {
        let mut state = self.lock();
        self.revoke_permits(&mut state);
        if state.place_of(xid).is_some() {
            state.first_abandoned = state.first_abandoned.into_iter().chain([number]).min();
            self.end(&mut state, xid, TxnOutcome::Aborted);
        }
        Self::unlock_and_wake(state);
    }
}
