//! The pages at the start of a table in which the transaction in progress sees no row.
//!
//! The heap remembers only what has been deleted by commits. This spares a transaction that takes a
//! table's first row many times over from passing all those that it has deleted itself. Nobody
//! else's insert can matter to its snapshot, so it is kept by the connection.

use std::cell::Cell;
use std::ops::Range;

use latchwork_storage::heap::RowId;
use latchwork_storage::txn::{Txn, Viewpoint};

/// The first page after a heap's metapage.
const FIRST_PAGE: u32 = 1;

/// The viewpoint of the transaction that this is known of, and the first page in which it may see a
/// row. A change of definition can move a transaction to a new snapshot, so its id would not do.
#[derive(Default)]
pub(super) struct DrainedPages(Cell<(Viewpoint, u32)>);

impl DrainedPages {
    /// Notes that the transaction sees no row in `pages`, and returns them with any others that it
    /// is known to see none in.
    pub(super) fn extend(&self, txn: &Txn, pages: Range<u32>) -> Range<u32> {
        let (owner, end) = self.0.get();
        let Some(viewpoint) = txn.viewpoint().filter(|_| txn.has_id()) else { return pages };
        let end = if owner == viewpoint { end } else { FIRST_PAGE };
        if pages.start > end {
            return pages;
        }
        self.0.set((viewpoint, end.max(pages.end)));
        FIRST_PAGE..end.max(pages.end)
    }

    /// Must be called when the transaction inserts or restores a version.
    #[inline]
    pub(super) fn note_visible(&self, version: RowId) {
        let (owner, end) = self.0.get();
        self.0.set((owner, end.min(version.page().0)));
    }
}
