//! The transaction state that all connections share: which ids are running, which have aborted, and
//! which snapshots are held. Recovery and a standby rebuild it from the log: see `redo`.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::{Relaxed, SeqCst};
use latchwork_facade::sync::{AtomicU64, Label, Mutex, MutexGuard, fence, unmodelled::Arc};

use super::commit::LoggedCommit;
use super::fast_path::FastPath;
use super::history::CommitHistory;
use super::recent_commits::{CommitNumber, CommitRing, RecentCommits};
use super::record::TxnRecord;
use super::reservation::Reservations;
use super::snapshot_slots::SnapshotSlot;
use super::status::{AbortedBits, StatusSummary};
use super::table_locks::TableLocks;
use super::waiting::{Blocker, Waits};
use super::{CatalogVersion, Snapshot, TableId, TxnOutcome, Xid};
use crate::error::{Details, Error, Result};
use crate::rank;
use crate::wal::{Log, LogCredit};

/// The most ids that can be running at once. A primary refuses to exceed it, so if the ids in a log
/// jump far enough to exceed it, that log is damaged.
const MAX_RUNNING: usize = 1 << 16;

/// The base-two logarithms of the lengths of the registry's two rings.
#[derive(Clone, Copy, Debug)]
pub struct RegistryTuning {
    /// For the ring that records which transactions aborted.
    pub status_ring_bits: u32,
    /// For the ring of recent commits. A connection that has missed more takes the registry's lock.
    pub commit_ring_bits: u32,
}

pub(super) struct RunningTxn {
    pub xid: Xid,
    /// Set once the commit record is in the log. The id still counts as running.
    pub commit: Option<LoggedCommit>,
}

pub(super) type RegistryGuard<'a> = MutexGuard<'a, RegistryState>;

/// Everything that the registry's mutex protects.
pub(super) struct RegistryState {
    /// The first id that has neither ended nor been added to `running`.
    pub next: Xid,
    /// The running transactions, in ascending order of id.
    pub running: Vec<RunningTxn>,
    /// Each connection's announcement of the snapshot that it holds.
    pub snapshot_slots: Vec<Arc<SnapshotSlot>>,
    /// The connections that may use the fast path.
    pub permit_holders: Vec<Arc<FastPath>>,
    /// The horizon as it was last computed.
    horizon: Xid,
    pub catalog: CatalogVersion,
    /// No page mentions an id before this one, and no status is kept for those ids.
    frozen_before: Xid,
    /// The ids whose aborted bit is set, in a form that a checkpoint can list.
    aborted: BTreeSet<Xid>,
    pub is_standby: bool,
    /// For each table, the highest id in a [`TxnRecord::Cleanup`] that has been replayed.
    pub cleanups: BTreeMap<TableId, Xid>,
    pub table_locks: TableLocks,
    pub reservations: Reservations,
    pub waits: Waits,
    pub history: CommitHistory,
    /// The commits up to this one have ended, and none after it.
    pub visible: CommitNumber,
    /// The earliest commit whose flush has failed. No later commit may become visible.
    pub first_abandoned: Option<CommitNumber>,
}

/// The transaction state that all connections share.
///
/// The counters share a cache line with the mutex, since every writer changes them all.
#[repr(C)]
pub struct Registry {
    /// The next id to give out.
    pub(super) next_id: AtomicU64,
    pub(super) commits: RecentCommits,
    state: Mutex<RegistryState>,
    pub(super) commit_ring: CachePadded<CommitRing>,
    aborted: AbortedBits,
}

impl RunningTxn {
    fn new(xid: Xid) -> Self {
        Self { xid, commit: None }
    }

    fn changes_catalog(&self) -> bool {
        self.commit.is_some_and(|commit| commit.changes_catalog)
    }
}

impl RegistryState {
    /// Returns the index of `xid` in `running`, or `None` if it is not running.
    pub(super) fn place_of(&self, xid: Xid) -> Option<usize> {
        self.running.binary_search_by_key(&xid, |running| running.xid).ok()
    }

