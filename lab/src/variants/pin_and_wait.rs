//! Invalidation that treats the frame as eviction treats a victim: it pins the frame, and unmaps it
//! only when that is the sole pin. Where eviction would give up, it waits.
//!
//! `pin-first` unmaps a frame that others have pinned, and so never waits for a reader. Here, two
//! threads must not invalidate one page at once, or each would wait for the other's pin.

use latchwork_facade::{mark, thread};

use super::flat_table::{self, FlatTable};
use super::{Design, Variant};
use latchwork_storage::buffer::MappingEntry;
use latchwork_storage::buffer::frame::Frame;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "pin-and-wait",
    about: "The flat table, where invalidation pins the frame and waits for the other pins to go",
    lacks: flat_table::LACKS,
    design: Design::Pool(|pool| Box::new(FlatTable::for_pool(pool, invalidate))),
};

fn invalidate(table: &FlatTable, frame: &Frame, page: PageId) {
    let _pin = frame.pin();
    frame.discard_changes(page);
    loop {
        // A lookup pins under this lock, so none can come between the test and the unlink.
        let mut entry = table.lock(page);
        let mut header = frame.header.lock();
        if *header != Some(page) {
            return mark!("evicted before it was invalidated");
        }
        if frame.state().pins() == 1 {
            frame.unmap(&mut header);
            drop(header);
            return entry.unlink(frame.id);
        }
        // The other pin may be an evictor's, which needs both locks before it can give up.
        drop((header, entry));
        while frame.state().pins() > 1 {
            thread::yield_now();
        }
    }
}
