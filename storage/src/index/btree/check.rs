//! The structure check, which also gathers the statistics. It walks each level along its right
//! links, from the top down, and compares the nodes with the downlinks collected from the level
//! above. Finally it checks that every page outside the tree is free.
//!
//! Writers may split nodes during the check. So a node that has changed since the check began may
//! have a right sibling whose downlink was added after the level above was read. In that case the
//! check looks the downlink up again.

use std::collections::{BTreeSet, VecDeque};

use latchwork_facade::mark;

use super::BTreeHandle;
use super::node::{FIRST, METAPAGE, Node, NodeState, ROOT};
use super::search::{Search, Seek};
use super::tuple::Bound;
use crate::buffer::{Latched, PageRead};
use crate::damage::{Damage, Rule};
use crate::error::{Error, Result, collect_damage};
use crate::page::{Lsn, PageNumber};
use crate::rank;

/// Statistics on the size of a B-tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BTreeStats {
    /// The number of entries, including those that vacuum has yet to remove.
    #[doc(hidden)]
    pub entries: u64,
    /// The height of the tree, which is one if the root is a leaf.
    pub levels: u32,
    /// The number of leaves, which are the pages that hold entries.
    pub leaf_pages: u64,
    /// The number of pages in the levels above the leaves.
    pub inner_pages: u64,
    /// The bytes in use in all the leaves.
    pub leaf_bytes: u64,
    /// Splits that an error or a crash interrupted, and that no writer has met since.
    #[doc(hidden)]
    pub unfinished_splits: u64,
}

/// The nodes that a level should have, from left to right, each with its lower bound.
type Downlinks = VecDeque<(Bound, PageNumber)>;

struct BTreeChecker<'a> {
    connection: &'a BTreeHandle,
    /// The end of the log when the check began.
    began: Lsn,
    stats: BTreeStats,
    found: Vec<Damage>,
    /// The pages accounted for so far.
    in_use: BTreeSet<PageNumber>,
    /// The pages of an interrupted deletion, which are linked to their levels but not to the tree
    /// above.
    dying: Vec<PageNumber>,
    /// False once damage has hidden part of the tree.
    has_seen_all: bool,
}

impl BTreeHandle {
    /// Checks the whole tree, and returns its statistics and any damage found. Other threads may
    /// insert and remove entries meanwhile, but must not delete pages.
    pub fn check(&self) -> Result<(BTreeStats, Vec<Damage>)> {
        let _reading = self.reader.begin();
        let stats = BTreeStats::default();
        let in_use = BTreeSet::from([METAPAGE, ROOT]);
        let mut check = BTreeChecker {
            connection: self,
            began: self.session.pool.log.end(),
            stats,
            found: Vec::new(),
            in_use,
            dying: Vec::new(),
            has_seen_all: true,
        };
        let outcome = check.levels();
        check.collect(outcome)?;
        let pages = self.session.pool.files.page_count(self.tree.file)?.unwrap_or(0);
        for number in (0..pages as u32).map(PageNumber) {
            if !check.in_use.contains(&number) {
                let outcome = check.unused_page(number);
                check.collect(outcome)?;
            }
        }
        Ok((check.stats, check.found))
    }
}

