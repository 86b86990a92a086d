//! The structure check and the statistics.

use std::collections::BTreeSet;

use super::cells::RowId;
use super::census::Progress;
use super::chain::{ChainHeader, ChainPage, Split, Walk};
use super::connection::{Connection, Operation};
use super::meta::{BucketNumber, METAPAGE, OverflowSlot};
use crate::buffer::{Latched, PageRead};
use crate::damage::{Damage, Rule};
use crate::error::Result;

/// A hash index's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HashStats {
    /// The logged count of entries, which leaves out what open connections have pending.
    pub ntuples: i64,
    /// The index splits while `ntuples` is more than this many for each bucket.
    pub ffactor: u32,
    /// Each has one page, and any overflow pages.
    pub buckets: u32,
    /// Those in use.
    pub overflow_pages: u32,
    /// The file's length.
    #[doc(hidden)]
    pub pages: u64,
}

type Readable<'a> = ChainPage<PageRead<'a>>;

impl Connection {
    pub(crate) fn stats(&mut self) -> Result<HashStats> {
        let mut operation = self.operation();
        operation.refresh_meta()?;
        let meta = &operation.state.meta;
        let mut overflow_pages = meta.slots.get() - meta.bitmaps();
        for number in 0..meta.bitmaps() {
            let known = meta.slots.get() - meta.first_slot_of(number).0;
            let free = operation
                .bitmap::<PageRead<'_>>(number)?
                .free_bits()
                .filter(|&bit| bit < known)
                .count();
            overflow_pages = overflow_pages.saturating_sub(free as u32);
        }
        let (ntuples, ffactor, buckets) =
            (meta.ntuples.get(), meta.ffactor.get(), meta.buckets.get());
        Ok(HashStats { ntuples, ffactor, buckets, overflow_pages, pages: meta.pages() })
    }

    /// Nobody may be writing. `pending` is the sum of the open connections' pending counts, if known.
    pub(crate) fn check(
        &mut self,
        pending: Option<i64>,
        visit: &mut dyn FnMut(RowId),
    ) -> Result<Vec<Damage>> {
        let mut check = Check { found: Vec::new(), chained: BTreeSet::new(), entries: 0, visit };
        let outcome = check.index(&mut self.operation(), pending);
        check.collect(outcome)?;
        Ok(check.found)
    }
}

struct Check<'v> {
    found: Vec<Damage>,
    chained: BTreeSet<OverflowSlot>,
    entries: i64,
    /// Is given each entry's row.
    visit: &'v mut dyn FnMut(RowId),
}

