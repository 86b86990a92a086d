//! The flat table with doubly linked chains. An entry knows the one before it, so it is unlinked
//! without a walk. In exchange, linking and unlinking also write to the entry after it.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, Label};

use super::flat_table::{self, END};
use super::{Design, Variant};
use crate::chained_table::{Chain, ChainedTable, Layout};
use latchwork_storage::buffer::frame::FrameId;
use latchwork_storage::page::PageId;

pub(super) const VARIANT: Variant = Variant {
    name: "doubly-linked",
    about: "The flat table, where an entry also links to the one before it",
    lacks: flat_table::LACKS,
    design: Design::Pool(ChainedTable::<BackLink>::for_pool),
};

/// The frame before this one on its chain, or `END` if it is the first.
pub struct BackLink(AtomicU32);

impl Layout for BackLink {
    fn new(frame: u32) -> Self {
        Self(AtomicU32::new(END).labelled(Label::new("entry previous").at(frame)))
    }

    #[inline]
    fn search(chain: Chain<'_, Self>, page: PageId) -> Option<FrameId> {
        let mut frames = chain.walk().map(|(_, frame)| frame);
        frames.find(|&frame| chain.entry_of(frame).page().to_bits() == page.to_bits())
    }

    #[inline]
    fn after_link(chain: Chain<'_, Self>, frame: FrameId, _: PageId) {
        let entry = chain.entry_of(frame);
        entry.extra.0.store(END, Relaxed);
        if let Some(next) = chain.entry(entry.next.load(Relaxed)) {
            next.extra.0.store(frame.0, Relaxed);
        }
    }

    #[inline]
    fn unlink(chain: Chain<'_, Self>, frame: FrameId) {
        let entry = chain.entry_of(frame);
        let previous = entry.extra.0.load(Relaxed);
        let next = entry.next.load(Relaxed);
        chain.entry(previous).map_or(chain.head, |previous| &previous.next).store(next, Relaxed);
        if let Some(next) = chain.entry(next) {
            next.extra.0.store(previous, Relaxed);
        }
    }

    fn is_right(&self, _: PageId, previous: Option<FrameId>) -> bool {
        self.0.load(Relaxed) == previous.map_or(END, |frame| frame.0)
    }
}
