//! Lazy invalidation that visits no frame at all, and leaves every page to the clock sweep.
//!
//! The proposal has two steps: keep new I/O on the file from starting, and wait for the I/O in
//! progress. Removing a file already does both, under its descriptor's exclusive lock. So this is
//! the flat table with nothing left for invalidation to do.
//!
//! It is unsafe in the ways of both `lazy` and `lazy_clean`. The repair in `lazy_emptied` needs a
//! visit to each frame.

use super::flat_table::{FlatTable, pin_first};
use super::{Design, Variant};
use latchwork_storage::buffer::frame::{Frame, FrameId};
use latchwork_storage::buffer::radix::TreeRef;
use latchwork_storage::buffer::{MappedPage, Mapping, MappingEntry};
use latchwork_storage::damage::Damage;
use latchwork_storage::page::{FileId, PageId};

pub(super) const VARIANT: Variant = Variant {
    name: "lazy-no-scan",
    about: "Invalidation visits no frame, and leaves every page for the clock sweep",
    lacks: &["guess was wrong", "node reused", "tree grown", "evicted before it was invalidated"],
    design: Design::Pool(|pool| Box::new(Unscanned(FlatTable::for_pool(pool, pin_first)))),
};

struct Unscanned(FlatTable);

impl Mapping for Unscanned {
    fn for_each_from(&self, _: &[Frame], _: PageId, _: &mut dyn FnMut(MappedPage)) {}

    fn tree_of(&self, file: FileId) -> Option<TreeRef> {
        self.0.tree_of(file)
    }

    fn find(&self, page: PageId, found: &mut dyn FnMut(FrameId)) {
        self.0.find(page, found);
    }

    fn lock_entry(&self, page: PageId) -> Box<dyn MappingEntry + '_> {
        self.0.lock_entry(page)
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        self.0.invalidate(frame, page);
    }

    fn check(&self, inspect: &mut dyn FnMut(&[MappedPage])) -> Vec<Damage> {
        self.0.check(inspect)
    }
}
