//! Supplies the pages that splits need, from a free-space map or by extending the file in batches.
//!
//! The map lists the pages believed to be free, and exists only in memory. The metapage keeps a
//! summary of it: the regions of the file that may contain a free page. After the tree is opened,
//! those regions are searched one at a time as pages are needed, and the file grows only when all
//! of them have been searched.

use std::collections::BTreeSet;

use latchwork_facade::mark;
use latchwork_facade::sync::Mutex;

use super::BTreeHandle;
use super::edit::TreeEdit;
use super::node::{BTreeMeta, Node, NodeHeader, NodeState};
use super::regions::{REGIONS, Regions};
use super::search::WritableNode;
use super::tuple::{self, Bound, Tuple};
use crate::buffer::{Latched, PageWrite};
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{Lsn, PageNumber};
use crate::rank;

/// The most pages that one extension adds to the file.
const LARGEST_BATCH: u64 = 16;
/// The map is refilled when it has fewer usable pages than this, which is enough to split a leaf
/// and its parent.
const LOW_STOCK: usize = 2;

/// A tree's free-space map.
pub struct FreeSpace {
    /// The pages believed to be free, each with the LSN of its deletion, or zero if it was never
    /// used. The page that can be reused soonest thus sorts first.
    hints: Mutex<BTreeSet<(Lsn, PageNumber)>>,
    /// The regions that have not been searched since the tree was opened.
    ///
    /// This lock is also held from extending the file until the new pages are formatted as spare,
    /// so that vacuum does not take them for the remains of an interrupted extension.
    extension: Mutex<Regions>,
}

impl FreeSpace {
    pub(super) fn new(unsearched: Regions) -> Self {
        Self {
            hints: Mutex::new(BTreeSet::new()).labelled(rank::FREE_SPACE),
            extension: Mutex::new(unsearched).labelled(rank::EXTENSION),
        }
    }

    /// Adds a page to the map. `deleted` is the LSN of its deletion, or zero if it was never used.
    pub fn hint(&self, deleted: Lsn, number: PageNumber) {
        self.hints.lock().insert((deleted, number));
    }

    pub(super) fn page_count(&self) -> usize {
        self.hints.lock().len()
    }
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// Returns the LSN since which the page has been free (zero for a spare page), or `None` if it
    /// is in use.
    pub(super) fn free_since(&self) -> Option<Lsn> {
        match self.state {
            NodeState::Spare => Some(Lsn(0)),
            NodeState::Deleted => Some(self.page.lsn()),
            NodeState::Live | NodeState::Unfinished | NodeState::Dying => None,
        }
    }

    /// Returns the edit that turns this free page into a node with the given contents.
    pub(super) fn write<'i>(&self, header: NodeHeader, items: &'i [u8]) -> TreeEdit<'i> {
        match self.state {
            NodeState::Deleted => TreeEdit::ReuseNode { deleted: self.page.lsn(), header, items },
            _ => TreeEdit::WriteNode { header, items },
        }
    }
}

