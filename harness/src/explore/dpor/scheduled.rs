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

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use fastrand::Rng;
use latchwork_facade::model::{AtomicOp, Body, Chance, Hold, Site};

use super::coroutines::Coroutines;
use super::memory::{PendingAccess, Placement, RunMemory};
use super::placements::{Placements, SoFar};
use super::view::Tick;
use crate::explore::execution::{AtomicOutcome, AtomicRequest, Engine, Execution, IdleTurns};
use crate::explore::execution::{Creation, LoopEnd, ObjectId, Resource, Use};
use crate::explore::schedule::{AccessKind, Transitions, UNBOUNDED};
use crate::explore::schedule::{Decisions, DepthFirst, NotDeterministic, RandomWalk};
use crate::explore::trace::Recorded;
use crate::explore::trail::Choice;
use crate::explore::{Failure, Search, allocator, grown_to, limits};
use crate::types::job::{Focus, Position};
use crate::types::limit::Omission;
use crate::types::loom_rules::EVERY_SCHEDULE;
use crate::types::rules::NOT_DETERMINISTIC;
use crate::types::scenario::Extent;

pub(super) fn explore(search: &Arc<Search>, extent: Extent) {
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
        // A loom test is shrunk only once it has failed, so that a pass repeats nothing.
        (_, Extent::Preemptions(bound)) if search.is_loom_test() && !search.job.searches => {
            let bound = if bound == EVERY_SCHEDULE { UNBOUNDED } else { bound.into() };
            let start = search.resumed_at().filter(|it| !it.is_of_graphs);
            let decisions = start.map_or_else(Decisions::default, Decisions::resuming);
            let strategy = Strategy::DepthFirst(DepthFirst::remembering_states(bound));
            ScheduledEngine::explore(search, decisions, strategy, true);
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
    has_polled_spuriously: Cell<bool>,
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
            has_polled_spuriously: Cell::new(false),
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
            Strategy::DepthFirst(_) if is_first => true,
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
        self.has_polled_spuriously.set(false);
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
                let locks = execution.locks.borrow();
                let (_, mut options) = execution.runnable(&locks, running);
                let pick = match options.clone().count() {
                    1 => 0,
                    count => self.deterministic(decisions.pick(count, false)),
                };
                options.nth(pick).expect("the pick is one of the options")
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
            it.begin_unchosen(joiner, first_step, locks.wanted_locks())
        });
        Some(joiner)
    }

    fn so_far(&self, actor: usize) -> SoFar {
        SoFar {
            has_fenced: self.has_fenced.get(),
            yielded_at: self.yields.borrow().get(actor).copied().unwrap_or(0),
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
            known.push((
                number,
                Placements::of(
                    memory,
                    access,
                    floor,
                    may_fail,
                    execution,
                    self.so_far(access.thread),
                ),
            ));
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

impl Engine for ScheduledEngine {
    fn point(&self, actor: usize, object: ObjectId, focused: bool) {
        // Preempting an actor before its first step is the same as not starting it.
        let has_started = std::mem::replace(&mut self.has_started.borrow_mut()[actor], true);
        if focused && has_started || self.is_running_unchosen.get() {
            self.block(actor, object, focused);
        }
    }

    fn block(&self, actor: usize, _: ObjectId, _: bool) {
        let next =
            self.next_actor(&Execution::current().expect("an actor is running"), Some(actor));
        self.switch(actor, next);
    }

    fn position(&self) -> Position {
        self.decisions.borrow().position()
    }

    fn max_actors(&self) -> usize {
        usize::MAX
    }

    fn spawn(&self, parent: usize, child: usize, body: Body) {
        self.has_started.borrow_mut()[parent] = true;
        self.memory.borrow_mut().tick(parent);
        self.add_actor(child, Some(parent), body);
    }

    fn choose(&self, _: usize, options: usize) -> usize {
        let decisions = &mut *self.decisions.borrow_mut();
        let is_open = Execution::current().is_none_or(|it| it.is_exploring());
        let Strategy::Sample(sampler) = &mut *self.strategy.borrow_mut() else {
            return self.deterministic(decisions.pick(options, is_open));
        };
        let option = sampler.random.usize(..options);
        decisions.record(option, options);
        option
    }

    fn polls_spuriously(&self, actor: usize) -> bool {
        let is_costly = self.has_polled_spuriously.get();
        let polls = match &mut *self.strategy.borrow_mut() {
            Strategy::DepthFirst(search) if is_costly => {
                let is_open = search.is_below_bound()
                    && Execution::current().is_none_or(|it| it.is_exploring());
                let polls = self.deterministic(self.decisions.borrow_mut().pick(2, is_open)) == 1;
                if polls {
                    search.count_preemption();
                }
                Some(polls)
            }
            _ => None,
        };
        let polls = polls.unwrap_or_else(|| self.choose(actor, 2) == 1);
        self.has_polled_spuriously.set(is_costly || polls);
        polls
    }

    fn false_alarm_warning(&self, _: &[Recorded]) -> &'static str {
        self.memory.try_borrow().map_or("", |memory| memory.false_alarm_warning())
    }

    fn idle_turns(&self) -> IdleTurns {
        IdleTurns::Many
    }

    fn note_loop_end(&self, actor: usize, _: Site, end: LoopEnd) {
        let Some(idle_loop) = self.idle_loops.borrow()[actor] else { return };
        if idle_loop.end.is_none() && matches!(*self.strategy.borrow(), Strategy::DepthFirst(_)) {
            let option = 2 * end.repeats as usize + usize::from(end.explores_all);
            self.decisions.borrow_mut().open_one(idle_loop.decision, option);
        }
    }

    fn explores_lap(&self, execution: &Execution, _: Site, repeats: u32, is_first: bool) -> bool {
        let idle_loop = &mut self.idle_loops.borrow_mut()[execution.actor.get()];
        if is_first {
            let decisions = &mut *self.decisions.borrow_mut();
            let decision = decisions.next_number();
            let option = self.deterministic(decisions.pick(LOOP_END_OPTIONS, false));
            execution.note_choice(Choice::Picks(option));
            let end = LoopEnd { repeats: option as u32 / 2, explores_all: option % 2 == 1 };
            *idle_loop = Some(IdleLoop { decision, end: (option > 0).then_some(end) });
        }
        idle_loop.and_then(|it| it.end).is_some_and(|end| end.includes(repeats))
    }

    fn with_transitions(&self, update: &mut dyn FnMut(&mut Transitions)) {
        if let Strategy::DepthFirst(search) = &mut *self.strategy.borrow_mut() {
            search.transitions.as_mut().map(update);
        }
    }

    fn give_way(&self, execution: &Execution, actor: usize, may_go_on: bool) {
        *grown_to(&mut self.yields.borrow_mut(), actor) = self.memory.borrow().tick_of(actor);
        if execution.runnable(&execution.locks.borrow(), Some(actor)).1.count() == 1 {
            return;
        }
        // Going on at once costs an unchosen actor nothing, since it could have been chosen later.
        if self.is_running_unchosen.get() {
            return;
        }
        self.with_transitions(&mut |transitions| transitions.note_progress(0));
        execution.yielding.set(Some(actor));
        let mut next = self.next_actor(execution, None);
        // It may be preempted before its first step, so that the actor which yielded goes on after all.
        if may_go_on && execution.is_exploring() {
            next = self.next_actor(execution, Some(next));
        } else {
            self.has_started.borrow_mut()[next] = true;
        }
        execution.yielding.set(None);
        self.switch(actor, next);
        self.with_transitions(&mut |transitions| transitions.note_progress(0));
        execution.resume(actor);
    }

    fn atomic(&self, execution: &Execution, request: AtomicRequest<'_>) -> AtomicOutcome {
        let (thread, object) = execution.atomic_point(request);
        // An idle loop is out of focus, so it sees the newest write, or it might never end.
        let is_focused = execution.is_focused(request.access);
        let is_idle = !is_focused && execution.is_idling_at(request.access);
        let repeated = is_idle.then(|| {
            let memory = self.memory.borrow();
            let (last, outcome) = memory.read_again(thread, object, request)?;
            (memory.graph.rank_seen(last) == memory.graph.newest_rank(last.location))
                .then_some(outcome)
        });
        let mut rank = None;
        let outcome = repeated.flatten().unwrap_or_else(|| {
            let location = self.memory.borrow_mut().locate(object);
            let access = PendingAccess { thread, object, location, request, is_idle };
            let placement = self.place(execution, access, is_focused);
            rank = Some(placement.rank as usize);
            let memory = &mut *self.memory.borrow_mut();
            let event = memory.draft_access(access, placement);
            memory.graph.push(event);
            let step = execution.steps.borrow().len();
            memory.run_access(access, step).expect("it has just been drafted")
        });
        let is_seq_cst = request.order(outcome.written.is_some()) == Ordering::SeqCst;
        if is_seq_cst {
            execution.reads(Resource::SeqCstFences);
        }
        let is_free_to_be_stale = matches!(request.op, AtomicOp::Load(_))
            && !is_seq_cst
            && self.so_far(thread) == SoFar::default();
        let kind = match (request.op, outcome.written) {
            (_, None) => AccessKind::Load,
            (AtomicOp::Store(..), _) => AccessKind::Store,
            _ => AccessKind::Update,
        };
        let used = Use {
            may_be_stale: self.is_weak && is_focused && is_free_to_be_stale,
            ..Use::new(Resource::Object(object), outcome.written.is_some())
        };
        self.with_transitions(&mut |transitions| match rank {
            Some(rank) => transitions.note_access(object, rank, kind, used),
            None => transitions.note_use(used),
        });
        outcome
    }

    fn fence(&self, actor: usize, order: Ordering, site: Site, is_idle: bool) {
        let memory = &mut *self.memory.borrow_mut();
        memory.acquire_at_fence(actor, order);
        if order == Ordering::SeqCst && !is_idle {
            self.has_fenced.set(true);
            let event = memory.draft_fence(actor, site);
            memory.graph.push(event);
            memory.run_event(actor);
        } else {
            memory.tick(actor);
        }
        memory.release_at_fence(actor, order);
    }

    fn acquire(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.memory.borrow_mut().acquire(actor, object, hold);
    }

    fn release(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.memory.borrow_mut().release(actor, object, hold);
    }

    fn races(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        self.memory.borrow_mut().plain_access(actor, object, writes)
    }

    fn races_at_end(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        let memory = &mut *self.memory.borrow_mut();
        memory.races_before(memory.tick_of(actor), actor, object, writes)
    }

    fn atomic_races(&self, actor: usize, object: ObjectId) -> bool {
        self.memory.borrow_mut().races(actor, object, false)
    }

    fn creation(&self, actor: usize) -> Creation {
        Creation { actor, tick: self.memory.borrow().tick_of(actor) }
    }

    fn note_creation(&self, object: ObjectId, Creation { actor, tick }: Creation) {
        self.memory.borrow_mut().note_creation(actor, object, tick);
    }

    fn races_with_known_access(&self, actor: usize, object: ObjectId) -> bool {
        self.memory.borrow_mut().races_with_known_access(actor, object)
    }

    fn unsync_load_races(&self, actor: usize, object: ObjectId) -> bool {
        self.memory.borrow_mut().unsync_load_races(actor, object)
    }

    fn races_with_unsync_load(&self, actor: usize, object: ObjectId) -> bool {
        self.memory.borrow_mut().races_with_unsync_load(actor, object)
    }

    fn unordered_creator(&self, actor: usize, object: ObjectId, address: usize) -> Option<usize> {
        self.memory.borrow_mut().unordered_creator(actor, object, address)
    }
}
