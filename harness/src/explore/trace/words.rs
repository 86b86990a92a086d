//! One step in words.

use std::time::Duration;

use latchwork_facade::model::{Hold, Nanos};

use super::{Action, Recorded};
use crate::types::disk_event::DISK_LABEL;

fn mode(hold: Hold) -> &'static str {
    match hold {
        Hold::Shared => "shared",
        Hold::Upgradable => "upgradable",
        Hold::Exclusive | Hold::Spinning => "exclusive",
    }
}

/// Of two lists of fields, such as "pins 0, dirty" and "pins 1, dirty", those that differ.
fn difference(old: &str, new: &str) -> String {
    let only_in = |one: &str, other: &str| {
        let fields = one.split(", ").filter(|field| other.split(", ").all(|it| it != *field));
        fields.collect::<Vec<_>>().join(", ")
    };
    match (only_in(old, new), only_in(new, old)) {
        (gone, come) if gone.is_empty() || come.is_empty() => format!("{old} -> {new}"),
        (gone, come) => format!("{gone} -> {come}"),
    }
}

/// How long the execution has lasted.
fn time_in_words(time: Nanos) -> String {
    match time / (365 * 24 * 60 * 60 * 1_000_000_000) {
        years @ 2.. => format!("{years} years"),
        _ => format!("{:?}", Duration::from_nanos(time as u64)),
    }
}

impl Recorded {
    /// Large values that have no words are usually packed fields, which read better in hexadecimal.
    pub(super) fn value(&self, value: u64) -> String {
        let signed = value.cast_signed();
        let is_small = signed.unsigned_abs() < 1 << 16;
        let number = || if is_small { signed.to_string() } else { format!("{value:#x}") };
        self.label.and_then(|label| label.describe(value)).unwrap_or_else(number)
    }

    pub(super) fn is_on_latch(&self) -> bool {
        self.label.is_some_and(|label| label.is_latch())
    }

    pub(in crate::explore) fn is_on_disk(&self) -> bool {
        self.label.is_some_and(|label| label.name() == DISK_LABEL)
    }

    /// Without the object, and in full.
    pub(super) fn action_in_words(&self) -> String {
        let (lock, locks) =
            if self.is_on_latch() { ("latch", "latches") } else { ("lock", "locks") };
        match self.action {
            Action::Load { value, newest, order } if value != newest => {
                format!("reads stale {}, not {} ({order:?})", self.value(value), self.value(newest))
            }
            Action::Load { value, order, .. } => format!("reads {} ({order:?})", self.value(value)),
            Action::Store { value, order } => format!("writes {} ({order:?})", self.value(value)),
            Action::Modify { old, new: Some(new), order } => {
                format!("changes {} to {} ({order:?})", self.value(old), self.value(new))
            }
            Action::Modify { old, new: None, .. } => {
                format!("fails to swap, seeing {}", self.value(old))
            }
            Action::Fence(order) => format!("fences ({order:?})"),
            Action::Requests(hold) => format!("asks for, {}", mode(hold)),
            Action::Waits(hold) => format!("waits for, {}", mode(hold)),
            Action::Locks(hold) => format!("{locks}, {}", mode(hold)),
            Action::SkipsLock => format!("does not {lock}"),
            Action::FailsToLock(hold) => format!("fails to try-{lock}, {}", mode(hold)),
            Action::Unlocks => format!("un{locks}"),
            Action::Touches { writes } => if writes { "writes" } else { "reads" }.into(),
            Action::ReadsClock(time) => format!("reads the clock: {}", time_in_words(time)),
            Action::Sleeps => "sleeps".into(),
            Action::Parks => "parks".into(),
            Action::Unparks(actor) => format!("unparks {actor}"),
            Action::Reaches(mark) => format!("reaches \"{mark}\""),
            Action::Spawns(actor) => format!("spawns {actor}"),
            Action::Counts(action, _) => action.into(),
            Action::Note(ref text) => text.to_string(),
            Action::Disk(ref event) => event.in_words(),
        }
    }

    /// What the actor does, and to what.
    pub(super) fn sentence(&self, object: &str, shows_order: bool) -> String {
        let ordered = |words: String, order| {
            if shows_order { format!("{words} ({order:?})") } else { words }
        };
        // A plain lock is exclusive unless it says otherwise.
        let held = |verb: &str, hold| match mode(hold) != "exclusive" || self.is_on_latch() {
            true => format!("{verb} {object}, {}", mode(hold)),
            false => format!("{verb} {object}"),
        };
        match self.action {
            Action::Load { value, order, .. } => {
                ordered(format!("reads {object} = {}", self.value(value)), order)
            }
            Action::Store { value, order } => {
                ordered(format!("sets {object} = {}", self.value(value)), order)
            }
            Action::Modify { old, new: Some(new), order } if old == new => {
                ordered(format!("leaves {object} = {}", self.value(old)), order)
            }
            Action::Modify { old, new: Some(new), order } => {
                let change = difference(&self.value(old), &self.value(new));
                ordered(format!("changes {object}: {change}"), order)
            }
            Action::Modify { old, new: None, order } => {
                ordered(format!("fails to swap {object}, which is {}", self.value(old)), order)
            }
            Action::Requests(hold) => held("asks for", hold),
            Action::Waits(hold) => held("waits for", hold),
            Action::Locks(Hold::Spinning) => format!("spin-locks {object}"),
            Action::Locks(hold) => held(if self.is_on_latch() { "latches" } else { "locks" }, hold),
            Action::FailsToLock(hold) => held("tries and fails to get", hold),
            Action::SkipsLock | Action::Unlocks | Action::Touches { .. } | Action::Counts(..) => {
                format!("{} {object}", self.action_in_words())
            }
            // A note on an object ends where the object's name belongs, as in "waits to receive from".
            Action::Note(ref text) if self.object.is_some() && !self.is_on_disk() => {
                format!("{text} {object}")
            }
            _ => self.action_in_words(),
        }
    }
}

#[test]
fn a_change_shows_the_fields_that_differ() {
    assert_eq!(difference("pins 0, dirty", "pins 1, dirty"), "pins 0 -> pins 1");
    assert_eq!(difference("pins 1", "pins 1, dirty"), "pins 1 -> pins 1, dirty");
    assert_eq!(difference("4", "5"), "4 -> 5");
}
