//! Names the B-tree's supply of pages that ships. Its code is in `index::btree::space`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "split-from-reserve",
    about: "A split takes a spare page, and the reserve is topped up afterwards (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Allocation),
};
