//! The mapping from pages to frames: a radix tree over page numbers for each file.
//!
//! 1. A tree changes only under its shard's exclusive lock, and every node of it leads to a page.
//! 2. A hit takes no lock. It may be led anywhere by nodes that were freed and reused under it, so
//!    what it finds is a *guess*: the pool pins that frame and then asks it which page it holds
//!    (`buffer/hit-vs-node-reuse`). A guess of "none" is checked under the lock.
//! 3. So a freed node can be reused at once, with no epoch to announce, and all loads are relaxed.
//! 4. An emptied tree is dropped from its shard and stays empty, which tells whoever has cached it
//!    to ask again.

mod lookup;
mod nodes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Label, RwLock, RwLockWriteGuard, unmodelled::Arc};

use super::frame::{Frame, FrameId};
use super::mapping::{MappedPage, Mapping, MappingEntry};
use super::{PoolConfig, pin_and_unmap};
use crate::damage::{Damage, Rule};
use crate::page::{FileId, PageId, PageNumber};
use crate::rank;
pub use lookup::{RootCache, TreeRef};
use nodes::{NodeId, Nodes};

/// A node has 64 slots, except in scenarios.
pub const MAX_BITS: u32 = 6;

/// A node, and how far to shift a page number for its digit. A leaf's shift is zero.
#[derive(Clone, Copy)]
struct RadixLevel {
    node: NodeId,
    shift: u32,
}

const ROOT: Label = Label::new("tree root")
    .called(|file| format!("data-{file}'s mapping root"))
    .values(|word| if word == 0 { "none".into() } else { format!("node {}", word as u32) });

struct RadixTree {
    file: FileId,
    /// One word, so that a reader gets a node and its own shift. Zero if the tree is empty.
    root: AtomicU64,
}

impl RadixTree {
    #[inline]
    fn root(&self) -> Option<RadixLevel> {
        let word = Some(self.root.load(Relaxed)).filter(|&word| word != 0)?;
        Some(RadixLevel { node: NodeId(word as u32), shift: (word >> 32) as u32 })
    }

    fn set_root(&self, root: Option<RadixLevel>) {
        self.root.store(
            root.map_or(0, |root| u64::from(root.shift) << 32 | u64::from(root.node.0)),
            Relaxed,
        );
    }
}

type Trees = BTreeMap<FileId, Arc<RadixTree>>;

#[repr(align(64))]
struct Shard(RwLock<Trees>);

pub struct RadixTable {
    nodes: Arc<Nodes>,
    shards: Box<[Shard]>,
}

impl RadixTable {
    /// A node has two to the power of `bits` slots, where `bits` is from 1 to 6.
    pub fn new(frames: usize, bits: u32, shards: usize) -> Self {
        let shard = |n| Shard(RwLock::new(Trees::new()).labelled(rank::PARTITION.at(n)));
        Self {
            nodes: Arc::new(Nodes::new(frames, bits)),
            shards: (0..shards as u32).map(shard).collect(),
        }
    }

    /// The [`MappingFactory`](super::MappingFactory) that a pool has by default.
    pub fn for_pool(pool: &PoolConfig) -> Box<dyn Mapping> {
        Box::new(Self::new(pool.frames, pool.radix_bits, pool.mapping_partitions))
    }

    fn shard(&self, file: FileId) -> &RwLock<Trees> {
        &self.shards[file.0 as usize % self.shards.len()].0
    }

    #[inline]
    fn digit(&self, level: RadixLevel, number: PageNumber) -> u32 {
        number.0 >> level.shift & ((1 << self.nodes.bits) - 1)
    }

    fn covers(&self, root: RadixLevel, number: PageNumber) -> bool {
        number.0 >> root.shift >> self.nodes.bits == 0
    }

    fn below(&self, level: RadixLevel, child: u32) -> RadixLevel {
        RadixLevel { node: NodeId(child), shift: level.shift - self.nodes.bits }
    }

    fn frame_in(&self, trees: &Trees, page: PageId) -> Option<FrameId> {
        self.nodes.frame_under(trees.get(&page.file)?.root()?, page.number)
    }

    /// Collects, in order, the pages from `first` on under a node whose own first page is `base`.
    /// Returns how many nodes it visited.
    fn collect(
        &self,
        level: RadixLevel,
        base: u32,
        first: PageId,
        found: &mut Vec<MappedPage>,
    ) -> usize {
        let mut digits = self.nodes.occupied(level.node);
        let mut visited = 1;
        while digits != 0 {
            let digit = digits.trailing_zeros();
            digits &= digits - 1;
            let start = base | digit << level.shift;
            let is_wanted = start >> level.shift >= first.number.0 >> level.shift;
            match self.nodes.get(level.node, digit).filter(|_| is_wanted) {
                Some(frame) if level.shift == 0 => {
                    found.push((FrameId(frame - 1), first.file.page(PageNumber(start))))
                }
                Some(child) => {
                    visited += self.collect(self.below(level, child), start, first, found)
                }
                None => {}
            }
        }
        visited
    }

