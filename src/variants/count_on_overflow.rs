//! A connection goes to the metapage only when it has added an overflow page.

use latchwork_facade::mark;

use super::{Design, Variant};
use crate::index::hash::count::{CountPolicy, Plan};

pub(super) const VARIANT: Variant = Variant {
    name: "count-on-overflow",
    about: "Flush the count only after adding an overflow page",
    lacks: &["try-lock failed", "cap reached"],
    design: Design::Counting(|_| Box::new(OnOverflow { changes_since_page: 0 })),
};

struct OnOverflow {
    changes_since_page: u32,
}

impl CountPolicy for OnOverflow {
    fn plan(&mut self, _lag: u32, added_page: bool) -> Plan {
        if added_page {
            self.changes_since_page = 0;
            return Plan::Wait;
        }
        mark!("count batched");
        self.changes_since_page = self.changes_since_page.saturating_add(1);
        Plan::Defer
    }

    /// No constant will do: others may add every page that this connection fills.
    fn lag_bound(&self) -> u32 {
        self.changes_since_page
    }
}
