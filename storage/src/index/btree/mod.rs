//! A B-link tree (Lehman and Yao, 1981) of entries ordered by key and then by row.
//!
//! # Words
//!
//! - An *entry* is a key, a row number and a payload. Keys are compared as bytes. The payload is
//!   stored with the entry, but never searched.
//! - An *item* is what one slot of a page holds, and its *place* is the index of that slot. A
//!   leaf's item holds one or more entries with the same key and payload.
//! - A *bound* is a key and a row, and so a position in the order of entries. Each node covers a
//!   *range* between two bounds. Its *high key* is the exclusive upper one.
//! - A *downlink* is an inner node's item: a child's page number, and the *separator*, which is the
//!   bound at which that child's range starts.
//! - A node is *dead* once it is flagged as dying or deleted (rule 5). It then covers no range.
//! - The *horizon* tracks the LSN at which each running operation began. See `txn`.
//!
//! # Layout
//!
//! Page 0 is the metapage and page 1 is always the root. Leaves are at level 0. Every node but the
//! last of its level has a high key and a link to its right sibling.
//!
//! There are no left links, so a split changes one page fewer. In exchange, a backward scan
//! descends from the root once for each leaf, which costs a few latches for hundreds of entries.
//!
//! # Rules
//!
//! 1. A range only ever moves right, by a split or a deletion. So a search that finds its target at
//!    or past a node's high key, or finds the node dead, follows the right link.
//! 2. A child is latched before its parent, and a node before its right sibling. A descent goes
//!    against that order, so it releases each node before it latches the child. The metapage comes
//!    after all nodes, and `rank` has the full order.
//! 3. A split takes two log records. The first creates the new right sibling and flags the old node
//!    as *unfinished*. The second adds the sibling's downlink to the parent and clears the flag. A
//!    writer that meets the flag performs the second step before its own work.
//! 4. The root splits in a single record, by moving its items into two new children.
//! 5. An empty leaf is deleted together with any ancestors that have no other child. One record
//!    removes the downlink to the topmost of these pages and notes that page in the metapage. Then
//!    each page is unlinked from its level, top first. Only one deletion is in progress at a time,
//!    and the next vacuum finishes one that was interrupted.
//! 6. A deleted page is reused only when every operation that began before its deletion has ended,
//!    because such an operation may still hold a link to it.
//! 7. The free-space map is only a hint. A split takes a page only if, under its latch, the page
//!    itself says that it is free.
//!
//! # Example: a split
//!
//! Leaf A splits at key `m`, and its upper half moves to the new leaf B.
//!
//! ```text
//! before           after record 1                  after record 2
//!
//! parent           parent                          parent
//!   |                |                               |          \
//!   v                v                               v           v
//! A [a, z) -> C    A [a, m) -> B [m, z) -> C       A [a, m) -> B [m, z) -> C
//!                  unfinished
//! ```
//!
//! A search for `p` that read the parent before record 2 arrives at A. It sees that `p` is past A's
//! high key, and follows the right link to B. So the tree answers correctly even if a crash loses
//! record 2.
//!
//! # What a crash can leave
//!
//! A crash or an error can leave an unfinished split (rule 3), a deletion in progress (rule 5), and
//! free or blank pages that the free-space map does not know, which vacuum finds again. None of
//! these changes the result of a search. An interrupted build leaves a file that `BTree::open` does
//! not accept as a tree.

mod build;
mod check;
pub mod choice;
mod cleanup;
mod delete_page;
mod describe;
mod edit;
mod estimate;
mod key;
mod node;
mod node_cache;
mod obsolete;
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

