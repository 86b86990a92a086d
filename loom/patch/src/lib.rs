//! `latchwork-loom`, under the name of loom, for the crates whose dependencies use loom too.

pub use latchwork_loom::*;
