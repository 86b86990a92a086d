//! The points at which another design of the index can differ from the one that ships.
//!
//! A [`HashHandle`](super::HashHandle) is generic over its design, so the shipped one, which is
//! [`AdaptiveCounting`] with these defaults, pays for no indirect call and no test.

use super::bucket::WritableChainPage;
use super::count::{AdaptiveCounting, CountPolicy};
use super::handle::HashOperation;
use crate::error::Result;

/// One handle's way of counting entries and of allocating overflow pages.
pub trait HashDesign: CountPolicy + Sized {
    /// Puts an empty overflow page at the front of `primary`'s chain.
    fn add_page<'a>(
        operation: &mut HashOperation<'a, Self>,
        primary: &mut WritableChainPage<'a>,
    ) -> Result<()> {
        operation.add_page(primary)
    }

    /// Runs after a bit of the bitmap page with this number has been cleared, and both pages released.
    fn after_free(_operation: &mut HashOperation<'_, Self>, _bitmap: u32) -> Result<()> {
        Ok(())
    }

    /// Hears of each visit to a page that all writers share. Designs are compared by these counts.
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
    MetapageShared,
    BitmapExclusive,
    /// A free overflow page was put into a chain.
    Claim,
    /// The file grew by a batch of overflow pages.
    Extension,
}
