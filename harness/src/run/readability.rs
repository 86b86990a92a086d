//! Which of two counterexamples is easier to read, and where to search for an easier one.
//!
//! Under `dpor` an interleaving is easier to follow than a stale read or an early write, so those
//! go first, even at the price of more preemptions.

use crate::types::job::Position;
use crate::types::result::Violation;

/// For each search, over all its executions.
const MAX_STEPS: usize = 1_000_000;
/// No search at a higher bound would end within those steps.
pub(crate) const MAX_BOUND: usize = 3;

/// Whether its token has `dpor` search again as far as the failure, where picks would go straight
/// there.
fn is_slow_to_replay(violation: &Violation) -> bool {
    let job = violation.replayed_job();
    job.checker.is_dpor() && matches!(job.only, Some(Position::Execution(_)))
}

/// The lower, the better.
pub(crate) fn cost(violation: &Violation) -> (usize, usize, usize, bool) {
    let steps = violation.steps.len();
    (violation.reorderings(), violation.preemptions(), steps, is_slow_to_replay(violation))
}

/// How many bounds, counting from zero, may hold a better counterexample.
pub(crate) fn bounds_to_search(violation: &Violation) -> usize {
    if violation.steps.is_empty() {
        return 0;
    }
    // A preemption may stand in for each reordering.
    let own_bound = violation.preemptions() + violation.reorderings();
    own_bound + usize::from(violation.reorderings() > 0 || is_slow_to_replay(violation))
}

/// How many executions a search for a better counterexample may take.
pub(crate) fn max_executions(violation: &Violation) -> u64 {
    (MAX_STEPS / violation.steps.len()).min(20_000) as u64
}
