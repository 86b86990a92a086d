//! Invalidation that unlinks in two steps. It walks the chain before it takes the frame header's
//! spinlock, and makes only the one store that removes the entry under it. So eviction never sees
//! an empty header whose entry is still linked, and the spinlock is held only briefly.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "two-step",
    about: "The flat table, where the entry is found first and only cut out under the spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let entry = table.lock(page);
    let unlink = entry.prepare_unlink(frame.id);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    unlink();
}
