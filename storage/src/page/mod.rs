//! Checksummed slotted pages: the layout that the heap and both indexes share.
//!
//! ```text
//! | header | fixed area | slots ->      gap      <- items |
//! ```
//!
//! - The *header* has the checksum, the page's LSN, its kind and the bounds of the other parts.
//! - The *fixed area* holds whatever structure the page's kind defines, such as its links.
//! - An *item* is a string of bytes, such as a row version. Items grow down from the page's end.
//! - A *slot* holds an item's offset and length, and a 32-bit *head*. In an index the head is the
//!   start of the sort key, so that a search reads only the slot array.
//! - The *gap* is the free space between the slots and the items.
//! - A *hole* in a page is the space that a removed item leaves among the others. Holes are merged
//!   into the gap only when the gap is too small for a new item.
//!
//! # Rules
//!
//! 1. The gap is always zeros. So a full-page image can leave it out, and a page that redo rebuilds
//!    equals the original byte for byte.
//! 2. The checksum covers the page's file and number as well as its bytes, so a page that is
//!    written to the wrong place is detected. It is set only in the copy that is written to disk,
//!    and is zero in memory.
//! 3. Bytes from the disk or the log pass `validate` before any other method sees them. The other
//!    methods rely on that to stay within the page.

mod describe;
mod ids;
mod slots;
#[cfg(test)]
mod tests;

use latchwork_facade::memory::{Block, BlockPrefetcher};
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::damage::{Damage, Rule};
pub use describe::PageDescription;
pub use describe::describe_bytes;
pub use ids::{CycleDetector, FileId, Lsn, PageId, PageNumber};
pub use slots::{SEARCH_RADIUS, SLOT_BYTES, Slot, count_below, slot_byte_range};

pub const PAGE_SIZES: [usize; 6] = [1024, 2048, 4096, 8192, 16384, 32768];
pub const HEADER_BYTES: usize = size_of::<PageHeader>();

/// A structure that can be viewed in place on a page: any bytes are a valid value of it, at any
/// alignment.
pub trait OnPage: FromBytes + IntoBytes + KnownLayout + Immutable + Unaligned {}
impl<T: FromBytes + IntoBytes + KnownLayout + Immutable + Unaligned + ?Sized> OnPage for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum PageKind {
    HashMeta = 1,
    HashBucket = 2,
    HashOverflow = 3,
    HashBitmap = 4,
    TreeMeta = 5,
    TreeNode = 6,
    HeapMeta = 7,
    HeapPage = 8,
}

#[derive(FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
struct PageHeader {
    checksum: U32,
    /// The end of the last log record that changed the page.
    lsn: U64,
    kind: u8,
    reserved: [u8; 3],
    fixed_bytes: U16,
    slot_count: U16,
    /// The offset at which the gap ends and the items begin.
    items_start: U16,
    /// The total size of the holes among the items. `close_holes` returns it to the gap.
    hole_bytes: U16,
}

const _: () = assert!(HEADER_BYTES == 24);
const AFTER_CHECKSUM: usize = std::mem::offset_of!(PageHeader, lsn);
const AFTER_LSN: usize = std::mem::offset_of!(PageHeader, kind);

/// Computes a page's checksum, over its id and all of its bytes after the checksum field.
pub fn checksum(id: PageId, page: &[u8]) -> u32 {
    let address = crc32c::crc32c(&id.to_bits().to_le_bytes());
    crc32c::crc32c_append(address, &page[AFTER_CHECKSUM..])
}

/// Returns the LSN of a page, from the bytes that are in its file.
pub(crate) fn lsn_of(page: &[u8]) -> Lsn {
    PageHeader::ref_from_prefix(page).map_or(Lsn(0), |(header, _)| Lsn(header.lsn.get()))
}

/// A full-page image, as the log stores it: the parts of a page before and after its gap.
#[derive(Clone, Copy)]
pub struct PageImage<'a> {
    pub front: &'a [u8],
    pub back: &'a [u8],
}

/// The bytes of one page, in memory.
pub struct Page(Block);

impl Page {
    /// Returns a page of zeros. It must be formatted, restored or loaded before it is used.
    pub fn blank(size: usize) -> Self {
        Self(Block::zeroed(size))
    }

