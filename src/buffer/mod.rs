//! The buffer pool: frames, pins, latches, the clock sweep, and the one way to change a page.
//!
//! 1. A pinned frame is not evicted. A page is pinned under its partition's lock.
//! 2. A frame's header and its mapping entry change together, under the partition's exclusive lock.
//! 3. Entry *x* describes frame *x*, so a frame may be reused only once its old entry is unlinked.
//!    Whoever unmaps a frame therefore pins it first, and a victim is taken only by its sole
//!    pinner (`buffer/invalidate-vs-victim`).
//! 4. A mapped frame starts out holding nothing. The first to latch it reads the page, under the
//!    exclusive latch, so a failed read is simply tried again by the next.
//! 5. A page changes only through [`Change`], and is written back only after its log is durable.
//! 6. A frame is dirty before its record is in the log, and clean only after its write has
//!    returned. So a checkpoint that skips a clean frame misses nothing.

mod change;
mod check;
mod eviction;
mod files;
mod flat_table;
mod frame;
mod record;
mod redo;
mod session;
#[cfg(test)]
mod tests;

use latchwork_facade::mark;
use latchwork_facade::sync::{AtomicUsize, Label};

use crate::error::Result;
use crate::page::PageId;
use crate::wal::Log;
pub(crate) use change::Edit;
use files::Files;
use flat_table::FlatTable;
use frame::{Frame, FrameId, Pin};
pub(crate) use record::{Block, PAGES_RECORD};
pub(crate) use session::{Latched, PageRead, PageWrite, Session};

#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolShape {
    pub page_size: usize,
    pub frames: usize,
    pub mapping_buckets: usize,
    pub mapping_partitions: usize,
    /// Whether records carry a digest of each page, for redo to compare with.
    pub logs_digests: bool,
}

pub(crate) struct Pool {
    pub log: Log,
    pub files: Files,
    pub shape: PoolShape,
    frames: Box<[Frame]>,
    table: FlatTable,
    clock_hand: AtomicUsize,
}

impl Pool {
    pub(crate) fn new(log: Log, shape: PoolShape) -> Self {
        Self {
            files: Files::new(log.segments.disk.clone(), shape.page_size),
            log,
            shape,
            frames: (0..shape.frames as u32).map(FrameId).map(Frame::new).collect(),
            table: FlatTable::new(shape.frames, shape.mapping_buckets, shape.mapping_partitions),
            clock_hand: AtomicUsize::new(0).labelled(Label::new("clock hand")),
        }
    }

    fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    /// The frame that is mapped to `page`, which may not have been read yet.
    #[inline]
    fn pin(&self, page: PageId) -> Result<Pin<'_>> {
        let bucket = self.table.shared(page);
        if let Some(frame) = bucket.find(page) {
            return Ok(self.frame(frame).pin_for_use());
        }
        drop(bucket);
        self.map(page)
    }

    #[cold]
    fn map(&self, page: PageId) -> Result<Pin<'_>> {
        let victim = self.free_frame()?;
        let bucket = self.table.exclusive(page);
        if let Some(frame) = bucket.find(page)
            && !latchwork_facade::seeded_bug!("buffer/miss-without-recheck")
        {
            mark!("another reader mapped the page first");
            return Ok(self.frame(frame).pin_for_use());
        }
        *victim.header.lock() = Some(page);
        bucket.link(victim.id, page);
        Ok(victim)
    }
}
