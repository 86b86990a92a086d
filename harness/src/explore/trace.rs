//! Steps are recorded cheaply in every execution, and put into words only when one fails.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{Hold, Site};
use latchwork_facade::sync::Label;

use super::locks::ObjectId;
use crate::result::Step;

pub(super) enum Action {
    Load { value: u64, newest: u64, order: Ordering },
    Store { value: u64, order: Ordering },
    Modify { old: u64, new: Option<u64>, order: Ordering },
    Fence(Ordering),
    Requests(Hold),
    Waits(Hold),
    Locks(Hold),
    SkipsLock,
    FailsToLock(Hold),
    Unlocks,
    Touches { writes: bool },
    Parks,
    Unparks(&'static str),
    Reaches(&'static str),
    Note(String),
}

pub(super) struct Recorded {
    /// `None` for the set-up and the final check.
    pub actor: Option<usize>,
    pub action: Action,
    pub label: Option<Label>,
    /// Steps on one object have the same number, whatever its label at the time.
    pub object: Option<ObjectId>,
    pub site: Site,
}

fn mode(hold: Hold) -> &'static str {
    if hold == Hold::Shared { "shared" } else { "exclusive" }
}

/// Large values are usually packed fields, which read better in hexadecimal.
fn number(value: u64) -> String {
    if value < 1 << 16 { value.to_string() } else { format!("{value:#x}") }
}

impl Action {
    fn in_words(&self) -> String {
        match *self {
            Self::Load { value, newest, order } if value != newest => {
                format!("reads stale {}, not {} ({order:?})", number(value), number(newest))
            }
            Self::Load { value, order, .. } => format!("reads {} ({order:?})", number(value)),
            Self::Store { value, order } => format!("writes {} ({order:?})", number(value)),
            Self::Modify { old, new: Some(new), order } => {
                format!("changes {} to {} ({order:?})", number(old), number(new))
            }
            Self::Modify { old, new: None, .. } => format!("fails to swap, seeing {}", number(old)),
            Self::Fence(order) => format!("fences ({order:?})"),
            Self::Requests(hold) => format!("asks for, {}", mode(hold)),
            Self::Waits(hold) => format!("waits for, {}", mode(hold)),
            Self::Locks(hold) => format!("locks, {}", mode(hold)),
            Self::SkipsLock => "does not lock".into(),
            Self::FailsToLock(hold) => format!("fails to try-lock, {}", mode(hold)),
            Self::Unlocks => "unlocks".into(),
            Self::Touches { writes } => if writes { "writes" } else { "reads" }.into(),
            Self::Parks => "parks".into(),
            Self::Unparks(actor) => format!("unparks {actor}"),
            Self::Reaches(mark) => format!("reaches \"{mark}\""),
            Self::Note(ref text) => text.clone(),
        }
    }
}

/// The steps of an execution that broke `_rule`.
pub(super) fn in_words(steps: &[Recorded], actors: &[&str], _rule: &str) -> Vec<Step> {
    steps.iter().map(|step| step.in_words(actors)).collect()
}

impl Recorded {
    fn in_words(&self, actors: &[&str]) -> Step {
        Step {
            actor: self.actor.map_or("check", |actor| actors[actor]).to_owned(),
            action: self.action.in_words(),
            object: self.label.map(|label| label.to_string()).unwrap_or_default(),
            site: format!("{}:{}", self.site.file(), self.site.line()),
        }
    }
}
