//! Checks any concurrent type against a sequential model of it, as Lincheck does.
//!
//! The actors' calls are recorded with their results. The final check then *probes* the object with
//! more calls, so that a lost update shows even if no actor looked. Some order of all those calls
//! must give the same results on the model.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Draw, Generator, Program};
use crate::explore::{self, Effect, History};
use crate::linearizability::{Model, Timed, first_unexplained};
use crate::types::job::Checker;
use crate::types::play::{Broken, Cast, Outcome, Play};
use crate::types::program_source::actor_name;
use crate::types::rules::LINEARIZABLE;
use crate::types::scenario::Scenario;

/// How many longer programs the gate samples. The deep tier samples ten times as many.
const SAMPLED_PROGRAMS: usize = 50;
/// The probes are repeated, since one `pop` would not show that the second of two pushes was lost.
const PROBE_ROUNDS: usize = 3;

impl<Op: Clone + PartialEq + Debug + Send + Sync + 'static> Generator<Op> {
    /// A generator whose programs check that a type is [linearizable](LINEARIZABLE).
    ///
    /// `new` makes the object, and `call` does an operation on it. `apply` does the same operation
    /// on a sequential model that starts as `model`. No operation may wait for another to be called.
    ///
    /// Under `dpor` and loom, one actor's calls are ordered before another's only by what the type itself
    /// does, so there the results must fit some order that keeps each actor's own.
    pub fn linearizable<Object, State, Reply>(
        operations: Vec<Op>,
        new: fn() -> Object,
        call: fn(&Object, &Op) -> Reply,
        model: State,
        apply: fn(&mut State, &Op) -> Reply,
    ) -> Self
    where
        Object: Send + Sync + 'static,
        State: Clone + Eq + Hash + Send + Sync + 'static,
        Reply: Clone + PartialEq + Debug + Send + 'static,
    {
        let probes = probes(&operations, &model, apply);
        let specification = Arc::new(Specification { new, call, model, apply, probes });
        let set_up = move |program: &Program<Op>| Arc::clone(&specification).cast(program);
        Self::described_by(|operation| format!("{operation:?}"), operations, &[], set_up)
    }

    /// The two usual scenarios, with their checkers.
    ///
    /// - `generated/NAME/pairs` races every pair of operations, both at once and after each single
    ///   operation, under `dpor` and shuttle with two preemptions.
    /// - `generated/NAME/samples` draws programs of three and four actors, and runs each on sampled
    ///   schedules and on real threads.
    pub fn scenarios(&self, name: &str) -> [Scenario; 2] {
        let scripts = Vec::from_iter(self.operations.iter().map(|it| vec![it.clone()]));
        let pairs = self.scenario(
            format!("generated/{name}/pairs").leak(),
            "Every pair of operations, at once and after each single operation",
            {
                let scripts = scripts.clone();
                move |draw| pairs_after_each(draw, &scripts)
            },
        );
        let samples = self.scenario(
            format!("generated/{name}/samples").leak(),
            "Seeded programs of three and four actors",
            move |draw| {
                let count = SAMPLED_PROGRAMS * if draw.is_deep() { 10 } else { 1 };
                draw.samples(&scripts, count, 3..=4, 1..=3)
            },
        );
        [pairs.dpor_bounded(2).dfs(2), samples.pct(40).threads(4)]
    }
}

/// The operation that comes first takes the object out of its initial state, in which many pairs
/// have nothing to disagree about.
fn pairs_after_each<Op: Clone>(draw: &mut Draw<Op>, scripts: &[Vec<Op>]) -> Vec<Program<Op>> {
    let mut casts = Vec::new();
    for before in scripts {
        for first in scripts {
            let longer = [before.as_slice(), first].concat();
            casts.extend(scripts.iter().map(|second| vec![longer.clone(), second.clone()]));
        }
    }
    [draw.pairs(scripts, |_, _| true), draw.in_worlds(&casts)].concat()
}

/// The operations whose results depend on the state, with those that change nothing first. The
/// others could only overwrite the evidence. Both are judged on the states within two operations.
fn probes<Op: Clone, State: Clone + Eq, Reply: PartialEq>(
    operations: &[Op],
    initial: &State,
    apply: fn(&mut State, &Op) -> Reply,
) -> Vec<Op> {
    let step = |state: &State, operation: &Op| {
        let mut next = state.clone();
        let reply = apply(&mut next, operation);
        (next, reply)
    };
    let mut states = vec![initial.clone()];
    for _ in 0..2 {
        for state in states.clone() {
            states.extend(operations.iter().map(|operation| step(&state, operation).0));
        }
    }
    let tells_states_apart = |operation: &&Op| {
        let first = step(initial, operation).1;
        states.iter().any(|state| step(state, operation).1 != first)
    };
    let mut probes = Vec::from_iter(operations.iter().filter(tells_states_apart).cloned());
    probes.sort_by_cached_key(|probe| states.iter().any(|state| step(state, probe).0 != *state));
    probes
}

