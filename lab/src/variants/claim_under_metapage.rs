//! The allocation of overflow pages that `claim_v3` is compared with. Every allocation and every
//! free latches the metapage exclusively, bitmap pages are searched under exclusive latches, and
//! the file grows by one page at a time.
//!
//! PostgreSQL releases the metapage during the search, and latches it again while it holds the
//! bitmap page. That is the reverse of Latchwork's lock order, so this version holds the metapage
//! throughout.

use super::{Design, Variant};
use crate::hash_design::{Claiming, Operation};
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::WritableChainPage;

pub(super) const VARIANT: Variant = Variant {
    name: "claim-under-metapage",
    about: "Latch the metapage for each claim and each free, and extend by one page",
    lacks: &[
        "free bit taken by another",
        "free bit found under the metapage",
        "metapage copy refreshed for a claim",
    ],
    design: Design::Claiming(Claiming { add_page, after_free }),
};

fn add_page<'a>(operation: &mut Operation<'a>, primary: &mut WritableChainPage<'a>) -> Result<()> {
    let mut metapage = operation.latch_meta_exclusive()?;
    for number in operation.state.meta.search_from.get()..operation.state.meta.bitmaps() {
        let mut bitmap = operation.latch_bitmap_exclusive(number)?;
        let Some(bit) = bitmap.free_bits().next() else { continue };
        let slot = operation.require_claimable(number, bit)?;
        operation.add_slots(&mut metapage, 0, number, None)?;
        return operation.claim(primary, &mut bitmap, slot);
    }
    let (mut bitmap, slot) = operation.extend(&mut metapage, 1)?;
    operation.claim(primary, &mut bitmap, slot)
}

/// Lowers the metapage's search hint, so that the next search includes this bitmap page.
fn after_free(operation: &mut Operation<'_>, bitmap: u32) -> Result<()> {
    let mut metapage = operation.latch_meta_exclusive()?;
    let lowest = operation.state.meta.search_from.get().min(bitmap);
    operation.add_slots(&mut metapage, 0, lowest, None)
}
