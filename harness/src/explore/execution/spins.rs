//! Makes a loop that waits for another actor finite.
//!
//! A *lap* is what an actor does between two spin hints. One that does nothing new is a *repeat*.
//!
//! 1. The first repeats are explored like any other code, since a loop that yields may be working.
//! 2. After those the actor is *idle*: its repeats are neither preempted nor recorded, and read the
//!    newest values. It still goes round, so that code which spins for a while and then parks is
//!    seen to park.
//! 3. After that it waits until something that it reads is changed, or nobody else can run.
//!
//! If the steps show all that a lap does to shared state, the same states follow when the actor
//! arrives later. They do not show the data under a lock or in a cell, so a lap that may change
//! such data is explored for longer. To cut it short is to exceed a limit, if it borrows the data
//! mutably, or if the loop then ends by itself.
//!
//! A search of graphs differs in step 2: an idle actor reads what it read in its last lap, and the
//! search tries the other values in that lap. If the loop ends by itself within a few turns, it was
//! not waiting, and the search starts again and explores every turn.

use latchwork_facade::model::{Access, Hold, Site, WaitLimit};

use super::locks::Want;
use super::{Execution, IdleTurns, Lesson, ObjectId};
use crate::explore::grown_to;
use crate::explore::limits::line_of;
use crate::explore::trace::{Action, Recorded};
use crate::types::limit::{Limit, Omission};
use crate::types::rules::{DEADLOCK, TOO_MANY_STEPS};

/// As [`Limit::LongLoop`] says.
const REPEATS_THAT_MAY_WORK: u32 = 10;
const MAX_REPEATS: u32 = 2048;
/// Hints with no step between them, as in a back-off.
const MAX_BARE_HINTS: u32 = 1 << 20;

/// What makes two steps the same.
#[derive(Clone, Copy, PartialEq, Eq)]
struct StepKey {
    site: Site,
    object: Option<ObjectId>,
    kind: std::mem::Discriminant<Action>,
    values: [u64; 2],
    effect: StepEffect,
}

/// How much a step may change, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum StepEffect {
    ReadOnly,
    /// The step shows all that it changes.
    Visible,
    /// It takes a lock exclusively. Even `&T` can change the data, if that holds a `Cell`.
    Locks,
    /// It writes data that no step shows.
    Hidden,
}

impl StepKey {
    fn of(step: &Recorded) -> Self {
        let (values, is_read_only) = match step.action {
            Action::Load { value, .. } => ([value, 0], true),
            Action::Store { value, .. } => ([value, 0], false),
            Action::Modify { old, new, .. } => {
                ([old, new.unwrap_or(old)], new.is_none_or(|it| it == old))
            }
            Action::Counts(_, change) => ([i64::from(change).cast_unsigned(), 0], false),
            Action::Spawns(name) => ([name.as_ptr().addr() as u64, 0], false),
            Action::Note(ref text) => ([crc32c::crc32c(text.as_bytes()).into(), 0], false),
            Action::FailsToLock(..) | Action::Fence(..) | Action::Reaches(..) => ([0; 2], true),
            // A turn that finds only the time changed has done nothing new.
            Action::ReadsClock(_) | Action::Sleeps => ([0; 2], true),
            _ => ([0; 2], false),
        };
        let kind = std::mem::discriminant(&step.action);
        let effect = match step.action {
            Action::Locks(hold) if hold != Hold::Shared => StepEffect::Locks,
            Action::Touches { writes: true } | Action::SkipsLock => StepEffect::Hidden,
            _ if step.is_on_disk() && step.writes() == Some(true) => StepEffect::Hidden,
            _ if is_read_only => StepEffect::ReadOnly,
            _ => StepEffect::Visible,
        };
        Self { site: step.site, object: step.object, kind, values, effect }
    }
}

struct Spinner {
    last_lap: Vec<StepKey>,
    lap: Vec<StepKey>,
    /// The most that the last lap may have changed.
    last_effect: StepEffect,
    /// Whether this lap has borrowed a lock's data mutably, which is no step.
    has_mutated: bool,
    /// How many references this lap has added, less those that it has dropped.
    references: i64,
    /// Whether this lap has done nothing new so far.
    is_retracing: bool,
    repeats: u32,
    /// How many repeats are explored, before the actor is idle.
    explored: u32,
    /// How many steps had been recorded when it took its first idle step in this loop.
    idle_since: Option<usize>,
    /// The hint that ended the last lap.
    hint: Site,
    hints: u64,
    bare_hints: u32,
}

impl Spinner {
    fn new(lap: Vec<StepKey>, hint: Site) -> Self {
        Self {
            last_lap: Vec::new(),
            lap,
            last_effect: StepEffect::ReadOnly,
            has_mutated: false,
            references: 0,
            is_retracing: false,
            repeats: 0,
            explored: 1,
            idle_since: None,
            hint,
            hints: 0,
            bare_hints: 0,
        }
    }

