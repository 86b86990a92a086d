//! Putting items into a node, and making room when they do not fit: first by merging duplicates
//! into posting lists, and otherwise by splitting the node (rules 3 and 4 in `btree`).

use std::ops::Range;

use latchwork_facade::mark;

use super::BTreeHandle;
use super::choice::{CutGoal, CutPoint, choose};
use super::edit::TreeEdit;
use super::key::columns_to_separate;
use super::node::{FIRST, NodeCapacity, NodeHeader, NodeState, ROOT};
use super::search::{Search, Seek, WritableNode};
use super::tuple::{self, Bound, Tuple, deduplicate};
use crate::buffer::Change;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::SLOT_BYTES;

/// The penalty of a cut between equal keys. It is the worst, as the separator needs the whole key
/// and a row.
const WITHIN_KEY: u32 = u32::MAX;
/// How far, in percent of a page, a cut that is not randomised may move from its target to get a
/// shorter separator.
pub(super) const NARROW_REACH: usize = 3;
/// How full, in percent, to leave the left node when splitting the last leaf of a run of one key.
/// Later rows of that key go to the right node, so the left one needs little spare room.
const ONE_KEY_FILL: usize = 96;

/// Returns a candidate cut between each pair of neighbouring `tuples`. `high_key` is the weight of
/// the high key that the right node will have.
pub(super) fn points(
    tuples: &[Tuple],
    level: u8,
    high_key: usize,
    capacity: NodeCapacity,
) -> Vec<CutPoint> {
    let total = capacity.weight_of(tuples);
    let mut left = 0;
    let point = |pair: &[Tuple]| {
        left += capacity.weigh(pair[0].bytes());
        let separator =
            capacity.weigh(Tuple::of_bound(separator(level, &pair[0], &pair[1])).bytes());
        let penalty = match level {
            0 if pair[0].has_key_of(&pair[1]) => WITHIN_KEY,
            0 => columns_to_separate(&pair[0].key, &pair[1].key),
            _ => separator as u32,
        };
        CutPoint { left: left + separator, right: total - left + high_key, penalty }
    };
    tuples.windows(2).map(point).collect()
}

/// Returns the bound that separates two neighbouring items on `level`. Only a leaf's can be
/// truncated: an inner node's items are already the bounds of its children.
pub(super) fn separator(level: u8, before: &Tuple, after: &Tuple) -> Bound {
    if level == 0 { before.separator(after) } else { after.bound() }
}

/// Adds to `change` the edit that clears the unfinished flag of `child`, if there is one. The flag
/// is thus cleared in the same record that adds the missing downlink.
fn finishing<'c, 'a>(
    change: Change<'c, 'a>,
    child: &'c mut Option<(WritableNode<'a>, TreeEdit<'static>)>,
) -> Change<'c, 'a> {
    match child {
        Some((child, finish)) => change.edit(&mut child.page, finish),
        None => change,
    }
}

