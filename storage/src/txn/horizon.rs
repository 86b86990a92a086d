//! Delays the reuse of a deleted B-tree page until no reader can still hold a link to it.
//!
//! A reader follows a link after releasing the latch of the page that it came from, and the target
//! may be deleted in between. So each reader announces when it began, and a deleted page is reused
//! only once no reader began before its deletion. Time is measured in LSNs.
//!
//! The announcement needs no fence. A reader makes it before it reads any link, and whoever removes
//! that link takes the same latch afterwards, so the latch orders the two.
//!
//! A standby's readers cannot delay the primary. When a standby replays a reuse, the readers that
//! began before the deletion fail with `ReadTooOld`.

use std::collections::BTreeMap;

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU64, Label, Mutex, unmodelled::Arc};

use crate::error::{Error, Result};
use crate::page::{FileId, Lsn};
use crate::rank;

/// What a connection announces while it is not reading.
const IDLE: u64 = u64::MAX;

const SINCE: Label = Label::new("reader since")
    .values(|since| if since == IDLE { "idle".into() } else { since.to_string() });

/// The LSN at which one connection's read began, on a cache line of its own.
#[repr(align(64))]
struct ReaderSlot(AtomicU64);

/// The clock and the list of readers, which all connections share. It has nothing to do with the
/// registry's horizon, which is a transaction id.
pub struct PageReuseHorizon {
    /// The clock. Every page deletion up to this LSN is complete.
    now: AtomicU64,
    /// On a standby, the LSN of the latest deletion whose page has been reused.
    reused: AtomicU64,
    /// The readers of each tree.
    readers: Mutex<BTreeMap<FileId, Vec<Arc<ReaderSlot>>>>,
}

impl PageReuseHorizon {
    pub fn new(now: Lsn) -> Self {
        Self {
            now: AtomicU64::new(now.0).labelled(Label::new("horizon clock")),
            reused: AtomicU64::new(0).labelled(Label::new("reuse horizon")),
            readers: Mutex::new(BTreeMap::new()).labelled(rank::READERS),
        }
    }

    /// Moves the clock forward to `now`, after a page deletion or a replayed record.
    pub fn advance(&self, now: Lsn) {
        self.now.fetch_max(now.0, Release);
    }

    /// Makes the readers that began before `deleted` fail their next check. Redo calls it before it
    /// reuses a page that was deleted at that LSN.
    pub fn note_reuse(&self, deleted: Lsn) {
        self.reused.fetch_max(deleted.0, Relaxed);
    }

    /// Whether `note_reuse(deleted)` would fail a reader that no earlier reuse has failed.
    pub fn would_fail_a_reader(&self, deleted: Lsn) -> bool {
        let at_risk = self.reused.load(Relaxed)..deleted.0;
        let readers = self.readers.lock();
        readers.values().flatten().any(|since| at_risk.contains(&since.0.load(Acquire)))
    }

    /// Returns the LSN at which the oldest active reader of any tree began, or the highest LSN if
    /// there is none.
    pub fn oldest(&self) -> Lsn {
        oldest_of(self.readers.lock().values().flatten())
    }
}

fn oldest_of<'a>(readers: impl IntoIterator<Item = &'a Arc<ReaderSlot>>) -> Lsn {
    Lsn(readers.into_iter().map(|since| since.0.load(Acquire)).min().unwrap_or(IDLE))
}

/// One connection's registration with the [`PageReuseHorizon`], for one tree.
pub struct HorizonReader {
    pub horizon: Arc<PageReuseHorizon>,
    tree: FileId,
    announced: Arc<ReaderSlot>,
    /// A copy of `announced`, which the connection reads without an atomic operation.
    since: std::cell::Cell<u64>,
}

/// Marks a read as active. Keep it for as long as any link to a page is held.
pub struct ReadGuard<'a>(&'a HorizonReader);

impl HorizonReader {
    pub fn new(horizon: Arc<PageReuseHorizon>, tree: FileId) -> Self {
        let announced = Arc::new(ReaderSlot(AtomicU64::new(IDLE).labelled(SINCE)));
        horizon.readers.lock().entry(tree).or_default().push(Arc::clone(&announced));
        Self { horizon, tree, announced, since: IDLE.into() }
    }

    /// Returns the LSN at which the tree's oldest active reader began, or the highest LSN if there
    /// is none. No active reader can reach a page that was deleted at or before it.
    pub fn oldest(&self) -> Lsn {
        oldest_of(&self.horizon.readers.lock()[&self.tree])
    }

    /// Announces a read, which lasts until the guard is dropped.
    #[inline]
    pub fn begin(&self) -> ReadGuard<'_> {
        self.since.set(self.horizon.now.load(Acquire));
        self.announced.0.store(self.since.get(), Release);
        ReadGuard(self)
    }

    /// Fails with `ReadTooOld` if a page that was deleted after this read began has been reused.
    ///
    /// Call it after taking each latch. If redo has reused the latched page, it called `note_reuse`
    /// first, and the latch makes that store visible here.
    #[inline]
    pub fn check(&self) -> Result<()> {
        let is_too_old = self.since.get() < self.horizon.reused.load(Relaxed);
        if is_too_old { Err(Error::ReadTooOld) } else { Ok(()) }
    }
}

impl Drop for ReadGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.since.set(IDLE);
        self.0.announced.0.store(IDLE, Release);
    }
}

impl Drop for HorizonReader {
    fn drop(&mut self) {
        let mut readers = self.horizon.readers.lock();
        let of_tree = readers.get_mut(&self.tree).expect("this reader is among them");
        of_tree.retain(|other| !Arc::ptr_eq(other, &self.announced));
        if of_tree.is_empty() {
            readers.remove(&self.tree);
        }
    }
}
