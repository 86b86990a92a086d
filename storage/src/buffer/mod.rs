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
pub mod frame;
mod mapping;
mod prefetch;
pub mod radix;
mod read_ahead;
mod record;
mod redo;
mod session;
#[cfg(test)]
mod tests;

use latchwork_facade::mark;
use latchwork_facade::memory::{BlockPrefetcher, CachePadded};
use latchwork_facade::sync::{AtomicUsize, Label};

use crate::error::{IoContext, Result};
use crate::page::{Page, PageId};
use crate::wal::Log;
pub use change::{Change, Edit};
pub use eviction::pin_and_unmap;
use files::Files;
pub use files::max_pages_after;
use frame::{Frame, FrameId, Pin};
pub use mapping::{MappedPage, Mapping, MappingEntry, MappingFactory};
pub use prefetch::Prefetch;
pub use radix::{RadixTable, RootCache};
pub use record::{BlockRef, PAGES_RECORD};
pub use session::{Latched, PageRead, PageWrite, Session};

#[derive(Clone, Copy, Debug)]
pub struct PoolConfig {
    pub page_size: usize,
    pub frames: usize,
    pub mapping: MappingFactory,
    /// A node of the mapping has two to this power slots.
    pub radix_bits: u32,
    pub mapping_partitions: usize,
    pub read_ahead_pages: u32,
    /// Whether records carry a digest of each page, for redo to compare with.
    pub logs_digests: bool,
}

pub struct Pool {
    pub log: Log,
    pub files: Files,
    pub config: PoolConfig,
    pub frames: Box<[Frame]>,
    prefetcher: BlockPrefetcher,
    mapping: Box<dyn Mapping>,
    clock_hand: CachePadded<AtomicUsize>,
}

impl Pool {
    pub fn new(log: Log, config: PoolConfig) -> Result<Self> {
        let (prefetcher, pages) = Page::many(config.frames, config.page_size)
            .io_context("reserve address space for", "the buffer pool")?;
        Ok(Self {
            files: Files::new(log.segments.disk.clone(), config.page_size),
            log,
            config,
            prefetcher,
            frames: pages.zip(0..).map(|(page, id)| Frame::new(FrameId(id), page)).collect(),
            mapping: (config.mapping)(&config),
            clock_hand: CachePadded(AtomicUsize::new(0).labelled(Label::new("clock hand"))),
        })
    }

    fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id.0 as usize]
    }

    /// The frame that is mapped to `page`, which may not have been read yet.
    #[inline]
    fn pin(&self, roots: &mut RootCache, page: PageId) -> Result<Pin<'_>> {
        let guess = roots.guess(&*self.mapping, page).and_then(|id| self.frames.get(id.0 as usize));
        guess
            .and_then(|frame| frame.pin_if_mapped_to(page))
            .map_or_else(|| self.pin_under_lock(page), Ok)
    }

    #[cold]
    fn pin_under_lock(&self, page: PageId) -> Result<Pin<'_>> {
        let mut pin = None;
        self.mapping.find(page, &mut |frame| pin = Some(self.frame(frame).pin_for_use()));
        if let Some(pin) = pin {
            return Ok(pin);
        }
        let victim = self.free_frame()?;
        let mut entry = self.mapping.lock_entry(page);
        if let Some(frame) = entry.frame() {
            mark!("another reader mapped the page first");
            return Ok(self.frame(frame).pin_for_use());
        }
        victim.map(page);
        entry.link(victim.id);
        Ok(victim)
    }
}
