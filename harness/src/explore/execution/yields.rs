//! What a yield or a spin hint does in a loom test.
//!
//! Tests rely on loom's meaning, so it is kept: another thread runs if one can, and the thread that
//! yielded does not read again a value that has been overwritten. Every turn of a loop is explored.
//! That is a property of schedules, so a search of graphs hands over at the first yield.
//! A smaller search then tries yields that let nobody run.

use std::time::{Duration, Instant};

use latchwork_facade::model::Site;

use super::Execution;
use super::laps::StepKey;
use super::locks::Locks;
use super::loom_tests::LoomExecution;
use crate::explore::grown_to;
use crate::explore::trace::{Action, Recorded};
use crate::types::limit::Omission;
use crate::types::loom_rules::Behaviours;

/// A thread that repeats a read so often, with nothing but reads between, may be waiting with no hint.
/// Loom passes some such loops, by never running the schedules in which they wait.
const READS_OF_A_WAIT: u32 = 8;
/// A loop may be watching the real clock, and its turns are much quicker here than under loom. So each
/// turn has this pause, once loom would have run out of branches. It is not a sleep, since on a busy
/// machine one can overrun by more than such a test allows.
const SLOW_TURN: Duration = Duration::from_micros(100);

/// How long a thread may spin while nobody else runs. It is long enough for most back-offs to give up.
const UNFAIR_YIELDS: u32 = 64;

/// What one thread has done that shows it to be waiting.
#[derive(Default)]
pub(super) struct Yielder {
    yields: u32,
    /// How many more of its yields let nobody run.
    unfair_yields: u32,
    reads: RepeatedRead,
}

/// Looks for a cycle among an actor's reads, as Brent's algorithm does.
#[derive(Default)]
struct RepeatedRead {
    read: Option<StepKey>,
    repeats: u32,
    /// How many other reads have come since it last did.
    others: u32,
    /// After more others than this, the latest read takes its place.
    patience: u32,
}

impl RepeatedRead {
    /// Returns whether `read` may be part of a wait.
    fn note(&mut self, read: StepKey) -> bool {
        if self.read == Some(read) {
            self.repeats += 1;
            self.others = 0;
            return self.repeats >= READS_OF_A_WAIT;
        }
        self.others += 1;
        if self.others > self.patience {
            *self = Self { read: Some(read), patience: 2 * self.patience + 1, ..Self::default() };
        }
        false
    }
}

impl Execution {
    pub(super) fn yield_as_loom_does(&self, site: Site) {
        let Some((test, rules)) = self.loom() else { return };
        let me = self.actor.get();
        // Twice, so that a loop of nothing but yields runs out of branches when it does under loom.
        self.count_branch(site);
        self.count_branch(site);
        if test.branches.get() > rules.max_branches {
            let start = Instant::now();
            while start.elapsed() < SLOW_TURN {}
        }
        if self.is_lone_loom_thread()
            || rules.behaviours == Behaviours::Unfair && self.goes_on_unfairly(test)
        {
            return;
        }
        grown_to(&mut test.yielders.borrow_mut(), me).yields += 1;
        self.job_state.omit(Omission::UnfairSchedules, String::new);
        self.require_schedules();
        self.engine.end_stale_rereads(me);
        self.engine.give_way(self, me);
    }

    fn goes_on_unfairly(&self, test: &LoomExecution) -> bool {
        let me = self.actor.get();
        let can_another_run = self.runnable(Some(me)).len() > 1;
        let begins = can_another_run && !test.has_had_spurious_event.get() && self.pick(2) == 1;
        let yielders = &mut *test.yielders.borrow_mut();
        let left = &mut grown_to(yielders, me).unfair_yields;
        if begins {
            self.note_spurious_event();
            *left = UNFAIR_YIELDS;
        }
        let goes_on = *left > 0;
        *left = left.saturating_sub(1);
        self.update_loom_transitions(|transitions| transitions.note_progress(0));
        goes_on
    }

    /// The most yields that a thread may have made, and still run when `yielding` yields. So two
    /// threads that wait cannot starve a third.
    pub(super) fn most_yields_to_run(&self, locks: &Locks, yielding: usize) -> u32 {
        let others =
            (0..self.names.borrow().len()).filter(|&it| it != yielding && locks.can_run(it));
        others.map(|it| self.yields_of(it)).min().unwrap_or(0) + 1
    }

    pub(super) fn yields_of(&self, actor: usize) -> u32 {
        let yields = self.loom().and_then(|it| Some(it.0.yielders.borrow().get(actor)?.yields));
        yields.unwrap_or(0)
    }

    /// Returns whether the step may end a turn of a loop that waits, and has no spin hint.
    pub(super) fn is_repeated_read(&self, step: &Recorded) -> bool {
        let Some((test, actor)) = self.loom_test.as_ref().zip(step.actor) else { return false };
        let yielders = &mut *test.yielders.borrow_mut();
        let reads = &mut grown_to(yielders, actor).reads;
        match step.action {
            Action::Fence(_) | Action::Touches { writes: false } => return false,
            Action::Modify { old, new: Some(new), .. } if new != old => {}
            Action::Load { .. } | Action::Modify { .. } | Action::FailsToLock(_) => {
                return reads.note(StepKey::of(step));
            }
            _ => {}
        }
        *reads = RepeatedRead::default();
        false
    }

    /// The thread stops reading stale values. It yields too, if a search has shown that it must.
    pub(super) fn follow_repeated_read(&self, site: Site) {
        if self.loom().is_some_and(|(_, rules)| rules.implies_hints) {
            self.yield_as_loom_does(site);
        } else if !self.is_lone_loom_thread() {
            self.job_state.omit(Omission::UnfairSchedules, String::new);
            self.require_schedules();
            self.engine.end_stale_rereads(self.actor.get());
        }
    }

    /// The running actor has given a hint of its own, so its reads need not stand for one.
    pub(super) fn forget_repeated_reads(&self) {
        if let Some(test) = &self.loom_test {
            grown_to(&mut test.yielders.borrow_mut(), self.actor.get()).reads =
                RepeatedRead::default();
        }
    }
}
