//! Names the buffer mapping that ships. Its code is in `buffer::radix`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "radix-table",
    about: "A radix tree for each file, with lock-free hits (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Pool),
};
