//! Shuttle, under a scheduler of our own that offers only actors who can go on.
//!
//! Shuttle's own search never ends on code that waits, so the schedules come from `schedule`. The one
//! exception is shuttle's PCT sampler.

mod clocks;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use latchwork_facade::model::{AtomicOp, Body, Chance, Hold, Site};
use shuttle::scheduler::{PctScheduler, Schedule, Scheduler, Task, TaskId};

use super::execution::{AtomicOutcome, AtomicRequest, Engine, Execution, ObjectId, Resource};
use super::schedule::{Decisions, DepthFirst, Frontier, NotDeterministic, RandomWalk};
use super::schedule::{Transitions, UNBOUNDED};
use super::{Explorer, Failure, Search, limits, unwinding};
use crate::types::job::{Checker, Focus, Position};
use crate::types::rules::NOT_DETERMINISTIC;
use crate::types::scenario::Extent;
use clocks::Clocks;

/// Finds bugs that need up to this many orderings between actors.
const PCT_DEPTH: usize = 4;

thread_local! {
    /// Shuttle wants its root closure to be `Sync`, so the engine reaches it this way.
    static ENGINE: RefCell<Option<Rc<ShuttleEngine>>> = const { RefCell::new(None) };
}

pub(super) struct Shuttle;

impl Explorer for Shuttle {
    fn explore(&self, search: &Arc<Search>) {
        let has_automatic_focus = search.job.focus != Focus::Everywhere
            && search.scenario.focus_in(&search.job).is_empty();
        let mut depth_first = None;
        let mut random_walk = None;
        let mut search_within = |first_bound, last_bound| {
            depth_first = Some(DepthFirst::new(first_bound, last_bound, has_automatic_focus));
            Strategy::DepthFirst
        };
        let (decisions, strategy) = match (&search.job.only, search.extent) {
            (Some(Position::Picks(picks)), _) => (Decisions::replaying(picks), Strategy::Replay),
            (Some(Position::Guided(bytes)), _) => {
                (Decisions::default(), Strategy::Follow(bytes.clone().into_iter(), 0))
            }
            (_, Extent::Samples(count)) if search.job.checker == Checker::ShuttleRandom => {
                random_walk = Some(RandomWalk::new(count, search.sampling_seed()));
                (Decisions::default(), Strategy::RandomWalk)
            }
            (_, Extent::Samples(count)) => {
                let pct =
                    PctScheduler::new_from_seed(search.sampling_seed(), PCT_DEPTH, count as usize);
                (Decisions::default(), Strategy::Sample(Box::new(pct)))
            }
            (_, Extent::Preemptions(last)) => {
                let last = last.into();
                match search.scenario.crash_samples_in(&search.job) {
                    None => (Decisions::default(), search_within(0, last)),
                    // One sample is taken from the whole tree, so the bound does not rise from zero.
                    Some(count) => {
                        let frontier = Frontier::new(count, search.sampling_seed());
                        (Decisions::sampling(frontier), search_within(last, last))
                    }
                }
            }
            (_, Extent::Everything) => (Decisions::default(), search_within(0, UNBOUNDED)),
        };
        let decisions = RefCell::new(decisions);
        let clocks = RefCell::new(Clocks::new());
        let seed = match &strategy {
            Strategy::Sample(_) | Strategy::RandomWalk => Some(search.sampling_seed()),
            Strategy::Follow(bytes, _) => Some(crc32c::crc32c(bytes.as_slice()).into()),
            Strategy::DepthFirst | Strategy::Replay => None,
        };
        let engine = Rc::new(ShuttleEngine {
            depth_first: depth_first.map(RefCell::new),
            random_walk: random_walk.map(RefCell::new),
            chosen: Cell::new(None),
            search: Arc::clone(search),
            decisions,
            clocks,
            started: Cell::new(0),
            is_spawning: Cell::new(false),
            sampler: seed.map(|seed| RefCell::new(fastrand::Rng::with_seed(seed))),
        });
        ENGINE.set(Some(Rc::clone(&engine)));

        let mut config = shuttle::Config::new();
        config.failure_persistence = shuttle::FailurePersistence::None;
        config.stack_size = super::STACK_BYTES;
        config.max_steps = shuttle::MaxSteps::None;
        let scheduler = Schedules { engine, strategy };
        shuttle::Runner::new(scheduler, config).run(|| {
            let engine = ENGINE.with_borrow(Clone::clone).expect("set above");
            engine.started.set(0);
            engine.clocks.replace(Clocks::new());
            for body in Execution::begin(&engine.search, engine.clone()) {
                shuttle::thread::spawn(body);
            }
        });
        ENGINE.set(None);
    }
}

