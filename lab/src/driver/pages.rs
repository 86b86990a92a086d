//! A driver for single pages, which exercises the buffer pool and the log with no index on top.

use latchwork_facade::sync::{Label, unmodelled::Arc};
use zerocopy::FromZeros;

use super::page_id;
use latchwork_storage::buffer::{Latched, PageRead, PageWrite, Session};
use latchwork_storage::codec::Put;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::index::btree::TreeEdit;
use latchwork_storage::rank;
use latchwork_storage::recovery::Engine;

/// One thread's handle on the buffer pool. A page is named by `(file, number)`, and holds a sorted
/// list of values. It is formatted as a B-tree node, so that the tree's edits can log its changes.
pub struct PageClient(Session);

/// Returns the page's rank in the lock order. It borrows the rank of hash buckets, which are
/// ordered by number.
fn role_of(page: (u32, u32)) -> Label {
    rank::BUCKET.at(page.1).called(rank::any_page)
}

/// Writes into `bytes` the checksum that makes them pass as this page, whatever they hold.
pub fn seal_page(page: (u32, u32), bytes: &mut [u8]) {
    let checksum = latchwork_storage::page::checksum(page_id(page), bytes);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
}

impl PageClient {
    pub fn new(engine: &Engine) -> Self {
        Self(Session::new(Arc::clone(&engine.pool)))
    }

    /// Formats the page as an empty list. The change is logged, but not flushed.
    pub fn create(&self, page: (u32, u32)) -> Result<()> {
        let mut page = self.0.latch_for_overwrite(page_id(page), role_of(page))?;
        let format = TreeEdit::WriteNode { header: FromZeros::new_zeroed(), items: &[] };
        self.0.change().edit(&mut page, &format).apply_and_log()
    }

    /// Adds `value` to the page's list. The change is logged, but not flushed.
    pub fn append(&self, page: (u32, u32), value: u32) -> Result<()> {
        let mut page = PageWrite::latch(&self.0, page_id(page), role_of(page))?;
        let place = page.slots().partition_point(|it| it.head() <= value);
        let mut items = Vec::new();
        items.put(&value.to_le_bytes()).put_sized(|item| _ = item.put(&[0u8; 8]));
        let insert = TreeEdit::Splice { place: place as u16, count: 0, items: &items };
        self.0.change().edit(&mut page, &insert).apply_and_log()
    }

    /// Secures log credit now, so that the next few changes need not.
    pub fn secure_ahead(&self) {
        self.0.secure_ahead(2);
    }

    /// Waits until this handle's changes are durable.
    pub fn commit(&self) -> Result<()> {
        let synced = self.0.pool.log.sync_up_to(self.0.last_record());
        synced.map_err(Error::outcome_unknown)
    }

    /// Waits until this handle's log records have been written to the operating system, without
    /// syncing them.
    pub fn write_out(&self) -> Result<()> {
        self.0.pool.log.write_up_to(self.0.last_record())
    }

    /// Returns the page's values in ascending order.
    pub fn values(&self, page: (u32, u32)) -> Result<Vec<u32>> {
        Ok(self.latch(page)?.slots().iter().map(|slot| slot.head()).collect())
    }

    /// Runs `work` while holding a shared latch on a hash index's metapage, so that its try-locks
    /// on that page fail. `work` must not wait for that page.
    pub fn holding_metapage<T>(&self, index: u32, work: impl FnOnce() -> T) -> Result<T> {
        let unranked = Label::new("held metapage").latch();
        PageRead::latch(&self.0, page_id((index, 0)), unranked).map(|_held| work())
    }

    /// Returns the bytes that would be written to the page's file, with their checksum.
    pub fn bytes(&self, page: (u32, u32)) -> Result<Box<[u8]>> {
        Ok(self.latch(page)?.sealed(page_id(page)))
    }

    fn latch(&self, page: (u32, u32)) -> Result<PageRead<'_>> {
        PageRead::latch(&self.0, page_id(page), role_of(page))
    }

    /// Drops the file's pages from the pool, from `first` on, even if they are dirty.
    pub fn invalidate_from(&self, first: (u32, u32)) {
        self.0.pool.invalidate_from(page_id(first));
    }

    pub fn read_ahead(&self, first: (u32, u32), count: u32) {
        self.0.read_ahead(page_id(first), count);
    }

    /// Latches and releases the page, which is the least that a reader does.
    #[inline]
    pub fn touch(&self, page: (u32, u32)) -> Result<()> {
        self.latch(page).map(drop)
    }

    pub fn pinned_frames(&self) -> usize {
        self.0.pool.frames.iter().filter(|frame| frame.state().pins() > 0).count()
    }
}
