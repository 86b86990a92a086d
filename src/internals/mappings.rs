//! The two mappings without a pool around them. Pages are `(file, number)`, and frames are numbers.

use latchwork_facade::sync::{AtomicU64, Ordering::Relaxed};

use super::page_id;
use crate::buffer::frame::FrameId;
use crate::buffer::radix::{Handles, RadixTable};
use crate::buffer::table::{Entry, Table};
use crate::page::PageId;
use crate::variants::flat_table::{self, FlatTable};

type Page = (u32, u32);

const PARTITIONS: usize = 128;

/// The flat table's hash function, for giving other maps the same.
#[inline]
pub fn page_hash(bits: u64) -> u64 {
    flat_table::hash(bits)
}

/// Which of `chains` chains a flat table puts the page on.
pub fn flat_chain_of(page: Page, chains: usize) -> usize {
    flat_table::chain_of(page_id(page), chains)
}

pub struct FlatMapping(FlatTable);

impl FlatMapping {
    pub fn new(frames: usize) -> Self {
        Self(FlatTable::new(frames, flat_table::chains_for(frames), PARTITIONS))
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

/// One thread's cached handles.
#[derive(Default)]
pub struct RadixReader(Handles);

impl RadixMapping {
    pub fn new(frames: usize) -> Self {
        let bits = crate::Options::default().tuning.radix_bits;
        Self {
            table: RadixTable::new(frames, bits, PARTITIONS),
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
    pub fn get(&self, reader: &mut RadixReader, page: Page) -> Option<u32> {
        let page = page_id(page);
        let is_right = |frame: &FrameId| {
            self.tags.get(frame.0 as usize).is_some_and(|tag| tag.load(Relaxed) == page.to_bits())
        };
        let found = self.table.guess(&mut reader.0, page).filter(is_right);
        found.or_else(|| self.find_under_lock(page)).map(|frame| frame.0)
    }

    /// Without the check, which in the pool reads a cache line that the pin has just written.
    #[inline]
    pub fn guess(&self, reader: &mut RadixReader, page: Page) -> Option<u32> {
        self.table.guess(&mut reader.0, page_id(page)).map(|frame| frame.0)
    }

    #[cold]
    fn find_under_lock(&self, page: PageId) -> Option<FrameId> {
        let mut found = None;
        self.table.find(page, &mut |frame| found = Some(frame));
        found
    }

    #[inline]
    pub fn missing(&self, reader: &mut RadixReader, first: Page, count: u32) -> u64 {
        self.table.missing(&mut reader.0, page_id(first), count)
    }

    #[inline]
    pub fn remove(&self, page: Page, frame: u32) {
        self.table.lock(page_id(page)).unlink(FrameId(frame));
    }

    pub fn bytes(&self) -> usize {
        self.table.bytes() + size_of_val(&*self.tags)
    }
}
