//! The write-ahead log: framing, appending, group commit and reading. It treats each record's
//! payload as opaque bytes.
//!
//! The log is one stream of bytes, stored in equal-sized files called *segments*. A position in it
//! is an [`Lsn`]. A record's LSN is the position where it *ends*, so the record is durable once
//! `durable` is at least its LSN.
//!
//! # Positions
//!
//! ```text
//! durable <= written <= end <= promised <= allocated
//! ```
//!
//! | Position | The log up to here |
//! |---|---|
//! | `durable` | has been synced, and survives a power loss |
//! | `written` | has been handed to the operating system |
//! | `end` | has been reserved for records. What is not yet written is in a buffer, the *tail*, or is being copied there |
//! | `promised` | is appended, or has been promised to writers as [`LogCredit`] |
//! | `allocated` | has room allocated in the segment files |
//!
//! To log a change, a writer calls [`Log::secure`] for credit, changes its pages, and spends the
//! credit on [`Log::append_if_current`]. To make a record durable, it calls [`Log::sync_up_to`]
//! with that record's LSN. For a transaction, that record is its commit record.
//!
//! After each sync, the `durable` position is also written to a small file of the same name.
//! Recovery reads it to tell a damaged log from a torn end, and backup and log shipping to learn
//! how much they may copy. The file is not synced, so after a crash it is only a lower bound.
//!
//! # Rules
//!
//! 1. Appending must not fail, because the pages have already changed by then. So it spends
//!    credit: room in the files that was allocated beforehand. A full disk is reported when the
//!    credit is secured, before anything has changed. Securing credit can do I/O, even while the
//!    writer holds latches: it may write out the tail, or grow the files. Appending takes no lock
//!    and does no I/O, unless the tail is full: see `ring`.
//! 2. One thread at a time syncs the log, and it covers everything copied so far. The threads
//!    that waited meanwhile often find their records already durable. This is group commit. Writes
//!    are batched too, under an ordinary mutex.
//! 3. A failed write or sync of the log halts the database (see [`Health`]). So does a failed write
//!    of the `durable` file, which fails the waiting commits although their sync succeeded. A
//!    thread tests the halt flag after it has become the one to write or sync. Otherwise a waiter
//!    could repeat a failed sync, see it succeed although the operating system had dropped the
//!    data, and acknowledge a lost commit (scenario `wal/commit-vs-disk-faults`).
//! 4. A *checkpoint* writes the changed pages to their files, so that recovery can start later in
//!    the log. The log's *redo point* is where the latest checkpoint began, and where recovery will
//!    start once that checkpoint is complete. A crash can tear a page that is being written. So a
//!    page's first change after the redo point must log a *full-page image*: a copy of the page as
//!    that change leaves it. A record that was built for an earlier redo point may lack images, so
//!    it is refused, and its writer builds it again.
//! 5. A write or a sync of the log never has to open a file, since that can fail for want of a
//!    descriptor. A file is opened before its room is promised, and closed once it is durable.
//! 6. A primary's log never needs more of the disk than it already has: see `reserve`.
//!
//! # Lock order
//!
//! `growth`, `allocated`, `is_syncing`, `writing`, `open_files`.
//!
//! # After a crash
//!
//! Everything before `durable` is intact. Beyond it, any part may be missing or torn, so valid
//! records can lie after a *hole* in the log. Recovery ends the log at the first invalid record,
//! and uses each record's [`Epoch`] to make sure that those after the hole are never accepted
//! later.

mod flush;
mod frame;
mod growth;
mod health;
mod hold;
mod inventory;
mod open_files;
mod reader;
mod reserve;
mod ring;
mod segments;
mod space;
mod tail;

use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Condvar, Label, Mutex, unmodelled::Arc};

