//! Keeping the entry count without making every writer queue for the metapage.
//!
//! A connection tries the metapage's latch, and if that fails keeps the change as *pending*. One
//! that has written a lot and then meets contention starts *batching*, and only tries now and then.
//! It waits for the latch once its pending count would reach the cap, so its lag stays below that.
//! Alone, a connection always gets the latch, and the index splits exactly as with an exact count.

use latchwork_facade::{mark, seeded_bug};

use super::connection::Operation;
use super::edit::HashEdit;
use super::meta::{METAPAGE, Meta};
use crate::buffer::{Latched, PageWrite};
use crate::error::Result;
use crate::rank;

#[derive(Clone, Copy, Debug)]
pub struct CountTuning {
    /// Changes that a connection makes before it may batch. Short-lived ones stay nearly exact.
    pub warm_up: u32,
    /// A batching connection tries the latch once in this many changes.
    pub batch: u32,
    pub cap: u32,
    pub batching_cap: u32,
}

impl Default for CountTuning {
    fn default() -> Self {
        Self { warm_up: 1024, batch: 32, cap: 32, batching_cap: 256 }
    }
}

enum Plan {
    Defer,
    Try,
    Wait,
}

#[derive(Default)]
pub(super) struct Counter {
    pub pending: i32,
    changes: u32,
    is_batching: bool,
    since_last_try: u32,
}

impl Counter {
    #[inline]
    fn plan(&mut self, tuning: &CountTuning, delta: i32, added_page: bool) -> Plan {
        self.changes = self.changes.saturating_add(1);
        self.since_last_try += 1;
        let cap = if self.is_batching { tuning.batching_cap } else { tuning.cap };
        let plan = if (self.pending + delta).unsigned_abs() >= cap
            && !seeded_bug!("hash/count-cap-ignored")
        {
            mark!("cap reached");
            Plan::Wait
        } else if !self.is_batching {
            // A new overflow page suggests that a split is due, which only the count can tell.
            if added_page { Plan::Wait } else { Plan::Try }
        } else if added_page || self.since_last_try >= tuning.batch {
            Plan::Try
        } else {
            mark!("count batched");
            return Plan::Defer;
        };
        self.since_last_try = 0;
        plan
    }
}

impl<'a> Operation<'a> {
    /// Applies an edit that adds `delta` entries to `page`, whose bucket is latched, and counts them.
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
        let change = self.session.change().edit(page, edit);
        match &mut metapage {
            Some(metapage) => {
                Meta::view(metapage)?;
                change.edit(metapage, &HashEdit::AddCount(total)).commit()?;
                self.state.counter.pending = 0;
                self.state.owes_split = Meta::view(metapage)?.is_overfull();
            }
            None => {
                change.commit()?;
                self.state.counter.pending = total;
            }
        }
        self.index.census.note_change(bucket, delta);
        Ok(())
    }

    #[inline]
    fn latch_for_count(&mut self, delta: i32, added_page: bool) -> Result<Option<PageWrite<'a>>> {
        let (tuning, id) = (&self.index.count_tuning, self.page(METAPAGE));
        let counter = &mut self.state.counter;
        match counter.plan(tuning, delta, added_page) {
            Plan::Defer => Ok(None),
            Plan::Wait => PageWrite::latch(self.session, id, rank::METAPAGE).map(Some),
            Plan::Try => {
                let metapage = self.session.try_write(id, rank::METAPAGE)?;
                if metapage.is_none() {
                    mark!("try-lock failed");
                    counter.is_batching |= counter.changes > tuning.warm_up;
                }
                Ok(metapage)
            }
        }
    }

    pub(super) fn flush_count(&mut self) -> Result<()> {
        if self.state.counter.pending != 0 {
            mark!("pending count flushed");
            let mut metapage = self.write_meta()?;
            let pending = HashEdit::AddCount(self.state.counter.pending);
            self.session.change().edit(&mut metapage, &pending).commit()?;
            self.state.counter.pending = 0;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Inserts while the latch is never free. Returns the inserts that tried it, and the one that waited.
    fn under_contention(counter: &mut Counter) -> (Vec<i32>, i32) {
        let mut tries = Vec::new();
        loop {
            match counter.plan(&CountTuning::default(), 1, false) {
                Plan::Wait => return (tries, counter.pending + 1),
                Plan::Try => tries.push(counter.pending + 1),
                Plan::Defer => {}
            }
            counter.pending += 1;
        }
    }

    #[test]
    fn a_short_session_tries_every_time_and_waits_at_32() {
        assert_eq!(under_contention(&mut Counter::default()), ((1..32).collect(), 32));
    }

    #[test]
    fn a_batching_session_tries_every_32nd_and_waits_at_256() {
        let mut counter = Counter { is_batching: true, ..Counter::default() };
        assert_eq!(under_contention(&mut counter), ((1..8).map(|n| n * 32).collect(), 256));
    }
}
