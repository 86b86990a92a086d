//! A safe form of lazy invalidation. The page stays mapped, but its frame is marked clean and not
//! yet read, so the old bytes are neither written back nor returned.

use super::flat_table::FlatTable;
use super::lazy::expire;
use super::{Design, Variant};
use latchwork_storage::buffer::frame::{Frame, Holds};
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy-emptied",
    about: "As lazy, but the frame also forgets the page's bytes",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(_: &FlatTable, frame: &Frame, page: PageId) {
    let mut content = frame.content.write();
    if content.holds == Holds::Page(page) {
        expire(frame);
        frame.mark_clean();
        content.holds = Holds::Nothing;
    }
}
