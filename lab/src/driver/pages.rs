//! Single pages, through the pool and the log.

use latchwork_facade::sync::{Label, unmodelled::Arc};
use zerocopy::FromZeros;

use super::page_id;
use latchwork_storage::buffer::{Latched, PageRead, PageWrite, Session};
use latchwork_storage::codec::Put;
use latchwork_storage::error::{Error, Result};
use latchwork_storage::index::btree::TreeEdit;
use latchwork_storage::rank;
use latchwork_storage::recovery::Engine;

/// The buffer pool without an index on top. PageClient are `(file, number)`, and hold lists of values.
pub struct PageClient(Session);

fn role_of(page: (u32, u32)) -> Label {
    rank::BUCKET.at(page.1).called(rank::any_page)
}

/// Gives any bytes the checksum of this page.
pub fn seal_page(page: (u32, u32), bytes: &mut [u8]) {
    let checksum = latchwork_storage::page::checksum(page_id(page), bytes);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
}

impl PageClient {
    pub fn new(engine: &Engine) -> Self {
        Self(Session::new(Arc::clone(&engine.pool)))
    }

    pub fn create(&self, page: (u32, u32)) -> Result<()> {
        let mut page = self.0.overwrite(page_id(page), role_of(page))?;
        let format = TreeEdit::WriteNode { header: FromZeros::new_zeroed(), items: &[] };
        self.0.change().edit(&mut page, &format).commit()
    }

    /// A logged change that does not wait for the log.
    pub fn append(&self, page: (u32, u32), value: u32) -> Result<()> {
        let mut page = PageWrite::latch(&self.0, page_id(page), role_of(page))?;
        let place = page.slots().partition_point(|it| it.head() <= value);
        let mut items = Vec::new();
        items.put(&value.to_le_bytes()).put_sized(|item| _ = item.put(&[0u8; 8]));
        let insert = TreeEdit::Splice { place: place as u16, count: 0, items: &items };
        self.0.change().edit(&mut page, &insert).commit()
    }

    /// Waits until this handle's changes are durable.
    pub fn commit(&self) -> Result<()> {
        let synced = self.0.pool.log.sync_through(self.0.last_record());
        synced.map_err(Error::outcome_unknown)
    }

    /// Waits until this handle's changes are with the operating system.
    pub fn write_out(&self) -> Result<()> {
        self.0.pool.log.write_through(self.0.last_record()).map(drop)
    }

    /// Sorted.
    pub fn values(&self, page: (u32, u32)) -> Result<Vec<u32>> {
        Ok(self.latch(page)?.slots().iter().map(|slot| slot.head()).collect())
    }

    /// Makes `work`'s try-locks on a hash index's metapage fail. It must not wait for that page.
    pub fn holding_metapage<T>(&self, index: u32, work: impl FnOnce() -> T) -> Result<T> {
        let unranked = Label::new("held metapage").latch();
        PageRead::latch(&self.0, page_id((index, 0)), unranked).map(|_held| work())
    }

    /// What would be written to the page's file.
    pub fn bytes(&self, page: (u32, u32)) -> Result<Box<[u8]>> {
        Ok(self.latch(page)?.sealed(page_id(page)))
    }

    fn latch(&self, page: (u32, u32)) -> Result<PageRead<'_>> {
        PageRead::latch(&self.0, page_id(page), role_of(page))
    }

    /// Forgets the file's cached pages from this one on.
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
