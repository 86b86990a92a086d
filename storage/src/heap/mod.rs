//! The heap: a file of row versions (tuples), in slotted pages. Page 0 is the metapage. To the
//! heap, a version's data is just bytes.
//!
//! # Words
//!
//! - A version names the transaction that *created* it, and the one that *deleted* it, if any. An
//!   update deletes one version and creates another.
//! - If an update changes nothing in any index and the page has room, the new version is
//!   *heap-only*: it is in the same page, the old version links to it, and no index has an entry
//!   for it.
//! - Versions that are linked in this way form a *chain*. Its first slot is the *root*, and indexes
//!   identify the row by that slot alone.
//! - *Pruning* removes from one page the versions that no snapshot can see. It decides by the
//!   *horizon*, an id such that all earlier ones have ended in every snapshot.
//! - A row is *obsolete* to a transaction if neither it nor any later one can see a version of the
//!   row. It is *dead* once that is so for the oldest snapshot too.
//! - A transaction can *claim* a version, which keeps other writers away as deleting it would, and
//!   changes nothing for readers. The claim lapses when the transaction ends.
//! - *Freezing* erases the creator's id from a version whose creation every snapshot sees.
//!
//! # Rules
//!
//! 1. An operation latches one page of versions at a time, and never waits for a transaction while
//!    it holds the latch. The lock order is the metapage, a page of versions, the heap's estimates,
//!    and then the transaction registry.
//! 2. The first transaction to delete a version wins. A second waits for the first to end, and
//!    fails with a conflict if it committed. A deleter also waits for a claim to lapse.
//! 3. A version keeps its slot for as long as any snapshot can see it.
//! 4. Pruning decides the fate of each version once, although transactions may end while it works,
//!    and makes all its changes to a page in one log record. So a link always leads to a version.
//!    If it removes a root's version, the root becomes a *redirect* to the rest of the chain, or
//!    *dead* if nothing is left.
//! 5. Only vacuum frees a dead slot, once the indexes have no entries for it. Otherwise an old
//!    entry would lead to whichever row took the slot next.
//! 6. A page records the newest id whose work pruning has made permanent, by removing what it
//!    deleted or freezing what it created. On a standby, a snapshot that is not newer than that id
//!    fails when it reads the page.
//! 7. Scans and vacuum skip the pages that are known to be empty. A page joins that set under its
//!    latch, and an insert takes it out under the latch too, before it adds a version. Scans also skip
//!    the pages whose rows are all obsolete: see `obsolete_pages`.
//!
//! # Example
//!
//! A row's life, with the index pointing at slot 0 until vacuum removes the entry:
//!
//! ```text
//!                           slot 0                      slot 1
//! id 5 inserts              created 5                   unused
//! id 8 updates, heap-only   created 5, deleted 8, -> 1  created 8
//! pruned, horizon past 8    redirect -> 1               created 8
//! id 9 deletes              redirect -> 1               created 8, deleted 9
//! pruned, horizon past 9    dead                        unused
//! vacuum                    unused                      unused
//! ```
//!
//! # After a crash
//!
//! Nothing is undone. The transactions that were running count as aborted, so their versions are
//! invisible and their deletions are ignored, until pruning clears both away. Dead slots stay until
//! the next vacuum. The estimates of free space and garbage may be out of date: see `space`.

mod check;
mod claim;
mod describe;
mod edit;
mod ids;
mod large;
mod live;
mod meta;
mod obsolete_pages;
mod page;
mod page_runs;
mod prune;
mod read;
mod row_set;
mod salvage;
mod space;
mod vacuum;
mod write;

use std::ops::Range;

use latchwork_facade::sync::{AtomicBool, Label, Mutex, unmodelled::Arc};

use crate::buffer::{Latched, PageRead, Session};
use crate::error::Result;
use crate::page::{FileId, PageId, PageNumber};
use crate::rank;
pub use check::HeapSurvey;
pub use describe::{describe_page, describe_row};
pub use edit::{HEAP_EDIT, HeapEdit};
use live::LiveRows;
use meta::{HeapMeta, METAPAGE};
use page::HeapPage;
pub use read::{Fetched, KeyHolder, RowLocation};
pub use row_set::RowSet;
pub use salvage::{LoneVersion, counted_pages, format_metapage, lone_versions, proven_commits};
use space::HeapEstimates;
pub use space::{HeapCounters, Urgency};
pub use write::{OwnVersion, Replaced};

/// The address of a slot: its page number, followed by 12 bits of slot number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId(pub u64);

