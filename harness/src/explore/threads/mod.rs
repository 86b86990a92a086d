//! Real threads on the production locks, delayed at random at each operation so that they overlap.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use latchwork_facade::model::{self, Backend, BodyRunner, LEAK, Memory, Scheduler, Site, rules};

use super::{Explorer, Failure, Search};
use crate::types::play::Outcome;
use crate::types::scenario::Extent;

/// Marks are up to the operating system here, so a search may go on this many times longer for them.
const MAX_FACTOR_FOR_MARKS: u64 = 200;
/// A sleep this long lets another actor through a whole operation.
const NAP: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    SetUp,
    Actor,
    Check,
}

/// How much a thread did with the facade.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    None,
    InPassing,
    Synchronises,
}

/// What the threads of one execution share.
#[derive(Clone)]
struct Shared {
    search: Arc<Search>,
    memory: Arc<Memory>,
    /// Each actor's thread sends its use, and hangs up as it ends. Declared
    /// last, so that by then it holds nothing.
    synchronised: Option<mpsc::Sender<Use>>,
}

struct ThreadBackend {
    phase: Phase,
    random: RefCell<fastrand::Rng>,
    used: Cell<Use>,
    shared: Shared,
}

pub(super) struct Threads;

impl Explorer for Threads {
    fn explore(&self, search: &Arc<Search>) {
        let Extent::Samples(count) = search.extent else { unreachable!("threads only sample") };
        let mut seeds = fastrand::Rng::with_seed(search.sampling_seed());
        // A mark may be for another generated program to reach, so these do not wait for it.
        let limit = if search.job.program.is_some() { count } else { count * MAX_FACTOR_FOR_MARKS };
        let wants_more = |done| search.job_state.unreached_mark().is_some() && done < limit;
        while search.executions() < count || wants_more(search.executions()) {
            search.begin_execution();
            let shared = Shared {
                search: Arc::clone(search),
                memory: search.job_state.fresh_memory(),
                synchronised: None,
            };
            let cast = perform(shared.clone(), Phase::SetUp, seeds.fork(), &*search.set_up);
            let start = AtomicUsize::new(cast.actors.len());
            let (synchronised, reports) = mpsc::channel();
            std::thread::scope(|scope| {
                for part in cast.actors {
                    let shared =
                        Shared { synchronised: Some(synchronised.clone()), ..shared.clone() };
                    let random = seeds.fork();
                    let start = &start;
                    scope.spawn(move || {
                        let _entered = search.enter();
                        // A sleeping barrier would let its last arrival finish before the rest woke.
                        start.fetch_sub(1, Relaxed);
                        while start.load(Relaxed) > 0 {
                            std::thread::yield_now();
                        }
                        perform(shared, Phase::Actor, random, part);
                    });
                }
            });
            drop(synchronised);
            // This also waits for the threads that actors spawned and did not join.
            let uses: Vec<_> = reports.iter().filter(|&used| used != Use::None).collect();
            if uses.len() > 1 && uses.contains(&Use::Synchronises) {
                search.saw_interference();
            }
            perform(shared.clone(), Phase::Check, seeds.fork(), cast.check);
            if let Some(leaks) = shared.memory.leaks().filter(|_| !search.job_state.reach(LEAK)) {
                search.fail(Failure::without_steps(LEAK, leaks));
            }
        }
    }
}

fn perform<T>(
    shared: Shared,
    phase: Phase,
    random: fastrand::Rng,
    part: impl FnOnce() -> Outcome<T>,
) -> T {
    let random = RefCell::new(random);
    let backend = Rc::new(ThreadBackend { phase, random, used: Cell::new(Use::None), shared });
    model::install(Some(backend.clone()));
    let value = part().unwrap_or_else(|broken| backend.fail(&broken.rule, broken.message));
    model::drop_thread_locals();
    rules::at_actor_end();
    model::install(None);
    if let Some(report) = backend.shared.synchronised.as_ref() {
        let _ = report.send(backend.used.get());
    }
    value
}

impl ThreadBackend {
    /// No steps: recording them would order the threads, and hide what this checker is for.
    fn fail(&self, rule: &str, message: String) -> ! {
        self.shared.search.fail(Failure::without_steps(rule, message))
    }
}

impl Backend for ThreadBackend {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(Use::Synchronises);
        if self.phase == Phase::Actor {
            match self.random.borrow_mut().u8(..64) {
                0 => std::thread::sleep(NAP),
                // Not a yield, which beside another busy process costs a whole time slice.
                pause @ 1..8 => (0..1 << pause).for_each(|_| std::hint::spin_loop()),
                _ => {}
            }
        }
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, bug: &str) -> bool {
        self.phase != Phase::SetUp && self.shared.search.job_state.is_armed(bug)
    }

    fn mark(&self, name: &'static str, _: Site) {
        if self.phase == Phase::Actor {
            self.shared.search.job_state.reach(name);
        }
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.shared.search.allows(rule) {
            self.fail(rule, format!("a thread {message}"));
        }
    }

    fn memory(&self) -> Option<&Arc<Memory>> {
        Some(&self.shared.memory)
    }

    fn incidental_scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(self.used.get().max(Use::InPassing));
        None
    }

    fn adopt(&self) -> Option<BodyRunner> {
        if self.phase != Phase::Actor {
            return None;
        }
        let shared = self.shared.clone();
        let random = self.random.borrow_mut().fork();
        Some(Box::new(move |body| {
            let _entered = shared.search.enter();
            perform(shared, Phase::Actor, random, || {
                body();
                Ok(())
            });
        }))
    }
}