struct ShuttleEngine {
    search: Arc<Search>,
    decisions: RefCell<Decisions>,
    clocks: RefCell<Clocks>,
    /// Set if the strategy is a search.
    depth_first: Option<RefCell<DepthFirst>>,
    /// Set if the strategy is a random walk.
    random_walk: Option<RefCell<RandomWalk>>,
    /// The actor that one of those two has chosen, and that shuttle is yet to switch to.
    chosen: Cell<Option<usize>>,
    /// A bit for each actor that has taken a step.
    started: Cell<u64>,
    is_spawning: Cell<bool>,
    /// Makes the choices that a search would go through in turn.
    sampler: Option<RefCell<fastrand::Rng>>,
}

impl ShuttleEngine {
    fn deterministic<T>(&self, result: Result<T, NotDeterministic>) -> T {
        result.unwrap_or_else(|NotDeterministic| {
            self.search
                .fail(Failure::without_steps(NOT_DETERMINISTIC, limits::not_deterministic(None)))
        })
    }

    fn pick(&self, options: usize, is_open: bool) -> usize {
        let pick = self.decisions.borrow_mut().pick(options, is_open);
        self.deterministic(pick)
    }

    /// Whom the search or the random walk runs next. `None` under any other strategy.
    fn next_actor(&self, running: Option<usize>) -> Option<usize> {
        let execution = Execution::current().expect("an actor has yet to end");
        let decisions = &mut *self.decisions.borrow_mut();
        if let Some(walk) = &self.random_walk {
            return Some(walk.borrow_mut().next_actor(decisions, &execution, running));
        }
        let next =
            self.depth_first.as_ref()?.borrow_mut().next_actor(decisions, &execution, running);
        Some(self.deterministic(next))
    }
}

impl Engine for ShuttleEngine {
    fn point(&self, actor: usize, object: ObjectId, focused: bool) {
        // Preempting an actor before its first step is the same as not starting it.
        let has_started = self.started.replace(self.started.get() | 1 << actor) & 1 << actor != 0;
        if focused && has_started {
            self.block(actor, object, focused);
        }
    }

    fn block(&self, actor: usize, _: ObjectId, _: bool) {
        // A search nearly always goes on with the same actor, and need not involve shuttle then.
        let next = self.next_actor(Some(actor));
        if next == Some(actor) {
            return;
        }
        self.chosen.set(next);
        let _panics = unwinding::set_aside();
        // Unlike a yield, this tells the sampler nothing about priorities.
        shuttle::thread::sleep(Duration::ZERO);
    }

    fn position(&self) -> Position {
        self.decisions.borrow().position()
    }

    fn choose(&self, _actor: usize, options: usize) -> usize {
        let Some(sampler) = &self.sampler else { return self.pick(options, true) };
        let option = sampler.borrow_mut().usize(..options);
        self.decisions.borrow_mut().record(option, options);
        option
    }

    fn spawn(&self, parent: usize, child: usize, body: Body) {
        self.clocks.borrow_mut().spawn(parent, child);
        let _panics = unwinding::set_aside();
        self.is_spawning.set(true);
        shuttle::thread::spawn(body);
        self.is_spawning.set(false);
    }

    fn settle(&self, ask: &mut dyn FnMut() -> bool) -> bool {
        // Only the crash checker makes choices in a final check.
        if self.search.job.checker != Checker::Crash {
            return ask();
        }
        let settled = self.decisions.borrow_mut().settle(ask);
        self.deterministic(settled)
    }

    fn with_transitions(&self, update: &mut dyn FnMut(&mut Transitions)) {
        if let Some(depth_first) = &self.depth_first {
            depth_first.borrow_mut().transitions.as_mut().map(update);
        }
    }

    fn max_actors(&self) -> usize {
        clocks::MAX_ACTORS
    }

    fn atomic(&self, execution: &Execution, request: &AtomicRequest<'_>) -> AtomicOutcome {
        let fails_spuriously =
            request.is_weak() && execution.takes_chance(Chance::Spurious, request.access.site);
        let (actor, object) = execution.atomic_point(request);
        let outcome = request.perform_on_newest(fails_spuriously);
        let writes = outcome.written.is_some();
        execution.uses(Resource::Object(object), writes);
        let order = request.order(writes);
        let mut clocks = self.clocks.borrow_mut();
        if let AtomicOp::Store(..) = request.op {
            clocks.store(actor, object, order);
        } else {
            clocks.load(actor, object, order);
            if writes {
                clocks.modify(actor, object, order);
            }
        }
        outcome
    }

