//! Which transactions are running, and which snapshots are held.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::{Mutex, MutexGuard, unmodelled::Arc};

use super::commit::Logged;
use super::history::{CommitHistory, CommitNumber};
use super::holds::{Generations, SnapshotSlot};
use super::record::TxnRecord;
use super::reservation::Reservations;
use super::status::{AbortedBits, StatusSummary};
use super::table_locks::TableLocks;
use super::waiting::{Blocker, Waits};
use super::{CatalogVersion, Snapshot, TableId, Xid};
use crate::error::{Details, Error, Result};
use crate::page::Lsn;
use crate::rank;
use crate::wal::{Log, LogCredit};

/// A primary refuses more, so a jump in the log's ids that would need more is damage.
const MAX_RUNNING: usize = 1 << 16;

pub(super) struct Running {
    pub xid: Xid,
    pub commit: Option<Logged>,
}

pub(super) type Locked<'a> = MutexGuard<'a, RegistryState>;

pub(super) struct RegistryState {
    pub next: Xid,
    /// Sorted.
    pub running: Vec<Running>,
    /// One for each connection.
    holds: Vec<Arc<SnapshotSlot>>,
    /// The latest that was worked out.
    horizon: Xid,
    pub catalog: CatalogVersion,
    frozen_before: Xid,
    /// The same as the bits, for summaries.
    aborted: BTreeSet<Xid>,
    is_standby: bool,
    /// The latest [`TxnRecord::Cleanup`] that was replayed for each table.
    cleanups: BTreeMap<TableId, Xid>,
    pub claims: TableLocks,
    pub reservations: Reservations,
    pub waits: Waits,
    pub history: CommitHistory,
    /// The commits before this place in the history are visible, and none after it.
    pub visible: CommitNumber,
    /// The end of the first commit record whose flush has failed.
    pub first_abandoned: Option<Lsn>,
}

#[repr(C)]
pub struct Registry {
    /// Whoever writes it has the lock, so it loses nothing by sharing the lock's cache line.
    generations: Generations,
    pub(super) state: Mutex<RegistryState>,
    aborted: CachePadded<AbortedBits>,
}

impl Running {
    fn new(xid: Xid) -> Self {
        Self { xid, commit: None }
    }

    fn changes_catalog(&self) -> bool {
        self.commit.is_some_and(|commit| commit.changes_catalog)
    }
}

impl RegistryState {
    pub(super) fn place_of(&self, xid: Xid) -> Option<usize> {
        self.running.binary_search_by_key(&xid, |running| running.xid).ok()
    }

    fn oldest_running(&self) -> Xid {
        self.running.first().map_or(self.next, |running| running.xid)
    }

    fn fill(&self, snapshot: &mut Snapshot) {
        snapshot.running.clear();
        snapshot.running.extend(self.running.iter().map(|running| running.xid));
        snapshot.oldest = self.oldest_running();
        snapshot.next = self.next;
        snapshot.catalog = self.catalog;
        snapshot.is_on_standby = self.is_standby;
        snapshot.commits = self.visible;
    }

    pub(super) fn horizon(&mut self) -> Xid {
        let holds = self.holds.iter();
        let oldest = holds.filter_map(|hold| hold.get()).fold(self.oldest_running(), Xid::min);
        // A reader may announce an old snapshot that it is about to give up.
        self.horizon = self.horizon.max(oldest);
        self.horizon
    }
}

impl Registry {
    pub fn new(summary: &StatusSummary, is_standby: bool, ring_bits: u32) -> Self {
        let aborted = AbortedBits::new(ring_bits);
        summary.aborted.iter().for_each(|&xid| aborted.set(xid, true));
        let state = RegistryState {
            next: summary.next,
            running: summary.running.iter().copied().map(Running::new).collect(),
            holds: Vec::new(),
            horizon: Xid::NONE,
            catalog: CatalogVersion(summary.has_catalog.into()),
            frozen_before: summary.frozen_before,
            aborted: summary.aborted.iter().copied().collect(),
            is_standby,
            cleanups: BTreeMap::new(),
            claims: TableLocks::default(),
            reservations: Reservations::default(),
            waits: Waits::default(),
            history: CommitHistory::new(),
            visible: CommitNumber::default(),
            first_abandoned: None,
        };
        let state = Mutex::new(state).labelled(rank::TRANSACTIONS);
        Self { generations: Generations::new(), state, aborted: CachePadded(aborted) }
    }

