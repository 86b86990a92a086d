//! A thread's handle on a hash index, with insert and lookup. Dead entries are removed in the
//! modules `vacuum` and `cleanup`.

use std::ops::ControlFlow;

use latchwork_facade::mark;
use latchwork_facade::sync::{Ordering::Relaxed, unmodelled::Arc};

use super::HashIndex;
use super::cells::{HashCode, HashEntry};
use super::chain::{ChainCursor, ChainPage, Split, likely_bytes};
use super::count::{AdaptiveCounting, Counter};
use super::design::{HashDesign, HashEvent};
use super::edit::HashEdit;
use super::meta::HashMeta;
use super::overflow::Room;
use crate::buffer::{PageRead, Session};
use crate::error::Result;
use crate::heap::RowId;
use crate::page::{Lsn, PageId};
use crate::txn::Viewpoint;

/// One thread's access to an index, with that thread's buffer pool session and private state.
pub struct HashHandle<D = AdaptiveCounting> {
    pub index: Arc<HashIndex>,
    pub session: Session,
    pub state: HandleState<D>,
    /// The value of `last_record` when `settle` last completed.
    pub settled_at: Lsn,
}

/// The part of a handle that operations change.
pub struct HandleState<D> {
    /// The handle's copy of the metapage, which may be out of date.
    pub meta: HashMeta,
    pub counter: Counter<D>,
    /// Whether the count called for another bucket when this handle last updated it. An insert then
    /// attempts the split.
    pub owes_split: bool,
}

/// A handle, borrowed field by field for the length of one call. Page guards can then borrow the
/// session while the state is still being changed.
pub struct HashOperation<'a, D> {
    pub index: &'a HashIndex,
    pub session: &'a Session,
    pub state: &'a mut HandleState<D>,
}

impl HashHandle {
    pub fn new(index: Arc<HashIndex>) -> Self {
        let design = AdaptiveCounting::new(index.tuning);
        Self::with_design(index, design)
    }
}

impl<D: HashDesign> HashHandle<D> {
    pub fn with_design(index: Arc<HashIndex>, design: D) -> Self {
        index.handles.fetch_add(1, Relaxed);
        let meta = index.meta_at_open.clone();
        let last_count = meta.ntuples.get();
        let counter = Counter { pending: 0, skips_left: 0, last_count, policy: design };
        let state = HandleState { meta, counter, owes_split: false };
        Self { session: Session::new(Arc::clone(&index.pool)), index, state, settled_at: Lsn(0) }
    }

    #[inline]
    pub fn operation(&mut self) -> HashOperation<'_, D> {
        HashOperation { index: &self.index, session: &self.session, state: &mut self.state }
    }

    /// Returns the LSN at the end of the last record that this handle logged.
    pub fn last_record(&self) -> Lsn {
        self.session.last_record()
    }

    pub fn pending_count(&self) -> i32 {
        self.state.counter.pending
    }

    /// Retries a split that is still owed, adds the entry, and splits a bucket if the new count
    /// calls for it. It also finishes any interrupted split of the buckets that it changes.
    pub fn insert(&mut self, code: HashCode, row: RowId) -> Result<()> {
        let mut operation = self.operation();
        operation.split_if_owed()?;
        operation.insert(HashEntry::new(code, row))?;
        // The entry is logged, so this call has succeeded even if the split fails. The split then
        // stays owed: the next insert retries it, and reports the error before adding its own
        // entry.
        let _ = operation.split_if_owed();
        Ok(())
    }

    /// Calls `found` with the row of every entry that has `code`.
    #[inline]
    pub fn lookup(&mut self, code: HashCode, found: &mut impl FnMut(RowId)) -> Result<()> {
        self.lookup_some(code, None, usize::MAX, found).map(drop)
    }

    /// Does as `lookup` does, for at most `limit` rows, and returns whether there are more. It
    /// leaves out those that are known to be obsolete from `viewpoint`.
    #[inline]
    pub fn lookup_some(
        &mut self,
        code: HashCode,
        viewpoint: Option<Viewpoint>,
        mut limit: usize,
        found: &mut impl FnMut(RowId),
    ) -> Result<bool> {
        let mut take = |row| {
            let Some(left) = limit.checked_sub(1) else { return ControlFlow::Break(()) };
            limit = left;
            found(row);
            ControlFlow::Continue(())
        };
        if let Some(viewpoint) = viewpoint
            && let Some(lists) = self.index.shortlists.read()
            && let Some(mut rows) = lists.get(code).and_then(|list| list.rows_for(viewpoint))
        {
            mark!("shortlist used");
            return Ok(rows.try_for_each(take).is_break());
        }
        self.prefetch(code);
        Ok(self.operation().lookup(code, &mut take)?.is_break())
    }

    /// Announces a batch of `changes`, so that the last of them can update the metapage's count for
    /// all. The earlier ones normally just add to the pending count.
    pub fn combine_next_counts(&mut self, changes: usize) {
        // Each update of the count leads to at most one split. Limit the batch to half of a
        // bucket's target load, so that the splits keep up.
        let most = self.state.meta.ffactor.get() as usize / 2;
        self.state.counter.skips_left = changes.min(most).saturating_sub(1);
    }

    /// Prefetches into the CPU cache what an insert or a lookup of `code` will read.
    #[inline]
    pub fn prefetch(&mut self, code: HashCode) {
        let operation = self.operation();
        let meta = &operation.state.meta;
        operation.prefetch_in(operation.page(meta.bucket_page(meta.bucket_of(code))), code);
    }

    /// Returns whether the handle has logged nothing since the last `settle`.
    pub fn is_settled(&self) -> bool {
        self.last_record() == self.settled_at
    }

    /// Adds the pending count to the metapage, and performs the splits that were put off while the
    /// count lagged behind.
    pub fn settle(&mut self) -> Result<()> {
        if self.is_settled() {
            return Ok(());
        }

        let mut operation = self.operation();
        operation.flush_count()?;
        operation.split_while_due(0)?;
        self.settled_at = self.last_record();
        Ok(())
    }
}

