//! Pages for splits: a map of those believed to be free, and extension in batches.
//!
//! The map is only in memory. After opening it is empty, until vacuum finds the free pages again.

use std::collections::BTreeSet;

use latchwork_facade::sync::Mutex;
use latchwork_facade::{mark, seeded_bug};

use super::Connection;
use super::edit::TreeEdit;
use super::node::{Header, Node, State};
use super::search::Writable;
use super::tuple::{self, Bound, Tuple};
use crate::buffer::{Latched, PageWrite};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{Lsn, PageNumber};
use crate::rank;

const LARGEST_BATCH: u64 = 16;
/// Enough for a leaf's split and its parent's.
const LOW_STOCK: usize = 2;

pub(super) struct FreeSpace {
    /// Each page with the position of its deletion, or zero if it was never used.
    hints: Mutex<BTreeSet<(Lsn, PageNumber)>>,
    /// Held from the file's growth until its new pages say that they are spare.
    extension: Mutex<()>,
}

impl FreeSpace {
    pub(super) fn new() -> Self {
        Self {
            hints: Mutex::new(BTreeSet::new()).labelled(rank::FREE_SPACE),
            extension: Mutex::new(()).labelled(rank::EXTENSION),
        }
    }

    pub(super) fn hint(&self, deleted: Lsn, number: PageNumber) {
        self.hints.lock().insert((deleted, number));
    }
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// `None` for a page that is in use.
    pub(super) fn free_since(&self) -> Option<Lsn> {
        match self.state {
            State::Spare => Some(Lsn(0)),
            State::Deleted => Some(self.page.lsn()),
            State::Live | State::Unfinished | State::Dying => None,
        }
    }

    /// The edit that makes a node of a free page.
    pub(super) fn write<'i>(&self, header: Header, items: &'i [u8]) -> TreeEdit<'i> {
        match self.state {
            State::Deleted => TreeEdit::ReuseNode { deleted: self.page.lsn(), header, items },
            _ => TreeEdit::WriteNode { header, items },
        }
    }
}

impl Connection {
    pub(super) fn take_free_page(&self) -> Result<Writable<'_>> {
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
                self.extend()?;
                continue;
            };
            drop(hints);
            let id = self.tree.file.page(number);
            if seeded_bug!("btree/stale-hint-locked") {
                PageWrite::latch(&self.session, id, rank::NEW_NODE)?;
            }
            // A hint may name any page: one in use, one that we hold, or one that is not there.
            let page = self.session.try_write(id, rank::NEW_NODE);
            match page.and_then(|page| page.map(|page| Node::of(page, 0)).transpose()) {
                // The horizon is read again: it only counts once the latch has ordered the deletion.
                Ok(Some(node))
                    if node
                        .free_since()
                        .is_some_and(|since| since <= self.reader.horizon.oldest()) =>
                {
                    if node.state == State::Deleted {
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
            let _ = is_low.then(|| self.extend());
        }
    }

    /// Doubles a small file. The new pages are logged as spare, which also leaves them cached.
    fn extend(&self) -> Result<()> {
        let (_extension, files, file) =
            (self.tree.free_space.extension.lock(), &self.session.pool.files, self.tree.file);
        let first = files.page_count(file)?.unwrap_or(0);
        let end =
            u32::try_from(first + first.clamp(1, LARGEST_BATCH)).map_err(|_| too_many_pages())?;
        mark!("file extended");
        files.reserve(file, end.into())?;
        (first as u32..end).try_for_each(|number| self.make_spare(PageNumber(number)))
    }

    fn make_spare(&self, number: PageNumber) -> Result<()> {
        let mut page = self.session.overwrite(self.tree.file.page(number), rank::SPARE_PAGE)?;
        let items = &tuple::encode([&Tuple::of_bound(Bound::default())]);
        let spare = TreeEdit::WriteNode { header: Header::new(0, None, State::Spare), items };
        self.session.change().edit(&mut page, &spare).commit()?;
        drop(page);
        self.tree.free_space.hint(Lsn(0), number);
        Ok(())
    }

    /// Puts the page in the map if it is free. One that an interrupted extension left blank is.
    pub(super) fn rediscover(&self, number: PageNumber) -> Result<()> {
        let (_extension, id) = (self.tree.free_space.extension.lock(), self.tree.file.page(number));
        match self.session.try_write(id, rank::SPARE_PAGE) {
            Err(Error::Damaged(damage)) if damage.rule == Rule::PageExists => {
                self.make_spare(number)
            }
            page => {
                let free_since = page?
                    .map(|page| Node::of(page, 0))
                    .transpose()?
                    .and_then(|node| node.free_since());
                free_since.inspect(|&since| self.tree.free_space.hint(since, number));
                Ok(())
            }
        }
    }

    #[cfg(feature = "internals")]
    pub(crate) fn hint_free(&self, number: PageNumber) {
        self.tree.free_space.hint(Lsn(0), number);
    }
}

pub(super) fn too_many_pages() -> Error {
    Error::LimitReached(format!("a B-tree has at most {} pages", u32::MAX))
}
