//! Range scans. A scan reads one leaf at a time, and holds no latch or pin in between.
//!
//! After each leaf, the scan narrows its remaining range to what lies beyond that leaf. Its
//! position is thus a bound and not a slot, so it returns entries in order and never twice,
//! whatever splits and deletions happen meanwhile.

use std::cmp::Ordering;
use std::ops::Range;

use latchwork_facade::mark;

use super::BTreeHandle;
use super::node::{FIRST, Node};
use super::search::{Search, Seek};
use super::tuple::{Bound, Item, head_of};
use crate::buffer::{Latched, PageRead};
use crate::codec::ShortBytes;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{CycleDetector, PageNumber};
use crate::rank;
use crate::txn::Viewpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// An entry of a B-tree. Entries are ordered by key, and then by row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct BTreeEntry {
    pub key: Vec<u8>,
    pub row: u64,
    /// Bytes that are stored with the entry, but never searched.
    pub payload: Vec<u8>,
}

impl BTreeEntry {
    pub fn new(key: Vec<u8>, row: u64, payload: impl Into<Vec<u8>>) -> Self {
        Self { key, row, payload: payload.into() }
    }
}

/// The range that a scan has yet to read: from an inclusive bound up to an exclusive one, or to the
/// end of the tree.
#[derive(Clone)]
pub struct Span {
    pub(super) from: Bound,
    pub(super) to: Option<Bound>,
}

impl Span {
    /// Covers the keys from `from` up to, but not including, `to`.
    pub fn new(from: &[u8], to: Option<&[u8]>) -> Self {
        Self { from: Bound::new(from, 0), to: to.map(|key| Bound::new(key, 0)) }
    }

    /// Covers all the entries with exactly this key.
    #[inline]
    pub fn of_key(key: &[u8]) -> Self {
        Self { from: Bound::new(key, 0), to: Some(Bound { key: just_after(key), row: 0 }) }
    }

    /// Covers only the entry with this key and row.
    pub fn of_entry(key: &[u8], row: u64) -> Self {
        Self { from: Bound::new(key, row), to: Some(Bound::new(key, row.saturating_add(1))) }
    }

    /// Covers the entries with this key whose rows are within `rows`.
    pub fn of_rows(key: &[u8], rows: &Range<u64>) -> Self {
        Self { from: Bound::new(key, rows.start), to: Some(Bound::new(key, rows.end)) }
    }

    /// Covers all the keys that start with `prefix`.
    pub fn starting_with(prefix: &[u8]) -> Self {
        let last = prefix.iter().rposition(|&byte| byte < u8::MAX);
        let to = last.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        Self::new(prefix, to.as_deref())
    }

    /// Returns the inclusive start key and the exclusive end key, if any. The bounds' rows are
    /// dropped, so this is only right for a span whose bounds are plain keys.
    pub fn keys(&self) -> (&[u8], Option<&[u8]>) {
        (&self.from.key, self.to.as_ref().map(|to| &to.key[..]))
    }

    /// Returns the part of this span that a scan has read, if `rest` is what it has left.
    pub fn without(self, rest: &Self, direction: Direction) -> Self {
        match direction {
            Direction::Forward => Self { to: Some(rest.from.clone()), ..self },
            Direction::Backward => Self { from: rest.to.clone().unwrap_or(self.from), ..self },
        }
    }

