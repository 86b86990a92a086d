//! Our own checker, for the RC11 memory model with C++20's release sequences.
//!
//! An execution is a *graph*. Its events are the operations of each thread, in *program order*. Each
//! read *reads from* one write, and the writes to each atomic are in a *modification order*. RC11
//! allows a graph if it meets four conditions:
//!
//! | Condition | Meaning | Kept by |
//! |---|---|---|
//! | Coherence | No access is placed before a write that happens before it, or that a read before it saw | `graph`: the *floor* |
//! | Atomicity | A read-modify-write comes right after the write that it reads | `memory`: the placements |
//! | SC | The `SeqCst` events can be put in one order | `seq_cst` |
//! | No cycles | Program order and reads-from have no cycle, so there is no load buffering | Adding each read after its write |
//!
//! The model is that of "Repairing Sequential Consistency in C/C++11" (Lahav, Vafeiadis, Kang, Hur and
//! Dreyer, PLDI 2017). Two engines explore it:
//!
//! | Engine | Explores | With |
//! |---|---|---|
//! | `exhaustive` | Every graph, once | `worklist`, `revisit`, `replay` and `retries` |
//! | `scheduled` | The graphs that some schedule shows within a bound, or a sample of them | The schedules of `explore::schedule` |
//!
//! Both run the actors as coroutines on the calling thread, and keep no state outside that thread.

mod coroutines;
mod exhaustive;
mod graph;
mod memory;
mod replay;
mod retries;
mod revisit;
mod scheduled;
mod seq_cst;
#[cfg(all(test, feature = "shuttle"))]
mod tests;
mod view;
mod worklist;

use std::sync::Arc;

use super::{Explorer, Search, allocator};
use crate::types::job::Position;
use crate::types::loom_rules::EVERY_SCHEDULE;
use crate::types::scenario::Extent;
use exhaustive::NeedsSchedules;

pub(super) struct Dpor;

impl Explorer for Dpor {
    fn explore(&self, search: &Arc<Search>) {
        match (&search.job.only, search.extent) {
            (Some(Position::Execution(_)), _) | (None, Extent::Everything) => {
                if let Err(NeedsSchedules) = exhaustive::explore(search) {
                    scheduled::explore(search, Extent::Preemptions(EVERY_SCHEDULE));
                }
            }
            (_, extent) => scheduled::explore(search, extent),
        }
        allocator::free_log();
    }
}
