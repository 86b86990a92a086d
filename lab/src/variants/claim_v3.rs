//! Names the allocation of overflow pages that ships. Its code is in `index::hash::overflow`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "claim-v3",
    about: "Search under a shared latch, recheck, and extend in batches (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Claiming),
};
