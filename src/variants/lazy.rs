//! Lazy invalidation as proposed. A dirty page stays dirty, and is written to a file that is gone.

use super::{Design, Variant, flat_table};
use crate::buffer::Pool;
use crate::buffer::frame::{Frame, Holds};
use crate::buffer::table::PoolDesign;
use crate::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "lazy",
    about: "Invalidation waits for I/O, and leaves the page for the clock sweep",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(PoolDesign { table: flat_table::table, invalidate }),
};

fn invalidate(_: &Pool, frame: &Frame, page: PageId) {
    let content = frame.content.write();
    if content.holds == Holds::Page(page) {
        frame.forget_uses();
    }
}
