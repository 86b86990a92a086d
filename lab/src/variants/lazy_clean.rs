//! Lazy invalidation that also marks the page clean, so that it is never written back.
//!
//! This is still unsafe. The old bytes stay in the pool, and are returned as the page of a new file
//! that gets the same id.

use super::flat_table::FlatTable;
use super::lazy::expire;
use super::{Design, Variant};
use latchwork_storage::buffer::frame::{Frame, Holds};
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy-clean",
    about: "As lazy, but the page is also marked clean",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(_: &FlatTable, frame: &Frame, page: PageId) {
    let content = frame.content.write();
    if content.holds == Holds::Page(page) {
        expire(frame);
        frame.mark_clean();
    }
}
