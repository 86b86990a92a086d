//! Insert, lookup and delete.

use latchwork_facade::sync::{Ordering::Relaxed, unmodelled::Arc};
use latchwork_facade::{mark, seeded_bug};
#[cfg(any(test, feature = "internals"))]
use zerocopy::little_endian::U16;

use super::Index;
use super::cells::{Entry, HashCode, RowId};
use super::chain::{ChainPage, Split, Walk, likely_bytes};
use super::count::Counter;
use super::edit::HashEdit;
use super::meta::Meta;
use crate::buffer::{PageRead, Session};
use crate::error::Result;
use crate::page::{Lsn, PageId};

/// One thread's use of an index.
pub(crate) struct Connection {
    pub index: Arc<Index>,
    session: Session,
    pub state: State,
    /// The last record as of the last `settle`.
    settled_at: Lsn,
}

pub(crate) struct State {
    /// Possibly out of date.
    pub meta: Meta,
    pub counter: Counter,
    /// The count, when this connection last saw it, called for another bucket.
    pub owes_split: bool,
    #[cfg(feature = "internals")]
    pub tally: std::cell::Cell<Tally>,
}

/// How often a connection has gone to each kind of shared page. Only experiments keep it.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(not(feature = "internals"), allow(dead_code))]
pub struct Tally {
    /// With the tries that failed.
    pub metapage_for_count: u64,
    pub metapage_for_split: u64,
    /// For any reason but counting, with the splits.
    pub metapage_exclusive: u64,
    pub metapage_shared: u64,
    pub bitmap_exclusive: u64,
    pub claims: u64,
    pub extensions: u64,
}

/// A connection for the length of one call, so that guards can borrow its session alone.
pub(crate) struct Operation<'a> {
    pub index: &'a Index,
    pub session: &'a Session,
    pub state: &'a mut State,
}

impl Connection {
    pub(crate) fn new(index: Arc<Index>) -> Self {
        index.connections.fetch_add(1, Relaxed);
        let meta = index.meta_at_open.clone();
        let state = State {
            meta,
            counter: Counter::new(&index.tuning),
            owes_split: false,
            #[cfg(feature = "internals")]
            tally: Default::default(),
        };
        Self { session: Session::new(Arc::clone(&index.pool)), index, state, settled_at: Lsn(0) }
    }

    #[inline]
    pub(super) fn operation(&mut self) -> Operation<'_> {
        Operation { index: &self.index, session: &self.session, state: &mut self.state }
    }

    pub(crate) fn last_record(&self) -> Lsn {
        self.session.last_record()
    }

    pub(crate) fn pending_count(&self) -> i32 {
        self.state.counter.pending
    }

    pub(crate) fn insert(&mut self, code: HashCode, row: RowId) -> Result<()> {
        let mut operation = self.operation();
        operation.split_if_owed()?;
        operation.insert(Entry::new(code, row))?;
        // The entry is in, so this call has succeeded. A split that fails stays owed, and the next
        // insert reports why before it changes anything.
        let _ = operation.split_if_owed();
        Ok(())
    }

    /// Appends the row of every entry that has `code`.
    #[inline]
    pub(crate) fn lookup(&mut self, code: HashCode, found: &mut impl FnMut(RowId)) -> Result<()> {
        self.expect(code);
        self.operation().lookup(code, found)
    }

    /// Lets the last of the next `changes` go to the metapage for them all.
    pub(crate) fn count_together(&mut self, changes: usize) {
        // Each visit pays for one split.
        let most = self.state.meta.ffactor.get() as usize / 2;
        self.state.counter.carried = changes.min(most).saturating_sub(1);
    }

    /// Starts fetching what an insert or a lookup of `code` will need.
    #[inline]
    pub(crate) fn expect(&mut self, code: HashCode) {
        let operation = self.operation();
        let meta = &operation.state.meta;
        operation.expect_in(operation.page(meta.bucket_page(meta.bucket_of(code))), code);
    }

    /// Removes one such entry. False if there is none.
    #[cfg(any(test, feature = "internals"))]
    pub(crate) fn delete(&mut self, code: HashCode, row: RowId) -> Result<bool> {
        self.operation().delete(code, row)
    }

    /// For a new index, which nobody else is using.
    #[cfg(any(test, feature = "internals"))]
    pub(crate) fn grow_to(&mut self, buckets: u32) -> Result<()> {
        self.operation().split_while_due(buckets)
    }

    #[cfg(feature = "internals")]
    pub(crate) fn abandon(&mut self) {
        self.state.counter.pending = 0;
        self.settled_at = self.last_record();
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.last_record() == self.settled_at
    }

    /// Logs the pending count, and makes the splits that a lagging count has put off.
    pub(crate) fn settle(&mut self) -> Result<()> {
        if self.is_settled() {
            return Ok(());
        }
        if seeded_bug!("hash/pending-count-lost") {
            self.state.counter.pending = 0;
        }
        let mut operation = self.operation();
        operation.flush_count()?;
        operation.split_while_due(0)?;
        self.settled_at = self.last_record();
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.index.connections.fetch_sub(1, Relaxed);
    }
}

