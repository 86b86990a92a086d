//! Row versions, in pages of slots. Page 0 is the metapage.
//!
//! A version names the transaction that *created* it and any that *deleted* it. An update deletes
//! one version and creates another. If the new one is *heap-only*, it is in the same page, the old
//! one links to it, and no index has an entry for it. Indexes know only the *root* of such a chain.
//!
//! 1. An operation holds one page of a heap at a time, and never waits for a transaction under it.
//! 2. The first to delete a version wins. A rival waits for it to end, and fails if it committed.
//! 3. A version keeps its slot while any snapshot can see it.
//! 4. Pruning judges each version once, and changes a page in one record. So a link always leads to
//!    a version. It leaves a root as a *redirect* to what is left of its chain, or as *dead*.
//! 5. Only vacuum frees a dead slot, once the indexes have no entries for it.
//! 6. A page remembers the newest id whose work pruning has made permanent. A standby's snapshot
//!    that is not newer than that cannot read the page.

mod check;
mod describe;
mod edit;
mod large;
mod meta;
mod page;
mod prune;
mod read;
mod row_set;
mod space;
mod vacuum;
mod write;

use latchwork_facade::sync::{Mutex, unmodelled::Arc};

use crate::buffer::{Latched, PageRead, Session};
use crate::error::Result;
use crate::page::{FileId, PageId, PageNumber};
use crate::rank;
pub use check::HeapSurvey;
pub use describe::{describe_page, describe_row};
pub use edit::{HEAP_EDIT, HeapEdit};
use meta::{HeapMeta, METAPAGE};
use page::HeapPage;
pub use read::{KeyHolder, RowLocation};
pub use row_set::RowSet;
use space::Space;
pub use space::{HeapCounters, Urgency};
pub use write::Replaced;

/// A slot in a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId(pub u64);

impl RowId {
    const SLOT_BITS: u32 = 12;

    fn new(page: PageNumber, slot: u16) -> Self {
        Self(u64::from(page.0) << Self::SLOT_BITS | u64::from(slot))
    }

    /// A number that is too large, from a damaged index, gives a page that no heap has.
    pub fn page(self) -> PageNumber {
        PageNumber((self.0 >> Self::SLOT_BITS).try_into().unwrap_or(u32::MAX))
    }

    pub fn slot(self) -> u16 {
        self.0 as u16 % (1 << Self::SLOT_BITS)
    }
}

/// What a heap is for.
#[derive(Clone, Copy, Debug)]
pub struct HeapOptions {
    /// Indexes may point into it.
    pub is_indexed: bool,
    /// Writers prune it too, and not only vacuum.
    pub writers_prune: bool,
}

/// What a heap's connections share. A writable file has only one.
pub struct Heap {
    pub file: FileId,
    purpose: HeapOptions,
    page_size: usize,
    /// What inserts leave free in a page, for updates.
    reserved_bytes: usize,
    space: Mutex<Space>,
}

impl Heap {
    pub fn create(session: &Session, file: FileId, fillfactor: u8) -> Result<()> {
        let meta = HeapMeta::new(fillfactor, session.pool.log.end());
        let mut metapage = session.overwrite(file.page(METAPAGE), rank::HEAP_METAPAGE)?;
        session.change().edit(&mut metapage, &HeapEdit::WriteMeta(&meta)).commit()
    }

    pub fn open(session: &Session, file: FileId, purpose: HeapOptions) -> Result<Self> {
        let meta =
            HeapMeta::read(&PageRead::latch(session, file.page(METAPAGE), rank::HEAP_METAPAGE)?)?;
        let page_size = session.pool.config.page_size;
        let pages_in_file = session.pool.files.page_count(file)?.unwrap_or(0);
        Ok(Self {
            file,
            purpose,
            page_size,
            reserved_bytes: page_size * usize::from(100 - meta.fillfactor) / 100,
            space: Mutex::new(Space::saved_in(&meta, pages_in_file)).labelled(rank::HEAP_SPACE),
        })
    }

    /// The most that a version's data may take: four fit a page.
    #[inline]
    pub fn max_data_bytes(&self) -> usize {
        page::capacity(self.page_size) / 4 - page::VERSION_OVERHEAD
    }

    pub fn page_of(&self, row: RowId) -> PageId {
        self.file.page(row.page())
    }

    /// The numbers of the pages that hold versions.
    pub fn pages(&self, session: &Session) -> Result<std::ops::Range<u32>> {
        Ok(METAPAGE.0 + 1..self.metapage::<PageRead<'_>>(session)?.1.pages.get())
    }

    fn metapage<'a, Guard: Latched<'a>>(&self, session: &'a Session) -> Result<(Guard, HeapMeta)> {
        let page = Guard::latch(session, self.file.page(METAPAGE), rank::HEAP_METAPAGE)?;
        HeapMeta::read(&page).map(|meta| (page, meta))
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    fn latch<'a, Guard: Latched<'a>>(
        &self,
        session: &'a Session,
        number: PageNumber,
    ) -> Result<HeapPage<Guard>> {
        HeapPage::of(Guard::latch(session, self.file.page(number), rank::HEAP_PAGE.at(number.0))?)
    }
}

/// One connection's use of a heap.
pub struct HeapWriter {
    pub heap: Arc<Heap>,
    /// Where inserts go. It is out of the free-space map, so that writers keep apart.
    target: Option<PageNumber>,
    /// By the transaction in progress.
    pub current: HeapCounters,
    /// By those that have ended, and not yet added to the heap's.
    unreported: HeapCounters,
}

impl HeapWriter {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self {
            heap,
            target: None,
            current: HeapCounters::default(),
            unreported: HeapCounters::default(),
        }
    }
}
