//! Exact counting: every change waits for the metapage and updates the count, as in PostgreSQL 18.

use super::{Design, Variant};
use crate::hash_design::Counting;
use latchwork_storage::index::hash::{CountAction, CountPolicy};

pub(super) const VARIANT: Variant = Variant {
    name: "count-exact",
    about: "Every change waits for the metapage",
    lacks: &["try-lock failed", "count batched", "cap reached"],
    design: Design::Counting(|_| Box::new(Exact)),
};

struct Exact;

impl CountPolicy for Exact {
    fn plan(&mut self, _lag: u32, _added_page: bool) -> CountAction {
        CountAction::Wait
    }
}

impl Counting for Exact {
    fn lag_bound(&self) -> u32 {
        0
    }
}
