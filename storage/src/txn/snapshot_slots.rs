//! Where each connection announces the snapshot that it holds, so that the horizon does not pass it.

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU64, Label};

use super::Xid;

/// The bit of an announcement that says that [`SnapshotSlot::watch`] has seen it. No id has it.
const WATCHED: u64 = 1 << 63;

const HELD: Label = Label::new("held snapshot").values(|held| match held & !WATCHED {
    0 => "none".into(),
    oldest => format!("from id {oldest}"),
});

/// Where one connection announces the snapshot that it holds, by storing its `oldest` id.
#[repr(align(128))]
pub(super) struct SnapshotSlot {
    held: AtomicU64,
    /// The registry's count of superseded versions when the snapshot was taken. It is only reported.
    pub superseded_before: AtomicU64,
}

impl SnapshotSlot {
    pub(super) fn new() -> Self {
        Self {
            held: AtomicU64::new(Xid::NONE.0).labelled(HELD),
            superseded_before: AtomicU64::new(0).labelled(Label::new("superseded before")),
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
