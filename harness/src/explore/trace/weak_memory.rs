//! The remarks on what weak memory did in a `dpor` run, and on what would forbid it.

use std::collections::HashSet;

use super::advice::Advice;
use super::graph::{Source, StepGraph};
use super::story::Story;
use super::{Action, Reordering};
use crate::types::result::Step;
use crate::types::rules::DATA_RACE;

/// How many reordered steps get advice. Each costs a search of all the steps.
const MAX_ADVISED: usize = 8;
/// In the message of a data race, this comes before the name of the actor that made the object.
const CREATION: &str = "its creation by ";

/// Adds the remarks to `told`, and returns the steps that a reader needs in order to follow them.
pub(super) fn explain(
    story: &Story<'_>,
    rule: &str,
    message: &str,
    told: &mut [Step],
) -> Vec<usize> {
    let graph = StepGraph::new(story);
    let mut needed = Vec::new();
    let mut places = HashSet::new();
    for (index, step) in story.steps.iter().enumerate() {
        let Some(reordering) = step.reordering else { continue };
        let overtaken = graph.nodes[index].overtaken;
        let mut remark = reordering_in_words(story, &graph, index, reordering);
        if places.len() < MAX_ADVISED && places.insert((step.actor, step.site)) {
            let advice = Advice::against_reordering(&graph, index);
            let words = advice.as_ref().map(Advice::in_words);
            remark += ". ";
            remark += words.as_deref().unwrap_or("No ordering was found that would forbid this");
            needed.extend(advice.iter().flat_map(Advice::steps).chain(overtaken).chain([index]));
            if let Some(Source::Step(write)) = graph.nodes[index].source {
                needed.push(write);
            }
        }
        if matches!(reordering, Reordering::EarlyWrite { .. }) {
            needed.extend(overtaken.into_iter().chain([index]));
        }
        told[index].remark = Some(remark);
        told[index].see = overtaken.map(|write| write + 1);
    }
    if rule == DATA_RACE {
        needed.extend(explain_race(story, &graph, message, told).iter().flat_map(Advice::steps));
    }
    needed
}

fn reordering_in_words(
    story: &Story<'_>,
    graph: &StepGraph<'_>,
    step: usize,
    reordering: Reordering,
) -> String {
    let overtaken = graph.nodes[step].overtaken.and_then(|write| {
        let value = story.steps[write].value(story.steps[write].value_written()?);
        Some(format!("{}, which wrote {value}", story.named(write)))
    });
    let overtaken = overtaken.as_deref().unwrap_or("a write that has already run");
    match (reordering, graph.nodes[step].source) {
        (Reordering::EarlyWrite { .. }, _) => format!("early: it takes effect before {overtaken}"),
        (_, Some(Source::FirstValue)) => {
            format!("stale: it sees the first value and misses {overtaken}")
        }
        (_, Some(Source::Step(write))) => {
            format!("stale: it sees {} and misses {overtaken}", story.named(write))
        }
        (_, None) => format!("stale: it misses {overtaken}"),
    }
}

/// The access that races is the last step. Returns the advice that was added to its remark.
fn explain_race(
    story: &Story<'_>,
    graph: &StepGraph<'_>,
    message: &str,
    told: &mut [Step],
) -> Option<Advice> {
    let is_access = |&last: &usize| matches!(story.steps[last].action, Action::Touches { .. });
    let last = told.len().checked_sub(1).filter(is_access)?;
    let advice = match message.rsplit_once(CREATION) {
        Some((_, name)) => {
            told[last].remark = Some(format!("race: nothing orders this with {CREATION}{name}"));
            told[last].see = None;
            let creator = story.actors.iter().position(|&actor| actor == name)?;
            Advice::against_unsafe_publication(graph, creator, last)?
        }
        None => Advice::against_race(graph, last)?,
    };
    *told[last].remark.as_mut()? += &format!(". {}", advice.in_words());
    Some(advice)
}
