//! Getting the entries that a lookup has passed out of the way of later lookups. The dead ones are
//! removed, and the obsolete ones go into the tree's [hints](crate::index::hints).

use std::ops::{Range, RangeInclusive};

use latchwork_facade::mark;
use smallvec::{SmallVec, smallvec};

use super::BTreeHandle;
use super::node::FIRST;
use super::scan::Span;
use super::search::{Search, Seek, WritableNode};
use super::tuple::{Bound, Tuple};
use crate::damage::Rule;
use crate::error::Result;
use crate::index::{Garbage, GarbageAmong};
use crate::txn::Viewpoint;

/// When an insert cuts a range in two, a part within one leaf is kept only if it has this many
/// entries. Reading fewer is quicker than the descent that skips them.
const MIN_SKIPPED_ENTRIES: usize = 16;

impl BTreeHandle {
    /// Cleans up the part of each leaf that lies in `span`, and returns whether it removed any
    /// entry. `judge` is called for each leaf, under its latch. With no `viewpoint`, no hint is
    /// used or recorded.
    pub fn clean(
        &self,
        mut span: Span,
        viewpoint: Option<Viewpoint>,
        judge: GarbageAmong<'_>,
    ) -> Result<bool> {
        let mut has_removed = false;
        loop {
            let stop = self.skip_forward(&mut span, viewpoint);
            if span.is_empty() {
                return Ok(has_removed);
            }
            let _reading = self.reader.begin();
            let from = &span.from;
            let mut leaf =
                self.find_for_write(0, &mut Search::new(Seek::At(&from.key, from.row)))?;
            let edge = leaf.high_key()?.into_iter().chain(stop).min();
            if edge.as_ref().is_some_and(|edge| edge <= from) {
                return Err(leaf.damage(Rule::EntryInPlace, "its high key is before its range"));
            }
            let part = Span { from: span.from, to: edge.iter().chain(&span.to).min().cloned() };
            let tuples = leaf.tuples()?;
            let entries = entries_within(&tuples[FIRST..], &part);
            let mut rows = Vec::from_iter(entries.iter().map(|entry| entry.1));
            rows.sort_unstable();
            rows.dedup();
            let garbage = judge(&rows)?;
            if let Some(viewpoint) = viewpoint {
                self.record_ranges(entries, &garbage, &part, part.to == edge, viewpoint);
            }
            if self.remove_rows(&mut leaf, tuples, &garbage.dead)? {
                mark!("dead entries removed by a lookup");
                has_removed = true;
            }
            let Some(next) = part.to else { return Ok(has_removed) };
            span.from = next;
        }
    }

    /// Records the ranges of obsolete entries in `part`, which lies within one latched leaf.
    ///
    /// A part that will be empty is recorded too if it `reaches_edge`, the end of the leaf or the
    /// start of another range. That is how a scan comes to skip emptied leaves.
    fn record_ranges(
        &self,
        mut entries: Vec<(&[u8], u64)>,
        garbage: &Garbage,
        part: &Span,
        reaches_edge: bool,
        viewpoint: Viewpoint,
    ) {
        entries.retain(|(_, row)| garbage.dead.binary_search(row).is_err());
        let since = |&(_, row): &(&[u8], u64)| {
            let place = garbage.obsolete.binary_search_by_key(&row, |it| it.0).ok()?;
            Some(garbage.obsolete[place].1)
        };
        let add = |range: Range<Bound>, since| {
            mark!("obsolete range recorded");
            self.tree.obsolete.write().add(range, since, viewpoint);
        };
        if let (true, Some(end)) = (entries.is_empty() && reaches_edge, &part.to) {
            return add(part.from.clone()..end.clone(), viewpoint.committed());
        }
        let mut start = part.from.clone();
        let mut runs = entries.chunk_by(|left, right| since(left) == since(right)).peekable();
        while let Some(run) = runs.next() {
            let (key, row) = run[run.len() - 1];
            let mut end = Bound::new(key, row).successor();
            if let Some(since) = since(&run[0]) {
                let next = runs.peek().map(|next| Bound::new(next[0].0, next[0].1));
                end = next.or_else(|| part.to.clone()).unwrap_or(end);
                add(start..end.clone(), since);
            }
            start = end;
        }
    }

