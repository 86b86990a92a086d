//! `unlink_under_spinlock`, with an error raised in the walk of the chain, and PostgreSQL's recovery
//! from it: the partition lock is released, and the spinlock is not.
//!
//! This is unsafe. The next thread that wants the frame's header spins for ever.

use std::mem::ManuallyDrop;

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use crate::failing_walk::fail_and_retry;
use latchwork_storage::buffer::MappingEntry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "error-keeps-spinlock",
    about: "The walk under the header's spinlock fails once, and nothing releases the spinlock",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    fail_and_retry(|walk| {
        frame.discard_changes(page);
        let mut entry = table.lock(page);
        let mut header = ManuallyDrop::new(frame.header.lock());
        if **header == Some(page) {
            frame.unmap(&mut header);
            walk?;
            entry.unlink(frame.id);
        } else {
            mark!("evicted before it was invalidated");
        }
        drop(ManuallyDrop::into_inner(header));
        Ok(())
    });
}
