//! Descending to a node, and moving right.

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

/// The spot that a search is for.
#[derive(Clone, Copy)]
pub(super) enum Seek<'k> {
    /// In the range that holds this key and row.
    At(&'k [u8], u64),
    /// In the range that holds what comes just before them.
    Before(&'k [u8], u64),
    End,
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// Whether the item starts at or before the spot.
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

    /// The place of the first item, from `low` on, that starts after the spot.
    #[inline]
    pub(super) fn place_after(&self, low: usize, seek: Seek<'_>) -> Result<usize> {
        let slots = self.page.slots();
        let (Seek::At(key, _) | Seek::Before(key, _), Some(first)) = (seek, slots.get(low)) else {
            return Ok(low.max(slots.len()));
        };
        // The high key's slot shares a cache line with the first, unlike the last.
        let last = if self.header.right().is_some() { slots[0] } else { slots[slots.len() - 1] };
        let head = head_of(key);
        let mut low = low + count_below(&slots[low..], head, first.head()..=last.head());
        let is_later = |place: &usize| slots.get(*place).is_none_or(|slot| slot.head() != head);
        let mut high = (low..low + 4).find(is_later).unwrap_or(slots.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.precedes(middle, seek)? { low = middle + 1 } else { high = middle }
        }
        Ok(low)
    }

    /// An inner node's first separator is not looked at: it takes whatever comes before the second.
    #[inline]
    pub(super) fn place_of_child(&self, seek: Seek<'_>) -> Result<usize> {
        Ok(self.place_after(FIRST + 1, seek)? - 1)
    }

    #[inline]
    pub(super) fn lies_left_of(&self, seek: Seek<'_>) -> Result<bool> {
        Ok(self.is_dead() || self.header.right().is_some() && self.precedes(0, seek)?)
    }
}

/// One search.
pub(super) struct Search<'k> {
    seek: Seek<'k>,
    /// If wanted, the lower bound of the node that is found.
    pub low: Option<Bound>,
    /// A writer's search ends early at an unfinished split.
    is_for_write: bool,
}

impl<'k> Search<'k> {
    pub(super) fn new(seek: Seek<'k>) -> Self {
        Self { seek, low: None, is_for_write: false }
    }

    pub(super) fn noting_low(seek: Seek<'k>) -> Self {
        Self { low: Some(Bound::default()), ..Self::new(seek) }
    }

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

    /// The right sibling, latched while `node` still is.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn right_of<'a, Guard: Latched<'a>>(
        &'a self,
        node: &Node<impl Latched<'a>>,
        visited: &mut CycleDetector,
    ) -> Result<Node<Guard>> {
        self.node(right_link(node, visited)?, node.header.level, node.turn + 1)
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn step_right<'a, Guard: Latched<'a>>(
        &'a self,
        node: Node<Guard>,
        visited: &mut CycleDetector,
    ) -> Result<Node<Guard>> {
        if node.state != NodeState::Deleted {
            return self.right_of(&node, visited);
        }
        // A standby's redo may be waiting to reuse this page, while holding the one to its right.
        let right = right_link(&node, visited)?;
        let level = node.header.level;
        let turn = node.turn;
        drop(node);
        self.node(right, level, turn)
    }

    #[inline]
    fn move_right<'a, Guard: Latched<'a>>(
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

    /// The node of `level` whose range holds the spot, or for a writer, an unfinished one on the way.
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

    /// As `find`, finishing each split that it meets.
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
