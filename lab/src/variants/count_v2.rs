//! Names the counting policy that ships. Its code is in `index::hash::count`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "count-v2",
    about: "Try-lock, and batch once contended (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Counting),
};
