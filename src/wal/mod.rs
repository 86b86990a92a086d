//! The write-ahead log: framing, appending, group flush and reading. It knows no record's meaning.
//!
//! ```text
//! durable <= written <= end <= promised <= secured
//! ```
//!
//! 1. Appending cannot fail, since the pages have changed by then. It spends [`Credit`]: room in
//!    the files that was allocated beforehand.
//! 2. One flusher writes or syncs everything appended so far. Those who queued behind it find
//!    their records done, which is group commit.
//! 3. A failed write or sync halts the database. The flag is tested under the flusher's lock, or a
//!    waiter would retry a failed sync and believe it (`wal/commit-vs-disk-faults`).
//! 4. The *redo point* is where recovery would start. It moves under the tail's lock, and a record
//!    that was built for an earlier one is turned away, since it may lack page images.

mod frame;
mod health;
mod reader;
mod segments;
mod space;

use std::collections::BTreeMap;

use latchwork_facade::disk::File;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU64, Label, Mutex, unmodelled::Arc};
use latchwork_facade::{mark, seeded_bug};

use crate::error::{Doing, Result};
use crate::page::Lsn;
use crate::rank;
pub(crate) use frame::{Epoch, Frame, FrameBuffer, HEADER_BYTES, NoFrame, Payload};
pub(crate) use health::Health;
pub(crate) use reader::Reader;
use segments::DurableNote;
pub(crate) use segments::{SEGMENT_BYTES, Segment, Segments};
pub(crate) use space::Credit;

#[derive(Clone, Copy, Debug)]
pub(crate) struct LogTuning {
    /// Appended bytes are written out once there are about this many.
    pub buffer_bytes: u64,
    /// The least step by which a new segment grows.
    pub growth_bytes: u64,
    /// What a writer takes beyond its need, so that it seldom comes back.
    pub credit_bytes: u64,
}

struct Tail {
    unwritten: Vec<u8>,
    end: Lsn,
    epoch: Epoch,
    redo_point: Lsn,
}

/// The record was built for an earlier redo point than this one.
pub(crate) struct RedoPointMoved(pub Lsn);

pub(crate) struct Log {
    pub segments: Segments,
    pub health: Health,
    tuning: LogTuning,
    secured: Mutex<Lsn>,
    /// Rises only under `secured`.
    promised: AtomicU64,
    tail: Mutex<Tail>,
    /// Holds the buffer that the tail's is swapped with.
    writing: Mutex<Vec<u8>>,
    written: AtomicU64,
    syncing: Mutex<DurableNote>,
    durable: AtomicU64,
    open_segments: Mutex<BTreeMap<Segment, Arc<dyn File>>>,
}

impl Log {
    /// Continues a log that is durable up to its `end`.
    pub(crate) fn resume(segments: Segments, end: Lsn, tuning: LogTuning) -> Result<Self> {
        let note = DurableNote::open(&*segments.disk)?;
        note.write(end)?;
        let position = |name| AtomicU64::new(end.0).labelled(Label::new(name));
        let tail = Tail { unwritten: Vec::new(), end, epoch: Epoch(0), redo_point: end };
        Ok(Self {
            segments,
            health: Health::new(),
            tuning,
            secured: Mutex::new(end).labelled(rank::LOG_SPACE),
            promised: position("promised position"),
            tail: Mutex::new(tail).labelled(rank::LOG_TAIL),
            writing: Mutex::new(Vec::new()).labelled(rank::LOG_WRITE),
            written: position("written position"),
            syncing: Mutex::new(note).labelled(rank::LOG_SYNC),
            durable: position("durable position"),
            open_segments: Mutex::new(BTreeMap::new()).labelled(rank::LOG_SEGMENTS),
        })
    }

    pub(crate) fn end(&self) -> Lsn {
        self.tail.lock().end
    }

    pub(crate) fn redo_point(&self) -> Lsn {
        self.tail.lock().redo_point
    }

    pub(crate) fn set_epoch(&self, epoch: Epoch) {
        self.tail.lock().epoch = epoch;
    }