impl BTreeHandle {
    /// Returns a free page that no running operation can reach, latched exclusively (rules 6 and 7
    /// in `btree`). If the map has none, it is refilled on the spot, although the caller holds
    /// latches.
    pub fn take_free_page(&self) -> Result<WritableNode<'_>> {
        self.should_restock.set(true);
        loop {
            let oldest = self.reader.oldest();
            let mut hints = self.tree.free_space.hints.lock();
            let Some((_, number)) = hints
                .first()
                .is_some_and(|hint| hint.0 <= oldest)
                .then(|| hints.pop_first())
                .flatten()
            else {
                drop(hints);
                mark!("extended under a latch");
                self.should_summarise.set(true);
                self.refill()?;
                continue;
            };
            drop(hints);
            let id = self.tree.file.page(number);

            // A stale hint may name a page that is in use, that this thread has latched, or that
            // does not exist. So the latch is only tried, and damage just discards the hint.
            let page = self.session.try_latch_exclusive(id, rank::NEW_NODE);
            match page.and_then(|page| page.map(|page| Node::of(page, 0)).transpose()) {
                // Read the horizon again under the latch. The page may have been deleted after the
                // first reading, which could then miss a reader that began before the deletion.
                Ok(Some(node))
                    if node.free_since().is_some_and(|since| since <= self.reader.oldest()) =>
                {
                    if node.state == NodeState::Deleted {
                        mark!("deleted page reused");
                    }
                    return Ok(node);
                }
                Ok(_) | Err(Error::Damaged(_)) => mark!("hint was stale"),
                Err(error) => return Err(error),
            }
        }
    }

    /// Tops up the free-space map if a split has drawn on it. The caller must hold no latch. Doing
    /// this between inserts spares the next split from doing I/O under its latches.
    #[inline]
    pub(super) fn restock(&self) {
        if self.should_restock.take() {
            let oldest = self.reader.oldest();
            let is_low = self
                .tree
                .free_space
                .hints
                .lock()
                .iter()
                .nth(LOW_STOCK - 1)
                .is_none_or(|hint| hint.0 > oldest);
            // An error can be ignored: the split that needs a page will try again and report it.
            let _ = is_low.then(|| self.refill());
            // An error can be ignored: vacuum finds the free pages that the summary lacks.
            let _ = (self.should_summarise.take() || is_low).then(|| self.summarise());
        }
    }

    /// Updates the metapage's summary of the map. The caller must hold no latch.
    fn summarise(&self) -> Result<()> {
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>()?;
        let unsearched = *self.tree.free_space.extension.lock();
        let hints = self.tree.free_space.hints.lock();
        // To bound the work, a long map is not read to the end: its first entries are added to the
        // old summary. Those include the spare pages, which sort first. The rest are mostly deleted
        // pages, which their deletion has already put in the summary.
        let kept = if hints.len() > REGIONS { meta.free } else { unsearched };
        let free = hints.iter().take(REGIONS).fold(kept, |free, hint| free.with(hint.1));
        drop(hints);
        self.write_summary(&mut metapage, meta, free)
    }

    fn write_summary<'a>(
        &'a self,
        page: &mut PageWrite<'a>,
        meta: BTreeMeta,
        free: Regions,
    ) -> Result<()> {
        if free == meta.free {
            return Ok(());
        }
        self.session
            .change()
            .edit(page, &TreeEdit::WriteMeta(BTreeMeta { free, ..meta }))
            .apply_and_log()
    }

    /// Adds pages to the map: those found free in the unsearched regions, or else new ones.
    fn refill(&self) -> Result<()> {
        let mut unsearched = self.tree.free_space.extension.lock();
        let pages = self.session.pool.files.page_count(self.tree.file)?.unwrap_or(0);
        let mut found = 0;
        while found < LOW_STOCK
            && let Some(region) = unsearched.pop()
        {
            for number in region.start..region.end.min(pages) {
                match self.hint_if_free(PageNumber(number as u32)) {
                    Err(Error::Damaged(_)) => {}
                    is_free => found += usize::from(is_free?),
                }
            }
        }
        if found > 0 {
            mark!("free page found after opening");
            return Ok(());
        }
        self.extend(pages)
    }

    /// Extends a file of `first` pages, doubling it but adding at most `LARGEST_BATCH`. The new
    /// pages are formatted and logged as spare, which also leaves them in the buffer pool.
    fn extend(&self, first: u64) -> Result<()> {
        let end =
            u32::try_from(first + first.clamp(1, LARGEST_BATCH)).map_err(|_| too_many_pages())?;
        mark!("file extended");
        self.session.pool.files.reserve(self.tree.file, end.into())?;
        (first as u32..end).try_for_each(|number| self.make_spare(PageNumber(number)))
    }

    fn make_spare(&self, number: PageNumber) -> Result<()> {
        let mut page =
            self.session.latch_for_overwrite(self.tree.file.page(number), rank::SPARE_PAGE)?;
        let items = &tuple::encode([&Tuple::of_bound(Bound::default())]);
        let spare =
            TreeEdit::WriteNode { header: NodeHeader::new(0, None, NodeState::Spare), items };
        self.session.change().edit(&mut page, &spare).apply_and_log()?;
        drop(page);
        self.tree.free_space.hint(Lsn(0), number);
        Ok(())
    }

    /// Adds the page to the map if it is free, and returns whether it did. A page that is latched
    /// by someone else is skipped.
    fn hint_if_free(&self, number: PageNumber) -> Result<bool> {
        let page =
            self.session.try_latch_exclusive(self.tree.file.page(number), rank::SPARE_PAGE)?;
        let node = page.map(|page| Node::of(page, 0)).transpose()?;
        let free_since = node.and_then(|node| node.free_since());
        Ok(free_since.inspect(|&since| self.tree.free_space.hint(since, number)).is_some())
    }

    /// Adds the page to the map and to the metapage's summary if it is free. A page that an
    /// interrupted extension left blank is first formatted as spare.
    pub(super) fn record_if_free(&self, number: PageNumber) -> Result<()> {
        let extension = self.tree.free_space.extension.lock();
        let is_free = match self.hint_if_free(number) {
            Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists => {
                self.make_spare(number).map(|()| true)
            }
            is_free => is_free,
        }?;
        drop(extension);
        if !is_free {
            return Ok(());
        }
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>()?;
        self.write_summary(&mut metapage, meta, meta.free.with(number))
    }
}

pub(super) fn too_many_pages() -> Error {
    Error::LimitReached(
        Details::new(format!("a B-tree has at most {} pages", u32::MAX)).with_limit(u32::MAX),
    )
}
