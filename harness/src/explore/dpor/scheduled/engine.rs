//! The search of schedules, as an execution sees it.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{AtomicOp, Body, Hold, Site};

use super::placements::SoFar;
use super::{IdleLoop, LOOP_END_OPTIONS, ScheduledEngine, Strategy};
use crate::explore::dpor::memory::PendingAccess;
use crate::explore::execution::{AtomicOutcome, AtomicRequest, Engine, Execution, IdleTurns};
use crate::explore::execution::{Creation, LoopEnd, ObjectId, Resource, Use};
use crate::explore::grown_to;
use crate::explore::schedule::{AccessKind, Transitions};
use crate::explore::trace::Recorded;
use crate::explore::trail::Choice;
use crate::types::job::Position;

impl Engine for ScheduledEngine {
    fn point(&self, actor: usize, object: ObjectId, focused: bool) {
        // Preempting an actor before its first step is the same as not starting it.
        let has_started = std::mem::replace(&mut self.has_started.borrow_mut()[actor], true);
        let is_skipped = || match &mut *self.strategy.borrow_mut() {
            Strategy::DepthFirst(search) => search.skips_point(actor),
            Strategy::Sample(_) | Strategy::Replay => false,
        };
        if focused && has_started && !is_skipped() || self.is_running_unchosen.get() {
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
        let is_costly = !self.spurious_polls.borrow().is_empty();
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
        if polls {
            let tick = self.memory.borrow().tick_of(actor);
            *grown_to(&mut self.spurious_polls.borrow_mut(), actor) = tick;
        }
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

    fn end_stale_rereads(&self, actor: usize) {
        *grown_to(&mut self.yields.borrow_mut(), actor) = self.memory.borrow().tick_of(actor);
    }

    fn give_way(&self, execution: &Execution, actor: usize) {
        self.with_transitions(&mut |transitions| transitions.note_progress(0));
        if execution.runnable(Some(actor)).len() == 1 {
            return;
        }
        execution.yielding.set(Some(actor));
        let next = self.next_actor(execution, None);
        // A new thread may be preempted before its first step, so that `actor` goes on after all.
        self.has_started.borrow_mut()[next] = true;
        execution.yielding.set(None);
        self.switch(actor, next);
        self.with_transitions(&mut |transitions| transitions.note_progress(0));
        execution.resume(actor);
    }

    fn atomic(&self, execution: &Execution, request: &AtomicRequest<'_>) -> AtomicOutcome {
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
