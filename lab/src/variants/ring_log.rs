//! Names the log's tail that ships. Its code is in `wal::ring`.

use super::{Design, Interface, Variant};

pub(super) const VARIANT: Variant = Variant {
    name: "ring-log",
    about: "Writers reserve their places in the log, and copy side by side (what ships)",
    lacks: &[],
    design: Design::Shipped(Interface::Log),
};
