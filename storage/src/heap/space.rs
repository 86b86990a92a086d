//! A heap's free-space map and its counts of rows and garbage, and the growth of its file.
//!
//! The map and the counts are only estimates. They live in memory, and are saved in the metapage by
//! vacuum and when the database closes. So a crash loses their latest changes, which the next
//! vacuum makes good. The set of empty pages is never saved: the first scan or vacuum finds it again.

use std::ops::Range;

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::edit::HeapEdit;
use super::meta::{GROUPS, HeapMeta, read_next_id};
use super::obsolete_pages::ObsoletePages;
use super::page::HeapPage;
use super::page_runs::PageRuns;
use super::row_set::RowSet;
use super::write::WritableHeapPage;
use super::{Heap, HeapWriter};
use crate::buffer::{Latched, PageWrite, Session};
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{Lsn, PageNumber};
use crate::rank;
use crate::txn::{Txn, TxnOutcome, Xid};

/// The file grows by a sixteenth of its size at a time, but by no more than this many pages, since
/// an insert waits for that.
const MAX_EXTENSION_PAGES: u64 = 16;
/// A connection adds its counts to the heap's once it has this many changes, so that it seldom
/// takes the shared lock.
const REPORT_BATCH_SIZE: u64 = 32;

/// Counts of the changes to a heap, from which its live rows and its garbage are estimated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HeapCounters {
    /// The number of root versions inserted. Heap-only versions do not count.
    pub inserted: u64,
    pub deleted: u64,
    pub updates: u64,
    pub heap_only_updates: u64,
}

impl HeapCounters {
    fn add(&mut self, other: Self) {
        self.inserted = self.inserted.saturating_add(other.inserted);
        self.deleted = self.deleted.saturating_add(other.deleted);
        self.updates = self.updates.saturating_add(other.updates);
        self.heap_only_updates = self.heap_only_updates.saturating_add(other.heap_only_updates);
    }
}

/// How much a heap needs vacuum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    None,
    /// Garbage has reached the threshold that [`Heap::urgency`] describes, or a crash has made its
    /// count unreliable.
    Due,
    /// Garbage has reached twice that threshold.
    Overdue,
}

/// A heap's estimates, as they are kept in memory.
pub(super) struct HeapEstimates {
    /// The free-space map: the numbers of the pages that probably have room for an insert.
    pub pages_with_room: RowSet,
    /// Pages that are sure to have no slots (rule 7 in `heap`).
    empty_pages: PageRuns,
    pub obsolete_pages: ObsoletePages,
    /// The number of pages, counting the metapage.
    pages: u32,
    /// The most pages of one index that every vacuum must read, however few rows there are.
    pub index_pages: u64,
    /// The heap's counters. Vacuum reduces `inserted` and `deleted` by what it removes, so they
    /// describe what the heap holds.
    pub tally: HeapCounters,
    /// The LSN at which vacuum last counted the rows, or at which the heap was created.
    pub counted_at: Lsn,
    /// No vacuum is due until the horizon reaches this id. The last one had to leave much garbage,
    /// which earlier ids had deleted and some snapshot could still see.
    pub awaits_horizon: Xid,
}

impl HeapEstimates {
    /// Loads the estimates from the metapage. Every page of a group that had room is assumed to
    /// have room.
    pub(super) fn saved_in(meta: &HeapMeta, pages_in_file: u64) -> Self {
        let mut pages_with_room = RowSet::default();
        let width = u64::from(meta.pages_per_group.get());
        let end = pages_in_file.min(meta.pages.get().into());
        for group in 0..u64::from(GROUPS).min(end.div_ceil(width.max(1))) {
            if meta.groups_with_room[group as usize / 8] >> (group % 8) & 1 != 0 {
                ((group * width).max(1)..end.min((group + 1) * width))
                    .for_each(|page| pages_with_room.insert(page));
            }
        }
        let tally = HeapCounters {
            inserted: meta.live.get().saturating_add(meta.garbage.get()),
            deleted: meta.garbage.get(),
            updates: meta.updates.get(),
            heap_only_updates: meta.heap_only_updates.get(),
        };
        Self {
            pages_with_room,
            empty_pages: PageRuns::default(),
            obsolete_pages: ObsoletePages::default(),
            pages: meta.pages.get(),
            index_pages: 0,
            tally,
            counted_at: Lsn(meta.counted_at.get()),
            awaits_horizon: Xid::NONE,
        }
    }

