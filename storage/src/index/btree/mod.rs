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
pub mod choice;
mod delete_page;
mod describe;
mod edit;
mod key;
mod node;
mod node_cache;
mod regions;
mod scan;
mod search;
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
use crate::page::{FileId, PageKind, PageNumber};
use crate::rank;
use crate::txn::{Horizon, HorizonReader};
pub use build::BuildOptions;
pub use build::build;
pub use build::{FillPolicy, VariedFill};
pub use check::BTreeStats;
pub use describe::describe_page;
pub use edit::TreeEdit;
use node::{BTreeMeta, Capacity, METAPAGE};
pub use node_cache::SEARCHES_PER_COPY;
pub use scan::Span;
pub use scan::{BTreeEntry, Direction};
pub use sort::remove_scratch_files;
use space::FreeSpace;
pub use vacuum::BTreeVacuum;
pub use write::InsertHooks;

/// What a tree's connections share. A writable file has only one.
pub struct BTree {
    pool: Arc<Pool>,
    horizon: Arc<Horizon>,
    pub file: FileId,
    capacity: Capacity,
    fillfactor: usize,
    split_reach: usize,
    pub free_space: FreeSpace,
    /// Held for a step of vacuum, so that only one page is being deleted at a time.
    vacuum: Mutex<()>,
}

impl BTree {
    /// `None` if the file holds no tree, or one whose build never ended.
    pub fn open(pool: &Arc<Pool>, horizon: &Arc<Horizon>, file: FileId) -> Result<Option<Self>> {
        let session = Session::new(Arc::clone(pool));
        let Some(page) =
            super::metapage(&session, file)?.filter(|page| page.is(PageKind::TreeMeta))
        else {
            return Ok(None);
        };
        let meta = BTreeMeta::read(&page)?;
        Ok((meta.is_building == 0).then(|| Self {
            pool: Arc::clone(pool),
            horizon: Arc::clone(horizon),
            file,
            capacity: Capacity::new(pool.config.page_size, &meta),
            fillfactor: meta.fillfactor.into(),
            split_reach: meta.split_reach.into(),
            free_space: FreeSpace::new(meta.free),
            vacuum: Mutex::new(()).labelled(rank::TREE_VACUUM),
        }))
    }
}

/// One thread's use of a tree.
pub struct BTreeHandle {
    tree: Arc<BTree>,
    pub session: Session,
    pub reader: HorizonReader,
    /// Chooses among equally good split points.
    pub random: RefCell<fastrand::Rng>,
    /// Where the last insert went, if that was the rightmost leaf.
    rightmost: Cell<Option<PageNumber>>,
    node_cache: RefCell<node_cache::NodeCache>,
    /// The items of the last edit, kept for its memory.
    encoded: RefCell<Vec<u8>>,
    /// A split has used a spare page.
    should_restock: Cell<bool>,
    /// A split has added to the map, under a latch that kept it from the metapage.
    should_summarise: Cell<bool>,
}

impl BTreeHandle {
    pub fn new(tree: Arc<BTree>) -> Self {
        Self {
            session: Session::new(Arc::clone(&tree.pool)),
            reader: HorizonReader::new(Arc::clone(&tree.horizon)),
            random: RefCell::new(fastrand::Rng::with_seed(random_u64())),
            rightmost: Cell::new(None),
            node_cache: RefCell::default(),
            encoded: RefCell::default(),
            should_restock: Cell::new(false),
            should_summarise: Cell::new(false),
            tree,
        }
    }

    /// Has it copy an inner node at most once in this many searches.
    pub fn cache_every(&self, searches: u32) {
        self.node_cache.borrow_mut().searches_per_copy = searches;
    }

    fn metapage<'a, Guard: Latched<'a>>(&'a self) -> Result<(Guard, BTreeMeta)> {
        let page = Guard::latch(&self.session, self.tree.file.page(METAPAGE), rank::TREE_METAPAGE)?;
        BTreeMeta::read(&page).map(|meta| (page, meta))
    }
}
