//! Bringing parts of a page into the processor's cache before it is latched, so that the misses
//! overlap with each other and with other work. Nothing here can change a result.

use std::ops::Range;

use latchwork_facade::memory::{BlockPrefetcher, prefetch};

use super::frame::FrameId;
use super::{Pool, Session};
use crate::page::{HEADER_BYTES, Page, PageId};

/// A smaller pool stays in the processor's caches.
const MIN_PREFETCHED_POOL: usize = 256 << 10;

/// The frame that probably holds a page.
#[derive(Clone, Copy)]
pub struct Prefetch<'a> {
    prefetcher: &'a BlockPrefetcher,
    frame: usize,
}

impl Prefetch<'_> {
    #[inline]
    pub fn fetch(self, bytes: Range<usize>) -> Self {
        self.prefetcher.prefetch(self.frame, bytes);
        self
    }

    /// Roughly where the slots end and the items start.
    #[inline]
    pub fn gap(self) -> Range<usize> {
        let [start, end] = self.prefetcher.landmarks(self.frame);
        start..end
    }

    /// The two places that a new item and its slot are written to.
    #[inline]
    pub fn fetch_edges_of_gap(self) -> Self {
        let around = |place: usize| place.saturating_sub(64)..place + 64;
        let gap = self.gap();
        self.fetch(around(gap.start + 64)).fetch(around(gap.end))
    }
}

impl Pool {
    #[inline]
    pub(super) fn note_gap(&self, frame: FrameId, page: &Page) {
        let gap = page.gap();
        self.prefetcher.set_landmarks(frame.0 as usize, [gap.start, gap.end]);
    }
}

impl Session {
    /// Starts with the frame and the page's header. `None` if the page is not in the pool.
    #[inline]
    pub fn prefetch(&self, id: PageId) -> Option<Prefetch<'_>> {
        let pool = &*self.pool;
        if pool.frames.len() * pool.config.page_size < MIN_PREFETCHED_POOL {
            return None;
        }
        let frame = self.roots.borrow_mut().guess(&*pool.mapping, id)?.0 as usize;
        prefetch(&pool.frames.get(frame)?.id);
        Some(Prefetch { prefetcher: &pool.prefetcher, frame }.fetch(0..HEADER_BYTES))
    }
}