    /// For a checkpoint, after its redo point: a commit that is logged may lie before that.
    pub fn summary(&self) -> StatusSummary {
        let state = self.state.lock();

        let (committed, running): (Vec<_>, Vec<_>) =
            state.running.iter().partition(|running| running.commit.is_some());
        let has_catalog = state.catalog.0 > 0 || committed.iter().any(|it| it.changes_catalog());
        StatusSummary {
            frozen_before: state.frozen_before,
            next: state.next,
            has_catalog,
            aborted: state.aborted.iter().copied().collect(),
            running: running.iter().map(|running| running.xid).collect(),
        }
    }

    #[inline]
    pub fn is_aborted(&self, xid: Xid) -> bool {
        self.aborted.get(xid)
    }

    /// `None` if the id has not been given out.
    pub(super) fn is_running(&self, xid: Xid) -> Option<bool> {
        let state = self.state.lock();
        (xid < state.next).then(|| state.place_of(xid).is_some())
    }

    pub fn is_standby(&self) -> bool {
        self.state.lock().is_standby
    }

    pub fn next(&self) -> Xid {
        self.state.lock().next
    }

    /// The ids that a page may mention.
    pub fn known(&self) -> std::ops::Range<Xid> {
        let state = self.state.lock();
        state.frozen_before..state.next
    }

    /// Every id before this has ended, as every snapshot that is or will be held agrees.
    pub fn horizon(&self) -> Xid {
        self.state.lock().horizon()
    }

    pub(super) fn connect(&self) -> Arc<SnapshotSlot> {
        let hold = Arc::new(SnapshotSlot::new());
        self.state.lock().holds.push(Arc::clone(&hold));
        hold
    }

    pub(super) fn disconnect(&self, hold: &Arc<SnapshotSlot>) {
        self.state.lock().holds.retain(|other| !Arc::ptr_eq(other, hold));
    }

    #[inline]
    pub(super) fn take_snapshot(&self, snapshot: &mut Snapshot, hold: &SnapshotSlot) {
        if !self.generations.try_reuse(snapshot, hold) {
            let state = self.state.lock();
            state.fill(snapshot);
            snapshot.generation = Some(self.generations.current());
            hold.set(Some(snapshot.oldest));
        }
    }

    /// A snapshot that holds nothing back.
    pub(super) fn peek(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        self.state.lock().fill(&mut snapshot);
        snapshot
    }

    pub(super) fn assign(&self, state: &mut RegistryState) -> Result<Xid> {
        if state.next.0 - state.frozen_before.0 >= self.aborted.capacity {
            let text = format!(
                "{} transactions have begun since the oldest that is not frozen: end it, and vacuum",
                self.aborted.capacity
            );
            return Err(Error::LimitReached(Details::new(text).with_limit(self.aborted.capacity)));
        }
        if state.running.len() >= MAX_RUNNING {
            let limit = format!("at most {MAX_RUNNING} transactions can be writing at once");
            return Err(Error::LimitReached(Details::new(limit).with_limit(MAX_RUNNING)));
        }
        let xid = state.next;
        state.running.push(Running::new(xid));
        state.next.0 += 1;
        Ok(xid)
    }

    /// The record and the end are under one hold of the lock. Otherwise a checkpoint after the record
    /// could list the transaction as running, and its backup would wait for ever.
    pub(super) fn abort(&self, log: &Log, credit: &mut LogCredit, xid: Xid) {
        let mut state = self.state.lock();
        TxnRecord::Abort(xid).append(log, credit);

        self.end(&mut state, xid, true);
        Self::unlock_and_wake(state);
    }

    /// The caller wakes the waiters as it releases the lock.
    pub(super) fn end(&self, state: &mut RegistryState, xid: Xid, is_aborted: bool) {
        self.stop_running(state, xid, is_aborted);
        state.claims.release(xid);
        state.waits.release(Blocker::Transaction(xid));
    }

    fn stop_running(&self, state: &mut RegistryState, xid: Xid, is_aborted: bool) {
        let Some(place) = state.place_of(xid) else { return };
        let ended = state.running.remove(place);
        if is_aborted {
            self.aborted.set(xid, true);
            state.aborted.insert(xid);
        } else if ended.changes_catalog() {
            state.catalog.0 += 1;
        }
        self.generations.advance();
    }

