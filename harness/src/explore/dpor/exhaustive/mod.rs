//! Explores every graph of a program once, by the algorithm of `revisit`.
//!
//! Each *run* of the program first replays a graph from the worklist, and then *extends* it: it adds
//! events with the default choice until the program ends. Every other choice that an event could have
//! made, and every revisit, goes on the worklist.
//!
//! A run may turn out to be of no use, as when a loop can only repeat itself. It is then *abandoned*:
//! it goes on to its end with the newest values and adds no alternatives. That is still a real
//! execution, whose failure is a real one. Unwinding it instead would run destructors in a state that
//! the program can never be in, and dropping its stacks would leak. It is not counted.

mod accesses;
mod engine;
mod events;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use super::coroutines::Coroutines;
use super::graph::{EventId, Graph};
use super::memory::RunMemory;
use super::replay::Readiness;
use super::retries::Retries;
use super::view::{ThreadId, View};
use super::worklist::{Continuation, Plan, Worklist};
use crate::explore::execution::{Execution, Lesson, SyncOperation};
use crate::explore::limits::{self, line_of};
use crate::explore::{Failure, Search, allocator};
use crate::types::job::Position;
use crate::types::limit::Omission;
use crate::types::loom_rules::Bookmark;
use crate::types::rules::NOT_DETERMINISTIC;
use events::Diverged;

/// A loom test has done something that a graph cannot express: it has turned exploration off, or its
/// threads share state outside the model, such as the count of one of std's `Arc`s.
pub(super) struct NeedsSchedules;

pub(super) fn explore(search: &Arc<Search>) -> Result<(), NeedsSchedules> {
    let engine = Rc::new(ExhaustiveEngine {
        search: Arc::clone(search),
        coroutines: Coroutines::default(),
        state: RefCell::default(),
    });
    engine.state.borrow_mut().may_hand_over = search.is_loom_test();
    let is_past_replay =
        |runs| matches!(search.job.only, Some(Position::Execution(last)) if runs >= last);
    let mut skips = VecDeque::new();
    if let Some(bookmark) = search.resumed_at() {
        if !bookmark.is_of_graphs {
            return Err(NeedsSchedules);
        }
        skips.extend(bookmark.rows.iter().flatten());
    }
    let mut plan = Some(Plan::of(Graph::default()));
    while let Some(next) =
        plan.filter(|_| !is_past_replay(engine.state.borrow().runs) && search.has_budget())
    {
        engine.run(next);
        if engine.state.borrow().needs_schedules {
            search.discount_all_executions();
            return Err(NeedsSchedules);
        }
        let state = &mut *engine.state.borrow_mut();
        if !state.run.must_restart
            && let Some(place) = skips.pop_front()
        {
            state.worklist.skip_to(place);
        }
        plan = state.next_plan(search);
        if plan.is_some() && skips.is_empty() {
            search.report_progress(&|| state.bookmark());
        }
    }
    if let Some(site) = engine.state.borrow().retries.omitted_at() {
        search.job_state.omit(Omission::SpuriousRetries, || line_of(site));
    }
    Ok(())
}

struct ExhaustiveEngine {
    search: Arc<Search>,
    coroutines: Coroutines,
    state: RefCell<SearchState>,
}

#[derive(Default)]
struct SearchState {
    worklist: Worklist,
    lessons: Vec<Lesson>,
    /// The ancestry of each run that made the search start again.
    restarts: Vec<Vec<usize>>,
    retries: Retries,
    /// How many runs have begun, counting those that were abandoned.
    runs: u64,
    /// See [`NeedsSchedules`].
    may_hand_over: bool,
    needs_schedules: bool,
    memory: RunMemory,
    run: Run,
}

/// What is known of the current run alone.
#[derive(Default)]
struct Run {
    actors: Vec<ActorState>,
    /// How many actors the set-up made. Their threads have the same numbers.
    first_actors: usize,
    /// The actor that ran last.
    running: usize,
    /// How many events of the graph are yet to be replayed.
    unreplayed: usize,
    /// See [`Plan`].
    revisited_update: Option<EventId>,
    is_consistent: bool,
    is_abandoned: bool,
    /// A lesson was learned, so the search starts again after this run.
    must_restart: bool,
    /// By object, and then by effect.
    commuted: Vec<[Commuted; 2]>,
}

