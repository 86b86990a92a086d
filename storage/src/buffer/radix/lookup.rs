//! Looking a page up without a lock, which is all that a hit does in the mapping.

use latchwork_facade::sync::unmodelled::Arc;

use super::nodes::{NodeId, Nodes};
use super::{MAX_BITS, RadixLevel, RadixTree};
use crate::buffer::frame::FrameId;
use crate::buffer::mapping::Mapping;
use crate::page::{FileId, PageId, PageNumber};

/// One file's radix tree, with the array that its nodes lie in.
pub struct TreeRef {
    pub(super) tree: Arc<RadixTree>,
    pub(super) nodes: Arc<Nodes>,
}

/// A session's cache of the trees that it has used lately, which spares a hit the partition's lock.
/// It is direct-mapped by file id.
#[derive(Default)]
pub struct TreeCache([Option<TreeRef>; 32]);

impl TreeCache {
    /// Looks up the page's frame without a lock. The result is right unless the mapping changes
    /// meanwhile. Then it may be any number at all, even one that is no frame's, so the caller must
    /// check the bounds and then which page the frame holds.
    #[inline]
    pub fn guess(&mut self, mapping: &dyn Mapping, page: PageId) -> Option<FrameId> {
        let (nodes, root) = self.root(mapping, page.file)?;
        nodes.frame_under(root, page.number)
    }

    /// Returns a bitmap of the `count` pages from `first`, in which bit *n* is set if the *n*th is
    /// not mapped. `count` is from 1 to 64. The result is only a hint. It comes from one word of
    /// each leaf, without touching any frame.
    pub fn missing(&mut self, mapping: &dyn Mapping, first: PageId, count: u32) -> u64 {
        let mut mapped = 0;
        if let Some((nodes, root)) = self.root(mapping, first.file) {
            let mut done = 0;
            while let Some(number) = first.number.0.checked_add(done).filter(|_| done < count) {
                let digit = number & ((1 << nodes.bits) - 1);
                let leaf = nodes.leaf(nodes.bits, root, PageNumber(number));
                mapped |= nodes.occupied(leaf) >> digit << done;
                done += (1 << nodes.bits) - digit;
            }
        }
        !mapped & u64::MAX >> (u64::BITS - count)
    }

    /// Returns the root of the file's tree, from the cache if possible. Returns `None` if no page
    /// of the file is mapped.
    #[inline]
    fn root(&mut self, mapping: &dyn Mapping, file: FileId) -> Option<(&Nodes, RadixLevel)> {
        let place = &mut self.0[file.0 as usize % self.0.len()];
        let cached = place.as_ref().filter(|it| it.tree.file == file);
        let root = match cached.and_then(|it| it.tree.root()) {
            Some(root) => root,
            None => renew(place, mapping, file)?,
        };
        Some((&place.as_ref()?.nodes, root))
    }
}

/// Asks the mapping for the file's current tree, caches it in `place`, and returns its root.
#[cold]
fn renew(place: &mut Option<TreeRef>, mapping: &dyn Mapping, file: FileId) -> Option<RadixLevel> {
    *place = mapping.tree_of(file);
    place.as_ref()?.tree.root()
}

impl Nodes {
    /// Returns the leaf under `root` that has the page's slot, or the empty node 0 if there is
    /// none.
    #[inline(always)]
    fn leaf(&self, bits: u32, root: RadixLevel, number: PageNumber) -> NodeId {
        let RadixLevel { mut node, mut shift } = root;
        if number.0 >> shift >> bits != 0 {
            return NodeId(0);
        }
        while shift > 0 {
            node = NodeId(self.slot(bits, node, number.0 >> shift & ((1 << bits) - 1)));
            shift -= bits;
        }
        node
    }

    /// Walks from `root` to the page's slot, and returns the frame that it names.
    #[inline(always)]
    pub(super) fn frame_under(&self, root: RadixLevel, number: PageNumber) -> Option<FrameId> {
        let walk =
            |bits| self.slot(bits, self.leaf(bits, root, number), number.0 & ((1 << bits) - 1));
        // The same walk either way, but the first is compiled with constant shifts.
        let slot = if self.bits == MAX_BITS { walk(MAX_BITS) } else { walk(self.bits) };
        slot.checked_sub(1).map(FrameId)
    }
}
