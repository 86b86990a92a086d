//! Scans of a tree that has no table.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use super::Connection;
use super::key::Key;
use super::scan::{Direction, Entry, Span, just_after};
use super::tuple::Item;
use crate::codec::ShortBytes;
use crate::error::Result;
use crate::page::PageNumber;
use crate::txn::Reading;

/// A scan that keeps its place as a link, and copies out each leaf's entries.
pub(crate) struct Cursor<'a> {
    connection: &'a Connection,
    direction: Direction,
    span: Span,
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
        let from = match range.start_bound() {
            Included(key) => key.0[..].into(),
            Excluded(key) => just_after(&key.0),
            Unbounded => ShortBytes::new(),
        };
        let to = match range.end_bound() {
            Included(key) => Some(just_after(&key.0)),
            Excluded(key) => Some(key.0[..].into()),
            Unbounded => None,
        };
        let (span, reading) = (Span::new(&from, to.as_deref()), Some(connection.reader.begin()));
        Self { connection, direction, span, next_leaf: None, reading, ready: Vec::new() }
    }

    /// After an error there are no more.
    pub(crate) fn next_entry(&mut self) -> Result<Option<Entry>> {
        while self.ready.is_empty() && self.reading.is_some() {
            let take = &mut |item: &Item<'_>, row| {
                self.ready.push(Entry::new(Key(item.key().into_vec()), row, item.payload))
            };
            let has_more = self.connection.read_next(
                &mut self.span,
                self.direction,
                &mut self.next_leaf,
                take,
            );
            if !matches!(has_more, Ok(true)) {
                self.reading = None;
            }
            has_more.inspect_err(|_| self.ready.clear())?;
            if self.direction == Direction::Forward {
                self.ready.reverse();
            }
        }
        Ok(self.ready.pop())
    }
}
