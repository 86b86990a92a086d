//! Reusing a connection's last snapshot without taking the registry's lock.
//!
//! The *generation* is a counter that rises whenever a writer ends. A snapshot is up to date for as
//! long as the generation is the one that it was taken in. The danger is that a reader finds its
//! snapshot up to date, a writer then ends, and pruning computes a horizon that overlooks the
//! reader and removes versions that it can see. This order of steps prevents that:
//!
//! ```text
//! reader                        a writer that ends, and then anyone
//! announce the kept snapshot    raise the generation
//! fence                         fence
//! check the generation          read the announcements, to compute a horizon
//! ```
//!
//! With both fences, either the reader sees the new generation and takes a new snapshot, or the
//! horizon takes account of the reader (scenario `txn/snapshot-reuse-vs-horizon`).

use latchwork_facade::mark;
use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicU64, Label, fence};

use super::{Snapshot, Xid};

/// The bit of an announcement that says that [`SnapshotSlot::watch`] has seen it. No id has it.
const WATCHED: u64 = 1 << 63;

const HELD: Label = Label::new("held snapshot").values(|held| match held & !WATCHED {
    0 => "none".into(),
    oldest => format!("from id {oldest}"),
});

/// Where one connection announces the snapshot that it holds, by storing its `oldest` id.
pub(super) struct SnapshotSlot {
    held: CachePadded<AtomicU64>,
    /// The registry's count of superseded versions when the snapshot was taken. It is used only
    /// under the registry's lock.
    pub superseded_before: AtomicU64,
}

impl SnapshotSlot {
    pub(super) fn new() -> Self {
        Self {
            held: CachePadded(AtomicU64::new(Xid::NONE.0).labelled(HELD)),
            superseded_before: AtomicU64::new(0).labelled(Label::new("superseded count")),
        }
    }

    /// Announces a snapshot, or with `None` withdraws it. The store is a release, so a thread that
    /// sees it, and then prunes, is ordered after every read under the previous snapshot.
    #[inline]
    pub(super) fn set(&self, oldest: Option<Xid>) {
        self.held.store(oldest.unwrap_or(Xid::NONE).0, Release);
    }

    pub(super) fn get(&self) -> Option<Xid> {
        Self::decode(self.held.load(Acquire))
    }

    /// As `get`, and also tells whether an earlier call saw this very announcement. The next `set`
    /// clears the mark that it leaves, so beginning a transaction need not read a clock.
    pub(super) fn watch(&self) -> Option<(Xid, bool)> {
        self.get()?;
        // A load and a store would announce a snapshot again that was withdrawn between the two.
        let held = self.held.fetch_or(WATCHED, Relaxed);
        Self::decode(held).map(|oldest| (oldest, held & WATCHED != 0))
    }

    fn decode(held: u64) -> Option<Xid> {
        Some(Xid(held & !WATCHED)).filter(|&oldest| oldest != Xid::NONE)
    }
}

/// Snapshots of one generation agree on which transactions have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Generation(pub u64);

/// The counter that holds the current generation.
pub(super) struct Generations(AtomicU64);

impl Generations {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0).labelled(Label::new("snapshot generation")))
    }

    #[inline]
    pub(super) fn current(&self) -> Generation {
        Generation(self.0.load(Relaxed))
    }

    /// Marks every kept snapshot as out of date. The caller must hold the registry's lock.
    pub(super) fn advance(&self) {
        self.0.store(self.current().0 + 1, Relaxed);
        fence(SeqCst);
    }

    /// Tries to hold `kept` again. Returns true if it is up to date, and has been announced in
    /// `slot`. After false, `slot` may still announce it, and the caller must overwrite that.
    #[inline]
    pub(super) fn try_reuse(&self, kept: &Snapshot, slot: &SnapshotSlot) -> bool {
        let is_current = || kept.generation == Some(self.current());
        if !is_current() {
            return false;
        }
        slot.set(Some(kept.oldest));
        fence(SeqCst);
        if !is_current() {
            mark!("writer ended during a reuse");
            return false;
        }
        mark!("snapshot reused");
        true
    }
}