impl BTreeHandle {
    /// Replaces the items at `places` with `new`, splitting the node if they do not fit.
    ///
    /// When `new` is the downlink that completes a split, `child` is the node that split, and the
    /// same record clears its unfinished flag.
    #[inline]
    pub(super) fn splice<'a>(
        &'a self,
        mut node: WritableNode<'a>,
        places: Range<usize>,
        new: &[Tuple],
        child: Option<WritableNode<'a>>,
    ) -> Result<()> {
        let finish = |child: &WritableNode<'_>| {
            TreeEdit::SetHeader(child.header.with_state(NodeState::Live))
        };
        let mut child =
            child.map(|child| (finish(&child), child)).map(|(finish, child)| (child, finish));
        let freed: usize = node.page.slots()[places.clone()]
            .iter()
            .map(|slot| SLOT_BYTES + node.page.item(slot).len())
            .sum();
        let fits = new.iter().map(Tuple::bytes).sum::<usize>() <= node.page.free_bytes() + freed
            && node.end() + new.len() - places.len() <= self.tree.capacity.items;
        if fits {
            let items = &mut *self.encoded.borrow_mut();
            items.clear();
            new.iter().for_each(|tuple| tuple.put(items));
            let splice =
                TreeEdit::Splice { place: places.start as u16, count: places.len() as u16, items };
            return finishing(self.session.change(), &mut child)
                .edit(&mut node.page, &splice)
                .apply_and_log();
        }
        self.overflow(node, places, new, child)
    }

    /// The slow path of `splice`, for items that do not fit. It deduplicates a leaf if that makes
    /// enough room, and otherwise splits the node.
    #[cold]
    fn overflow<'a>(
        &'a self,
        mut node: WritableNode<'a>,
        places: Range<usize>,
        new: &[Tuple],
        child: Option<(WritableNode<'a>, TreeEdit<'static>)>,
    ) -> Result<()> {
        node.page.prefetch();
        // Count an insert into the last tenth of the node as an append, because ascending keys from
        // several threads arrive slightly out of order.
        let is_append = node.end() - places.end <= node.end() / 10;
        let mut tuples = node.tuples()?;
        tuples.splice(places, new.iter().cloned());
        let capacity = self.tree.capacity;
        if node.header.level == 0 && tuples[FIRST..].windows(2).any(|it| it[0].has_key_of(&it[1])) {
            let entries = deduplicate(tuples.split_off(FIRST), capacity.posting_bytes());
            tuples.extend(entries);
            // Avoid the split only if 2% of the node ends up free. With less, nearly every later
            // insert would rewrite the whole page.
            let bytes: usize = tuples.iter().map(Tuple::bytes).sum();
            if bytes <= capacity.bytes * 49 / 50 && tuples.len() <= capacity.items {
                mark!("deduplicated in place of a split");
                return self.rewrite(&mut node, &tuples);
            }
        }
        self.split(node, tuples, is_append, child)
    }

    /// Replaces all of the node's items with `tuples`, which start with the high key.
    pub(super) fn rewrite<'a>(
        &'a self,
        node: &mut WritableNode<'a>,
        tuples: &[Tuple],
    ) -> Result<()> {
        let write = TreeEdit::WriteNode { header: node.header, items: &tuple::encode(tuples) };
        self.session.change().edit(&mut node.page, &write).apply_and_log()
    }

    /// Splits the node. `tuples` are its high key and all its items, including the new ones.
    fn split<'a>(
        &'a self,
        mut node: WritableNode<'a>,
        mut tuples: Vec<Tuple>,
        is_append: bool,
        mut child: Option<(WritableNode<'a>, TreeEdit<'static>)>,
    ) -> Result<()> {
        let level = node.header.level;
        let cut = FIRST + 1 + self.choose_cut(&node, &tuples, is_append)?;
        let high_key = separator(level, &tuples[cut - 1], &tuples[cut]);
        let right_items = tuple::encode(tuples[..FIRST].iter().chain(&tuples[cut..]));
        tuples[0] = Tuple::of_bound(high_key.clone());
        let left_items = tuple::encode(&tuples[..cut]);

        let mut right = self.take_free_page()?;
        let write_right = right.write(node.header.with_state(NodeState::Live), &right_items);
        if node.number() == ROOT {
            mark!("root split");
            let mut left = self.take_free_page()?;
            let write_left = left
                .write(NodeHeader::new(level, Some(right.number()), NodeState::Live), &left_items);
            let downlinks = [
                Tuple::downlink(Bound::default(), left.number()),
                Tuple::downlink(high_key, right.number()),
            ];
            let items =
                &tuple::encode([&Tuple::of_bound(Bound::default())].into_iter().chain(&downlinks));
            let above = level
                .checked_add(1)
                .ok_or_else(|| node.damage(Rule::PageLayout, "its level is out of range"))?;
            let write_root = TreeEdit::WriteNode {
                header: NodeHeader::new(above, None, NodeState::Live),
                items,
            };
            let change =
                finishing(self.session.change(), &mut child).edit(&mut node.page, &write_root);
            return change
                .edit(&mut left.page, &write_left)
                .edit(&mut right.page, &write_right)
                .apply_and_log();
        }
        mark!("split begun");
        if level > 0 {
            mark!("inner node split");
        }
        node.header = NodeHeader::new(level, Some(right.number()), NodeState::Unfinished);
        let write_left = TreeEdit::WriteNode { header: node.header, items: &left_items };
        let change = finishing(self.session.change(), &mut child).edit(&mut node.page, &write_left);
        change.edit(&mut right.page, &write_right).apply_and_log()?;
        drop((child, right));
        // The new items are logged, so the insert has succeeded even if adding the downlink fails.
        // The next writer to come here finds the flag, retries, and reports any error that
        // persists.
        if self.finish_split(node).is_err() {
            mark!("split interrupted");
        }
        Ok(())
    }

    /// Performs the second step of a split: adds the downlink to `node`'s right sibling, and clears
    /// `node`'s unfinished flag.
    ///
    /// The parent is found by a new descent from the root, so it does not matter how the upper
    /// levels have changed since `node` was reached.
    pub(super) fn finish_split<'a>(&'a self, node: WritableNode<'a>) -> Result<()> {
        let Some((low, right)) = node.high_key()?.zip(node.header.right()) else {
            return Err(
                node.damage(Rule::SiblingsLinked, "it is splitting, and has no right sibling")
            );
        };
        let seek = Seek::At(&low.key, low.row);
        let parent = self.find_for_write(node.header.level + 1, &mut Search::new(seek))?;
        let place = parent.place_of_child(seek)? + 1;
        self.splice(parent, place..place, &[Tuple::downlink(low, right)], Some(node))
    }

    /// Chooses where to split. `tuples` start with the high key, and a result of `n` leaves the
    /// `n + 1` items after it in the left node.
    ///
    /// An append to the rightmost node fills the left node to the fillfactor. Other splits aim for
    /// the middle. For a leaf the cut is random within the tree's split reach, so that leaves do
    /// not all fill up and split again at the same time.
    fn choose_cut(
        &self,
        node: &WritableNode<'_>,
        tuples: &[Tuple],
        is_append: bool,
    ) -> Result<usize> {
        let capacity = self.tree.capacity;
        let level = node.header.level;
        let entries = &tuples[FIRST..];
        let mut points = points(entries, level, capacity.weight_of(&tuples[..FIRST]), capacity);
        let percent = |share: usize| capacity.bytes * share / 100;
        let goal = |target, reach| CutGoal { capacity: capacity.bytes, target, reach };
        let middle = points.first().map_or(0, |point| (point.left + point.right) / 2);
        let is_rightmost = node.header.right().is_none();
        let is_ascending = is_rightmost && is_append;
        let target = if is_ascending { percent(self.tree.fillfactor) } else { middle };

        let chosen = if is_ascending || level > 0 || self.tree.split_reach == 0 {
            choose(&points, goal(target, percent(NARROW_REACH)), None)
        } else {
            choose(
                &points,
                goal(middle, percent(self.tree.split_reach)),
                Some(&mut self.random.borrow_mut()),
            )
        };
        let chosen = chosen
            .ok_or_else(|| node.damage(Rule::PageLayout, "its items are too large to split"))?;
        if points[chosen].penalty != WITHIN_KEY {
            return Ok(chosen);
        }
        // Every cut near the target falls among duplicates. Take the nearest cut between two
        // different keys, however far away it is.
        points.iter_mut().for_each(|point| point.penalty = u32::from(point.penalty == WITHIN_KEY));
        let between_keys =
            choose(&points, goal(target, usize::MAX), None).filter(|&cut| points[cut].penalty == 0);
        let is_last_of_key = is_rightmost || tuples[0].key != entries[0].key;
        let one_key = || {
            choose(
                &points,
                goal(if is_last_of_key { percent(ONE_KEY_FILL) } else { middle }, 0),
                None,
            )
        };
        // Reject that cut if it would leave one side almost empty. With descending keys, no later
        // insert would ever fill such a node.
        let is_useful =
            |&cut: &usize| points[cut].left.min(points[cut].right) > percent(NARROW_REACH);
        Ok(between_keys.filter(is_useful).or_else(one_key).unwrap_or(chosen))
    }
}
