//! Lazy invalidation, as proposed on pgsql-hackers: the page stays mapped, and is left for the
//! clock sweep to evict.
//!
//! This is unsafe. A dirty page stays dirty, and is later written to a file that has been removed.

use super::flat_table::FlatTable;
use super::{Design, Variant};
use latchwork_storage::buffer::frame::{Frame, Holds};
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy",
    about: "Invalidation waits for I/O, and leaves the page for the clock sweep",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(_: &FlatTable, frame: &Frame, page: PageId) {
    let content = frame.content.write();
    if content.holds == Holds::Page(page) {
        expire(frame);
    }
}

/// Makes the frame the next victim that the clock hand meets, unless somebody has it pinned.
pub(super) fn expire(frame: &Frame) {
    drop(frame.visit_for_clock(true));
}