use super::hints::Hints;
use crate::buffer::{Latched, Pool, Session};
use crate::error::Result;
use crate::page::{FileId, PageKind, PageNumber};
use crate::rank;
use crate::txn::{HorizonReader, PageReuseHorizon};
pub use build::BuildOptions;
pub use build::build;
pub use build::{FillPolicy, VariedFill};
pub use check::BTreeStats;
pub use describe::describe_page;
pub use edit::TreeEdit;
use node::{BTreeMeta, METAPAGE, NodeCapacity};
pub use node_cache::SEARCHES_PER_COPY;
use obsolete::ObsoleteRanges;
pub use scan::Span;
pub use scan::{BTreeEntry, Direction, EntryVisitor, ScanOptions, ScanStep};
pub use sort::remove_scratch_files;
use space::FreeSpace;
pub use vacuum::BTreeVacuum;
pub use write::{DeadAmong, InsertHooks, Uniqueness};

/// The state that all handles on one tree share. A writable file must have only one `BTree`.
pub struct BTree {
    pool: Arc<Pool>,
    horizon: Arc<PageReuseHorizon>,
    pub file: FileId,
    capacity: NodeCapacity,
    /// How full, in percent, a split caused by ascending inserts leaves the left node.
    fillfactor: usize,
    /// How far from the middle an ordinary leaf may split, in percent of a page.
    split_reach: usize,
    pub free_space: FreeSpace,
    obsolete: Hints<ObsoleteRanges>,
    /// Held for a step of vacuum, so that only one page is being deleted at a time.
    vacuum: Mutex<()>,
}

impl BTree {
    /// Opens the tree in `file`. Returns `None` if the file holds no tree, or one whose build never
    /// finished.
    pub fn open(
        pool: &Arc<Pool>,
        horizon: &Arc<PageReuseHorizon>,
        file: FileId,
    ) -> Result<Option<Self>> {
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
            capacity: NodeCapacity::new(pool.config.page_size, &meta),
            fillfactor: meta.fillfactor.into(),
            split_reach: meta.split_reach.into(),
            free_space: FreeSpace::new(meta.free),
            obsolete: Hints::new(),
            vacuum: Mutex::new(()).labelled(rank::TREE_VACUUM),
        }))
    }
}

/// One thread's access to a tree, with that thread's buffer pool session and private caches.
pub struct BTreeHandle {
    tree: Arc<BTree>,
    pub session: Session,
    /// Registers each operation with the horizon, so that no page it may reach is reused (rule 6).
    pub reader: HorizonReader,
    /// Chooses among equally good split points.
    pub random: RefCell<fastrand::Rng>,
    /// The leaf that took the last insert, if it was the rightmost leaf. The next insert tries it
    /// first, which spares ascending keys the descent.
    rightmost: Cell<Option<PageNumber>>,
    node_cache: RefCell<node_cache::NodeCache>,
    /// A scratch buffer for the encoded items of an edit, reused to avoid an allocation.
    encoded: RefCell<Vec<u8>>,
    /// Set when a split takes a free page. `restock` then tops up the free-space map, once the
    /// insert has released its latches.
    should_restock: Cell<bool>,
    /// Set when a split had to refill the free-space map itself. Its latches kept it from updating
    /// the metapage's summary of the map, so `restock` does that afterwards.
    should_summarise: Cell<bool>,
}

impl BTreeHandle {
    pub fn new(tree: Arc<BTree>) -> Self {
        Self {
            session: Session::new(Arc::clone(&tree.pool)),
            reader: HorizonReader::new(Arc::clone(&tree.horizon), tree.file),
            random: RefCell::new(fastrand::Rng::with_seed(random_u64())),
            rightmost: Cell::new(None),
            node_cache: RefCell::default(),
            encoded: RefCell::default(),
            should_restock: Cell::new(false),
            should_summarise: Cell::new(false),
            tree,
        }
    }

    /// Makes this handle copy an inner node into its cache at most once in this many searches.
    pub fn set_searches_per_copy(&self, searches: u32) {
        self.node_cache.borrow_mut().searches_per_copy = searches;
    }

    /// Latches the metapage, and returns the guard with a validated copy of its contents.
    fn metapage<'a, Guard: Latched<'a>>(&'a self) -> Result<(Guard, BTreeMeta)> {
        let page = Guard::latch(&self.session, self.tree.file.page(METAPAGE), rank::TREE_METAPAGE)?;
        BTreeMeta::read(&page).map(|meta| (page, meta))
    }
}
