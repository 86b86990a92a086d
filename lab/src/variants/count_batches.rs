//! Counting in fixed batches: a connection waits for the metapage once in 64 changes, whether or
//! not the latch is contended.

use latchwork_facade::mark;

use super::{Design, Variant};
use crate::hash_design::Counting;
use latchwork_storage::index::hash::{CountAction, CountPolicy};

pub(super) const VARIANT: Variant = Variant {
    name: "count-batches",
    about: "Wait for the metapage once in 64 changes",
    lacks: &["try-lock failed"],
    // The size comes from the tuning, so that scenarios can shrink it.
    design: Design::Counting(|tuning| Box::new(Batches { size: 2 * tuning.cap })),
};

struct Batches {
    size: u32,
}

impl CountPolicy for Batches {
    fn plan(&mut self, lag: u32, _added_page: bool) -> CountAction {
        if lag < self.size {
            mark!("count batched");
            return CountAction::Defer;
        }
        mark!("cap reached");
        CountAction::Wait
    }
}

impl Counting for Batches {
    fn lag_bound(&self) -> u32 {
        self.size - 1
    }
}
