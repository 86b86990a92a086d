//! The flat table with each page's hash in its entry. A search compares the hash first, and the key
//! only if that matches.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, Label};

use super::{Design, Variant, flat_table};
use crate::chained_table::{Chain, ChainedTable, Layout};
use latchwork_storage::buffer::frame::FrameId;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "stored-hash",
    about: "The flat table, where a search compares a stored hash before the key",
    lacks: flat_table::LACKS,
    design: Design::Pool(ChainedTable::<StoredHash>::for_pool),
};

pub struct StoredHash(AtomicU32);

#[inline]
fn short_hash(page: PageId) -> u32 {
    (flat_table::hash(page.to_bits()) >> 32) as u32
}

impl Layout for StoredHash {
    fn new(frame: u32) -> Self {
        Self(AtomicU32::new(0).labelled(Label::new("entry hash").at(frame)))
    }

    #[inline]
    fn search(chain: Chain<'_, Self>, page: PageId) -> Option<FrameId> {
        let hash = short_hash(page);
        chain.walk().map(|(_, frame)| frame).find(|&frame| {
            let entry = chain.entry_of(frame);
            entry.extra.0.load(Relaxed) == hash && entry.page().to_bits() == page.to_bits()
        })
    }

    #[inline]
    fn after_link(chain: Chain<'_, Self>, frame: FrameId, page: PageId) {
        chain.entry_of(frame).extra.0.store(short_hash(page), Relaxed);
    }

    #[inline]
    fn unlink(chain: Chain<'_, Self>, frame: FrameId) {
        if let Some((link, _)) = chain.walk().find(|&(_, found)| found == frame) {
            link.store(chain.entry_of(frame).next.load(Relaxed), Relaxed);
        }
    }

    fn is_right(&self, page: PageId, _: Option<FrameId>) -> bool {
        self.0.load(Relaxed) == short_hash(page)
    }
}
