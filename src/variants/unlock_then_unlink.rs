//! PostgreSQL's order of steps, on the flat table. The clock sweep can see the empty header and
//! overwrite an entry that is still on its old chain.

use latchwork_facade::mark;

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::Frame;
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "unlock-then-unlink",
    about: "The flat table, where an unpinned frame's header is emptied and released before its entry is unlinked",
    lacks: flat_table::LACKS,
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

pub(super) fn invalidate(pool: &Pool, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut entry = pool.table().lock_entry(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    drop(header);
    entry.unlink(frame.id);
}