impl Check<'_> {
    /// Damage that stops one part of the check does not stop the others. True if there was none.
    fn collect(&mut self, outcome: Result<()>) -> Result<bool> {
        Ok(Damage::collect(outcome, &mut self.found)?.is_some())
    }

    fn index(&mut self, operation: &mut Operation<'_>, pending: Option<i64>) -> Result<()> {
        operation.refresh_meta()?;
        let (meta, metapage) = (&operation.state.meta, operation.page(METAPAGE));
        let pages = operation.session.pool.files.page_count(metapage.file)?.unwrap_or(0);
        if u64::from(meta.bucket_page(meta.last_bucket()).0) >= pages {
            return Err(metapage
                .damage(Rule::PageExists, "its last bucket is past the file's end")
                .into());
        }
        let mut saw_every_chain = true;
        for bucket in (0..meta.buckets.get()).map(BucketNumber) {
            operation.read_buckets_ahead(bucket);
            let outcome = self.bucket(operation, bucket);
            saw_every_chain &= self.collect(outcome)?;
        }
        for number in 0..meta.bitmaps() {
            let outcome = self.bitmap(operation, number, saw_every_chain);
            if !self.collect(outcome)?
                && u64::from(meta.slot_page(meta.first_slot_of(number)).0) >= pages
            {
                break;
            }
        }
        let is_exact =
            saw_every_chain && matches!(operation.index.census.progress(meta), Progress::NotDue);
        let (logged, entries) = (meta.ntuples.get(), self.entries);
        if let Some(pending) = pending.filter(|&pending| is_exact && logged != entries - pending) {
            let detail = format!(
                "it counts {logged} with {pending} pending, and there are {entries} entries"
            );
            self.found.push(metapage.damage(Rule::CountMatches, detail));
        }
        Ok(())
    }

    fn bucket(&mut self, operation: &Operation<'_>, bucket: BucketNumber) -> Result<()> {
        let (meta, primary) = (&operation.state.meta, operation.bucket::<PageRead<'_>>(bucket)?);
        let header = *primary.header();
        if header.depth() != meta.depth_of(bucket) {
            let detail = format!("its depth is {}, not {}", header.depth(), meta.depth_of(bucket));
            self.found.push(primary.0.id().damage(Rule::SplitConsistent, detail));
        }
        self.entries(&primary, &header);
        let mut walk = Walk::after(&primary);
        while let Some(page) = walk.step(operation.session)? {
            self.overflow_page(operation, &page)?;
            self.entries(&page, &header);
        }
        operation.relatch_with_partner(primary).map(drop)
    }

    fn overflow_page(&mut self, operation: &Operation<'_>, page: &Readable<'_>) -> Result<()> {
        let (meta, id, slot) = (&operation.state.meta, page.0.id(), page.header().slot());
        let first = meta.first_slot_of(meta.bit_of(slot).0);
        let is_in_place = slot.0 < meta.slots.get()
            && slot != first
            && meta.slot_page(slot) == id.number
            && meta.slot_page(first) == page.header().bitmap_page();
        if !is_in_place {
            let detail =
                format!("a chain holds it as overflow page {}, which lies elsewhere", slot.0);
            return Err(id.damage(Rule::OneOwner, detail).into());
        }
        // Only one bucket can pass for the page's owner, so a second visit is a loop.
        match self.chained.insert(slot) {
            true => Ok(()),
            false => Err(id.damage(Rule::ChainEnds, "its chain comes back to it").into()),
        }
    }

    fn entries(&mut self, page: &Readable<'_>, primary: &ChainHeader) {
        let (_, entries) = page.select(usize::MAX, |_| true);
        self.entries += entries.len() as i64;
        entries.iter().for_each(|entry| (self.visit)(entry.row()));
        let is_draining = matches!(primary.split(), Split::Draining { .. });
        let leaving = if is_draining { primary.split_pair()[1].0 ^ primary.bucket().0 } else { 0 };
        let mut codes = entries.iter().map(|entry| entry.code().0);
        if let Some(entry) = page.cells().stranded() {
            let detail = format!("a search for code {:08x} stops short of it", entry.code().0);
            self.found.push(page.0.id().damage(Rule::EntryInPlace, detail));
        }
        if let Some(code) = codes.find(|code| !primary.owns(super::HashCode(code & !leaving))) {
            let detail =
                format!("code {code:08x} does not belong in bucket {}", primary.bucket().0);
            self.found.push(page.0.id().damage(Rule::EntryInPlace, detail));
        }
    }

    fn bitmap(
        &mut self,
        operation: &Operation<'_>,
        number: u32,
        can_tell_leaks: bool,
    ) -> Result<()> {
        let (meta, bitmap) = (&operation.state.meta, operation.bitmap::<PageRead<'_>>(number)?);
        let first = meta.first_slot_of(number).0;
        for bit in 0..meta.slots_per_bitmap.get() {
            let slot = OverflowSlot(first.saturating_add(bit));
            let is_spare = bit > 0 && slot.0 < meta.slots.get() && !self.chained.contains(&slot);
            let (rule, what) = match (bitmap.is_free(bit), is_spare) {
                (true, false) => (Rule::FreeMeansUnused, "is marked free, but is in use or absent"),
                (false, true) if can_tell_leaks => {
                    (Rule::NoLeakedPage, "is marked used, but is on no chain")
                }
                _ => continue,
            };
            self.found.push(bitmap.0.id().damage(rule, format!("overflow page {} {what}", slot.0)));
        }
        Ok(())
    }
}
