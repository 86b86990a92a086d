//! A connection goes to the metapage only when it has added an overflow page.

use latchwork_facade::mark;

use super::{Design, Variant};
use crate::index::hash::count::{CountPolicy, Plan};

pub(super) const VARIANT: Variant = Variant {
    name: "count-on-overflow",
    about: "Flush the count only after adding an overflow page",
    lacks: &["try-lock failed", "cap reached"],
    design: Design::Counting(|_| Box::new(OnOverflow)),
};

struct OnOverflow;

impl CountPolicy for OnOverflow {
    fn plan(&mut self, _lag: u32, added_page: bool) -> Plan {
        if added_page {
            return Plan::Wait;
        }
        mark!("count batched");
        Plan::Defer
    }

    /// There is none: others may add every page that this connection fills.
    fn lag_bound(&self) -> u32 {
        u32::MAX
    }
}
