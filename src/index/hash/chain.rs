//! The pages that hold entries: a bucket's primary page and its overflow pages.
//!
//! An entry's code is its slot's head, and its row is the item. Slots are in order of code.

use std::ops::{Range, RangeInclusive};

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::meta::{BucketNumber, OverflowSlot};
use crate::buffer::{Latched, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{
    HEADER_BYTES, Kind, LoopGuard, Page, PageId, PageNumber, SLOT_BYTES, Slot, count_below,
};
use crate::rank;

const ENTRY_BYTES: usize = SLOT_BYTES + size_of::<U64>();
/// A bucket fixes only the low bits of its codes.
const ALL_CODES: RangeInclusive<u32> = 0..=u32::MAX;
/// The metapage is on no chain, so its number can stand for none.
pub(super) const NO_PAGE: PageNumber = PageNumber(0);

pub(super) fn most_entries(page_size: usize) -> u32 {
    ((page_size - HEADER_BYTES - size_of::<ChainHeader>()) / ENTRY_BYTES) as u32
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HashCode(pub u32);

impl HashCode {
    /// The low half of XXH3-64, which its specification fixes for every platform and release.
    #[inline]
    pub(crate) fn of(seed: u64, key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64_with_seed(key, seed) as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RowId(pub u64);

/// An entry as a record carries it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Entry {
    code: U32,
    row: U64,
}

impl Entry {
    pub(crate) fn new(code: HashCode, row: RowId) -> Self {
        Self { code: code.0.into(), row: row.0.into() }
    }

    pub(crate) fn code(self) -> HashCode {
        HashCode(self.code.get())
    }

    pub(crate) fn row(self) -> RowId {
        RowId(self.row.get())
    }

    /// Goes after its equals, so that a run of duplicates moves nothing.
    #[inline]
    pub(super) fn insert_into(self, page: &mut Page) -> Option<()> {
        let (slots, code) = (page.slots(), self.code.get());
        // A split brings entries in order. Other inserts are about to move the last slot anyway.
        let is_last = slots.last().is_none_or(|last| last.head() <= code);
        let place = if is_last { slots.len() } else { count_below(slots, code + 1, ALL_CODES) };
        page.insert(place, code, self.row.as_bytes())
    }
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
pub(crate) struct SplitState {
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
pub(crate) struct ChainHeader {
    pub(super) bucket: U32,
    pub(super) next: U32,
    /// In a primary page.
    pub(super) state: SplitState,
    /// In an overflow page: where its bit is, so that freeing it needs no metapage.
    pub(super) slot: U32,
    pub(super) bitmap_page: U32,
}

impl ChainHeader {
    pub(crate) fn of_first_bucket() -> Self {
        Self::new_zeroed()
    }

    pub(super) fn of_bucket(bucket: BucketNumber, state: SplitState) -> Self {
        Self { bucket: bucket.0.into(), state, ..Self::new_zeroed() }
    }

    /// For a page that goes to the front of `primary`'s chain.
    pub(super) fn of_overflow(primary: &Self, slot: OverflowSlot, bitmap_page: PageNumber) -> Self {
        let (slot, bitmap_page) = (slot.0.into(), bitmap_page.0.into());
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
pub(crate) struct ChainPage<Guard>(pub Guard);

impl<'a, Guard: Latched<'a>> ChainPage<Guard> {
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn primary(session: &'a Session, id: PageId, bucket: BucketNumber) -> Result<Self> {
        Self::checked(Guard::latch(session, id, bucket.rank())?, Kind::HashBucket, bucket)
    }

    #[inline]
    pub(super) fn checked(page: Guard, kind: Kind, bucket: BucketNumber) -> Result<Self> {
        let header = page.fixed::<ChainHeader>().filter(|_| page.is(kind));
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
        self.0.fixed().expect("checked when it was latched")
    }

    pub(super) fn len(&self) -> usize {
        self.0.slots().len()
    }

    /// How many more entries fit.
    #[inline]
    pub(super) fn room(&self, entries_per_page: U32) -> usize {
        (entries_per_page.get() as usize)
            .saturating_sub(self.len())
            .min(self.0.free_bytes() / ENTRY_BYTES)
    }

    /// The places of the entries that have `code`.
    #[inline]
    pub(super) fn places_of(&self, code: HashCode) -> Range<usize> {
        let slots = self.0.slots();
        let first = count_below(slots, code.0, ALL_CODES);
        first..first + slots[first..].iter().take_while(|slot| slot.head() == code.0).count()
    }

    #[inline]
    pub(super) fn entry(&self, place: usize) -> Result<Entry> {
        self.entry_in(&self.0.slots()[place])
    }

    #[inline]
    fn entry_in(&self, slot: &Slot) -> Result<Entry> {
        let misfit = |_| self.0.id().damage(Rule::PageLayout, "an entry has the wrong size");
        Ok(Entry {
            code: slot.head().into(),
            row: U64::read_from_bytes(self.0.item(slot)).map_err(misfit)?,
        })
    }

    /// The first `limit` entries that `is_wanted`, and their places.
    pub(super) fn select(
        &self,
        limit: usize,
        mut is_wanted: impl FnMut(Entry) -> bool,
    ) -> Result<(Vec<U16>, Vec<Entry>)> {
        let (mut places, mut entries) = (Vec::new(), Vec::new());
        for (place, slot) in self.0.slots().iter().enumerate() {
            if entries.len() == limit {
                break;
            }
            let entry = self.entry_in(slot)?;
            if is_wanted(entry) {
                places.push(U16::new(place as u16));
                entries.push(entry);
            }
        }
        Ok((places, entries))
    }
}

/// A position in a bucket's overflow chain. It holds no latch, and notices a chain that loops.
#[derive(Clone, Copy)]
pub(super) struct Walk {
    bucket: BucketNumber,
    /// The page to visit next.
    pub next: PageId,
    visited: LoopGuard,
}

impl Walk {
    #[inline]
    pub(super) fn after<'a>(primary: &ChainPage<impl Latched<'a>>) -> Self {
        let (header, file) = (primary.header(), primary.0.id().file);
        Self {
            bucket: header.bucket(),
            next: file.page(header.next()),
            visited: LoopGuard::default(),
        }
    }

    /// Latches the next page, or returns `None` at the chain's end.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn step<'a, Guard: Latched<'a>>(
        &mut self,
        session: &'a Session,
    ) -> Result<Option<ChainPage<Guard>>> {
        let id = self.next;
        if id.number == NO_PAGE {
            return Ok(None);
        }
        self.visited.visit(id)?;
        let page = Guard::latch(
            session,
            id,
            rank::OVERFLOW_PAGE.at(self.bucket.0).then(self.visited.steps),
        )?;
        let page = ChainPage::checked(page, Kind::HashOverflow, self.bucket)?;
        self.next.number = page.header().next();
        Ok(Some(page))
    }
}
