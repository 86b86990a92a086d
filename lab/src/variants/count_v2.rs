//! Counting by try-lock, in batches once a try has failed. It is the policy that ships, except that
//! connections which take turns at the metapage, and never meet there, do not batch.

use super::{Design, Variant};
use crate::hash_design::Counting;
use latchwork_storage::index::hash::{AdaptiveCounting, CountAction, CountPolicy};

pub(super) const VARIANT: Variant = Variant {
    name: "count-v2",
    about: "Try-lock, and batch once contended",
    lacks: &[],
    design: Design::Counting(|tuning| Box::new(OnFailedTry(AdaptiveCounting::new(tuning)))),
};

/// Passes on everything but `found_count_changed`.
struct OnFailedTry(AdaptiveCounting);

impl CountPolicy for OnFailedTry {
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction {
        self.0.plan(lag, added_page)
    }

    fn found_latch_taken(&mut self) {
        self.0.found_latch_taken();
    }

    fn is_avoiding_contention(&self) -> bool {
        self.0.is_avoiding_contention()
    }

    fn found_itself_alone(&mut self) {
        self.0.found_itself_alone();
    }
}

impl Counting for OnFailedTry {
    fn lag_bound(&self) -> u32 {
        self.0.lag_bound()
    }
}
