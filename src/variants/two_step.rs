//! Two-step deletion: the walk happens before the spinlock, and one store inside it.

use latchwork_facade::mark;

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::Frame;
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "two-step",
    about: "The flat table, where the entry is found first and only cut out under the spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(pool: &Pool, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut entry = pool.table().lock_entry(page);
    let unlink = entry.prepare_unlink(frame.id);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    unlink();
}
