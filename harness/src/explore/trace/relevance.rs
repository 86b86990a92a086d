//! How much each step bears on the failure, and what to say about it.
//!
//! With the fewest preemptions, each is needed. So the steps that matter are those whose order a
//! preemption changed: what the actor had seen or half done before it, and what it found changed
//! afterwards. Around them go the locks held, the scenario's subject, and what each actor achieved.

use std::collections::{HashMap, HashSet};

use super::fold::{ALWAYS, WORTH_SHOWING};
use super::story::{Conflict, Preemption, Story};
use super::{Action, Recorded};
use crate::types::disk_event::{DiskEvent, Loss};
use crate::types::rules::{DATA_RACE, DEADLOCK};

const RACE: i32 = 96;
const HELD_OVER_PREEMPTION: i32 = 92;
const DECLARED_MARK: i32 = 90;
const OUTCOME: i32 = 88;
const PREMISE: i32 = 86;
const LOST_WRITE: i32 = 84;
const RUN_UP: i32 = 74;
const WAIT: i32 = 68;
const MARK: i32 = 56;
const DISK_CHANGE: i32 = 52;
const SUBJECT: i32 = 50;
/// Taken off for each like step that is nearer to the point of interest.
const FADE: i32 = 9;
/// Taken off a step on an object that the scenario is not about.
const ASIDE: i32 = 36;
/// More of a kind than this are routine.
const FEW: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Annotation {
    pub weight: i32,
    pub remark: Option<String>,
    /// The step that the remark speaks of.
    pub see: Option<usize>,
    pub preemption: Option<String>,
}

struct Annotator<'a> {
    story: &'a Story<'a>,
    steps: &'a [Recorded],
    focus: &'a [&'a str],
    /// Whether the story is long and has latches, so that other objects are likely to be plumbing.
    is_about_latches: bool,
    annotations: Vec<Annotation>,
}

pub(super) fn annotate(
    story: &Story<'_>,
    rule: &str,
    focus: &[&str],
    marks: &[&str],
) -> Vec<Annotation> {
    const LONG: usize = 140;
    let steps = story.steps;
    let has_latches = steps.iter().filter_map(|step| step.label).any(|label| label.is_latch());
    let mut annotator = Annotator {
        story,
        steps,
        focus,
        is_about_latches: has_latches && steps.len() > LONG,
        annotations: vec![Annotation::default(); steps.len()],
    };
    annotator.ending(rule);
    annotator.each_step(marks);
    story.preemptions.iter().for_each(|preemption| annotator.announce(preemption));
    story
        .preemptions
        .iter()
        .rev()
        .take(4 * FEW)
        .for_each(|preemption| annotator.explain(preemption));
    annotator.pair_releases();
    annotator.annotations
}

fn faded(weight: i32, nearer: usize) -> i32 {
    weight - FADE * nearer.min(20) as i32
}

/// Files are grown ahead of need, which seldom explains anything.
fn routine(disk_operation: &str) -> i32 {
    if disk_operation.starts_with("grows") { 3 * FADE } else { 0 }
}

