//! Alternative designs for the storage engine's structures, kept for comparison with those that
//! ship. `docs/designs.md` has the results.
//!
//! Each implements a trait of `latchwork-storage`, and none is part of a user's build. This crate
//! has no stable interface: it serves only Latchwork's own scenarios, property tests and
//! benchmarks.
//!
//! | Module | Holds |
//! |---|---|
//! | [`variants`] | The designs of the buffer mapping, the log and the hash index, one in each file |
//! | [`hash_design`] | A hash index design that is chosen at run time, and counts visits to shared pages |
//! | [`fill`] | Other ways to fill the nodes of a new B-tree |
//! | [`driver`] | Handles that work on one index or on single pages, with no table on top |

pub mod driver;
pub mod fill;
pub mod hash_design;
pub mod variants;