    pub(super) fn oldest_running(&self) -> Xid {
        self.running.first().map_or(self.next, |running| running.xid)
    }

    /// Overwrites `snapshot` with the present state, reusing its allocation.
    fn fill(&self, snapshot: &mut Snapshot) {
        snapshot.running.clear();
        snapshot.running.extend(self.running.iter().map(|running| running.xid));
        snapshot.oldest = self.oldest_running();
        snapshot.next = self.next;
        snapshot.catalog = self.catalog;
        snapshot.is_on_standby = self.is_standby;
        snapshot.last_commit = self.visible;
    }

    /// Returns the oldest id of each snapshot that is held. One that it leaves out includes every id
    /// that has ended (rule 3 in `recent_commits`).
    pub(super) fn held_snapshots(&self) -> impl Iterator<Item = Xid> {
        fence(SeqCst);
        self.snapshot_slots.iter().filter_map(|slot| slot.get())
    }

    /// Adds the ids up to `next`, which is exclusive, to the running set.
    #[inline]
    pub(super) fn add_running_before(&mut self, next: Xid) {
        self.running.extend((self.next.0..next.0).map(Xid).map(RunningTxn::new));
        self.next = next;
    }

    /// Computes the horizon: the oldest id that is running, either at present or in a snapshot that
    /// is held.
    pub(super) fn horizon(&mut self) -> Xid {
        let oldest = self.held_snapshots().fold(self.oldest_running(), Xid::min);
        // Never move backwards. A reader that tries to reuse an outdated snapshot announces it for
        // a moment, before it notices and takes a new one.
        self.horizon = self.horizon.max(oldest);
        self.horizon
    }
}

