//! The mapping from page to frame, as two flat arrays: bucket heads, and one entry for each frame.
//!
//! Chains run through the entries' `next` fields. Each bucket is guarded by one partition lock,
//! and an entry by that of the bucket it is in, so all the atomics here are relaxed.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{
    AtomicU32, AtomicU64, Label, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

use super::frame::FrameId;
use crate::page::PageId;
use crate::rank;

const END: u32 = u32::MAX;

struct Entry {
    page: AtomicU64,
    next: AtomicU32,
}

#[repr(align(64))]
struct Partition(RwLock<()>);

pub(super) struct FlatTable {
    heads: Box<[AtomicU32]>,
    entries: Box<[Entry]>,
    partitions: Box<[Partition]>,
}

/// One bucket, with its partition's lock.
pub(super) struct Bucket<'a, Guard> {
    table: &'a FlatTable,
    head: &'a AtomicU32,
    _guard: Guard,
}

pub(super) type ExclusiveBucket<'a> = Bucket<'a, RwLockWriteGuard<'a, ()>>;

impl FlatTable {
    /// `buckets` and `partitions` are rounded up to powers of two.
    pub(super) fn new(frames: usize, buckets: usize, partitions: usize) -> Self {
        let link = |name, n| AtomicU32::new(END).labelled(Label::new(name).at(n));
        let entry = |n| Entry {
            page: AtomicU64::new(0).labelled(Label::new("entry page").at(n)),
            next: link("entry next", n),
        };
        let partition = |n| Partition(RwLock::new(()).labelled(rank::PARTITION.at(n)));
        Self {
            heads: (0..buckets.next_power_of_two() as u32).map(|n| link("chain head", n)).collect(),
            entries: (0..frames as u32).map(entry).collect(),
            partitions: (0..partitions.next_power_of_two() as u32).map(partition).collect(),
        }
    }

    /// Fibonacci hashing, which spreads a file's consecutive pages evenly.
    #[inline]
    pub(super) fn bucket_of(&self, page: PageId) -> usize {
        let mixed = page.to_bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((mixed * self.heads.len() as u64) >> 32) as usize
    }

    #[inline]
    fn locate(&self, page: PageId) -> (&AtomicU32, &RwLock<()>) {
        let bucket = self.bucket_of(page);
        (&self.heads[bucket], &self.partitions[bucket & (self.partitions.len() - 1)].0)
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn shared(&self, page: PageId) -> Bucket<'_, RwLockReadGuard<'_, ()>> {
        let (head, partition) = self.locate(page);
        Bucket { table: self, head, _guard: partition.read() }
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn exclusive(&self, page: PageId) -> ExclusiveBucket<'_> {
        let (head, partition) = self.locate(page);
        Bucket { table: self, head, _guard: partition.write() }
    }

    /// Each frame on a chain, with the link that leads to it.
    #[inline]
    fn walk<'a>(
        &'a self,
        mut link: &'a AtomicU32,
    ) -> impl Iterator<Item = (&'a AtomicU32, FrameId)> {
        std::iter::from_fn(move || {
            let frame = link.load(Relaxed);
            let entry = self.entries.get(frame as usize)?;
            Some((std::mem::replace(&mut link, &entry.next), FrameId(frame)))
        })
    }

    #[inline]
    fn page_of(&self, frame: FrameId) -> PageId {
        PageId::from_bits(self.entries[frame.0 as usize].page.load(Relaxed))
    }

    /// Calls `inspect` with every bucket's chain, while nothing can change. A chain that loops is
    /// cut off once it is longer than the table.
    pub(super) fn inspect<T>(&self, inspect: impl FnOnce(Vec<Vec<(FrameId, PageId)>>) -> T) -> T {
        let _guards: Vec<_> = self.partitions.iter().map(|partition| partition.0.read()).collect();
        let chain = |head| {
            let frames = self.walk(head).take(self.entries.len() + 1);
            frames.map(|(_, frame)| (frame, self.page_of(frame))).collect()
        };
        inspect(self.heads.iter().map(chain).collect())
    }
}

impl<Guard> Bucket<'_, Guard> {
    #[inline]
    pub(super) fn find(&self, page: PageId) -> Option<FrameId> {
        let mut frames = self.table.walk(self.head).map(|(_, frame)| frame);
        frames.find(|&frame| self.table.page_of(frame) == page)
    }
}

impl ExclusiveBucket<'_> {
    /// Overwrites the frame's entry, which must be on no chain.
    pub(super) fn link(&self, frame: FrameId, page: PageId) {
        let entry = &self.table.entries[frame.0 as usize];
        entry.page.store(page.to_bits(), Relaxed);
        entry.next.store(self.head.load(Relaxed), Relaxed);
        self.head.store(frame.0, Relaxed);
    }

    pub(super) fn unlink(&self, frame: FrameId) {
        if let Some((link, _)) = self.table.walk(self.head).find(|&(_, found)| found == frame) {
            link.store(self.table.entries[frame.0 as usize].next.load(Relaxed), Relaxed);
        }
    }
}
