//! Bitmap pages, which have one bit for each slot and say which overflow pages are free.
//!
//! A bit is clear only for a free overflow page. The bits of slots that the file does not have yet
//! are set, as if in use, so a search for a clear bit does not need the metapage to know where to
//! stop.

use crate::buffer::{Latched, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{HEADER_BYTES, Page, PageId, PageKind};
use crate::rank;

pub(super) fn max_bits(page_size: usize) -> u32 {
    (page_size - HEADER_BYTES) as u32 * 8
}

/// Formats a bitmap page for `bits` slots, with every bit set. Returns `None` if they do not fit.
pub(super) fn format(page: &mut Page, bits: u32) -> Option<()> {
    (bits <= max_bits(page.size()))
        .then(|| page.format(PageKind::HashBitmap, bits.div_ceil(8) as usize))?;
    page.fixed_mut::<[u8]>()?.fill(u8::MAX);
    Some(())
}

pub(super) fn set(page: &mut Page, bit: u32, is_used: bool) -> Option<()> {
    let byte = page
        .is(PageKind::HashBitmap)
        .then(|| page.fixed_mut::<[u8]>())??
        .get_mut(bit as usize / 8)?;
    *byte = *byte & !(1 << (bit % 8)) | u8::from(is_used) << (bit % 8);
    Some(())
}

/// A latched bitmap page whose kind and size have been checked.
pub struct Bitmap<Guard>(pub Guard);

impl<'a, Guard: Latched<'a>> Bitmap<Guard> {
    /// Latches and checks a bitmap page. `number` is its index among the bitmap pages, and `bits`
    /// is how many slots each of them describes.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn latch(session: &'a Session, id: PageId, number: u32, bits: u32) -> Result<Self> {
        let page = Guard::latch(session, id, rank::BITMAP_PAGE.at(number))?;
        if !page.is(PageKind::HashBitmap) {
            return Err(id
                .damage(Rule::OneOwner, format!("it is not bitmap page {number}"))
                .into());
        }
        let bitmap = Self(page);
        let needed = bits.div_ceil(8) as usize;
        if bitmap.bytes().len() != needed {
            let detail = format!("its bitmap has {} bytes, not {needed}", bitmap.bytes().len());
            return Err(id.damage(Rule::PageLayout, detail).into());
        }
        Ok(bitmap)
    }

    fn bytes(&self) -> &[u8] {
        self.0.fixed().unwrap_or_default()
    }

    pub fn is_free(&self, bit: u32) -> bool {
        self.bytes().get(bit as usize / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 0)
    }

    pub fn free_bits(&self) -> impl Iterator<Item = u32> {
        let bytes = (0..).zip(self.bytes()).filter(|&(_, &byte)| byte != u8::MAX);
        bytes.flat_map(|(at, _)| at * 8..at * 8 + 8).filter(|&bit| self.is_free(bit))
    }
}