impl BTreeChecker<'_> {
    /// Records damage and returns `None` for it, so that the check can go on. Other errors are
    /// passed up.
    fn collect<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        let kept = collect_damage(outcome, &mut self.found)?;
        self.has_seen_all &= kept.is_some();
        Ok(kept)
    }

    fn levels(&mut self) -> Result<()> {
        self.dying =
            self.connection.dying_pages()?.0.into_iter().map(|(number, _)| number).collect();
        self.in_use.extend(&self.dying);
        let root = self.connection.root::<PageRead<'_>>()?;
        let mut downlinks = Downlinks::new();
        let height = root.header.level;
        self.stats.levels = u32::from(height) + 1;
        self.items(&root, &Bound::default(), &mut downlinks)?;
        drop(root);
        for level in (0..height).rev() {
            let mut expected = std::mem::take(&mut downlinks);
            // After damage, the walk starts again at the next downlink.
            while let Some(start) = expected.pop_front() {
                let outcome = self.walk(level, start, &mut expected, &mut downlinks);
                self.collect(outcome)?;
            }
        }
        Ok(())
    }

    /// Checks a level from the given node rightwards, until its end or the first damage. It
    /// consumes the downlinks in `expected`, and appends those of the nodes that it visits to
    /// `below`.
    fn walk(
        &mut self,
        level: u8,
        (mut low, mut number): (Bound, PageNumber),
        expected: &mut Downlinks,
        below: &mut Downlinks,
    ) -> Result<()> {
        loop {
            let is_new = self.in_use.insert(number);
            let node: Node<PageRead<'_>> = self.connection.node(number, level, 0)?;
            if !is_new || node.is_dead() {
                return Err(
                    node.damage(Rule::OneOwner, "it is linked to twice, or is linked to and dead")
                );
            }
            self.items(&node, &low, below)?;
            let mut right = node.header.right();
            let high = node.high_key()?;
            let id = node.page.id();
            let state = node.state;
            let has_split = self.has_split_meanwhile(&node, expected)?;
            drop(node);
            if let Some(dying) = right.filter(|right| self.dying.contains(right)) {
                right = self.connection.node::<PageRead<'_>>(dying, level, 0)?.header.right();
            }
            let next = high.zip(right);
            let (rule, detail) = match (&next, expected.front()) {
                (Some(_), _) if state == NodeState::Unfinished || has_split => (None, ""),
                (None, None) if state == NodeState::Live => return Ok(()),
                (Some(next), Some(downlink)) if next == downlink => {
                    (expected.pop_front().and(None), "")
                }
                (Some((_, right)), Some((_, child))) if right == child => {
                    (Some(Rule::DownlinksMatch), "its high key is not the separator above")
                }
                _ if !self.has_seen_all => return Ok(()),
                (Some(_), _) => (
                    Some(Rule::DownlinksMatch),
                    "its right sibling is not the next that has a downlink",
                ),
                (None, _) => (Some(Rule::SiblingsLinked), "its level ends with it too early"),
            };
            match (rule, next) {
                (None, Some(next)) => (low, number) = next,
                (rule, _) => {
                    return Err(id.damage(rule.unwrap_or(Rule::SiblingsLinked), detail).into());
                }
            }
        }
    }

    /// Returns whether the node's right sibling got its downlink after the level above was read.
    ///
    /// A thread that splits a node keeps it latched until the downlink is added, or else leaves it
    /// flagged as unfinished. The caller holds that latch, so it cannot see a state in between.
    fn has_split_meanwhile(&self, node: &Node<PageRead<'_>>, expected: &Downlinks) -> Result<bool> {
        if node.page.lsn() <= self.began {
            return Ok(false);
        }
        let Some((high, right)) = node.high_key()?.zip(node.header.right()) else {
            return Ok(false);
        };
        if expected.front().is_some_and(|(next_low, _)| *next_low <= high) {
            return Ok(false);
        }
        mark!("check met a newer node");
        let seek = Seek::At(&high.key, high.row);
        let parent: Node<PageRead<'_>> =
            self.connection.find(node.header.level + 1, &mut Search::new(seek))?;
        let child = parent.child(parent.place_of_child(seek)?)?;
        Ok(child == right || self.dying.contains(&right))
    }

    /// Checks that the node's items are in order and within its range, which starts at `low`. It
    /// also adds the node to the statistics, and appends its downlinks to `below`.
    fn items(
        &mut self,
        node: &Node<PageRead<'_>>,
        low: &Bound,
        below: &mut Downlinks,
    ) -> Result<()> {
        let is_leaf = node.header.level == 0;
        let high = node.high_key()?;
        let mut previous = None;
        for place in FIRST..node.end() {
            let item = node.item(place)?;
            let first = if is_leaf || place > FIRST { item.bound() } else { low.clone() };
            let last = Bound {
                row: if is_leaf { item.rows().last().unwrap_or(0) } else { first.row },
                ..first.clone()
            };
            if first < *low
                || previous.is_some_and(|previous| first <= previous)
                || high.as_ref().is_some_and(|high| last >= *high)
            {
                return Err(node.damage(
                    Rule::EntryInPlace,
                    format!("item {place} is out of order or of its node's range"),
                ));
            }
            previous = Some(last);
            match is_leaf {
                true => self.stats.entries += item.rows().count() as u64,
                false => below.push_back((first, node.child(place)?)),
            }
        }
        if high.is_some_and(|high| high <= *low) || !is_leaf && previous.is_none() {
            return Err(node.damage(Rule::DownlinksMatch, "its range is empty, or it has no child"));
        }
        self.stats.unfinished_splits += u64::from(node.state == NodeState::Unfinished);
        self.stats.inner_pages += u64::from(!is_leaf);
        self.stats.leaf_pages += u64::from(is_leaf);
        self.stats.leaf_bytes +=
            u64::from(is_leaf) * (node.page.size() - node.page.free_bytes()) as u64;
        Ok(())
    }

    /// Checks that a page which the walk did not reach is free, or was never written.
    fn unused_page(&self, number: PageNumber) -> Result<()> {
        let id = self.connection.tree.file.page(number);
        let node = match PageRead::latch(&self.connection.session, id, rank::SPARE_PAGE) {
            Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists => return Ok(()),
            page => Node::of(page?, 0)?,
        };
        // A concurrent split may have put the page into a part of the tree that was already walked.
        let is_new = node.page.lsn() > self.began;
        if node.free_since().is_none() && !is_new && self.has_seen_all {
            return Err(node.damage(Rule::NoLeakedPage, "it is neither in the tree nor free"));
        }
        Ok(())
    }
}
