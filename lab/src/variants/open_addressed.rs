//! A buffer mapping with no chains: each partition is one array, searched by linear probing.
//!
//! - A probe must not leave its lock's partition, so each partition has an array of its own. The
//!   pages do not divide evenly between them, so an array doubles when it is three quarters full.
//! - A removal shifts the later entries of its run back, and so needs no tombstone.
//! - A slot belongs to no frame, so a frame's new entry cannot overwrite its old one. That makes
//!   the invalidation of `unlock_then_unlink` safe here.

use latchwork_facade::sync::{RwLock, RwLockWriteGuard};

use super::{Design, Variant, flat_table, unlock_then_unlink};
use latchwork_storage::buffer::frame::{Frame, FrameId};
use latchwork_storage::buffer::radix::TreeRef;
use latchwork_storage::buffer::{MappedPage, Mapping, MappingEntry};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::page::{FileId, PageId};
use latchwork_storage::rank;

pub(super) const VARIANT: Variant = Variant {
    name: "open-addressed",
    about: "A table with linear probing in each partition, and unlock-then-unlink",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(OpenTable::new(pool.frames, pool.mapping_partitions))),
};

/// One partition's entries. At least one slot is always empty, so every probe ends.
struct Slots {
    slots: Box<[Option<MappedPage>]>,
    used: usize,
    /// How many of a hash's high bits chose the partition, and so are the same for all its pages.
    partition_bits: u32,
}

impl Slots {
    fn new(capacity: usize, partition_bits: u32) -> Self {
        Self { slots: vec![None; capacity.next_power_of_two()].into(), used: 0, partition_bits }
    }

    #[inline]
    fn wrap(&self, place: usize) -> usize {
        place & (self.slots.len() - 1)
    }

    #[inline]
    fn home(&self, page: PageId) -> usize {
        let hash = flat_table::hash(page.to_bits()) << self.partition_bits;
        (((hash >> 32) * self.slots.len() as u64) >> 32) as usize
    }

    /// Returns the place of the page's entry, or of the empty slot where it would go.
    #[inline]
    fn probe(&self, page: PageId) -> usize {
        let mut place = self.home(page);
        while self.slots[place].is_some_and(|(_, held)| held != page) {
            place = self.wrap(place + 1);
        }
        place
    }

    #[inline]
    fn get(&self, page: PageId) -> Option<FrameId> {
        self.slots[self.probe(page)].map(|(frame, _)| frame)
    }

    #[inline]
    fn insert(&mut self, frame: FrameId, page: PageId) {
        if 4 * (self.used + 1) > 3 * self.slots.len() {
            self.grow();
        }
        self.slots[self.probe(page)] = Some((frame, page));
        self.used += 1;
    }

    #[cold]
    fn grow(&mut self) {
        let old = std::mem::replace(self, Self::new(2 * self.slots.len(), self.partition_bits));
        old.slots.into_iter().flatten().for_each(|(frame, page)| self.insert(frame, page));
    }

    #[inline]
    fn remove(&mut self, page: PageId) {
        let mut hole = self.probe(page);
        if self.slots[hole].take().is_none() {
            return;
        }
        self.used -= 1;
        let mut place = self.wrap(hole + 1);
        while let Some((_, later)) = self.slots[place] {
            // An entry may fill the hole only if its own probe passes through it.
            let distance_from = |start| self.wrap(place.wrapping_sub(start));
            if distance_from(self.home(later)) >= distance_from(hole) {
                self.slots.swap(hole, place);
                hole = place;
            }
            place = self.wrap(place + 1);
        }
    }
}

#[repr(align(64))]
struct Partition(RwLock<Slots>);

pub struct OpenTable(Box<[Partition]>);

impl OpenTable {
    /// Makes a table with two slots for each frame.
    pub fn new(frames: usize, partitions: usize) -> Self {
        let partitions = partitions.next_power_of_two();
        let partition = |n| {
            let slots = Slots::new(2 * frames.div_ceil(partitions), partitions.ilog2());
            Partition(RwLock::new(slots).labelled(rank::PARTITION.at(n)))
        };
        Self((0..partitions as u32).map(partition).collect())
    }

    #[inline]
    fn partition(&self, page: PageId) -> &RwLock<Slots> {
        &self.0[flat_table::chain_of(page, self.0.len())].0
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self, page: PageId) -> impl MappingEntry {
        LockedEntry(self.partition(page).write(), page)
    }

    /// Returns the memory that the table takes.
    pub fn bytes(&self) -> usize {
        let slots = self.0.iter().map(|partition| size_of_val(&*partition.0.read().slots));
        size_of_val(&*self.0) + slots.sum::<usize>()
    }
}

struct LockedEntry<'a>(RwLockWriteGuard<'a, Slots>, PageId);

impl MappingEntry for LockedEntry<'_> {
    fn frame(&self) -> Option<FrameId> {
        self.0.get(self.1)
    }

    #[inline]
    fn link(&mut self, frame: FrameId) {
        self.0.insert(frame, self.1);
    }

    #[inline]
    fn unlink(&mut self, _: FrameId) {
        self.0.remove(self.1);
    }
}

impl Mapping for OpenTable {
    fn tree_of(&self, _: FileId) -> Option<TreeRef> {
        None
    }

    #[inline]
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        self.partition(page).read().get(page).map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        Box::new(self.lock(page))
    }

    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
        flat_table::scan_frames(frames, first, visit);
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        unlock_then_unlink::invalidate(self, frame, page);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        let partitions: Vec<_> = self.0.iter().map(|partition| partition.0.read()).collect();
        let mut entries = Vec::new();
        let mut damage = Vec::new();
        for partition in &partitions {
            for &(frame, page) in partition.slots.iter().flatten() {
                if partition.get(page) != Some(frame) {
                    let detail = format!("a probe stops short of its entry for frame {}", frame.0);
                    damage.push(page.damage(Rule::MappingMatchesFrames, detail));
                }
                entries.push((frame, page));
            }
        }
        inspect(&entries);
        damage
    }
}
