//! Maintains the entry count, which decides when to split, without making every writer queue for
//! the metapage.
//!
//! - A handle that adds or removes entries tries the metapage's latch. If it gets the latch, the
//!   same log record updates the count. If not, the difference goes into its *pending count*.
//! - A handle that has made many changes starts *batching* when it finds the latch taken, or the
//!   count changed by another handle. It then tries the latch only once in so many changes. Writers
//!   that take turns never meet, but would still pass the metapage from core to core.
//! - A handle waits for the latch when its pending count would reach a cap, so the count never lags
//!   by that much for any one handle. Unless it is batching, it also waits when it has added an
//!   overflow page, which suggests that a split is due.
//! - A handle that is the only one open stops batching and waits for the latch, since no other
//!   writer can be holding it. At most it waits for a checkpoint or an evictor to write the page
//!   back. A lone writer thus splits the index exactly as an exact count would, except that a batch
//!   of rows is counted once (see `combine_next_counts`).

use latchwork_facade::mark;

use super::design::{HashDesign, HashEvent};
use super::edit::HashEdit;
use super::handle::HashOperation;
use super::meta::{HashMeta, METAPAGE};
use crate::buffer::{Latched, PageWrite};
use crate::error::Result;
use crate::rank;

/// The thresholds of `AdaptiveCounting`.
#[derive(Clone, Copy, Debug)]
pub struct CountTuning {
    /// How many changes a handle makes before it may start batching. This keeps the count nearly
    /// exact for short-lived handles.
    pub warm_up: u32,
    /// A batching handle tries the latch once in this many changes.
    pub batch: u32,
    /// The size of pending count at which a handle that is not batching waits for the latch.
    pub cap: u32,
    /// The size of pending count at which a batching handle waits for the latch.
    pub batching_cap: u32,
}

impl Default for CountTuning {
    fn default() -> Self {
        Self { warm_up: 1024, batch: 32, cap: 32, batching_cap: 256 }
    }
}

/// How a change should get its entries counted.
pub enum CountAction {
    /// Add to the pending count, and leave the metapage alone.
    Defer,
    /// Try the metapage's latch, and defer if it is taken.
    Try,
    /// Wait for the metapage's latch.
    Wait,
}

/// Decides, for one handle, when to update the count in the metapage.
pub trait CountPolicy: Send {
    /// Decides how to count the next change. `lag` is the absolute value that the pending count
    /// will have if this change is deferred too. `added_page` is whether the change needed a new
    /// overflow page.
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction;

    /// Called when a try of the metapage's latch has failed and other handles are open.
    fn found_latch_taken(&mut self) {}

    /// Called when another handle has changed the count since this one did, and others are open.
    fn found_count_changed(&mut self) {}

    /// Returns whether `found_itself_alone` would change anything. If not, the caller skips reading
    /// the shared count of handles.
    fn is_avoiding_contention(&self) -> bool {
        false
    }

    /// Called when the policy is avoiding contention, but this handle is the only one open.
    fn found_itself_alone(&mut self) {}
}

/// The policy that ships: try the latch at every change, and start batching under contention.
pub struct AdaptiveCounting {
    tuning: CountTuning,
    changes: u32,
    is_batching: bool,
    since_last_try: u32,
}

impl AdaptiveCounting {
    pub fn new(tuning: CountTuning) -> Self {
        Self { tuning, changes: 0, is_batching: false, since_last_try: 0 }
    }

    /// Returns the size of pending count at which the handle waits for the metapage.
    pub fn cap(&self) -> u32 {
        if self.is_batching { self.tuning.batching_cap } else { self.tuning.cap }
    }
}

impl CountPolicy for AdaptiveCounting {
    #[inline]
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction {
        self.changes = self.changes.saturating_add(1);
        self.since_last_try += 1;
        let plan = if lag >= self.cap() {
            mark!("cap reached");
            CountAction::Wait
        } else if !self.is_batching {
            // A new overflow page suggests that a split is due, which only the count can tell.
            if added_page { CountAction::Wait } else { CountAction::Try }
        } else if added_page || self.since_last_try >= self.tuning.batch {
            CountAction::Try
        } else {
            mark!("count batched");
            return CountAction::Defer;
        };
        self.since_last_try = 0;
        plan
    }

    fn found_latch_taken(&mut self) {
        self.is_batching |= self.changes > self.tuning.warm_up;
    }

    fn found_count_changed(&mut self) {
        self.found_latch_taken();
    }

    fn is_avoiding_contention(&self) -> bool {
        self.is_batching
    }

    fn found_itself_alone(&mut self) {
        self.is_batching = false;
    }
}

