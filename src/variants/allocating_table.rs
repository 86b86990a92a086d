//! A table that allocates its entries, as PostgreSQL's does, with the invalidation that breaks the
//! flat table. A frame's new entry cannot overwrite its old one.

use std::collections::BTreeMap;

use latchwork_facade::sync::{RwLock, RwLockWriteGuard};

use super::{Design, Variant, flat_table, unlock_then_unlink};
use crate::buffer::frame::FrameId;
use crate::buffer::table::{Entry, Mapped, PoolDesign, Table};
use crate::buffer::{Pool, PoolShape};
use crate::damage::Damage;
use crate::page::PageId;
use crate::rank;

pub(super) const VARIANT: Variant = Variant {
    name: "allocating-table",
    about: "A table that allocates its entries, with unlock-then-unlink",
    lacks: flat_table::LACKS,
    design: Design::Pool(PoolDesign { table, invalidate: unlock_then_unlink::invalidate }),
};

type Partition = BTreeMap<PageId, FrameId>;

struct AllocatingTable(Vec<RwLock<Partition>>);

fn table(shape: &PoolShape) -> Box<dyn Table> {
    let partition = |n| RwLock::new(Partition::new()).labelled(rank::PARTITION.at(n));
    Box::new(AllocatingTable((0..shape.mapping_partitions as u32).map(partition).collect()))
}

impl AllocatingTable {
    fn partition(&self, page: PageId) -> &RwLock<Partition> {
        &self.0[flat_table::chain_of(page, self.0.len())]
    }
}

impl Table for AllocatingTable {
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        self.partition(page).read().get(&page).copied().map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn Entry + '_> {
        Box::new((self.partition(page).write(), page))
    }

    fn for_each_from(&self, pool: &Pool, first: PageId, visit: &mut dyn FnMut(Mapped)) {
        flat_table::scan_frames(pool, first, visit);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[Mapped])) -> Vec<Damage> {
        let partitions: Vec<_> = self.0.iter().map(|partition| partition.read()).collect();
        let entries = partitions.iter().flat_map(|partition| partition.iter());
        inspect(&entries.map(|(&page, &frame)| (frame, page)).collect::<Vec<_>>());
        Vec::new()
    }
}

impl Entry for (RwLockWriteGuard<'_, Partition>, PageId) {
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
