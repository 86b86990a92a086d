//! Estimates the work of a lookup, without walking the whole of a long chain.

use super::cells::HashCode;
use super::chain::{ChainCursor, ChainPage, Split};
use super::design::HashDesign;
use super::handle::HashHandle;
use crate::buffer::PageRead;
use crate::error::Result;

impl<D: HashDesign> HashHandle<D> {
    /// Counts the entries that have `code`, and adds one for each overflow page that a lookup must
    /// read to find them. Once the sum has passed `limit`, it may stop and return what it has so far.
    pub fn estimate(&mut self, code: HashCode, limit: u64) -> Result<u64> {
        let mut operation = self.operation();
        let primary: ChainPage<PageRead<'_>> = operation.bucket_of(code)?;
        if matches!(primary.header().split(), Split::Filling { .. }) {
            // Some entries may still be in the old bucket. That is rare, so just look them up.
            drop(primary);
            let mut total = 0;
            return self.lookup(code, &mut |_| total += 1).map(|()| total);
        }
        let count = |page: &ChainPage<PageRead<'_>>| page.cells().find(code).count() as u64;
        let mut total = count(&primary);
        let mut walk = ChainCursor::after(&primary);
        while total <= limit
            && let Some(page) = walk.step(operation.session)?
        {
            total += 1 + count(&page);
        }
        Ok(total)
    }
}
