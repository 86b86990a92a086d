//! A fixed-size, approximate set of pages, which the metapage uses to say where free pages may be.
//!
//! The file is divided into equal *regions* of consecutive pages, with one bit for each. Adding a
//! page adds its whole region, so the set may include extra pages but never loses one.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::page::PageNumber;

pub(super) const REGIONS: usize = 1024;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned,
)]
#[repr(C)]
pub struct Regions {
    /// The base-2 logarithm of the number of pages in a region.
    shift: u8,
    bits: [u8; REGIONS / 8],
}

impl Regions {
    pub(super) const NONE: Self = Self { shift: 0, bits: [0; REGIONS / 8] };

    /// Returns whether `shift`, which may come from a damaged page, is in range.
    pub(super) fn is_sound(&self) -> bool {
        u32::from(self.shift) <= u32::BITS - REGIONS.ilog2()
    }

    fn has(&self, region: usize) -> bool {
        self.bits.get(region / 8).is_some_and(|byte| byte >> (region % 8) & 1 == 1)
    }

    fn set(&mut self, region: usize) {
        self.bits[region / 8] |= 1 << (region % 8);
    }

    /// Returns the set with `page` added. If the page lies beyond the last region, neighbouring
    /// regions are first merged in pairs until it is covered.
    pub(super) fn with(mut self, page: PageNumber) -> Self {
        while (page.0 >> self.shift) as usize >= REGIONS {
            let mut coarser = Self { shift: self.shift + 1, ..Self::NONE };
            (0..REGIONS).filter(|&region| self.has(region)).for_each(|old| coarser.set(old / 2));
            self = coarser;
        }
        self.set((page.0 >> self.shift) as usize);
        self
    }

    /// Removes the lowest region, and returns its pages.
    pub(super) fn pop(&mut self) -> Option<Range<u64>> {
        let (at, byte) = (0..).zip(&mut self.bits).find(|(_, byte)| **byte != 0)?;
        let region = at * 8 + u64::from(byte.trailing_zeros());
        *byte &= *byte - 1;
        Some(region << self.shift..(region + 1) << self.shift)
    }
}

#[test]
fn merging_regions_forgets_no_page() {
    let pages = [2, 1023, 1024, 70_000, u32::MAX];
    for count in 1..=pages.len() {
        let held = pages[..count].iter().copied().map(PageNumber);
        let mut regions = held.clone().fold(Regions::NONE, Regions::with);
        assert!(regions.is_sound());
        let ranges = Vec::from_iter(std::iter::from_fn(|| regions.pop()));
        let covers = |range: &Range<u64>, page: PageNumber| range.contains(&page.0.into());
        assert!(held.clone().all(|page| ranges.iter().any(|range| covers(range, page))));
        assert!(ranges.iter().all(|range| held.clone().any(|page| covers(range, page))));
    }
}
