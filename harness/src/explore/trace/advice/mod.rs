//! Finds the orderings that would forbid a stale read, an early write or a data race.
//!
//! `chain` looks for releases and acquires, which are the cheapest. Where they cannot help, `cycle`
//! looks for `SeqCst` fences or accesses. Advice is about one execution: the program may have other
//! ways to fail.

mod chain;
mod cycle;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use super::Action;
use super::graph::StepGraph;

/// Advice that names more steps than this is too long to follow.
const MAX_STEPS: usize = 8;
/// How many of a creator's latest writes may have published its object.
const MAX_PUBLICATIONS: usize = 32;

/// Changes that together forbid an execution. The numbers are indices of steps.
pub(super) enum Advice {
    /// The ordering that each of these steps needs.
    Orderings(BTreeMap<usize, Ordering>),
    /// A `SeqCst` fence before each of these steps.
    Fences(Vec<usize>),
}

impl Advice {
    /// For a stale read or an early write.
    pub(super) fn against_reordering(graph: &StepGraph<'_>, step: usize) -> Option<Self> {
        let rank = graph.nodes[step].rank?;
        // Coherence forbids it once any access that knows of a later write happens before it.
        let knows_more = |other: usize| {
            graph.steps[other].object == graph.steps[step].object
                && graph.nodes[other].rank > Some(rank)
        };
        if let Some(links) = chain::weak_links(graph, knows_more, step) {
            return Self::strengthening(graph, links);
        }
        let fences = cycle::missing_fences(graph, step).map(Self::Fences);
        let accesses = cycle::weak_accesses(graph, step).map(|steps| {
            Self::Orderings(steps.into_iter().map(|step| (step, Ordering::SeqCst)).collect())
        });
        fences.into_iter().chain(accesses).min_by_key(|it| it.steps().len())?.if_usable()
    }

    /// For an access that races with those of other actors.
    pub(super) fn against_race(graph: &StepGraph<'_>, step: usize) -> Option<Self> {
        let access = &graph.steps[step];
        let writes = access.writes() == Some(true);
        let mut rivals = BTreeMap::new();
        for (index, other) in graph.steps[..step].iter().enumerate() {
            if other.object != access.object || other.actor == access.actor {
                continue;
            }
            let conflicts = match other.action {
                Action::Touches { writes: other_writes } => writes || other_writes,
                _ if other.order().is_some() => writes,
                // What is done through a guard is no step, so no chain can start from it.
                Action::Locks(_) | Action::SkipsLock => return None,
                _ => false,
            };
            if conflicts {
                rivals.insert(other.actor, index);
            }
        }
        let chains = rivals.values().map(|&it| chain::weak_links(graph, |other| other == it, step));
        Self::strengthening(graph, chains.collect::<Option<Vec<_>>>()?.concat())
    }

    /// For an access that races with its object's creation. That is no step, so any write of the
    /// creator that leads to the access may be the one that published the object.
    pub(super) fn against_unsafe_publication(
        graph: &StepGraph<'_>,
        creator: usize,
        step: usize,
    ) -> Option<Self> {
        let is_publication = |&write: &usize| {
            let is_other = |&reader: &usize| graph.steps[reader].actor != Some(creator);
            graph.steps[write].actor == Some(creator)
                && graph.nodes[write].readers.iter().any(is_other)
        };
        let writes = (0..step).rev().filter(is_publication).take(MAX_PUBLICATIONS);
        let chains = writes.filter_map(|write| chain::weak_links(graph, |it| it == write, step));
        Self::strengthening(graph, chains.flatten().collect())
    }

    /// A read-modify-write keeps the half of `AcqRel` that it has.
    fn strengthening(graph: &StepGraph<'_>, links: Vec<chain::WeakLink>) -> Option<Self> {
        let mut orderings = BTreeMap::new();
        for chain::WeakLink { step, needs } in links {
            let present = graph.steps[step].order().filter(|&it| it != Ordering::Relaxed);
            let has_other = orderings.get(&step).copied().or(present).is_some_and(|it| it != needs);
            orderings.insert(step, if has_other { Ordering::AcqRel } else { needs });
        }
        Self::Orderings(orderings).if_usable()
    }

    fn if_usable(self) -> Option<Self> {
        (1..=MAX_STEPS).contains(&self.steps().len()).then_some(self)
    }

    /// The steps that it names.
    pub(super) fn steps(&self) -> Vec<usize> {
        match self {
            Self::Orderings(orderings) => orderings.keys().copied().collect(),
            Self::Fences(steps) => steps.clone(),
        }
    }

    pub(super) fn in_words(&self) -> String {
        let changes = match self {
            Self::Fences(steps) if steps.len() == 1 => {
                format!("A SeqCst fence before {}", numbered(steps))
            }
            Self::Fences(steps) => format!("SeqCst fences before {}", numbered(steps)),
            Self::Orderings(orderings) => {
                let kinds =
                    [Ordering::Release, Ordering::AcqRel, Ordering::Acquire, Ordering::SeqCst];
                let phrase = |kind| {
                    let mut steps = self.steps();
                    steps.retain(|step| orderings[step] == kind);
                    (!steps.is_empty()).then(|| format!("{kind:?} in {}", numbered(&steps)))
                };
                listed(kinds.into_iter().filter_map(phrase).collect())
            }
        };
        format!("{changes} would forbid this")
    }
}

/// "step 2", or "steps 2 and 4".
fn numbered(steps: &[usize]) -> String {
    let noun = if steps.len() == 1 { "step" } else { "steps" };
    format!("{noun} {}", listed(steps.iter().map(|index| (index + 1).to_string()).collect()))
}

fn listed(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}
