//! The heap's two passes in a vacuum. `sweep` prunes the pages and collects the dead slots. The
//! caller then removes the index entries that point to them, and `finish_sweep` frees the slots.

use latchwork_facade::mark;

use super::edit::{Fix, HeapEdit, SlotFix};
use super::page::SlotState;
use super::prune::Freezing;
use super::row_set::RowSet;
use super::write::WritableHeapPage;
use super::{Heap, RowId};
use crate::buffer::Session;
use crate::error::Result;
use crate::page::PageNumber;
use crate::txn::{Registry, Xid};

/// What the first pass has found.
#[derive(Default)]
pub struct Sweep {
    /// The row ids of the dead slots.
    pub dead: RowSet,
    /// The newest id that may have deleted one of those rows.
    pub through: Xid,
    /// For the caller to set: the most pages of one index that every vacuum must read, however few
    /// rows there are.
    pub index_pages: u64,
    live: u64,
    /// The number of versions that are deleted, but that some snapshot may still see.
    lingering: u64,
    /// The heap's counters when the sweep began, so that changes made during it can be told apart.
    tally: super::HeapCounters,
}

impl Heap {
    /// Prunes every page that is not known to be empty, and returns the dead slots.
    ///
    /// If `freezes` is set, no page mentions an id before `horizon` afterwards. `between_pages` is
    /// called with no latch held, and can stop the sweep by returning an error.
    pub fn sweep(
        &self,
        session: &Session,
        registry: &Registry,
        (horizon, freezes): (Xid, bool),
        between_pages: &dyn Fn() -> Result<()>,
    ) -> Result<Sweep> {
        let mut sweep = Sweep { tally: self.tally(), ..Sweep::default() };
        let mut pages = self.pages(session)?;
        let freezing = if freezes { Freezing::Always } else { Freezing::IfChanged };
        while let Some(number) = pages.next() {
            between_pages()?;
            session.read_ahead(self.file.page(PageNumber(number)), pages.end - number);
            let mut page: WritableHeapPage<'_> = self.latch(session, PageNumber(number))?;
            self.prune(session, registry, &mut page, horizon, freezing)?;
            for slot in 0..page.slot_count() {
                match page.slot(slot)? {
                    SlotState::Dead => {
                        sweep.dead.insert(page.id_of(slot).0);
                        sweep.through = sweep.through.max(page.pruned_through());
                    }
                    SlotState::Version(version) if version.deleter.is_none() => sweep.live += 1,
                    SlotState::Version(_) => sweep.lingering += 1,
                    SlotState::Unused | SlotState::Redirect(_) => {}
                }
            }
            match self.note_if_empty(&page) {
                Some(empty) => pages.start = empty.end,
                None => self.note_free_space(&page),
            }
        }
        Ok(sweep)
    }

    /// Frees the dead slots that `sweep` found, and corrects and saves the heap's estimates. The
    /// caller must first remove every index entry that points to one of those slots (rule 5 in
    /// `heap`).
    pub fn finish_sweep(
        &self,
        session: &Session,
        registry: &Registry,
        sweep: Sweep,
        between_pages: &dyn Fn() -> Result<()>,
    ) -> Result<()> {
        let mut dead = sweep.dead.map(RowId).peekable();
        while let Some(number) = dead.peek().map(|row| row.page()) {
            between_pages()?;
            let in_page = std::iter::from_fn(|| dead.next_if(|row| row.page() == number));
            let fixes = &Vec::from_iter(in_page.map(|row| SlotFix::new(row.slot(), Fix::Free)));
            let mut page: WritableHeapPage<'_> = self.latch(session, number)?;
            let oldest_deleter = Xid(page.header().oldest_deleter.get());
            mark!("dead slot freed");
            page.apply(session, HeapEdit::Prune { through: Xid::NONE, oldest_deleter, fixes })?;
            if self.note_if_empty(&page).is_none() {
                self.note_free_space(&page);
            }
        }
        // If old snapshots kept much garbage alive, put the next vacuum off until they are gone.
        let awaited = if sweep.lingering > sweep.live / 10 { registry.next() } else { Xid::NONE };
        let now = session.pool.log.end();
        let mut space = self.space.lock();
        let tally = &mut space.tally;
        // Each counter becomes what the sweep counted, plus what writers have reported since it
        // began.
        tally.inserted = sweep.live + sweep.lingering + (tally.inserted - sweep.tally.inserted);
        tally.deleted = sweep.lingering + (tally.deleted - sweep.tally.deleted);
        space.index_pages = sweep.index_pages;
        space.counted_at = now;
        space.awaits_horizon = awaited;
        drop(space);
        between_pages()?;
        self.save_estimates(session)
    }
}
