//! Facts that follow from the order of an execution's steps: who held what, and who was preempted.

use std::collections::HashMap;

use latchwork_facade::model::Hold;

use super::{Action, Recorded, Reordering};
use crate::explore::execution::ObjectId;
use crate::explore::grown_to;
use crate::types::result::Step;

/// How a note on an object begins if it changes nothing.
const READING_VERBS: [&str; 8] =
    ["reads", "sees", "finds", "waits", "measures", "opens", "lists", "locks"];

/// An actor could have gone on, and another ran.
pub(crate) struct Preemption {
    pub actor: usize,
    /// The actor's last step before it.
    pub after: usize,
    /// The actor's next step, or the number of steps if it has none.
    pub resumes: usize,
}

/// A step of a preempted actor, and one that another actor took meanwhile on the same object. At
/// least one of them writes.
#[derive(Clone, Copy)]
pub(super) struct Conflict {
    pub own: usize,
    pub other: usize,
}

pub(crate) struct Story<'a> {
    pub steps: &'a [Recorded],
    pub actors: &'a [&'a str],
    /// Whether the failure came before every actor had ended.
    pub is_cut_short: bool,
    /// For each step, its object in words.
    pub objects: Vec<String>,
    pub preemptions: Vec<Preemption>,
    /// For each step that takes a lock, the step that releases it.
    pub releases: Vec<Option<usize>>,
    /// For each step, the steps that took the locks which its actor holds after it, oldest first.
    pub held: Vec<Vec<usize>>,
}

impl Recorded {
    pub(super) fn is_stale(&self) -> bool {
        matches!(self.action, Action::Load { value, newest, .. } if value != newest)
            || matches!(self.reordering, Some(Reordering::StaleRead { .. }))
    }

    /// Whether it may have changed its object, or what the object guards. `None` if it used neither.
    pub(in crate::explore) fn writes(&self) -> Option<bool> {
        self.object?;
        match self.action {
            Action::Load { .. } | Action::ReadsClock(_) => Some(false),
            Action::Modify { old, new, .. } => Some(new.is_some_and(|new| new != old)),
            Action::Locks(hold) | Action::FailsToLock(hold) | Action::Waits(hold) => {
                Some(hold != Hold::Shared)
            }
            Action::Touches { writes } => Some(writes),
            Action::Note(ref text) => {
                Some(!READING_VERBS.iter().any(|verb| text.starts_with(verb)))
            }
            Action::Store { .. } | Action::SkipsLock | Action::Counts(..) => Some(true),
            _ => None,
        }
    }

    /// For a step on a disk, the word after its verb, which names the file if there is one.
    pub(super) fn file(&self) -> Option<&str> {
        match &self.action {
            Action::Note(text) if self.is_on_disk() => text.split(' ').nth(1),
            _ => None,
        }
    }

    /// Steps can conflict only if this is the same. A disk is one object, so it goes by the file.
    pub(super) fn target(&self) -> (Option<ObjectId>, Option<&str>) {
        (self.object, self.file())
    }

    /// Marks and notes are no operations: no actor is switched at one.
    fn is_operation(&self) -> bool {
        self.object.is_some() || matches!(self.action, Action::Parks | Action::Unparks(_))
    }

    fn may_block(&self) -> bool {
        match &self.action {
            Action::Note(text) => text.starts_with("waits") || text.starts_with("spins"),
            action => matches!(action, Action::Waits(_) | Action::Parks),
        }
    }
}

