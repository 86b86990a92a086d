//! What a scenario, or the simulated disk, may ask of the search that is running it.

use std::hash::Hash;
use std::panic::Location;
use std::rc::Rc;

use latchwork_facade::model::Backend;

use super::execution::{Execution, Resource};
use super::search::Search;
use super::survey::Survey;
use super::trace::Action;
use crate::types::bug::Weakening;
use crate::types::change::Change;
use crate::types::disk_event::DiskEvent;
use crate::types::job::Checker;
use crate::types::play::Outcome;

/// Under the crash checker, each of `options` in turn. Elsewhere the first.
pub fn each_of<T: Copy>(options: &[T]) -> T {
    options[choose_fault(options.len()).unwrap_or(0)]
}

/// For a final check: runs `check`, unless this call has been given an equal `state` in an earlier
/// execution of the job. Whatever `check` depends on must be in `state`, or the same in every
/// execution. Under the crash checker, the faults that `check` would explore are skipped with it.
///
/// Generated programs share what has been checked, if they have the same world.
#[track_caller]
pub fn once_for(state: impl Hash, check: impl FnOnce() -> Outcome) -> Outcome {
    let site = Location::caller();
    let is_repeat = Execution::current().is_some_and(|it| it.has_checked((site, state)));
    if is_repeat { Ok(()) } else { check() }
}

/// Runs `call`. Also returns the numbers of its first and last steps, or else of the next step.
pub(super) fn with_steps<T>(call: impl FnOnce() -> T) -> (T, Result<[usize; 2], usize>) {
    let Some(execution) = Execution::current() else { return (call(), Err(0)) };
    execution.has_history.set(true);
    let before = execution.steps.borrow().len();
    let result = call();
    let steps = execution.steps.borrow();
    let mut own = (before..steps.len()).filter(|&n| steps[n].actor == Some(execution.actor.get()));
    let span = own.next().map(|first| [first, own.next_back().unwrap_or(first)]);
    if execution.is_acting() {
        span.into_iter().flatten().for_each(|step| execution.engine.note_call_boundary(step));
    }
    execution.writes(Resource::CallOrder);
    (result, span.ok_or(steps.len()))
}

/// Tells the checker that the calling actor is using state which it shares with other actors
/// outside the facade, such as a `std::sync::Mutex` that holds a test's expectations.
///
/// `shuttle-dfs` and `crash` try both orders of two operations only if they conflict, and cannot
/// see such state by themselves. Call this beside each use whose order matters, with no facade
/// operation in between. It is no scheduling point, orders no memory, and has no effect on loom, nor on `dpor` with no bound.
pub fn unmodelled_access() {
    uses(Resource::Unmodelled, true);
}

/// For a set-up, or the body of a [`Scenario::of`](crate::Scenario::of): has `shuttle-dfs` and
/// `crash` try a preemption at every operation, and not only where they see a conflict.
///
/// It is for code that shares state outside the facade in too many places to mark each with
/// [`unmodelled_access`]. A scenario's own [`focus`](crate::Scenario::focus) still applies.
pub fn preempt_everywhere() {
    if let Some(execution) = Execution::current() {
        execution.engine.assume_conflicts();
    }
}

/// Notes that the calling actor, if this is one, has used `resource`.
pub(super) fn uses(resource: Resource, writes: bool) {
    if let Some(execution) = Execution::current() {
        execution.uses(resource, writes);
    }
}

/// Reaches one of the scenario's marks. Unlike `mark!`, this also counts in the final check.
pub fn reached(mark: &'static str) {
    if let Some(search) = Search::current() {
        search.job_state.reach(mark);
    }
}

/// Adds a line to the steps of a counterexample.
#[track_caller]
pub fn note(text: impl FnOnce() -> String) {
    if let Some(execution) = Execution::current() {
        execution.record(Action::Note(text().into()), None, Location::caller());
    }
}

/// The variant being run, for a set-up to build the design that it stands for. `None` for the
/// default design.
pub fn variant() -> Option<String> {
    Search::current()?.job.variant.clone()
}

/// The checker that is running the caller.
pub(crate) fn checker() -> Option<Checker> {
    Some(Search::current()?.job.checker)
}

/// How often the calling actor has found a lock taken and waited, in this execution. The automatic
/// focus takes a wait to be the same as arriving just after it, so it does not try every count.
pub fn lock_waits() -> usize {
    Execution::current().map_or(0, |execution| execution.lock_waits())
}

/// Under the crash checker, each of `0..options` in turn. Elsewhere `None`.
pub(super) fn choose_fault(options: usize) -> Option<usize> {
    let execution = Execution::current().filter(|e| e.search.job.checker == Checker::Crash)?;
    Some(execution.pick(options))
}

pub(super) fn saw_fault() {
    if let Some(search) = Search::current().filter(|search| search.job.checker == Checker::Crash) {
        search.saw_interference();
    }
}

pub(super) fn weakening() -> Option<Weakening> {
    Execution::current().as_ref().map(Rc::as_ref)?.weakening()
}

/// Whether the audit has the simulated disk ignore the caller's sync.
#[track_caller]
pub(super) fn ignores_sync() -> bool {
    let site = Location::caller();
    let execution = Execution::current();
    execution.filter(|execution| execution.is_past_set_up()).is_some_and(|execution| {
        execution.search.job_state.surveying(|survey| survey.note_sync(site));
        execution.search.change_at(site) == Some(Change::IgnoreSync)
    })
}

pub(super) fn saw_power_loss() {
    Search::current().inspect(|search| search.job_state.surveying(Survey::note_power_loss));
}

pub(super) fn seed() -> u64 {
    Search::current().map_or(0, |search| search.job.seed)
}

impl DiskEvent {
    #[track_caller]
    pub(super) fn record(self) {
        if let Some(execution) = Execution::current() {
            execution.record(Action::Disk(self), None, Location::caller());
        }
    }

    /// For the disk to remember which step made a change.
    pub(super) fn last_step() -> Option<usize> {
        Execution::current()?.steps.borrow().len().checked_sub(1)
    }
}
