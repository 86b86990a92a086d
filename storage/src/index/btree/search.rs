//! Finding the node that covers a position: descending from the root, and moving right past
//! concurrent splits and deletions (rule 1 in `btree`).

use std::cmp::Ordering;

use latchwork_facade::mark;

use super::BTreeHandle;
use super::node::{FIRST, Node, NodeState, ROOT};
use super::tuple::{Bound, head_of};
use crate::buffer::{Latched, PageRead, PageWrite};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{CycleDetector, PageNumber, count_below};
use crate::rank;

pub(super) type WritableNode<'a> = Node<PageWrite<'a>>;

/// The *target* of a search: a position in the order of entries.
#[derive(Clone, Copy)]
pub(super) enum Seek<'k> {
    /// The position of this key and row.
    At(&'k [u8], u64),
    /// The position just before this key and row. If a node's range starts exactly there, this
    /// finds the node to its left.
    Before(&'k [u8], u64),
    /// The position after all entries.
    End,
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// Returns whether the item at `place` starts at or before the target.
    #[inline]
    pub(super) fn precedes(&self, place: usize, seek: Seek<'_>) -> Result<bool> {
        let (Seek::At(key, row) | Seek::Before(key, row)) = seek else { return Ok(true) };
        let head = head_of(key);
        let own = self.page.slots()[place].head();
        if own != head {
            return Ok(own < head);
        }
        let item = self.item(place)?;
        let order = item.compare_key(head, key).then(item.first_row.cmp(&row));
        Ok(order == Ordering::Less || order == Ordering::Equal && matches!(seek, Seek::At(..)))
    }

    /// Returns the place of the first item, from `low` on, that starts after the target. That is
    /// the end of the node if there is none.
    #[inline]
    pub(super) fn place_after(&self, low: usize, seek: Seek<'_>) -> Result<usize> {
        let slots = self.page.slots();
        let (Seek::At(key, _) | Seek::Before(key, _), Some(first)) = (seek, slots.get(low)) else {
            return Ok(low.max(slots.len()));
        };
        // `count_below` needs an upper limit for the heads. Prefer the high key's, because its slot
        // shares a cache line with the first slot, which the last slot does not.
        let last = if self.header.right().is_some() { slots[0] } else { slots[slots.len() - 1] };
        let head = head_of(key);
        let mut low = low + count_below(&slots[low..], head, first.head()..=last.head());
        // Only items with the target's own head need their keys compared. If there are just a few,
        // confine the binary search to them.
        let is_later = |place: &usize| slots.get(*place).is_none_or(|slot| slot.head() != head);
        let mut high = (low..low + 4).find(is_later).unwrap_or(slots.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.precedes(middle, seek)? { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// Returns the place of the downlink to follow towards the target.
    ///
    /// The first separator is ignored: the first child takes everything before the second
    /// separator.
    #[inline]
    pub(super) fn place_of_child(&self, seek: Seek<'_>) -> Result<usize> {
        Ok(self.place_after(FIRST + 1, seek)? - 1)
    }

    /// Returns whether a search must move right from this node, because the node is dead or the
    /// target is at or past its high key.
    #[inline]
    pub(super) fn lies_left_of(&self, seek: Seek<'_>) -> Result<bool> {
        Ok(self.is_dead() || self.header.right().is_some() && self.precedes(0, seek)?)
    }
}

/// The state of one descent.
pub(super) struct Search<'k> {
    seek: Seek<'k>,
    /// The lower bound of the node reached so far, or `None` if the caller does not need it. Nodes
    /// do not store their lower bounds, so it is taken from the separators and high keys passed.
    pub low: Option<Bound>,
    /// Whether to stop at a node with an unfinished split, which a writer must finish first.
    is_for_write: bool,
}

impl<'k> Search<'k> {
    pub(super) fn new(seek: Seek<'k>) -> Self {
        Self { seek, low: None, is_for_write: false }
    }

    /// Starts a search that also works out the lower bound of the node that it finds.
    pub(super) fn tracking_low_bound(seek: Seek<'k>) -> Self {
        Self { low: Some(Bound::default()), ..Self::new(seek) }
    }

    /// Records that the search has passed the separator or high key at `place`, which is therefore
    /// the new lower bound.
    fn pass<'a>(&mut self, node: &Node<impl Latched<'a>>, place: usize) -> Result<()> {
        if let Some(low) = &mut self.low {
            *low = node.item(place)?.bound();
        }
        Ok(())
    }

    fn stops_at<Guard>(&self, node: &Node<Guard>) -> bool {
        self.is_for_write && node.state == NodeState::Unfinished
    }
}

impl BTreeHandle {
    /// Latches a node other than the root, and checks that it is on `level`. For `turn`, see
    /// `Node::turn`.
    ///
    /// On a standby, this fails if redo has reused a page that was deleted after the operation
    /// began.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn node<'a, Guard: Latched<'a>>(
        &'a self,
        number: PageNumber,
        level: u8,
        turn: u32,
    ) -> Result<Node<Guard>> {
        let role = rank::TREE_NODE.at(level.into()).then(turn);
        let page = Guard::latch(&self.session, self.tree.file.page(number), role)?;
        self.reader.check()?;
        let node = Node::of(page, turn)?;
        if node.header.level != level || node.state == NodeState::Spare || number == ROOT {
            return Err(node.damage(Rule::OneOwner, format!("a link of level {level} leads to it")));
        }
        Ok(node)
    }

    /// Latches the root, and checks that it is live and has no sibling.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn root<'a, Guard: Latched<'a>>(&'a self) -> Result<Node<Guard>> {
        let root =
            Node::of(Guard::latch(&self.session, self.tree.file.page(ROOT), rank::TREE_ROOT)?, 0)?;
        if root.state != NodeState::Live || root.header.right().is_some() {
            return Err(root.damage(Rule::SiblingsLinked, "the root has a sibling, or is not live"));
        }
        Ok(root)
    }

    /// Latches and returns the right sibling of `node`, which stays latched.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn right_of<'a, Guard: Latched<'a>>(
        &'a self,
        node: &Node<impl Latched<'a>>,
        visited: &mut CycleDetector,
    ) -> Result<Node<Guard>> {
        self.node(right_link(node, visited)?, node.header.level, node.turn + 1)
    }

    /// Exchanges `node` for its right sibling. The sibling is latched before `node` is released,
    /// unless `node` is deleted.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn step_right<'a, Guard: Latched<'a>>(
        &'a self,
        node: Node<Guard>,
        visited: &mut CycleDetector,
    ) -> Result<Node<Guard>> {
        if node.state != NodeState::Deleted {
            return self.right_of(&node, visited);
        }
        // Release a deleted page first. On a standby, redo may hold the page to its right while it
        // waits to reuse this one, so keeping this latch could deadlock.
        let right = right_link(&node, visited)?;
        let level = node.header.level;
        let turn = node.turn;
        drop(node);
        self.node(right, level, turn)
    }

    /// Follows right links until the node covers the target, or is one that a writer stops at.
    #[inline]
    pub(super) fn move_right<'a, Guard: Latched<'a>>(
        &'a self,
        mut node: Node<Guard>,
        search: &mut Search<'_>,
    ) -> Result<Node<Guard>> {
        let mut visited = CycleDetector::default();
        while !search.stops_at(&node) && node.lies_left_of(search.seek)? {
            if node.is_dead() {
                mark!("moved right from a dead node");
            } else {
                mark!("moved right past a split");
                search.pass(&node, 0)?;
            }
            node = self.step_right(node, &mut visited)?;
        }
        Ok(node)
    }

    /// Descends to the node on `level` whose range holds the target, and returns it latched in the
    /// mode of `Guard`. The nodes above are latched in shared mode, one at a time.
    ///
    /// A writer's search instead returns the first node with an unfinished split that it meets,
    /// which may be on a higher level.
    #[inline]
    pub(super) fn find<'a, Guard: Latched<'a>>(
        &'a self,
        level: u8,
        search: &mut Search<'_>,
    ) -> Result<Node<Guard>> {
        let mut node = loop {
            let root = self.root::<PageRead<'_>>()?;
            if root.header.level != level {
                break root;
            }
            // The root itself is wanted, so latch it again in the caller's mode. It may split and
            // gain a level in between.
            drop(root);
            let root = self.root::<Guard>()?;
            if root.header.level == level {
                return Ok(root);
            }
            mark!("root split meanwhile");
        };
        loop {
            let Some(below) = node.header.level.checked_sub(1).filter(|&below| below >= level)
            else {
                return Err(
                    node.damage(Rule::DownlinksMatch, format!("the tree has no level {level}"))
                );
            };
            let place = node.place_of_child(search.seek)?;
            if place > FIRST {
                search.pass(&node, place)?;
            }
            let child = node.child(place)?;
            drop(node);
            if below == level {
                return self.move_right(self.node(child, level, 0)?, search);
            }
            node = self.move_right(self.node(child, below, 0)?, search)?;
            if search.stops_at(&node) {
                let number = node.number();
                drop(node);
                return self.node(number, below, 0);
            }
        }
    }

    /// Returns the node on `level` whose range holds the target, latched exclusively. Whenever the
    /// descent meets an unfinished split, it finishes the split and starts again.
    #[inline]
    pub(super) fn find_for_write(
        &self,
        level: u8,
        search: &mut Search<'_>,
    ) -> Result<WritableNode<'_>> {
        search.is_for_write = true;
        loop {
            search.low = search.low.as_ref().map(|_| Bound::default());
            let node = self.find(level, search)?;
            if search.stops_at(&node) {
                mark!("unfinished split resumed");
                self.finish_split(node)?;
            } else if node.header.level == level {
                return Ok(node);
            }
        }
    }
}

/// Returns the node's right link, or reports damage if it has none or the links form a cycle.
fn right_link<'a>(
    node: &Node<impl Latched<'a>>,
    visited: &mut CycleDetector,
) -> Result<PageNumber> {
    let right = node
        .header
        .right()
        .ok_or_else(|| node.damage(Rule::SiblingsLinked, "it has no right sibling"))?;
    visited.visit(node.page.id().file.page(right))?;
    Ok(right)
}
