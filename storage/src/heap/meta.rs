//! A heap's metapage. Only `pages` and `fillfactor` are exact. The other fields are estimates,
//! which are kept in memory and saved here from time to time: see `space`.
//!
//! Once the heap has generated an id, the page also has one slot, with the first id that is not
//! reserved: see `ids`.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::buffer::Latched;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page, PageKind, PageNumber};

pub(super) const METAPAGE: PageNumber = PageNumber(0);
/// The saved free-space map divides the heap into at most this many groups of consecutive pages.
pub(super) const GROUPS: u32 = 4096;

#[derive(Clone, Copy, PartialEq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct HeapMeta {
    /// The number of pages in use, counting the metapage. All of them have been formatted, so a
    /// page of zeros among them is damage and not an empty page.
    pub pages: U32,
    pub fillfactor: u8,
    pub live: U64,
    /// The number of deleted or aborted rows that await vacuum.
    pub garbage: U64,
    pub updates: U64,
    pub heap_only_updates: U64,
    /// The LSN at which vacuum last counted the rows, or at which the heap was created. If the
    /// database has crashed since, the counts may have missed some changes.
    pub counted_at: U64,
    pub pages_per_group: U32,
    /// The saved free-space map: a bit for each group, set if any of its pages had room.
    pub groups_with_room: [u8; GROUPS as usize / 8],
}

impl std::fmt::Debug for HeapMeta {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { pages, fillfactor, live, garbage, .. } = self;
        write!(f, "{pages} pages, fillfactor {fillfactor}, about {live} live and {garbage} dead")
    }
}

impl HeapMeta {
    pub(super) fn new(fillfactor: u8, now: Lsn) -> Self {
        Self { pages: 1.into(), fillfactor, counted_at: now.0.into(), ..Self::new_zeroed() }
    }

    /// Copies the metadata out of a latched page. Reports damage if it is not a valid metapage.
    pub(super) fn read<'a>(page: &impl Latched<'a>) -> Result<Self> {
        let is_sound = |meta: &&Self| meta.pages > 0 && (10..=100).contains(&meta.fillfactor);
        let meta = page.fixed().filter(|meta| page.is(PageKind::HeapMeta) && is_sound(meta));
        meta.copied().ok_or_else(|| {
            page.id().damage(Rule::PageLayout, "it is not a table's metapage").into()
        })
    }
}

/// Returns the first id that a metapage does not reserve, which is zero if it has never reserved
/// any. Returns `None` if its slots are malformed.
pub(super) fn next_id_in(page: &Page) -> Option<u64> {
    match page.slots() {
        [] => Some(0),
        [slot] => U64::read_from_bytes(page.item(slot)).ok().map(U64::get),
        _ => None,
    }
}

/// Does as `next_id_in` does, and reports malformed slots as damage.
pub(super) fn read_next_id<'a>(page: &impl Latched<'a>) -> Result<u64> {
    next_id_in(page)
        .ok_or_else(|| page.id().damage(Rule::PageLayout, "its next id is malformed").into())
}
