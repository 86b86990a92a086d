//! Holding a snapshot again without the registry's lock.
//!
//! A reader announces the snapshot that it kept, and only then checks that the *generation* is still
//! that snapshot's. A writer raises the generation as it ends, before any horizon can pass it. Each
//! has a fence between its write and what follows. So either the reader sees that its snapshot is
//! out of date, or the horizon sees the reader (`txn/snapshot-reuse-vs-horizon`).

use latchwork_facade::mark;
use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{AtomicU64, Label, fence};

use super::{Snapshot, Xid};

const HELD: Label = Label::new("held snapshot")
    .values(|oldest| if oldest == 0 { "none".into() } else { format!("from id {oldest}") });

/// One connection's announcement: the `oldest` of the snapshot that it holds.
pub(super) struct SnapshotSlot(CachePadded<AtomicU64>);

impl SnapshotSlot {
    pub(super) fn new() -> Self {
        Self(CachePadded(AtomicU64::new(Xid::NONE.0).labelled(HELD)))
    }

    /// Whoever sees this comes after all that was read with the snapshot before it.
    #[inline]
    pub(super) fn set(&self, oldest: Option<Xid>) {
        self.0.store(oldest.unwrap_or(Xid::NONE).0, Release);
    }

    pub(super) fn get(&self) -> Option<Xid> {
        Some(Xid(self.0.load(Acquire))).filter(|&oldest| oldest != Xid::NONE)
    }
}

/// Snapshots of one generation agree on which transactions have ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Generation(u64);

pub(super) struct Generations(AtomicU64);

impl Generations {
    pub(super) fn new() -> Self {
        Self(AtomicU64::new(0).labelled(Label::new("snapshot generation")))
    }

    #[inline]
    pub(super) fn current(&self) -> Generation {
        Generation(self.0.load(Relaxed))
    }

    /// Under the registry's lock.
    pub(super) fn advance(&self) {
        self.0.store(self.current().0 + 1, Relaxed);
        fence(SeqCst);
    }

    /// True if `kept` is as good as a new snapshot, and is held now.
    #[inline]
    pub(super) fn try_reuse(&self, kept: &Snapshot, hold: &SnapshotSlot) -> bool {
        let is_current = || kept.generation == Some(self.current());
        if !is_current() {
            return false;
        }
        hold.set(Some(kept.oldest));
        fence(SeqCst);
        if !is_current() {
            mark!("writer ended during a reuse");
            return false;
        }
        mark!("snapshot reused");
        true
    }
}
