//! Nobody proposed this. It is the nesting that `unlink-under-spinlock` was feared to have, and it
//! does deadlock against eviction, which takes the two locks the other way round.

use latchwork_facade::mark;

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::Frame;
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "partition-under-spinlock",
    about: "The flat table, where the partition lock too is taken under the header's spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(pool: &Pool, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    let mut entry = pool.table().lock_entry(page);
    frame.unmap(&mut header);
    entry.unlink(frame.id);
}
