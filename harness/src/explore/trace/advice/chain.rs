//! The fewest releases and acquires that would make one step happen before another.
//!
//! It follows the steps as vector clocks would, through fences and release sequences. In place of a
//! clock it carries the cheapest way so far for an origin to happen before each point.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use crate::explore::grown_to;
use crate::explore::trace::Action;
use crate::explore::trace::graph::{Source, StepGraph};

/// A step that does not synchronise, and the `Release` or `Acquire` that it lacks.
#[derive(Clone, Copy)]
pub(super) struct WeakLink {
    pub step: usize,
    pub needs: Ordering,
}

/// The links to strengthen, or `None` if no chain leads here.
#[derive(Clone, Default)]
struct Chain(Option<Vec<WeakLink>>);

#[derive(Clone, Default)]
struct ActorChains {
    /// To the actor's next step.
    ordered: Chain,
    /// To its last release fence, which is what a relaxed write publishes.
    at_release_fence: Chain,
    /// To the writes that its relaxed reads saw, which an acquire fence would take in.
    unacquired: Chain,
}

impl Chain {
    fn with(&self, step: usize, needs: Ordering) -> Self {
        Self(self.0.as_ref().map(|links| [&links[..], &[WeakLink { step, needs }]].concat()))
    }

    /// Of two chains with as many links, the one with fewer read-modify-writes is cheaper. Those
    /// are often counters, which other executions of the program pass in another order.
    fn cost(&self, graph: &StepGraph<'_>) -> (usize, usize) {
        let is_update =
            |it: &&WeakLink| matches!(graph.steps[it.step].action, Action::Modify { .. });
        let cost = |links: &Vec<WeakLink>| (links.len(), links.iter().filter(is_update).count());
        self.0.as_ref().map_or((usize::MAX, 0), cost)
    }

    fn keep_cheaper(&mut self, other: &Self, graph: &StepGraph<'_>) {
        if other.cost(graph) < self.cost(graph) {
            self.clone_from(other);
        }
    }
}

/// What it takes for some step that `is_origin` to happen before `target`. `None` if no chain of
/// program order and reads-from leads from one to it.
pub(super) fn weak_links(
    graph: &StepGraph<'_>,
    is_origin: impl Fn(usize) -> bool,
    target: usize,
) -> Option<Vec<WeakLink>> {
    let mut actors = Vec::<ActorChains>::new();
    let mut published = HashMap::<usize, Chain>::new();
    let mut handed_over = HashMap::<usize, Chain>::new();
    for (index, step) in graph.steps[..=target].iter().enumerate() {
        let Some(actor) = step.actor else { continue };
        let ActorChains { ordered, at_release_fence, unacquired } = grown_to(&mut actors, actor);
        ordered.keep_cheaper(&handed_over.remove(&index).unwrap_or_default(), graph);
        if index == target {
            return ordered.0.take();
        }
        if is_origin(index) {
            *ordered = Chain(Some(Vec::new()));
        }
        let seen = match graph.nodes[index].source {
            Some(Source::Step(write)) => published[&write].clone(),
            _ => Chain::default(),
        };
        if step.acquires() {
            ordered.keep_cheaper(&seen, graph);
        } else {
            ordered.keep_cheaper(&seen.with(index, Ordering::Acquire), graph);
            unacquired.keep_cheaper(&seen, graph);
        }
        if matches!(step.action, Action::Fence(_)) {
            if step.acquires() {
                ordered.keep_cheaper(unacquired, graph);
            }
            if step.releases() {
                at_release_fence.clone_from(ordered);
            }
        }
        if step.value_written().is_some() {
            // A read-modify-write continues the release sequences that its source is in.
            let mut chain = seen;
            let own = if step.releases() {
                ordered.clone()
            } else {
                ordered.with(index, Ordering::Release)
            };
            chain.keep_cheaper(at_release_fence, graph);
            chain.keep_cheaper(&own, graph);
            published.insert(index, chain);
        }
        for &taker in &graph.nodes[index].hands_over_to {
            handed_over.entry(taker).or_default().keep_cheaper(ordered, graph);
        }
    }
    None
}
