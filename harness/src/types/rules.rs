//! The rules that the harness and the facade check, and a sentence for each.

use latchwork_facade::model::rules::{LOCK_ORDER, LOCKS_RELEASED, NO_REENTRY, SHORT_SPINLOCK};
use latchwork_facade::model::{LEAK, USE_AFTER_FREE};

/// The rule broken by two unordered accesses, one a write. A scenario that declares it as a mark
/// must reach a race, and is not failed by one.
pub const DATA_RACE: &str = "data-race";
/// The rule broken when every actor that has not ended is waiting.
pub const DEADLOCK: &str = "deadlock";
/// The rule broken by a panic in the file of a [`Scenario::of`](crate::Scenario::of).
pub const ASSERTION: &str = "assertion";
/// The rule broken when no order of the calls gives their results on the sequential model.
pub const LINEARIZABLE: &str = "linearizable";
/// The rule broken by a job that passed without exploring what it claims to.
pub(crate) const PROVED_NOTHING: &str = "proved-nothing";
pub(crate) const NOT_DETERMINISTIC: &str = "not-deterministic";
pub(crate) const TOO_MANY_ACTORS: &str = "too-many-actors";
pub(crate) const TOO_MANY_STEPS: &str = "too-many-steps";
pub(crate) const LIMIT_EXCEEDED: &str = "limit-exceeded";

/// Ends the message of a failure that loom may have found wrongly.
pub(crate) const FALSE_ALARM_WARNING: &str = ". This may be a false alarm: loom does not order a SeqCst access \
    against a SeqCst fence by way of a third actor. If the code relies on that, put a SeqCst fence \
    beside the access";

/// Ends the message of a failure in an execution that RC11 allows, and C++20 does not.
pub(crate) const CPP20_WARNING: &str = ". RC11 allows this execution, but C++20, which Rust follows, \
    does not: it also orders SeqCst reads by the weaker writes that they see. Make those writes SeqCst \
    to be correct in both";

const SENTENCES: &[(&str, &str)] = &[
    (DATA_RACE, "Two accesses to plain memory, one of them a write, are ordered."),
    (DEADLOCK, "Until every actor has ended, one of them can go on."),
    (LOCK_ORDER, "A lock is waited for only after those of lower rank."),
    (NO_REENTRY, "Nobody waits for a lock that they hold."),
    (SHORT_SPINLOCK, "A spinlock covers a few accesses, and no other lock, walk or I/O."),
    (LOCKS_RELEASED, "An actor holds no lock when it ends."),
    (LINEARIZABLE, "Some order of the calls gives the same results on the sequential model."),
    ("panic", "Nothing panics."),
    (ASSERTION, "The scenario's assertions hold."),
    (USE_AFTER_FREE, "Nothing uses memory that has been freed."),
    (LEAK, "Whatever is allocated is freed."),
    ("abort", "The process neither aborts nor crashes."),
    ("unexpected-error", "No call returns an error that the scenario does not expect."),
    (TOO_MANY_STEPS, "Every execution ends."),
    (TOO_MANY_ACTORS, "A scenario has no more actors than its checker can run."),
    (LIMIT_EXCEEDED, "A scenario stays within its checker's limits, or accepts them."),
    (NOT_DETERMINISTIC, "The same schedule always runs in the same way."),
    (PROVED_NOTHING, "A scenario explores what it claims to."),
];

pub(crate) fn built_in(rule: &str) -> Option<&'static str> {
    SENTENCES.iter().find(|(name, _)| *name == rule).map(|(_, sentence)| *sentence)
}

/// For a rule that nobody declared, its name is all there is to go by.
pub(crate) fn from_name(rule: &str) -> String {
    format!("The scenario requires \"{}\".", rule.replace(['-', '_'], " "))
}
