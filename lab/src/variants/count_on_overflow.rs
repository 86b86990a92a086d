//! Counting on overflow: a connection updates the count in the metapage only when it has added an
//! overflow page.

use latchwork_facade::mark;

use super::{Design, Variant};
use crate::hash_design::Counting;
use latchwork_storage::index::hash::{CountAction, CountPolicy};

pub(super) const VARIANT: Variant = Variant {
    name: "count-on-overflow",
    about: "Flush the count only after adding an overflow page",
    lacks: &["try-lock failed", "cap reached"],
    design: Design::Counting(|_| Box::new(OnOverflow)),
};

struct OnOverflow;

impl CountPolicy for OnOverflow {
    fn plan(&mut self, _lag: u32, added_page: bool) -> CountAction {
        if added_page {
            return CountAction::Wait;
        }
        mark!("count batched");
        CountAction::Defer
    }
}

impl Counting for OnOverflow {
    /// There is no bound, since other connections may add every page that this one fills.
    fn lag_bound(&self) -> u32 {
        u32::MAX
    }
}
