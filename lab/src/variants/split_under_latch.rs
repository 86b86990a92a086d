//! A B-tree that does nothing ahead of a split. A split that finds no free page extends the file
//! while it holds the leaf, as in PostgreSQL, but by a batch of pages.

use super::{Design, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "split-under-latch",
    about: "A split gets its page while it holds the leaf",
    lacks: LACKS,
    design: Design::Allocation(|_, _, attempt| attempt(None)),
};

/// Only the top-up after an insert notes spare pages in the metapage. Without it, those that are
/// left at closing wait for vacuum to find them.
pub(super) const LACKS: &[&str] = &["tree metapage"];
