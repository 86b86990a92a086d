//! The radix trees' nodes. They come from chunks that last as long as the pool, and a freed node is
//! only ever reused as a node. So any number is safe to follow, however stale.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, AtomicU64, Label, Mutex, OnceLock};

use crate::rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct NodeId(pub u32);

/// Holds as many nodes as a node has slots.
struct Chunk {
    /// A child node or, in a leaf, a frame: its number plus one, or zero for none.
    slots: Box<[AtomicU32]>,
    /// For each node, a bit for each slot that is not zero.
    occupied: Box<[AtomicU64]>,
}

#[derive(Default)]
struct Supply {
    free: Vec<NodeId>,
    made: u32,
}

pub(super) struct Nodes {
    /// A node has two to this power slots, and at most 64.
    pub bits: u32,
    chunks: Box<[OnceLock<Chunk>]>,
    supply: Mutex<Supply>,
}

impl Nodes {
    /// There is room for every frame to have a path of its own, but chunks are made only on demand.
    pub(super) fn new(frames: usize, bits: u32) -> Self {
        let most_nodes = frames * u32::BITS.div_ceil(bits) as usize;
        let chunks = (0..most_nodes.div_ceil(1 << bits)).map(|_| OnceLock::new()).collect();
        Self { bits, chunks, supply: Mutex::new(Supply::default()).labelled(rank::NODE_SUPPLY) }
    }

    #[inline]
    fn locate(&self, node: NodeId) -> Option<(&Chunk, usize)> {
        let chunk = self.chunks.get((node.0 >> self.bits) as usize)?.get()?;
        Some((chunk, (node.0 & ((1 << self.bits) - 1)) as usize))
    }

    #[inline]
    pub(super) fn get(&self, node: NodeId, digit: u32) -> Option<u32> {
        let (chunk, place) = self.locate(node)?;
        chunk.slots.get(place << self.bits | digit as usize)?.load(Relaxed).checked_sub(1)
    }

    pub(super) fn occupied(&self, node: NodeId) -> u64 {
        self.locate(node).map_or(0, |(chunk, place)| chunk.occupied[place].load(Relaxed))
    }

    /// Under the lock of the node's tree. Returns whether the node is now empty.
    pub(super) fn set(&self, node: NodeId, digit: u32, value: Option<u32>) -> bool {
        let (chunk, place) = self.locate(node).expect("a tree's lock orders its nodes' creation");
        chunk.slots[place << self.bits | digit as usize]
            .store(value.map_or(0, |value| value + 1), Relaxed);
        let occupied = chunk.occupied[place].load(Relaxed) & !(1 << digit)
            | u64::from(value.is_some()) << digit;
        chunk.occupied[place].store(occupied, Relaxed);
        occupied == 0
    }

    /// An empty node.
    pub(super) fn allocate(&self) -> NodeId {
        let mut supply = self.supply.lock();
        if let Some(node) = supply.free.pop() {
            latchwork_facade::mark!("node reused");
            return node;
        }
        let (first, width) = (supply.made, 1 << self.bits);
        supply.made += 1;
        if first % width == 0 {
            let slot = |n: u32| {
                AtomicU32::new(0)
                    .labelled(Label::new("node slot").at(first + n / width).then(n % width))
            };
            let occupied = |n| AtomicU64::new(0).labelled(Label::new("node bits").at(first + n));
            let chunk = Chunk {
                slots: (0..width * width).map(slot).collect(),
                occupied: (0..width).map(occupied).collect(),
            };
            assert!(
                self.chunks[(first / width) as usize].set(chunk).is_ok(),
                "each chunk is made once"
            );
        }
        NodeId(first)
    }

    /// The node must be empty. Readers may still be in it.
    pub(super) fn free(&self, node: NodeId) {
        self.supply.lock().free.push(node);
    }

    pub(super) fn in_use(&self) -> usize {
        let supply = self.supply.lock();
        supply.made as usize - supply.free.len()
    }

    #[cfg(any(test, feature = "internals"))]
    pub(super) fn bytes(&self) -> usize {
        let made = self.chunks.iter().map_while(OnceLock::get);
        size_of_val(&*self.chunks)
            + made
                .map(|chunk| size_of_val(&*chunk.slots) + size_of_val(&*chunk.occupied))
                .sum::<usize>()
    }
}
