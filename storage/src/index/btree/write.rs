//! Inserting an entry, with or without a check that its key is unique.

use std::ops::RangeInclusive;

use super::BTreeHandle;
use super::node::{FIRST, Node, NodeState, ROOT};
use super::search::{Search, Seek, WritableNode};
use super::tuple::{Tuple, head_of};
use crate::buffer::{Latched, PageRead};
use crate::error::Result;
use crate::page::CycleDetector;
use crate::rank;
use crate::txn::Viewpoint;

/// The most pages that a split's two records log between them, provided that the parent does not
/// split too. An insert secures this much log credit before it takes any latch.
const PAGES_LOGGED_BY_A_SPLIT: usize = 5;

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// Returns the place just after the last item that starts at or before the entry.
    ///
    /// It also returns a copy of that item if the entry falls within it, that is, if the item has
    /// the same key and its rows extend to `row` or beyond.
    fn locate(&self, key: &[u8], row: u64) -> Result<(usize, Option<Tuple>)> {
        let place = self.place_after(FIRST, Seek::At(key, row))?;
        // Comparing the slot's head first usually avoids the cache miss of reading the item.
        let may_have_key = place > FIRST && self.page.slots()[place - 1].head() == head_of(key);
        let item = may_have_key.then(|| self.item(place - 1)).transpose()?;
        let holder = item.filter(|item| {
            item.compare_key(head_of(key), key).is_eq() && item.rows().any(|held| held >= row)
        });
        Ok((place, holder.map(|item| item.to_tuple())))
    }
}

/// A callback that is given sorted rows, and returns those that are dead, also sorted.
pub type DeadAmong<'a> = &'a mut dyn FnMut(&[u64]) -> Result<Vec<u64>>;

/// How a unique insert learns that its key is free. Unique inserts of one key run one at a time.
pub enum Uniqueness<'a> {
    /// `conflicts` is called for the existing rows with the same key, and returns true if a row
    /// forbids the insert. Rows that are known to be obsolete from `viewpoint` are left out.
    Check { conflicts: &'a mut dyn FnMut(u64) -> bool, viewpoint: Option<Viewpoint> },
    /// The caller holds the key already, so the insert only takes its turn.
    Held,
}

/// Callbacks by which an insert asks the owner of the rows about them. They run while a leaf is
/// latched.
#[derive(Default)]
pub struct InsertHooks<'u, 'd> {
    /// Makes the insert a unique one.
    pub uniqueness: Option<Uniqueness<'u>>,
    /// Returns which of the given sorted rows are dead, so that a full leaf can drop their entries
    /// and avoid a split. Callers supply it when the new entry is for another version of an
    /// existing row, which suggests that the leaf holds older versions too.
    pub dead_among: Option<DeadAmong<'d>>,
}

impl BTreeHandle {
    /// Returns an error if an entry with this key and payload is too large for the tree.
    pub fn require_fit(&self, key: &[u8], payload: &[u8]) -> Result<()> {
        self.tree.capacity.require_fit(key, payload)
    }

    /// Inserts an entry and returns true. Returns false, without inserting, if the tree already has
    /// this key and row, or if the `uniqueness` hook objects to an existing row.
    pub fn insert(
        &self,
        key: &[u8],
        row: u64,
        payload: &[u8],
        advice: InsertHooks<'_, '_>,
    ) -> Result<bool> {
        let inserted = self.place_entry(key, row, payload, advice);
        self.restock();
        inserted
    }

    /// The part of `insert` that latches nodes. It does not top up the free-space map afterwards.
    pub fn place_entry(
        &self,
        key: &[u8],
        row: u64,
        payload: &[u8],
        advice: InsertHooks<'_, '_>,
    ) -> Result<bool> {
        self.require_fit(key, payload)?;
        self.session.secure_ahead(PAGES_LOGGED_BY_A_SPLIT);
        let new = Tuple::new(key, row, payload);
        let _reading = self.reader.begin();
        match advice.uniqueness {
            Some(uniqueness) => self.insert_unique(&new, uniqueness, advice.dead_among),
            None => self.insert_into(self.leaf_for(key, row)?, new, advice.dead_among),
        }
    }

