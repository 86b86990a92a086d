//! The mapping from pages to frames: a radix tree over page numbers for each file.
//!
//! 1. A tree changes only under its shard's exclusive lock, and every node of it leads to a page.
//! 2. A hit takes no lock. It may be led anywhere by nodes that were freed and reused under it, so
//!    what it finds is a *guess*: the pool pins that frame and then asks it which page it holds
//!    (`buffer/hit-vs-node-reuse`). A guess of "none" is checked under the lock.
//! 3. So a freed node can be reused at once, with no epoch to announce, and all loads are relaxed.
//! 4. An emptied tree is dropped from its shard and stays empty, which tells whoever has cached it
//!    to ask again.

mod nodes;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU64, Label, RwLock, RwLockWriteGuard, unmodelled::Arc};

use super::Pool;
use super::frame::FrameId;
use super::table::{Entry, Mapped, Table};
use crate::damage::{Damage, Rule};
use crate::page::{FileId, PageId, PageNumber};
use crate::rank;
use nodes::{NodeId, Nodes};

/// A node has 64 slots, except in scenarios.
pub(crate) const MOST_BITS: u32 = 6;

/// A node, and how far to shift a page number for its digit. A leaf's shift is zero.
#[derive(Clone, Copy)]
struct Level {
    node: NodeId,
    shift: u32,
}

const ROOT: Label = Label::new("tree root")
    .called(|file| format!("data-{file}'s mapping root"))
    .values(|word| if word == 0 { "none".into() } else { format!("node {}", word as u32) });

struct Tree {
    file: FileId,
    /// One word, so that a reader gets a node and its own shift. Zero if the tree is empty.
    root: AtomicU64,
}

impl Tree {
    #[inline]
    fn root(&self) -> Option<Level> {
        let word = Some(self.root.load(Relaxed)).filter(|&word| word != 0)?;
        Some(Level { node: NodeId(word as u32), shift: (word >> 32) as u32 })
    }

    fn set_root(&self, root: Option<Level>) {
        self.root.store(
            root.map_or(0, |root| u64::from(root.shift) << 32 | u64::from(root.node.0)),
            Relaxed,
        );
    }
}

type Trees = BTreeMap<FileId, Arc<Tree>>;

#[repr(align(64))]
struct Shard(RwLock<Trees>);

pub(crate) struct RadixTable {
    nodes: Nodes,
    shards: Box<[Shard]>,
}

/// The trees that one user has looked in lately, each in the place that its file's id picks.
#[derive(Default)]
pub(crate) struct Handles([Option<Arc<Tree>>; 32]);

impl RadixTable {
    /// A node has two to the power of `bits` slots, where `bits` is from 1 to 6.
    pub(crate) fn new(frames: usize, bits: u32, shards: usize) -> Self {
        let shard = |n| Shard(RwLock::new(Trees::new()).labelled(rank::PARTITION.at(n)));
        Self { nodes: Nodes::new(frames, bits), shards: (0..shards as u32).map(shard).collect() }
    }

    fn shard(&self, file: FileId) -> &RwLock<Trees> {
        &self.shards[file.0 as usize % self.shards.len()].0
    }

    #[inline]
    fn digit(&self, level: Level, number: PageNumber) -> u32 {
        number.0 >> level.shift & ((1 << self.nodes.bits) - 1)
    }

    fn covers(&self, root: Level, number: PageNumber) -> bool {
        number.0 >> root.shift >> self.nodes.bits == 0
    }

    fn below(&self, level: Level, child: u32) -> Level {
        Level { node: NodeId(child), shift: level.shift - self.nodes.bits }
    }

    /// The empty node if the page has no leaf.
    #[inline(always)]
    fn leaf(&self, bits: u32, Level { mut node, mut shift }: Level, number: PageNumber) -> NodeId {
        if number.0 >> shift >> bits != 0 {
            return NodeId(0);
        }
        while shift > 0 {
            node = NodeId(self.nodes.slot(bits, node, number.0 >> shift & ((1 << bits) - 1)));
            shift -= bits;
        }
        node
    }

    #[inline(always)]
    fn frame_under(&self, root: Level, number: PageNumber) -> Option<FrameId> {
        let walk = |bits| {
            self.nodes.slot(bits, self.leaf(bits, root, number), number.0 & ((1 << bits) - 1))
        };
        // The same walk either way, but the first is compiled with constant shifts.
        let slot =
            if self.nodes.bits == MOST_BITS { walk(MOST_BITS) } else { walk(self.nodes.bits) };
        slot.checked_sub(1).map(FrameId)
    }

    fn frame_in(&self, trees: &Trees, page: PageId) -> Option<FrameId> {
        self.frame_under(trees.get(&page.file)?.root()?, page.number)
    }

