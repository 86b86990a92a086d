//! Random programs have every outcome here that they have under stock loom, at the same bound.
//!
//! The search of graphs is the reference, since the harness's tests compare it with RC11's axioms.
//! `LATCHWORK_LOOM_PROGRAMS` sets how many programs each test draws.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

#[derive(Clone, Debug)]
enum Operation {
    Load(usize, Ordering),
    Store(usize, Ordering),
    Add(usize, Ordering),
    CompareAndSwap(usize, Ordering),
    Fence,
    /// Counts under a mutex, and does this while it holds it.
    Locked(Option<Box<Operation>>),
    TryLock(Box<Operation>),
    /// Drops the thread's reference to an `Arc`, and sees whether that was the last.
    DropReference,
    /// Notifies the first thread, which may be waiting.
    Notify,
    Wait,
    Yield,
    /// Starts a thread that does this, and joins it.
    Child(Box<Operation>),
}

type Program = Vec<Vec<Operation>>;
/// What each thread has seen, and then the final values.
type Outcome = Vec<Vec<usize>>;

fn atomic_operation(random: &mut Rng) -> Operation {
    let atomic = random.usize(..2);
    let strength = random.usize(..3);
    match random.u8(..7) {
        0..=2 => Operation::Load(atomic, [Relaxed, Acquire, SeqCst][strength]),
        3 | 4 => Operation::Store(atomic, [Relaxed, Release, SeqCst][strength]),
        5 => Operation::Add(atomic, [Relaxed, AcqRel, SeqCst][strength]),
        _ => Operation::CompareAndSwap(atomic, [Relaxed, AcqRel, SeqCst][strength]),
    }
}

fn program(seed: u64, may_yield: bool) -> Program {
    let random = &mut Rng::with_seed(seed);
    let threads = random.usize(2..=3);
    let mut operation = |_| match random.u8(..16) {
        0 => Operation::Fence,
        1 => Operation::Locked(None),
        2 | 3 => Operation::Locked(Some(atomic_operation(random).into())),
        4 => Operation::TryLock(atomic_operation(random).into()),
        5 => Operation::DropReference,
        6 if may_yield => Operation::Yield,
        _ => atomic_operation(random),
    };
    let mut program =
        Program::from_iter((0..threads).map(|_| (threads..5).map(&mut operation).collect()));
    if may_yield && seed.is_multiple_of(3) {
        program[0].insert(random.usize(..=2), Operation::Wait);
        program[1].insert(random.usize(..=2), Operation::Notify);
    }
    if seed.is_multiple_of(4) {
        program[1].insert(random.usize(..=2), Operation::Child(atomic_operation(random).into()));
    }
    program
}

