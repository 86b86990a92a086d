//! The metapage, and the arithmetic that turns buckets and slots into page numbers.

use latchwork_facade::sync::Label;
use zerocopy::little_endian::{I64, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::bitmap::max_bits;
use super::cells::HashCode;
use super::chain::max_entries;
use crate::buffer::Latched;
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{Lsn, Page, PageKind, PageNumber};
use crate::rank;

pub const METAPAGE: PageNumber = PageNumber(0);
/// The number of splitpoints that each double the buckets, which takes them up to 512. Every later
/// doubling is spread over four splitpoints, so the file then grows by at most a quarter at once.
const DOUBLINGS: u32 = 10;
const MAX_BUCKETS: u32 = 1 << 31;
const SPLITPOINTS: usize = BucketNumber(MAX_BUCKETS - 1).splitpoint() + 1;
const MAX_PAGES: u64 = u32::MAX as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BucketNumber(pub u32);

impl BucketNumber {
    /// Returns the depth that the bucket has when it is created: the number of bits in its number.
    pub(super) const fn first_depth(self) -> u32 {
        u32::BITS - self.0.leading_zeros()
    }

    /// Returns the bucket that this one is split from, by clearing the highest set bit. Bucket 0
    /// has no parent, and returns itself.
    pub(super) const fn parent(self) -> Self {
        Self(self.0 & !(1 << self.first_depth().saturating_sub(1)))
    }

    const fn splitpoint(self) -> usize {
        match self.first_depth() {
            depth if depth < DOUBLINGS => depth as usize,
            depth => (DOUBLINGS + (depth - DOUBLINGS) * 4 + (self.0 >> (depth - 3) & 3)) as usize,
        }
    }

    /// Returns the rank of the bucket's primary page in the lock order.
    pub(super) const fn rank(self) -> Label {
        rank::BUCKET.at(self.0)
    }
}

/// Returns how many buckets have pages once `splitpoint` is allocated.
fn buckets_through(splitpoint: usize) -> u32 {
    match (splitpoint as u32).checked_sub(DOUBLINGS) {
        None => 1 << splitpoint,
        Some(quarters) => (5 + quarters % 4) << (quarters / 4 + DOUBLINGS - 3),
    }
}

/// The number of an overflow or bitmap page, counting only pages of those two kinds. Each bitmap
/// page itself occupies the first of the slots that it describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OverflowSlot(pub u32);

/// The parameters that an index is created with. Scenarios shrink the sizes, so that a few entries
/// cause overflows and splits.
#[derive(Clone, Debug)]
pub struct HashShape {
    /// The average load of a bucket above which the index splits, in percent of one page's entries.
    pub fillfactor: u8,
    /// The seed of the hash function.
    pub seed: u64,
    /// The most entries in a page. It is lowered to what a page can hold.
    pub entries_per_page: u32,
    /// How many slots one bitmap page describes. It is lowered to what a page can hold.
    pub slots_per_bitmap: u32,
    /// How many overflow pages the file grows by at a time.
    pub extension: u32,
    /// If set, the target number of entries in a bucket, in place of the one that follows from the
    /// fillfactor.
    pub ffactor: Option<u32>,
}

impl HashShape {
    pub fn new(fillfactor: u8, seed: u64) -> Self {
        let entries_per_page = u32::MAX;
        let slots_per_bitmap = u32::MAX;
        Self { fillfactor, seed, entries_per_page, slots_per_bitmap, extension: 64, ffactor: None }
    }
}

/// The contents of the metapage.
#[derive(Clone, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct HashMeta {
    /// The number of entries, apart from the handles' pending counts. It can be negative, if one
    /// handle has counted its removals while another still has the inserts pending.
    pub ntuples: I64,
    /// The LSN up to which `ntuples` is known to have lost no pending counts. A crash after it
    /// calls for a recount.
    pub counted_at: U64,
    pub seed: U64,
    /// The target number of entries in a bucket. It is a count, worked out from the fillfactor,
    /// which is a percentage.
    pub ffactor: U32,
    pub entries_per_page: U32,
    pub slots_per_bitmap: U32,
    /// How many slots the file grows by at a time.
    pub extension: U32,
    /// The number of buckets in use.
    pub buckets: U32,
    /// The number of slots allocated, whether free or in use.
    pub slots: U32,
    /// The bitmap page at which a search for a free slot starts. Only a hint.
    pub search_from: U32,
    /// For each splitpoint, how many slots lie before its buckets.
    slots_before: [U32; SPLITPOINTS],
}

const _: () = assert!(size_of::<HashMeta>() == 444 && SPLITPOINTS == 98);

