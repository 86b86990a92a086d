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
//! search tries the other values in that lap.
//!
//! `dpor` also learns from a loop that ends by itself, and so was not waiting: see [`LoopEnd`]. That
//! lets it take a lap for a repeat although it writes new values, as one that counts its turns does.
//!
//! None of this applies to a loom test: see `yields`.

use std::mem::discriminant;

use latchwork_facade::model::{Access, Site, WaitLimit};

use super::laps::{Spinner, StepEffect, StepKey};
use super::locks::Want;
use super::{Execution, IdleTurns, LoopEnd};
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

impl Execution {
    /// As `is_idling_at`, for an operation that has no object.
    pub(super) fn is_idling_at_site(&self, site: Site) -> bool {
        let spins = self.spins.borrow();
        let spinner = spins.of(self.actor.get()).filter(|spinner| spinner.is_idle());
        spinner.is_some_and(|spinner| spinner.last_lap.iter().any(|key| key.site == site))
    }

    #[inline]
    pub(crate) fn is_idling_at(&self, access: Access<'_>) -> bool {
        self.spins.borrow().has_any() && self.expects_while_idle(access)
    }

    fn expects_while_idle(&self, access: Access<'_>) -> bool {
        let spins = self.spins.borrow();
        let spinner = spins.of(self.actor.get()).filter(|spinner| spinner.is_idle());
        spinner.is_some_and(|spinner| spinner.expects(access.site, self.identify(access.object)))
    }

    /// Whether `site` is in an idle loop that reads the clock. Such a loop may go round a thousand
    /// times, which is too often to try a timeout or a spurious wake-up in each turn.
    pub(super) fn is_idling_until_deadline(&self, site: Site) -> bool {
        let reading = discriminant(&Action::ReadsClock(0));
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
            if !spinner.last_lap.contains(&key) {
                let may_count = self.engine.idle_turns() == IdleTurns::Many;
                let counts = may_count && spinner.last_lap.iter().any(|it| it.writes_like(&key));
                spinner.is_counting |= counts && spinner.is_retracing;
                spinner.is_retracing &= counts;
            }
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
            let has_idled_in_lap = spinner.lap.len() > 1;
            self.end_idling(spinner, has_idled_in_lap);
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

    /// The running actor has come to an operation, which may be the first after an idle loop. It must be
    /// noticed before the scheduling point, where other actors may run.
    pub(super) fn note_arrival(&self, access: Access<'_>) {
        if self.spins.borrow().is_idle(self.actor.get()) && !self.is_idling_at(access) {
            self.leave_loop();
        }
    }

    /// The running actor leaves any loop that it is in.
    pub(super) fn leave_loop(&self) {
        if let Some(spinner) = self.spins.borrow_mut().of_mut(self.actor.get()) {
            let has_idled_in_lap = !spinner.lap.is_empty();
            self.end_idling(spinner, has_idled_in_lap);
        }
    }

    /// If the spinner was idle and no other actor has ended its loop, it was not waiting after all.
    fn end_idling(&self, spinner: &mut Spinner, has_idled_in_lap: bool) {
        let Some(idle_since) = spinner.idle_since.take() else { return };
        // In a search of graphs, a loop that only reads sees nothing that others do while it is idle.
        let is_blind =
            self.engine.graph_search().is_some() && spinner.last_effect == StepEffect::ReadOnly;
        // The first idle lap may find what another actor did before it. That is taken for the loop's
        // own end at most once, or each lap that is explored would ask for the next.
        let may_have_been_ended = spinner.idle_laps == 0
            && !is_blind
            && (spinner.last_effect >= StepEffect::Locks || spinner.repeats > spinner.explored);
        if may_have_been_ended || idle_since != self.steps.borrow().len() && !is_blind {
            return;
        }
        let explores_all = spinner.repeats < REPEATS_THAT_MAY_WORK || spinner.is_counting;
        if explores_all || has_idled_in_lap {
            let end = LoopEnd { repeats: spinner.repeats, explores_all };
            self.engine.note_loop_end(self.actor.get(), spinner.hint, end);
        }
        if !explores_all && spinner.last_effect == StepEffect::Locks {
            self.job_state.omit(Omission::Past(Limit::LongLoop), || line_of(spinner.hint));
        }
    }

    /// How many repeats of a lap with this effect are explored.
    fn repeats_to_explore(&self, effect: StepEffect) -> u32 {
        match effect {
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
        if self.is_loom_test() {
            return self.yield_as_loom_does(site);
        }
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
            spinner.explored = self.repeats_to_explore(spinner.last_effect);
            self.note_possible_wait();
        }
        spinner.is_lap_explored = spinner.repeats >= spinner.explored && {
            let is_first = spinner.repeats == spinner.explored;
            self.engine.explores_lap(self, site, spinner.repeats, is_first)
        };
        if spinner.is_lap_explored {
            // Whatever this lap finds, the loop's end is known already.
            spinner.idle_since = None;
        }
        if spinner.is_idle() {
            self.note_idling(spinner);
        } else if let Some(search) = self.engine.graph_search() {
            search.note_hint(me);
        }
        let (repeats, idle_turns) = (spinner.repeats, self.engine.idle_turns() as u32);
        let object = spinner.last_lap.iter().find_map(|it| it.object);
        drop(spins);

        if repeats > MAX_REPEATS {
            let why = format!("{MAX_REPEATS} times alike, and nobody else can end the loop");
            self.fail(DEADLOCK, format!("{}, {why}", place()));
        }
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
            let access = parker.access_at(site);
            self.block_for(Want::Change(site), WaitLimit::Limited, access);
        }
    }
}