use crate::error::Result;
use crate::page::Lsn;
use crate::rank;
use flush::LogWriter;
pub use frame::{
    Epoch, HEADER_BYTES, LogFrame, LogFrameBuffer, LogFrameError, MAX_RECORD_BYTES, NewRecord,
    Payload,
};
use growth::SegmentGrowth;
pub use health::Health;
pub use hold::LogHold;
use open_files::OpenFiles;
pub use reader::LogReader;
pub use reserve::Need;
pub use ring::RingTail;
pub use segments::{LogFile, SEGMENT_BYTES, Segment, Segments};
pub use space::LogCredit;
pub use tail::{RedoPointMoved, RedoRole, Tail, TailFactory};

#[derive(Clone, Copy, Debug)]
pub struct LogTuning {
    /// The tail is written out once it holds about this many bytes.
    pub buffer_bytes: u64,
    /// The tail has room for twice `buffer_bytes`, or for this many if that is more.
    pub least_tail_bytes: u64,
    pub tail: TailFactory,
    /// The step by which a new segment file is lengthened.
    pub growth_bytes: u64,
    /// How much credit a writer takes beyond what it needs, so that it seldom has to ask again.
    pub credit_bytes: u64,
    /// The least size of the reserve that keeps the log going on a full disk.
    pub reserve_bytes: u64,
    /// About how many of the log's files may be open at once.
    pub open_files: usize,
    /// Whether to write the log through a memory mapping, where the platform allows it.
    pub is_mapped: bool,
}

/// Stands in place of the epoch in a primary's log whose epoch has yet to begin. Recovery would not
/// accept a record that was appended now, nor any after it.
const AWAITED: u64 = u64::MAX;

/// The writing side of the log, shared by all threads. The module's documentation defines its
/// positions.
pub struct Log {
    pub segments: Segments,
    pub health: Arc<Health>,
    tuning: LogTuning,
    growth: Mutex<SegmentGrowth>,
    allocated: Mutex<Lsn>,
    /// Rises only under the lock of `allocated`, so it never passes that. A refund lowers it
    /// without the lock.
    promised: AtomicU64,
    /// The size of the reserve while it is whole, and otherwise zero. It is `u64::MAX` for a log
    /// that keeps none. It is only a hint: decisions about files are made under the `growth` lock.
    whole_reserve: AtomicU64,
    /// Once the log's end reaches this position, old log should be recycled to relieve a full disk.
    /// It too is only a hint.
    relief_due_at: AtomicU64,
    tail: Box<dyn Tail>,
    /// The epoch that new records are stamped with, or `AWAITED`. It changes only while nothing else
    /// is being appended, and the next append orders later ones after the change.
    epoch: AtomicU64,
    /// About how many bytes of the log since the redo point are full-page images.
    image_bytes: CachePadded<AtomicU64>,
    /// Held by the one thread that is writing the tail to the files.
    writing: CachePadded<Mutex<LogWriter>>,
    written: CachePadded<AtomicU64>,
    /// True while some thread is leading a sync. The lock is not held during the sync itself.
    is_syncing: CachePadded<Mutex<bool>>,
    sync_has_ended: Condvar,
    durable: AtomicU64,
    open_files: Mutex<OpenFiles>,
}

impl Log {
    /// Opens the log at `end`, up to which it must already be durable. This touches no file. Call
    /// [`take_stock`](Self::take_stock) before anything is appended.
    pub fn resume(segments: Segments, health: Arc<Health>, end: Lsn, tuning: LogTuning) -> Self {
        let unset = |name| AtomicU64::new(u64::MAX).labelled(Label::new(name));
        let position = |name| AtomicU64::new(end.0).labelled(Label::new(name));
        Self {
            segments,
            health,
            tuning,
            growth: Mutex::new(SegmentGrowth::from(end)).labelled(rank::LOG_GROWTH),
            allocated: Mutex::new(end).labelled(rank::LOG_SPACE),
            promised: position("promised position"),
            whole_reserve: unset("log reserve"),
            relief_due_at: unset("relief position"),
            tail: (tuning.tail)(end, tuning.least_tail_bytes.max(2 * tuning.buffer_bytes)),
            epoch: AtomicU64::new(0).labelled(Label::new("log epoch")),
            image_bytes: CachePadded(AtomicU64::new(0).labelled(Label::new("image count"))),
            writing: CachePadded(Mutex::new(LogWriter::starting_at(end)).labelled(rank::LOG_WRITE)),
            written: CachePadded(position("written position")),
            is_syncing: CachePadded(Mutex::new(false).labelled(rank::LOG_SYNC)),
            sync_has_ended: Condvar::new().labelled(Label::new("end of a sync")),
            durable: position("durable position"),
            open_files: Mutex::new(OpenFiles::default()).labelled(rank::LOG_SEGMENTS),
        }
    }