    /// Returns the leaf whose range holds the key and row, latched exclusively. It tries the
    /// remembered rightmost leaf or the node cache's guess before descending from the root.
    #[inline]
    fn leaf_for(&self, key: &[u8], row: u64) -> Result<WritableNode<'_>> {
        // The hinted page may since have been reused for anything, so its latch is only tried and
        // never waited for.
        let hinted = self.rightmost.take().or_else(|| self.cached_leaf(key)).and_then(|number| {
            let role = rank::TREE_NODE.at(0).then(0);
            self.session.try_latch_exclusive(self.tree.file.page(number), role).ok()?
        });
        match hinted.and_then(|page| self.leaf_if_it_holds(page, (key, row))) {
            Some(leaf) => Ok(leaf),
            None => self.find_for_write(0, &mut Search::new(Seek::At(key, row))),
        }
    }

    /// Inserts `new` into the leaf that covers it, splitting the leaf if necessary. Returns false
    /// if the entry is already there.
    fn insert_into<'a>(
        &'a self,
        mut leaf: WritableNode<'a>,
        new: Tuple,
        dead_among: Option<DeadAmong<'_>>,
    ) -> Result<bool> {
        self.uncover(&leaf, &new.key, new.rows[0])?;
        if let Some(dead_among) = dead_among
            && (new.bytes() > leaf.page.free_bytes() || leaf.end() >= self.tree.capacity.items)
        {
            self.remove_old_versions(&mut leaf, &new.key, dead_among)?;
        }
        if leaf.header.right().is_none() && leaf.number() != ROOT {
            self.rightmost.set(Some(leaf.number()));
        }
        let (place, holder) = leaf.locate(&new.key, new.rows[0])?;
        let Some(mut before) = holder else {
            return self.splice(leaf, place..place, &[new], None).map(|()| true);
        };
        let Err(cut) = before.rows.binary_search(&new.rows[0]) else { return Ok(false) };
        // The new entry falls inside a posting list, but may have a different payload. So cut the
        // list in two, and put the entry between the halves.
        let after = Tuple { rows: before.rows.drain(cut..).collect(), ..before.clone() };
        self.splice(leaf, place - 1..place, &[before, new, after], None).map(|()| true)
    }

    /// Inserts `new` unless an existing row with the same key conflicts.
    ///
    /// The first leaf that could hold the key stays latched from the check until the insert. Every
    /// unique insert of this key needs that latch, so two of them cannot both pass the check before
    /// either has inserted.
    fn insert_unique(
        &self,
        new: &Tuple,
        mut uniqueness: Uniqueness<'_>,
        dead_among: Option<DeadAmong<'_>>,
    ) -> Result<bool> {
        let key = &new.key[..];
        let own_place = Seek::At(&new.key, new.rows[0]);
        loop {
            let first = self.leaf_for(key, 0)?;
            if let Uniqueness::Check { conflicts, viewpoint } = &mut uniqueness
                && self.any_row_of(&first, key, &self.rows_to_check(key, *viewpoint), conflicts)?
            {
                return Ok(false);
            }

            if !first.lies_left_of(own_place)? {
                return self.insert_into(first, new.clone(), dead_among);
            }
            let mut visited = CycleDetector::default();
            let mut leaf: WritableNode<'_> = self.right_of(&first, &mut visited)?;
            while leaf.state != NodeState::Unfinished && leaf.lies_left_of(own_place)? {
                leaf = self.step_right(leaf, &mut visited)?;
            }
            if leaf.state != NodeState::Unfinished {
                return self.insert_into(leaf, new.clone(), dead_among);
            }
            self.finish_split(leaf)?;
        }
    }

    /// Returns whether `test` holds for any row with `key` within one of the ranges `rows`, looking
    /// in `first` and in as many leaves to its right as could hold the key.
    fn any_row_of<'a>(
        &'a self,
        first: &WritableNode<'a>,
        key: &[u8],
        rows: &[RangeInclusive<u64>],
        test: &mut dyn FnMut(u64) -> bool,
    ) -> Result<bool> {
        fn in_leaf<'a>(
            leaf: &Node<impl Latched<'a>>,
            key: &[u8],
            rows: &[RangeInclusive<u64>],
            test: &mut dyn FnMut(u64) -> bool,
        ) -> Result<bool> {
            let first = leaf.place_after(FIRST, Seek::Before(key, 0))?;
            for rows in rows.iter().filter(|_| !leaf.is_dead()) {
                let start = match *rows.start() {
                    0 => first,
                    row => first.max(leaf.place_after(FIRST, Seek::At(key, row))? - 1),
                };
                for place in start..leaf.place_after(FIRST, Seek::At(key, *rows.end()))? {
                    if leaf.item(place)?.rows().any(|row| rows.contains(&row) && test(row)) {
                        return Ok(true);
                    }
                }
            }
            Ok(false)
        }
        let last = Seek::At(key, u64::MAX);
        let mut visited = CycleDetector::default();
        let mut found = in_leaf(first, key, rows, test)?;
        if !found && first.lies_left_of(last)? {
            let mut leaf: Node<PageRead<'_>> = self.right_of(first, &mut visited)?;
            found = in_leaf(&leaf, key, rows, test)?;
            while !found && leaf.lies_left_of(last)? {
                leaf = self.step_right(leaf, &mut visited)?;
                found = in_leaf(&leaf, key, rows, test)?;
            }
        }
        Ok(found)
    }
}
