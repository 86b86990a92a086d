//! The mapping from pages to frames: for each file, a radix tree over page numbers.
//!
//! Each level of a tree uses one *digit* of the page number, normally six bits, to pick a slot of a
//! node. An inner node's slots lead to nodes, and a leaf's to frames. A tree gains levels as higher
//! page numbers are mapped. For example, page 200 is 3 × 64 + 8, so in a tree of two levels its
//! frame is in slot 8 of the leaf that slot 3 of the root leads to.
//!
//! Files are divided among *partitions* by their ids, and each partition has one lock, which covers
//! every page of its files.
//!
//! # Rules
//!
//! 1. A tree changes only under its partition's exclusive lock. Every node in it leads to at least
//!    one page: a node is freed as soon as it is empty.
//! 2. A hit takes no lock, once the session has cached the file's tree. The nodes that it walks may
//!    be freed and reused meanwhile, which can lead it anywhere, so its result is only a *guess*.
//!    The pool pins the guessed frame and then checks which page that holds (scenario
//!    `buffer/hit-vs-node-reuse`). If the guess is that the page is not mapped, the pool looks
//!    again under the lock.
//! 3. Since every guess is checked, a freed node can be reused at once, with no scheme for deferred
//!    reclamation, and all loads can be relaxed.
//! 4. A tree that becomes empty is removed from its partition and is never filled again. A session
//!    that has cached it finds no root, and so knows to ask for the file's current tree.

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
pub use lookup::{TreeCache, TreeRef};
use nodes::{NodeId, Nodes};

/// The bits in a digit, which give a node 64 slots. Scenarios use fewer, to get tall trees from a
/// few pages.
pub const MAX_BITS: u32 = 6;

/// A node, with how far to shift a page number right to get its digit for that node. A leaf's shift
/// is zero.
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
    /// The root's shift in the upper half and its node in the lower, or zero if the tree is empty.
    /// They share a word so that a lock-free reader cannot pair one root with another's shift.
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

/// The trees of some of the files, under one lock, in a cache line of their own.
#[repr(align(64))]
struct Partition(RwLock<Trees>);

/// The [`Mapping`] that ships: a radix tree for each file that has pages in the pool.
pub struct RadixTable {
    nodes: Arc<Nodes>,
    partitions: Box<[Partition]>,
}

impl RadixTable {
    /// Makes an empty mapping for a pool of `frames` frames. A node has `1 << bits` slots, where
    /// `bits` is from 1 to 6.
    pub fn new(frames: usize, bits: u32, partitions: usize) -> Self {
        let partition = |n| Partition(RwLock::new(Trees::new()).labelled(rank::PARTITION.at(n)));
        Self {
            nodes: Arc::new(Nodes::new(frames, bits)),
            partitions: (0..partitions as u32).map(partition).collect(),
        }
    }

    /// The [`MappingFactory`](super::MappingFactory) that a pool has by default.
    pub fn for_pool(pool: &PoolConfig) -> Box<dyn Mapping> {
        Box::new(Self::new(pool.frames, pool.radix_bits, pool.mapping_partitions))
    }

    fn partition(&self, file: FileId) -> &RwLock<Trees> {
        &self.partitions[file.0 as usize % self.partitions.len()].0
    }

    #[inline]
    fn digit(&self, level: RadixLevel, number: PageNumber) -> u32 {
        number.0 >> level.shift & ((1 << self.nodes.bits) - 1)
    }

    /// Returns whether a tree with this root is tall enough to hold page `number`.
    fn covers(&self, root: RadixLevel, number: PageNumber) -> bool {
        number.0 >> root.shift >> self.nodes.bits == 0
    }

    fn below(&self, level: RadixLevel, child: u32) -> RadixLevel {
        RadixLevel { node: NodeId(child), shift: level.shift - self.nodes.bits }
    }

    fn frame_in(&self, trees: &Trees, page: PageId) -> Option<FrameId> {
        self.nodes.frame_under(trees.get(&page.file)?.root()?, page.number)
    }

    /// Adds to `found`, in order, the mapped pages from `first` on in the subtree at `level`.
    /// `base` is the lowest page number that the subtree covers. Returns how many nodes it visited.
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
        let trees = self.partition(first.file).read();
        let mut found = Vec::new();
        if let Some(root) = trees.get(&first.file).and_then(|tree| tree.root()) {
            self.collect(root, 0, first, &mut found);
        }
        found
    }

    /// Clears the page's slot in the subtree at `level`, and frees each node that this empties.
    /// Returns true if the subtree's own top node was freed.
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

    /// Locks the page's entry, by taking the exclusive lock of its file's partition.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self, page: PageId) -> RadixEntry<'_> {
        RadixEntry { table: self, trees: self.partition(page.file).write(), page }
    }

    /// Returns how many bytes of memory the partitions and the nodes have used, not counting
    /// address space that has never been touched.
    pub fn bytes(&self) -> usize {
        self.nodes.bytes() + size_of_val(&*self.partitions)
    }
}

/// One page's entry in a [`RadixTable`]. It holds the partition's exclusive lock.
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
        // Add levels on top until the tree is tall enough. The old root covers the lowest page
        // numbers, so it goes in slot 0 of the new one.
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
    fn tree_of(&self, file: FileId) -> Option<TreeRef> {
        let tree = Arc::clone(self.partition(file).read().get(&file)?);
        Some(TreeRef { tree, nodes: Arc::clone(&self.nodes) })
    }

    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        let trees = self.partition(page.file).read();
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
        let partitions: Vec<_> =
            self.partitions.iter().map(|partition| partition.0.read()).collect();
        let mut entries = Vec::new();
        let mut reachable = 0;
        for tree in partitions.iter().flat_map(|trees| trees.values()) {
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
