//! What the pool asks of its mapping from pages to frames.
//!
//! [`RadixTable`](super::RadixTable) is the mapping that ships. The pool calls through this trait only
//! on a miss, an eviction or an invalidation. A hit walks a [`TreeRef`] that the session has cached.

use super::PoolConfig;
use super::frame::{Frame, FrameId};
use super::radix::TreeRef;
use crate::damage::Damage;
use crate::page::{FileId, PageId};

/// A page, and the frame that it is mapped to.
pub type MappedPage = (FrameId, PageId);

/// Makes an empty mapping for a pool.
pub type MappingFactory = fn(&PoolConfig) -> Box<dyn Mapping>;

pub trait Mapping: Send + Sync {
    /// The file's tree, for lookups that take no lock. With `None`, the pool calls `find`.
    fn lock_free_tree(&self, file: FileId) -> Option<TreeRef>;

    /// Calls `found` with the page's frame, if it has one, while it cannot be unmapped.
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId));

    /// Locks the page's entry, whether or not it has one.
    #[cfg_attr(feature = "model", track_caller)]
    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_>;

    /// Calls `visit` for each mapped page of `first`'s file from `first` on, with no lock held.
    fn for_each_from(&self, frames: &[Frame], first: PageId, visit: &mut dyn FnMut(MappedPage));

    /// Forgets `page`, dirty or not. `frame` held it a moment ago, but may have been evicted since.
    ///
    /// This belongs to the mapping because the safe order of its steps depends on how entries are stored.
    fn invalidate(&self, frame: &Frame, page: PageId);

    /// Calls `inspect` with every entry while none can change, and returns the mapping's own damage.
    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage>;
}

/// One page's entry in a [`Mapping`], locked for as long as this value lives.
pub trait MappingEntry {
    fn frame(&self) -> Option<FrameId>;

    /// Maps the page to `frame`. The page must have no frame, and the frame no page.
    fn link(&mut self, frame: FrameId);

    /// Removes the entry, which maps the page to `frame`.
    fn unlink(&mut self, frame: FrameId);
}
