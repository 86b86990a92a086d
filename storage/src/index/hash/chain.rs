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

/// The offset in the page of the table of entries. The page's fixed area is a `ChainHeader`
/// followed by that table.
const TABLE_START: usize = HEADER_BYTES + size_of::<ChainHeader>();
/// The link that ends a chain. Page 0 is the metapage, which is never on a chain.
pub(super) const NO_PAGE: PageNumber = PageNumber(0);

pub(super) fn max_entries(page_size: usize) -> u32 {
    ((page_size - TABLE_START) / BYTES_PER_ENTRY) as u32
}

/// Returns the byte ranges that a search for `code` is likely to read, in a page that was formatted
/// for this many `entries`.
#[inline]
pub(super) fn likely_bytes(page_size: usize, entries: u16, code: HashCode) -> [Range<usize>; 2] {
    cells::likely_bytes(cells::table_bytes(entries.into(), page_size - TABLE_START), code)
        .map(|part| TABLE_START + part.start..TABLE_START + part.end)
}

/// Formats an empty primary or overflow page, with a table sized for this many `entries`.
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

/// Returns the page's header and table, without checking the page's kind.
#[inline]
pub(super) fn parts(page: &Page) -> Option<(&ChainHeader, Cells<'_>)> {
    let (header, table) = ChainHeader::ref_from_prefix(page.fixed()?).ok()?;
    Some((header, Cells::of(table)?))
}

/// Returns the header and the table's bytes, or `None` if this is not a primary or overflow page.
#[inline]
pub(super) fn parts_mut(page: &mut Page) -> Option<(&mut ChainHeader, &mut [u8])> {
    let is_chained = page.is(PageKind::HashBucket) || page.is(PageKind::HashOverflow);
    ChainHeader::mut_from_prefix(page.fixed_mut().filter(|_| is_chained)?).ok()
}

/// A bucket's *split mark*: its part in an unfinished split. The page number is the other bucket's
/// primary page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Split {
    /// The bucket is not being split.
    None,
    /// This is the old bucket, which entries are leaving.
    Draining { into: PageNumber },
    /// This is the new bucket. Some of its entries may still be in the old one.
    Filling { from: PageNumber },
}

/// A bucket's depth and its `Split`, as the primary page stores them.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct SplitState {
    pub(super) depth: u8,
    /// 0 for no split, 1 for draining, and 2 for filling.
    pub(super) split_mark: u8,
    reserved: [u8; 2],
    pub(super) partner: U32,
}

impl SplitState {
    pub(super) fn new(depth: u32, split: Split) -> Self {
        let (split_mark, partner) = match split {
            Split::None => (0, NO_PAGE),
            Split::Draining { into } => (1, into),
            Split::Filling { from } => (2, from),
        };
        Self { depth: depth as u8, split_mark, reserved: [0; 2], partner: partner.0.into() }
    }
}

/// The header of a primary or overflow page.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct ChainHeader {
    pub(super) bucket: U32,
    /// The next overflow page in the chain, or `NO_PAGE`.
    pub(super) next: U32,
    /// Used only in a primary page.
    pub(super) state: SplitState,
    /// Used only in an overflow page. The slot and `bitmap_page` locate the page's bit, so that it
    /// can be freed without latching the metapage.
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

    /// Makes the header of an overflow page that is to go to the front of `primary`'s chain.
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

    /// Returns whether the low `depth` bits of `code` equal the bucket's number. This is only
    /// meaningful for a primary page.
    #[inline]
    pub(super) fn owns(&self, code: HashCode) -> bool {
        code.0 & ((1 << self.depth()) - 1) == self.bucket.get()
    }

    pub(super) fn split(&self) -> Split {
        let partner = PageNumber(self.state.partner.get());
        match self.state.split_mark {
            0 => Split::None,
            1 => Split::Draining { into: partner },
            _ => Split::Filling { from: partner },
        }
    }

    /// Returns `[old, new]`, the two buckets of the latest split that this bucket took part in.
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
    /// Latches page `id`, and checks that it is the primary page of `bucket`.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn primary(session: &'a Session, id: PageId, bucket: BucketNumber) -> Result<Self> {
        Self::checked(Guard::latch(session, id, bucket.rank())?, PageKind::HashBucket, bucket)
    }

    /// Wraps a latched page, or reports damage unless it is a valid page of this kind and bucket.
    #[inline]
    pub(super) fn checked(page: Guard, kind: PageKind, bucket: BucketNumber) -> Result<Self> {
        let header = parts(&page).map(|(header, _)| header).filter(|_| page.is(kind));
        let (rule, detail) = match header {
            Some(header) if header.bucket() != bucket => {
                (Rule::OneOwner, format!("buckets {} and {} both own it", bucket.0, header.bucket))
            }
            Some(header) if header.state.depth >= 32 || header.state.split_mark > 2 => {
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

    /// Returns how many more entries fit.
    #[inline]
    pub(super) fn room(&self, entries_per_page: u16) -> usize {
        let cells = self.cells();
        cells.capacity().min(entries_per_page.into()).saturating_sub(cells.len())
    }

    /// Returns the places and the values of the first `limit` entries for which `is_wanted` holds.
    pub fn select(
        &self,
        limit: usize,
        mut is_wanted: impl FnMut(HashEntry) -> bool,
    ) -> (Vec<U16>, Vec<HashEntry>) {
        let wanted = self.cells().iter().filter(|&(_, entry)| is_wanted(entry)).take(limit);
        wanted.map(|(place, entry)| (U16::new(place), entry)).unzip()
    }
}

/// A cursor over a bucket's overflow pages. It holds no latch itself, and reports a chain that
/// loops as damage. The caller keeps the primary page latched.
#[derive(Clone, Copy)]
pub struct ChainCursor {
    bucket: BucketNumber,
    /// The page to visit next.
    pub next: PageId,
    visited: CycleDetector,
}

impl ChainCursor {
    /// Starts at the first overflow page of `primary`'s chain.
    #[inline]
    pub fn after<'a>(primary: &ChainPage<impl Latched<'a>>) -> Self {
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
    pub fn step<'a, Guard: Latched<'a>>(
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