    /// Whether so much status has piled up that every table should be frozen.
    pub fn is_freeze_due(&self) -> bool {
        let state = self.state.lock();
        let limit = self.aborted.capacity;
        state.next.0 - state.frozen_before.0 >= limit / 8
            || state.aborted.len() as u64 >= (limit >> 12).max(limit.min(16))
    }

    /// No page may mention an id before `before`.
    pub fn truncate(&self, log: &Log, before: Xid) -> Result<()> {
        if self.state.lock().frozen_before < before {
            TxnRecord::Frozen(before).log(log)?;
            self.forget(&mut self.state.lock(), before);
        }
        Ok(())
    }

    fn forget(&self, state: &mut RegistryState, before: Xid) {
        let before = before.min(state.oldest_running());
        let kept = state.aborted.split_off(&before);
        for xid in std::mem::replace(&mut state.aborted, kept) {
            self.aborted.set(xid, false);
        }
        state.frozen_before = state.frozen_before.max(before);
    }

    pub(super) fn cleaned_through(&self, table: TableId) -> Xid {
        let state = self.state.lock();
        let of = |table| state.cleanups.get(&table).copied().unwrap_or_default();
        of(table).max(of(TableId::CATALOG))
    }

    /// Before redo of a record that names `xid`. `None` if no primary could have given that id.
    pub fn hear_of(&self, xid: Xid) -> Option<()> {
        self.hear_through(&mut self.state.lock(), xid)
    }

    fn hear_through(&self, state: &mut RegistryState, xid: Xid) -> Option<()> {
        if xid >= state.next {
            let room = MAX_RUNNING.saturating_sub(state.running.len());
            let is_plausible = xid.0 - state.next.0 < room as u64
                && xid.0 - state.frozen_before.0 < self.aborted.capacity;
            is_plausible.then_some(())?;
            let unheard_of = (state.next.0..=xid.0).map(Xid).map(Running::new);
            state.running.extend(unheard_of);
            state.next = Xid(xid.0 + 1);
        }
        Some(())
    }

    /// A record may be redone that the summary already accounts for.
    pub fn redo(&self, record: TxnRecord) -> Option<()> {
        let state = &mut *self.state.lock();
        match record {
            TxnRecord::Commit { xid, changes_catalog } => {
                self.hear_through(state, xid)?;
                state.catalog.0 += u64::from(changes_catalog);
                self.stop_running(state, xid, false);
                // The catalog's version may have moved though the id had ended already.
                self.generations.advance();
            }
            TxnRecord::Abort(xid) => {
                self.hear_through(state, xid)?;
                self.stop_running(state, xid, true);
            }
            TxnRecord::Cleanup { table, through } => {
                let latest = state.cleanups.entry(table).or_default();
                *latest = through.max(*latest);
            }
            TxnRecord::Frozen(before) => self.forget(state, before),
        }
        Some(())
    }

    /// For an epoch whose ids start at `first`: whatever was unfinished before it never will be.
    pub fn abort_before(&self, first: Xid) -> Option<()> {
        let state = &mut *self.state.lock();
        self.hear_through(state, Xid(first.0.checked_sub(1)?))?;

        // Newest first, since removing the oldest moves all the others.
        for place in (0..state.running.partition_point(|running| running.xid < first)).rev() {
            self.stop_running(state, state.running[place].xid, true);
        }
        Some(())
    }

    /// Lets transactions that begin from now on write.
    pub fn promote(&self) {
        let mut state = self.state.lock();
        state.is_standby = false;
        self.generations.advance();
    }
}

#[test]
fn one_writer_too_many_is_refused_until_another_ends() {
    let registry = Registry::new(&StatusSummary::default(), false, 20);
    let assign = || registry.assign(&mut registry.state.lock());
    let last = (0..MAX_RUNNING).fold(Xid::NONE, |_, _| assign().unwrap());
    assert!(assign().unwrap_err().to_string().contains("at most 65536 transactions"));
    registry.end(&mut registry.state.lock(), last, false);
    assert_eq!(assign().unwrap(), Xid(last.0 + 1));
}
