//! The first fix that was proposed. It closes the race, and makes a spinlock section as long as a
//! chain.

use latchwork_facade::mark;

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::Frame;
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "unlink-under-spinlock",
    about: "The flat table, where the chain is walked under the header's spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(pool: &Pool, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut entry = pool.table().lock_entry(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    entry.unlink(frame.id);
}