    /// Widens this span to take in `next`, which a scan has read directly after it.
    pub fn extend(&mut self, next: &Self, direction: Direction) {
        match direction {
            Direction::Forward => self.to.clone_from(&next.to),
            Direction::Backward => self.from.clone_from(&next.from),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.to.as_ref().is_some_and(|to| *to <= self.from)
    }
}

/// Returns the smallest key that is greater than `key`.
#[inline]
pub(super) fn just_after(key: &[u8]) -> ShortBytes {
    let mut after = ShortBytes::from_slice(key);
    after.push(0);
    after
}

/// A callback that is given each entry's item and row, while the leaf is latched.
pub type EntryVisitor<'t> = &'t mut dyn FnMut(&Item<'_>, u64);

/// What one step of a scan may leave out.
#[derive(Clone, Copy, Default)]
pub struct ScanOptions {
    /// It skips the entries that are known to be obsolete from here, and stops where the next range
    /// of those starts.
    pub viewpoint: Option<Viewpoint>,
    /// It stops at the end of an item, once it has this many entries.
    pub enough: Option<usize>,
}

/// The outcome of one step of a scan.
pub struct ScanStep {
    /// Whether more of the span may remain.
    pub has_more: bool,
    /// How many leaves it passed without finding an entry, apart from the span's last.
    pub empty_leaves: usize,
}

impl BTreeHandle {
    /// Reads one leaf's entries from the start of the span, or from its end if going backward, and
    /// shrinks the span accordingly. Returns false if nothing remains to be read.
    ///
    /// `take` is given the leaf's entries in ascending order, whatever the direction.
    pub fn read_leaf(
        &self,
        span: &mut Span,
        direction: Direction,
        take: EntryVisitor<'_>,
    ) -> Result<bool> {
        self.step(span, direction, ScanOptions::default(), take).map(|step| step.has_more)
    }

    /// Does as `read_leaf` does, but may read only part of the leaf.
    #[inline]
    pub fn step(
        &self,
        span: &mut Span,
        direction: Direction,
        ScanOptions { viewpoint, enough }: ScanOptions,
        take: EntryVisitor<'_>,
    ) -> Result<ScanStep> {
        let stop = match direction {
            Direction::Forward => self.skip_forward(span, viewpoint),
            Direction::Backward => self.skip_backward(span, viewpoint),
        };
        let _reading = self.reader.begin();
        let mut empty_leaves = 0;
        let mut is_empty = true;
        let mut read = |span: &mut Span| {
            let take: EntryVisitor<'_> = &mut |item, row| {
                is_empty = false;
                take(item, row)
            };
            match direction {
                Direction::Forward => {
                    self.read_forward(span, &mut None, enough, &mut empty_leaves, take)
                }
                Direction::Backward => self.read_backward(span, enough, take),
            }
        };
        let has_more = match (stop, direction) {
            (None, _) => read(span)?,
            (Some(stop), Direction::Forward) => {
                let mut part = Span { from: span.from.clone(), to: Some(stop.clone()) };
                span.from = if read(&mut part)? { part.from } else { stop };
                true
            }
            (Some(stop), Direction::Backward) => {
                let mut part = Span { from: stop.clone(), to: span.to.clone() };
                span.to = if read(&mut part)? { part.to } else { Some(stop) };
                true
            }
        };
        Ok(ScanStep { has_more, empty_leaves: empty_leaves + usize::from(has_more && is_empty) })
    }

    /// Passes every entry in the span to `take`, in ascending order.
    pub fn read_all(&self, mut span: Span, take: EntryVisitor<'_>) -> Result<()> {
        let _reading = self.reader.begin();
        let mut next_leaf = None;
        while self.read_forward(&mut span, &mut next_leaf, None, &mut 0, take)? {}
        Ok(())
    }

    /// Reads the first leaf that has entries in the span, and returns whether more may remain.
    ///
    /// `next_leaf` carries the right link from one call to the next, which saves a descent. The
    /// link is only safe while the caller stays registered with the horizon, which keeps the page
    /// from being reused.
    fn read_forward(
        &self,
        span: &mut Span,
        next_leaf: &mut Option<PageNumber>,
        enough: Option<usize>,
        empty_leaves: &mut usize,
        take: EntryVisitor<'_>,
    ) -> Result<bool> {
        if span.is_empty() {
            return Ok(false);
        }
        let mut visited = CycleDetector::default();
        let mut leaf: Node<PageRead<'_>> = match *next_leaf {
            Some(number) => self.node(number, 0, 0)?,
            None => self.leaf_to_read(&span.from)?,
        };
        loop {
            if leaf.is_dead() {
                mark!("scan met a dead leaf");
            } else {
                let read = leaf.read(&span.from, span.to.as_ref(), enough, take)?;
                if read.has_passed_end {
                    return Ok(false);
                }
                if let Some(rest) = read.rest {
                    mark!("leaf read in part");
                    span.from = rest;
                    return Ok(!span.is_empty());
                }

                let Some(high) = leaf.high_key()? else { return Ok(false) };
                // Never move the scan backwards. A leaf that inherited a deleted sibling's range
                // and then split can end before the scan's position.
                if high > span.from {
                    span.from = high;
                    *next_leaf = leaf.header.right();
                    if read.has_found || span.is_empty() {
                        return Ok(!span.is_empty());
                    }
                } else if read.has_found {
                    return Err(leaf.damage(Rule::EntryInPlace, "it has entries past its high key"));
                }
            }
            *empty_leaves += 1;
            leaf = self.step_right(leaf, &mut visited)?;
        }
    }