    fn atomic_races(&self, actor: usize, object: ObjectId) -> bool {
        self.races(actor, object, false)
    }

    fn fence(&self, actor: usize, order: Ordering, _: Site, _: bool) {
        self.clocks.borrow_mut().fence(actor, order);
    }

    fn acquire(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.clocks.borrow_mut().acquire(actor, object, hold);
    }

    fn release(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.clocks.borrow_mut().release(actor, object, hold);
    }

    fn races(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        self.clocks.borrow_mut().races(actor, object, writes)
    }
}

enum Strategy {
    /// The engine's [`DepthFirst`] chooses.
    DepthFirst,
    /// The engine's [`RandomWalk`] chooses.
    RandomWalk,
    Sample(Box<PctScheduler>),
    Replay,
    /// The bytes of a [`Position::Guided`], and how long the running actor has yet to go on.
    Follow(std::vec::IntoIter<u8>, u8),
}

struct Schedules {
    engine: Rc<ShuttleEngine>,
    strategy: Strategy,
}

impl Schedules {
    /// `tasks[0]` is the running actor if `is_preemptive`.
    fn choose(&mut self, tasks: &[&Task], current: Option<TaskId>, is_preemptive: bool) -> usize {
        match &mut self.strategy {
            Strategy::DepthFirst | Strategy::RandomWalk => {
                unreachable!("it chooses among actors, not tasks")
            }
            Strategy::Sample(pct) => {
                let chosen = pct.next_task(tasks, current, false);
                let pick = tasks.iter().position(|task| Some(task.id()) == chosen).unwrap_or(0);
                self.engine.decisions.borrow_mut().record(pick, tasks.len());
                pick
            }
            Strategy::Replay => self.engine.pick(tasks.len(), false),
            Strategy::Follow(bytes, steps_left) => {
                let pick = if is_preemptive && *steps_left > 0 {
                    *steps_left -= 1;
                    0
                } else {
                    let pick = usize::from(bytes.next().unwrap_or(0)) % tasks.len();
                    *steps_left = bytes.next().unwrap_or(0);
                    pick
                };
                self.engine.decisions.borrow_mut().record(pick, tasks.len());
                pick
            }
        }
    }
}

impl Scheduler for Schedules {
    fn new_execution(&mut self) -> Option<Schedule> {
        let engine = &self.engine;
        let has_more = engine.search.executions() == 0 || {
            let decisions = &mut *engine.decisions.borrow_mut();
            engine.deterministic(match &engine.depth_first {
                Some(depth_first) => depth_first.borrow_mut().advance(decisions),
                None => decisions.advance(),
            })
        };
        match (&mut self.strategy, &engine.random_walk) {
            (Strategy::Sample(pct), _) => pct.new_execution(),
            (_, Some(walk)) => walk.borrow_mut().begin_execution().then(|| Schedule::new(0)),
            _ => has_more.then(|| Schedule::new(0)),
        }
    }

    fn next_task(&mut self, tasks: &[&Task], current: Option<TaskId>, _: bool) -> Option<TaskId> {
        if self.engine.is_spawning.get() {
            return current;
        }
        let actor_of = |task: &Task| usize::from(task.id()).checked_sub(1);
        let Some(execution) = Execution::current() else { return Some(tasks[0].id()) };
        let locks = execution.locks.borrow();
        // The root only spawns and an ended actor only exits: neither is a choice.
        if let Some(task) = tasks.iter().find(|t| actor_of(t).is_none_or(|a| locks.has_ended(a))) {
            return Some(task.id());
        }
        if let Some(actor) = self.engine.chosen.take().or_else(|| self.engine.next_actor(None)) {
            return tasks.iter().find(|task| actor_of(task) == Some(actor)).map(|task| task.id());
        }
        let can_run = |task: &&Task| actor_of(task).is_some_and(|actor| locks.can_run(actor));
        let mut ready: Vec<&Task> = tasks.iter().copied().filter(can_run).collect();
        ready.sort_by_key(|task| Some(task.id()) != current);
        let is_preemptive = Some(ready[0].id()) == current;
        let pick = if ready.len() == 1 { 0 } else { self.choose(&ready, current, is_preemptive) };
        Some(ready[pick].id())
    }

    fn next_u64(&mut self) -> u64 {
        unreachable!("checked code gets its randomness from the facade")
    }
}
