//! The contestants, behind one interface. Every hash map gets the flat table's hash function.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use latchwork_lab::variants::flat_table;
use latchwork_storage::buffer::TreeCache;
use parking_lot::RwLock;

use super::bare::{FlatMapping, Page, RadixMapping};

pub trait Map: Sync + Sized {
    const NAME: &str;

    fn new(frames: usize) -> Self;
    fn insert(&self, page: Page, frame: u32);
    fn remove(&self, page: Page, frame: u32);
    /// Whatever a thread may set up once, and keep between lookups.
    fn reader(&self) -> impl FnMut(Page) -> Option<u32>;
}

#[derive(Default)]
pub struct PageHasher(u64);

impl Hasher for PageHasher {
    fn write_u64(&mut self, key: u64) {
        self.0 = flat_table::hash(key);
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are one word")
    }

    /// Maps take some bits from each end, and only a product's high bits depend on the file.
    fn finish(&self) -> u64 {
        self.0 ^ self.0 >> 32
    }
}

type Hashing = BuildHasherDefault<PageHasher>;

fn key((file, number): Page) -> u64 {
    u64::from(file) << 32 | u64::from(number)
}

pub struct Radix<const CHECKS_GUESSES: bool>(RadixMapping);

impl<const CHECKS_GUESSES: bool> Map for Radix<CHECKS_GUESSES> {
    const NAME: &str = if CHECKS_GUESSES { "radix table" } else { "radix table, guess alone" };

    fn new(frames: usize) -> Self {
        Self(RadixMapping::new(frames))
    }

    fn insert(&self, page: Page, frame: u32) {
        self.0.insert(page, frame);
    }

    fn remove(&self, page: Page, frame: u32) {
        self.0.remove(page, frame);
    }

    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        let mut trees = TreeCache::default();
        move |page| match CHECKS_GUESSES {
            true => self.0.get(&mut trees, page),
            false => self.0.guess(&mut trees, page),
        }
    }
}

pub struct Flat<const LOCKS_LOOKUPS: bool>(FlatMapping);

impl<const LOCKS_LOOKUPS: bool> Map for Flat<LOCKS_LOOKUPS> {
    const NAME: &str = if LOCKS_LOOKUPS { "flat table" } else { "flat table, lookups unlocked" };

    fn new(frames: usize) -> Self {
        Self(FlatMapping::new(frames))
    }

    fn insert(&self, page: Page, frame: u32) {
        self.0.insert(page, frame);
    }

    fn remove(&self, page: Page, frame: u32) {
        self.0.remove(page, frame);
    }

    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        |page| if LOCKS_LOOKUPS { self.0.get(page) } else { self.0.get_without_lock(page) }
    }
}

/// A reader takes the lock once, for all its lookups.
pub struct Single(RwLock<HashMap<u64, u32, Hashing>>);

impl Map for Single {
    const NAME: &str = "one HashMap, lookups unlocked";

    fn new(frames: usize) -> Self {
        Self(RwLock::new(HashMap::with_capacity_and_hasher(frames, Hashing::default())))
    }

    fn insert(&self, page: Page, frame: u32) {
        self.0.write().insert(key(page), frame);
    }

    fn remove(&self, page: Page, _: u32) {
        self.0.write().remove(&key(page));
    }

    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        let map = self.0.read();
        move |page| map.get(&key(page)).copied()
    }
}

#[repr(align(64))]
struct Partition(Single);

pub struct Partitioned([Partition; 128]);

impl Partitioned {
    /// By bits that the maps do not use themselves.
    fn partition(&self, page: Page) -> &Single {
        &self.0[(flat_table::hash(key(page)) >> 50) as usize % self.0.len()].0
    }
}

impl Map for Partitioned {
    const NAME: &str = "baseline: 128 locked HashMaps";

    fn new(frames: usize) -> Self {
        Self(std::array::from_fn(|_| Partition(Single::new(frames / 100))))
    }

    fn insert(&self, page: Page, frame: u32) {
        self.partition(page).insert(page, frame);
    }

    fn remove(&self, page: Page, frame: u32) {
        self.partition(page).remove(page, frame);
    }

    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        |page| self.partition(page).reader()(page)
    }
}

pub type Papaya = papaya::HashMap<u64, u32, Hashing>;

impl Map for Papaya {
    const NAME: &str = "papaya";

    fn new(frames: usize) -> Self {
        Self::with_capacity_and_hasher(frames, Hashing::default())
    }

    fn insert(&self, page: Page, frame: u32) {
        self.pin().insert(key(page), frame);
    }

    fn remove(&self, page: Page, _: u32) {
        self.pin().remove(&key(page));
    }

    /// One guard for all lookups, which is its fastest use.
    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        let map = self.pin();
        move |page| map.get(&key(page)).copied()
    }
}

pub type Dash = dashmap::DashMap<u64, u32, Hashing>;

impl Map for Dash {
    const NAME: &str = "dashmap";

    fn new(frames: usize) -> Self {
        Self::with_capacity_and_hasher_and_shard_amount(frames, Hashing::default(), 128)
    }

    fn insert(&self, page: Page, frame: u32) {
        self.insert(key(page), frame);
    }

    fn remove(&self, page: Page, _: u32) {
        self.remove(&key(page));
    }

    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        |page| self.get(&key(page)).map(|frame| *frame)
    }
}

pub type Scc = scc::HashIndex<u64, u32, Hashing>;

impl Map for Scc {
    const NAME: &str = "scc HashIndex";

    fn new(frames: usize) -> Self {
        Self::with_capacity_and_hasher(2 * frames, Hashing::default())
    }

    fn insert(&self, page: Page, frame: u32) {
        let _ = self.insert_sync(key(page), frame);
    }

    fn remove(&self, page: Page, _: u32) {
        self.remove_sync(&key(page));
    }

    /// One guard for all lookups, which is its fastest use.
    fn reader(&self) -> impl FnMut(Page) -> Option<u32> {
        let guard = scc::Guard::new();
        move |page| self.peek(&key(page), &guard).copied()
    }
}
