//! Vacuum: removes dead rows, finishes splits, compacts chains and repairs the count.

use latchwork_facade::mark;

use super::bucket::Writable;
use super::cells::{HashCode, RowId};
use super::census::Progress;
use super::chain::Walk;
use super::connection::{Connection, Operation};
use super::edit::HashEdit;
use super::meta::BucketNumber;
use crate::buffer::{Latched, PageWrite};
use crate::error::Result;

/// One pass over an index, a bucket at a time. Splits only move entries to later buckets, so the
/// pass meets every entry that is there throughout.
#[derive(Default)]
pub(crate) struct Vacuum {
    next_bucket: u32,
}

impl Vacuum {
    /// Holds nothing between steps. False once the pass is over.
    pub(crate) fn step(
        &mut self,
        connection: &mut Connection,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<bool> {
        let mut operation = connection.operation();
        if self.next_bucket < operation.state.meta.buckets.get() {
            operation.vacuum_bucket(BucketNumber(self.next_bucket), is_dead)?;
            self.next_bucket += 1;
            return Ok(true);
        }
        operation.repair_count()?;
        if self.next_bucket < operation.state.meta.buckets.get() {
            return Ok(true);
        }
        connection.settle().map(|()| false)
    }
}

impl Connection {
    /// Removes from this code's bucket the sorted rows that `dead` gives, once it is latched.
    pub(crate) fn remove_near(
        &mut self,
        code: HashCode,
        dead: &mut dyn FnMut() -> Result<Vec<u64>>,
    ) -> Result<()> {
        let mut operation = self.operation();
        let mut primary = operation.write_bucket_of(code)?;
        let dead = dead()?;
        if !dead.is_empty() {
            mark!("dead entries removed by a lookup");
            operation
                .remove_from_chain(&mut primary, &mut |row| dead.binary_search(&row.0).is_ok())?;
            operation.compact(&mut primary)?;
        }
        Ok(())
    }
}

impl<'a> Operation<'a> {
    fn vacuum_bucket(
        &mut self,
        bucket: BucketNumber,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<()> {
        self.read_buckets_ahead(bucket);
        let mut primary = self.write_settled(|operation| operation.bucket(bucket))?;
        let entries = self.remove_from_chain(&mut primary, is_dead)?;
        self.index.census.count(bucket, entries);
        self.compact(&mut primary)
    }

    /// Returns how many entries are left.
    fn remove_from_chain(
        &mut self,
        primary: &mut Writable<'a>,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<usize> {
        let mut entries = self.remove_dead(primary, is_dead)?;
        let mut walk = Walk::after(primary);
        while let Some(mut page) = walk.step(self.session)? {
            entries += self.remove_dead(&mut page, is_dead)?;
        }
        Ok(entries)
    }

    fn remove_dead(
        &mut self,
        page: &mut Writable<'a>,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<usize> {
        let (dead, _) = page.select(usize::MAX, |entry| is_dead(entry.row()));
        if !dead.is_empty() {
            let bucket = page.header().bucket();
            let delta = -(dead.len() as i32);
            self.change_and_count(bucket, &mut page.0, &HashEdit::Remove(&dead), delta, false)?;
        }
        Ok(page.len())
    }

    /// Empties pages at the front of the chain into the gaps in the others, and frees them. What
    /// room is left ends up where inserts look for it.
    pub(super) fn compact(&mut self, primary: &mut Writable<'a>) -> Result<()> {
        let held = [primary.0.id()];
        let mut gaps = Walk::after(primary);
        loop {
            let mut rest = Walk::after(primary);
            let Some(mut front) = rest.step::<PageWrite<'_>>(self.session)? else { return Ok(()) };
            if gaps.next == front.0.id() {
                gaps = rest;
            }
            self.move_entries(&held, &mut front, primary, |_| true)?;
            while front.len() > 0 {
                let mut onward = gaps;
                let Some(mut target) = onward.step(self.session)? else { return Ok(()) };
                self.move_entries(&held, &mut front, &mut target, |_| true)?;
                if self.room_in(&target) == 0 {
                    gaps = onward;
                }
            }
            self.free(primary, None, front)?;
        }
    }

    /// Also brings the copy of the metapage up to date.
    fn repair_count(&mut self) -> Result<()> {
        let mut metapage = self.write_meta()?;
        let census = &self.index.census;
        if let Progress::Counted { missing } = census.progress(&self.state.meta) {
            mark!("count repaired");
            let recount = HashEdit::Recount { missing, at: census.last_crash };
            self.session.change().edit(&mut metapage, &recount).commit()?;
            census.finish();
        }
        Ok(())
    }
}
