//! Who is reading, and since when. A deleted page is reused only once no reader predates its
//! deletion, since such a reader may still hold a link to it.
//!
//! Time is the log position. A reader announces itself before it reads any link, and whoever removes
//! that link takes the same latch afterwards. So the latches order the announcements, with no fence.
//!
//! A standby cannot hold its primary back. There, a reuse makes the older readers fail.

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU64, Label, Mutex, unmodelled::Arc};

use crate::error::{Error, Result};
use crate::page::Lsn;
use crate::rank;

const IDLE: u64 = u64::MAX;

const SINCE: Label = Label::new("reader since")
    .values(|since| if since == IDLE { "idle".into() } else { since.to_string() });

#[repr(align(64))]
struct Since(AtomicU64);

pub struct Horizon {
    /// Every deletion up to here is complete.
    now: AtomicU64,
    /// On a standby, the latest deletion whose page has been reused.
    reused: AtomicU64,
    readers: Mutex<Vec<Arc<Since>>>,
}

impl Horizon {
    pub fn new(now: Lsn) -> Self {
        Self {
            now: AtomicU64::new(now.0).labelled(Label::new("horizon clock")),
            reused: AtomicU64::new(0).labelled(Label::new("reuse horizon")),
            readers: Mutex::new(Vec::new()).labelled(rank::READERS),
        }
    }

    pub fn advance(&self, now: Lsn) {
        self.now.fetch_max(now.0, Release);
    }

    /// Before redo reuses a page that was deleted at `deleted`.
    pub fn note_reuse(&self, deleted: Lsn) {
        self.reused.fetch_max(deleted.0, Relaxed);
    }

    /// Pages deleted up to this position are out of every present reader's reach.
    pub fn oldest(&self) -> Lsn {
        Lsn(self.readers.lock().iter().map(|since| since.0.load(Acquire)).min().unwrap_or(IDLE))
    }
}

/// One connection's announcement.
pub struct HorizonReader {
    pub horizon: Arc<Horizon>,
    announced: Arc<Since>,
    since: std::cell::Cell<u64>,
}

/// Lasts as long as links may be held.
pub struct ReadGuard<'a>(&'a HorizonReader);

impl HorizonReader {
    pub fn new(horizon: Arc<Horizon>) -> Self {
        let announced = Arc::new(Since(AtomicU64::new(IDLE).labelled(SINCE)));
        horizon.readers.lock().push(Arc::clone(&announced));
        Self { horizon, announced, since: IDLE.into() }
    }

    #[inline]
    pub fn begin(&self) -> ReadGuard<'_> {
        self.since.set(self.horizon.now.load(Acquire));
        self.announced.0.store(self.since.get(), Release);
        ReadGuard(self)
    }

    /// After each latch, which orders it after the redo of that page's reuse.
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
        self.horizon.readers.lock().retain(|other| !Arc::ptr_eq(other, &self.announced));
    }
}
