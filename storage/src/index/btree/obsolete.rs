//! A B-tree's [hints](crate::index::hints): the ranges in which every entry is obsolete.
//!
//! A range is between two bounds and names no page, so splits and deletions do not affect it, and
//! it can cover any number of leaves, empty ones too. Ranges do not overlap. Those that touch form
//! a *run*, which a scan skips in one step.
//!
//! Merging two ranges makes both useless to the snapshots that are older than either. So the newest
//! ranges of a run stay apart, and a queue's consumer that is a little behind the others still
//! skips all but those.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use super::tuple::Bound;
use crate::index::hints::MAX_BYTES;
use crate::txn::Viewpoint;

/// A run that has more ranges than this has its two oldest neighbours merged.
const MAX_RUN: usize = 16;

#[derive(Clone)]
struct Extent {
    end: Bound,
    /// The viewpoint from which every entry in the range is obsolete.
    since: Viewpoint,
}

#[derive(Default)]
pub(super) struct ObsoleteRanges {
    by_start: BTreeMap<Bound, Extent>,
    bytes: usize,
}

fn bytes_of(start: &Bound, extent: &Extent) -> usize {
    2 * size_of::<(Bound, Extent)>() + start.key.len() + extent.end.key.len()
}

impl ObsoleteRanges {
    /// Returns the first bound, from `from` on, that a scan from `viewpoint` cannot skip. Also
    /// returns the start of the next range after that, if there is one.
    pub(super) fn gap_from(&self, from: &Bound, viewpoint: Viewpoint) -> (Bound, Option<Bound>) {
        let first = self.by_start.range(..=from).next_back().map_or(from, |(start, _)| start);
        let mut reached = from;
        for (start, Extent { end, since }) in self.by_start.range(first..) {
            if start > reached {
                return (reached.clone(), Some(start.clone()));
            } else if end > reached && !viewpoint.includes(*since) {
                return (reached.clone(), Some(end.clone()));
            }
            reached = reached.max(end);
        }
        (reached.clone(), None)
    }

    /// Mirrors `gap_from`, for a backward scan that has reached `to`, or has yet to start. Returns
    /// the end of the next range, and the bound at which to go on.
    pub(super) fn gap_before(
        &self,
        to: Option<&Bound>,
        viewpoint: Viewpoint,
    ) -> (Option<Bound>, Option<Bound>) {
        let mut reached = to;
        let earlier = self.by_start.range((Unbounded, to.map_or(Unbounded, Excluded)));
        for (start, Extent { end, since }) in earlier.rev() {
            if reached.is_none_or(|reached| end < reached) {
                return (Some(end.clone()), reached.cloned());
            } else if !viewpoint.includes(*since) {
                return (Some(start.clone()), reached.cloned());
            }
            reached = Some(start);
        }
        (None, reached.cloned())
    }

    /// Returns the range that holds `entry`, if one does.
    pub(super) fn around(&self, entry: &Bound) -> Option<Range<&Bound>> {
        let (start, extent) = self.by_start.range(..=entry).next_back()?;
        (*entry < extent.end).then_some(start..&extent.end)
    }

    /// Records a range, in place of whatever was known about it. `viewpoint` is that of the
    /// transaction which found it.
    pub(super) fn add(&mut self, range: Range<Bound>, since: Viewpoint, viewpoint: Viewpoint) {
        if range.is_empty() {
            return;
        }
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        self.erase(&range);
        self.insert(range.start.clone(), Extent { end: range.end, since });
        self.shorten_run(&range.start, viewpoint);
    }

    /// Makes sure that no range covers any part of `part`.
    pub(super) fn erase(&mut self, part: &Range<Bound>) {
        while let Some((start, extent)) = self.by_start.range(..&part.end).next_back()
            && extent.end > part.start
        {
            let start = start.clone();
            let extent = self.remove(&start);
            if extent.end > part.end {
                self.insert(part.end.clone(), extent.clone());
            }
            if start < part.start {
                self.insert(start, Extent { end: part.start.clone(), ..extent });
            }
        }
    }