    /// Takes the entry that is about to be added to `leaf` out of any range that covers it (rule 2
    /// in `hints`).
    #[inline]
    pub(super) fn uncover(&self, leaf: &WritableNode<'_>, key: &[u8], row: u64) -> Result<()> {
        let Some(ranges) = self.tree.obsolete.read() else { return Ok(()) };
        let entry = Bound::new(key, row);
        let Some(range) = ranges.around(&entry) else { return Ok(()) };
        let Range { start, end } = range.start.clone()..range.end.clone();
        drop(ranges);

        mark!("obsolete range cut");
        let place_of = |bound: &Bound| leaf.place_after(FIRST, Seek::Before(&bound.key, bound.row));
        let min_entries = MIN_SKIPPED_ENTRIES.min(self.tree.capacity.items / 2);
        let is_small = |places: Range<usize>| -> Result<bool> {
            let counts = places.take(min_entries).map(|place| Ok(leaf.item(place)?.row_count()));
            Ok(counts.sum::<Result<usize>>()? < min_entries)
        };
        let place = place_of(&entry)?;
        let first = place_of(&start)?;
        let ends_here = !leaf.lies_left_of(Seek::At(&end.key, end.row))?;
        let drops_left = first > FIRST && is_small(first..place)?;
        let drops_right = ends_here && is_small(place..place_of(&end)?)?;
        let end = if drops_right { end } else { entry.clone().successor() };
        let start = if drops_left { start } else { entry };
        self.tree.obsolete.write().erase(&(start..end));
        Ok(())
    }

    /// Moves the start of `span` past the entries that are known to be obsolete from `viewpoint`.
    /// Returns the bound within the span, if any, at which to ask again.
    #[inline]
    pub(super) fn skip_forward(
        &self,
        span: &mut Span,
        viewpoint: Option<Viewpoint>,
    ) -> Option<Bound> {
        let viewpoint = viewpoint?;
        let (from, stop) = self.tree.obsolete.read()?.gap_from(&span.from, viewpoint);
        if from > span.from {
            mark!("obsolete range skipped");
        }
        span.from = from;
        stop.filter(|stop| span.to.as_ref().is_none_or(|to| stop < to))
    }

    /// Does as `skip_forward` does, at the other end of the span.
    pub(super) fn skip_backward(
        &self,
        span: &mut Span,
        viewpoint: Option<Viewpoint>,
    ) -> Option<Bound> {
        let viewpoint = viewpoint?;
        let (stop, to) = self.tree.obsolete.read()?.gap_before(span.to.as_ref(), viewpoint);
        if to < span.to {
            mark!("obsolete range skipped");
        }
        span.to = to;
        stop.filter(|stop| *stop > span.from)
    }

    /// Returns the ranges of rows in which `key` may have entries that are not obsolete.
    #[inline]
    pub(super) fn rows_to_check(
        &self,
        key: &[u8],
        viewpoint: Option<Viewpoint>,
    ) -> SmallVec<[RangeInclusive<u64>; 1]> {
        let (Some(viewpoint), Some(ranges)) = (viewpoint, self.tree.obsolete.read()) else {
            return smallvec![0..=u64::MAX];
        };
        let mut rows = SmallVec::new();
        let mut next = Some(Bound::new(key, 0));
        while let Some((from, stop)) = next.map(|from| ranges.gap_from(&from, viewpoint))
            && *from.key == *key
        {
            next = stop.filter(|stop| *stop.key == *key);
            rows.push(from.row..=next.as_ref().map_or(u64::MAX, |stop| stop.row - 1));
        }
        rows
    }
}

/// Returns the key and the row of each entry that lies in `part`, in order.
fn entries_within<'t>(tuples: &'t [Tuple], part: &Span) -> Vec<(&'t [u8], u64)> {
    let all = tuples.iter().flat_map(|it| it.rows.iter().map(|&row| (&it.key[..], row)));
    let is_before = |entry: &(&[u8], u64), bound: &Bound| *entry < (&bound.key[..], bound.row);
    all.skip_while(|entry| is_before(entry, &part.from))
        .take_while(|entry| part.to.as_ref().is_none_or(|to| is_before(entry, to)))
        .collect()
}
