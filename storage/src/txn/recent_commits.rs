//! Taking a snapshot without the registry's lock, by bringing the connection's last one up to date.
//!
//! Commits are numbered in the order of the log, and a ring holds the ids of the latest. Those up
//! to one number are *visible*. A snapshot knows the last number that it includes, so it catches up
//! by marking the later visible ids as ended.
//!
//! ```text
//! number    41    42    43    44
//! id        7     9     8     10
//!           ^           ^     ^
//!           snapshot    |     logged
//!                       visible          The snapshot gains 9 and 8.
//! ```
//!
//! # Rules
//!
//! 1. Only the holder of the registry's lock adds to the ring. It raises `logged` before it
//!    overwrites an id, and a reader looks at `logged` after it has read one. So a reader that the
//!    ring has overtaken finds out, and takes the lock instead.
//! 2. Whatever else outdates a snapshot raises the *generation*, under the lock: an abort, a change
//!    to the catalog, replay and promotion. A snapshot of an earlier generation is replaced under
//!    the lock. A change to the catalog raises the generation before it becomes visible.
//! 3. A horizon must not overlook a reader, or pruning would remove versions that it can see. With
//!    these two fences, either the reader catches up with all that the horizon counts as ended, or
//!    the horizon takes account of the reader (scenario `txn/snapshot-reuse-vs-horizon`):
//!
//! ```text
//! reader                   whoever computes a horizon
//! announce the snapshot    read which ids have ended
//! fence                    fence
//! catch up again           read the announcements
//! ```
//!
//! 4. A snapshot includes every commit that returned before it was asked for, even if nothing else
//!    orders the two threads. So a committer has a fence after it raises `visible`, and a reader has
//!    one before its last load of it.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicU64, AtomicU64Table, Label, fence};

use super::snapshot_slots::SnapshotSlot;
use super::{Snapshot, Xid};

/// A commit's place in the order of the log, counting from one at opening. Zero stands before all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CommitNumber(pub u64);

/// Snapshots of one generation differ only by the commits in the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Generation(u64);

/// The counters that say which part of the [`CommitRing`] a snapshot needs.
pub(super) struct RecentCommits {
    generation: AtomicU64,
    logged: AtomicU64,
    visible: AtomicU64,
    /// How many row versions the logged commits have deleted or replaced.
    superseded: AtomicU64,
}

/// The ids of the latest commits, each at its number modulo the ring's length.
pub(super) struct CommitRing {
    ids: AtomicU64Table,
    length: u64,
}

impl CommitRing {
    /// Makes a ring for `1 << bits` commits.
    pub(super) fn new(bits: u32) -> Self {
        let ids = AtomicU64Table::zeroed(1 << bits, Label::new("recent commit"));
        Self { ids, length: 1 << bits }
    }

    #[inline]
    fn place_of(&self, number: CommitNumber) -> usize {
        (number.0 & (self.length - 1)) as usize
    }
}

impl RecentCommits {
    pub(super) fn new() -> Self {
        let counter = |name| AtomicU64::new(0).labelled(Label::new(name));
        Self {
            generation: counter("snapshot generation"),
            logged: counter("logged commits"),
            visible: counter("visible commits"),
            superseded: counter("superseded count"),
        }
    }

    #[inline]
    pub(super) fn generation(&self) -> Generation {
        Generation(self.generation.load(Relaxed))
    }

    /// Marks every kept snapshot as out of date (rule 2). The caller must hold the registry's lock.
    pub(super) fn advance_generation(&self) {
        self.generation.store(self.generation().0 + 1, Relaxed);
    }

    #[inline]
    pub(super) fn superseded(&self) -> u64 {
        self.superseded.load(Relaxed)
    }

    /// Adds the next commit (rule 1). The caller must hold the registry's lock.
    #[inline]
    pub(super) fn add(&self, ring: &CommitRing, number: CommitNumber, xid: Xid, superseded: u64) {
        self.logged.store(number.0, Relaxed);
        ring.ids.store(ring.place_of(number), xid.0, Release);
        if superseded > 0 {
            self.superseded.store(self.superseded() + superseded, Relaxed);
        }
    }

    #[inline]
    pub(super) fn visible(&self) -> CommitNumber {
        CommitNumber(self.visible.load(Acquire))
    }

    /// Shows the commits up to `through` to new snapshots (rule 4).
    #[inline]
    pub(super) fn make_visible(&self, through: CommitNumber) {
        self.visible.fetch_max(through.0, Release);
        fence(SeqCst);
    }

    /// Tries to bring `kept` up to date and to announce it in `slot` (rule 3). After `None`, the
    /// caller must replace both the snapshot and the announcement.
    #[inline]
    pub(super) fn try_reuse(
        &self,
        ring: &CommitRing,
        kept: &mut Snapshot,
        slot: &SnapshotSlot,
    ) -> Option<()> {
        self.catch_up(ring, kept, slot)?;
        let announced = kept.oldest;
        slot.set(Some(announced));
        fence(SeqCst);
        self.catch_up(ring, kept, slot)?;
        if kept.oldest != announced {
            mark!("writer ended during a reuse");
            slot.set(Some(kept.oldest));
        }
        mark!("snapshot reused");
        Some(())
    }

    /// Adds the visible commits to `kept`, or returns `None` if the ring cannot tell what has ended.
    #[inline]
    fn catch_up(&self, ring: &CommitRing, kept: &mut Snapshot, slot: &SnapshotSlot) -> Option<()> {
        let generation = kept.generation?;
        let visible = self.visible();
        if kept.last_commit < visible {
            slot.superseded_before.store(self.superseded(), Relaxed);
        }
        while kept.last_commit < visible {
            let number = CommitNumber(kept.last_commit.0 + 1);
            let xid = Xid(ring.ids.load(ring.place_of(number), Acquire)?);
            if self.logged.load(Relaxed) - number.0 >= ring.length {
                mark!("snapshot overtaken by the ring");
                return None;
            }
            // After many aborts, the snapshot would have to list them all as running.
            (self.generation() == generation).then_some(())?;
            mark!("snapshot caught up");
            kept.add_commit(number, xid);
        }
        (self.generation() == generation).then_some(())
    }
}

impl Snapshot {
    /// Marks `xid` as ended. The lower ids that the snapshot has not heard of were running then.
    #[inline]
    fn add_commit(&mut self, number: CommitNumber, xid: Xid) {
        if xid < self.next {
            self.running.retain(|&running| running != xid);
        } else {
            self.running.extend((self.next.0..xid.0).map(Xid));
            self.next = Xid(xid.0 + 1);
        }
        self.oldest = self.running.first().copied().unwrap_or(self.next);
        self.last_commit = number;
    }
}
