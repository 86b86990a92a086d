//! Explores RC11 one schedule at a time, within a bound or by sampling.
//!
//! A bound on preemptions is a property of schedules, and a graph stands for many schedules. So this
//! engine makes no revisits. It runs a schedule, and at each access to an atomic it also tries the
//! older writes that the access could read or follow. It may meet one graph more than once.
//!
//! # What the bound means
//!
//! It explores each execution that some schedule shows at a cost within the bound.
//!
//! | Event | Cost |
//! |---|---|
//! | A preemption | 1 |
//! | A write that takes effect before one that ran earlier | 1 |
//! | A stale read that is `SeqCst`, or that puts `SeqCst` fences in another order than they ran in | 1 |
//! | Any other stale read | 0 |
//!
//! A `History` judges calls by when they ran. So once one is in use, the `SeqCst` events always take
//! effect in the order that they ran.
//!
//! The search first tries fewer preemptions with nothing reordered, so that a failure which needs no
//! weak memory is usually told without any.
//!
//! A loom test has other costs, which follow loom's: see `placements`, and docs/loom.md.

mod engine;
mod placements;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use latchwork_facade::model::Chance;

use super::coroutines::Coroutines;
use super::memory::{PendingAccess, Placement, RunMemory};
use super::view::Tick;
use crate::explore::execution::{Engine, Execution, LoopEnd};
use crate::explore::schedule::{
    Cause, Decisions, DepthFirst, NotDeterministic, RandomWalk, UNBOUNDED,
};
use crate::explore::trail::Choice;
use crate::explore::{Failure, Search, allocator, limits};
use crate::types::job::{Focus, Position};
use crate::types::limit::Omission;
use crate::types::loom_rules::EVERY_SCHEDULE;
use crate::types::rules::NOT_DETERMINISTIC;
use crate::types::scenario::Extent;
use placements::{Placements, SoFar};

pub(super) fn explore(search: &Arc<Search>, extent: Extent) {
    if search.is_loom_test() && !matches!(extent, Extent::Samples(_)) {
        return explore_loom_test(search, extent);
    }
    let has_automatic_focus =
        search.job.focus != Focus::Everywhere && search.scenario.focus_in(&search.job).is_empty();
    let within =
        |first, last| Strategy::DepthFirst(DepthFirst::new(first, last, has_automatic_focus));
    match (&search.job.only, extent) {
        (Some(Position::Picks(picks)), _) => {
            ScheduledEngine::explore(search, Decisions::replaying(picks), Strategy::Replay, true);
        }
        (_, Extent::Samples(count)) => {
            let seed = search.sampling_seed();
            let sampler = Sampler {
                walk: RandomWalk::new(count, seed),
                random: Rng::with_seed(!seed),
                rarity: 1,
            };
            ScheduledEngine::explore(search, Decisions::default(), Strategy::Sample(sampler), true);
        }
        (_, Extent::Preemptions(bound)) => {
            let bound = u32::from(bound);
            // A search for a shorter counterexample can afford to try the whole bound in order.
            let last_in_order =
                if search.job.searches { Some(bound) } else { bound.checked_sub(1) };
            if let Some(last) = last_in_order {
                ScheduledEngine::explore(search, Decisions::default(), within(0, last), false);
                search.forget_trail();
            }
            ScheduledEngine::explore(search, Decisions::default(), within(bound, bound), true);
        }
        (_, Extent::Everything) => unreachable!("that is for the exhaustive engine"),
    }
}

/// Unlike a scenario's, this search tries no lower bound first, so that a pass repeats nothing.
fn explore_loom_test(search: &Arc<Search>, extent: Extent) {
    let bound = match extent {
        Extent::Preemptions(bound) if bound != EVERY_SCHEDULE => bound.into(),
        _ => UNBOUNDED,
    };
    let explore = |decisions, is_weak| {
        let strategy = Strategy::DepthFirst(DepthFirst::remembering_states(bound));
        ScheduledEngine::explore(search, decisions, strategy, is_weak);
    };
    if let Some(Position::Picks(picks)) = &search.job.only {
        return explore(Decisions::replaying(picks), true);
    }
    if search.job.searches {
        explore(Decisions::default(), false);
    }
    let start = search.resumed_at().filter(|it| !it.is_of_graphs);
    explore(start.map_or_else(Decisions::default, Decisions::resuming), true);
}

#[expect(clippy::large_enum_variant, reason = "a search has one")]
enum Strategy {
    DepthFirst(DepthFirst),
    Sample(Sampler),
    Replay,
}

struct Sampler {
    walk: RandomWalk,
    random: Rng,
    /// One access in this many takes another placement than the default. It is drawn for each execution.
    rarity: u32,
}