impl Registry {
    pub fn new(summary: &StatusSummary, is_standby: bool, tuning: RegistryTuning) -> Self {
        let aborted = AbortedBits::new(tuning.status_ring_bits);
        summary.aborted.iter().for_each(|&xid| aborted.set(xid, true));
        let state = RegistryState {
            next: summary.next,
            running: summary.running.iter().copied().map(RunningTxn::new).collect(),
            snapshot_slots: Vec::new(),
            permit_holders: Vec::new(),
            horizon: Xid::NONE,
            catalog: CatalogVersion(summary.has_catalog.into()),
            frozen_before: summary.frozen_before,
            aborted: summary.aborted.iter().copied().collect(),
            is_standby,
            cleanups: BTreeMap::new(),
            table_locks: TableLocks::default(),
            reservations: Reservations::default(),
            waits: Waits::default(),
            history: CommitHistory::new(),
            visible: CommitNumber::default(),
            first_abandoned: None,
        };
        Self {
            next_id: AtomicU64::new(summary.next.0).labelled(Label::new("next id")),
            commits: RecentCommits::new(),
            state: Mutex::new(state).labelled(rank::TRANSACTIONS),
            commit_ring: CachePadded(CommitRing::new(tuning.commit_ring_bits)),
            aborted,
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> RegistryGuard<'_> {
        let mut state = self.state.lock();
        self.absorb_fast_path(&mut state);
        state
    }

    /// Adds the ids that have been given out on the fast path to the running set, and ends those
    /// whose commits have been made visible there (rule 3 in `fast_path`).
    ///
    /// The load of the next id can be relaxed. A caller that knows of an id has learnt it through a
    /// latch, the log's end or a connection's mutex, each of which orders it after the id was taken.
    #[inline]
    pub(super) fn absorb_fast_path(&self, state: &mut RegistryState) {
        state.add_running_before(Xid(self.next_id.load(Relaxed)));
        self.end_commits_through(state, self.commits.visible());
    }

    /// Returns the commit status for a checkpoint to save. Call it after fixing the redo point.
    ///
    /// A commit that is logged but not yet visible counts as committed here. Its record may lie
    /// before the redo point, in which case recovery would never read it.
    pub fn summary(&self) -> StatusSummary {
        let state = self.lock();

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

    /// Returns whether `xid` is running, or `None` if that id has not been given out.
    pub(super) fn is_running(&self, xid: Xid) -> Option<bool> {
        let state = self.lock();
        (xid < state.next).then(|| state.place_of(xid).is_some())
    }

    pub fn is_standby(&self) -> bool {
        self.lock().is_standby
    }

    /// Returns the next id to be given out.
    pub fn next(&self) -> Xid {
        self.lock().next
    }

    /// Returns the ids whose status is known, which are the only ones that a page may mention.
    pub fn known(&self) -> std::ops::Range<Xid> {
        let state = self.lock();
        state.frozen_before..state.next
    }

    /// Returns the horizon. Every id before it has ended, in every snapshot that is held or will be
    /// taken.
    pub fn horizon(&self) -> Xid {
        self.lock().horizon()
    }

    /// Registers a new connection, and returns its slot for announcing snapshots and its fast path.
    pub(super) fn connect(&self) -> (Arc<SnapshotSlot>, Arc<FastPath>) {
        let slot = Arc::new(SnapshotSlot::new());
        let fast_path = Arc::new(FastPath::new());
        let mut state = self.lock();
        state.snapshot_slots.push(Arc::clone(&slot));
        self.offer_permit(&mut state, &fast_path);
        (slot, fast_path)
    }

    pub(super) fn disconnect(&self, slot: &Arc<SnapshotSlot>, fast_path: &Arc<FastPath>) {
        let mut state = self.lock();
        state.snapshot_slots.retain(|other| !Arc::ptr_eq(other, slot));
        state.permit_holders.retain(|other| !Arc::ptr_eq(other, fast_path));
    }

    /// Brings `snapshot` up to date and announces it in `slot`. Takes the lock only if the old
    /// snapshot cannot be reused.
    #[inline]
    pub(super) fn take_snapshot(&self, snapshot: &mut Snapshot, slot: &SnapshotSlot) {
        if self.commits.try_reuse(&self.commit_ring, snapshot, slot).is_none() {
            // See rule 4 in `recent_commits`.
            fence(SeqCst);
            let state = self.lock();
            state.fill(snapshot);
            snapshot.generation = Some(self.commits.generation());
            slot.superseded_before.store(self.commits.superseded(), Relaxed);
            slot.set(Some(snapshot.oldest));
        }
    }

    /// Returns a snapshot of the present without announcing it, so it does not hold the horizon
    /// back.
    pub(super) fn peek(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        self.lock().fill(&mut snapshot);
        snapshot
    }

    /// Returns the first id that would overfill the ring of aborted bits or the running set, if no
    /// more ids ended. It never falls.
    pub(super) fn id_limit(&self, state: &RegistryState) -> Xid {
        let room = MAX_RUNNING.saturating_sub(state.running.len()) as u64;
        Xid((state.frozen_before.0 + self.aborted.capacity).min(state.next.0 + room))
    }

    /// Gives out the next id, if it is before `limit`. It is running from then on.
    #[inline]
    pub(super) fn take_id(&self, limit: Xid) -> Option<Xid> {
        let mut next = self.next_id.load(Relaxed);
        while next < limit.0 {
            match self.next_id.compare_exchange(next, next + 1, Relaxed, Relaxed) {
                Ok(_) => return Some(Xid(next)),
                Err(later) => next = later,
            }
        }
        None
    }

    /// Gives out the next id, and adds it to the running set. Fails if the ring of aborted bits is
    /// full, or if too many ids are running.
    pub(super) fn assign(&self, state: &mut RegistryState) -> Result<Xid> {
        let limit = self.id_limit(state);
        if let Some(xid) = self.take_id(limit) {
            self.absorb_fast_path(state);
            return Ok(xid);
        }
        let capacity = self.aborted.capacity;
        Err(Error::LimitReached(if limit.0 - state.frozen_before.0 == capacity {
            let text = format!(
                "{capacity} transactions have begun since the oldest that is not frozen: end it, and vacuum"
            );
            Details::new(text).with_limit(capacity)
        } else {
            let text = format!("at most {MAX_RUNNING} transactions can be writing at once");
            Details::new(text).with_limit(MAX_RUNNING)
        }))
    }

    /// Logs the abort of `xid`, and ends it.
    ///
    /// Both happen in one critical section. Otherwise a checkpoint could fix its redo point after
    /// the record and still list the id as running. A backup that starts from that checkpoint would
    /// then wait for ever for a record that ends the id.
    pub(super) fn abort(&self, log: &Log, credit: &mut LogCredit, xid: Xid) {
        let mut state = self.lock();
        TxnRecord::Abort(xid).append(log, credit);

        self.end(&mut state, xid, TxnOutcome::Aborted);
        Self::unlock_and_wake(state);
    }

    /// Ends `xid`, and releases its table locks and its waiters. The caller must unlock with
    /// `unlock_and_wake`, which is what wakes them.
    pub(super) fn end(&self, state: &mut RegistryState, xid: Xid, outcome: TxnOutcome) {
        self.stop_running(state, xid, outcome);
        state.table_locks.release(xid);
        state.waits.release(Blocker::Transaction(xid));
    }

    /// Removes `xid` from the running set, and records its outcome. Does nothing if it is not
    /// running.
    pub(super) fn stop_running(&self, state: &mut RegistryState, xid: Xid, outcome: TxnOutcome) {
        let Some(place) = state.place_of(xid) else { return };
        let ended = state.running.remove(place);
        if outcome == TxnOutcome::Aborted {
            self.aborted.set(xid, true);
            state.aborted.insert(xid);
        } else if ended.changes_catalog() {
            state.catalog.0 += 1;
        } else if ended.commit.is_some() {
            // Kept snapshots learn of this one from the ring.
            return;
        }
        self.commits.advance_generation();
    }

    /// Whether every table should be frozen, so that old status can be dropped. That is so once an
    /// eighth of the ring is in use, or the list of aborted ids has grown long.
    pub fn is_freeze_due(&self) -> bool {
        let state = self.lock();
        let limit = self.aborted.capacity;
        state.next.0 - state.frozen_before.0 >= limit / 8
            || state.aborted.len() as u64 >= (limit >> 12).max(limit.min(16))
    }

    /// Drops the status of the ids before `before`, and logs that. The caller must have made sure
    /// that no page mentions any of them.
    pub fn drop_status_before(&self, log: &Log, before: Xid) -> Result<()> {
        if self.lock().frozen_before < before {
            TxnRecord::Frozen(before).log(log)?;
            self.clear_status_before(&mut self.lock(), before);
        }
        Ok(())
    }

    /// Drops the status of the ids before `before`, stopping at the oldest that is running. Their
    /// bits are cleared, ready for the ids that will next use those places in the ring.
    pub(super) fn clear_status_before(&self, state: &mut RegistryState, before: Xid) {
        let before = before.min(state.oldest_running());
        let kept = state.aborted.split_off(&before);
        for xid in std::mem::replace(&mut state.aborted, kept) {
            self.aborted.set(xid, false);
        }
        state.frozen_before = state.frozen_before.max(before);
    }
}

#[test]
fn one_writer_too_many_is_refused_until_another_ends() {
    let tuning = RegistryTuning { status_ring_bits: 20, commit_ring_bits: 0 };
    let registry = Registry::new(&StatusSummary::default(), false, tuning);
    let assign = || registry.assign(&mut registry.lock());
    let last = (0..MAX_RUNNING).fold(Xid::NONE, |_, _| assign().unwrap());
    assert!(assign().unwrap_err().to_string().contains("at most 65536 transactions"));
    registry.end(&mut registry.lock(), last, TxnOutcome::Committed);
    assert_eq!(assign().unwrap(), Xid(last.0 + 1));
}
