//! Chooses schedules, for the checkers that run one schedule at a time: shuttle's, and `dpor` when it
//! has a bound or samples.
//!
//! | Module | Job |
//! |---|---|
//! | `decisions` | The tree of choices, and the path through it that one execution takes |
//! | `depth_first` | Every schedule within a number of preemptions |
//! | `focus` | Leaves out the preemptions that cannot change an outcome |
//! | `visited` | Leaves out what follows a state that has been explored, in a loom test |
//! | `frontier`, `random_walk` | Seeded samples |
// Only the crash checker samples a tree of decisions.
#![cfg_attr(not(feature = "shuttle"), allow(dead_code))]

mod decisions;
mod depth_first;
mod focus;
mod frontier;
mod random_walk;
mod visited;

pub(super) use decisions::{Decisions, NotDeterministic};
pub(super) use depth_first::{DepthFirst, UNBOUNDED};
pub(super) use focus::{Cause, Transitions};
#[cfg(feature = "shuttle")]
pub(super) use frontier::Frontier;
pub(super) use random_walk::RandomWalk;
pub(super) use visited::AccessKind;
