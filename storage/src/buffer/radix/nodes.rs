//! The storage for the radix trees' nodes.
//!
//! All nodes lie in one array that lasts as long as the pool, and a freed node is only ever reused
//! as a node. So a lock-free reader can follow any node number, however stale, without touching
//! invalid memory. A number beyond the array reads as an empty node.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32Table, AtomicU64Table, Label, Mutex};

use crate::rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(pub u32);

const SLOT: Label = Label::new("node slot")
    .called(|n| format!("mapping slot {n}"))
    .values(|slot| if slot == 0 { "empty".into() } else { slot.to_string() });
const BITS: Label = Label::new("node bits")
    .called(|n| format!("mapping node {n}'s used slots"))
    .values(|bits| format!("{bits:#b}"));

/// The allocator's state.
#[derive(Default)]
struct NodePool {
    free: Vec<NodeId>,
    /// How many distinct nodes have ever been handed out. They are numbered from 1.
    made: u32,
}

pub(super) struct Nodes {
    /// A node has `1 << bits` slots, and at most 64.
    pub bits: u32,
    /// Every node's slots. A slot is zero if it is empty, and otherwise holds a child's node number
    /// or, in a leaf, a frame's number plus one. Node 0 is always empty, so a walk that meets an
    /// empty slot can carry on through node 0 without a branch.
    slots: AtomicU32Table,
    /// For each node, a bit for each slot that is not zero.
    occupied: AtomicU64Table,
    supply: Mutex<NodePool>,
}

impl Nodes {
    /// Reserves address space for the worst case, in which every frame has a path of its own from a
    /// root. Nodes are handed out from the start, freed ones first, so the rest is never touched.
    pub(super) fn new(frames: usize, bits: u32) -> Self {
        let max_nodes = 1 + frames * u32::BITS.div_ceil(bits) as usize;
        Self {
            bits,
            slots: AtomicU32Table::zeroed(max_nodes << bits, SLOT),
            occupied: AtomicU64Table::zeroed(max_nodes, BITS),
            supply: Mutex::new(NodePool::default()).labelled(rank::NODE_SUPPLY),
        }
    }

    /// Returns a slot's value, which is zero if it is empty. `bits` must equal `self.bits`: it is a
    /// parameter so that the caller can pass a constant.
    #[inline(always)]
    pub(super) fn slot(&self, bits: u32, node: NodeId, digit: u32) -> u32 {
        self.slots.load((node.0 as usize) << bits | digit as usize, Relaxed).unwrap_or(0)
    }

    pub(super) fn get(&self, node: NodeId, digit: u32) -> Option<u32> {
        Some(self.slot(self.bits, node, digit)).filter(|&value| value != 0)
    }

    #[inline]
    pub(super) fn occupied(&self, node: NodeId) -> u64 {
        self.occupied.load(node.0 as usize, Relaxed).unwrap_or(0)
    }

    /// Fills or clears a slot, and returns whether the node is now empty. The caller holds the
    /// exclusive lock of the node's tree.
    pub(super) fn set(&self, node: NodeId, digit: u32, value: Option<u32>) -> bool {
        self.slots.store(
            (node.0 as usize) << self.bits | digit as usize,
            value.unwrap_or(0),
            Relaxed,
        );
        let occupied = self.occupied(node) & !(1 << digit) | u64::from(value.is_some()) << digit;
        self.occupied.store(node.0 as usize, occupied, Relaxed);
        occupied == 0
    }

    /// Returns an empty node, reusing a freed one if there is any.
    pub(super) fn allocate(&self) -> NodeId {
        let mut supply = self.supply.lock();
        if let Some(node) = supply.free.pop() {
            latchwork_facade::mark!("node reused");
            return node;
        }
        supply.made += 1;
        NodeId(supply.made)
    }

    /// Makes an empty node available for reuse. Lock-free readers may still be walking through it.
    pub(super) fn free(&self, node: NodeId) {
        self.supply.lock().free.push(node);
    }

    /// Returns the size in bytes of all the nodes that have ever been handed out.
    pub(super) fn bytes(&self) -> usize {
        self.counts().0 * ((size_of::<u32>() << self.bits) + size_of::<u64>())
    }

    pub(super) fn in_use(&self) -> usize {
        let (made, free) = self.counts();
        made - free
    }

    /// Returns how many nodes have ever been handed out, and how many of those are free again.
    fn counts(&self) -> (usize, usize) {
        let supply = self.supply.lock();
        (supply.made as usize, supply.free.len())
    }
}
