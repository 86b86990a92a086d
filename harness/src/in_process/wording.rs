//! What a loom test prints when it passes or fails.

use latchwork_facade::model::{LEAK, USE_AFTER_FREE};

use super::loom_model::{REPLAY_VARIABLE, Searched};
use crate::report::{self, Steps};
use crate::types::limit::Omission;
use crate::types::loom_rules::{EVERY_SCHEDULE, LoomRules};
use crate::types::names::counted;
use crate::types::result::{JobResult, Verdict, Violation};
use crate::types::rules::{DATA_RACE, DEADLOCK, TOO_MANY_STEPS};
use crate::types::token::Token;

const TOO_MANY_BRANCHES: &str = "Model exceeded maximum number of branches";

/// Whether the search left out executions that the test's author might expect it to run.
pub(super) fn is_cut_short(search: &Searched) -> bool {
    let cuts = [Omission::OutOfBudget, Omission::BeforeCheckpoint, Omission::MorePreemptions];
    search.result.verdict == Verdict::Sampled || cuts.iter().any(|it| search.omissions.contains(it))
}

pub(super) fn pass(search: &Searched, further_runs: u64, rules: &LoomRules) -> String {
    let JobResult { scenario, verdict, bound, .. } = &search.result;
    let bound = bound.filter(|&it| it != EVERY_SCHEDULE);
    let mut notes =
        Vec::from_iter(bound.map(|it| format!("limited to {}", counted(it, "preemption"))));
    if *verdict == Verdict::Sampled {
        notes.push("the same schedule does not always run alike, so no search can cover it".into());
    }
    notes.extend(search.omissions.iter().filter_map(|omission| match omission {
        Omission::OutOfBudget if search.runs >= rules.max_runs => {
            Some("cut short by the limit `max_permutations`".into())
        }
        Omission::OutOfBudget => Some("cut short by the limit `max_duration`".into()),
        Omission::BeyondLoom | Omission::MorePreemptions => None,
        other => Some(other.in_words().to_owned()),
    }));
    let is_beyond_loom =
        |it: &Omission| [Omission::BeyondLoom, Omission::UnfairSchedules].contains(it);
    if further_runs > 0 && search.omissions.iter().any(is_beyond_loom) {
        notes.push(format!("{further_runs} more with {}", Omission::BeyondLoom.in_words()));
    }
    let verdict = if bound.is_none() && search.omissions.is_empty() && notes.is_empty() {
        Verdict::Exhaustive
    } else {
        *verdict
    };
    let start = format!("{scenario}: {verdict}, {}", counted(search.runs, "run"));
    notes.iter().fold(start, |line, note| format!("{line}; {note}"))
}

/// The first lines are left as they are, so that `#[should_panic(expected = ..)]` finds its words.
pub(super) fn failure(result: &JobResult, shows_all_steps: bool) -> String {
    let violation = result.violation.as_ref().expect("it has failed");
    let steps = if shows_all_steps { Steps::All } else { Steps::Folded };
    let mut token: Token = violation.replay.parse().expect("the token was written here");
    token.job.allowed_rules.clear();
    // The first line of the story need not repeat the test's name.
    let result = JobResult { scenario: "the model".into(), flags: Vec::new(), ..result.clone() };
    let story =
        report::story(&result, steps).replace("--all-steps shows them", "LOOM_LOG=1 shows them");
    format!("{}\n\n{story}\nreplay: {REPLAY_VARIABLE}={token}\n", in_looms_words(violation))
}

fn in_looms_words(violation: &Violation) -> String {
    let Violation { rule, message, .. } = violation;
    match rule.as_str() {
        DATA_RACE => format!("Causality violation: Concurrent {}.", racing_accesses(violation)),
        DEADLOCK => format!("deadlock; threads = {message}"),
        TOO_MANY_STEPS => format!("{TOO_MANY_BRANCHES}: {message}"),
        LEAK if message.starts_with("the Arc") => format!("Arc leaked: {message}"),
        USE_AFTER_FREE => format!("Use after free: {message}"),
        "panic" => message.split_once(":\n").map_or(message.as_str(), |it| it.1).to_owned(),
        _ => message.clone(),
    }
}

/// The race's later access is the last step.
fn racing_accesses(violation: &Violation) -> &'static str {
    let Some((later, earlier)) = violation.steps.split_last() else { return "accesses" };
    if later.object.starts_with("allocation") {
        return "use and freeing of memory";
    }
    let mut rivals =
        earlier.iter().filter(|it| it.object == later.object && it.actor != later.actor);
    let rival = rivals.next_back();
    let rival_writes = rival.is_none_or(|it| it.action == later.action);
    let writes = later.action.starts_with("writes");
    if later.object.contains("Cell") {
        return match writes && rival_writes {
            true => "write accesses to `UnsafeCell`",
            false => "read and write accesses to `UnsafeCell`",
        };
    }
    // A step that is not atomic has a bare verb.
    match (writes, rival.map_or("writes", |it| it.action.as_str())) {
        (true, _) if violation.message.contains("unsync_load") => {
            "atomic store and `unsync_load` accesses"
        }
        (true, "writes") => "unsync mut accesses",
        (true, "reads") => "`unsync_load` and unsync mut accesses",
        (true, atomic) if atomic.starts_with("writes") => "atomic store and unsync mut accesses",
        (true, _) => "atomic load and unsync mut accesses",
        (false, "writes") => "load and mut accesses",
        (false, _) => "`unsync_load` and atomic store",
    }
}