/// A decision is made as a loop becomes idle. Its first option explores no later lap. Each other stands
/// for a [`LoopEnd`], and is taken only once an execution has shown the loop to end there.
#[derive(Clone, Copy)]
struct IdleLoop {
    decision: usize,
    end: Option<LoopEnd>,
}

/// Two for each number of repeats that a loop can have.
const LOOP_END_OPTIONS: usize = 1 << 13;

struct ScheduledEngine {
    search: Arc<Search>,
    coroutines: Coroutines,
    memory: RefCell<RunMemory>,
    decisions: RefCell<Decisions>,
    strategy: RefCell<Strategy>,
    /// Whether accesses may be reordered.
    is_weak: bool,
    /// For each decision on the current path that places an access, by its number. They are kept since
    /// the next execution repeats most of the path, and checking `SeqCst` is costly.
    placements: RefCell<Vec<(usize, Placements)>>,
    /// Whether each actor has come to a scheduling point.
    has_started: RefCell<Vec<bool>>,
    /// For each actor, the loop in which it last became idle.
    idle_loops: RefCell<Vec<Option<IdleLoop>>>,
    /// For each actor of a loom test, its tick when it last gave way.
    yields: RefCell<Vec<Tick>>,
    /// Whether a `SeqCst` fence has run in this execution.
    has_fenced: Cell<bool>,
    /// By actor, its tick at its last spurious poll. It is empty until there has been one.
    spurious_polls: RefCell<Vec<Tick>>,
    /// See `joiner_to_run`.
    is_running_unchosen: Cell<bool>,
    /// The actor to run once the running one has suspended itself.
    chosen: Cell<Option<usize>>,
}

impl ScheduledEngine {
    fn explore(search: &Arc<Search>, decisions: Decisions, strategy: Strategy, is_weak: bool) {
        let engine = Rc::new(Self {
            search: Arc::clone(search),
            coroutines: Coroutines::default(),
            memory: RefCell::default(),
            decisions: RefCell::new(decisions),
            strategy: RefCell::new(strategy),
            is_weak,
            placements: RefCell::default(),
            has_started: RefCell::default(),
            idle_loops: RefCell::default(),
            yields: RefCell::default(),
            has_fenced: Cell::new(false),
            spurious_polls: RefCell::default(),
            is_running_unchosen: Cell::new(false),
            chosen: Cell::new(None),
        });
        let mut is_first = true;
        while engine.begin_execution(std::mem::take(&mut is_first)) && search.has_budget() {
            engine.run();
        }
        let is_cut =
            matches!(&*engine.strategy.borrow(), Strategy::DepthFirst(it) if it.was_cut_by_bound);
        if is_cut && search.is_loom_test() {
            search.job_state.omit(Omission::MorePreemptions, String::new);
        }
    }

    /// False if the search is over.
    fn begin_execution(&self, is_first: bool) -> bool {
        let decisions = &mut *self.decisions.borrow_mut();
        match &mut *self.strategy.borrow_mut() {
            Strategy::DepthFirst(_) if is_first || self.search.job.only.is_some() => is_first,
            Strategy::DepthFirst(search) => {
                let goes_on = self.deterministic(search.advance(decisions));
                if goes_on {
                    self.search.report_progress(&|| decisions.bookmark());
                }
                goes_on
            }
            Strategy::Replay => is_first,
            Strategy::Sample(sampler) => {
                *decisions = Decisions::default();
                sampler.rarity = 1 << sampler.random.u32(1..=4);
                sampler.walk.begin_execution()
            }
        }
    }

    fn run(self: &Rc<Self>) {
        self.memory.borrow_mut().graph.clear();
        self.memory.borrow_mut().reset();
        self.has_started.borrow_mut().clear();
        self.yields.borrow_mut().clear();
        self.has_fenced.set(false);
        self.is_running_unchosen.set(false);
        self.spurious_polls.borrow_mut().clear();
        self.idle_loops.borrow_mut().clear();
        self.coroutines.clear();
        for (actor, body) in Execution::begin(&self.search, self.clone()).into_iter().enumerate() {
            self.add_actor(actor, None, body);
        }
        while let Some(execution) = Execution::current() {
            let actor = self.chosen.take().or_else(|| self.joiner_to_run(&execution));
            let actor = actor.unwrap_or_else(|| self.next_actor(&execution, None));
            self.memory.borrow().enter(actor);
            self.coroutines.resume(actor);
        }
        allocator::set_now(None);
    }

    fn add_actor(&self, actor: usize, parent: Option<usize>, body: impl FnOnce() + 'static) {
        self.memory.borrow_mut().add_thread(actor, parent);
        self.has_started.borrow_mut().push(false);
        self.idle_loops.borrow_mut().push(None);
        self.coroutines.add(body);
    }

