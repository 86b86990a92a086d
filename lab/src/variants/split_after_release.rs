//! A B-tree whose insert, on finding its leaf full, releases the leaf, gets a free page into the
//! pool, and then starts again.
//!
//! The second descent is the recheck. Another thread may have split the leaf meanwhile, or inserted
//! a rival for a unique key, and the page then goes back unused. Only the leaf's split is provided
//! for: a parent that splits too gets its page under the latch.

use latchwork_facade::mark;

use super::{Design, Variant, split_under_latch};
use crate::tree_design::Attempt;
use latchwork_storage::buffer::Latched;
use latchwork_storage::error::{Details, Error, Result};
use latchwork_storage::index::btree::{BTree, BTreeHandle};
use latchwork_storage::page::Lsn;

pub(super) const VARIANT: Variant = Variant {
    name: "split-after-release",
    about: "An insert releases a full leaf, gets a page, and checks again",
    lacks: split_under_latch::LACKS,
    design: Design::Allocation(insert),
};

fn insert(tree: &BTree, handle: &BTreeHandle, attempt: Attempt<'_>) -> Result<bool> {
    let mut was_full = false;
    let outcome = attempt(Some(&mut |_| {
        was_full = true;
        Err(Error::LimitReached(Details::new("the leaf is full")))
    }));
    if !was_full {
        return outcome;
    }
    // The page stays out of the free-space map, so that no other split takes it. It cannot stay
    // latched, since a new node comes after a leaf in the lock order.
    let mut page = Some(handle.take_free_page()?.page.id().number);
    let outcome = attempt(Some(&mut |_| {
        // With no LSN, it sorts before every deleted page. A split checks whichever it takes.
        page.take().into_iter().for_each(|page| tree.free_space.hint(Lsn(0), page));
        Ok(Vec::new())
    }));
    if let Some(unused) = page {
        mark!("page not needed after all");
        tree.free_space.hint(Lsn(0), unused);
    }
    outcome
}
