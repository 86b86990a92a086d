//! The two mappings without a pool around them. Pages are `(file, number)`, and frames are numbers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use latchwork_lab::driver::page_id;
use latchwork_lab::variants::flat_table::{FlatTable, pin_first};
use latchwork_storage::buffer::frame::FrameId;
use latchwork_storage::buffer::{Mapping, MappingEntry, RadixTable, TreeCache};
use latchwork_storage::config::Tuning;
use latchwork_storage::page::PageId;

pub type Page = (u32, u32);

pub struct FlatMapping(FlatTable);

impl FlatMapping {
    pub fn new(frames: usize) -> Self {
        Self(FlatTable::new(frames, Tuning::default().mapping_partitions, pin_first))
    }

    #[inline]
    pub fn insert(&self, page: Page, frame: u32) {
        self.0.lock(page_id(page)).link(FrameId(frame));
    }

    #[inline]
    pub fn get(&self, page: Page) -> Option<u32> {
        let _guard = self.0.partition(page_id(page)).read();
        self.get_without_lock(page)
    }

    #[inline]
    pub fn get_without_lock(&self, page: Page) -> Option<u32> {
        self.0.search(page_id(page)).map(|frame| frame.0)
    }

    #[inline]
    pub fn remove(&self, page: Page, frame: u32) {
        self.0.lock(page_id(page)).unlink(FrameId(frame));
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }
}

/// With a tag for each frame, since a guess is not a hit until it has been checked.
pub struct RadixMapping {
    table: RadixTable,
    tags: Box<[AtomicU64]>,
}

impl RadixMapping {
    pub fn new(frames: usize) -> Self {
        let tuning = Tuning::default();
        Self {
            table: RadixTable::new(frames, tuning.radix_bits, tuning.mapping_partitions),
            tags: (0..frames).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    #[inline]
    pub fn insert(&self, page: Page, frame: u32) {
        let mut entry = self.table.lock(page_id(page));
        self.tags[frame as usize].store(page_id(page).to_bits(), Relaxed);
        entry.link(FrameId(frame));
    }

    /// A miss is confirmed under the lock, as in the pool.
    #[inline]
    pub fn get(&self, trees: &mut TreeCache, page: Page) -> Option<u32> {
        let page = page_id(page);
        let is_right = |frame: &FrameId| {
            self.tags.get(frame.0 as usize).is_some_and(|tag| tag.load(Relaxed) == page.to_bits())
        };
        let found = trees.guess(&self.table, page).filter(is_right);
        found.or_else(|| self.find_under_lock(page)).map(|frame| frame.0)
    }

    /// Without the check, which in the pool reads a cache line that the pin has just written.
    #[inline]
    pub fn guess(&self, trees: &mut TreeCache, page: Page) -> Option<u32> {
        trees.guess(&self.table, page_id(page)).map(|frame| frame.0)
    }

    #[cold]
    fn find_under_lock(&self, page: PageId) -> Option<FrameId> {
        let mut found = None;
        self.table.find(page, &mut |frame| found = Some(frame));
        found
    }

    #[inline]
    pub fn missing(&self, trees: &mut TreeCache, first: Page, count: u32) -> u64 {
        trees.missing(&self.table, page_id(first), count)
    }

    #[inline]
    pub fn remove(&self, page: Page, frame: u32) {
        self.table.lock(page_id(page)).unlink(FrameId(frame));
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + size_of_val(&*self.tags)
    }
}
