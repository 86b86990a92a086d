//! Brings parts of a cached page into the CPU cache before the page is latched, so that the cache
//! misses overlap with each other and with other work. These are only hints: nothing here can
//! change a result.

use std::ops::Range;

use latchwork_facade::memory::{BlockPrefetcher, prefetch};
use latchwork_facade::sync::Ordering::Relaxed;

use super::frame::FrameId;
use super::{Pool, Session};
use crate::page::{HEADER_BYTES, Page, PageId};

/// The smallest pool, in bytes, that is worth prefetching from. A smaller one stays in the CPU's
/// caches anyway.
const MIN_PREFETCHED_POOL: usize = 256 << 10;

/// A handle for prefetching from the frame that probably holds a page. It does not pin the frame.
#[derive(Clone, Copy)]
pub struct Prefetch<'a> {
    prefetcher: &'a BlockPrefetcher,
    frame: usize,
}

impl Prefetch<'_> {
    /// Prefetches a byte range of the page.
    #[inline]
    pub fn fetch(self, bytes: Range<usize>) -> Self {
        self.prefetcher.prefetch(self.frame, bytes);
        self
    }

    /// Returns roughly where the page's slots end and its items start, without touching the page.
    #[inline]
    pub fn gap(self) -> Range<usize> {
        let [start, end] = self.prefetcher.landmarks(self.frame);
        start..end
    }

    /// Prefetches both ends of the gap, which is where an insert writes its slot and its item.
    #[inline]
    pub fn fetch_edges_of_gap(self) -> Self {
        let around = |place: usize| place.saturating_sub(64)..place + 64;
        let gap = self.gap();
        self.fetch(around(gap.start + 64)).fetch(around(gap.end))
    }
}

impl Pool {
    /// A step of background work: gets physical memory for the frames that are about to have their
    /// first pages. The clock hand gives those out in order.
    pub fn populate_step(&self) {
        self.prefetcher.populate_after(self.clock_hand.load(Relaxed));
    }

    /// Records where the page's gap is, for `Prefetch::gap`.
    #[inline]
    pub(super) fn note_gap(&self, frame: FrameId, page: &Page) {
        let gap = page.gap();
        self.prefetcher.set_landmarks(frame.0 as usize, [gap.start, gap.end]);
    }
}

impl Session {
    /// Prefetches the page's frame and header, and returns a handle for fetching more. Returns
    /// `None` if the page does not seem to be in the pool, or the pool is too small to gain from
    /// it.
    #[inline]
    pub fn prefetch(&self, id: PageId) -> Option<Prefetch<'_>> {
        let pool = &*self.pool;
        if pool.frames.len() * pool.config.page_size < MIN_PREFETCHED_POOL {
            return None;
        }
        let frame = self.trees.borrow_mut().guess(&*pool.mapping, id)?.0 as usize;
        prefetch(&pool.frames.get(frame)?.id);
        Some(Prefetch { prefetcher: &pool.prefetcher, frame }.fetch(0..HEADER_BYTES))
    }
}
