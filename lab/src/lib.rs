//! Alternative designs for the storage engine's structures, kept for comparison with those that
//! ship. `docs/designs.md` has the results.
//!
//! Each implements a trait of `latchwork-storage`, and none is part of a user's build. This crate
//! has no stable interface: it serves only Latchwork's own scenarios, property tests and
//! benchmarks.
//!
//! | Module | Holds |
//! |---|---|
//! | [`variants`] | The designs of the buffer mapping, the log and both indexes, one in each file |
//! | [`hash_design`] | A hash index design that is chosen at run time, and counts visits to shared pages |
//! | [`tree_design`] | The interface of the ways in which a B-tree gets the page for a split |
//! | [`chained_table`] | A flat table with one more word in each entry, which two variants put to use |
//! | [`fill`] | Other ways to fill the nodes of a new B-tree |
//! | [`driver`] | Handles that work on one index or on single pages, with no table on top |

pub mod chained_table;
pub mod driver;
mod duplicate_pages;
mod failing_walk;
pub mod fill;
pub mod hash_design;
pub mod tree_design;
pub mod variants;
