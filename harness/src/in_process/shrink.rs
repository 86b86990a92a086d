//! Shortens the counterexample of a loom test, by searching again with few preemptions.

use std::time::Duration;

use super::loom_model::LoomTest;
use crate::run::readability::{MAX_BOUND, bounds_to_search, cost, max_executions};
use crate::types::job::{Checker, Job};
use crate::types::result::{JobResult, Violation};

/// The threads of a failed execution sleep with all that they hold. If that includes one of std's
/// locks, the next execution may wait for it, and the counterexample then stays as it is.
const PATIENCE: Duration = Duration::from_secs(3);

/// The same result, with a counterexample of the same fault that is no harder to read.
pub(super) fn shrunk(test: &LoomTest, mut result: JobResult) -> JobResult {
    let best = result.violation.as_mut().expect("it has failed");
    if std::env::var_os("LATCHWORK_NO_SHRINK").is_some() {
        return result;
    }
    let variant = best.replayed_job().variant;
    // One bound at a time, since a search stops at its first failure, which may be of another kind.
    for bound in (0..bounds_to_search(best)).take(MAX_BOUND + 1) {
        let preemptions = Some(bound as u8);
        let job = Job {
            checker: Checker::Dpor,
            preemptions,
            searches: true,
            variant: variant.clone(),
            ..test.job.clone()
        };
        let Some(other) = test.start(&job, max_executions(best)).result_unless_stuck(PATIENCE)
        else {
            break;
        };
        if let Some(found) =
            other.violation.filter(|it| is_same_fault(it, best) && cost(it) < cost(best))
        {
            *best = found;
            if best.reorderings() == 0 {
                break;
            }
        }
    }
    result
}

/// `#[should_panic(expected = ..)]` may look for any part of a panic's message.
fn is_same_fault(one: &Violation, other: &Violation) -> bool {
    one.rule == other.rule && (one.rule != "panic" || one.message == other.message)
}