#[derive(Default)]
struct ActorState {
    thread: ThreadId,
    pause: Pause,
    /// The operation that it is blocked in.
    blocked_in: Option<SyncOperation>,
    /// An idle turn of its loop has read a value that was stale already when the loop first read it.
    idles_on_stale_value: bool,
}

/// When an actor is to run once the replay is over, from first to last.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Pause {
    /// It is at a choice, which may be part of its last operation. Nobody may come between the two.
    AtChoice,
    #[default]
    Ordinary,
    /// It has given a spin hint.
    GivesWay,
    /// It is in a loop that it cannot leave with the values that it has read.
    Stuck,
}

/// The operations on one object that are no events, and those that observe their effect. Each view
/// has, for each thread, the first tick that is sure to come after its latest one.
#[derive(Default)]
struct Commuted {
    operations: View,
    observations: View,
}

impl ExhaustiveEngine {
    fn run(self: &Rc<Self>, plan: Plan) {
        self.state.borrow_mut().begin_run(plan);
        self.coroutines.clear();
        let bodies = Execution::begin(&self.search, self.clone());
        self.state.borrow_mut().run.first_actors = bodies.len();
        for (thread, body) in bodies.into_iter().enumerate() {
            self.add_actor(thread, None, body);
        }
        while let Some(execution) = Execution::current() {
            let actor = self.next_actor(&execution);
            execution.actor.set(actor);
            self.state.borrow_mut().enter(actor);
            self.coroutines.resume(actor);
        }
        allocator::set_now(None);
        if self.state.borrow().run.unreplayed > 0 {
            self.note_divergence();
        }
    }

    fn add_actor(&self, thread: ThreadId, parent: Option<ThreadId>, body: impl FnOnce() + 'static) {
        let state = &mut *self.state.borrow_mut();
        let actor = state.run.actors.len();
        state.run.actors.push(ActorState { thread, ..ActorState::default() });
        state.memory.add_thread(thread, parent);
        self.coroutines.add(move || {
            let execution = Execution::current().expect("it has begun");
            execution.engine.graph_search().expect("it is this engine").follow(actor, None);
            drop(execution);
            body();
        });
    }

    fn next_actor(&self, execution: &Execution) -> usize {
        if self.state.borrow().run.unreplayed > 0 {
            let next = self.state.borrow().next_in_replay();
            let mut locks = execution.locks.borrow_mut();
            // If the graph has an event for an actor that is waiting, that wait timed out.
            let next = next.filter(|&actor| locks.can_run(actor) || locks.expire_timer_of(actor));
            drop(locks);
            match next {
                Some(next) => return next,
                None => self.note_divergence(),
            }
        }
        // It may not have been checked for since the replay ended.
        execution.refuse_deadlock();
        let locks = execution.locks.borrow();
        let state = &mut *self.state.borrow_mut();
        let count = state.run.actors.len();
        // Taking turns keeps two spinners from starving a third actor.
        let in_turn = (1..=count).map(|step| (state.run.running + step) % count);
        let next = in_turn
            .filter(|&actor| locks.can_run(actor))
            .min_by_key(|&it| state.run.actors[it].pause);
        let next = next.expect("there is no deadlock");
        if state.run.actors[next].pause == Pause::Stuck {
            state.abandon_when_stuck();
        }
        next
    }

    /// Returns once it is the actor's turn to add or replay an event.
    #[inline]
    fn take_turn(&self, actor: usize) {
        if !self.state.borrow().has_turn(actor) {
            self.coroutines.suspend();
        }
    }

    /// The graph has events that no actor comes to.
    fn note_divergence(&self) {
        let outcome = self.state.borrow_mut().diverge();
        outcome.unwrap_or_else(|Diverged| self.refuse_nondeterminism(None));
    }

    fn refuse_nondeterminism(&self, site: Option<latchwork_facade::model::Site>) -> ! {
        self.search.fail(Failure::without_steps(NOT_DETERMINISTIC, limits::not_deterministic(site)))
    }
}

