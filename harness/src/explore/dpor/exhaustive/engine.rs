//! The exhaustive search, as an execution sees it. Each method waits for the actor's turn if it is to
//! add an event, and then does its work on the search's state.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{Body, Commuting, Conditions, Hold, Site};

use super::events::Diverged;
use super::{Commuted, ExhaustiveEngine, Pause, SearchState};
use crate::explore::dpor::graph::EventKind;
use crate::explore::dpor::view::ThreadId;
use crate::explore::execution::{AtomicOutcome, AtomicRequest, Engine, Execution, GraphSearch};
use crate::explore::execution::{Creation, IdleTurns, Lesson, LoopEnd, ObjectId, SyncOperation};
use crate::explore::grown_to;
use crate::explore::trace::Recorded;
use crate::types::job::Position;

impl ExhaustiveEngine {
    fn with_thread<T>(
        &self,
        actor: usize,
        work: impl FnOnce(&mut SearchState, ThreadId) -> T,
    ) -> T {
        let state = &mut *self.state.borrow_mut();
        let thread = state.thread_of(actor);
        work(state, thread)
    }

    /// Adds or replays an event, without waiting for the actor's turn.
    fn event<T>(
        &self,
        actor: usize,
        site: Option<Site>,
        work: impl FnOnce(&mut SearchState, ThreadId) -> Result<T, Diverged>,
    ) -> T {
        self.with_thread(actor, work).unwrap_or_else(|Diverged| self.refuse_nondeterminism(site))
    }

    fn choose_at(&self, actor: usize, options: usize, site: Option<Site>) -> usize {
        let is_early = self.with_thread(actor, |state, thread| {
            state.run.unreplayed > 0 && state.memory.planned(thread).is_none()
        });
        if is_early {
            self.state.borrow_mut().run.actors[actor].pause = Pause::AtChoice;
            self.coroutines.suspend();
        }
        self.event(actor, site, |state, thread| state.choose(thread, options, site))
    }

    /// Records an operation in one view of `Commuted`, and returns whether it comes after all those in
    /// the other.
    fn is_after_rivals(
        &self,
        actor: usize,
        object: ObjectId,
        effect: Commuting,
        observes: bool,
    ) -> bool {
        self.with_thread(actor, |state, thread| {
            let causal = &state.memory.threads[thread].past.causal;
            let Commuted { operations, observations } =
                &mut grown_to(&mut state.run.commuted, object)[effect as usize];
            let (own, rivals) = match observes {
                true => (observations, operations),
                false => (operations, observations),
            };
            // An observation is made by the event or the release just before it. An operation comes
            // just before the next one.
            own.set(thread, causal.get(thread) + u32::from(!observes));
            causal.covers_others(rivals, thread)
        })
    }
}

impl Engine for ExhaustiveEngine {
    /// An actor is never preempted. It gives way only when it comes to an event out of its turn.
    fn point(&self, _: usize, _: ObjectId, _: bool) {}

    fn block(&self, _: usize, _: ObjectId, _: bool) {
        self.coroutines.suspend();
    }

    fn position(&self) -> Position {
        Position::Execution(self.state.borrow().runs)
    }

    fn max_actors(&self) -> usize {
        usize::MAX
    }

    fn spawn(&self, parent: usize, _child: usize, body: Body) {
        let thread = self.event(parent, None, SearchState::spawn);
        let parent = self.state.borrow().thread_of(parent);
        self.add_actor(thread, Some(parent), body);
    }

    fn choose(&self, actor: usize, options: usize) -> usize {
        self.choose_at(actor, options, None)
    }

