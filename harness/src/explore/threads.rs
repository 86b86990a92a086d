//! Real threads on the production locks, jostled at each operation so that they overlap.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use latchwork_facade::model::{self, Backend, Scheduler, Site, rules};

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

struct Jostler {
    run: Arc<Run>,
    role: Role,
    random: RefCell<fastrand::Rng>,
    was_used: Cell<bool>,
}

pub(super) fn explore(run: &Arc<Run>) {
    let Extent::Samples(count) = run.extent else { unreachable!("threads only sample") };
    let mut seeds = fastrand::Rng::with_seed(run.job.seed);
    let wants_more = |done| !run.has_reached_marks() && done < count * PATIENCE_FOR_MARKS;
    while run.executions() < count || wants_more(run.executions()) {
        run.begin_execution();
        let (cast, _) = perform(run, Role::SetUp, seeds.fork(), &*run.scenario.set_up);
        let (start, synchronising) = (AtomicUsize::new(cast.actors.len()), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for part in cast.actors {
                let (random, start, synchronising) = (seeds.fork(), &start, &synchronising);
                scope.spawn(move || {
                    let _entered = run.enter();
                    // A sleeping barrier would let its last arrival finish before the rest woke.
                    start.fetch_sub(1, Relaxed);
                    while start.load(Relaxed) > 0 {
                        std::thread::yield_now();
                    }
                    let ((), used_facade) = perform(run, Role::Actor, random, part);
                    synchronising.fetch_add(used_facade.into(), Relaxed);
                });
            }
        });
        if synchronising.into_inner() > 1 {
            run.saw_interference();
        }
        perform(run, Role::Check, seeds.fork(), cast.check);
    }
}

/// Also returns whether `part` used the facade.
fn perform<T>(
    run: &Arc<Run>,
    role: Role,
    random: fastrand::Rng,
    part: impl FnOnce() -> Outcome<T>,
) -> (T, bool) {
    let (run, random) = (Arc::clone(run), RefCell::new(random));
    let jostler = Rc::new(Jostler { run, role, random, was_used: Cell::new(false) });
    model::install(Some(jostler.clone()));
    let value = part().unwrap_or_else(|broken| jostler.fail(&broken.rule, broken.message));
    rules::at_actor_end();
    model::install(None);
    (value, jostler.was_used.get())
}

impl Jostler {
    /// No steps: recording them would order the threads, and hide what this checker is for.
    fn fail(&self, rule: &str, message: String) -> ! {
        self.run.fail(rule, message, Vec::new(), None)
    }
}

impl Backend for Jostler {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        self.was_used.set(true);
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
        self.role != Role::SetUp && self.run.is_armed(bug)
    }

    fn mark(&self, name: &'static str, _: Site) {
        if self.role == Role::Actor {
            self.run.reach(name);
        }
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        if !self.run.allows(rule) {
            self.fail(rule, format!("a thread {message}"));
        }
    }
}
