//! As `error_keeps_spinlock`, but recovery from the error releases the spinlock too.
//!
//! This is still unsafe. The header has been emptied and the entry is still linked, so the second
//! attempt takes the page for evicted, and the entry stays on its chain for the frame's next page
//! to overwrite.

use latchwork_facade::mark;

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use crate::failing_walk::fail_and_retry;
use latchwork_storage::buffer::MappingEntry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "error-releases-spinlock",
    about: "The walk under the header's spinlock fails once, and the spinlock is released",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    fail_and_retry(|walk| {
        frame.discard_changes(page);
        let mut entry = table.lock(page);
        let mut header = frame.header.lock();
        if *header == Some(page) {
            frame.unmap(&mut header);
            walk?;
            entry.unlink(frame.id);
        } else {
            mark!("evicted before it was invalidated");
        }
        Ok(())
    });
}
