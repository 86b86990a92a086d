//! Claiming and freeing overflow pages, mostly without the metapage.
//!
//! A search reads the bitmaps under a shared latch, from the connection's copy of the metapage.
//! Only when nothing is free is the metapage latched, to search again and then extend the file.

use latchwork_facade::mark;

use super::bitmap::Bitmap;
use super::bucket::WritableChainPage;
use super::chain::{ChainHeader, Walk};
use super::design::{HashDesign, HashEvent};
use super::edit::HashEdit;
use super::handle::HashOperation;
use super::meta::{HashMeta, OverflowSlot};
use crate::buffer::{Latched, PageRead, PageWrite};
use crate::damage::Rule;
use crate::error::Result;
use crate::rank;

impl<'a, D: HashDesign> HashOperation<'a, D> {
    /// `None` if the primary page has room, or else the first overflow page; and whether that was
    /// added just now.
    #[inline]
    pub(super) fn page_with_room(
        &mut self,
        primary: &mut WritableChainPage<'a>,
    ) -> Result<(Option<WritableChainPage<'a>>, bool)> {
        if self.room_in(primary) > 0 {
            return Ok((None, false));
        }
        let first = Walk::after(primary).step(self.session)?;
        if let Some(first) = first.filter(|first| self.room_in(first) > 0) {
            return Ok((Some(first), false));
        }
        D::add_page(self, primary)?;
        Ok((Walk::after(primary).step(self.session)?, true))
    }

    /// Puts an empty overflow page at the front of the chain.
    pub fn add_page(&mut self, primary: &mut WritableChainPage<'a>) -> Result<()> {
        if self.claim_without_metapage(primary)? { Ok(()) } else { self.claim_or_extend(primary) }
    }

    #[inline]
    pub(super) fn room_in(&self, page: &WritableChainPage<'a>) -> usize {
        page.room(self.state.meta.page_entries())
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub fn bitmap<Guard: Latched<'a>>(&self, number: u32) -> Result<Bitmap<Guard>> {
        let meta = &self.state.meta;
        let id = self.page(meta.slot_page(meta.first_slot_of(number)));
        Bitmap::latch(self.session, id, number, meta.slots_per_bitmap.get())
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub fn write_bitmap(&self, number: u32) -> Result<Bitmap<PageWrite<'a>>> {
        self.observe(HashEvent::BitmapExclusive);
        self.bitmap(number)
    }

    /// False if nothing is free in the bitmaps that the copy knows, from its hint onwards.
    fn claim_without_metapage(&mut self, primary: &mut WritableChainPage<'a>) -> Result<bool> {
        let mut number = self.state.meta.search_from.get();
        while number < self.state.meta.bitmaps() {
            let searched = self.bitmap::<PageRead<'_>>(number)?;
            let Some(bit) = searched.free_bits().next() else {
                number += 1;
                continue;
            };
            // The metapage ranks before the bitmap pages, and may be needed next.
            drop(searched);
            // A slot that the copy does not know may lie beyond a splitpoint that it does not know.
            let slot = self.state.meta.first_slot_of(number).0.saturating_add(bit);
            let is_stale = slot >= self.state.meta.slots.get();
            if is_stale {
                mark!("metapage copy refreshed for a claim");
                self.refresh_meta()?;
                self.require_claimable(number, bit)?;
            }

            let mut bitmap = self.write_bitmap(number)?;
            if bitmap.is_free(bit) {
                return self.claim(primary, &mut bitmap, OverflowSlot(slot)).map(|()| true);
            }
            mark!("free bit taken by another");
        }
        Ok(false)
    }

    /// The slot of a bit that is clear, given a current copy of the metapage.
    pub fn require_claimable(&self, bitmap: u32, bit: u32) -> Result<OverflowSlot> {
        let meta = &self.state.meta;
        let first = meta.first_slot_of(bitmap);
        if bit < meta.slots_per_bitmap.get().min(meta.slots.get() - first.0) {
            return Ok(OverflowSlot(first.0 + bit));
        }
        let detail = format!("bit {bit} is clear, but there is no such overflow page");
        Err(self.page(meta.slot_page(first)).damage(Rule::FreeMeansUnused, detail).into())
    }

    /// Searches every bitmap, since a page freed before the hint does not move the hint.
    fn claim_or_extend(&mut self, primary: &mut WritableChainPage<'a>) -> Result<()> {
        let mut metapage = self.write_meta()?;
        for number in 0..self.state.meta.bitmaps() {
            let mut bitmap = self.write_bitmap(number)?;
            let Some(bit) = bitmap.free_bits().next() else { continue };
            mark!("free bit found under the metapage");
            let slot = self.require_claimable(number, bit)?;
            if self.state.meta.search_from != number {
                self.add_slots(&mut metapage, 0, number, None)?;
            }
            return self.claim(primary, &mut bitmap, slot);
        }
        let (mut bitmap, first) = self.extend(&mut metapage, self.state.meta.extension.get())?;
        self.claim(primary, &mut bitmap, first)
    }

    /// Adds a batch of free slots, after a new bitmap page if the last is full.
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
            let mut page = self.session.overwrite(id, rank::NEW_PAGE)?;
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
        let mut bitmap = self.write_bitmap(number)?;
        let bit = bit.max(1);
        let count = batch.min(bits - bit);
        let free = HashEdit::FreeBits { first: bit, count };
        self.add_slots(metapage, count, number, Some((&mut bitmap.0, &free)))?;
        Ok((bitmap, first))
    }

    /// Grows the file first: a free bit always stands for a page that there is room for.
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
            Some((page, edit)) => change.edit(page, edit).commit()?,
            None => change.commit()?,
        }
        self.state.meta = HashMeta::read(metapage)?;
        Ok(())
    }

    /// Sets the bit, formats the page and links it, in one record.
    pub fn claim(
        &self,
        primary: &mut WritableChainPage<'a>,
        bitmap: &mut Bitmap<PageWrite<'a>>,
        slot: OverflowSlot,
    ) -> Result<()> {
        let number = self.state.meta.slot_page(slot);
        let (_, bit) = self.state.meta.bit_of(slot);
        self.observe(HashEvent::Claim);
        let mut page = self.session.overwrite(self.page(number), rank::NEW_PAGE)?;
        let header = ChainHeader::of_overflow(primary.header(), slot, bitmap.0.id().number);
        self.session
            .change()
            .edit(&mut primary.0, &HashEdit::SetNext(number))
            .edit(&mut bitmap.0, &HashEdit::ClaimBit(bit))
            .edit(&mut page, &HashEdit::FormatOverflow(header, self.state.meta.page_entries()))
            .commit()
    }

    /// Unlinks an empty page that comes after `previous`, or else after `primary`, and clears its bit.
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
            .commit()?;
        // At once: a claimer may already be waiting for the freed page, with the metapage held.
        drop((bitmap, page));
        D::after_free(self, number)
    }
}
