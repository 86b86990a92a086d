//! Allocating (*claiming*) and freeing overflow pages, mostly without latching the metapage.
//!
//! A search for a free page finds the bitmap pages through the handle's copy of the metapage, and
//! reads them under shared latches. Only if it finds nothing does it latch the metapage
//! exclusively, search again, and extend the file if that fails too.

use latchwork_facade::mark;

use super::bitmap::Bitmap;
use super::bucket::WritableChainPage;
use super::chain::{ChainCursor, ChainHeader};
use super::design::{HashDesign, HashEvent};
use super::edit::HashEdit;
use super::handle::HashOperation;
use super::meta::{HashMeta, OverflowSlot};
use crate::buffer::{Latched, PageRead, PageWrite};
use crate::damage::Rule;
use crate::error::Result;
use crate::rank;

/// The page of a bucket that has room for an entry.
pub(super) enum Room<'a> {
    Primary,
    /// The first overflow page, which was in the chain already.
    Overflow(WritableChainPage<'a>),
    /// An empty overflow page that has just been put at the front of the chain.
    NewOverflow(WritableChainPage<'a>),
}

impl<'a> Room<'a> {
    /// Returns the page, given the primary page of its bucket.
    #[inline]
    pub(super) fn page<'p>(
        &'p mut self,
        primary: &'p mut WritableChainPage<'a>,
    ) -> &'p mut WritableChainPage<'a> {
        match self {
            Self::Primary => primary,
            Self::Overflow(page) | Self::NewOverflow(page) => page,
        }
    }
}