    /// Allocates `count` blank pages in one region, and a prefetcher for that region. A page takes
    /// physical memory only once it is used.
    pub fn many(
        count: usize,
        size: usize,
    ) -> std::io::Result<(BlockPrefetcher, impl Iterator<Item = Self>)> {
        let (prefetcher, blocks) = Block::many(count, size)?;
        Ok((prefetcher, blocks.map(Self)))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    #[inline]
    fn header(&self) -> &PageHeader {
        PageHeader::ref_from_prefix(&self.0).expect("a page is larger than its header").0
    }

    #[inline]
    fn header_mut(&mut self) -> &mut PageHeader {
        PageHeader::mut_from_prefix(&mut self.0).expect("a page is larger than its header").0
    }

    /// Makes it a valid, empty page of no kind.
    pub fn clear(&mut self) {
        let size = self.size();
        self.0.fill(0);
        self.header_mut().items_start.set(size as u16);
    }

    /// Empties the page, leaving a fixed area of zeros.
    pub fn format(&mut self, kind: PageKind, fixed_bytes: usize) {
        self.clear();
        self.header_mut().kind = kind as u8;
        self.header_mut().fixed_bytes.set(fixed_bytes as u16);
    }

    /// Empties the page, and stores `fixed` as its fixed area.
    pub fn format_with<T: OnPage + Clone>(&mut self, kind: PageKind, fixed: &T) -> Option<()> {
        self.format(kind, size_of::<T>());
        self.fixed_mut::<T>()?.clone_from(fixed);
        Some(())
    }

    pub fn lsn(&self) -> Lsn {
        Lsn(self.header().lsn.get())
    }

    pub fn set_lsn(&mut self, lsn: Lsn) {
        self.header_mut().lsn.set(lsn.0);
    }

    #[inline]
    pub fn is(&self, kind: PageKind) -> bool {
        self.header().kind == kind as u8
    }

    #[inline]
    fn fixed_end(&self) -> usize {
        HEADER_BYTES + usize::from(self.header().fixed_bytes)
    }

    /// Views the fixed area as a `T`. Returns `None` if its size does not fit that type.
    #[inline]
    pub fn fixed<T: OnPage + ?Sized>(&self) -> Option<&T> {
        T::ref_from_bytes(&self.0[HEADER_BYTES..self.fixed_end()]).ok()
    }

    #[inline]
    pub fn fixed_mut<T: OnPage + ?Sized>(&mut self) -> Option<&mut T> {
        let end = self.fixed_end();
        T::mut_from_bytes(&mut self.0[HEADER_BYTES..end]).ok()
    }

    /// Returns a CRC of the page without its checksum and LSN. With consistency checking, each log
    /// record carries this, and redo compares its own result with it.
    pub fn digest(&self) -> u32 {
        crc32c::crc32c(&self.0[AFTER_LSN..])
    }

    /// Returns a copy of the page with its checksum set, ready to be written to its file.
    pub fn sealed(&self, id: PageId) -> Box<[u8]> {
        [&checksum(id, &self.0).to_le_bytes(), &self.0[AFTER_CHECKSUM..]].concat().into()
    }

    /// Reads the page, and verifies its checksum and its layout.
    ///
    /// `read` fills the buffer from the page's file, and returns how many bytes it read. After an
    /// error the page's contents must not be used.
    pub fn load<E: From<Damage>>(
        &mut self,
        id: PageId,
        read: impl FnOnce(&mut [u8]) -> Result<usize, E>,
    ) -> Result<(), E> {
        if read(&mut self.0)? < self.size() {
            return Err(id.damage(Rule::PageExists, "the file ends before this page does").into());
        }
        let stored = self.header().checksum.get();
        let computed = checksum(id, &self.0);
        if stored != computed {
            return Err(match self.0.iter().all(|&byte| byte == 0) {
                true => id.damage(Rule::PageExists, "the page is all zeros"),
                false => id.damage(Rule::Checksum, format!("{computed:08x} is not {stored:08x}")),
            }
            .into());
        }
        self.header_mut().checksum.set(0);
        Ok(self.validate(id)?)
    }

    pub fn image(&self) -> PageImage<'_> {
        let gap_start = self.slots_end();
        PageImage { front: &self.0[..gap_start], back: &self.0[self.items_start()..] }
    }

    /// Replaces the page with a full-page image from the log, and verifies its layout.
    pub fn restore(
        &mut self,
        id: PageId,
        PageImage { front, back }: PageImage<'_>,
    ) -> Result<(), Damage> {
        let Some(gap) = self.size().checked_sub(front.len() + back.len()) else {
            return Err(id.damage(Rule::PageLayout, "its image is larger than a page"));
        };
        self.0[..front.len()].copy_from_slice(front);
        self.0[front.len()..][..gap].fill(0);
        self.0[front.len() + gap..].copy_from_slice(back);
        self.validate(id)
    }

    fn validate(&self, id: PageId) -> Result<(), Damage> {
        self.layout_fault().map_or(Ok(()), |fault| Err(id.damage(Rule::PageLayout, fault)))
    }
}
