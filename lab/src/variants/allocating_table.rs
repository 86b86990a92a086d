//! A buffer mapping that allocates its entries, as PostgreSQL's does.
//!
//! It invalidates in the order of `unlock_then_unlink`, which corrupts the flat table. Here that
//! order is safe, because a frame's new entry is a separate object and cannot overwrite its old
//! one.

use std::collections::BTreeMap;

use latchwork_facade::sync::{RwLock, RwLockWriteGuard};

use super::{Design, Variant, flat_table, unlock_then_unlink};
use latchwork_storage::buffer::frame::{Frame, FrameId};
use latchwork_storage::buffer::radix::TreeRef;
use latchwork_storage::buffer::{MappedPage, Mapping, MappingEntry, PoolConfig};
use latchwork_storage::damage::Damage;
use latchwork_storage::page::{FileId, PageId};
use latchwork_storage::rank;

pub(super) const VARIANT: Variant = Variant {
    name: "allocating-table",
    about: "A table that allocates its entries, with unlock-then-unlink",
    lacks: flat_table::LACKS,
    design: Design::Pool(table),
};

type MapPartition = BTreeMap<PageId, FrameId>;

struct AllocatingTable(Vec<RwLock<MapPartition>>);

fn table(pool: &PoolConfig) -> Box<dyn Mapping> {
    let partition = |n| RwLock::new(MapPartition::new()).labelled(rank::PARTITION.at(n));
    Box::new(AllocatingTable((0..pool.mapping_partitions as u32).map(partition).collect()))
}

impl AllocatingTable {
    fn partition(&self, page: PageId) -> &RwLock<MapPartition> {
        &self.0[flat_table::chain_of(page, self.0.len())]
    }
}

impl Mapping for AllocatingTable {
    fn tree_of(&self, _: FileId) -> Option<TreeRef> {
        None
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        unlock_then_unlink::invalidate(self, frame, page);
    }

    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        self.partition(page).read().get(&page).copied().map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        Box::new(LockedEntry(self.partition(page).write(), page))
    }

    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
        flat_table::scan_frames(frames, first, visit);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        let partitions: Vec<_> = self.0.iter().map(|partition| partition.read()).collect();
        let entries = partitions.iter().flat_map(|partition| partition.iter());
        inspect(&entries.map(|(&page, &frame)| (frame, page)).collect::<Vec<_>>());
        Vec::new()
    }
}

struct LockedEntry<'a>(RwLockWriteGuard<'a, MapPartition>, PageId);

impl MappingEntry for LockedEntry<'_> {
    fn frame(&self) -> Option<FrameId> {
        self.0.get(&self.1).copied()
    }

    fn link(&mut self, frame: FrameId) {
        self.0.insert(self.1, frame);
    }

    fn unlink(&mut self, _: FrameId) {
        self.0.remove(&self.1);
    }
}