    fn is_idle(&self) -> bool {
        self.is_retracing && self.repeats >= self.explored
    }

    /// Ends a lap that has steps.
    fn end_lap(&mut self, hint: Site) {
        let is_repeat = self.is_retracing && std::mem::take(&mut self.references) == 0;
        self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
        self.references = 0;
        self.idle_since.take_if(|_| !is_repeat);
        let mutation = std::mem::take(&mut self.has_mutated).then_some(StepEffect::Hidden);
        let effects = self.lap.iter().map(|key| key.effect).chain(mutation);
        self.last_effect = effects.max().unwrap_or(StepEffect::ReadOnly);
        std::mem::swap(&mut self.last_lap, &mut self.lap);
        self.lap.clear();
        self.is_retracing = true;
        self.bare_hints = 0;
        self.hint = hint;
    }

    fn expects(&self, site: Site, object: ObjectId) -> bool {
        let is_alike = |it: &StepKey| it.site == site && it.object.is_none_or(|it| it == object);
        self.last_lap.iter().any(is_alike)
    }
}

/// For each actor that has given a hint.
#[derive(Default)]
pub(super) struct Spins(Vec<Option<Spinner>>);

impl Spins {
    pub(super) fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    /// How many hints the actor has given.
    pub(super) fn hints(&self, actor: usize) -> u64 {
        self.of(actor).map_or(0, |spinner| spinner.hints)
    }

    /// How many of the actor's latest laps were repeats.
    pub(super) fn repeats(&self, actor: usize) -> u32 {
        self.of(actor).map_or(0, |spinner| spinner.repeats)
    }

    pub(super) fn is_idle(&self, actor: usize) -> bool {
        self.of(actor).is_some_and(Spinner::is_idle)
    }

    /// The actor has borrowed a lock's data mutably.
    pub(super) fn note_mutation(&mut self, actor: usize) {
        if let Some(spinner) = self.of_mut(actor) {
            spinner.has_mutated = true;
        }
    }

    fn of(&self, actor: usize) -> Option<&Spinner> {
        self.0.get(actor)?.as_ref()
    }

    fn of_mut(&mut self, actor: usize) -> Option<&mut Spinner> {
        self.0.get_mut(actor)?.as_mut()
    }
}

impl Execution {
    /// As `is_idling_at`, for an operation that has no object.
    pub(super) fn is_idling_at_site(&self, site: Site) -> bool {
        let spins = self.spins.borrow();
        let spinner = spins.of(self.actor.get()).filter(|spinner| spinner.is_idle());
        spinner.is_some_and(|spinner| spinner.last_lap.iter().any(|key| key.site == site))
    }

    pub(crate) fn is_idling_at(&self, access: Access<'_>) -> bool {
        let spins = self.spins.borrow();
        let spinner = spins.of(self.actor.get()).filter(|spinner| spinner.is_idle());
        spinner.is_some_and(|spinner| spinner.expects(access.site, self.identify(access.object)))
    }

    /// Whether `site` is in an idle loop that reads the clock. Such a loop may go round a thousand
    /// times, which is too often to try a timeout or a spurious wake-up in each turn.
    pub(super) fn is_idling_until_deadline(&self, site: Site) -> bool {
        let reading = std::mem::discriminant(&Action::ReadsClock(0));
        let spins = self.spins.borrow();
        spins.of(self.actor.get()).is_some_and(|spinner| {
            spinner.is_idle()
                && spinner.last_lap.iter().any(|key| key.kind == reading)
                && spinner.last_lap.iter().any(|key| key.site == site)
        })
    }

    /// Adds the step to its actor's lap. Unless it is idle, it wakes those who spin on its object.
    pub(super) fn is_idle_repeat(&self, step: &Recorded) -> bool {
        let (Some(actor), key) = (step.actor, StepKey::of(step)) else { return false };
        let mut spins = self.spins.borrow_mut();
        if let Some(spinner) = spins.of_mut(actor) {
            spinner.is_retracing &= spinner.last_lap.contains(&key);
            spinner.lap.push(key);
            if let Action::Counts(_, change) = step.action {
                spinner.references += i64::from(change);
            }
            // A loop that goes on without its hint must still run out of steps.
            spinner.is_retracing &= spinner.lap.len() <= 2 * spinner.last_lap.len();
            if spinner.is_idle() {
                spinner.idle_since.get_or_insert(self.steps.borrow().len());
                return true;
            }
            self.end_idling(spinner);
        }
        if key.effect != StepEffect::ReadOnly && key.object.is_some() {
            let reads_it = |it: &Spinner| it.last_lap.iter().any(|own| own.object == key.object);
            self.locks.borrow_mut().meet(|waiter, want| {
                matches!(want, Want::Change(_)) && spins.of(waiter).is_some_and(reads_it)
            });
            self.wake_unblocked();
        }
        false
    }