    /// Latches the leaf that covers a bound in shared mode, trying the node cache's guess first.
    #[inline]
    fn leaf_to_read(&self, Bound { key, row }: &Bound) -> Result<Node<PageRead<'_>>> {
        let hinted = self
            .prefetched_leaf(key)
            .and_then(|id| PageRead::latch(&self.session, id, rank::TREE_NODE.at(0).then(0)).ok());
        match hinted.and_then(|page| self.leaf_if_it_holds(page, (key, *row))) {
            Some(leaf) => Ok(leaf),
            None => self.find(0, &mut Search::new(Seek::At(key, *row))),
        }
    }

    /// Descends to the leaf that covers the end of the span and reads it. The leaf's lower bound
    /// becomes the span's new end. Returns whether more may remain.
    fn read_backward(
        &self,
        span: &mut Span,
        enough: Option<usize>,
        take: EntryVisitor<'_>,
    ) -> Result<bool> {
        if span.is_empty() {
            return Ok(false);
        }
        let mut search = Search::tracking_low_bound(
            span.to.as_ref().map_or(Seek::End, |to| Seek::Before(&to.key, to.row)),
        );
        let leaf: Node<PageRead<'_>> = self.find(0, &mut search)?;
        let mut low = search.low.unwrap_or_default();
        if let Some(enough) = enough
            && let Some(start) = leaf.start_of_last(enough, span)?
        {
            low = low.max(start);
        }
        leaf.read((&low).max(&span.from), span.to.as_ref(), None, take)?;
        span.to = Some(low);
        Ok(!span.is_empty())
    }
}

/// The outcome of reading one leaf.
struct LeafRead {
    /// The leaf has at least one entry within the span.
    has_found: bool,
    /// The leaf has entries beyond the span.
    has_passed_end: bool,
    /// Where to go on within the leaf, if the read stopped because it had enough.
    rest: Option<Bound>,
}

impl Node<PageRead<'_>> {
    /// Returns where the span's last `count` entries start, rounded down to an item. Returns `None`
    /// if the leaf has fewer.
    fn start_of_last(&self, mut count: usize, span: &Span) -> Result<Option<Bound>> {
        let end = span.to.as_ref().map_or(Seek::End, |to| Seek::Before(&to.key, to.row));
        let first = self.place_after(FIRST, Seek::At(&span.from.key, span.from.row))?;
        for place in (first..self.place_after(FIRST, end)?).rev() {
            let item = self.item(place)?;
            count = count.saturating_sub(item.row_count());
            if count == 0 {
                return Ok(Some(item.bound()).filter(|start| span.to.iter().all(|to| start < to)));
            }
        }
        Ok(None)
    }

    /// Passes the leaf's entries within `from..to` to `take`, in order, until it has `enough`.
    fn read(
        &self,
        from: &Bound,
        to: Option<&Bound>,
        enough: Option<usize>,
        take: EntryVisitor<'_>,
    ) -> Result<LeafRead> {
        let mut wanted = enough.unwrap_or(usize::MAX);
        let first = (self.place_after(FIRST, Seek::At(&from.key, from.row))? - 1).max(FIRST);
        let mut read = LeafRead { has_found: false, has_passed_end: false, rest: None };
        let slots = self.page.slots();
        let first_head = head_of(&from.key);
        let last_head = to.map_or(u32::MAX, |to| head_of(&to.key));
        for (place, slot) in slots.iter().enumerate().skip(first) {
            // Comparing the slot's head first avoids the cache miss of reading an item just outside
            // either end of the range.
            if slot.head() < first_head {
                continue;
            } else if slot.head() > last_head {
                return Ok(LeafRead { has_passed_end: true, ..read });
            }
            let item = self.item(place)?;
            if wanted == 0 && item.bound() > *from {
                return Ok(LeafRead { rest: Some(item.bound()), ..read });
            }
            let against =
                |bound: &Bound| (item.compare_key(head_of(&bound.key), &bound.key), bound.row);
            let is_before =
                |(key, bound): (Ordering, u64), row: u64| key.then(row.cmp(&bound)).is_lt();
            let start = against(from);
            let end = to.map(against);
            for row in item.rows().filter(|&row| !is_before(start, row)) {
                if end.is_some_and(|end| !is_before(end, row)) {
                    return Ok(LeafRead { has_passed_end: true, ..read });
                }
                read.has_found = true;
                wanted = wanted.saturating_sub(1);
                take(&item, row);
            }
        }
        Ok(read)
    }
}
