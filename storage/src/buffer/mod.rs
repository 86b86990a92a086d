//! The buffer pool: caches pages in memory, evicts them with a clock sweep, and logs every change
//! to them.
//!
//! # Words
//!
//! - A *frame* is the memory for one page, with its bookkeeping.
//! - The *mapping* finds the frame of a page. A page's *entry* is its place in the mapping.
//! - The mapping is divided into *partitions*, each with one lock. To lock an entry is to lock its
//!   partition, which covers every page of that file and of some other files.
//! - A frame's *header* is just the id of the page that it is mapped to, under a lock. Its *tag* is
//!   an atomic copy of that, for threads that take no lock. The tag is valid only while the frame's
//!   *mapped* flag is set: unmapping clears the flag, and leaves the tag as it was.
//! - A *pin* keeps a frame from being evicted. A *latch* is the read-write lock on its contents.
//! - A *hit* is a request for a page that is already mapped. A *victim* is a frame chosen for
//!   eviction.
//! - A frame's *usage count* rises with each use, up to a small cap. The *clock sweep* goes round
//!   the unpinned frames, lowers their counts, and takes the first that it finds at zero as its
//!   victim.
//! - A frame is *half-changed* from the start of an edit until that edit is logged. If the change
//!   fails in between, it stays so, and is never read or written back.
//! - To *invalidate* a page is to drop it from the pool without writing it, as when its file is
//!   removed.
//! - A [`Session`] is a single-threaded handle on the pool. A connection has one for its heaps, and
//!   one for each index that it has open.
//!
//! # Reading a page
//!
//! 1. The session looks the page up without a lock, once it has cached the file's radix tree. The
//!    answer is only a guess.
//! 2. It pins that frame and then checks that the frame is mapped and that its tag names the page.
//!    If so, it has a hit.
//! 3. Otherwise it looks again under the partition's lock. If the page is not mapped, it evicts a
//!    victim and maps the page to that frame.
//! 4. It latches the frame, and reads the page from disk if nobody has yet.
//!
//! # Rules
//!
//! 1. A pinned frame is not evicted. An evictor checks that it holds the only pin and marks the
//!    frame unmapped in one atomic step. So a thread that pins a frame and finds it mapped can
//!    trust its tag, and a hit needs no lock on the mapping (scenario `buffer/hit-vs-node-reuse`).
//! 2. A frame's header, its mapped flag and its entry in the mapping change together, under the
//!    partition's lock.
//! 3. A thread pins a frame before it unmaps it. Otherwise an evictor could see the empty header
//!    and reuse the frame while its old entry was still in the mapping (scenario
//!    `buffer/invalidate-vs-victim`).
//! 4. A newly mapped frame holds nothing. The first thread that needs the contents reads the page,
//!    under the exclusive latch. One that replaces the whole page, or only holds its latch, does
//!    not. If the read fails, the frame still holds nothing, and the next thread simply tries
//!    again.
//! 5. A page changes only through [`Change`], or through redo. It is written back only once the log
//!    is durable up to the page's LSN, which is the write-ahead rule. A failed write of a page does
//!    not halt the database: the frame just stays dirty.
//! 6. A frame is marked dirty before its record is appended to the log, and marked clean only after
//!    its write has returned. So a checkpoint that skips a clean frame misses no change from before
//!    its redo point. The writer's append and the checkpoint's both move the log's end in an
//!    atomic step, which orders the setting of the flag before the checkpoint's scan.
//!
//! # Lock order
//!
//! Latches come first, in the order of their pages' roles in [`rank`](crate::rank). Then come the
//! mapping's partition, a frame's header, the data files and the log's locks. Eviction runs while
//! its caller holds other pages, so it only ever tries a latch.

mod change;
mod check;
mod descriptors;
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
mod unsynced_pages;
mod write_back;

use latchwork_facade::mark;
use latchwork_facade::memory::{BlockPrefetcher, CachePadded};
use latchwork_facade::sync::{AtomicUsize, Label, unmodelled::Arc};

use crate::error::{IoContext, Result};
use crate::page::{Page, PageId};
use crate::wal::Log;
pub use change::{Change, Edit};
pub use descriptors::Descriptors;
pub use eviction::pin_and_unmap;
use files::Files;
pub use files::max_plausible_pages;
use frame::{Frame, FrameId, Pin};
pub use mapping::{MappedPage, Mapping, MappingEntry, MappingFactory};
pub use prefetch::Prefetch;
pub use radix::{RadixTable, TreeCache};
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
    pub log: Arc<Log>,
    pub files: Files,
    pub config: PoolConfig,
    pub frames: Box<[Frame]>,
    prefetcher: BlockPrefetcher,
    mapping: Box<dyn Mapping>,
    /// The next frame for the clock sweep to visit, modulo the number of frames.
    clock_hand: CachePadded<AtomicUsize>,
}

impl Pool {
    pub fn new(disk: Arc<Descriptors>, log: Arc<Log>, config: PoolConfig) -> Result<Self> {
        let (prefetcher, pages) = Page::many(config.frames, config.page_size)
            .io_context("reserve address space for", "the buffer pool")?;
        Ok(Self {
            files: Files::new(disk, Arc::clone(&log), config.page_size),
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
    fn pin(&self, trees: &mut TreeCache, page: PageId) -> Result<Pin<'_>> {
        let guess = trees.guess(&*self.mapping, page).and_then(|id| self.frames.get(id.0 as usize));
        guess
            .and_then(|frame| frame.pin_if_mapped_to(page))
            .map_or_else(|| self.pin_under_lock(page), Ok)
    }

    /// The slow path of `pin`, for when the lock-free lookup found no frame or the wrong one.
    ///
    /// The victim is found with no partition locked, since that may write a page. Another thread
    /// can map the same page meanwhile, so the entry is checked again once it is locked.
    #[cold]
    fn pin_under_lock(&self, page: PageId) -> Result<Pin<'_>> {
        let mut pin = None;
        self.mapping.find(page, &mut |frame| pin = Some(self.frame(frame).pin_counting_use()));
        if let Some(pin) = pin {
            return Ok(pin);
        }
        let victim = self.claim_victim()?;
        let mut entry = self.mapping.lock_entry(page);
        if let Some(frame) = entry.frame() {
            mark!("another reader mapped the page first");
            return Ok(self.frame(frame).pin_counting_use());
        }
        victim.map(page);
        entry.link(victim.id);
        Ok(victim)
    }
}
