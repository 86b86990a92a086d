//! Runs a program on the facade's atomics and mutexes, under a checker, and collects its outcomes.

use std::sync::{Arc, Mutex};

use latchwork_facade::sync::{self as facade, AtomicU32, Ordering::Relaxed};
use latchwork_harness::{Checker, Play, Scenario};

use crate::oracle::Tally;
use crate::oracle::program::{ATOMICS, Cursor, MUTEXES, Op, Outcome, Program, Read};

const ACTORS: [&str; 4] = ["t0", "t1", "t2", "t3"];

/// How the checker explores.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    Exhaustive,
    Preemptions(u8),
    Samples(u64),
}

pub(crate) struct Explored {
    /// How often the final check saw each outcome.
    pub runs: Tally,
    /// The count that the checker reports. It may have made a few more runs than it counts.
    pub executions: u64,
}

struct World {
    atomics: [AtomicU32; ATOMICS],
    mutexes: [facade::Mutex<()>; MUTEXES],
    /// This mutex is std's, so the checker sees no synchronisation in it.
    reads: Mutex<Vec<Vec<Read>>>,
}

impl World {
    fn new(threads: usize) -> Self {
        Self {
            atomics: std::array::from_fn(|_| AtomicU32::new(0)),
            mutexes: std::array::from_fn(|_| facade::Mutex::new(())),
            reads: Mutex::new(vec![Vec::new(); threads]),
        }
    }

    fn run(&self, thread: usize, ops: &[Op]) {
        let atomics = &self.atomics;
        let mut guards = [const { None }; MUTEXES];
        let mut cursor = Cursor::default();
        while let Some(op) = cursor.advance(ops) {
            let reads = &mut cursor.reads;
            match op {
                Op::Load { at, order } => reads.push(Read::Value(atomics[at].load(order))),
                Op::Store { at, value, order } => atomics[at].store(value, order),
                Op::Swap { at, value, order } => {
                    reads.push(Read::Value(atomics[at].swap(value, order)))
                }
                Op::Add { at, value, order } => {
                    reads.push(Read::Value(atomics[at].fetch_add(value, order)))
                }
                Op::Cas { at, expected, new, success, failure, is_weak } => {
                    reads.push(Read::Cas(match is_weak {
                        true => atomics[at].compare_exchange_weak(expected, new, success, failure),
                        false => atomics[at].compare_exchange(expected, new, success, failure),
                    }));
                }
                Op::Fence(order) => facade::fence(order),
                Op::Lock(mutex) => guards[mutex] = Some(self.mutexes[mutex].lock()),
                Op::Unlock(mutex) => drop(guards[mutex].take()),
                Op::StoreLast { .. } | Op::OnlyIfLast(_) => {
                    unreachable!("the cursor resolves these")
                }
            }
        }
        self.reads.lock().unwrap()[thread] = cursor.reads;
    }

    fn into_outcome(self) -> Outcome {
        let finals = self.atomics.each_ref().map(|atomic| atomic.load(Relaxed));
        Outcome { reads: self.reads.into_inner().unwrap(), finals }
    }
}

fn scenario(program: Arc<Program>, runs: Arc<Mutex<Tally>>) -> Scenario {
    Scenario::new("rc11/program", "Records what each thread reads", move || {
        let threads = program.threads.len();
        let mut play = Play::new(World::new(threads));
        for (thread, name) in ACTORS[..threads].iter().enumerate() {
            let program = Arc::clone(&program);
            play = play.actor(name, move |world| {
                world.run(thread, &program.threads[thread]);
                Ok(())
            });
        }
        let runs = Arc::clone(&runs);
        play.check(move |world| {
            let outcome = world.into_outcome();
            *runs.lock().unwrap().entry(outcome).or_default() += 1;
            Ok(())
        })
    })
}

pub(crate) fn explore(program: &Program, search: Search) -> Explored {
    let runs = Arc::default();
    let scenario = scenario(Arc::new(program.clone()), Arc::clone(&runs));
    let result = match search {
        Search::Exhaustive => scenario.dpor().run_here(Checker::Dpor),
        Search::Preemptions(bound) => scenario.dpor_bounded(bound).run_here(Checker::Dpor),
        Search::Samples(count) => scenario.dpor_random(count).run_here(Checker::DporRandom),
    };
    let runs = std::mem::take(&mut *runs.lock().unwrap());
    Explored { runs, executions: result.executions }
}
