//! What a scenario is told when it is more than a checker can explore, and what to do about it.

use std::sync::atomic::Ordering::SeqCst;

use latchwork_facade::model::Site;

use super::trace::{Action, Recorded};
use crate::job::Checker;

pub(super) const NOT_DETERMINISTIC: &str = "not-deterministic";
pub(super) const TOO_MANY_ACTORS: &str = "too-many-actors";
pub(super) const TOO_MANY_STEPS: &str = "too-many-steps";

/// What a pass may have modelled only in part, as its list of objects says it.
pub(super) const LOOPS: &str = "waiting loops (their first few turns only)";
pub(super) const STALE_READS: &str = "stale reads (of an atomic's last 7 writes only)";

/// Loom's clocks overflow at about three times this many steps.
pub(super) const MOST_STEPS: usize = 20_000;

pub(super) fn not_deterministic(site: Option<Site>) -> String {
    let place = site.map(|site| format!(", from {}:{} on", site.file(), site.line()));
    format!(
        "the same schedule ran differently{}. Make all state in the scenario or from the facade's \
         types, and use no clock, randomness or HashMap order from outside the facade",
        place.unwrap_or_default()
    )
}

pub(super) fn too_many_actors(checker: Checker, most: usize) -> String {
    let others = if checker == Checker::Loom { "`dfs`, `pct` or `threads`" } else { "`threads`" };
    format!(
        "{checker} runs at most {most} actors in an execution, counting those that spawn and \
         those that have ended. Use fewer, or declare only {others} for this scenario"
    )
}

pub(super) fn too_many_steps() -> String {
    format!(
        "one execution took over {MOST_STEPS} steps. Put the facade's `spin_loop` or `yield_now` \
         in each loop that waits, make sure that it can end, or give the actors less to do"
    )
}

/// The rule and message for a panic that is loom giving up.
pub(super) fn behind_loom_panic(panic: &str) -> Option<(&'static str, String)> {
    if panic.contains("Is the model fully deterministic?") {
        return Some((NOT_DETERMINISTIC, not_deterministic(None)));
    }
    let is_too_long = panic.contains("Model exceeded maximum number of branches");
    is_too_long.then(|| (TOO_MANY_STEPS, too_many_steps()))
}

/// To add to a failure's message. Our loom backend orders a `SeqCst` fence against `SeqCst`
/// accesses only for what the fencing actor does itself.
pub(super) fn doubt_about(steps: &[Recorded]) -> &'static str {
    let any = |test: fn(&Action) -> bool| steps.iter().any(|step| test(&step.action));
    let is_in_doubt = any(|it| matches!(it, Action::Load { value, newest, .. } if value != newest))
        && any(|it| matches!(it, Action::Fence(SeqCst)))
        && any(|it| {
            matches!(
                it,
                Action::Load { order: SeqCst, .. }
                    | Action::Store { order: SeqCst, .. }
                    | Action::Modify { order: SeqCst, .. }
            )
        });
    if !is_in_doubt {
        return "";
    }
    ". This may be a false alarm: loom does not order a SeqCst access against a SeqCst fence by \
     way of a third actor. If the code relies on that, put a SeqCst fence beside the access"
}
