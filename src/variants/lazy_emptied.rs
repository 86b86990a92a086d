//! Lazy invalidation that is safe: the entry stays, but the frame is as if it had not yet been read.

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::{Frame, Holds};
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy-emptied",
    about: "As lazy, but the frame also forgets the page's bytes",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(_: &Pool, frame: &Frame, page: PageId) {
    let mut content = frame.content.write();
    if content.holds == Holds::Page(page) {
        frame.forget_uses();
        frame.mark_clean();
        content.holds = Holds::Nothing;
    }
}