struct Specification<Op, Object, State, Reply> {
    new: fn() -> Object,
    call: fn(&Object, &Op) -> Reply,
    model: State,
    apply: fn(&mut State, &Op) -> Reply,
    probes: Vec<Op>,
}

/// A call that has returned.
#[derive(Clone)]
struct Call<Op, Reply> {
    /// The actor and how many calls it had made before, or `None` for a probe.
    caller: Option<(usize, usize)>,
    operation: Op,
    reply: Reply,
}

impl<Op: Debug, Reply: Debug> Call<Op, Reply> {
    fn in_words(&self) -> String {
        let caller = self.caller.map_or("the final check", |(actor, _)| actor_name(actor));
        format!("{caller} got {:?} from {:?}", self.reply, self.operation)
    }
}

impl<Op, Object, State, Reply> Specification<Op, Object, State, Reply>
where
    Op: Clone + Debug + Send + Sync + 'static,
    Object: Send + Sync + 'static,
    State: Clone + Eq + Hash + Send + Sync + 'static,
    Reply: Clone + PartialEq + Debug + Send + 'static,
{
    fn cast(self: Arc<Self>, program: &Program<Op>) -> Outcome<Cast> {
        let mut play = Play::new(((self.new)(), History::default()));
        for (actor, operations) in program.actors.iter().cloned().enumerate() {
            let call = self.call;
            play = play.actor(actor_name(actor), move |(object, history)| {
                for (earlier, operation) in operations.iter().enumerate() {
                    let done = |reply: &Reply| {
                        let caller = Some((actor, earlier));
                        Effect::Done(Call {
                            caller,
                            operation: operation.clone(),
                            reply: reply.clone(),
                        })
                    };
                    history.record(|| call(object, operation), done);
                }
                Ok(())
            });
        }
        let actors = program.actors.len();
        play.check(move |(object, history)| self.check(&object, history.calls(), actors))
    }

    fn check(
        &self,
        object: &Object,
        mut calls: Vec<Timed<Call<Op, Reply>>>,
        actors: usize,
    ) -> Outcome {
        let end = calls.iter().filter_map(|call| call.returned).max().unwrap_or(0);
        if explore::checker().is_some_and(Checker::has_weak_memory) {
            // A load may be stale there although its call began after the store's call returned.
            calls.iter_mut().for_each(|call| call.called = 0);
            calls.iter_mut().for_each(|call| call.returned = Some(end));
        }
        let own_calls = calls.len();
        let probes = (0..PROBE_ROUNDS).flat_map(|_| &self.probes);
        for (now, probe) in (end + 1..).zip(probes) {
            let reply = (self.call)(object, probe);
            let operation = Call { caller: None, operation: probe.clone(), reply };
            calls.push(Timed { operation, called: now, returned: Some(now) });
        }
        let start = Sequential {
            state: self.model.clone(),
            calls_made: vec![0; actors],
            apply: self.apply,
        };
        let Some(culprit) = first_unexplained(&start, &calls) else { return Ok(()) };
        let shown = &calls[..own_calls.max(culprit + 1)];
        let words = Vec::from_iter(shown.iter().map(|call| call.operation.in_words()));
        Err(Broken::new(LINEARIZABLE, words.join("; ")))
    }
}

/// The user's model, which also takes each actor's calls only in their own order.
struct Sequential<Op, State, Reply> {
    state: State,
    calls_made: Vec<usize>,
    apply: fn(&mut State, &Op) -> Reply,
}

impl<Op, State: Clone + Eq + Hash, Reply: PartialEq> Model for Sequential<Op, State, Reply> {
    type Operation = Call<Op, Reply>;

    fn step(&self, call: &Call<Op, Reply>) -> Option<Self> {
        let mut next = self.clone();
        if let Some((actor, earlier)) = call.caller {
            if next.calls_made[actor] != earlier {
                return None;
            }
            next.calls_made[actor] += 1;
        }
        ((self.apply)(&mut next.state, &call.operation) == call.reply).then_some(next)
    }
}

// Derives would ask the same of `Op` and `Reply`, and would compare the function's address.
impl<Op, State: Clone, Reply> Clone for Sequential<Op, State, Reply> {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), calls_made: self.calls_made.clone(), apply: self.apply }
    }
}

impl<Op, State: Eq, Reply> PartialEq for Sequential<Op, State, Reply> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state && self.calls_made == other.calls_made
    }
}

impl<Op, State: Eq, Reply> Eq for Sequential<Op, State, Reply> {}

impl<Op, State: Hash, Reply> Hash for Sequential<Op, State, Reply> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (&self.state, &self.calls_made).hash(hasher);
    }
}

#[test]
fn the_probes_are_the_reads_and_then_the_writes_that_report_the_state() {
    let apply = |stack: &mut Vec<u8>, operation: &&str| match *operation {
        "pop" => stack.pop(),
        "peek" => stack.last().copied(),
        _ => {
            stack.push(1);
            None
        }
    };
    assert_eq!(probes(&["push", "pop", "peek"], &Vec::new(), apply), ["peek", "pop"]);
}
