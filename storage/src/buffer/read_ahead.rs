//! Reads a scan's next pages with one call to the disk.

use latchwork_facade::mark;

use super::frame::Holds;
use super::session::{PageWrite, Session};
use crate::page::{PageId, PageNumber};

impl Session {
    /// Reads `first` and the pages after it in one call, stopping at the first that is already
    /// cached. It is for a scan that holds no page, and is about to read `count` pages from
    /// `first`.
    ///
    /// It is only a hint, so it gives up on a page that is busy or unreadable. The scan will meet
    /// any error when it reads that page itself.
    pub fn read_ahead(&self, first: PageId, count: u32) {
        let pool = &*self.pool;
        let count = count.min(pool.config.read_ahead_pages);
        if count < 2 {
            return;
        }
        let missing = self.trees.borrow_mut().missing(&*pool.mapping, first, count).trailing_ones();
        if missing < 2 {
            return;
        }
        let read = |pages| pool.files.read_run(first, pages).unwrap_or_default();

        // Latch the frames before reading. Otherwise another thread could load a page, change it
        // and have it evicted after our read, and we would then install its stale bytes.
        let id = |n| first.file.page(PageNumber(first.number.0.saturating_add(n)));
        let role = crate::rank::FRAME_CONTENT.latch().called(crate::rank::any_page);
        let latch = |n| self.try_latch_unread(id(n), role).ok().flatten();
        let is_unread = |page: &PageWrite<'_>| page.latch.holds == Holds::Nothing;
        let mut pages: Vec<_> = (0..missing).map_while(|n| latch(n).filter(is_unread)).collect();
        let bytes = read(pages.len());
        for ((n, page), bytes) in
            (0..).zip(&mut pages).zip(bytes.chunks_exact(pool.config.page_size))
        {
            let content = &mut *page.latch;
            let copy = |buffer: &mut [u8]| {
                buffer.copy_from_slice(bytes);
                Ok::<_, crate::damage::Damage>(bytes.len())
            };
            if content.page.load(id(n), copy).is_ok() {
                mark!("page read ahead");
                page.pinned.make_readable(content);
            }
        }
    }
}
