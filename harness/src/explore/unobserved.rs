//! Work that no checker watches.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;
use std::sync::Mutex;

use latchwork_facade::model::Unscheduled;

use super::execution::{Execution, Resource, swap_checker};
use super::hooks;
use super::search::Search;

/// Runs `work` with no checker watching. For fixtures that are built once and kept: their cost
/// must not show in one execution and not in the next.
///
/// Its random numbers are the same in every process, or a verdict and a replay would not be.
/// It sees no variant, so that every variant starts from the same fixture.
pub fn unobserved<T>(work: impl FnOnce() -> T) -> T {
    // If an actor calls this, nothing reports what `work` uses.
    hooks::uses(Resource::Everything, false);
    let unscheduled = Unscheduled { who: "a fixture", bug: None, random: Box::new(random) };
    let backend = swap_checker(Some(Rc::new(unscheduled)));
    let execution = Execution::make_current(None);
    let search = Search::make_current(None);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    Search::make_current(search);
    swap_checker(backend);
    Execution::make_current(execution);
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// One series for the process, so that two fixtures get different identifiers.
fn random() -> u64 {
    static SERIES: Mutex<fastrand::Rng> = Mutex::new(fastrand::Rng::with_seed(0x00f1_c5ed));
    SERIES.lock().expect("it cannot panic").u64(..)
}
