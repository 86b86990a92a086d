//! The execution graph behind the steps of a `dpor` run, as far as the steps show it.
//!
//! The steps leave out idle turns of spin loops and the insides of the facade's own types. What
//! cannot be told from them is left out here too. So every edge is real, and an ordering that
//! forbids this graph forbids the execution.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use latchwork_facade::model::Hold;

use super::story::Story;
use super::{Action, Recorded, Reordering};
use crate::explore::execution::ObjectId;

/// The write that a step reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    FirstValue,
    Step(usize),
}

/// One step's edges. The numbers are indices of steps.
#[derive(Clone, Default)]
pub(super) struct Node {
    /// The same actor's next step.
    pub next: Option<usize>,
    /// `None` if it reads no atomic, or the write is not among the steps.
    pub source: Option<Source>,
    pub readers: Vec<usize>,
    /// For a stale read or an early write, the write that had run and yet comes after it.
    pub overtaken: Option<usize>,
    /// The place in modification order of what it writes, or else reads. The first value's is 0.
    pub rank: Option<usize>,
    /// The write that has the next rank.
    pub next_write: Option<usize>,
    /// The steps that a lock, a spawn, a join or a channel orders after it.
    pub hands_over_to: Vec<usize>,
}

pub(super) struct StepGraph<'a> {
    pub steps: &'a [Recorded],
    pub nodes: Vec<Node>,
}

impl Recorded {
    /// What it read from an atomic.
    pub(super) fn value_read(&self) -> Option<u64> {
        match self.action {
            Action::Load { value, .. } | Action::Modify { old: value, .. } => Some(value),
            _ => None,
        }
    }

    /// What it wrote to an atomic, even if that changed nothing.
    pub(super) fn value_written(&self) -> Option<u64> {
        match self.action {
            Action::Store { value, .. } => Some(value),
            Action::Modify { new, .. } => new,
            _ => None,
        }
    }

    /// `None` unless it is a fence or an operation on an atomic.
    pub(super) fn order(&self) -> Option<Ordering> {
        match self.action {
            Action::Load { order, .. }
            | Action::Store { order, .. }
            | Action::Modify { order, .. }
            | Action::Fence(order) => Some(order),
            _ => None,
        }
    }

    pub(super) fn acquires(&self) -> bool {
        matches!(self.order(), Some(Ordering::Acquire | Ordering::AcqRel | Ordering::SeqCst))
    }

    pub(super) fn releases(&self) -> bool {
        matches!(self.order(), Some(Ordering::Release | Ordering::AcqRel | Ordering::SeqCst))
    }
}

impl<'a> StepGraph<'a> {
    pub(super) fn new(story: &Story<'a>) -> Self {
        let steps = story.steps;
        let mut graph = Self { steps, nodes: vec![Node::default(); steps.len()] };
        graph.link_actors(story);
        graph.link_locks(story);
        graph.link_notes();
        let histories = graph.link_atomics();
        graph.rank_accesses(&histories);
        graph
    }

    /// Adds program order, and the edge from each spawn to its thread's first step.
    fn link_actors(&mut self, story: &Story<'_>) {
        let mut latest = HashMap::new();
        let mut spawns = HashMap::<&str, usize>::new();
        for (index, step) in self.steps.iter().enumerate() {
            let Some(actor) = step.actor else { continue };
            if let Some(previous) = latest.insert(actor, index) {
                self.nodes[previous].next = Some(index);
            } else if let Some(&spawn) = spawns.get(story.actors[actor]) {
                self.nodes[spawn].hands_over_to.push(index);
            }
            if let Action::Spawns(child) = step.action {
                spawns.insert(child, index);
            }
        }
    }

    /// Links each release to the later holds that it excludes, up to the first exclusive one.
    fn link_locks(&mut self, story: &Story<'_>) {
        let mut open = HashMap::<_, Vec<(usize, Hold)>>::new();
        for (index, step) in self.steps.iter().enumerate() {
            let Action::Locks(hold) = step.action else { continue };
            let releases = open.entry(step.object).or_default();
            for &(release, earlier) in releases.iter() {
                if release < index && (earlier != Hold::Shared || hold != Hold::Shared) {
                    self.nodes[release].hands_over_to.push(index);
                }
            }
            if hold != Hold::Shared {
                releases.retain(|&(release, _)| release > index);
            }
            releases.extend(story.releases[index].map(|release| (release, hold)));
        }
    }

    /// Links the end of a thread to its join, and the sending of a message to its receipt.
    fn link_notes(&mut self) {
        let mut givers = HashMap::<_, usize>::new();
        for (index, step) in self.steps.iter().enumerate() {
            let Action::Note(text) = &step.action else { continue };
            let mut words = text.split(' ');
            let verb = words.next();
            let message_number = words.nth(1);
            match verb.filter(|_| step.object.is_some()) {
                // A thread may return before it ends, and a scope waits only for the return.
                Some("returns" | "ends" | "sends") => {
                    givers.entry((step.object, message_number)).or_insert(index);
                }
                Some("joins" | "receives") => {
                    if let Some(&giver) = givers.get(&(step.object, message_number)) {
                        self.nodes[giver].hands_over_to.push(index);
                    }
                }
                _ => {}
            }
        }
    }

    /// Adds reads-from, and returns each atomic's writes in modification order.
    fn link_atomics(&mut self) -> HashMap<ObjectId, Vec<usize>> {
        let mut histories = HashMap::<_, Vec<usize>>::new();
        for (index, step) in self.steps.iter().enumerate() {
            let Some(object) = step.object.filter(|_| step.order().is_some()) else { continue };
            let history = histories.entry(object).or_default();
            // An index may stand for a write that was not recorded, and so name some other step.
            let position = |write: u32| history.iter().rposition(|&it| it == write as usize);
            // How many writes come before the step, and the position of the one that it overtakes.
            let (earlier, overtaken) = match step.reordering {
                None => (Some(history.len()), None),
                Some(Reordering::EarlyWrite { before }) => (position(before), position(before)),
                Some(Reordering::StaleRead { saw, missed }) => {
                    (saw.map_or(Some(0), |saw| Some(position(saw)? + 1)), position(missed))
                }
            };
            self.nodes[index].overtaken = overtaken.map(|at| history[at]);
            let Some(earlier) = earlier else { continue };
            match (step.value_read(), history[..earlier].last()) {
                (Some(_), None) => self.nodes[index].source = Some(Source::FirstValue),
                (Some(value), Some(&write)) if self.steps[write].value_written() == Some(value) => {
                    self.nodes[index].source = Some(Source::Step(write));
                    self.nodes[write].readers.push(index);
                }
                _ => {}
            }
            if step.value_written().is_some() {
                history.insert(earlier, index);
            }
        }
        histories
    }

    fn rank_accesses(&mut self, histories: &HashMap<ObjectId, Vec<usize>>) {
        for history in histories.values() {
            (1..).zip(history).for_each(|(rank, &write)| self.nodes[write].rank = Some(rank));
        }
        for (index, step) in self.steps.iter().enumerate() {
            let rank = self.nodes[index].rank.or_else(|| match self.nodes[index].source? {
                Source::FirstValue => Some(0),
                Source::Step(write) => self.nodes[write].rank,
            });
            self.nodes[index].rank = rank;
            self.nodes[index].next_write =
                rank.zip(step.object).and_then(|(rank, it)| histories[&it].get(rank).copied());
        }
    }
}