impl RowId {
    const SLOT_BITS: u32 = 12;

    fn new(page: PageNumber, slot: u16) -> Self {
        Self(u64::from(page.0) << Self::SLOT_BITS | u64::from(slot))
    }

    /// Returns the lowest id in a page.
    pub fn first_in(page: PageNumber) -> Self {
        Self::new(page, 0)
    }

    /// Returns the page number. A damaged index may supply an id whose page number does not fit in
    /// 32 bits. The result is then a page that no heap has.
    pub fn page(self) -> PageNumber {
        PageNumber((self.0 >> Self::SLOT_BITS).try_into().unwrap_or(u32::MAX))
    }

    pub fn slot(self) -> u16 {
        self.0 as u16 % (1 << Self::SLOT_BITS)
    }
}

/// Settings that depend on what the heap is used for.
#[derive(Clone, Copy, Debug)]
pub struct HeapOptions {
    /// Whether indexes may point into the heap. If not, pruning frees a root at once, and does not
    /// leave it dead.
    pub is_indexed: bool,
    /// Whether a writer that needs room may prune a page. If not, only vacuum prunes.
    pub writers_prune: bool,
}

/// An open heap, which all connections share. A writable file must have only one.
pub struct Heap {
    pub file: FileId,
    options: HeapOptions,
    page_size: usize,
    /// The bytes that inserts leave free in each page for later updates, as set by the fillfactor.
    reserved_bytes: usize,
    space: Mutex<HeapEstimates>,
    /// The ids that are reserved and not yet given out. It is `None` until one is first needed.
    unused_ids: Mutex<Option<Range<u64>>>,
    live_rows: LiveRows,
    /// Spares inserts the lock of `space` until a page has been found obsolete. Relaxed ordering is
    /// enough, since that page's latch orders an insert into it after the store.
    has_obsolete_pages: AtomicBool,
}

impl Heap {
    /// Writes the metapage of an empty heap. `fillfactor` is the percentage of each page that
    /// inserts may fill.
    pub fn create(session: &Session, file: FileId, fillfactor: u8) -> Result<()> {
        let meta = HeapMeta::new(fillfactor, session.pool.log.end());
        let mut metapage = session.latch_for_overwrite(file.page(METAPAGE), rank::HEAP_METAPAGE)?;
        session
            .change()
            .edit(&mut metapage, &HeapEdit::WriteMeta { meta: &meta, next_id: 0 })
            .apply_and_log()
    }

    pub fn open(session: &Session, file: FileId, options: HeapOptions) -> Result<Self> {
        let meta =
            HeapMeta::read(&PageRead::latch(session, file.page(METAPAGE), rank::HEAP_METAPAGE)?)?;
        let page_size = session.pool.config.page_size;
        let pages_in_file = session.pool.files.page_count(file)?.unwrap_or(0);
        Ok(Self {
            file,
            options,
            page_size,
            reserved_bytes: page_size * usize::from(100 - meta.fillfactor) / 100,
            space: Mutex::new(HeapEstimates::saved_in(&meta, pages_in_file))
                .labelled(rank::HEAP_SPACE),
            unused_ids: Mutex::new(None).labelled(rank::GENERATED_IDS),
            live_rows: LiveRows::new(),
            has_obsolete_pages: AtomicBool::new(false).labelled(Label::new("obsolete pages flag")),
        })
    }

    /// Returns the most data that one version may have. Four versions of that size fit in a page.
    #[inline]
    pub fn max_data_bytes(&self) -> usize {
        page::capacity(self.page_size) / 4 - page::VERSION_OVERHEAD
    }

    pub fn page_of(&self, row: RowId) -> PageId {
        self.file.page(row.page())
    }

    /// Returns the numbers of the pages that hold versions, which is all but the metapage.
    pub fn pages(&self, session: &Session) -> Result<Range<u32>> {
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

/// One connection's handle for changing a heap.
pub struct HeapWriter {
    pub heap: Arc<Heap>,
    /// The page that this connection inserts into. It is taken out of the free-space map, so that
    /// writers do not contend for one page.
    target: Option<PageNumber>,
    /// The changes made by the transaction in progress.
    pub current: HeapCounters,
    /// The changes made by transactions that have ended, not yet added to the heap's counters.
    unreported: HeapCounters,
    /// The versions that the transaction in progress has claimed.
    claimed: RowSet,
}

impl HeapWriter {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self {
            heap,
            target: None,
            current: HeapCounters::default(),
            unreported: HeapCounters::default(),
            claimed: RowSet::default(),
        }
    }
}
