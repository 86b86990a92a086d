//! What a scenario is told when it is more than a checker can explore, and what to do about it.

use latchwork_facade::model::Site;

use crate::types::job::Checker;
use crate::types::rules::{NOT_DETERMINISTIC, TOO_MANY_STEPS};

/// As [`Limit::ManyTimeouts`](crate::Limit::ManyTimeouts) says.
pub(super) const MAX_TIMEOUTS: usize = 2;

/// The most steps in one execution. Loom's clocks overflow at about three times the lower limit.
pub(super) fn max_steps(checker: Checker) -> usize {
    match checker {
        Checker::ShuttleRandom | Checker::DporRandom => 1_000_000,
        Checker::Dpor => 100_000,
        _ => 20_000,
    }
}

pub(super) fn line_of(site: Site) -> String {
    format!("{}:{}", site.file(), site.line())
}

pub(super) fn not_deterministic(site: Option<Site>) -> String {
    let place = site.map(|site| format!(", from {} on", line_of(site)));
    format!(
        "the same schedule ran differently{}. Make all state in the scenario or from the facade's \
         types, and use no clock, randomness or HashMap order from outside the facade",
        place.unwrap_or_default()
    )
}

pub(super) fn too_many_actors(checker: Checker, max: usize) -> String {
    let others = if checker == Checker::Loom {
        "`dpor`, `dfs`, `pct` or `threads`"
    } else {
        "`dpor` or `threads`"
    };
    format!(
        "{checker} runs at most {max} actors in an execution, counting those that spawn and \
         those that have ended. Use fewer, or declare only {others} for this scenario"
    )
}

pub(super) fn too_many_steps(checker: Checker) -> String {
    let max = max_steps(checker);
    format!(
        "one execution took over {max} steps. Put the facade's `spin_loop` or `yield_now` \
         in each loop that waits, make sure that it can end, or give the actors less to do"
    )
}

/// The rule and message for a panic that is loom giving up.
pub(super) fn behind_loom_panic(panic: &str) -> Option<(&'static str, String)> {
    if panic.contains("Is the model fully deterministic?") {
        return Some((NOT_DETERMINISTIC, not_deterministic(None)));
    }
    let is_too_long = panic.contains("Model exceeded maximum number of branches");
    is_too_long.then(|| (TOO_MANY_STEPS, too_many_steps(Checker::Loom)))
}
