//! Steps are recorded cheaply in every execution, and put into words only when one fails.

mod advice;
mod causes;
mod fold;
mod graph;
mod relevance;
mod story;
mod weak_memory;
mod words;

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use latchwork_facade::model::{Hold, Nanos, Site};
use latchwork_facade::sync::Label;

use super::execution::ObjectId;
use crate::types::checkout;
use crate::types::disk_event::DiskEvent;
use crate::types::job::Checker;
use crate::types::result::Step;
use crate::types::rules::DATA_RACE;
use crate::types::scenario::Scenario;
pub(super) use story::Story;

pub(crate) enum Action {
    Load {
        value: u64,
        newest: u64,
        order: Ordering,
    },
    Store {
        value: u64,
        order: Ordering,
    },
    Modify {
        old: u64,
        new: Option<u64>,
        order: Ordering,
    },
    Fence(Ordering),
    Requests(Hold),
    Waits(Hold),
    Locks(Hold),
    SkipsLock,
    FailsToLock(Hold),
    Unlocks,
    Touches {
        writes: bool,
    },
    ReadsClock(Nanos),
    Sleeps,
    Parks,
    Unparks(&'static str),
    Reaches(&'static str),
    Spawns(&'static str),
    /// Adds so many references to its object.
    Counts(&'static str, i8),
    Note(Cow<'static, str>),
    Disk(DiskEvent),
}

pub(crate) struct Recorded {
    /// `None` for the set-up and the final check.
    pub actor: Option<usize>,
    pub action: Action,
    pub label: Option<Label>,
    /// Steps on one object have the same number, whatever its label at the time.
    pub object: Option<ObjectId>,
    pub site: Site,
    /// Set by `dpor` if the step did not take effect in the order that it ran.
    pub reordering: Option<Reordering>,
}

/// How an operation on an atomic departs from the order of the steps. The numbers are their indices.
#[derive(Clone, Copy)]
pub(crate) enum Reordering {
    /// It read what `saw` wrote, or else the atomic's first value, although `missed` had overwritten that.
    StaleRead { saw: Option<u32>, missed: u32 },
    /// It comes before this earlier write in the atomic's modification order.
    EarlyWrite { before: u32 },
}

/// The steps of an execution that broke `rule`, with those that matter least folded.
pub(super) fn in_words(
    story: &Story<'_>,
    scenario: &Scenario,
    checker: Checker,
    rule: &str,
    message: &str,
) -> Vec<Step> {
    let steps = story.steps;
    // Orderings explain nothing unless one of them was too weak.
    let is_weak = |step: &Recorded| step.is_stale() || step.reordering.is_some();
    let shows_order = rule == DATA_RACE || steps.iter().any(is_weak);

    let first_act = steps.iter().take_while(|step| step.actor.is_none()).count();
    let annotations = relevance::annotate(story, rule, scenario.focus, scenario.marks);
    let weights: Vec<_> = annotations.iter().map(|it| it.weight).collect();
    let told = steps.iter().zip(annotations).enumerate().map(|(index, (step, annotation))| Step {
        actor: story.actor_of(index).to_owned(),
        action: step.action_in_words(),
        object: story.objects[index].clone(),
        site: format!("{}:{}", checkout::relative(step.site.file()), step.site.line()),
        text: match (step.actor, &step.action) {
            (None, Action::Note(text)) if index < first_act => format!("set-up: {text}"),
            (None, Action::Note(text)) => format!("final check: {text}"),
            _ => step.sentence(&story.objects[index], shows_order),
        },
        remark: annotation.remark,
        see: annotation.see.map(|index| index + 1),
        until: story.releases[index].map(|index| index + 1),
        preemption: annotation.preemption,
        reordered: step.reordering.is_some(),
        folded: false,
    });
    let mut told: Vec<_> = told.collect();
    // Only `dpor` says which write each read saw.
    let explained = match checker.is_dpor() {
        true => weak_memory::explain(story, rule, message, &mut told),
        false => Vec::new(),
    };
    fold::fold(&mut told, &weights, message);
    for cause in causes::possible_causes(story).into_iter().chain(explained) {
        told[cause].folded = false;
    }
    told
}