impl<'a> Operation<'a> {
    #[inline]
    #[cfg_attr(not(feature = "internals"), allow(unused_variables))]
    pub(super) fn tally(&self, counter: fn(&mut Tally) -> &mut u64) {
        #[cfg(feature = "internals")]
        self.state.tally.update(|mut tally| {
            *counter(&mut tally) += 1;
            tally
        });
    }

    #[inline]
    fn expect_in(&self, id: PageId, code: HashCode) {
        if let Some(page) = self.session.prefetch(id) {
            let size = self.session.pool.shape.page_size;
            let entries = self.state.meta.page_entries();
            let [bits, cells] = likely_bytes(size, entries, code);
            page.fetch(bits).fetch(cells);
        }
    }

    #[inline]
    fn insert(&mut self, entry: Entry) -> Result<()> {
        let mut primary = self.write_bucket_of(entry.code())?;
        let bucket = primary.header().bucket();
        let (mut overflow, added_page) = self.page_with_room(&mut primary)?;
        let page = &mut overflow.as_mut().unwrap_or(&mut primary).0;
        self.change_and_count(bucket, page, &HashEdit::Insert(&[entry]), 1, added_page)
    }

    #[inline]
    fn lookup(&mut self, code: HashCode, found: &mut impl FnMut(RowId)) -> Result<()> {
        loop {
            let primary: ChainPage<PageRead<'_>> = self.bucket_of(code)?;
            if !matches!(primary.header().split(), Split::Filling { .. })
                || seeded_bug!("hash/lookup-skips-old-bucket")
            {
                return self.scan(&primary, code, found);
            }
            mark!("lookup met an unfinished split");
            if let Some([old, new]) = self.relatch_with_partner(primary)? {
                self.scan(&old, code, found)?;
                return self.scan(&new, code, found);
            }
        }
    }

    #[inline]
    fn scan(
        &self,
        primary: &ChainPage<PageRead<'a>>,
        code: HashCode,
        found: &mut impl FnMut(RowId),
    ) -> Result<()> {
        let mut search = |page: &ChainPage<PageRead<'a>>| {
            page.cells().find(code).for_each(|(_, row)| found(row));
        };
        let mut walk = Walk::after(primary);
        if !walk.has_ended() {
            self.expect_in(walk.next, code);
        }
        search(primary);
        while let Some(page) = walk.step(self.session)? {
            search(&page);
        }
        Ok(())
    }

    /// Leaves an emptied page in its chain, for vacuum to free.
    #[cfg(any(test, feature = "internals"))]
    fn delete(&mut self, code: HashCode, row: RowId) -> Result<bool> {
        let mut primary = self.write_bucket_of(code)?;
        let bucket = primary.header().bucket();
        let mut walk = Walk::after(&primary);
        let mut overflow = None;
        loop {
            let page = overflow.as_mut().unwrap_or(&mut primary);
            let found = page.cells().find(code).find(|&(_, other)| other == row);
            if let Some((place, _)) = found {
                let remove = HashEdit::Remove(&[U16::new(place)]);
                return self
                    .change_and_count(bucket, &mut page.0, &remove, -1, false)
                    .map(|()| true);
            }
            overflow = walk.step(self.session)?;
            if overflow.is_none() {
                return Ok(false);
            }
        }
    }
}