    pub fn end(&self) -> Lsn {
        self.tail.end()
    }

    /// Returns a recent redo point, to build a first record for.
    pub fn redo_point(&self) -> Lsn {
        self.tail.redo_point()
    }

    /// Returns about how many bytes of full-page images have been logged since the redo point.
    pub fn image_bytes(&self) -> u64 {
        self.image_bytes.load(Relaxed)
    }

    /// Makes [`secure`](Self::secure) fail until [`set_epoch`](Self::set_epoch). Only a full disk
    /// keeps an open database from beginning its epoch, so that is the error.
    pub fn await_epoch(&self) {
        self.epoch.store(AWAITED, Relaxed);
    }

    pub fn set_epoch(&self, epoch: Epoch) {
        self.epoch.store(epoch.0.into(), Relaxed);
    }

    /// Appends a record that changes pages, and returns its LSN.
    ///
    /// `built_for` is the redo point by which the caller decided which pages need images. If it is
    /// out of date, nothing is appended (rule 4). `image_bytes` is how much of the payload is
    /// images.
    #[inline]
    pub fn append_if_current(
        &self,
        credit: &mut LogCredit,
        payload: Payload<'_>,
        image_bytes: usize,
        built_for: Lsn,
    ) -> Result<Lsn, RedoPointMoved> {
        let record = NewRecord::Own(payload);
        let end = self.tail.append(self, record, RedoRole::BuiltFor(built_for))?;
        credit.spend(record.framed_bytes());
        if image_bytes > 0 {
            self.image_bytes.fetch_add(image_bytes as u64, Relaxed);
        }
        self.refund_unless_kept(credit);
        Ok(end)
    }

    /// Appends a record that changes no page, and returns its LSN.
    #[inline]
    pub fn append(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        self.push(credit, NewRecord::Own(payload), RedoRole::None)
    }

    /// Appends a record, makes its end the new redo point, and returns that. One thread calls it at
    /// a time.
    pub fn append_redo_point(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        self.image_bytes.store(0, Relaxed);
        self.push(credit, NewRecord::Own(payload), RedoRole::Moves)
    }

    /// Appends a record from the primary to a standby's log, byte for byte and at the same
    /// position.
    pub fn append_copy(&self, credit: &mut LogCredit, frame: &LogFrame<'_>) {
        self.push(credit, NewRecord::Copy(frame), RedoRole::None);
    }

    #[inline]
    fn push(&self, credit: &mut LogCredit, record: NewRecord<'_>, role: RedoRole) -> Lsn {
        credit.spend(record.framed_bytes());
        self.tail.append(self, record, role).ok().expect("only a change to pages is refused")
    }

    /// Returns the header of a record that the tail has given the place `start`.
    #[inline]
    pub fn header_for(&self, record: NewRecord<'_>, start: Lsn) -> [u8; HEADER_BYTES] {
        match record {
            NewRecord::Own(payload) => {
                let epoch = Epoch(self.epoch.load(Relaxed) as u32);
                payload.header(start, epoch, Lsn(self.durable.load(Relaxed)))
            }
            NewRecord::Copy(frame) => {
                assert_eq!(start, frame.start, "a copy of the log has the same positions");
                *frame.bytes.first_chunk().expect("a frame has a header")
            }
        }
    }
}