    /// Appends a record whose page images were chosen for the redo point `built_for`.
    pub(crate) fn append_if_current(
        &self,
        credit: &mut Credit,
        payload: Payload<'_>,
        built_for: Lsn,
    ) -> Result<Lsn, RedoPointMoved> {
        let mut tail = self.tail.lock();
        if tail.redo_point != built_for && !seeded_bug!("wal/redo-point-not-rechecked") {
            return Err(RedoPointMoved(tail.redo_point));
        }
        Ok(self.push(&mut tail, credit, payload))
    }

    /// Appends a record that changes no page.
    pub(crate) fn append(&self, credit: &mut Credit, payload: Payload<'_>) -> Lsn {
        self.push(&mut self.tail.lock(), credit, payload)
    }

    /// Appends a record whose end becomes the redo point.
    pub(crate) fn append_redo_point(&self, credit: &mut Credit, payload: Payload<'_>) -> Lsn {
        let mut tail = self.tail.lock();
        tail.redo_point = self.push(&mut tail, credit, payload);
        tail.redo_point
    }

    /// Appends a primary's record as it is.
    pub(crate) fn append_copy(&self, credit: &mut Credit, frame: &Frame<'_>) {
        let mut tail = self.tail.lock();
        assert_eq!(tail.end, frame.start, "a copy of the log has the same positions");
        credit.spend(frame.bytes.len());
        tail.unwritten.extend_from_slice(frame.bytes);
        tail.end = frame.end();
    }

    fn push(&self, tail: &mut Tail, credit: &mut Credit, payload: Payload<'_>) -> Lsn {
        credit.spend(payload.framed_bytes());
        payload.frame(tail.end, tail.epoch, Lsn(self.durable.load(Relaxed)), &mut tail.unwritten);
        tail.end = tail.end.plus(payload.framed_bytes());
        tail.end
    }

    /// Hands the log to the operating system, at least as far as `position`, and says how far.
    pub(crate) fn write_through(&self, position: Lsn) -> Result<Lsn> {
        let written = Lsn(self.written.load(Acquire));
        if written >= position {
            return Ok(written);
        }
        let mut bytes = self.writing.lock();
        let start = Lsn(self.written.load(Relaxed));
        if start >= position {
            return Ok(start);
        }
        self.health.check()?;
        bytes.clear();
        std::mem::swap(&mut *bytes, &mut self.tail.lock().unwritten);
        self.health.halt_on_error(self.write_at(start, &bytes))?;
        let written = start.plus(bytes.len());
        self.written.store(written.0, Release);
        Ok(written)
    }

    fn write_at(&self, mut position: Lsn, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let (segment, offset) = self.segments.locate(position);
            let (here, rest) =
                bytes.split_at(bytes.len().min((self.segments.size - offset) as usize));
            self.secured_file(segment).write_at(offset, here).doing("write", segment)?;
            (position, bytes) = (position.plus(here.len()), rest);
        }
        Ok(())
    }

    /// Makes the log durable, at least as far as `position`.
    pub(crate) fn sync_through(&self, position: Lsn) -> Result<()> {
        if self.durable.load(Acquire) >= position.0 {
            return Ok(());
        }
        self.health.check()?;
        let note = self.syncing.lock();
        let start = Lsn(self.durable.load(Relaxed));
        if start >= position {
            mark!("another's sync covered this commit");
            return Ok(());
        }
        if !seeded_bug!("wal/failure-tested-before-lock") {
            self.health.check()?;
        }
        let end = self.write_through(self.end())?;
        if seeded_bug!("standby/unsynced-log-shipped") {
            note.write(end)?;
        }
        for segment in self.segments.spanning(start, end) {
            let sync = || self.secured_file(segment).sync().doing("sync", segment);
            let synced = if seeded_bug!("wal/failed-sync-retried") {
                sync().or_else(|_| sync())
            } else {
                sync()
            };
            self.health.halt_on_error(synced)?;
        }
        // Before any page can follow this log to the disk: a backup relies on the note covering them.
        self.health.halt_on_error(note.write(end))?;
        let end = if seeded_bug!("wal/sync-claims-later-records") { self.end() } else { end };
        self.durable.store(end.0, Release);
        Ok(())
    }

    fn secured_file(&self, segment: Segment) -> Arc<dyn File> {
        self.file_if_open(segment).expect("secured segments are open")
    }

    fn file_if_open(&self, segment: Segment) -> Option<Arc<dyn File>> {
        self.open_segments.lock().get(&segment).cloned()
    }
}