impl Annotator<'_> {
    fn raise(&mut self, step: usize, weight: i32) {
        let annotation = &mut self.annotations[step];
        annotation.weight = annotation.weight.max(weight);
    }

    /// The first remark on a step stands.
    fn remark(&mut self, step: usize, see: Option<usize>, remark: String) {
        let annotation = &mut self.annotations[step];
        if annotation.remark.is_none() {
            annotation.remark = Some(remark);
            annotation.see = see;
        }
    }

    fn is_subject(&self, step: usize) -> bool {
        self.steps[step].label.is_some_and(|label| {
            self.focus.contains(&label.name()) || self.is_about_latches && label.is_latch()
        })
    }

    fn has_subject(&self) -> bool {
        self.is_about_latches || !self.focus.is_empty()
    }

    /// `weight`, or less if the scenario has a subject and this step is not on it.
    fn on_subject(&self, step: usize, weight: i32) -> i32 {
        if self.has_subject() && !self.is_subject(step) { weight - ASIDE } else { weight }
    }

    /// How the execution came to a stop, if an actor stopped it.
    fn ending(&mut self, rule: &str) {
        let story = self.story;
        let steps = self.steps;
        let last_of = |actor| story.own(actor, 0..steps.len()).next_back();
        if rule == DEADLOCK {
            for last in (0..story.actors.len()).filter_map(last_of) {
                self.raise(last, ALWAYS);
                story.held[last].iter().for_each(|&lock| self.raise(lock, ALWAYS));
                if matches!(steps[last].action, Action::Parks) {
                    self.remark(last, None, "nobody wakes it".into());
                }
            }
            return;
        }
        let Some(last) = steps.len().checked_sub(1) else { return };
        let Some(actor) = steps[last].actor.filter(|_| story.is_cut_short) else { return };
        if !matches!(steps[last].action, Action::Unlocks) {
            self.raise(last, ALWAYS);
        }
        story.held[last].iter().for_each(|&lock| self.raise(lock, ALWAYS));
        self.run_up(actor, last);
        let is_rival = |other: &Recorded| {
            let conflicts = |writes| writes || steps[last].writes() == Some(true);
            let is_plain = matches!(other.action, Action::Touches { .. });
            other.actor != Some(actor)
                && other.writes().is_some_and(|it| !is_plain || conflicts(it))
        };
        if let Some(rival) = story.earlier(last, is_rival).filter(|_| rule == DATA_RACE) {
            // What is done through a guard is no step, so its lock stands for it.
            let is_exact = matches!(steps[rival].action, Action::Touches { .. });
            let access = if is_exact { "" } else { "the access that follows " };
            self.raise(rival, ALWAYS);
            let remark =
                format!("race: nothing orders this with {access}{}", self.story.named(rival));
            self.remark(last, Some(rival), remark);
            let after = story.own(steps[rival].actor.unwrap_or(actor), rival..last).take(FEW);
            after.for_each(|step| self.raise(step, RUN_UP));
        }
    }

    /// The steps that bring `actor` to `last`.
    fn run_up(&mut self, actor: usize, last: usize) {
        const STEPS: usize = 7;
        let before = || self.story.own(actor, 0..last + 1).rev();
        let on_subject = before().filter(|&step| self.is_subject(step)).take(STEPS);
        let near: Vec<_> = before().take(STEPS).enumerate().chain(on_subject.enumerate()).collect();
        for (nearer, step) in near {
            self.raise(step, self.on_subject(step, RUN_UP - nearer as i32));
        }
    }

    /// What a step is worth wherever it stands.
    fn each_step(&mut self, marks: &[&str]) {
        let steps = self.steps;
        let has_disk_event = steps.iter().any(|step| matches!(step.action, Action::Disk(_)));
        let mut users = HashMap::<_, HashSet<_>>::new();
        let mut visits = HashMap::<_, i32>::new();
        for step in steps {
            users.entry(step.object).or_default().insert(step.actor);
            *visits.entry(step.site).or_default() += i32::from(step.writes() == Some(true));
        }
        let mut counts = HashMap::new();
        let mut seen = |key| {
            let count = counts.entry(key).or_insert(0);
            std::mem::replace(count, *count + 1)
        };
        for (index, step) in steps.iter().enumerate() {
            let weight = match &step.action {
                Action::Disk(event) => {
                    if let DiskEvent::PowerLoss(loss) = event {
                        self.power_loss(index, loss);
                    }
                    ALWAYS
                }
                _ if step.is_stale() => self.stale_read(index, seen((None, "stale", None))),
                Action::SkipsLock => faded(RACE, seen((step.actor, "skipped", None))),
                Action::Reaches(mark) => {
                    let weight = if marks.contains(mark) { DECLARED_MARK } else { MARK };
                    faded(weight, 3 * seen((step.actor, mark, None)))
                }
                Action::Note(_) | Action::Spawns(_) if step.object.is_none() => OUTCOME,
                Action::Counts(text, _) => faded(WAIT, seen((step.actor, text, step.object))),
                Action::Note(text) if step.is_on_disk() => match step.writes() {
                    Some(true) if has_disk_event => DISK_CHANGE + FADE - routine(text),
                    _ => WORTH_SHOWING - FADE,
                },
                Action::Note(text) => faded(WAIT, seen((step.actor, text, step.object))),
                Action::Parks | Action::Unparks(_) => WAIT,
                Action::ReadsClock(_) => faded(WAIT, seen((step.actor, "reads the clock", None))),
                Action::Waits(_) => self.wait(index),
                Action::FailsToLock(_) => self.on_subject(index, WAIT),
                _ if self.is_subject(index) && step.writes().is_some() => {
                    let is_shared = users[&step.object].len() > 1;
                    let bonus = i32::from(is_shared) + 2 * i32::from(step.writes() == Some(true));
                    let kind = if step.writes() == Some(true) { "write" } else { "read" };
                    let name = step.label.map_or("", |label| label.name());
                    let namesakes = seen((step.actor, name, None)).min(FEW) as i32;
                    let weight = SUBJECT - FADE + 6 * bonus - 3 * namesakes;
                    faded(weight, seen((step.actor, kind, step.object)))
                }
                Action::Store { .. } | Action::Modify { .. } | Action::Touches { .. }
                    if step.writes() == Some(true) =>
                {
                    // A line that runs often is bookkeeping.
                    let is_shared = users[&step.object].len() > 1;
                    let weight = SUBJECT + FADE * i32::from(is_shared) - 3 * visits[step.site];
                    self.on_subject(index, weight + FADE / 2)
                }
                _ => 0,
            };
            self.raise(index, weight);
        }
    }

    fn stale_read(&mut self, step: usize, earlier_ones: usize) -> i32 {
        // A loop that spins on a stale value has thousands.
        if earlier_ones > 10 * FEW {
            return 0;
        }
        if let Action::Load { newest, .. } = self.steps[step].action
            && let Some(write) = self.story.earlier(step, |other| other.writes() == Some(true))
        {
            let newer = self.steps[step].value(newest);
            let remark =
                format!("stale: it misses {}, which wrote {newer}", self.story.named(write));
            self.remark(step, Some(write), remark);
            // What the writer did next is usually what let the reader get this far.
            let writer = self.steps[write].actor.unwrap_or_default();
            let writes = |&next: &usize| self.steps[next].writes() == Some(true);
            if let Some(next) = self.story.own(writer, write + 1..step).find(writes) {
                self.raise(next, RUN_UP);
            }
        }
        if let Some(reader) = self.steps[step].actor.filter(|_| earlier_ones < FEW) {
            self.run_up(reader, step);
            return ALWAYS;
        }
        SUBJECT - earlier_ones as i32
    }

    fn wait(&mut self, step: usize) -> i32 {
        let story = self.story;
        let waiter = self.steps[step].actor;
        let is_holding = |&taken: &usize| {
            let other = &self.steps[taken];
            matches!(other.action, Action::Locks(_))
                && (other.object, other.actor != waiter) == (self.steps[step].object, true)
                && story.releases[taken].is_none_or(|release| release > step)
        };
        if let Some(taken) = (0..step).rfind(is_holding) {
            let remark = format!("{} has held it since step {}", story.actor_of(taken), taken + 1);
            self.remark(step, Some(taken), remark);
        }
        self.on_subject(step, WAIT)
    }

    fn power_loss(&mut self, at: usize, loss: &Loss) {
        let mut lost: Vec<_> = loss.lost_steps.iter().copied().filter(|&step| step < at).collect();
        lost.sort_unstable();
        lost.dedup();
        let mut said = HashMap::new();
        for (later, &step) in lost.iter().rev().enumerate() {
            let fate = if loss.kept_steps.contains(&step) { "torn" } else { "lost" };
            let words = self.steps[step].action_in_words();
            let repeats = said.entry(words.clone()).and_modify(|count| *count += 1).or_insert(0);
            self.raise(step, faded(LOST_WRITE - later.min(20) as i32, *repeats) - routine(&words));
            self.remark(step, None, format!("{fate} when the power fails"));
        }
        // One that outlives an earlier change is how a disk reorders writes.
        let overtakes = |&step: &usize| step < at && lost.first().is_some_and(|&it| it < step);
        for step in loss.kept_steps.iter().copied().filter(overtakes) {
            self.raise(step, LOST_WRITE - FADE);
            self.remark(step, None, "not synced, but it survives".into());
        }
    }

    fn announce(&mut self, &Preemption { actor, after, .. }: &Preemption) {
        let story = self.story;
        let held = story.held[after].iter().map(|&lock| story.objects[lock].as_str());
        let holding = match held.collect::<Vec<_>>().as_slice() {
            [] => String::new(),
            [only] => format!(", holding {only}"),
            [others @ .., last] => format!(", holding {} and {last}", others.join(", ")),
        };
        let name = story.actors[actor];
        self.annotations[after].preemption = Some(format!("{name} is preempted{holding}"));
    }

    fn explain(&mut self, preemption: &Preemption) {
        let &Preemption { actor, after, resumes } = preemption;
        let story = self.story;
        let steps = self.steps;
        self.run_up(actor, after);
        story.held[after].iter().for_each(|&lock| self.raise(lock, HELD_OVER_PREEMPTION));

        let premises = self.ranked(story.conflicts_before(preemption));
        let races = self.ranked(story.conflicts_after(preemption));
        // A race on the subject is explanation enough.
        let is_explained = races.iter().any(|(_, race)| self.is_subject(race.own));
        let weigh = |annotator: &Self, step, weight| {
            let weight = annotator.on_subject(step, weight);
            if is_explained && !annotator.is_subject(step) { weight - 3 * FADE } else { weight }
        };
        for (nearer, Conflict { own, other }) in premises {
            let weight = weigh(self, own, faded(PREMISE, 2 * nearer));
            [own, other].into_iter().for_each(|step| self.raise(step, weight));
        }
        for (nearer, Conflict { own, other }) in races {
            let weight = weigh(self, own, faded(RACE, 2 * nearer));
            self.overtaken(own, other, weight, nearer == 0 && weight == RACE);
        }
        if resumes < steps.len() {
            self.raise(resumes, self.on_subject(resumes, RUN_UP));
        }
    }

    /// Each with the number of nearer ones. Those on the subject are counted apart from the rest.
    fn ranked(&self, conflicts: Vec<Conflict>) -> Vec<(usize, Conflict)> {
        let mut counts = [0, 0];
        let rank = |conflict: Conflict| {
            let count = &mut counts[usize::from(self.is_subject(conflict.own))];
            (std::mem::replace(count, *count + 1), conflict)
        };
        conflicts.into_iter().take(10 * FEW).map(rank).collect()
    }

    /// `other` came before `own` only because of a preemption.
    fn overtaken(&mut self, own: usize, other: usize, weight: i32, is_first: bool) {
        let story = self.story;
        let steps = self.steps;
        [own, other].into_iter().for_each(|step| self.raise(step, weight));
        if !is_first {
            return;
        }
        let verb = match (&steps[other].action, steps[other].writes()) {
            (Action::Store { .. } | Action::Modify { .. } | Action::Touches { .. }, Some(true)) => {
                "changed it"
            }
            (Action::Load { .. } | Action::Modify { .. } | Action::Touches { .. }, _) => "read it",
            (Action::Locks(_), _) => "took it",
            (_, Some(true)) if steps[other].is_on_disk() => "changed it",
            _ => "got there first",
        };
        let rival = story.actor_of(other);
        self.remark(own, Some(other), format!("meanwhile {rival} {verb}, in step {}", other + 1));

        let is_write = |&step: &usize| steps[step].writes() == Some(true);
        let sequel =
            (other + 1..steps.len()).filter(|&it| steps[it].target() == steps[own].target());
        sequel.filter(is_write).take(2 * FEW).for_each(|step| self.raise(step, WAIT - FADE));

        let is_rivals =
            |step: &Recorded| step.actor == steps[other].actor && step.writes().is_some();
        story.earlier(other, is_rivals).into_iter().for_each(|step| self.raise(step, WAIT - FADE));

        // What each side did along with it: the rival in that critical section, and the actor next.
        if let Some((&lock, rival)) = story.held[other].last().zip(steps[other].actor) {
            self.raise(lock, self.on_subject(lock, weight - FADE));
            let section = story.own(rival, lock..story.releases[lock].unwrap_or(steps.len()));
            let mut writes: Vec<_> = section.filter(is_write).collect();
            writes.sort_by_key(|step| step.abs_diff(other));
            for (nearer, step) in writes.into_iter().take(FEW).enumerate() {
                self.raise(step, self.on_subject(step, RUN_UP - nearer as i32));
            }
        }
        let actor = steps[own].actor.unwrap_or_default();
        let next = story
            .own(actor, own + 1..steps.len())
            .find(|step| is_write(step) && self.on_subject(*step, weight) == weight);
        next.into_iter().for_each(|step| self.raise(step, weight - 1));
    }

    /// A release means nothing without the step that took the lock.
    fn pair_releases(&mut self) {
        for (taken, release) in self.story.releases.iter().enumerate() {
            if let Some(release) = *release {
                self.raise(taken, self.annotations[release].weight + 1);
            }
        }
    }
}
