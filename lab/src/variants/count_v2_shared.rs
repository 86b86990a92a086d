//! Names the counting policy that ships. Its code is in `index::hash::count`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "count-v2-shared",
    about: "As count-v2, but also batch once another connection counts (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Counting),
};
