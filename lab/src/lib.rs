//! Other designs for the storage engine's structures, kept for comparison with those that ship.
//!
//! Each implements a trait of `latchwork-storage`, and none is part of a user's build. This crate
//! promises nothing to anyone but Latchwork's own scenarios, properties and benchmarks.
//!
//! | Module | Holds |
//! |---|---|
//! | [`variants`] | The designs of the buffer mapping and of the hash index, one in each file |
//! | [`hash_design`] | Chooses a hash index's design at run time, and counts its visits to shared pages |
//! | [`fill`] | Other ways to fill the nodes of a new B-tree |
//! | [`driver`] | Works on one index or on single pages, with no table on top, so that designs can be compared |

pub mod driver;
pub mod fill;
pub mod hash_design;
pub mod variants;
