//! The structure check, which also gathers the statistics. It walks each level along its right
//! links, and holds every node to the downlinks of the level above.
//!
//! Writers may split nodes meanwhile. A node that has changed since the check began may have a right
//! sibling that the level above did not yet show, and then that downlink is looked up afresh.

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

/// A B-tree's size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BTreeStats {
    /// With those that vacuum has yet to remove.
    #[doc(hidden)]
    pub entries: u64,
    /// One if the root is a leaf.
    pub levels: u32,
    /// The pages that hold entries.
    pub leaf_pages: u64,
    /// The pages above them.
    pub inner_pages: u64,
    /// The bytes in use in all the leaves.
    pub leaf_bytes: u64,
    /// Splits that an error or a crash interrupted, and that no writer has met since.
    #[doc(hidden)]
    pub unfinished_splits: u64,
}

/// Each node that a level should have, with the bound that it starts at.
type Downlinks = VecDeque<(Bound, PageNumber)>;

struct BTreeChecker<'a> {
    connection: &'a BTreeHandle,
    /// The end of the log when the check began.
    began: Lsn,
    stats: BTreeStats,
    found: Vec<Damage>,
    in_use: BTreeSet<PageNumber>,
    dying: Vec<PageNumber>,
    /// False once damage has hidden part of the tree.
    has_seen_all: bool,
}

impl BTreeHandle {
    /// Others may insert and remove entries meanwhile, but not delete pages.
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

    /// Whether the node's sibling has been given its downlink since the level above was read. A
    /// splitter keeps the node latched until it has added that, or has flagged the split unfinished.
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

    /// They are in order and within the node's range.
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

    fn unused_page(&self, number: PageNumber) -> Result<()> {
        let id = self.connection.tree.file.page(number);
        let node = match PageRead::latch(&self.connection.session, id, rank::SPARE_PAGE) {
            Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists => return Ok(()),
            page => Node::of(page?, 0)?,
        };
        // A split may have taken it after the walk had passed.
        let is_new = node.page.lsn() > self.began;
        if node.free_since().is_none() && !is_new && self.has_seen_all {
            return Err(node.damage(Rule::NoLeakedPage, "it is neither in the tree nor free"));
        }
        Ok(())
    }
}