    fn mapped_from(&self, first: PageId) -> Vec<MappedPage> {
        let trees = self.shard(first.file).read();
        let mut found = Vec::new();
        if let Some(root) = trees.get(&first.file).and_then(|tree| tree.root()) {
            self.collect(root, 0, first, &mut found);
        }
        found
    }

    /// Clears the page's slot and frees the nodes that this empties. True if `level`'s was one.
    fn remove(&self, level: RadixLevel, number: PageNumber) -> bool {
        let digit = self.digit(level, number);
        let empties_child = |child| self.remove(self.below(level, child), number);
        let clears_slot =
            level.shift == 0 || self.nodes.get(level.node, digit).is_some_and(empties_child);
        let is_emptied = clears_slot && self.nodes.set(level.node, digit, None);
        if is_emptied {
            self.nodes.free(level.node);
        }
        is_emptied
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self, page: PageId) -> RadixEntry<'_> {
        RadixEntry { table: self, trees: self.shard(page.file).write(), page }
    }

    /// The memory that it has touched.
    pub fn bytes(&self) -> usize {
        self.nodes.bytes() + size_of_val(&*self.shards)
    }
}

pub struct RadixEntry<'a> {
    table: &'a RadixTable,
    trees: RwLockWriteGuard<'a, Trees>,
    page: PageId,
}

impl MappingEntry for RadixEntry<'_> {
    fn frame(&self) -> Option<FrameId> {
        self.table.frame_in(&self.trees, self.page)
    }

    fn link(&mut self, frame: FrameId) {
        let table = self.table;
        let nodes = &self.table.nodes;
        let PageId { file, number } = self.page;
        let new_tree =
            || Arc::new(RadixTree { file, root: AtomicU64::new(0).labelled(ROOT.at(file.0)) });
        let tree = self.trees.entry(file).or_insert_with(new_tree);
        let mut level = tree.root().unwrap_or_else(|| {
            let shift = number.0.checked_ilog2().unwrap_or(0) / nodes.bits * nodes.bits;
            let root = RadixLevel { node: nodes.allocate(), shift };
            tree.set_root(Some(root));
            root
        });
        while !table.covers(level, number) {
            latchwork_facade::mark!("tree grown");
            let above = RadixLevel { node: nodes.allocate(), shift: level.shift + nodes.bits };
            nodes.set(above.node, 0, Some(level.node.0));
            tree.set_root(Some(above));
            level = above;
        }
        while level.shift > 0 {
            let digit = table.digit(level, number);
            let child = nodes.get(level.node, digit).unwrap_or_else(|| {
                let child = nodes.allocate().0;
                nodes.set(level.node, digit, Some(child));
                child
            });
            level = table.below(level, child);
        }
        nodes.set(level.node, table.digit(level, number), Some(frame.0 + 1));
    }

    fn unlink(&mut self, _: FrameId) {
        let Some(tree) = self.trees.get(&self.page.file) else { return };
        if tree.root().is_some_and(|root| self.table.remove(root, self.page.number)) {
            tree.set_root(None);
            self.trees.remove(&self.page.file);
        }
    }
}

impl Mapping for RadixTable {
    fn lock_free_tree(&self, file: FileId) -> Option<TreeRef> {
        let tree = Arc::clone(self.shard(file).read().get(&file)?);
        Some(TreeRef { tree, nodes: Arc::clone(&self.nodes) })
    }

    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        let trees = self.shard(page.file).read();
        self.frame_in(&trees, page).map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        Box::new(self.lock(page))
    }

    fn for_each_from(&self, _: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage)) {
        self.mapped_from(first).into_iter().for_each(visit);
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        pin_and_unmap(self, frame, page);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        let shards: Vec<_> = self.shards.iter().map(|shard| shard.0.read()).collect();
        let mut entries = Vec::new();
        let mut reachable = 0;
        for tree in shards.iter().flat_map(|trees| trees.values()) {
            let first = tree.file.page(PageNumber(0));
            reachable += tree.root().map_or(0, |root| self.collect(root, 0, first, &mut entries));
        }
        inspect(&entries);
        let in_use = self.nodes.in_use();
        let leak = || {
            Damage::in_file(
                "the buffer pool",
                Rule::NoLeakedNode,
                format!("{in_use} nodes are in use, and {reachable} are in trees"),
            )
        };
        Vec::from_iter((in_use != reachable).then(leak))
    }
}
