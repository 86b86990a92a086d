//! Invalidation in PostgreSQL's order of steps: empty the frame's header, release its spinlock, and
//! then unlink the entry.
//!
//! This is unsafe on the flat table. Before the unlink, the clock sweep can see the empty header
//! and reuse the frame. That overwrites an entry which is still on its old chain, so that chain
//! runs into another.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use latchwork_storage::buffer::Mapping;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "unlock-then-unlink",
    about: "The flat table, where an unpinned frame's header is emptied and released before its entry is unlinked",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

pub(super) fn invalidate(table: &impl Mapping, frame: &Frame, page: PageId) {
    frame.discard_changes(page);
    let mut entry = table.lock_entry(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    drop(header);
    entry.unlink(frame.id);
}
