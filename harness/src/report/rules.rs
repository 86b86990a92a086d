//! The sentences for the rules that the harness and the facade check.

use latchwork_facade::model::rules::{LOCK_ORDER, LOCKS_RELEASED, NO_REENTRY, SHORT_SPINLOCK};
use latchwork_facade::model::{LEAK, USE_AFTER_FREE};

use crate::explore::{ASSERTION, DATA_RACE, DEADLOCK};

const SENTENCES: &[(&str, &str)] = &[
    (DATA_RACE, "Two accesses to plain memory, one of them a write, are ordered."),
    (DEADLOCK, "Until every actor has ended, one of them can go on."),
    (LOCK_ORDER, "A lock is waited for only after those of lower rank."),
    (NO_REENTRY, "Nobody waits for a lock that they hold."),
    (SHORT_SPINLOCK, "A spinlock covers a few accesses, and no other lock, walk or I/O."),
    (LOCKS_RELEASED, "An actor holds no lock when it ends."),
    ("panic", "Nothing panics."),
    (ASSERTION, "The scenario's assertions hold."),
    (USE_AFTER_FREE, "Nothing uses memory that has been freed."),
    (LEAK, "Whatever is allocated is freed."),
    ("abort", "The process neither aborts nor crashes."),
    ("unexpected-error", "No call returns an error that the scenario does not expect."),
    ("too-many-steps", "Every execution ends."),
    ("too-many-actors", "A scenario has no more actors than its checker can run."),
    ("limit-exceeded", "A scenario stays within its checker's limits, or accepts them."),
    ("not-deterministic", "The same schedule always runs in the same way."),
    ("proved-nothing", "A scenario explores what it claims to."),
];

pub(crate) fn built_in(rule: &str) -> Option<&'static str> {
    SENTENCES.iter().find(|(name, _)| *name == rule).map(|(_, sentence)| *sentence)
}

/// For a rule that nobody declared, its name is all there is to go by.
pub(crate) fn from_name(rule: &str) -> String {
    format!("The scenario requires \"{}\".", rule.replace(['-', '_'], " "))
}