impl<D> Drop for HashHandle<D> {
    fn drop(&mut self) {
        self.index.handles.fetch_sub(1, Relaxed);
    }
}

impl<'a, D: HashDesign> HashOperation<'a, D> {
    #[inline]
    pub(super) fn observe(&self, event: HashEvent) {
        self.state.counter.policy.observe(event);
    }

    #[inline]
    fn prefetch_in(&self, id: PageId, code: HashCode) {
        if let Some(page) = self.session.prefetch(id) {
            let size = self.session.pool.config.page_size;
            let entries = self.state.meta.page_entries();
            let [bits, cells] = likely_bytes(size, entries, code);
            page.fetch(bits).fetch(cells);
        }
    }

    #[inline]
    fn insert(&mut self, entry: HashEntry) -> Result<()> {
        let mut primary = self.latch_bucket_exclusive(entry.code())?;
        let bucket = primary.header().bucket();
        let mut room = self.page_with_room(&mut primary)?;
        let added_page = matches!(room, Room::NewOverflow(_));
        let page = &mut room.page(&mut primary).0;
        let shortlists = &self.index.shortlists;
        if shortlists.read().is_some_and(|lists| lists.get(entry.code()).is_some()) {
            mark!("row added to a shortlist");
            shortlists.write().add_row(entry.code(), entry.row());
        }
        self.change_and_count(bucket, page, &HashEdit::Insert(&[entry]), 1, added_page)
    }

    /// Searches the bucket that owns `code`, and also the old bucket if an unfinished split is
    /// still filling this one (rule 4 in `hash`).
    #[inline]
    fn lookup(
        &mut self,
        code: HashCode,
        found: &mut impl FnMut(RowId) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        loop {
            let primary: ChainPage<PageRead<'_>> = self.bucket_of(code)?;
            if !matches!(primary.header().split(), Split::Filling { .. }) {
                return self.scan(&primary, code, found);
            }
            mark!("lookup met an unfinished split");
            // If the pair is still in this split, neither depth has changed, so the new bucket
            // still owns the code (rule 7 in `hash`).
            if let Some([old, new]) = self.relatch_with_partner(primary)? {
                if self.scan(&old, code, found)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                return self.scan(&new, code, found);
            }
        }
    }

    /// Searches the pages of one bucket for `code`, until `found` breaks off.
    #[inline]
    fn scan(
        &self,
        primary: &ChainPage<PageRead<'a>>,
        code: HashCode,
        found: &mut impl FnMut(RowId) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut search = |page: &ChainPage<PageRead<'a>>| {
            page.cells().find(code).try_for_each(|(_, row)| found(row))
        };
        let mut walk = ChainCursor::after(primary);
        if !walk.has_ended() {
            self.prefetch_in(walk.next, code);
        }
        let mut flow = search(primary);
        while flow.is_continue()
            && let Some(page) = walk.step(self.session)?
        {
            flow = search(&page);
        }
        Ok(flow)
    }
}
