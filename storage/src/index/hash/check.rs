//! The structure check and the statistics.
//!
//! Writers may continue during the check. Each bucket is checked under its latch, and entries that
//! a split moves out of a bucket that was already read are not counted again.
//!
//! Two checks are only valid if the index holds still. The count is compared with the entries only
//! if no page read has changed since the check began, and leaked overflow pages are looked for only
//! in the bitmap pages that have not changed.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::mark;

use super::chain::{ChainCursor, ChainHeader, ChainPage, Split};
use super::design::HashDesign;
use super::handle::{HashHandle, HashOperation};
use super::meta::{BucketNumber, METAPAGE, OverflowSlot};
use super::recount::RecountProgress;
use crate::buffer::{Latched, PageRead};
use crate::damage::{Damage, Rule};
use crate::error::{Result, collect_damage};
use crate::heap::RowId;
use crate::page::Lsn;

/// Statistics on the size of a hash index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HashStats {
    /// The number of entries as last logged. It leaves out the changes that open connections have
    /// not yet added to the count.
    pub ntuples: i64,
    /// The target number of entries in a bucket. The index splits buckets while `ntuples` is more
    /// than `ffactor` times `buckets`.
    pub ffactor: u32,
    /// The number of buckets. Each has one primary page, and possibly overflow pages.
    pub buckets: u32,
    /// The number of overflow pages in use.
    pub overflow_pages: u32,
    /// The file's length in pages, apart from any that are reserved for the next splitpoint.
    #[doc(hidden)]
    pub pages: u64,
}

type ReadableChainPage<'a> = ChainPage<PageRead<'a>>;

impl<D: HashDesign> HashHandle<D> {
    pub fn stats(&mut self) -> Result<HashStats> {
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
        let ntuples = meta.ntuples.get();
        let ffactor = meta.ffactor.get();
        let buckets = meta.buckets.get();
        Ok(HashStats { ntuples, ffactor, buckets, overflow_pages, pages: meta.pages() })
    }

    /// Checks the whole index, and returns any damage found.
    ///
    /// `pending` returns the sum of the open handles' pending counts, or `None` if that is unknown,
    /// in which case the count is not checked. `visit` is called once with the row of each entry
    /// that exists throughout the check.
    pub fn check(
        &mut self,
        pending: impl FnOnce() -> Option<i64>,
        visit: &mut dyn FnMut(RowId),
    ) -> Result<Vec<Damage>> {
        let mut operation = self.operation();
        let mut check = HashChecker {
            began: operation.session.pool.log.end(),
            has_changed: false,
            found: Vec::new(),
            depths: Vec::new(),
            read_early: BTreeMap::new(),
            chained: BTreeMap::new(),
            entries: 0,
            visit,
        };
        let outcome = check.index(&mut operation, pending());
        check.collect(outcome)?;
        Ok(check.found)
    }
}

struct HashChecker<'v> {
    /// The end of the log when the check began.
    began: Lsn,
    /// Whether any page whose count or entries were read has changed since `began`.
    has_changed: bool,
    found: Vec<Damage>,
    /// For each bucket checked so far, its depth when its entries were read. This shows which later
    /// buckets had already been split from it.
    depths: Vec<u8>,
    /// The depth of each bucket that was read ahead of its turn. The new bucket of an unfinished
    /// split is read together with the old one.
    read_early: BTreeMap<BucketNumber, u8>,
    /// Each overflow page seen so far, with the bucket whose chain it was on.
    chained: BTreeMap<OverflowSlot, BucketNumber>,
    entries: i64,
    visit: &'v mut dyn FnMut(RowId),
}