    /// The running actor is ending, and so leaves any loop that it is in.
    pub(super) fn leave_loop(&self) {
        if let Some(spinner) = self.spins.borrow_mut().of_mut(self.actor.get()) {
            self.end_idling(spinner);
        }
    }

    /// If the spinner was idle and no other actor has ended its loop, it was not waiting after all.
    fn end_idling(&self, spinner: &mut Spinner) {
        let Some(idle_since) = spinner.idle_since.take() else { return };
        // The first idle lap may find what another actor did before it.
        let has_ended_alone =
            spinner.repeats > spinner.explored && idle_since == self.steps.borrow().len();
        if spinner.repeats < REPEATS_THAT_MAY_WORK {
            if has_ended_alone || spinner.last_effect == StepEffect::ReadOnly {
                self.learn(Lesson::ShortLoop(spinner.hint));
            }
        } else if has_ended_alone && spinner.last_effect == StepEffect::Locks {
            self.job_state.omit(Omission::Past(Limit::LongLoop), || line_of(spinner.hint));
        }
    }

    /// How many repeats of a lap with this effect are explored.
    fn repeats_to_explore(&self, effect: StepEffect, hint: Site) -> u32 {
        match effect {
            _ if self.has_learned(Lesson::ShortLoop(hint)) => REPEATS_THAT_MAY_WORK,
            StepEffect::ReadOnly => 1,
            StepEffect::Visible => 2,
            StepEffect::Locks if self.engine.graph_search().is_some() => 2,
            StepEffect::Locks | StepEffect::Hidden => REPEATS_THAT_MAY_WORK,
        }
    }

    /// Has the verdict say what idling leaves out. It is called for a spinner that is idle.
    fn note_idling(&self, spinner: &Spinner) {
        // A search of graphs explores a short loop after all, so it has left nothing out yet.
        let first = match self.engine.graph_search() {
            Some(_) => REPEATS_THAT_MAY_WORK,
            None => spinner.explored,
        };
        if spinner.repeats == first || spinner.last_effect == StepEffect::Hidden {
            let omission = match (spinner.last_effect, self.engine.idle_turns()) {
                (StepEffect::Hidden, _) => Omission::Past(Limit::LongLoop),
                (_, IdleTurns::Few) => Omission::IdleTurns,
                (_, IdleTurns::Many) => Omission::IdleTurnsRunAlone,
            };
            self.job_state.omit(omission, || line_of(spinner.hint));
        }
    }

    pub(super) fn take_hint(&self, site: Site) {
        let me = self.actor.get();
        let mut spins = self.spins.borrow_mut();
        let spinner = grown_to(&mut spins.0, me).get_or_insert_with(|| {
            let steps = self.steps.borrow();
            let lap = steps.iter().filter(|step| step.actor == Some(me)).map(StepKey::of).collect();
            Spinner::new(lap, site)
        });
        spinner.hints += 1;
        let place = || format!("{} {}", self.names.borrow()[me], Want::Change(site).in_words());
        if spinner.lap.is_empty() {
            spinner.bare_hints += 1;
            if spinner.bare_hints > MAX_BARE_HINTS {
                let advice = "on nothing that is modelled: use the facade's atomics and locks";
                self.fail(TOO_MANY_STEPS, format!("{} {advice}", place()));
            }
            return;
        }
        spinner.end_lap(site);
        if spinner.repeats <= REPEATS_THAT_MAY_WORK {
            spinner.explored = self.repeats_to_explore(spinner.last_effect, site);
            self.note_possible_wait();
        }
        if spinner.is_idle() {
            self.note_idling(spinner);
        } else if let Some(search) = self.engine.graph_search() {
            search.give_way(me);
        }
        let repeats = spinner.repeats;
        let object = spinner.last_lap.iter().find_map(|it| it.object);
        drop(spins);

        if repeats > MAX_REPEATS {
            let why = format!("{MAX_REPEATS} times alike, and nobody else can end the loop");
            self.fail(DEADLOCK, format!("{}, {why}", place()));
        }
        let idle_turns = self.engine.idle_turns() as u32;
        if repeats == idle_turns {
            // Not by `record`, which would count it as part of a lap.
            let action = Action::Note("waits, spinning".into());
            let actor = Some(me);
            self.push_step(Recorded { actor, action, label: None, object, site, reordering: None });
        }
        if repeats >= idle_turns {
            self.engine.graph_search().inspect(|search| search.note_endless_loop(me));
            // The engine needs some object to resume at.
            let parker = self.parker(me);
            let access = Access { object: &parker, label: parker.label(), site };
            self.block_for(Want::Change(site), WaitLimit::Limited, access);
        }
    }
}
