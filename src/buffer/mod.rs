//! The buffer pool: frames, pins, latches, the clock sweep, and the one way to change a page.
//!
//! 1. A pinned frame is not evicted. A victim is unmapped in the same atomic step that finds its
//!    evictor to be the only pinner. So whoever pins a mapped frame can trust its tag, and a hit
//!    needs no lock (`buffer/hit-vs-node-reuse`).
//! 2. A frame's header, its tag and its entry in the mapping change together, under the entry's lock.
//! 3. Whoever unmaps a frame pins it first, so that it is not reused before its old entry is gone
//!    (`buffer/invalidate-vs-victim`).
//! 4. A mapped frame starts out holding nothing. The first to latch it reads the page, under the
//!    exclusive latch, so a failed read is simply tried again by the next.
//! 5. A page changes only through `Change`, and is written back only after its log is durable.
//! 6. A frame is dirty before its record is in the log, and clean only after its write has
//!    returned. So a checkpoint that skips a clean frame misses nothing.

mod change;
mod check;
mod eviction;
mod files;
pub(crate) mod frame;
mod prefetch;
pub(crate) mod radix;
mod read_ahead;
mod record;
mod redo;
mod session;
pub(crate) mod table;
#[cfg(test)]
mod tests;

use latchwork_facade::memory::{Addresses, OwnLine};
use latchwork_facade::sync::{AtomicUsize, Label};
use latchwork_facade::{mark, seeded_bug};

use crate::error::{Doing, Result};
use crate::page::{Page, PageId};
use crate::wal::Log;
pub(crate) use change::{Change, Edit};
use files::Files;
#[cfg(any(test, feature = "internals"))]
pub(crate) use files::Removal;
pub(crate) use files::most_pages_after;
use frame::{Frame, FrameId, Pin};
pub(crate) use prefetch::Prefetch;
use radix::{Handles, RadixTable};
pub(crate) use record::{Block, PAGES_RECORD};
pub(crate) use session::{Latched, PageRead, PageWrite, Session};
use table::Table;

#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolShape {
    pub page_size: usize,
    pub frames: usize,
    /// A node of the mapping has two to this power slots.
    pub radix_bits: u32,
    pub mapping_partitions: usize,
    pub read_ahead_pages: u32,
    /// Whether records carry a digest of each page, for redo to compare with.
    pub logs_digests: bool,
    #[cfg(feature = "internals")]
    pub design: Option<table::PoolDesign>,
}

pub(crate) struct Pool {
    pub log: Log,
    pub files: Files,
    pub shape: PoolShape,
    pub frames: Box<[Frame]>,
    addresses: Addresses,
    radix: RadixTable,
    /// With one of these, the radix table stays empty.
    #[cfg(feature = "internals")]
    other_table: Option<Box<dyn Table>>,
    clock_hand: OwnLine<AtomicUsize>,
}

impl Pool {
    pub(crate) fn new(log: Log, shape: PoolShape) -> Result<Self> {
        let (addresses, pages) = Page::many(shape.frames, shape.page_size)
            .doing("reserve address space for", "the buffer pool")?;
        Ok(Self {
            files: Files::new(log.segments.disk.clone(), shape.page_size),
            log,
            shape,
            addresses,
            frames: pages.zip(0..).map(|(page, id)| Frame::new(FrameId(id), page)).collect(),
            radix: RadixTable::new(shape.frames, shape.radix_bits, shape.mapping_partitions),
            #[cfg(feature = "internals")]
            other_table: shape.design.map(|design| (design.table)(&shape)),
            clock_hand: OwnLine(AtomicUsize::new(0).labelled(Label::new("clock hand"))),
        })
    }

    pub(crate) fn table(&self) -> &dyn Table {
        #[cfg(feature = "internals")]
        if let Some(table) = &self.other_table {
            return &**table;
        }
        &self.radix
    }

    fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    /// The frame that is mapped to `page`, which may not have been read yet.
    #[inline]
    fn pin(&self, handles: &mut Handles, page: PageId) -> Result<Pin<'_>> {
        #[cfg(feature = "internals")]
        if self.other_table.is_some() {
            return self.pin_under_lock(page);
        }
        let guess =
            self.radix.guess(handles, page).and_then(|frame| self.frames.get(frame.0 as usize));
        guess
            .and_then(|frame| frame.pin_if_mapped_to(page))
            .map_or_else(|| self.pin_under_lock(page), Ok)
    }

    #[cold]
    fn pin_under_lock(&self, page: PageId) -> Result<Pin<'_>> {
        let mut pin = None;
        self.table().find(page, &mut |frame| pin = Some(self.frame(frame).pin_for_use()));
        if let Some(pin) = pin {
            return Ok(pin);
        }
        let victim = self.free_frame()?;
        let mut entry = self.table().lock_entry(page);
        if let Some(frame) = entry.frame().filter(|_| !seeded_bug!("buffer/miss-without-recheck")) {
            mark!("another reader mapped the page first");
            return Ok(self.frame(frame).pin_for_use());
        }
        victim.map(page);
        entry.link(victim.id);
        Ok(victim)
    }
}