    fn false_alarm_warning(&self, _: &[Recorded]) -> &'static str {
        self.state.try_borrow().map_or("", |state| state.memory.false_alarm_warning())
    }

    fn idle_turns(&self) -> IdleTurns {
        IdleTurns::Many
    }

    fn note_loop_end(&self, _: usize, hint: Site, end: LoopEnd) {
        self.learn(Lesson::LoopEnds(hint, end));
    }

    fn explores_lap(&self, _: &Execution, hint: Site, repeats: u32, _: bool) -> bool {
        let includes_it = |lesson: &Lesson| matches!(*lesson, Lesson::LoopEnds(site, end) if end.includes(repeats) && site == hint);
        self.state.borrow().lessons.iter().any(includes_it)
    }

    /// The search has been handed over, and its last run must end.
    fn give_way(&self, _: &Execution, _: usize) {
        self.coroutines.suspend();
    }

    fn graph_search(&self) -> Option<&dyn GraphSearch> {
        Some(self)
    }

    fn atomic(&self, execution: &Execution, request: &AtomicRequest<'_>) -> AtomicOutcome {
        let (actor, object) = execution.atomic_point(request);
        let is_idle = execution.is_idling_at(request.access);
        if is_idle && let Some(outcome) = self.state.borrow_mut().read_again(actor, object, request)
        {
            return outcome;
        }
        self.take_turn(actor);
        let step = execution.steps.borrow().len();
        let site = Some(request.access.site);
        self.event(actor, site, |state, thread| {
            state.access(thread, object, request, is_idle, step)
        })
    }

    fn fence(&self, actor: usize, order: Ordering, site: Site, is_idle: bool) {
        if is_idle {
            return;
        }
        if order == Ordering::SeqCst {
            self.take_turn(actor);
        }
        self.event(actor, Some(site), |state, thread| {
            state.memory.acquire_at_fence(thread, order);
            if order == Ordering::SeqCst {
                let draft = |state: &SearchState| state.memory.draft_fence(thread, site);
                state.run_plain_event(
                    thread,
                    Some(site),
                    |kind| kind == EventKind::Fence,
                    draft,
                )?;
            } else {
                state.memory.tick(thread);
            }
            state.memory.release_at_fence(thread, order);
            Ok(())
        });
    }

    fn acquire(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.with_thread(actor, |state, thread| {
            state.memory.acquire(thread, object, hold);
            state.extend_dependencies(thread);
        });
    }

    fn release(&self, actor: usize, object: ObjectId, hold: Hold) {
        self.with_thread(actor, |state, thread| state.memory.release(thread, object, hold));
    }

    fn races(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        self.with_thread(actor, |state, thread| state.memory.plain_access(thread, object, writes))
    }

    fn races_at_end(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        self.with_thread(actor, |state, thread| {
            state.memory.races_before(state.memory.tick_of(thread), thread, object, writes)
        })
    }

    fn atomic_races(&self, actor: usize, object: ObjectId) -> bool {
        self.with_thread(actor, |state, thread| state.memory.races(thread, object, false))
    }

    fn creation(&self, actor: usize) -> Creation {
        Creation {
            actor,
            tick: self.with_thread(actor, |state, thread| state.memory.tick_of(thread)),
        }
    }

    fn note_creation(&self, object: ObjectId, Creation { actor, tick }: Creation) {
        self.with_thread(actor, |state, thread| state.memory.note_creation(thread, object, tick));
    }

    fn races_with_known_access(&self, actor: usize, object: ObjectId) -> bool {
        self.with_thread(actor, |state, thread| {
            state.memory.races_with_known_access(thread, object)
        })
    }

    fn unsync_load_races(&self, actor: usize, object: ObjectId) -> bool {
        self.with_thread(actor, |state, thread| state.memory.unsync_load_races(thread, object))
    }

    fn races_with_unsync_load(&self, actor: usize, object: ObjectId) -> bool {
        self.with_thread(actor, |state, thread| state.memory.races_with_unsync_load(thread, object))
    }

    fn unordered_creator(&self, actor: usize, object: ObjectId, address: usize) -> Option<usize> {
        self.with_thread(actor, |state, thread| {
            let creator = state.memory.unordered_creator(thread, object, address)?;
            state.run.actors.iter().position(|actor| actor.thread == creator)
        })
    }
}

impl GraphSearch for ExhaustiveEngine {
    fn await_turn(&self, actor: usize) {
        self.take_turn(actor);
    }

    fn synchronize(&self, actor: usize, operation: SyncOperation) {
        self.take_turn(actor);
        self.event(actor, Some(operation.site), |state, thread| {
            state.run.actors[actor].blocked_in = None;
            state.synchronize(thread, operation)
        });
    }

    fn note_conditions(&self, actor: usize, object: ObjectId, conditions: &dyn Fn() -> Conditions) {
        self.with_thread(actor, |state, thread| {
            let location = state.memory.location_of(object);
            if let Some(event) =
                state.event_just_run(thread).filter(|it| Some(it.location) == location)
            {
                event.conditions = conditions();
            }
        });
    }

    fn note_blocked(&self, actor: usize, operation: SyncOperation) {
        self.state.borrow_mut().run.actors[actor].blocked_in = Some(operation);
    }

    fn follow(&self, actor: usize, site: Option<Site>) {
        self.take_turn(actor);
        self.event(actor, site, |state, thread| {
            let draft = |state: &SearchState| state.memory.draft(thread, EventKind::Follow, site);
            state.run_plain_event(thread, site, |kind| kind == EventKind::Follow, draft)
        });
    }

    fn depend_on(&self, actor: usize, object: ObjectId) {
        self.with_thread(actor, |state, thread| {
            state.memory.depend_on(thread, object);
            state.extend_dependencies(thread);
        });
    }

    fn commute(&self, actor: usize, object: ObjectId, effect: Commuting) -> bool {
        self.is_after_rivals(actor, object, effect, false)
    }

    fn observe(&self, actor: usize, object: ObjectId, effect: Commuting) -> bool {
        self.is_after_rivals(actor, object, effect, true)
    }

    fn wakes_spuriously(&self, actor: usize, site: Site) -> bool {
        self.choose_at(actor, 2, Some(site)) == 1
    }

    fn note_hint(&self, actor: usize) {
        let actor = &mut self.state.borrow_mut().run.actors[actor];
        actor.pause = Pause::GivesWay;
        actor.idles_on_stale_value = false;
    }

    fn note_endless_loop(&self, actor: usize) {
        let mut state = self.state.borrow_mut();
        if state.run.is_abandoned {
            return;
        }
        if state.run.actors[actor].idles_on_stale_value {
            return state.abandon();
        }
        state.run.actors[actor].pause = Pause::Stuck;
        drop(state);
        self.coroutines.suspend();
    }

    fn hand_over_to_schedules(&self) {
        self.state.borrow_mut().hand_over_to_schedules();
    }

    fn has_learned(&self, lesson: Lesson) -> bool {
        self.state.borrow().lessons.contains(&lesson)
    }

    fn learn(&self, lesson: Lesson) {
        let state = &mut *self.state.borrow_mut();
        // What an abandoned run would teach, some other run does too.
        let is_needed = !state.run.is_abandoned || state.run.must_restart;
        if is_needed && !state.lessons.contains(&lesson) {
            state.lessons.push(lesson);
            state.run.must_restart = true;
            state.abandon();
        }
    }

    fn is_replaying(&self) -> bool {
        self.state.borrow().run.unreplayed > 0
    }

    fn stable_number(&self, actor: usize) -> usize {
        self.state.borrow().thread_of(actor)
    }
}
