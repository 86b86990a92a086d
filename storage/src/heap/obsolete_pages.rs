//! The pages whose rows have all been deleted, which a scan can skip before vacuum has emptied them,
//! and while an old snapshot keeps it from doing so. Without this, taking a table's first row would
//! cost more with each that had been taken.
//!
//! # Rules
//!
//! 1. A page joins the set under its latch, with a viewpoint to which all its rows are obsolete.
//!    Only a scan that includes that viewpoint skips it.
//! 2. An insert takes its page out under the latch, before it adds a version. A scan that skipped
//!    the page before that does not see the inserter's work.
//! 3. The latest pages each keep their own viewpoint, and the others share one. So a snapshot that is
//!    only a little behind can still skip most of them.

use std::collections::VecDeque;
use std::ops::Range;

use super::page_runs::PageRuns;
use crate::txn::Viewpoint;

#[derive(Default)]
pub(super) struct ObsoletePages {
    /// Oldest first.
    recent: VecDeque<(u32, Viewpoint)>,
    settled: PageRuns,
    settled_since: Viewpoint,
}

impl ObsoletePages {
    /// Adds a page that is obsolete to `viewpoint`, and returns the run around it that can be skipped
    /// from there. Only `max_recent` pages keep viewpoints of their own.
    pub(super) fn add(&mut self, page: u32, viewpoint: Viewpoint, max_recent: usize) -> Range<u32> {
        if self.settled.run_of(page).is_none() && self.recent.iter().all(|it| it.0 != page) {
            self.recent.push_back((page, viewpoint));
        }
        for (page, since) in self.recent.drain(..self.recent.len().saturating_sub(max_recent)) {
            self.settled.insert(page);
            self.settled_since = self.settled_since.join(since);
        }
        let mut run = page..page + 1;
        while let Some(next) = self.run_of(run.end, viewpoint) {
            run.end = next.end;
        }
        while let Some(before) = self.run_of(run.start - 1, viewpoint) {
            run.start = before.start;
        }
        run
    }

    /// Returns some pages, among them `page`, that can be skipped from `viewpoint`.
    fn run_of(&self, page: u32, viewpoint: Viewpoint) -> Option<Range<u32>> {
        let (run, since) = match self.recent.iter().find(|it| it.0 == page) {
            Some(&(_, since)) => (page..page + 1, since),
            None => (self.settled.run_of(page)?, self.settled_since),
        };
        viewpoint.includes(since).then_some(run)
    }

    pub(super) fn remove(&mut self, page: u32) {
        self.recent.retain(|it| it.0 != page);
        self.settled.remove(page);
    }
}