impl HashChecker<'_> {
    /// Records any damage in `outcome`, so that the other parts of the check can go on. Returns
    /// true if there was none.
    fn collect(&mut self, outcome: Result<()>) -> Result<bool> {
        Ok(collect_damage(outcome, &mut self.found)?.is_some())
    }

    fn index(
        &mut self,
        operation: &mut HashOperation<'_, impl HashDesign>,
        pending: Option<i64>,
    ) -> Result<()> {
        let metapage = operation.page(METAPAGE);
        self.has_changed = operation.latch_meta::<PageRead<'_>>()?.lsn() > self.began;
        let at_first = operation.state.meta.clone();
        let pages = operation.session.pool.files.page_count(metapage.file)?.unwrap_or(0);
        if u64::from(at_first.bucket_page(at_first.last_bucket()).0) >= pages {
            return Err(metapage
                .damage(Rule::PageExists, "its last bucket is past the file's end")
                .into());
        }
        let mut saw_every_chain = true;
        // Reading a bucket that has changed refreshes the copy of the metapage. So the loop also
        // reaches every new bucket that took entries from a bucket before that one was read.
        while self.depths.len() < operation.state.meta.buckets.get() as usize {
            let bucket = BucketNumber(self.depths.len() as u32);
            operation.read_buckets_ahead(bucket);
            let outcome = self.bucket(operation, bucket);
            let depth = collect_damage(outcome, &mut self.found)?;
            saw_every_chain &= depth.is_some();
            self.depths.push(depth.unwrap_or(u8::MAX));
        }
        for number in 0..at_first.bitmaps() {
            let outcome = self.bitmap(operation, number, saw_every_chain);
            if !self.collect(outcome)?
                && u64::from(at_first.slot_page(at_first.first_slot_of(number)).0) >= pages
            {
                break;
            }
        }
        let is_exact = saw_every_chain
            && !self.has_changed
            && matches!(operation.index.recount.progress(&at_first), RecountProgress::NotDue);
        let logged = at_first.ntuples.get();
        let entries = self.entries;
        if let Some(pending) = pending.filter(|&pending| is_exact && logged != entries - pending) {
            let detail = format!(
                "it counts {logged} with {pending} pending, and there are {entries} entries"
            );
            self.found.push(metapage.damage(Rule::CountMatches, detail));
        }
        Ok(())
    }

    /// Checks one bucket, and returns its depth. Returns zero without reading it if it was split
    /// off after its parent was read, since its entries were then seen in the parent.
    fn bucket(
        &mut self,
        operation: &mut HashOperation<'_, impl HashDesign>,
        bucket: BucketNumber,
    ) -> Result<u8> {
        if let Some(depth) = self.read_early.remove(&bucket) {
            return Ok(depth);
        }
        let parent_depth = self.depths.get(bucket.parent().0 as usize);
        let is_split_later = parent_depth.is_some_and(|&it| u32::from(it) < bucket.first_depth());
        if is_split_later {
            mark!("check passed over a newer bucket");
            return Ok(0);
        }
        loop {
            let primary = operation.bucket::<PageRead<'_>>(bucket)?;
            if !matches!(primary.header().split(), Split::Draining { .. }) {
                let depth = self.chain(operation, &primary)?;
                return operation.relatch_with_partner(primary).map(|_| depth);
            }
            // Read both buckets of an unfinished split under both latches. Otherwise a writer could
            // finish the split in between, and the moved entries would be seen twice.
            if let Some([old, new]) = operation.relatch_with_partner(primary)? {
                let depth = self.chain(operation, &old)?;
                self.chain(operation, &new)?;
                self.read_early.insert(new.header().bucket(), depth);
                return Ok(depth);
            }
        }
    }

    /// Checks every page of a latched bucket, and returns the depth that the metapage gives it.
    fn chain<'a>(
        &mut self,
        operation: &mut HashOperation<'a, impl HashDesign>,
        primary: &ReadableChainPage<'a>,
    ) -> Result<u8> {
        // A split or a new overflow page can make the copy of the metapage too old for this bucket.
        // Both change the primary page, so its LSN shows when to refresh.
        if primary.0.lsn() > self.began {
            operation.refresh_meta()?;
        }
        let header = *primary.header();
        let depth = operation.state.meta.depth_of(header.bucket());
        if header.depth() != depth {
            let detail = format!("its depth is {}, not {depth}", header.depth());
            self.found.push(primary.0.id().damage(Rule::SplitConsistent, detail));
        }
        self.entries(primary, &header);
        let mut walk = ChainCursor::after(primary);
        let mut slots = BTreeSet::new();
        while let Some(page) = walk.step(operation.session)? {
            self.overflow_page(operation, &page)?;
            if !slots.insert(page.header().slot()) {
                return Err(page
                    .0
                    .id()
                    .damage(Rule::ChainEnds, "its chain comes back to it")
                    .into());
            }
            self.entries(&page, &header);
        }
        Ok(depth as u8)
    }

    /// Checks that the page is where its slot says it should be, and records the slot as in use.
    fn overflow_page(
        &mut self,
        operation: &HashOperation<'_, impl HashDesign>,
        page: &ReadableChainPage<'_>,
    ) -> Result<()> {
        let meta = &operation.state.meta;
        let id = page.0.id();
        let slot = page.header().slot();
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
        self.chained.insert(slot, page.header().bucket());
        Ok(())
    }

    /// Counts and visits a page's entries, and checks that a search can reach each one and that the
    /// bucket owns it. A draining bucket may also hold entries that the new bucket owns.
    fn entries(&mut self, page: &ReadableChainPage<'_>, primary: &ChainHeader) {
        self.has_changed |= page.0.lsn() > self.began;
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

    /// Checks one bitmap page against the overflow pages seen on chains. `can_tell_leaks` is false
    /// if damage hid part of a chain, whose pages would then look leaked.
    fn bitmap(
        &mut self,
        operation: &HashOperation<'_, impl HashDesign>,
        number: u32,
        can_tell_leaks: bool,
    ) -> Result<()> {
        let meta = &operation.state.meta;
        let bitmap = operation.bitmap::<PageRead<'_>>(number)?;
        let id = bitmap.0.id();
        let has_changed = bitmap.0.lsn() > self.began;
        let first = meta.first_slot_of(number).0;
        let mut faults = Vec::new();
        for bit in 0..meta.slots_per_bitmap.get() {
            let slot = OverflowSlot(first.saturating_add(bit));
            let is_spare =
                bit > 0 && slot.0 < meta.slots.get() && !self.chained.contains_key(&slot);
            match (bitmap.is_free(bit), is_spare) {
                (true, false) => faults.push((
                    slot,
                    Rule::FreeMeansUnused,
                    "is marked free, but is in use or absent",
                )),
                (false, true) if can_tell_leaks && !has_changed => {
                    faults.push((slot, Rule::NoLeakedPage, "is marked used, but is on no chain"))
                }
                _ => {}
            }
        }
        drop(bitmap);
        for (slot, rule, what) in faults {
            if !has_changed || self.is_chained_and_free(operation, slot)? {
                self.found.push(id.damage(rule, format!("overflow page {} {what}", slot.0)));
            }
        }
        Ok(())
    }

    /// Returns whether an overflow page is both on a chain and marked free.
    ///
    /// A page that was seen on a chain may have been properly freed since. So this reads the chain
    /// and the bit again, both under the bucket's latch.
    fn is_chained_and_free(
        &self,
        operation: &HashOperation<'_, impl HashDesign>,
        slot: OverflowSlot,
    ) -> Result<bool> {
        let Some(&bucket) = self.chained.get(&slot) else { return Ok(false) };
        let primary = operation.bucket::<PageRead<'_>>(bucket)?;
        let mut walk = ChainCursor::after(&primary);
        while let Some(page) = walk.step::<PageRead<'_>>(operation.session)? {
            if page.header().slot() == slot {
                let (number, bit) = operation.state.meta.bit_of(slot);
                return Ok(operation.bitmap::<PageRead<'_>>(number)?.is_free(bit));
            }
        }
        Ok(false)
    }
}
