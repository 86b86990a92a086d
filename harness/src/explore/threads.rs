//! Real threads on the production locks, jostled at each operation so that they overlap.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use latchwork_facade::model::{self, Backend, Body, LEAK, Memory, Scheduler, Site, rules};

use super::Run;
use crate::play::Outcome;
use crate::scenario::Extent;

/// Marks are up to the operating system here, so a run may go on this many times longer for them.
const PATIENCE_FOR_MARKS: u64 = 200;
/// A sleep this long lets another actor through a whole operation.
const NAP: Duration = Duration::from_micros(50);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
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
struct Crew {
    run: Arc<Run>,
    memory: Arc<Memory>,
    /// Each actor's thread sends its use, and hangs up as it ends. Declared
    /// last, so that by then it holds nothing.
    synchronised: Option<mpsc::Sender<Use>>,
}

struct Jostler {
    role: Role,
    random: RefCell<fastrand::Rng>,
    used: Cell<Use>,
    crew: Crew,
}

pub(super) fn explore(run: &Arc<Run>) {
    let Extent::Samples(count) = run.extent else { unreachable!("threads only sample") };
    let mut seeds = fastrand::Rng::with_seed(run.job.seed);
    let wants_more = |done| !run.has_reached_marks() && done < count * PATIENCE_FOR_MARKS;
    while run.executions() < count || wants_more(run.executions()) {
        run.begin_execution();
        let crew = Crew { run: Arc::clone(run), memory: run.fresh_memory(), synchronised: None };
        let cast = perform(crew.clone(), Role::SetUp, seeds.fork(), &*run.scenario.set_up);
        let (start, (synchronised, reports)) =
            (AtomicUsize::new(cast.actors.len()), mpsc::channel());
        std::thread::scope(|scope| {
            for part in cast.actors {
                let crew = Crew { synchronised: Some(synchronised.clone()), ..crew.clone() };
                let (random, start) = (seeds.fork(), &start);
                scope.spawn(move || {
                    let _entered = run.enter();
                    // A sleeping barrier would let its last arrival finish before the rest woke.
                    start.fetch_sub(1, Relaxed);
                    while start.load(Relaxed) > 0 {
                        std::thread::yield_now();
                    }
                    perform(crew, Role::Actor, random, part);
                });
            }
        });
        drop(synchronised);
        // This also waits for the threads that actors spawned and did not join.
        let uses: Vec<_> = reports.iter().filter(|&used| used != Use::None).collect();
        if uses.len() > 1 && uses.contains(&Use::Synchronises) {
            run.saw_interference();
        }
        perform(crew.clone(), Role::Check, seeds.fork(), cast.check);
        if let Some(leaks) = crew.memory.leaks().filter(|_| !run.reach(LEAK)) {
            run.fail(LEAK, leaks, Vec::new(), None);
        }
    }
}

fn perform<T>(
    crew: Crew,
    role: Role,
    random: fastrand::Rng,
    part: impl FnOnce() -> Outcome<T>,
) -> T {
    let random = RefCell::new(random);
    let jostler = Rc::new(Jostler { role, random, used: Cell::new(Use::None), crew });
    model::install(Some(jostler.clone()));
    let value = part().unwrap_or_else(|broken| jostler.fail(&broken.rule, broken.message));
    model::drop_thread_locals();
    rules::at_actor_end();
    model::install(None);
    if let Some(report) = jostler.crew.synchronised.as_ref() {
        let _ = report.send(jostler.used.get());
    }
    value
}

impl Jostler {
    /// No steps: recording them would order the threads, and hide what this checker is for.
    fn fail(&self, rule: &str, message: String) -> ! {
        self.crew.run.fail(rule, message, Vec::new(), None)
    }
}

impl Backend for Jostler {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(Use::Synchronises);
        if self.role == Role::Actor {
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
        self.role != Role::SetUp && self.crew.run.is_armed(bug)
    }

    fn mark(&self, name: &'static str, _: Site) {
        if self.role == Role::Actor {
            self.crew.run.reach(name);
        }
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.crew.run.allows(rule) {
            self.fail(rule, format!("a thread {message}"));
        }
    }

    fn memory(&self) -> Option<&Arc<Memory>> {
        Some(&self.crew.memory)
    }

    fn scheduler_in_passing(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.used.set(self.used.get().max(Use::InPassing));
        None
    }

    fn adopt(&self, body: Body) -> Body {
        if self.role != Role::Actor {
            return body;
        }
        let (crew, random) = (self.crew.clone(), self.random.borrow_mut().fork());
        Box::new(move || {
            let _entered = crew.run.enter();
            perform(crew, Role::Actor, random, || {
                body();
                Ok(())
            });
        })
    }
}