/// Defines a module that runs programs on one implementation of loom's interface.
macro_rules! interpreter {
    ($name:ident, $loom:ident) => {
        mod $name {
            use std::cell::Cell;
            use std::rc::Rc;

            use $loom::sync::atomic::{AtomicUsize, fence};
            use $loom::{sync, thread};

            use super::*;

            #[derive(Default)]
            struct World {
                atomics: [AtomicUsize; 2],
                lock: sync::Mutex<usize>,
                notify: sync::Notify,
                is_dropped: Rc<Cell<bool>>,
            }

            struct Counted(Rc<Cell<bool>>);

            impl Drop for Counted {
                fn drop(&mut self) {
                    self.0.set(true);
                }
            }

            struct Thread {
                world: Rc<World>,
                reference: Option<sync::Arc<Counted>>,
                /// Each write has a value of its own.
                next_value: usize,
                seen: Vec<usize>,
            }

            impl Thread {
                fn perform(&mut self, operation: &Operation) {
                    let world = Rc::clone(&self.world);
                    let World { atomics, lock, notify, is_dropped } = &*world;
                    self.next_value += usize::from(!matches!(operation, Operation::Yield));
                    let value = self.next_value;
                    match operation {
                        &Operation::Load(at, order) => self.seen.push(atomics[at].load(order)),
                        &Operation::Store(at, order) => atomics[at].store(value, order),
                        &Operation::Add(at, order) => {
                            self.seen.push(atomics[at].fetch_add(value * 100, order))
                        }
                        &Operation::CompareAndSwap(at, order) => {
                            let result = atomics[at].compare_exchange(0, value, order, Relaxed);
                            self.seen.push(result.unwrap_or_else(|it| it));
                        }
                        Operation::Fence => fence(SeqCst),
                        Operation::Locked(inner) => {
                            let mut held = lock.lock().unwrap();
                            self.seen.push(std::mem::replace(&mut held, value));
                            inner.iter().for_each(|it| self.perform(it));
                        }
                        Operation::TryLock(inner) => {
                            let held = lock.try_lock();
                            self.seen.push(held.as_deref().map_or(usize::MAX, |it| *it));
                            self.perform(inner);
                        }
                        Operation::DropReference => {
                            self.seen.extend(
                                self.reference
                                    .take()
                                    .map(drop)
                                    .map(|()| usize::from(is_dropped.get())),
                            );
                        }
                        Operation::Notify => notify.notify(),
                        Operation::Wait => notify.wait(),
                        Operation::Yield => thread::yield_now(),
                        Operation::Child(inner) => {
                            let child = Self {
                                world: Rc::clone(&world),
                                reference: None,
                                next_value: value + 50,
                                seen: Vec::new(),
                            };
                            let operations = [(**inner).clone()];
                            self.seen.extend(
                                thread::spawn(move || child.run(&operations)).join().unwrap(),
                            );
                        }
                    }
                }

                fn run(mut self, operations: &[Operation]) -> Vec<usize> {
                    operations.iter().for_each(|it| self.perform(it));
                    self.seen
                }
            }

            fn run(program: &Program) -> Outcome {
                let world = Rc::new(World::default());
                let counted = sync::Arc::new(Counted(Rc::clone(&world.is_dropped)));
                let mut threads =
                    Vec::from_iter(program.iter().cloned().zip(1..).map(|(operations, number)| {
                        let drops =
                            operations.iter().any(|it| matches!(it, Operation::DropReference));
                        let reference = drops.then(|| sync::Arc::clone(&counted));
                        let thread = Thread {
                            world: Rc::clone(&world),
                            reference,
                            next_value: 10 * number,
                            seen: Vec::new(),
                        };
                        move || thread.run(&operations)
                    }));
                drop(counted);
                let others = Vec::from_iter(threads.drain(1..).map(thread::spawn));
                let mut outcome = vec![threads.remove(0)()];
                outcome.extend(others.into_iter().map(|it| it.join().unwrap()));
                outcome.push(world.atomics.iter().map(|it| it.load(Relaxed)).collect());
                outcome
            }

            pub(super) fn outcomes(program: &Program, bound: Option<usize>) -> BTreeSet<Outcome> {
                let seen = Arc::new(Mutex::new(BTreeSet::new()));
                let (program, log) = (program.clone(), Arc::clone(&seen));
                let mut builder = $loom::model::Builder::new();
                builder.preemption_bound = bound;
                builder.check(move || {
                    let outcome = run(&program);
                    log.lock().unwrap().insert(outcome);
                });
                std::mem::take(&mut seen.lock().unwrap())
            }
        }
    };
}

interpreter!(ours, latchwork_loom);
interpreter!(stock, stock_loom);

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("LATCHWORK_LOOM_PROGRAMS").map_or(100, |it| it.parse().unwrap())
}

#[test]
fn the_search_of_schedules_has_the_outcomes_of_the_search_of_graphs() {
    for seed in seeds() {
        let program = program(seed, false);
        let (of_schedules, of_graphs) =
            (ours::outcomes(&program, Some(usize::MAX)), ours::outcomes(&program, None));
        let differences = Vec::from_iter(
            of_schedules.symmetric_difference(&of_graphs).map(|it| (it, of_graphs.contains(it))),
        );
        assert!(differences.is_empty(), "seed {seed}: {program:?} differs in {differences:?}");
    }
}

/// Loom also has outcomes that the memory model forbids.
#[test]
fn a_bounded_search_has_each_allowed_outcome_that_loom_has() {
    for seed in seeds() {
        let program = program(seed, true);
        // A yield rules out some schedules.
        let mut with_no_yield = program.clone();
        with_no_yield.iter_mut().for_each(|it| it.retain(|it| !matches!(it, Operation::Yield)));
        let allowed = ours::outcomes(&with_no_yield, None);
        for bound in [1, 2] {
            let found = ours::outcomes(&program, Some(bound));
            let forbidden = &found - &allowed;
            assert!(forbidden.is_empty(), "seed {seed}: {program:?} has {forbidden:?}");
            let wanted = &stock::outcomes(&program, Some(bound)) & &allowed;
            let missed = &wanted - &found;
            assert!(missed.is_empty(), "seed {seed}, bound {bound}: {program:?} lacks {missed:?}");
        }
    }
}