    fn live(&self) -> u64 {
        self.tally.inserted.saturating_sub(self.tally.deleted)
    }

    /// Takes a page out of the free-space map, for an insert.
    fn take_page_with_room(&mut self) -> Option<PageNumber> {
        let page = self.pages_with_room.next()? as u32;
        // If the insert then fails, the next vacuum must visit the page to put it back.
        self.empty_pages.remove(page);
        Some(PageNumber(page))
    }

    /// Returns `meta` with its estimates replaced by these.
    fn save_in(&self, mut meta: HeapMeta) -> HeapMeta {
        let width = meta.pages.get().div_ceil(GROUPS);
        meta.groups_with_room.fill(0);
        let mut group = 0;
        while let Some(page) = self.pages_with_room.starting_at(group * u64::from(width)).next() {
            group = page / u64::from(width);
            if let Some(byte) = meta.groups_with_room.get_mut(group as usize / 8) {
                *byte |= 1 << (group % 8);
            }
            group += 1;
        }
        HeapMeta {
            live: self.live().into(),
            garbage: self.tally.deleted.into(),
            updates: self.tally.updates.into(),
            heap_only_updates: self.tally.heap_only_updates.into(),
            counted_at: self.counted_at.0.into(),
            pages_per_group: width.into(),
            ..meta
        }
    }
}

impl Heap {
    /// Returns the heap's counters, which lack what connections have not yet reported.
    pub fn tally(&self) -> HeapCounters {
        self.space.lock().tally
    }

    /// Returns how much the heap needs vacuum.
    ///
    /// A pass is due once the garbage is `least` versions, plus a fifth of the live rows or half of
    /// the pages that the pass would read, whichever is more. So its cost for each version that it
    /// removes does not grow with the heap. A version may add a whole page, so a threshold of all
    /// the pages might never be reached.
    pub fn urgency(&self, least: u64, horizon: Xid, last_crash: Lsn) -> Urgency {
        let space = self.space.lock();
        // The metapage and the first page are read by the smallest pass.
        let pages = space.pages.saturating_sub(space.empty_pages.len() + 2);
        let cost = (space.live() / 5).max(u64::from(pages).midpoint(space.index_pages));
        match space.tally.deleted / (least + cost) {
            _ if horizon < space.awaits_horizon => Urgency::None,
            0 if space.counted_at >= last_crash => Urgency::None,
            0 | 1 => Urgency::Due,
            _ => Urgency::Overdue,
        }
    }

    /// Writes the estimates to the metapage. Logs nothing if they have not changed.
    pub fn save_estimates(&self, session: &Session) -> Result<()> {
        let (mut metapage, old) = self.metapage::<PageWrite<'_>>(session)?;
        let new = self.space.lock().save_in(old);
        if new == old {
            return Ok(());
        }
        let edit = HeapEdit::WriteMeta { meta: &new, next_id: read_next_id(&metapage)? };
        session.change().edit(&mut metapage, &edit).apply_and_log()
    }

    /// Adds the page to the free-space map if at least an eighth of the space that inserts may
    /// fill is free.
    pub(super) fn note_free_space(&self, page: &WritableHeapPage<'_>) {
        let is_roomy =
            page.0.free_bytes() >= self.reserved_bytes + (self.page_size - self.reserved_bytes) / 8;
        if is_roomy {
            self.space.lock().pages_with_room.insert(page.id_of(0).page().0.into());
        }
    }