impl HashMeta {
    pub(super) fn new(shape: &HashShape, page_size: usize, now: Lsn) -> Result<Self> {
        crate::index::require_fillfactor(shape.fillfactor)?;
        let entries_per_page = shape.entries_per_page.min(max_entries(page_size));
        let ffactor = entries_per_page * u32::from(shape.fillfactor) / 100;
        Ok(Self {
            counted_at: now.0.into(),
            seed: shape.seed.into(),
            ffactor: shape.ffactor.unwrap_or(ffactor).max(1).into(),
            entries_per_page: entries_per_page.into(),
            slots_per_bitmap: shape.slots_per_bitmap.min(max_bits(page_size)).into(),
            extension: shape.extension.into(),
            buckets: 1.into(),
            ..Self::new_zeroed()
        })
    }

    /// Borrows the metapage's contents without validating the fields. That is enough for counting
    /// and for `is_overfull`, which are safe whatever the other fields hold.
    #[inline]
    pub fn view<'g, 'a>(page: &'g impl Latched<'a>) -> Result<&'g Self> {
        let meta = page.fixed().filter(|_| page.is(PageKind::HashMeta));
        meta.ok_or_else(|| page.id().damage(Rule::OneOwner, "it is not a metapage").into())
    }

    /// Returns a copy whose fields are validated, so that page numbers can safely be computed from
    /// it.
    pub(super) fn read<'a>(page: &impl Latched<'a>) -> Result<Self> {
        let meta = Self::view(page)?;
        if !meta.is_sound(page) {
            return Err(page.id().damage(Rule::PageLayout, "its fields are out of range").into());
        }
        Ok(meta.clone())
    }

    fn is_sound(&self, page: &Page) -> bool {
        (1..=MAX_BUCKETS).contains(&self.buckets.get())
            && (1..=max_entries(page.size())).contains(&self.entries_per_page.get())
            && (2..=max_bits(page.size())).contains(&self.slots_per_bitmap.get())
            && self.ffactor > 0
            && self.extension > 0
            && self.pages() <= MAX_PAGES
            && self.allocated_splitpoints().iter().chain([&self.slots]).is_sorted()
            && self.slots_before[0] == 0
    }

    /// Returns `entries_per_page` as a `u16`, which is enough for the largest page size.
    #[inline]
    pub(super) fn page_entries(&self) -> u16 {
        self.entries_per_page.get() as u16
    }

    fn allocated_splitpoints(&self) -> &[U32] {
        &self.slots_before[..=self.last_bucket().splitpoint()]
    }

    pub(super) fn last_bucket(&self) -> BucketNumber {
        BucketNumber(self.buckets.get() - 1)
    }

    /// Returns how many pages the file needs, including those of unused buckets in the last
    /// splitpoint.
    pub(super) fn pages(&self) -> u64 {
        1 + u64::from(buckets_through(self.last_bucket().splitpoint())) + u64::from(self.slots)
    }

    /// Returns how many pages of the next splitpoint the file should have already.
    ///
    /// A splitpoint can be a fifth of the file, and to allocate it all in one split would stall every
    /// writer. So the last splits before it each add `extension` pages of it.
    pub(super) fn pages_ahead(&self) -> u64 {
        let splitpoint = self.last_bucket().splitpoint();
        let allocated = buckets_through(splitpoint);
        let next = buckets_through((splitpoint + 1).min(SPLITPOINTS - 1)) - allocated;
        let splits_left = u64::from(allocated - self.buckets.get()) + 1;
        u64::from(next).saturating_sub(splits_left * u64::from(self.extension.get()))
    }

    /// Returns whether the count calls for another split.
    ///
    /// A count of more than twice what the pages can hold must be wrong. It is ignored, because
    /// splitting until it was satisfied could fill the disk.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        let count = i128::from(self.ntuples.get());
        let buckets = i128::from(self.buckets.get());
        let room =
            (buckets + i128::from(self.slots.get())) * i128::from(self.entries_per_page.get());
        count > i128::from(self.ffactor.get()) * buckets && count <= 2 * room
    }

    /// Returns the bucket that owns `code`, according to this copy of the metapage.
    #[inline]
    pub(super) fn bucket_of(&self, code: HashCode) -> BucketNumber {
        let bucket = BucketNumber(code.0 & (self.buckets.get().next_power_of_two() - 1));
        if bucket > self.last_bucket() { bucket.parent() } else { bucket }
    }

    /// Returns the depth that the bucket should have: how many low bits its entries' codes share.
    #[inline]
    pub(super) fn depth_of(&self, bucket: BucketNumber) -> u32 {
        let depth = self.last_bucket().first_depth();
        let sibling = BucketNumber(bucket.0 | 1 << depth.saturating_sub(1));
        if sibling <= self.last_bucket() { depth } else { depth.saturating_sub(1) }
    }

    #[inline]
    pub(super) fn bucket_page(&self, bucket: BucketNumber) -> PageNumber {
        PageNumber(1 + bucket.0 + self.slots_before[bucket.splitpoint()].get())
    }

    /// Returns how many buckets, starting with this one, have consecutive pages.
    pub(super) fn adjacent_buckets(&self, bucket: BucketNumber) -> u32 {
        buckets_through(bucket.splitpoint()).min(self.buckets.get()) - bucket.0
    }

    /// Returns the page of a slot. The slot must be one that this copy knows of, because a newer
    /// slot may lie beyond a splitpoint that was allocated after the copy was made.
    pub(super) fn slot_page(&self, slot: OverflowSlot) -> PageNumber {
        let splitpoint =
            self.allocated_splitpoints().partition_point(|&before| before <= slot.0) - 1;
        PageNumber(1 + buckets_through(splitpoint) + slot.0)
    }

    /// Returns the number of bitmap pages.
    pub fn bitmaps(&self) -> u32 {
        self.slots.get().div_ceil(self.slots_per_bitmap.get())
    }

    /// Returns the first slot that a bitmap page describes, which is the bitmap page's own.
    pub(super) fn first_slot_of(&self, bitmap: u32) -> OverflowSlot {
        OverflowSlot(bitmap * self.slots_per_bitmap.get())
    }

    /// Returns the number of the bitmap page that describes `slot`, and the bit within it.
    pub(super) fn bit_of(&self, slot: OverflowSlot) -> (u32, u32) {
        (slot.0 / self.slots_per_bitmap.get(), slot.0 % self.slots_per_bitmap.get())
    }

    /// Adds a bucket, and starts a new splitpoint if it needs one. Returns `None` if the index
    /// would exceed its limit on buckets or pages.
    pub(super) fn add_bucket(&mut self) -> Option<()> {
        let new = BucketNumber(Some(self.buckets.get()).filter(|n| (1..MAX_BUCKETS).contains(n))?);
        if new.splitpoint() != self.last_bucket().splitpoint() {
            self.slots_before[new.splitpoint()] = self.slots;
        }
        self.buckets += 1;
        (self.pages() <= MAX_PAGES).then_some(())
    }

    /// Adds `count` slots at the end of the file. Returns `None` if the file would be too large.
    pub(super) fn add_slots(&mut self, count: u32) -> Option<()> {
        self.slots = self.slots.get().checked_add(count)?.into();
        ((1..=MAX_BUCKETS).contains(&self.buckets.get()) && self.pages() <= MAX_PAGES).then_some(())
    }

    /// Returns a copy with `grow` applied, or an error if that exceeds the limits. Callers use it
    /// to find the pages that the growth needs before they log anything.
    pub(super) fn grown(&self, grow: impl FnOnce(&mut Self) -> Option<()>) -> Result<Self> {
        let mut grown = self.clone();
        let limit = || {
            Error::LimitReached(
                Details::new(format!("a hash index has at most {MAX_PAGES} pages"))
                    .with_limit(MAX_PAGES),
            )
        };
        grow(&mut grown).ok_or_else(limit).map(|()| grown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_and_slots_never_share_or_change_a_page() {
        let mut meta = HashMeta::new(&HashShape::new(75, 0), 8192, Lsn(0)).unwrap();
        let mut bucket_pages = vec![meta.bucket_page(BucketNumber(0))];
        let mut slot_pages = vec![];
        let mut random = fastrand::Rng::with_seed(3);
        while meta.buckets < 5000 {
            if random.u8(..4) == 0 {
                meta.add_slots(1).unwrap();
                slot_pages.push(meta.slot_page(OverflowSlot(meta.slots.get() - 1)));
            } else {
                meta.add_bucket().unwrap();
                bucket_pages.push(meta.bucket_page(meta.last_bucket()));
            }
        }
        assert!(
            (0..).zip(&bucket_pages).all(|(n, &page)| meta.bucket_page(BucketNumber(n)) == page)
        );
        assert!((0..).zip(&slot_pages).all(|(n, &page)| meta.slot_page(OverflowSlot(n)) == page));
        let mut pages = [vec![METAPAGE], bucket_pages, slot_pages].concat();
        pages.sort();
        assert!(pages.is_sorted_by(|a, b| a < b));
        assert_eq!(meta.pages(), pages.len() as u64 + 5120 - 5000);
        assert!(u64::from(pages.last().unwrap().0) < meta.pages());
    }

    #[test]
    fn a_code_leads_to_the_bucket_whose_depth_owns_it() {
        let mut meta = HashMeta::new(&HashShape::new(75, 0), 8192, Lsn(0)).unwrap();
        for _ in 0..70 {
            for code in 0..256 {
                let owns = |&n: &u32| code % (1 << meta.depth_of(BucketNumber(n))) == n;
                let owners: Vec<_> = (0..meta.buckets.get()).filter(owns).collect();
                assert_eq!(owners, [meta.bucket_of(HashCode(code)).0]);
            }
            meta.add_bucket().unwrap();
        }
    }

    #[test]
    fn growth_stops_at_the_page_limit() {
        let meta = HashMeta::new(&HashShape::new(75, 0), 8192, Lsn(0)).unwrap();
        let full = meta.grown(|meta| meta.add_slots(u32::MAX - 2)).unwrap();
        assert!(matches!(full.grown(HashMeta::add_bucket), Err(Error::LimitReached(_))));
        assert!(matches!(full.grown(|meta| meta.add_slots(1)), Err(Error::LimitReached(_))));
    }
}
