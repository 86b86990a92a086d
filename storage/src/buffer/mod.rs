//! The buffer pool: caches pages in memory, evicts them with a clock sweep, and logs every change
//! to them.
//!
//! # Words
//!
//! - A *frame* is the memory for one page, with its bookkeeping.
//! - The *mapping* finds the frame of a page. A page's *entry* is its place in the mapping.
//! - A frame's *header* says which page it is mapped to, under a lock. Its *tag* is an atomic copy
//!   of that, for threads that take no lock.
//! - A *pin* keeps a frame from being evicted. A *latch* is the read-write lock on its contents.
//! - A *hit* is a request for a page that is already mapped. A *victim* is a frame chosen for
//!   eviction.
//! - To *invalidate* a page is to drop it from the pool without writing it, as when its file is
//!   removed.
//! - A [`Session`] is one connection's handle on the pool.
//!
//! # Reading a page
//!
//! 1. The session looks the page up without a lock. The answer is only a guess.
//! 2. It pins that frame and compares the frame's tag with the page. If they match, it has a hit.
//! 3. Otherwise it looks again under the mapping's lock. If the page is not mapped, it evicts a
//!    victim and maps the page to that frame.
//! 4. It latches the frame, and reads the page from disk if nobody has yet.
//!
//! # Rules
//!
//! 1. A pinned frame is not evicted. An evictor checks that it holds the only pin and marks the
//!    frame unmapped in one atomic step. So a thread that pins a frame and finds it mapped can
//!    trust its tag, and a hit needs no lock on the mapping (`buffer/hit-vs-node-reuse`).
//! 2. A frame's header, its tag and its entry in the mapping change together, under the entry's
//!    lock.
//! 3. A thread pins a frame before it unmaps it. Otherwise an evictor could see the empty header
//!    and reuse the frame while its old entry was still in the mapping
//!    (`buffer/invalidate-vs-victim`).
//! 4. A newly mapped frame holds nothing. The first thread to latch it reads the page, under the
//!    exclusive latch. If the read fails, the frame still holds nothing, and the next thread simply
//!    tries again.
//! 5. A page changes only through [`Change`], or through redo. It is written back only once the log
//!    is durable up to the page's LSN, which is the write-ahead rule.
//! 6. A frame is marked dirty before its record is appended to the log, and marked clean only after
//!    its write has returned. So a checkpoint that skips a clean frame misses no change from before
//!    its redo point.
//!
//! # Lock order
//!
//! Latches come first, in the order of their pages' roles in [`rank`](crate::rank). Then come the
//! mapping's partition, a frame's header, the data files and the log's locks. Eviction runs while
//! its caller holds other pages, so it only ever tries a latch.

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
pub use files::max_plausible_pages;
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
    /// A node of the mapping's radix tree has `1 << radix_bits` slots.
    pub radix_bits: u32,
    /// How many locks the mapping is divided between.
    pub mapping_partitions: usize,
    /// The most pages that a scan reads ahead at once.
    pub read_ahead_pages: u32,
    /// Whether a record carries a CRC of each page after the change, for redo to compare its own
    /// result with.
    pub logs_digests: bool,
}

/// The buffer pool, with the log and the data files behind it. Pages are reached through a
/// [`Session`].
pub struct Pool {
    pub log: Log,
    pub files: Files,
    pub config: PoolConfig,
    pub frames: Box<[Frame]>,
    prefetcher: BlockPrefetcher,
    mapping: Box<dyn Mapping>,
    /// The next frame for the clock sweep to visit, modulo the number of frames.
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

    /// Pins the frame that is mapped to `page`, mapping one if there is none. The page may not have
    /// been read into the frame yet.
    #[inline]
    fn pin(&self, roots: &mut RootCache, page: PageId) -> Result<Pin<'_>> {
        let guess = roots.guess(&*self.mapping, page).and_then(|id| self.frames.get(id.0 as usize));
        guess
            .and_then(|frame| frame.pin_if_mapped_to(page))
            .map_or_else(|| self.pin_under_lock(page), Ok)
    }

    /// The slow path of `pin`, for when the lock-free lookup found no frame or the wrong one.
    ///
    /// The victim is found with no lock held, since that may write a page. Another thread can map
    /// the same page meanwhile, so the entry is checked again once it is locked.
    #[cold]
    fn pin_under_lock(&self, page: PageId) -> Result<Pin<'_>> {
        let mut pin = None;
        self.mapping.find(page, &mut |frame| pin = Some(self.frame(frame).pin_for_use()));
        if let Some(pin) = pin {
            return Ok(pin);
        }
        let victim = self.claim_victim()?;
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
