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
//! | `end` | has been appended. What is not yet written is in a buffer, the *tail* |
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
//! 1. Appending must not fail, because the pages have already changed by then. So it does no I/O,
//!    and spends credit: room in the files that was allocated beforehand. A full disk is reported
//!    when the credit is secured, before anything has changed. Securing credit can do I/O, even
//!    while the writer holds latches: it may write out the tail, or grow the files.
//! 2. One thread at a time syncs the log, and it covers everything appended so far. The threads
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
//!    that change leaves it. The redo point moves only under the tail's lock. A record that was
//!    built for an earlier redo point may lack images, so it is refused, and its writer builds it
//!    again.
//! 5. A write or a sync of the log never has to open a file, since that can fail for want of a
//!    descriptor. A file is opened before its room is promised, and closed once it is durable.
//! 6. A primary's log never needs more of the disk than it already has: see `reserve`.
//!
//! # Lock order
//!
//! `growth`, `allocated`, `is_syncing`, `writing`, `tail`, `open_files`.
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
mod segments;
mod space;

use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Condvar, Label, Mutex, unmodelled::Arc};

use crate::error::Result;
use crate::page::Lsn;
use crate::rank;
use flush::LogWriter;
pub use frame::{
    Epoch, HEADER_BYTES, LogFrame, LogFrameBuffer, LogFrameError, MAX_RECORD_BYTES, Payload,
};
use growth::SegmentGrowth;
pub use health::Health;
pub use hold::LogHold;
use open_files::OpenFiles;
pub use reader::LogReader;
pub use reserve::Need;
pub use segments::{LogFile, SEGMENT_BYTES, Segment, Segments};
pub use space::LogCredit;

#[derive(Clone, Copy, Debug)]
pub struct LogTuning {
    /// The tail is written out once it holds about this many bytes.
    pub buffer_bytes: u64,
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

/// The end of the log, where records are appended.
struct Tail {
    /// The records that have been appended, and that no thread has yet taken to write.
    unwritten: Vec<u8>,
    end: Lsn,
    /// The epoch that new records are stamped with.
    epoch: Epoch,
    /// Whether this is a primary's log whose epoch has yet to begin. Recovery would not accept a
    /// record that was appended now, nor any after it.
    awaits_epoch: bool,
    redo_point: Lsn,
    /// How many bytes of the log since the redo point are full-page images.
    image_bytes: u64,
}

/// Says that a record was refused because it was built for an earlier redo point. It carries the
/// current one.
pub struct RedoPointMoved(pub Lsn);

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
    tail: CachePadded<Mutex<Tail>>,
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
        let tail = Tail {
            unwritten: Vec::new(),
            end,
            epoch: Epoch(0),
            awaits_epoch: false,
            redo_point: end,
            image_bytes: 0,
        };
        Self {
            segments,
            health,
            tuning,
            growth: Mutex::new(SegmentGrowth::from(end)).labelled(rank::LOG_GROWTH),
            allocated: Mutex::new(end).labelled(rank::LOG_SPACE),
            promised: position("promised position"),
            whole_reserve: unset("log reserve"),
            relief_due_at: unset("relief position"),
            tail: CachePadded(Mutex::new(tail).labelled(rank::LOG_TAIL)),
            writing: CachePadded(Mutex::new(LogWriter::default()).labelled(rank::LOG_WRITE)),
            written: CachePadded(position("written position")),
            is_syncing: CachePadded(Mutex::new(false).labelled(rank::LOG_SYNC)),
            sync_has_ended: Condvar::new().labelled(Label::new("end of a sync")),
            durable: position("durable position"),
            open_files: Mutex::new(OpenFiles::default()).labelled(rank::LOG_SEGMENTS),
        }
    }

    pub fn end(&self) -> Lsn {
        self.tail.lock().end
    }

    pub fn redo_point(&self) -> Lsn {
        self.tail.lock().redo_point
    }

    /// Returns how many bytes of full-page images have been logged since the redo point.
    pub fn image_bytes(&self) -> u64 {
        self.tail.lock().image_bytes
    }

    /// Makes [`secure`](Self::secure) fail until [`set_epoch`](Self::set_epoch). Only a full disk
    /// keeps an open database from beginning its epoch, so that is the error.
    pub fn await_epoch(&self) {
        self.tail.lock().awaits_epoch = true;
    }

    pub fn set_epoch(&self, epoch: Epoch) {
        let mut tail = self.tail.lock();
        tail.epoch = epoch;
        tail.awaits_epoch = false;
    }

    /// Appends a record that changes pages, and returns its LSN.
    ///
    /// `built_for` is the redo point by which the caller decided which pages need images. If it is
    /// out of date, nothing is appended (rule 4). `image_bytes` is how much of the payload is
    /// images.
    pub fn append_if_current(
        &self,
        credit: &mut LogCredit,
        payload: Payload<'_>,
        image_bytes: usize,
        built_for: Lsn,
    ) -> Result<Lsn, RedoPointMoved> {
        let mut tail = self.tail.lock();
        if tail.redo_point != built_for {
            return Err(RedoPointMoved(tail.redo_point));
        }
        tail.image_bytes += image_bytes as u64;
        let end = self.push(&mut tail, credit, payload);
        drop(tail);
        self.refund_unless_kept(credit);
        Ok(end)
    }

    /// Appends a record that changes no page, and returns its LSN.
    pub fn append(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        self.push(&mut self.tail.lock(), credit, payload)
    }

    /// Appends a record, makes its end the new redo point, and returns that.
    pub fn append_redo_point(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        let mut tail = self.tail.lock();
        tail.image_bytes = 0;
        tail.redo_point = self.push(&mut tail, credit, payload);
        tail.redo_point
    }

    /// Appends a record from the primary to a standby's log, byte for byte and at the same
    /// position.
    pub fn append_copy(&self, credit: &mut LogCredit, frame: &LogFrame<'_>) {
        let mut tail = self.tail.lock();
        assert_eq!(tail.end, frame.start, "a copy of the log has the same positions");
        credit.spend(frame.bytes.len());
        tail.unwritten.extend_from_slice(frame.bytes);
        tail.end = frame.end();
    }

    fn push(&self, tail: &mut Tail, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        credit.spend(payload.framed_bytes());
        payload.frame(tail.end, tail.epoch, Lsn(self.durable.load(Relaxed)), &mut tail.unwritten);
        tail.end = tail.end.plus(payload.framed_bytes());
        tail.end
    }
}
