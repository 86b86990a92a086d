//! What the pool asks of a mapping from pages to frames, apart from the lock-free hit.

use super::Pool;
use super::frame::FrameId;
use crate::damage::Damage;
use crate::page::PageId;

pub(crate) type Mapped = (FrameId, PageId);

pub(crate) trait Table: Send + Sync {
    /// Calls `found` with the page's frame, if it has one, while it cannot be unmapped.
    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId));

    /// Locks the page's entry, whether or not it has one.
    #[cfg_attr(feature = "model", track_caller)]
    fn lock_entry(&self, page: PageId) -> Box<dyn Entry + '_>;

    /// Calls `visit` for each mapped page of `first`'s file from `first` on, with no lock held.
    fn for_each_from(&self, pool: &Pool, first: PageId, visit: &mut dyn FnMut(Mapped));

    /// Calls `inspect` with every entry while none can change, and returns the table's own damage.
    fn check(&self, inspect: &mut dyn FnMut(&[Mapped])) -> Vec<Damage>;
}

pub(crate) trait Entry {
    fn frame(&self) -> Option<FrameId>;

    /// The page must have no frame, and the frame no page.
    fn link(&mut self, frame: FrameId);

    fn unlink(&mut self, frame: FrameId);

    /// Does as much of `unlink` as can be done without changing anything, and returns the rest.
    #[cfg(feature = "internals")]
    fn prepare_unlink(&mut self, frame: FrameId) -> Box<dyn FnOnce() + '_> {
        Box::new(move || self.unlink(frame))
    }
}

/// Another mapping and another way to invalidate a frame, for comparison.
#[cfg(feature = "internals")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct PoolDesign {
    pub table: fn(&super::PoolShape) -> Box<dyn Table>,
    pub invalidate: fn(&Pool, &super::Frame, PageId),
}
