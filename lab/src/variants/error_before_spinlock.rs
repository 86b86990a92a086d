//! `two_step`, with the error of `error_keeps_spinlock`. The walk comes before the spinlock and
//! before any change to the mapping, so the second attempt finds everything as it was.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use crate::failing_walk::fail_and_retry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "error-before-spinlock",
    about: "As two-step, and the walk before the header's spinlock fails once",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    fail_and_retry(|walk| {
        frame.discard_changes(page);
        let entry = table.lock(page);
        walk?;
        let unlink = entry.prepare_unlink(frame.id);
        let mut header = frame.header.lock();
        if *header == Some(page) {
            frame.unmap(&mut header);
            unlink();
        } else {
            mark!("evicted before it was invalidated");
        }
        Ok(())
    });
}
