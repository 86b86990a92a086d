//! Counting by try-lock: every change tries to latch the metapage, and stays pending if that fails.
//! A connection waits for the latch only when its pending count reaches the cap, or after it has
//! added an overflow page.

use latchwork_facade::mark;

use super::{Design, Variant};
use crate::hash_design::Counting;
use latchwork_storage::index::hash::{CountAction, CountPolicy};

pub(super) const VARIANT: Variant = Variant {
    name: "count-v1",
    about: "Try-lock on every change, and wait once 32 are pending",
    lacks: &["count batched"],
    design: Design::Counting(|tuning| Box::new(TryLock { cap: tuning.cap })),
};

struct TryLock {
    cap: u32,
}

impl CountPolicy for TryLock {
    fn plan(&mut self, lag: u32, added_page: bool) -> CountAction {
        if lag >= self.cap {
            mark!("cap reached");
            return CountAction::Wait;
        }
        if added_page { CountAction::Wait } else { CountAction::Try }
    }
}

impl Counting for TryLock {
    fn lag_bound(&self) -> u32 {
        self.cap - 1
    }
}
