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
//! such data is explored for longer, and to cut it short is to exceed a limit.

use latchwork_facade::model::{Access, Hold, Site, WaitLimit};

use super::locks::Want;
use super::{Execution, ObjectId};
use crate::explore::grown_to;
use crate::explore::limits::line_of;
use crate::explore::trace::{Action, Recorded};
use crate::types::limit::{Limit, Omission};
use crate::types::rules::{DEADLOCK, TOO_MANY_STEPS};

/// As [`Limit::LongLoop`] says.
const REPEATS_THAT_MAY_WORK: u32 = 10;
/// More than std, parking_lot and crossbeam spin before they sleep.
const REPEATS_BEFORE_WAITING: u32 = 128;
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
    is_read_only: bool,
    may_hide_a_change: bool,
}

impl StepKey {
    fn of(step: &Recorded) -> Self {
        let (values, is_read_only) = match step.action {
            Action::Load { value, .. } => ([value, 0], true),
            Action::Store { value, .. } => ([value, 0], false),
            Action::Modify { old, new, .. } => {
                ([old, new.unwrap_or(old)], new.is_none_or(|it| it == old))
            }
            Action::Note(ref text) => ([crc32c::crc32c(text.as_bytes()).into(), 0], false),
            Action::FailsToLock(..) | Action::Fence(..) | Action::Reaches(..) => ([0; 2], true),
            // A turn that finds only the time changed has done nothing new.
            Action::ReadsClock(_) | Action::Sleeps => ([0; 2], true),
            _ => ([0; 2], false),
        };
        let kind = std::mem::discriminant(&step.action);
        // Even `&T` can change a mutex's data, if that holds a `Cell`.
        let may_hide_a_change = match step.action {
            Action::Locks(hold) => hold != Hold::Shared,
            Action::Touches { writes } => writes,
            Action::SkipsLock => true,
            _ => step.is_on_disk() && step.writes() == Some(true),
        };
        Self { site: step.site, object: step.object, kind, values, is_read_only, may_hide_a_change }
    }
}

#[derive(Default)]
struct Spinner {
    last_lap: Vec<StepKey>,
    lap: Vec<StepKey>,
    /// Whether this lap has done nothing new so far.
    is_retracing: bool,
    repeats: u32,
    hints: u64,
    bare_hints: u32,
}

impl Spinner {
    fn may_be_working(&self) -> bool {
        self.last_lap.iter().any(|key| key.may_hide_a_change)
    }

    fn is_idle(&self) -> bool {
        let explored = match self.last_lap.iter().all(|key| key.is_read_only) {
            true => 1,
            false if self.may_be_working() => REPEATS_THAT_MAY_WORK,
            false => 2,
        };
        self.is_retracing && self.repeats >= explored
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

    fn of(&self, actor: usize) -> Option<&Spinner> {
        self.0.get(actor)?.as_ref()
    }
}

impl Execution {
    pub(super) fn is_idling_at(&self, access: Access<'_>) -> bool {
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
        if let Some(Some(spinner)) = spins.0.get_mut(actor) {
            spinner.is_retracing &= spinner.last_lap.contains(&key);
            spinner.lap.push(key);
            // A loop that goes on without its hint must still run out of steps.
            spinner.is_retracing &= spinner.lap.len() <= 2 * spinner.last_lap.len();
            if spinner.is_idle() {
                return true;
            }
        }
        if !key.is_read_only && key.object.is_some() {
            let reads_it = |it: &Spinner| it.last_lap.iter().any(|own| own.object == key.object);
            self.locks.borrow_mut().meet(|waiter, want| {
                matches!(want, Want::Change(_)) && spins.of(waiter).is_some_and(reads_it)
            });
            self.wake_unblocked();
        }
        false
    }

    pub(super) fn take_hint(&self, site: Site) {
        let me = self.actor.get();
        let mut spins = self.spins.borrow_mut();
        let spinner = grown_to(&mut spins.0, me).get_or_insert_with(|| {
            let steps = self.steps.borrow();
            let lap = steps.iter().filter(|step| step.actor == Some(me)).map(StepKey::of).collect();
            Spinner { lap, ..Spinner::default() }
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
        spinner.repeats = if spinner.is_retracing { spinner.repeats + 1 } else { 0 };
        spinner.last_lap = std::mem::take(&mut spinner.lap);
        spinner.is_retracing = true;
        spinner.bare_hints = 0;
        if spinner.is_idle() {
            let omission = match spinner.may_be_working() {
                true => Omission::Past(Limit::LongLoop),
                false => Omission::IdleTurns,
            };
            self.job_state.omit(omission, || line_of(site));
        }
        let repeats = spinner.repeats;
        let object = spinner.last_lap.iter().find_map(|it| it.object);
        drop(spins);

        if repeats > MAX_REPEATS {
            let why = format!("{MAX_REPEATS} times alike, and nobody else can end the loop");
            self.fail(DEADLOCK, format!("{}, {why}", place()));
        }
        if repeats == REPEATS_BEFORE_WAITING {
            // Not by `record`, which would count it as part of a lap.
            let action = Action::Note("waits, spinning".into());
            let step = Recorded { actor: Some(me), action, label: None, object, site };
            self.steps.borrow_mut().push(step);
        }
        if repeats >= REPEATS_BEFORE_WAITING {
            // The engine needs some object to resume at.
            let parker = self.parker(me);
            let access = Access { object: &parker, label: parker.label(), site };
            self.block_for(Want::Change(site), WaitLimit::Limited, access);
        }
    }
}