/// One handle's counting state.
pub struct Counter<D> {
    /// The entries added, less those removed, that the metapage's count does not include yet.
    pub pending: i32,
    /// How many of the next changes may skip the metapage, because a later change of the same
    /// statement will count them.
    pub skips_left: usize,
    /// The metapage's count as this handle last left it.
    pub last_count: i64,
    pub policy: D,
}

impl<'a, D: HashDesign> HashOperation<'a, D> {
    /// Applies an edit that changes the number of entries in `page` by `delta`, and adds that to
    /// the metapage's count or to the pending count. The caller holds `bucket` exclusively.
    #[inline]
    pub(super) fn change_and_count(
        &mut self,
        bucket: super::BucketNumber,
        page: &mut PageWrite<'a>,
        edit: &HashEdit<'_>,
        delta: i32,
        added_page: bool,
    ) -> Result<()> {
        let mut metapage = self.latch_for_count(delta, added_page)?;
        let total = self.state.counter.pending + delta;
        // The record need not hold the bucket's primary page for a standby's readers. It changes
        // one page of the chain, and moves no entry between pages and no link.
        let change = self.session.change().edit(page, edit);
        match &mut metapage {
            Some(metapage) => {
                let count = HashMeta::view(metapage)?.ntuples;
                if count != self.state.counter.last_count && !self.is_alone() {
                    self.state.counter.policy.found_count_changed();
                }
                change.edit(metapage, &HashEdit::AddCount(total)).apply_and_log()?;
                self.state.counter.pending = 0;
                let meta = HashMeta::view(metapage)?;
                self.state.counter.last_count = meta.ntuples.get();
                self.state.owes_split = self.state.counter.policy.is_overfull(meta);
            }
            None => {
                change.apply_and_log()?;
                self.state.counter.pending = total;
            }
        }
        self.index.recount.note_change(bucket, delta);
        Ok(())
    }

    /// Latches the metapage if this change is to update the count, and returns `None` if the update
    /// is deferred.
    #[inline]
    fn latch_for_count(&mut self, delta: i32, added_page: bool) -> Result<Option<PageWrite<'a>>> {
        let id = self.page(METAPAGE);
        let lag = (self.state.counter.pending + delta).unsigned_abs();
        if let Some(skips_left) = self.state.counter.skips_left.checked_sub(1) {
            self.state.counter.skips_left = skips_left;
            if lag < self.index.tuning.cap && !added_page {
                return Ok(None);
            }
        }
        if self.state.counter.policy.is_avoiding_contention() && self.is_alone() {
            self.state.counter.policy.found_itself_alone();
        }
        let metapage = match self.state.counter.policy.plan(lag, added_page) {
            CountAction::Defer => return Ok(None),
            CountAction::Wait => Some(PageWrite::latch(self.session, id, rank::METAPAGE)?),
            CountAction::Try => self.session.try_latch_exclusive(id, rank::METAPAGE)?,
        };
        self.observe(HashEvent::MetapageForCount);
        if metapage.is_none() {
            if self.is_alone() {
                mark!("waited as the only connection");
                return PageWrite::latch(self.session, id, rank::METAPAGE).map(Some);
            }
            mark!("try-lock failed");
            self.state.counter.policy.found_latch_taken();
        }
        Ok(metapage)
    }

    pub(super) fn is_alone(&self) -> bool {
        self.index.has_one_handle()
    }

    /// Adds the pending count to the metapage, waiting for its latch.
    pub(super) fn flush_count(&mut self) -> Result<()> {
        if self.state.counter.pending != 0 {
            mark!("pending count flushed");
            let mut metapage = self.latch_meta_exclusive()?;
            let pending = HashEdit::AddCount(self.state.counter.pending);
            self.session.change().edit(&mut metapage, &pending).apply_and_log()?;
            self.state.counter.pending = 0;
            self.state.counter.last_count = HashMeta::view(&metapage)?.ntuples.get();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates inserts while the latch is never free. Returns the numbers of the inserts that
    /// tried the latch, and the number of the first that waited for it.
    fn under_contention(changes_before: u32) -> (Vec<u32>, u32) {
        let mut policy = AdaptiveCounting {
            changes: changes_before,
            ..AdaptiveCounting::new(CountTuning::default())
        };
        let mut tries = Vec::new();
        for lag in 1.. {
            match policy.plan(lag, false) {
                CountAction::Wait => return (tries, lag),
                CountAction::Try => tries.push(lag),
                CountAction::Defer => continue,
            }
            policy.found_latch_taken();
        }
        unreachable!()
    }

    #[test]
    fn a_short_session_tries_every_time_and_waits_at_32() {
        assert_eq!(under_contention(0), ((1..32).collect(), 32));
    }

    #[test]
    fn after_1024_changes_it_tries_every_32nd_and_waits_at_256() {
        assert_eq!(under_contention(1024), ((0..8).map(|n| 1 + n * 32).collect(), 256));
    }
}