impl<'a> Story<'a> {
    pub(crate) fn new(
        steps: &'a [Recorded],
        actors: &'a [&'a str],
        has_ended: impl Fn(usize) -> bool,
    ) -> Self {
        let mut releases = vec![None; steps.len()];
        let mut held = Vec::new();
        let mut holding = Vec::<Vec<usize>>::new();
        for (index, step) in steps.iter().enumerate() {
            let own = grown_to(&mut holding, step.actor.map_or(0, |actor| actor + 1));
            match step.action {
                Action::Locks(_) => own.push(index),
                Action::Unlocks => {
                    if let Some(at) = own.iter().rposition(|&it| steps[it].object == step.object) {
                        releases[own.remove(at)] = Some(index);
                    }
                }
                _ => {}
            }
            held.push(own.clone());
        }
        let is_cut_short = !(0..actors.len()).all(&has_ended);
        let preemptions = preemptions(steps, has_ended);
        Self { steps, actors, is_cut_short, objects: objects(steps), preemptions, releases, held }
    }

    pub(super) fn actor_of(&self, step: usize) -> &str {
        self.steps[step].actor.map_or(Step::FINAL_CHECK, |actor| self.actors[actor])
    }

    /// "left's step 7".
    pub(super) fn named(&self, step: usize) -> String {
        format!("{}'s step {}", self.actor_of(step), step + 1)
    }

    /// The steps among `range` that `actor` took.
    pub(super) fn own(
        &self,
        actor: usize,
        range: std::ops::Range<usize>,
    ) -> impl DoubleEndedIterator<Item = usize> {
        range.filter(move |&index| self.steps[index].actor == Some(actor))
    }

    /// What the actor had seen or half done when it was preempted, latest first.
    pub(super) fn conflicts_before(&self, preemption: &Preemption) -> Vec<Conflict> {
        let earlier = self.own(preemption.actor, 0..preemption.after + 1).rev();
        self.conflicts(earlier, self.meanwhile(preemption))
    }

    /// What the actor found disturbed when it went on, earliest first.
    pub(super) fn conflicts_after(&self, preemption: &Preemption) -> Vec<Conflict> {
        let later = self.own(preemption.actor, preemption.resumes..self.steps.len());
        self.conflicts(later, self.meanwhile(preemption).rev())
    }

    /// The steps that others took while the actor was preempted.
    fn meanwhile(&self, preemption: &Preemption) -> impl DoubleEndedIterator<Item = usize> {
        let is_by_another = |&step: &usize| self.steps[step].actor != Some(preemption.actor);
        (preemption.after + 1..preemption.resumes).filter(is_by_another)
    }

    /// For each object, the first of `own` that conflicts with one of `others`. It is paired with
    /// the first of `others` that writes, or else the first that reads.
    fn conflicts(
        &self,
        own: impl Iterator<Item = usize>,
        others: impl Iterator<Item = usize>,
    ) -> Vec<Conflict> {
        let mut firsts = HashMap::<_, [Option<usize>; 2]>::new();
        for other in others {
            if let Some(writes) = self.steps[other].writes() {
                let [read, write] = firsts.entry(self.steps[other].target()).or_default();
                if writes { write } else { read }.get_or_insert(other);
            }
        }
        let conflict = |own: usize| {
            let object = self.steps[own].target();
            let writes = self.steps[own].writes()?;
            let [read, write] = *firsts.get(&object)?;
            let other = write.or(read.filter(|_| writes))?;
            firsts.remove(&object);
            Some(Conflict { own, other })
        };
        own.filter_map(conflict).collect()
    }

    /// The last step before `step`, on the same object, that `is_wanted`.
    pub(super) fn earlier(
        &self,
        step: usize,
        is_wanted: impl Fn(&Recorded) -> bool,
    ) -> Option<usize> {
        let target = self.steps[step].target();
        self.steps[..step].iter().rposition(|other| other.target() == target && is_wanted(other))
    }
}

/// Objects of one name are numbered in the order of their first use. A latch is named for its page,
/// which is the same page in any frame.
fn objects(steps: &[Recorded]) -> Vec<String> {
    let name = |step: &Recorded| step.label.map(|label| label.to_string()).unwrap_or_default();
    let names: Vec<_> = steps.iter().map(name).collect();
    let mut namesakes = HashMap::<&str, HashMap<_, _>>::new();
    for (step, name) in steps.iter().zip(&names) {
        if !step.is_on_latch() && !step.is_on_disk() {
            let numbers = namesakes.entry(name).or_default();
            let next = numbers.len() + 1;
            numbers.entry(step.object).or_insert(next);
        }
    }
    let told_apart = |(step, name): (&Recorded, &String)| {
        let numbers = namesakes.get(name.as_str()).filter(|numbers| numbers.len() > 1);
        let number = numbers.and_then(|numbers| numbers.get(&step.object));
        number.map_or_else(|| name.clone(), |number| format!("{name} #{number}"))
    };
    steps.iter().zip(&names).map(told_apart).collect()
}

fn preemptions(steps: &[Recorded], has_ended: impl Fn(usize) -> bool) -> Vec<Preemption> {
    let operations = steps.iter().enumerate().filter(|(_, step)| step.is_operation());
    let operations: Vec<_> = operations.filter_map(|(at, step)| Some((at, step.actor?))).collect();
    let switches = operations.windows(2).enumerate().filter(|(_, pair)| pair[0].1 != pair[1].1);
    let preemption = |(number, pair): (usize, &[(usize, usize)])| {
        let (last, actor) = pair[0];
        let next = operations[number + 1..].iter().find(|(_, other)| *other == actor);
        let notes = steps[last + 1..].iter().take_while(|step| step.actor == Some(actor)).count();
        if steps[last..=last + notes].iter().any(Recorded::may_block)
            || next.is_none() && has_ended(actor)
        {
            return None;
        }
        Some(Preemption {
            actor,
            after: last + notes,
            resumes: next.map_or(steps.len(), |it| it.0),
        })
    };
    switches.filter_map(preemption).collect()
}