impl SearchState {
    fn begin_run(&mut self, plan: Plan) {
        let Plan { graph, revisited_update, is_consistent } = plan;
        self.runs += 1;
        self.memory.graph = graph;
        self.memory.reset();
        let mut actors = std::mem::take(&mut self.run.actors);
        let mut commuted = std::mem::take(&mut self.run.commuted);
        actors.clear();
        commuted.clear();
        let unreplayed = self.memory.count_readers();
        self.run =
            Run { actors, commuted, unreplayed, revisited_update, is_consistent, ..Run::default() };
    }

    fn next_plan(&mut self, search: &Search) -> Option<Plan> {
        if let Some(stamp) = self.retries.end_run() {
            self.worklist.add_at(stamp, Continuation::Resume);
        }
        if self.run.must_restart {
            search.discount_all_executions();
            self.restarts.push(self.worklist.ancestry().to_vec());
            self.worklist = Worklist::default();
            self.retries = Retries::default();
            return Some(Plan::of(Graph::default()));
        }
        if self.run.is_abandoned {
            search.discount_execution();
        }
        self.worklist.put_back(std::mem::take(&mut self.memory.graph));
        self.worklist.next_plan(|graph, event| self.retries.is_spare(graph, event))
    }

    /// To get here again, a search runs the ancestors of each run that taught a lesson, and then those
    /// of the next run.
    fn bookmark(&self) -> Bookmark {
        let next = self.worklist.ancestry().to_vec();
        Bookmark { is_of_graphs: true, rows: [&self.restarts[..], &[next]].concat() }
    }

    fn thread_of(&self, actor: usize) -> ThreadId {
        self.run.actors[actor].thread
    }

    fn enter(&mut self, actor: usize) {
        self.run.running = actor;
        self.run.actors[actor].pause = Pause::Ordinary;
        self.memory.enter(self.thread_of(actor));
    }

    #[inline]
    fn has_turn(&self, actor: usize) -> bool {
        if self.run.unreplayed > 0 {
            return self.memory.readiness(self.thread_of(actor)) == Readiness::Ready;
        }
        let actors = &self.run.actors;
        actors[actor].pause == Pause::Ordinary
            && actors.iter().all(|it| it.pause != Pause::AtChoice)
    }

    fn next_in_replay(&self) -> Option<usize> {
        let readiness = |actor: usize| (self.memory.readiness(self.thread_of(actor)), actor);
        // The last maximum is taken, so this prefers the first actor.
        let best = (0..self.run.actors.len()).rev().map(readiness).max_by_key(|it| it.0)?;
        (best.0 != Readiness::Blocked).then_some(best.1)
    }

    /// Gives up on the run. It goes on from the events that have run so far.
    fn abandon(&mut self) {
        self.run.is_abandoned = true;
        self.run.revisited_update = None;
        if std::mem::take(&mut self.run.unreplayed) > 0 {
            // Alternatives on the worklist still refer to the whole graph.
            let mut rest = self.worklist.spare_graph();
            rest.copy_from(&self.memory.graph, |event| self.memory.has_run(event.id));
            self.worklist.put_back(std::mem::replace(&mut self.memory.graph, rest));
        }
    }

    fn hand_over_to_schedules(&mut self) {
        self.needs_schedules = true;
        self.abandon();
    }

    /// The program has left the graph. A loom test may, and then the run goes on without it.
    fn diverge(&mut self) -> Result<(), Diverged> {
        self.may_hand_over.then(|| self.hand_over_to_schedules()).ok_or(Diverged)
    }

    /// Only a loop that repeats itself is left to run. An actor that is blocked will add no event to
    /// this graph, so it makes its revisits now.
    fn abandon_when_stuck(&mut self) {
        if !self.run.is_abandoned {
            for actor in 0..self.run.actors.len() {
                if let Some(operation) = self.run.actors[actor].blocked_in {
                    let draft = self.draft_sync(self.thread_of(actor), operation);
                    self.add_revisits_by_sync(&draft, operation);
                }
            }
            self.abandon();
        }
    }
}