    #[inline]
    fn cached_root(&self, handles: &mut Handles, file: FileId) -> Option<Level> {
        let handle = &mut handles.0[file.0 as usize % handles.0.len()];
        let cached = handle.as_ref().filter(|tree| tree.file == file).and_then(|tree| tree.root());
        cached.or_else(|| self.renew_handle(handle, file))
    }

    #[cold]
    fn renew_handle(&self, handle: &mut Option<Arc<Tree>>, file: FileId) -> Option<Level> {
        *handle = self.shard(file).read().get(&file).cloned();
        handle.as_ref()?.root()
    }

    /// Right unless the mapping is changing meanwhile, and then it may be any number at all.
    #[inline]
    pub(crate) fn guess(&self, handles: &mut Handles, page: PageId) -> Option<FrameId> {
        self.frame_under(self.cached_root(handles, page.file)?, page.number)
    }

    /// A hint: bit *n* is set if the *n*th of `count` pages from `first` is not mapped. `count` is
    /// from 1 to 64. It reads one word from each leaf, and no frame.
    pub(crate) fn missing(&self, handles: &mut Handles, first: PageId, count: u32) -> u64 {
        let root = self.cached_root(handles, first.file);
        let mut mapped = 0;
        let mut done = 0;
        while let Some(number) = first.number.0.checked_add(done).filter(|_| done < count) {
            let digit = number & ((1 << self.nodes.bits) - 1);
            if let Some(leaf) =
                root.map(|root| self.leaf(self.nodes.bits, root, PageNumber(number)))
            {
                mapped |= self.nodes.occupied(leaf) >> digit << done;
            }
            done += (1 << self.nodes.bits) - digit;
        }
        !mapped & u64::MAX >> (u64::BITS - count)
    }

    /// Collects, in order, the pages from `first` on under a node whose own first page is `base`.
    /// Returns how many nodes it visited.
    fn collect(&self, level: Level, base: u32, first: PageId, found: &mut Vec<Mapped>) -> usize {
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

    fn mapped_from(&self, first: PageId) -> Vec<Mapped> {
        let trees = self.shard(first.file).read();
        let mut found = Vec::new();
        if let Some(root) = trees.get(&first.file).and_then(|tree| tree.root()) {
            self.collect(root, 0, first, &mut found);
        }
        found
    }

    /// Clears the page's slot and frees the nodes that this empties. True if `level`'s was one.
    fn remove(&self, level: Level, number: PageNumber) -> bool {
        let digit = self.digit(level, number);
        let empties_child = |child| self.remove(self.below(level, child), number);
        let clears_slot =
            level.shift == 0 || self.nodes.get(level.node, digit).is_some_and(empties_child);
        let is_emptied = clears_slot && self.nodes.set(level.node, digit, None);
        if is_emptied && !latchwork_facade::seeded_bug!("buffer/node-leaked") {
            self.nodes.free(level.node);
        }
        is_emptied
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(crate) fn lock(&self, page: PageId) -> RadixEntry<'_> {
        RadixEntry { table: self, trees: self.shard(page.file).write(), page }
    }

    #[cfg(any(test, feature = "internals"))]
    pub(crate) fn bytes(&self) -> usize {
        self.nodes.bytes() + size_of_val(&*self.shards)
    }
}

pub(crate) struct RadixEntry<'a> {
    table: &'a RadixTable,
    trees: RwLockWriteGuard<'a, Trees>,
    page: PageId,
}

impl Entry for RadixEntry<'_> {
    fn frame(&self) -> Option<FrameId> {
        self.table.frame_in(&self.trees, self.page)
    }

    fn link(&mut self, frame: FrameId) {
        let table = self.table;
        let nodes = &self.table.nodes;
        let PageId { file, number } = self.page;
        let new_tree =
            || Arc::new(Tree { file, root: AtomicU64::new(0).labelled(ROOT.at(file.0)) });
        let tree = self.trees.entry(file).or_insert_with(new_tree);
        let mut level = tree.root().unwrap_or_else(|| {
            let shift = number.0.checked_ilog2().unwrap_or(0) / nodes.bits * nodes.bits;
            let root = Level { node: nodes.allocate(), shift };
            tree.set_root(Some(root));
            root
        });
        while !table.covers(level, number) {
            latchwork_facade::mark!("tree grown");
            let above = Level { node: nodes.allocate(), shift: level.shift + nodes.bits };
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

impl Table for RadixTable {
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        let trees = self.shard(page.file).read();
        self.frame_in(&trees, page).map(found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn Entry + '_> {
        Box::new(self.lock(page))
    }

    fn for_each_from(&self, _: &Pool, first: PageId, visit: &mut dyn FnMut(Mapped)) {
        self.mapped_from(first).into_iter().for_each(visit);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[Mapped])) -> Vec<Damage> {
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
