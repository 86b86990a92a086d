//! The record of the actors' calls and their results, which the model judges at the end.
//!
//! The [`Journal`] is written while the actors run. The final check takes a [`Timeline`] from it,
//! and searches for an order of the calls that the model accepts.

use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use latchwork_harness::linearizability::Timed;
use latchwork_harness::{Effect, History, Outcome};

use super::model::{Call, Floor, Observation, StoreModel, TransactionNumber};
use crate::fixture::{explain_history, locked};

const RULE: &str = "matches-the-model";

/// The calls of one execution, each with the times at which it began and returned.
pub(super) struct Journal {
    initial: StoreModel,
    /// Each entry is a list, because one call of the kernel may be several steps of the model.
    /// `Connection::retrying`, for example, both begins and ends a transaction.
    history: History<Vec<Call>>,
    /// What each copy held. That is often learnt long after the copy was made, so these are given
    /// their times only when a timeline is built.
    observations: Mutex<Vec<(TransactionNumber, Observation)>>,
}

impl Journal {
    pub(super) fn new(initial: StoreModel) -> Self {
        Self { initial, history: History::default(), observations: Mutex::default() }
    }

    /// Runs `call`, and records the steps of the model that `effect` derives from its result.
    pub(super) fn record<T>(
        &self,
        call: impl FnOnce() -> T,
        effect: impl FnOnce(&T) -> Effect<Vec<Call>>,
    ) -> T {
        self.history.record(call, effect)
    }

    /// Runs `work`, and records `call` if it succeeds. A failure must have had no effect.
    pub(super) fn record_success<T, E>(
        &self,
        call: Call,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.record(
            work,
            |result| if result.is_ok() { Effect::Done(vec![call]) } else { Effect::None },
        )
    }

    /// Records a step that happens at this instant.
    pub(super) fn record_now(&self, call: Call) {
        self.record(|| (), |()| Effect::Done(vec![call]));
    }

    /// Runs `sync`. If it succeeds, records that all that was committed before it began is durable.
    pub(super) fn record_sync<T, E>(
        &self,
        number: TransactionNumber,
        sync: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.record_now(Call::Copy(number, Floor::Committed));
        sync().inspect(|_| self.record_now(Call::Sync(number)))
    }

    /// Notes what a [`Call::Copy`] turned out to hold.
    pub(super) fn show(&self, copy: TransactionNumber, observation: Observation) {
        locked(&self.observations).push((copy, observation));
    }

    /// Returns everything that has been recorded so far.
    pub(super) fn timeline(&self) -> Timeline {
        let recorded = self.history.calls();
        // Replace each time by its rank. Only their order matters, and executions with the same
        // order then have the same hash, so that the model judges them only once.
        let mut times =
            Vec::from_iter(recorded.iter().flat_map(|it| [Some(it.called), it.returned]).flatten());
        times.sort_unstable();
        let rank = |time| times.partition_point(|&earlier| earlier < time) as u64;
        let mut calls = Vec::new();
        for Timed { operation, called, returned } in recorded {
            let timed =
                |operation| Timed { operation, called: rank(called), returned: returned.map(rank) };
            calls.extend(operation.into_iter().map(timed));
        }
        let mut timeline =
            Timeline { initial: self.initial.clone(), calls, now: times.len() as u64 };
        let mut observations = locked(&self.observations).clone();
        observations.sort_by_key(|(copy, _)| *copy);
        observations.into_iter().for_each(|(copy, observation)| timeline.show(copy, observation));
        timeline
    }
}

/// The steps of the model with their times, ready to be judged.
#[derive(Clone)]
pub(super) struct Timeline {
    initial: StoreModel,
    calls: Vec<Timed<Call>>,
    /// A time later than that of every recorded call.
    now: u64,
}

impl Hash for Timeline {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.initial.hash(hasher);
        self.calls.iter().for_each(|it| (&it.operation, it.called, it.returned).hash(hasher));
    }
}

impl Timeline {
    /// Adds a call that comes after all the others.
    pub(super) fn push(&mut self, operation: Call) {
        self.calls.push(Timed { operation, called: self.now, returned: Some(self.now) });
        self.now += 1;
    }

    /// Adds a [`Call::Show`] for the copy. It may take effect from the moment that the copy was
    /// made until every call that had begun by then has ended, because the copy may hold a commit
    /// that had not yet returned.
    fn show(&mut self, copy: TransactionNumber, observation: Observation) {
        let is_copy =
            |it: &&Timed<Call>| matches!(it.operation, Call::Copy(number, _) if number == copy);
        let copied = self.calls.iter().find(is_copy).and_then(|it| it.returned);
        let called = copied.expect("a sight is of a copy that was made");
        // A commit whose outcome is unknown has no time of return. It counts as ending at the next
        // restart, which settles it.
        let restarts = self.calls.iter().filter(|it| matches!(it.operation, Call::Restart(..)));
        let restarts = Vec::from_iter(restarts.map(|it| it.called));
        let end_of = |call: &Timed<Call>| {
            let settled = restarts.iter().copied().find(|&restart| restart > call.called);
            call.returned.or(settled).unwrap_or(self.now)
        };
        let begun = self.calls.iter().filter(|it| it.called <= called);
        let returned = begun.filter(|it| !matches!(it.operation, Call::Show(..))).map(end_of).max();
        self.calls.push(Timed { operation: Call::Show(copy, observation), called, returned });
    }

    /// Fails unless the model accepts some order of the calls that agrees with their times.
    pub(super) fn check(&self) -> Outcome {
        explain_history(RULE, &self.initial, &self.calls)
    }
}
