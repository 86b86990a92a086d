//! Range scans. A cursor copies out one leaf at a time, and holds no latch or pin in between.
//!
//! After each leaf it narrows its range to what lies beyond that leaf. So whatever splits and
//! deletions do meanwhile, it returns entries in order and never twice.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use latchwork_facade::{mark, seeded_bug};

use super::Connection;
use super::key::Key;
use super::node::{FIRST, Node};
use super::search::{Search, Seek};
use super::tuple::Bound;
use crate::buffer::PageRead;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{LoopGuard, PageNumber};
use crate::txn::Reading;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// An entry of a B-tree. They are ordered by key, and then by row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Entry {
    pub key: Key,
    pub row: u64,
    /// Carried along, and not searched.
    pub payload: Vec<u8>,
}

impl Entry {
    pub fn new(key: Key, row: u64, payload: impl Into<Vec<u8>>) -> Self {
        Self { key, row, payload: payload.into() }
    }
}

pub(crate) struct Cursor<'a> {
    connection: &'a Connection,
    direction: Direction,
    /// What is still to be read from the tree, up to `to` or to the end.
    from: Bound,
    to: Option<Bound>,
    /// A link saved from the last leaf, which the reader's horizon keeps from being reused.
    next_leaf: Option<PageNumber>,
    /// `None` once the tree has no more.
    reading: Option<Reading<'a>>,
    /// The next to return is last.
    ready: Vec<Entry>,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(
        connection: &'a Connection,
        range: impl RangeBounds<Key>,
        direction: Direction,
    ) -> Self {
        let before = |key: &Key| Bound { key: key.0.clone(), row: 0 };
        let after = |key: &Key| Bound { key: [&key.0[..], &[0]].concat(), row: 0 };
        let from = match range.start_bound() {
            Included(key) => before(key),
            Excluded(key) => after(key),
            Unbounded => Bound::default(),
        };
        let to = match range.end_bound() {
            Included(key) => Some(after(key)),
            Excluded(key) => Some(before(key)),
            Unbounded => None,
        };
        let reading = Some(connection.reader.begin());
        Self { connection, direction, from, to, next_leaf: None, reading, ready: Vec::new() }
    }

    /// After an error there are no more.
    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry>> {
        while self.ready.is_empty() && self.reading.is_some() {
            let has_more = match self.direction {
                _ if self.is_exhausted() => Ok(false),
                Direction::Forward => self.read_forward(),
                Direction::Backward => self.read_backward(),
            };
            if !matches!(has_more, Ok(true)) {
                self.reading = None;
            }
            has_more.inspect_err(|_| self.ready.clear())?;
        }
        Ok(self.ready.pop())
    }

    fn is_exhausted(&self) -> bool {
        self.to.as_ref().is_some_and(|to| *to <= self.from)
    }

    fn read_forward(&mut self) -> Result<bool> {
        let (connection, mut visited) = (self.connection, LoopGuard::default());
        let mut leaf: Node<PageRead<'_>> = match self.next_leaf {
            Some(number) => connection.node(number, 0, 0)?,
            None => {
                connection.find(0, &mut Search::new(Seek::At(&self.from.key, self.from.row)))?
            }
        };
        loop {
            if leaf.is_dead() {
                mark!("scan met a dead leaf");
            } else {
                self.ready = entries(&leaf, &self.from, self.to.as_ref())?;
                self.ready.reverse();
                if seeded_bug!("btree/scan-link-read-late") {
                    let number = leaf.number();
                    drop(leaf);
                    leaf = connection.node(number, 0, 0)?;
                }
                let Some(high) = leaf.high_key()? else { return Ok(false) };
                // A leaf that has inherited a range and split may end before where we are.
                if high > self.from {
                    self.from = high;
                    self.next_leaf = leaf.header.right();
                    if !self.ready.is_empty() || self.is_exhausted() {
                        return Ok(true);
                    }
                } else if !self.ready.is_empty() {
                    return Err(leaf.damage(Rule::EntryInPlace, "it has entries past its high key"));
                }
            }
            leaf = connection.step_right(leaf, &mut visited)?;
        }
    }

    fn read_backward(&mut self) -> Result<bool> {
        let mut search = Search::noting_low(
            self.to.as_ref().map_or(Seek::End, |to| Seek::Before(&to.key, to.row)),
        );
        let leaf: Node<PageRead<'_>> = self.connection.find(0, &mut search)?;
        let low = search.low.unwrap_or_default();
        self.ready = entries(&leaf, (&low).max(&self.from), self.to.as_ref())?;
        self.to = Some(low);
        Ok(true)
    }
}

/// Those within `from..to`, in order.
fn entries(leaf: &Node<PageRead<'_>>, from: &Bound, to: Option<&Bound>) -> Result<Vec<Entry>> {
    let first = (leaf.place_after(FIRST, Seek::At(&from.key, from.row))? - 1).max(FIRST);
    let end = leaf.place_after(FIRST, to.map_or(Seek::End, |to| Seek::Before(&to.key, to.row)))?;
    let mut found = Vec::new();
    for place in first..end {
        let item = leaf.item(place)?;
        let key = item.key();
        let is_wanted = |&row: &u64| {
            (&key, row) >= (&from.key, from.row)
                && to.is_none_or(|to| (&key, row) < (&to.key, to.row))
        };
        found.extend(
            item.rows()
                .filter(is_wanted)
                .map(|row| Entry::new(Key(key.clone()), row, item.payload)),
        );
    }
    Ok(found)
}
