//! The pages that hold entries: a bucket's primary page and its overflow pages.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::cells::{self, BYTES_PER_ENTRY, Cells, HashCode, HashEntry};
use super::meta::{BucketNumber, OverflowSlot};
use crate::buffer::{Latched, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{CycleDetector, HEADER_BYTES, Page, PageId, PageKind, PageNumber};
use crate::rank;

/// The fixed area is a `ChainHeader`, and then the table.
const TABLE_START: usize = HEADER_BYTES + size_of::<ChainHeader>();
/// The metapage is on no chain, so its number can stand for none.
pub(super) const NO_PAGE: PageNumber = PageNumber(0);

pub(super) fn max_entries(page_size: usize) -> u32 {
    ((page_size - TABLE_START) / BYTES_PER_ENTRY) as u32
}

/// The parts of a page for this many `entries` that a search for `code` is likely to read.
#[inline]
pub(super) fn likely_bytes(page_size: usize, entries: u16, code: HashCode) -> [Range<usize>; 2] {
    cells::likely_bytes(cells::table_bytes(entries.into(), page_size - TABLE_START), code)
        .map(|part| TABLE_START + part.start..TABLE_START + part.end)
}

pub(super) fn format(
    page: &mut Page,
    kind: PageKind,
    header: ChainHeader,
    entries: u16,
) -> Option<()> {
    let table_bytes = cells::table_bytes(entries.into(), page.size() - TABLE_START);
    page.format(kind, size_of::<ChainHeader>() + table_bytes);
    parts_mut(page).map(|(blank, _)| *blank = header)
}

#[inline]
pub(super) fn parts(page: &Page) -> Option<(&ChainHeader, Cells<'_>)> {
    let (header, table) = ChainHeader::ref_from_prefix(page.fixed()?).ok()?;
    Some((header, Cells::of(table)?))
}

/// The header and the table.
#[inline]
pub(super) fn parts_mut(page: &mut Page) -> Option<(&mut ChainHeader, &mut [u8])> {
    let is_chained = page.is(PageKind::HashBucket) || page.is(PageKind::HashOverflow);
    ChainHeader::mut_from_prefix(page.fixed_mut().filter(|_| is_chained)?).ok()
}

/// A bucket's part in an unfinished split, with its partner's primary page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Split {
    None,
    Draining { into: PageNumber },
    Filling { from: PageNumber },
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct SplitState {
    pub(super) depth: u8,
    /// 0 none, 1 draining, 2 filling.
    pub(super) role: u8,
    reserved: [u8; 2],
    pub(super) partner: U32,
}

impl SplitState {
    pub(super) fn new(depth: u32, split: Split) -> Self {
        let (role, partner) = match split {
            Split::None => (0, NO_PAGE),
            Split::Draining { into } => (1, into),
            Split::Filling { from } => (2, from),
        };
        Self { depth: depth as u8, role, reserved: [0; 2], partner: partner.0.into() }
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct ChainHeader {
    pub(super) bucket: U32,
    pub(super) next: U32,
    /// In a primary page.
    pub(super) state: SplitState,
    /// In an overflow page: where its bit is, so that freeing it needs no metapage.
    pub(super) slot: U32,
    pub(super) bitmap_page: U32,
}

impl ChainHeader {
    pub(super) fn of_first_bucket() -> Self {
        Self::new_zeroed()
    }

    pub(super) fn of_bucket(bucket: BucketNumber, state: SplitState) -> Self {
        Self { bucket: bucket.0.into(), state, ..Self::new_zeroed() }
    }

    /// For a page that goes to the front of `primary`'s chain.
    pub(super) fn of_overflow(primary: &Self, slot: OverflowSlot, bitmap_page: PageNumber) -> Self {
        let slot = slot.0.into();
        let bitmap_page = bitmap_page.0.into();
        Self { slot, bitmap_page, state: SplitState::new_zeroed(), ..*primary }
    }

    pub(super) fn bucket(&self) -> BucketNumber {
        BucketNumber(self.bucket.get())
    }

    pub(super) fn next(&self) -> PageNumber {
        PageNumber(self.next.get())
    }

    pub(super) fn depth(&self) -> u32 {
        self.state.depth.into()
    }

    #[inline]
    pub(super) fn owns(&self, code: HashCode) -> bool {
        code.0 & ((1 << self.depth()) - 1) == self.bucket.get()
    }

    pub(super) fn split(&self) -> Split {
        let partner = PageNumber(self.state.partner.get());
        match self.state.role {
            0 => Split::None,
            1 => Split::Draining { into: partner },
            _ => Split::Filling { from: partner },
        }
    }

    /// The old and the new bucket of the split that this bucket is or was last a part of.
    pub(super) fn split_pair(&self) -> [BucketNumber; 2] {
        let bit = 1 << self.depth().saturating_sub(1);
        [BucketNumber(self.bucket.get() & !bit), BucketNumber(self.bucket.get() | bit)]
    }

    pub(super) fn slot(&self) -> OverflowSlot {
        OverflowSlot(self.slot.get())
    }

    pub(super) fn bitmap_page(&self) -> PageNumber {
        PageNumber(self.bitmap_page.get())
    }
}

/// A latched page that is known to belong to the bucket it was reached from.
pub struct ChainPage<Guard>(pub Guard);

impl<'a, Guard: Latched<'a>> ChainPage<Guard> {
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn primary(session: &'a Session, id: PageId, bucket: BucketNumber) -> Result<Self> {
        Self::checked(Guard::latch(session, id, bucket.rank())?, PageKind::HashBucket, bucket)
    }

    #[inline]
    pub(super) fn checked(page: Guard, kind: PageKind, bucket: BucketNumber) -> Result<Self> {
        let header = parts(&page).map(|(header, _)| header).filter(|_| page.is(kind));
        let (rule, detail) = match header {
            Some(header) if header.bucket() != bucket => {
                (Rule::OneOwner, format!("buckets {} and {} both own it", bucket.0, header.bucket))
            }
            Some(header) if header.state.depth >= 32 || header.state.role > 2 => {
                (Rule::PageLayout, "its depth or split state is out of range".into())
            }
            Some(_) => return Ok(Self(page)),
            None => (
                Rule::OneOwner,
                format!("bucket {} leads to it, but it is no {kind:?} page", bucket.0),
            ),
        };
        Err(page.id().damage(rule, detail).into())
    }

    #[inline]
    pub(super) fn header(&self) -> &ChainHeader {
        ChainHeader::ref_from_prefix(self.0.fixed().unwrap_or_default()).expect("it was checked").0
    }

    #[inline]
    pub(super) fn cells(&self) -> Cells<'_> {
        parts(&self.0).expect("it was checked").1
    }

    pub(super) fn len(&self) -> usize {
        self.cells().len()
    }

    /// How many more entries fit.
    #[inline]
    pub(super) fn room(&self, entries_per_page: u16) -> usize {
        let cells = self.cells();
        cells.capacity().min(entries_per_page.into()).saturating_sub(cells.len())
    }

    /// The first `limit` entries that `is_wanted`, and their places.
    pub(super) fn select(
        &self,
        limit: usize,
        mut is_wanted: impl FnMut(HashEntry) -> bool,
    ) -> (Vec<U16>, Vec<HashEntry>) {
        let wanted = self.cells().iter().filter(|&(_, entry)| is_wanted(entry)).take(limit);
        wanted.map(|(place, entry)| (U16::new(place), entry)).unzip()
    }
}

/// A position in a bucket's overflow chain. It holds no latch, and notices a chain that loops.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    bucket: BucketNumber,
    /// The page to visit next.
    pub next: PageId,
    visited: CycleDetector,
}

impl Walk {
    #[inline]
    pub(super) fn after<'a>(primary: &ChainPage<impl Latched<'a>>) -> Self {
        let header = primary.header();
        let file = primary.0.id().file;
        Self {
            bucket: header.bucket(),
            next: file.page(header.next()),
            visited: CycleDetector::default(),
        }
    }

    #[inline]
    pub(super) fn has_ended(&self) -> bool {
        self.next.number == NO_PAGE
    }

    /// Latches the next page, or returns `None` at the chain's end.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn step<'a, Guard: Latched<'a>>(
        &mut self,
        session: &'a Session,
    ) -> Result<Option<ChainPage<Guard>>> {
        if self.has_ended() {
            return Ok(None);
        }
        let id = self.next;
        self.visited.visit(id)?;
        let page = Guard::latch(
            session,
            id,
            rank::OVERFLOW_PAGE.at(self.bucket.0).then(self.visited.steps),
        )?;
        let page = ChainPage::checked(page, PageKind::HashOverflow, self.bucket)?;
        self.next.number = page.header().next();
        Ok(Some(page))
    }
}