    /// Merges ranges in the run around `member`, as far as `viewpoint` can use that run, until it
    /// is short enough.
    fn shorten_run(&mut self, member: &Bound, viewpoint: Viewpoint) {
        loop {
            let (_, first) = self.gap_before(Some(member), viewpoint);
            let first = first.expect("it was given a bound");
            let (end, _) = self.gap_from(member, viewpoint);
            let run = Vec::from_iter(self.by_start.range(first..end));
            if run.len() <= MAX_RUN {
                return;
            }
            let pairs = run.windows(2).map(|it| (it[0].1.since.join(it[1].1.since), it));
            let (since, pair) = pairs.min_by_key(|(since, _)| *since).expect("the run is long");
            let [left, right] = [pair[0].0.clone(), pair[1].0.clone()];
            self.remove(&left);
            let end = self.remove(&right).end;
            self.insert(left, Extent { end, since });
        }
    }

    fn insert(&mut self, start: Bound, extent: Extent) {
        self.bytes += bytes_of(&start, &extent);
        self.by_start.insert(start, extent);
    }

    fn remove(&mut self, start: &Bound) -> Extent {
        let extent = self.by_start.remove(start).expect("a range starts there");
        self.bytes -= bytes_of(start, &extent);
        extent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::txn::Xid;

    fn at(row: u64) -> Bound {
        Bound::new(b"key", row)
    }

    fn after(commits: u64) -> Viewpoint {
        Viewpoint::after(commits, None)
    }

    #[test]
    fn a_scan_skips_only_what_was_recorded_for_its_viewpoint() {
        const ROWS: u64 = 60;
        let mut random = fastrand::Rng::with_seed(0);
        let mut ranges = ObsoleteRanges::default();
        let mut model = [None; ROWS as usize];
        let mut skips = 0;
        for now in 4..20_000 {
            let mut any_viewpoint = || {
                let writer = Some(Xid(random.u64(..3))).filter(|&xid| xid != Xid::NONE);
                Viewpoint::after(now / 4 - random.u64(..2), writer)
            };
            let [finder, viewer] = [any_viewpoint(), any_viewpoint()];
            let start = random.u64(..ROWS);
            let end = ROWS.min(start + random.u64(1..3));
            let since = [finder, finder.committed()][usize::from(random.u8(..) > 5)];
            let since = Some(since).filter(|_| random.u8(..) > 5);
            model[start as usize..end as usize].fill(since);
            match since {
                Some(since) => ranges.add(at(start)..at(end), since, finder),
                None => ranges.erase(&(at(start)..at(end))),
            }
            let from = random.u64(..ROWS);
            let (reached, stop) = ranges.gap_from(&at(from), viewer);
            assert!(stop.is_none_or(|stop| stop > reached));
            let (stop, back) = ranges.gap_before(Some(&at(from)), viewer);
            assert!(stop < back);
            for row in back.unwrap().row..reached.row {
                assert!(model[row as usize].is_some_and(|since| viewer.includes(since)));
                skips += 1;
            }
        }
        assert!(skips > 20_000, "{skips}");
    }

    #[test]
    fn a_growing_run_stays_short_and_serves_a_snapshot_that_is_a_little_behind() {
        let mut ranges = ObsoleteRanges::default();
        (0..1000).for_each(|n| ranges.add(at(n)..at(n + 1), after(n), after(n)));
        assert_eq!(ranges.by_start.len(), MAX_RUN);
        assert_eq!(ranges.gap_from(&at(0), after(999)), (at(1000), None));
        assert_eq!(ranges.gap_from(&at(0), after(990)).0, at(991));
        assert_eq!(ranges.gap_from(&at(0), after(5)).0, at(0));
    }

    #[test]
    fn memory_is_bounded() {
        let mut ranges = ObsoleteRanges::default();
        (0..100_000).for_each(|n| ranges.add(at(2 * n)..at(2 * n + 1), after(n), after(n)));
        assert!(ranges.by_start.len() * size_of::<(Bound, Extent)>() <= MAX_BYTES);
    }
}
