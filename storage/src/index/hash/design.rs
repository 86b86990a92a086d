//! The hooks through which the comparison designs in `lab/` replace parts of the hash index.
//!
//! A [`HashHandle`](super::HashHandle) is generic over its design, so the hooks cost no indirect
//! call or branch. The design that ships is [`AdaptiveCounting`], with the default methods below.

use super::bucket::WritableChainPage;
use super::count::{AdaptiveCounting, CountPolicy};
use super::handle::HashOperation;
use super::meta::HashMeta;
use crate::error::Result;

/// One handle's way of counting entries, deciding to split, and allocating overflow pages.
pub trait HashDesign: CountPolicy + Sized {
    /// Returns whether the metapage's count calls for another split.
    #[inline]
    fn is_overfull(&self, meta: &HashMeta) -> bool {
        meta.is_overfull()
    }

    /// Puts an empty overflow page at the front of `primary`'s chain.
    fn add_page<'a>(
        operation: &mut HashOperation<'a, Self>,
        primary: &mut WritableChainPage<'a>,
    ) -> Result<()> {
        operation.add_page(primary)
    }

    /// Called after an overflow page has been freed, with the number of the bitmap page whose bit
    /// was cleared. The latches on both of those pages have been released.
    fn after_free(_operation: &mut HashOperation<'_, Self>, _bitmap: u32) -> Result<()> {
        Ok(())
    }

    /// Called for each use of a page that all writers share. Designs are compared by counting these
    /// events.
    #[inline]
    fn observe(&self, _event: HashEvent) {}
}

impl HashDesign for AdaptiveCounting {}

/// A step that can make the writers of an index wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashEvent {
    /// The metapage was latched to add to the count, or a try-lock for that failed.
    MetapageForCount,
    /// The metapage was latched to see whether a split is due.
    MetapageForSplit,
    /// The metapage was latched exclusively for any reason but counting, splits included.
    MetapageExclusive,
    /// The metapage was latched in shared mode, to refresh a handle's copy.
    MetapageShared,
    /// A bitmap page was latched exclusively.
    BitmapExclusive,
    /// A free overflow page was put into a chain.
    Claim,
    /// The file grew by a batch of overflow pages.
    Extension,
}
