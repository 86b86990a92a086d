//! The interface between the pool and its mapping from pages to frames.
//!
//! [`RadixTable`](super::RadixTable) is the mapping that ships, and the trait lets other designs be
//! compared with it. The pool calls through the trait on a miss, an eviction or an invalidation,
//! and when a session has not cached the file's tree. Once it has, a hit walks that [`TreeRef`],
//! with no lock and no dynamic call.

use super::PoolConfig;
use super::frame::{Frame, FrameId};
use super::radix::TreeRef;
use crate::damage::Damage;
use crate::page::{FileId, PageId};

/// A page, and the frame that it is mapped to.
pub type MappedPage = (FrameId, PageId);

/// Makes an empty mapping for a pool.
pub type MappingFactory = fn(&PoolConfig) -> Box<dyn Mapping>;

/// A concurrent map from each cached page to its frame.
pub trait Mapping: Send + Sync {
    /// Returns the file's radix tree, for later lookups that take no lock. If there is none, the
    /// pool falls back on `find`. This call itself locks the file's partition.
    fn tree_of(&self, file: FileId) -> Option<TreeRef>;

    /// Calls `found` with the page's frame, if it has one. The page cannot be unmapped during that
    /// call, so `found` can pin the frame safely.
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId));

    /// Locks the page's entry exclusively, whether or not the page is mapped. The lock is that of
    /// its whole partition.
    #[cfg_attr(feature = "model", track_caller)]
    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_>;

    /// Calls `visit` for each mapped page of `first`'s file from `first` on, with no lock held.
    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage));

    /// Drops `page` from the pool without writing it, even if it is dirty. `frame` held the page a
    /// moment ago, but may have been evicted and reused since.
    ///
    /// This belongs to the mapping because the safe order of its steps depends on how entries are
    /// stored.
    fn invalidate(&self, frame: &Frame, page: PageId);

    /// Checks the mapping's own structure, and returns any damage. It also calls `inspect` with all
    /// the entries, while none of them can change.
    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage>;
}

/// One page's entry in a [`Mapping`], locked for as long as this value lives.
pub trait MappingEntry {
    /// Returns the frame that the page is mapped to, if any.
    fn frame(&self) -> Option<FrameId>;

    /// Maps the page to `frame`. The page must have no frame, and the frame no page.
    fn link(&mut self, frame: FrameId);

    /// Removes the entry, which maps the page to `frame`.
    fn unlink(&mut self, frame: FrameId);
}
