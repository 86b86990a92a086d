//! Invalidation that unlinks the entry while it holds the frame header's spinlock.
//!
//! This was the first fix proposed for the race in `unlock_then_unlink`. It closes the race, but
//! holds a spinlock for the walk of a whole chain.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use latchwork_storage::buffer::MappingEntry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "unlink-under-spinlock",
    about: "The flat table, where the chain is walked under the header's spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut entry = table.lock(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    entry.unlink(frame.id);
}
