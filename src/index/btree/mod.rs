//! A B-link tree (Lehman and Yao, 1981) of entries ordered by key and then by row.
//!
//! Page 0 is the metapage and page 1 is always the root. Every other node has a link to its right
//! sibling and a *high key*, the exclusive upper bound of its range.
//!
//! 1. A range only ever moves right, by a split or a deletion. So a search that finds its target at
//!    or past a node's high key, or finds the node dead, follows the right link.
//! 2. Latches go child before parent and left before right. A descent holds one at a time.
//! 3. A split is two records. The first makes the new sibling and flags the old node *unfinished*.
//!    The second adds the downlink and clears the flag. A writer that meets the flag does the second.
//! 4. The root splits in one record, into two new children.
//! 5. Deleting an empty leaf, with any ancestors that have no other child, first cuts their downlink
//!    and notes them in the metapage. Then each is unlinked from its level, top first. One deletion
//!    is in progress at a time, and the next vacuum finishes one that was interrupted.
//! 6. A deleted page is reused only when no reader predates its deletion: see `txn`.
//! 7. The free-space map is only a hint. A page is taken only if, under its latch, it says it is free.
//!
//! There are no left links. A backward scan descends once for each leaf, which costs a few latches
//! for hundreds of entries and saves every split a page.

mod build;
mod check;
pub(crate) mod choice;
mod delete_page;
mod describe;
mod edit;
mod key;
mod node;
mod regions;
mod scan;
mod search;
mod sketch;
mod sort;
mod space;
mod split;
#[cfg(test)]
mod tests;
mod tuple;
mod vacuum;
mod write;

use std::cell::{Cell, RefCell};

use latchwork_facade::sync::{Mutex, random_u64, unmodelled::Arc};

use crate::buffer::{Latched, Pool, Session};
use crate::error::Result;
use crate::page::{FileId, Kind, PageNumber};
use crate::rank;
use crate::txn::{Horizon, Reader};
pub use build::BTreeOptions;
#[cfg(any(test, feature = "internals"))]
pub use build::Fill;
pub(crate) use build::build;
pub use check::BTreeStats;
pub(crate) use describe::describe_page;
pub(crate) use edit::TreeEdit;
pub use key::Key;
use node::{Capacity, METAPAGE, Meta};
pub(crate) use scan::Span;
pub use scan::{Direction, Entry};
pub(crate) use sketch::SEARCHES_PER_COPY;
pub(crate) use sort::remove_scratch_files;
use space::FreeSpace;
pub(crate) use vacuum::Vacuum;
pub(crate) use write::Advice;

/// What a tree's connections share. A writable file has only one.
pub(crate) struct Tree {
    pool: Arc<Pool>,
    horizon: Arc<Horizon>,
    pub file: FileId,
    capacity: Capacity,
    fillfactor: usize,
    split_reach: usize,
    free_space: FreeSpace,
    /// Held for a step of vacuum, so that only one page is being deleted at a time.
    vacuum: Mutex<()>,
    #[cfg(feature = "internals")]
    pub watch_splits: Option<fn(bool)>,
}

impl Tree {
    /// `None` if the file holds no tree, or one whose build never ended.
    pub(crate) fn open(
        pool: &Arc<Pool>,
        horizon: &Arc<Horizon>,
        file: FileId,
    ) -> Result<Option<Self>> {
        let session = Session::new(Arc::clone(pool));
        let Some(page) = super::metapage(&session, file)?.filter(|page| page.is(Kind::TreeMeta))
        else {
            return Ok(None);
        };
        let meta = Meta::read(&page)?;
        Ok((meta.is_building == 0).then(|| Self {
            pool: Arc::clone(pool),
            horizon: Arc::clone(horizon),
            file,
            capacity: Capacity::new(pool.shape.page_size, &meta),
            fillfactor: meta.fillfactor.into(),
            split_reach: meta.split_reach.into(),
            free_space: FreeSpace::new(meta.free),
            vacuum: Mutex::new(()).labelled(rank::TREE_VACUUM),
            #[cfg(feature = "internals")]
            watch_splits: None,
        }))
    }

    /// Whether the page is the metapage of a tree whose build never ended.
    #[cfg(any(test, feature = "internals"))]
    pub(crate) fn is_unbuilt(page: &crate::buffer::PageRead<'_>) -> bool {
        page.is(Kind::TreeMeta) && Meta::read(page).is_ok_and(|meta| meta.is_building != 0)
    }
}

/// One thread's use of a tree.
pub(crate) struct Connection {
    tree: Arc<Tree>,
    pub session: Session,
    pub reader: Reader,
    random: RefCell<fastrand::Rng>,
    /// Where the last insert went, if that was the rightmost leaf.
    rightmost: Cell<Option<PageNumber>>,
    sketches: RefCell<sketch::Sketches>,
    /// The items of the last edit, kept for its memory.
    encoded: RefCell<Vec<u8>>,
    /// A split has used a spare page.
    should_restock: Cell<bool>,
    /// A split has added to the map, under a latch that kept it from the metapage.
    should_summarise: Cell<bool>,
}

impl Connection {
    pub(crate) fn new(tree: Arc<Tree>) -> Self {
        Self {
            session: Session::new(Arc::clone(&tree.pool)),
            reader: Reader::new(Arc::clone(&tree.horizon)),
            random: RefCell::new(fastrand::Rng::with_seed(random_u64())),
            rightmost: Cell::new(None),
            sketches: RefCell::default(),
            encoded: RefCell::default(),
            should_restock: Cell::new(false),
            should_summarise: Cell::new(false),
            tree,
        }
    }

    #[cfg(feature = "internals")]
    pub(crate) fn reseed(&self, seed: u64) {
        self.random.borrow_mut().seed(seed);
    }

    /// Has it copy an inner node at most once in this many searches.
    pub(crate) fn sketch_every(&self, searches: u32) {
        self.sketches.borrow_mut().searches_per_copy = searches;
    }

    #[cfg(feature = "internals")]
    pub(crate) fn guessed_leaf(&self, key: &[u8]) -> Option<u32> {
        self.sketched_leaf(key).map(|page| page.0)
    }

    fn metapage<'a, Guard: Latched<'a>>(&'a self) -> Result<(Guard, Meta)> {
        let page = Guard::latch(&self.session, self.tree.file.page(METAPAGE), rank::TREE_METAPAGE)?;
        Meta::read(&page).map(|meta| (page, meta))
    }
}