impl<'a, D: HashDesign> HashOperation<'a, D> {
    /// Finds room for an entry in a bucket, adding an overflow page if necessary (rule 5 in
    /// `hash`).
    #[inline]
    pub(super) fn page_with_room(
        &mut self,
        primary: &mut WritableChainPage<'a>,
    ) -> Result<Room<'a>> {
        if self.room_in(primary) > 0 {
            return Ok(Room::Primary);
        }
        let first = ChainCursor::after(primary).step(self.session)?;
        // If the page is full, `filter` releases it, and must: the page that is added below comes
        // before it in the chain, and so in the lock order.
        if let Some(first) = first.filter(|first| self.room_in(first) > 0) {
            return Ok(Room::Overflow(first));
        }
        D::add_page(self, primary)?;
        let added = ChainCursor::after(primary).step(self.session)?;
        Ok(Room::NewOverflow(added.expect("the primary page links to the added page")))
    }

    /// Puts an empty overflow page at the front of the chain.
    pub fn add_page(&mut self, primary: &mut WritableChainPage<'a>) -> Result<()> {
        if self.claim_from_known_bitmaps(primary)? { Ok(()) } else { self.claim_or_extend(primary) }
    }

    #[inline]
    pub(super) fn room_in(&self, page: &WritableChainPage<'a>) -> usize {
        page.room(self.state.meta.page_entries())
    }

    /// Latches the bitmap page with this index among the bitmap pages.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn bitmap<Guard: Latched<'a>>(&self, number: u32) -> Result<Bitmap<Guard>> {
        let meta = &self.state.meta;
        let id = self.page(meta.slot_page(meta.first_slot_of(number)));
        Bitmap::latch(self.session, id, number, meta.slots_per_bitmap.get())
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub fn latch_bitmap_exclusive(&self, number: u32) -> Result<Bitmap<PageWrite<'a>>> {
        self.observe(HashEvent::BitmapExclusive);
        self.bitmap(number)
    }

    /// Tries to add a free overflow page to the chain without the metapage's exclusive latch.
    /// Returns false if the bitmap pages that the handle's copy knows of, from its `search_from`
    /// hint on, have no free page.
    fn claim_from_known_bitmaps(&mut self, primary: &mut WritableChainPage<'a>) -> Result<bool> {
        let mut number = self.state.meta.search_from.get();
        while number < self.state.meta.bitmaps() {
            let searched = self.bitmap::<PageRead<'_>>(number)?;
            let Some(bit) = searched.free_bits().next() else {
                number += 1;
                continue;
            };
            // Release the bitmap page, because the metapage may be needed next and comes before it
            // in the lock order.
            drop(searched);
            // If the slot is newer than the handle's copy, it may lie beyond a splitpoint that the
            // copy lacks too. The copy would then give the wrong page number, and must be
            // refreshed.
            let slot = self.state.meta.first_slot_of(number).0.saturating_add(bit);
            let is_stale = slot >= self.state.meta.slots.get();
            if is_stale {
                mark!("metapage copy refreshed for a claim");
                self.refresh_meta()?;
                // This is called only to check for damage. The slot is known already.
                self.require_claimable(number, bit)?;
            }

            let mut bitmap = self.latch_bitmap_exclusive(number)?;
            if bitmap.is_free(bit) {
                return self.claim(primary, &mut bitmap, OverflowSlot(slot)).map(|()| true);
            }
            mark!("free bit taken by another");
        }
        Ok(false)
    }

    /// Returns the slot that a clear bit stands for, or reports damage if there is no such slot.
    /// The handle's copy of the metapage must be current.
    pub fn require_claimable(&self, bitmap: u32, bit: u32) -> Result<OverflowSlot> {
        let meta = &self.state.meta;
        let first = meta.first_slot_of(bitmap);
        if bit < meta.slots_per_bitmap.get().min(meta.slots.get() - first.0) {
            return Ok(OverflowSlot(first.0 + bit));
        }
        let detail = format!("bit {bit} is clear, but there is no such overflow page");
        Err(self.page(meta.slot_page(first)).damage(Rule::FreeMeansUnused, detail).into())
    }

    /// Adds an overflow page to the chain under the metapage's exclusive latch, extending the file
    /// if none is free. It searches every bitmap page, because freeing a page does not move the
    /// `search_from` hint back.
    fn claim_or_extend(&mut self, primary: &mut WritableChainPage<'a>) -> Result<()> {
        let mut metapage = self.latch_meta_exclusive()?;
        for number in 0..self.state.meta.bitmaps() {
            let mut bitmap = self.latch_bitmap_exclusive(number)?;
            let Some(bit) = bitmap.free_bits().next() else { continue };
            mark!("free bit found under the metapage");
            let slot = self.require_claimable(number, bit)?;
            if self.state.meta.search_from != number {
                // Add no slots, and only move the hint.
                self.add_slots(&mut metapage, 0, number, None)?;
            }
            return self.claim(primary, &mut bitmap, slot);
        }
        let (mut bitmap, first) = self.extend(&mut metapage, self.state.meta.extension.get())?;
        self.claim(primary, &mut bitmap, first)
    }

    /// Adds up to `batch` free slots, preceded by a new bitmap page if the last one is full.
    /// Returns their bitmap page, latched, and the first of the new free slots.
    ///
    /// A new bitmap page has a record of its own, so a crash can leave it with no free slots. The
    /// next extension adds them.
    pub fn extend(
        &mut self,
        metapage: &mut PageWrite<'a>,
        batch: u32,
    ) -> Result<(Bitmap<PageWrite<'a>>, OverflowSlot)> {
        let next_slot = |meta: &HashMeta| OverflowSlot(meta.slots.get());
        let (number, bit) = self.state.meta.bit_of(next_slot(&self.state.meta));
        let bits = self.state.meta.slots_per_bitmap.get();
        if bit == 0 {
            mark!("bitmap page added");
            let id = self.page(self.state.meta.slot_page(next_slot(&self.state.meta)));
            let mut page = self.session.latch_for_overwrite(id, rank::NEW_PAGE)?;
            self.add_slots(
                metapage,
                1,
                number,
                Some((&mut page, &HashEdit::FormatBitmap { bits })),
            )?;
        }
        mark!("file extended");
        self.observe(HashEvent::Extension);
        let first = next_slot(&self.state.meta);
        let mut bitmap = self.latch_bitmap_exclusive(number)?;
        // Bit 0 stands for the bitmap page itself.
        let bit = bit.max(1);
        let count = batch.min(bits - bit);
        let free = HashEdit::FreeBits { first: bit, count };
        self.add_slots(metapage, count, number, Some((&mut bitmap.0, &free)))?;
        Ok((bitmap, first))
    }

    /// Adds `count` slots to the metapage and sets its `search_from` hint, in one record with the
    /// optional edit to a bitmap page. The file is extended first, so that a clear bit always
    /// stands for a page that there is room for.
    pub fn add_slots(
        &mut self,
        metapage: &mut PageWrite<'a>,
        count: u32,
        search_from: u32,
        bitmap: Option<(&mut PageWrite<'a>, &HashEdit<'_>)>,
    ) -> Result<()> {
        let grown = self.state.meta.grown(|meta| meta.add_slots(count))?;
        self.reserve(&grown)?;
        let add = HashEdit::AddSlots { count, search_from };
        let change = self.session.change().edit(metapage, &add);
        match bitmap {
            Some((page, edit)) => change.edit(page, edit).apply_and_log()?,
            None => change.apply_and_log()?,
        }
        self.state.meta = HashMeta::read(metapage)?;
        Ok(())
    }

    /// Puts the free page at `slot` at the front of `primary`'s chain. One record sets its bit,
    /// formats it and links it.
    pub fn claim(
        &self,
        primary: &mut WritableChainPage<'a>,
        bitmap: &mut Bitmap<PageWrite<'a>>,
        slot: OverflowSlot,
    ) -> Result<()> {
        let number = self.state.meta.slot_page(slot);
        let (_, bit) = self.state.meta.bit_of(slot);
        self.observe(HashEvent::Claim);
        let mut page = self.session.latch_for_overwrite(self.page(number), rank::NEW_PAGE)?;
        let header = ChainHeader::of_overflow(primary.header(), slot, bitmap.0.id().number);
        self.session
            .change()
            .edit(&mut primary.0, &HashEdit::SetNext(number))
            .edit(&mut bitmap.0, &HashEdit::ClaimBit(bit))
            .edit(&mut page, &HashEdit::FormatOverflow(header, self.state.meta.page_entries()))
            .apply_and_log()
    }

    /// Unlinks an empty overflow page from its chain and clears its bit, in one record. `previous`
    /// is the overflow page before it, or `None` if it directly follows `primary`.
    ///
    /// The freed page itself is not changed. It keeps its stale header until a claim formats it.
    pub(super) fn free(
        &mut self,
        primary: &mut WritableChainPage<'a>,
        previous: Option<&mut WritableChainPage<'a>>,
        page: WritableChainPage<'a>,
    ) -> Result<()> {
        mark!("overflow page freed");
        self.observe(HashEvent::BitmapExclusive);
        let header = page.header();
        let primary_id = primary.0.id();
        let (number, bit) = self.state.meta.bit_of(header.slot());
        let id = self.page(header.bitmap_page());
        let bits = self.state.meta.slots_per_bitmap.get();
        let mut bitmap = Bitmap::<PageWrite<'_>>::latch(self.session, id, number, bits)?;
        self.session
            .change()
            .hold(primary_id)
            .edit(&mut previous.unwrap_or(primary).0, &HashEdit::SetNext(header.next()))
            .edit(&mut bitmap.0, &HashEdit::FreeBits { first: bit, count: 1 })
            .apply_and_log()?;
        // Release both pages before the hook, which may latch the metapage. A thread that claims
        // the freed page may wait for it while holding the metapage, and the two would deadlock.
        // Only the designs in `lab/` use the hook.
        drop((bitmap, page));
        D::after_free(self, number)
    }
}
