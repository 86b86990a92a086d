//! Vacuum: removes dead rows, finishes splits, compacts chains and repairs the count.

use latchwork_facade::mark;

use super::bucket::WritableChainPage;
use super::cells::HashEntry;
use super::chain::ChainCursor;
use super::design::HashDesign;
use super::edit::HashEdit;
use super::handle::{HashHandle, HashOperation};
use super::meta::BucketNumber;
use super::recount::RecountProgress;
use crate::buffer::{Latched, PageWrite};
use crate::error::Result;
use crate::heap::RowId;

/// The progress of one vacuum pass, which visits the buckets in order. A split only moves entries
/// to a later bucket, so the pass meets every entry that exists from its start to its end.
#[derive(Default)]
pub struct HashVacuum {
    next_bucket: u32,
}

impl HashVacuum {
    /// Vacuums one bucket, or repairs the count after the last one. Returns false once the pass is
    /// over. No latch is held between steps.
    pub fn step(
        &mut self,
        handle: &mut HashHandle<impl HashDesign>,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<bool> {
        let mut operation = handle.operation();
        if self.next_bucket < operation.state.meta.buckets.get() {
            operation.vacuum_bucket(BucketNumber(self.next_bucket), is_dead)?;
            self.next_bucket += 1;
            return Ok(true);
        }
        operation.repair_count()?;
        // That refreshed the copy of the metapage, which may show buckets added during the pass.
        if self.next_bucket < operation.state.meta.buckets.get() {
            return Ok(true);
        }
        // A shortlist may name the dead rows, whose slots are about to be used again.
        handle.index.shortlists.forget();
        handle.settle().map(|()| false)
    }
}

impl<'a, D: HashDesign> HashOperation<'a, D> {
    fn vacuum_bucket(
        &mut self,
        bucket: BucketNumber,
        is_dead: &mut impl FnMut(RowId) -> bool,
    ) -> Result<()> {
        self.read_buckets_ahead(bucket);
        let mut primary = self.latch_bucket_exclusive_with(|operation| operation.bucket(bucket))?;
        let entries = self.remove_from_chain(&mut primary, &mut |entry| is_dead(entry.row()))?;
        self.index.recount.count(bucket, entries);
        self.compact(&mut primary)
    }

    /// Removes the entries for which `is_dead` holds from every page of a bucket, and returns how
    /// many entries remain. A page that becomes empty stays in the chain.
    pub fn remove_from_chain(
        &mut self,
        primary: &mut WritableChainPage<'a>,
        is_dead: &mut impl FnMut(HashEntry) -> bool,
    ) -> Result<usize> {
        let mut entries = self.remove_dead(primary, is_dead)?;
        let mut walk = ChainCursor::after(primary);
        while let Some(mut page) = walk.step(self.session)? {
            entries += self.remove_dead(&mut page, is_dead)?;
        }
        Ok(entries)
    }

    /// Removes the dead entries from one page, and returns how many entries remain in it.
    fn remove_dead(
        &mut self,
        page: &mut WritableChainPage<'a>,
        is_dead: &mut impl FnMut(HashEntry) -> bool,
    ) -> Result<usize> {
        let (dead, _) = page.select(usize::MAX, is_dead);
        if !dead.is_empty() {
            let bucket = page.header().bucket();
            let delta = -(dead.len() as i32);
            self.change_and_count(bucket, &mut page.0, &HashEdit::Remove(&dead), delta, false)?;
        }
        Ok(page.len())
    }

    /// Shortens a chain. It moves the first overflow page's entries into free cells of the other
    /// pages, frees that page, and repeats until the other pages are full. Any remaining room thus
    /// ends up at the front of the chain, where inserts look for it.
    pub(super) fn compact(&mut self, primary: &mut WritableChainPage<'a>) -> Result<()> {
        let held = [primary.0.id()];
        // The next overflow page that may have room for entries from the front.
        let mut next_with_room = ChainCursor::after(primary);
        loop {
            let mut after_front = ChainCursor::after(primary);
            let Some(mut front) = after_front.step::<PageWrite<'_>>(self.session)? else {
                return Ok(());
            };
            // Never choose the front page as its own target.
            if next_with_room.next == front.0.id() {
                next_with_room = after_front;
            }
            self.move_entries(&held, &mut front, primary, |_| true)?;
            while front.len() > 0 {
                let mut after_target = next_with_room;
                let Some(mut target) = after_target.step(self.session)? else { return Ok(()) };
                self.move_entries(&held, &mut front, &mut target, |_| true)?;
                if self.room_in(&target) == 0 {
                    next_with_room = after_target;
                }
            }
            self.free(primary, None, front)?;
        }
    }

    /// Logs the correction to the count, if a recount has covered every bucket. In any case it
    /// refreshes the handle's copy of the metapage.
    fn repair_count(&mut self) -> Result<()> {
        let mut metapage = self.latch_meta_exclusive()?;
        let recount = &self.index.recount;
        if let RecountProgress::Counted { missing } = recount.progress(&self.state.meta) {
            mark!("count repaired");
            let repair = HashEdit::Recount { missing, at: recount.last_crash };
            self.session.change().edit(&mut metapage, &repair).apply_and_log()?;
            recount.finish();
        }
        Ok(())
    }
}
