//! What the actors have asked and been told, for the model to judge.

use std::hash::{Hash, Hasher};
use std::sync::Mutex;

use latchwork_harness::linearizability::Timed;
use latchwork_harness::{Effect, History, Outcome};

use super::model::{Call, Floor, Sight, Store, TransactionNumber};
use crate::fixture::{explain_history, locked};

const RULE: &str = "matches-the-model";

pub(super) struct Journal {
    initial: Store,
    /// One call of the kernel may be several of the model, such as a transaction's start and end.
    history: History<Vec<Call>>,
    sights: Mutex<Vec<(TransactionNumber, Sight)>>,
}

impl Journal {
    pub(super) fn new(initial: Store) -> Self {
        Self { initial, history: History::default(), sights: Mutex::default() }
    }

    pub(super) fn record<T>(
        &self,
        call: impl FnOnce() -> T,
        effect: impl FnOnce(&T) -> Effect<Vec<Call>>,
    ) -> T {
        self.history.record(call, effect)
    }

    /// For a call that has no effect if it fails.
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

    /// For what takes no time.
    pub(super) fn record_now(&self, call: Call) {
        self.record(|| (), |()| Effect::Done(vec![call]));
    }

    /// For a call that, if it succeeds, makes durable what was committed before it.
    pub(super) fn record_sync<T, E>(
        &self,
        number: TransactionNumber,
        sync: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.record_now(Call::Copy(number, Floor::Committed));
        sync().inspect(|_| self.record_now(Call::Sync(number)))
    }

    /// Notes what a [`Call::Copy`] turned out to hold.
    pub(super) fn show(&self, copy: TransactionNumber, sight: Sight) {
        locked(&self.sights).push((copy, sight));
    }

    /// Everything so far.
    pub(super) fn timeline(&self) -> Timeline {
        let recorded = self.history.calls();
        // Only the order of the times matters, and so histories that have the same order are equal.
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
        let mut sights = locked(&self.sights).clone();
        sights.sort_by_key(|(copy, _)| *copy);
        sights.into_iter().for_each(|(copy, sight)| timeline.show(copy, sight));
        timeline
    }
}

#[derive(Clone)]
pub(super) struct Timeline {
    initial: Store,
    calls: Vec<Timed<Call>>,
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

    /// Puts the sight between its copy and the end of the calls that had begun by then.
    fn show(&mut self, copy: TransactionNumber, sight: Sight) {
        let is_copy =
            |it: &&Timed<Call>| matches!(it.operation, Call::Copy(number, _) if number == copy);
        let copied = self.calls.iter().find(is_copy).and_then(|it| it.returned);
        let called = copied.expect("a sight is of a copy that was made");
        // A commit whose outcome is unknown is settled by the next restart.
        let restarts = self.calls.iter().filter(|it| matches!(it.operation, Call::Restart(..)));
        let restarts = Vec::from_iter(restarts.map(|it| it.called));
        let end_of = |call: &Timed<Call>| {
            let settled = restarts.iter().copied().find(|&restart| restart > call.called);
            call.returned.or(settled).unwrap_or(self.now)
        };
        let begun = self.calls.iter().filter(|it| it.called <= called);
        let returned = begun.filter(|it| !matches!(it.operation, Call::Show(..))).map(end_of).max();
        self.calls.push(Timed { operation: Call::Show(copy, sight), called, returned });
    }

    pub(super) fn check(&self) -> Outcome {
        explain_history(RULE, &self.initial, &self.calls)
    }
}
