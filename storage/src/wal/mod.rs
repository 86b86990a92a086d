//! The write-ahead log: framing, appending, group flush and reading. It knows no record's meaning.
//!
//! ```text
//! durable <= written <= end <= promised <= secured
//! ```
//!
//! 1. Appending cannot fail, since the pages have changed by then. It spends [`LogCredit`]: room in
//!    the files that was allocated beforehand.
//! 2. One flusher writes or syncs everything appended so far. Those who waited for it find
//!    their records done, which is group commit.
//! 3. A failed write or sync halts the database. The flag is tested in the flusher's turn, or a
//!    waiter would retry a failed sync and believe it (`wal/commit-vs-disk-faults`).
//! 4. The *redo point* is where recovery would start. It moves under the tail's lock, and a record
//!    that was built for an earlier one is turned away, since it may lack page images.

mod flush;
mod frame;
mod growth;
mod health;
mod reader;
mod segments;
mod space;

use std::collections::BTreeMap;

use latchwork_facade::disk::File;
use latchwork_facade::memory::CachePadded;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Condvar, Label, Mutex, unmodelled::Arc};

use crate::error::Result;
use crate::page::Lsn;
use crate::rank;
use flush::LogWriter;
pub use frame::{
    Epoch, FrameBuffer, FrameError, HEADER_BYTES, LogFrame, MAX_RECORD_BYTES, Payload,
};
use growth::SegmentGrowth;
pub use health::Health;
pub use reader::LogReader;
use segments::DurableNote;
pub use segments::{SEGMENT_BYTES, Segment, Segments};
pub use space::LogCredit;

#[derive(Clone, Copy, Debug)]
pub struct LogTuning {
    /// Appended bytes are written out once there are about this many.
    pub buffer_bytes: u64,
    /// The least step by which a new segment grows.
    pub growth_bytes: u64,
    /// What a writer takes beyond its need, so that it seldom comes back.
    pub credit_bytes: u64,
    pub is_mapped: bool,
}

struct Tail {
    unwritten: Vec<u8>,
    end: Lsn,
    epoch: Epoch,
    redo_point: Lsn,
    /// How much of the log since the redo point is page images.
    image_bytes: u64,
}

/// The record was built for an earlier redo point than this one.
pub struct RedoPointMoved(pub Lsn);

pub struct Log {
    pub segments: Segments,
    pub health: Health,
    tuning: LogTuning,
    growth: Mutex<SegmentGrowth>,
    secured: Mutex<Lsn>,
    /// Rises only under `secured`.
    promised: AtomicU64,
    tail: CachePadded<Mutex<Tail>>,
    writing: CachePadded<Mutex<LogWriter>>,
    written: CachePadded<AtomicU64>,
    is_syncing: CachePadded<Mutex<bool>>,
    sync_has_ended: Condvar,
    note: DurableNote,
    durable: AtomicU64,
    open_segments: Mutex<BTreeMap<Segment, Arc<dyn File>>>,
}

impl Log {
    /// Continues a log that is durable up to its `end`.
    pub fn resume(segments: Segments, end: Lsn, tuning: LogTuning) -> Result<Self> {
        let note = DurableNote::open(&*segments.disk)?;
        note.write(end)?;
        let position = |name| AtomicU64::new(end.0).labelled(Label::new(name));
        let tail =
            Tail { unwritten: Vec::new(), end, epoch: Epoch(0), redo_point: end, image_bytes: 0 };
        Ok(Self {
            segments,
            health: Health::new(),
            tuning,
            growth: Mutex::new(SegmentGrowth::from(end)).labelled(rank::LOG_GROWTH),
            secured: Mutex::new(end).labelled(rank::LOG_SPACE),
            promised: position("promised position"),
            tail: CachePadded(Mutex::new(tail).labelled(rank::LOG_TAIL)),
            writing: CachePadded(Mutex::new(LogWriter::default()).labelled(rank::LOG_WRITE)),
            written: CachePadded(position("written position")),
            is_syncing: CachePadded(Mutex::new(false).labelled(rank::LOG_SYNC)),
            sync_has_ended: Condvar::new().labelled(Label::new("end of a sync")),
            note,
            durable: position("durable position"),
            open_segments: Mutex::new(BTreeMap::new()).labelled(rank::LOG_SEGMENTS),
        })
    }

    pub fn end(&self) -> Lsn {
        self.tail.lock().end
    }

    pub fn redo_point(&self) -> Lsn {
        self.tail.lock().redo_point
    }

    pub fn image_bytes(&self) -> u64 {
        self.tail.lock().image_bytes
    }

    pub fn set_epoch(&self, epoch: Epoch) {
        self.tail.lock().epoch = epoch;
    }

    /// Appends a record whose page images were chosen for the redo point `built_for`.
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
        Ok(self.push(&mut tail, credit, payload))
    }

    /// Appends a record that changes no page.
    pub fn append(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        self.push(&mut self.tail.lock(), credit, payload)
    }

    /// Appends a record whose end becomes the redo point.
    pub fn append_redo_point(&self, credit: &mut LogCredit, payload: Payload<'_>) -> Lsn {
        let mut tail = self.tail.lock();
        tail.image_bytes = 0;
        tail.redo_point = self.push(&mut tail, credit, payload);
        tail.redo_point
    }

    /// Appends a primary's record as it is.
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

    fn secured_file(&self, segment: Segment) -> Arc<dyn File> {
        self.file_if_open(segment).expect("secured segments are open")
    }

    fn file_if_open(&self, segment: Segment) -> Option<Arc<dyn File>> {
        self.open_segments.lock().get(&segment).cloned()
    }
}