    /// If the latched page is empty, notes that, and returns the run of pages around it that are
    /// known to be empty too.
    pub(super) fn note_if_empty<'a>(
        &self,
        page: &HeapPage<impl Latched<'a>>,
    ) -> Option<Range<u32>> {
        let number = (page.slot_count() == 0).then(|| page.id_of(0).page().0)?;
        let mut space = self.space.lock();
        space.pages_with_room.insert(number.into());
        Some(space.empty_pages.insert(number))
    }

    /// Adds an empty page to the heap, and returns it latched. One record both formats the page and
    /// counts it in the metapage, so a crash cannot leave a counted page unformatted.
    fn extend<'a>(&self, session: &'a Session) -> Result<WritableHeapPage<'a>> {
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>(session)?;
        let number = meta.pages.get();
        let files = &session.pool.files;
        let pages = number.checked_add(1).filter(|&pages| pages < u32::MAX).ok_or_else(|| {
            Error::LimitReached(
                Details::new(format!("a table has at most {} pages", u32::MAX - 1))
                    .with_limit(u32::MAX - 1),
            )
        })?;
        let in_file = files.page_count(self.file)?.unwrap_or(0);
        if in_file < number.into() {
            let detail = format!("it counts {number} pages, and the file has {in_file}");
            return Err(metapage.id().damage(Rule::PageExists, detail).into());
        }
        if in_file < pages.into() {
            files.reserve(self.file, in_file + (in_file / 16).clamp(1, MAX_EXTENSION_PAGES))?;
        }
        mark!("heap extended");
        let id = self.file.page(PageNumber(number));
        let mut page = session.latch_for_overwrite(id, rank::HEAP_PAGE.at(number))?;
        let grow = HeapEdit::SetPages(pages);
        let format = HeapEdit::Format;
        session.change().edit(&mut metapage, &grow).edit(&mut page, &format).apply_and_log()?;
        HeapPage::of(page)
    }
}

impl HeapWriter {
    /// Returns a latched page that has room for `data`, and the slot to use. Tries the connection's
    /// target page, then the pages in the free-space map, and then extends the heap.
    #[inline]
    pub(super) fn page_with_room<'a>(
        &mut self,
        session: &'a Session,
        txn: &Txn,
        data: &[u8],
    ) -> Result<(WritableHeapPage<'a>, u16)> {
        let heap = &*self.heap;
        assert!(data.len() <= heap.max_data_bytes(), "the caller moves large values out of line");
        loop {
            let offered = || heap.space.lock().take_page_with_room();
            let mut page = match self.target.take().or_else(offered) {
                Some(number) => heap.latch(session, number)?,
                None => heap.extend(session)?,
            };
            if page.slot_count() == 0 {
                let number = page.id_of(0).page().0;
                let mut space = heap.space.lock();
                space.empty_pages.remove(number);
                space.pages = space.pages.max(number + 1);
            }
            if let Some(slot) =
                heap.make_room(session, txn, &mut page, data, heap.reserved_bytes)?
            {
                let number = page.id_of(slot).page();
                if heap.has_obsolete_pages.load(Relaxed) {
                    heap.space.lock().obsolete_pages.remove(number.0);
                }
                self.target = Some(number);
                return Ok((page, slot));
            }
        }
    }

    /// Accounts for the changes of a transaction that has ended. If it aborted, what it inserted is
    /// garbage, and what it deleted is not.
    pub fn end_transaction(&mut self, outcome: TxnOutcome) {
        if !self.claimed.is_empty() {
            self.claimed = RowSet::default();
        }
        let done = std::mem::take(&mut self.current);
        let undone = HeapCounters {
            inserted: done.inserted,
            deleted: done.inserted,
            ..HeapCounters::default()
        };
        self.unreported.add(if outcome == TxnOutcome::Committed { done } else { undone });
        let HeapCounters { inserted, deleted, updates, .. } = self.unreported;
        if inserted + deleted + updates >= REPORT_BATCH_SIZE {
            self.report();
        }
    }

    /// Adds the counts of this connection's ended transactions to the heap's.
    pub fn report(&mut self) {
        if self.unreported != HeapCounters::default() {
            self.heap.space.lock().tally.add(std::mem::take(&mut self.unreported));
        }
    }
}

impl Drop for HeapWriter {
    fn drop(&mut self) {
        self.report();
        if let Some(target) = self.target {
            self.heap.space.lock().pages_with_room.insert(target.0.into());
        }
    }
}
