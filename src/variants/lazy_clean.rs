//! Lazy invalidation that drops the changes. The old bytes still answer for a new file of that id.

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::{Frame, Holds};
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy-clean",
    about: "As lazy, but the page is also marked clean",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(_: &Pool, frame: &Frame, page: PageId) {
    let content = frame.content.write();
    if content.holds == Holds::Page(page) {
        frame.forget_uses();
        frame.mark_clean();
    }
}