    fn deterministic<T>(&self, result: Result<T, NotDeterministic>) -> T {
        result.unwrap_or_else(|NotDeterministic| {
            self.search
                .fail(Failure::without_steps(NOT_DETERMINISTIC, limits::not_deterministic(None)))
        })
    }

    /// `running` is the actor that has come to a scheduling point, if any.
    fn next_actor(&self, execution: &Execution, running: Option<usize>) -> usize {
        let is_unchosen = self.is_running_unchosen.take();
        let running = running.filter(|_| !is_unchosen);
        let decisions = &mut *self.decisions.borrow_mut();
        match &mut *self.strategy.borrow_mut() {
            Strategy::DepthFirst(search) => {
                self.deterministic(search.next_actor(decisions, execution, running))
            }
            Strategy::Sample(sampler) => sampler.walk.next_actor(decisions, execution, running),
            Strategy::Replay => {
                let options = execution.runnable(running);
                match options.len() {
                    1 => options[0],
                    count => options[self.deterministic(decisions.pick(count, false))],
                }
            }
        }
    }

    /// When a thread of a loom test ends, its joiner runs on to its next operation before anybody is
    /// chosen. That is often another join, and then choosing it would only have repeated a schedule.
    fn joiner_to_run(&self, execution: &Execution) -> Option<usize> {
        let locks = execution.locks.borrow();
        let joiner = locks.ready_joiner().filter(|_| execution.is_loom_test())?;
        self.is_running_unchosen.set(true);
        let first_step = execution.steps.borrow().len();
        self.with_transitions(&mut |it| {
            it.begin(joiner, Cause::Join, None, first_step, locks.wanted_locks())
        });
        Some(joiner)
    }

    fn so_far(&self, actor: usize) -> SoFar {
        SoFar {
            has_fenced: self.has_fenced.get(),
            yielded_at: self.yields.borrow().get(actor).copied().unwrap_or(0),
            polled_at: self.spurious_polls.borrow().get(actor).copied().unwrap_or(0),
        }
    }

    fn switch(&self, running: usize, next: usize) {
        if next != running {
            self.chosen.set(Some(next));
            self.coroutines.suspend();
        }
    }

    /// Chooses where an access goes in its atomic's history.
    fn place(
        &self,
        execution: &Execution,
        access: PendingAccess<'_>,
        is_focused: bool,
    ) -> Placement {
        let memory = &mut *self.memory.borrow_mut();
        let newest = memory.graph.newest_rank(access.location);
        let default = Placement { rank: newest, fails_spuriously: false };
        let site = access.request.access.site;
        let may_fail = access.request.is_weak()
            && !access.is_idle
            && execution.is_within_limit(Chance::Spurious, site);
        let floor = if is_focused { memory.floor(access) } else { newest };
        if floor == newest && !may_fail {
            return default;
        }

        let decisions = &mut *self.decisions.borrow_mut();
        let strategy = &mut *self.strategy.borrow_mut();
        if let Strategy::DepthFirst(search) = strategy {
            search.close_if_explored(decisions, execution, access.thread, true);
        }
        let keeps_default = match strategy {
            Strategy::Sample(sampler) => sampler.random.u32(..sampler.rarity) != 0,
            Strategy::DepthFirst(_) | Strategy::Replay => !self.is_weak || decisions.is_closed(),
        };
        if keeps_default {
            self.deterministic(decisions.pick(1, false));
            return default;
        }
        let number = decisions.next_number();
        let known = &mut *self.placements.borrow_mut();
        let at = known.partition_point(|&(earlier, _)| earlier < number);
        // A search that is resumed has a path, and knows nothing of it yet.
        if decisions.is_next_new() || at == known.len() {
            known.truncate(at);
            let so_far = self.so_far(access.thread);
            known
                .push((number, Placements::of(memory, access, floor, may_fail, execution, so_far)));
        }
        let known = known.get(at).filter(|it| it.0 == number).ok_or(NotDeterministic);
        let Placements { all, free } = &self.deterministic(known).1;
        let pick = match strategy {
            Strategy::DepthFirst(search) => {
                let options = if search.is_below_bound() { all.len() } else { *free };
                let pick = self.deterministic(decisions.pick(options, true));
                if pick >= *free {
                    search.count_preemption();
                }
                pick
            }
            Strategy::Sample(sampler) => {
                let pick = sampler.random.usize(..all.len());
                decisions.record(pick, all.len());
                pick
            }
            Strategy::Replay => self.deterministic(decisions.pick(all.len(), false)),
        };
        execution.note_choice(Choice::Picks(pick));
        if all[pick].fails_spuriously {
            execution.count_chance(Chance::Spurious, site);
        }
        all[pick]
    }
}
