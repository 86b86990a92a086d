//! Invalidation that takes the partition lock while it holds the frame header's spinlock. It
//! deadlocks against eviction, which takes the two in the opposite order.
//!
//! Nobody proposed this design. It shows the deadlock that `unlink-under-spinlock` was feared to
//! have.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use latchwork_storage::buffer::MappingEntry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "partition-under-spinlock",
    about: "The flat table, where the partition lock too is taken under the header's spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    let mut entry = table.lock(page);
    frame.unmap(&mut header);
    entry.unlink(frame.id);
}
