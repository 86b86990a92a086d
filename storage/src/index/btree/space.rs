//! Pages for splits: a map of those believed to be free, and extension in batches.
//!
//! The map is in memory, and the metapage summarises it as the regions that may have a free page.
//! After opening, those regions are searched one at a time, and all of them before the file grows.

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

const LARGEST_BATCH: u64 = 16;
/// Enough for a leaf's split and its parent's.
const LOW_STOCK: usize = 2;

pub struct FreeSpace {
    /// Each page with the position of its deletion, or zero if it was never used.
    hints: Mutex<BTreeSet<(Lsn, PageNumber)>>,
    /// Held from the file's growth until its new pages say that they are spare. It guards the
    /// regions that have not been searched since opening.
    extension: Mutex<Regions>,
}

impl FreeSpace {
    pub(super) fn new(unsearched: Regions) -> Self {
        Self {
            hints: Mutex::new(BTreeSet::new()).labelled(rank::FREE_SPACE),
            extension: Mutex::new(unsearched).labelled(rank::EXTENSION),
        }
    }

    pub fn hint(&self, deleted: Lsn, number: PageNumber) {
        self.hints.lock().insert((deleted, number));
    }
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// `None` for a page that is in use.
    pub(super) fn free_since(&self) -> Option<Lsn> {
        match self.state {
            NodeState::Spare => Some(Lsn(0)),
            NodeState::Deleted => Some(self.page.lsn()),
            NodeState::Live | NodeState::Unfinished | NodeState::Dying => None,
        }
    }

    /// The edit that makes a node of a free page.
    pub(super) fn write<'i>(&self, header: NodeHeader, items: &'i [u8]) -> TreeEdit<'i> {
        match self.state {
            NodeState::Deleted => TreeEdit::ReuseNode { deleted: self.page.lsn(), header, items },
            _ => TreeEdit::WriteNode { header, items },
        }
    }
}

impl BTreeHandle {
    pub(super) fn take_free_page(&self) -> Result<WritableNode<'_>> {
        self.should_restock.set(true);
        loop {
            let oldest = self.reader.horizon.oldest();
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

            // A hint may name any page: one in use, one that we hold, or one that is not there.
            let page = self.session.try_write(id, rank::NEW_NODE);
            match page.and_then(|page| page.map(|page| Node::of(page, 0)).transpose()) {
                // The horizon is read again: it only counts once the latch has ordered the deletion.
                Ok(Some(node))
                    if node
                        .free_since()
                        .is_some_and(|since| since <= self.reader.horizon.oldest()) =>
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

    /// With no page held, so that the next split need not do I/O under its latch.
    #[inline]
    pub(super) fn restock(&self) {
        if self.should_restock.take() {
            let oldest = self.reader.horizon.oldest();
            let is_low = self
                .tree
                .free_space
                .hints
                .lock()
                .iter()
                .nth(LOW_STOCK - 1)
                .is_none_or(|hint| hint.0 > oldest);
            // If this fails, the split that needs a page will say why.
            let _ = is_low.then(|| self.refill());
            // If this fails, vacuum will find the pages.
            let _ = (self.should_summarise.take() || is_low).then(|| self.summarise());
        }
    }

    /// Brings the metapage's summary up to date. No page may be held.
    fn summarise(&self) -> Result<()> {
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>()?;
        let unsearched = *self.tree.free_space.extension.lock();
        let hints = self.tree.free_space.hints.lock();
        // A long map is mostly deleted pages, which are there already. Spare ones sort first.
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
        self.session.change().edit(page, &TreeEdit::WriteMeta(BTreeMeta { free, ..meta })).commit()
    }

    /// Adds to the map: pages that were free at opening if any are left, or else new ones.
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

    /// Doubles a small file. The new pages are logged as spare, which also leaves them cached.
    fn extend(&self, first: u64) -> Result<()> {
        let end =
            u32::try_from(first + first.clamp(1, LARGEST_BATCH)).map_err(|_| too_many_pages())?;
        mark!("file extended");
        self.session.pool.files.reserve(self.tree.file, end.into())?;
        (first as u32..end).try_for_each(|number| self.make_spare(PageNumber(number)))
    }

    fn make_spare(&self, number: PageNumber) -> Result<()> {
        let mut page = self.session.overwrite(self.tree.file.page(number), rank::SPARE_PAGE)?;
        let items = &tuple::encode([&Tuple::of_bound(Bound::default())]);
        let spare =
            TreeEdit::WriteNode { header: NodeHeader::new(0, None, NodeState::Spare), items };
        self.session.change().edit(&mut page, &spare).commit()?;
        drop(page);
        self.tree.free_space.hint(Lsn(0), number);
        Ok(())
    }

    fn hint_if_free(&self, number: PageNumber) -> Result<bool> {
        let page = self.session.try_write(self.tree.file.page(number), rank::SPARE_PAGE)?;
        let node = page.map(|page| Node::of(page, 0)).transpose()?;
        let free_since = node.and_then(|node| node.free_since());
        Ok(free_since.inspect(|&since| self.tree.free_space.hint(since, number)).is_some())
    }

    /// Puts the page in the map if it is free. One that an interrupted extension left blank is.
    pub(super) fn rediscover(&self, number: PageNumber) -> Result<()> {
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
