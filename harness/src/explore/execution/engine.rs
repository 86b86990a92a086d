//! What an execution needs from the checker that schedules its actors.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{Body, Hold, Site};

use super::{AtomicOutcome, AtomicRequest, Execution, GraphSearch, ObjectId, Use};
use crate::explore::schedule::Transitions;
use crate::explore::trace::Recorded;
use crate::types::job::Position;

/// The scheduler and the memory model of a checker that runs every actor on one thread.
pub(crate) trait Engine {
    /// Another actor may run here, if the object is `focused`.
    fn point(&self, actor: usize, object: ObjectId, focused: bool);
    /// Runs other actors until `actor` is woken or can go on.
    fn block(&self, actor: usize, object: ObjectId, focused: bool);
    fn position(&self) -> Position;
    fn max_actors(&self) -> usize;
    /// Starts `child`, ordered after what `parent` has done. No other actor changes anything meanwhile.
    fn spawn(&self, parent: usize, child: usize, body: Body);
    /// Which of `0..options` to take. Another actor may run here.
    fn choose(&self, actor: usize, options: usize) -> usize;

    /// Whether a wait on loom's `Notify` ends for no reason. After the first time in an execution, that
    /// counts against a bound.
    fn polls_spuriously(&self, actor: usize) -> bool {
        self.choose(actor, 2) == 1
    }
    /// `actor` could now go on, if it was blocked.
    fn wake(&self, _actor: usize) {}
    /// The answer of `ask`, which must stay the same while later choices are explored.
    fn settle(&self, ask: &mut dyn FnMut() -> bool) -> bool {
        ask()
    }
    /// How many turns an idle loop runs alone before it is taken to wait for another actor.
    fn idle_turns(&self) -> IdleTurns {
        IdleTurns::Few
    }
    /// A loop with a hint at this site has ended by itself, after its actor had become idle.
    fn note_loop_end(&self, _actor: usize, _hint: Site, _: LoopEnd) {}
    /// Whether to explore the running actor's next lap, which would otherwise be idle. It comes after so
    /// many `repeats`, and `is_first` tells that it is the first such lap of its loop.
    fn explores_lap(&self, _: &Execution, _hint: Site, _repeats: u32, _is_first: bool) -> bool {
        false
    }
    /// A sentence to end the message of a failure, if real hardware may never show this execution.
    fn false_alarm_warning(&self, _steps: &[Recorded]) -> &'static str {
        ""
    }
    /// Set if the engine searches execution graphs, and not schedules.
    fn graph_search(&self) -> Option<&dyn GraphSearch> {
        None
    }

    /// Updates this execution's transitions, if the engine has an automatic focus.
    fn with_transitions(&self, _update: &mut dyn FnMut(&mut Transitions)) {}
    /// Runs another actor if one can run, as loom does when a thread yields. That is no preemption.
    fn give_way(&self, _: &Execution, _actor: usize) {}
    /// From now on `actor` reads no overwritten value that it has seen already.
    fn end_stale_rereads(&self, _actor: usize) {}

    /// Performs an operation on an atomic, with the scheduling point before it.
    fn atomic(&self, execution: &Execution, request: &AtomicRequest<'_>) -> AtomicOutcome;
    /// `is_idle` tells that the actor is only repeating a turn of a loop that waits.
    fn fence(&self, actor: usize, order: Ordering, site: Site, is_idle: bool);
    fn acquire(&self, actor: usize, object: ObjectId, hold: Hold);
    fn release(&self, actor: usize, object: ObjectId, hold: Hold);
    /// Whether this access to plain memory is unordered with an earlier one.
    fn races(&self, actor: usize, object: ObjectId, writes: bool) -> bool;
    /// As `races`, for an access that counts as coming before the actor's last operation.
    fn races_at_end(&self, actor: usize, object: ObjectId, writes: bool) -> bool {
        self.races(actor, object, writes)
    }
    /// Whether an operation on an atomic is unordered with an earlier plain write of it, as by
    /// `get_mut`. It is recorded as a read, for a later such write to race with.
    fn atomic_races(&self, _actor: usize, _object: ObjectId) -> bool {
        false
    }
    /// Stands for an object that `actor` makes now.
    fn creation(&self, actor: usize) -> Creation {
        Creation { actor, tick: 0 }
    }
    /// Counts the object's creation as a write. It is called before the object's first use.
    fn note_creation(&self, _: ObjectId, _: Creation) {}
    /// Whether a write of the object would be unordered with an access that `actor` depends on.
    fn races_with_known_access(&self, _actor: usize, _object: ObjectId) -> bool {
        false
    }
    /// Whether a read of an atomic that is not itself atomic is unordered with a write of it.
    fn unsync_load_races(&self, _actor: usize, _object: ObjectId) -> bool {
        false
    }
    /// Whether the write of an atomic that `actor` has just made is unordered with such a read.
    fn races_with_unsync_load(&self, _actor: usize, _object: ObjectId) -> bool {
        false
    }
    /// The actor that allocated the memory at `address`, if `actor` has learnt of that memory from it
    /// and yet is not ordered after the allocation.
    fn unordered_creator(&self, _actor: usize, _: ObjectId, _address: usize) -> Option<usize> {
        None
    }
}

impl dyn Engine + '_ {
    /// The running actor has used shared state.
    pub(crate) fn note_use(&self, used: Use) {
        self.with_transitions(&mut |transitions| transitions.note_use(used));
    }

    /// A call of a `History` began or ended with this step.
    pub(crate) fn note_call_boundary(&self, step: usize) {
        self.with_transitions(&mut |transitions| transitions.note_call_boundary(step));
    }

    /// In this execution, any two operations may conflict through state that nobody reports.
    pub(crate) fn assume_conflicts(&self) {
        self.with_transitions(&mut |transitions| transitions.all_conflict = true);
    }
}

/// Who made an object, and how far that actor had got by the engine's count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Creation {
    pub actor: usize,
    pub tick: u32,
}

/// See [`Engine::idle_turns`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdleTurns {
    /// More than std, parking_lot and crossbeam spin before they sleep.
    Few = 128,
    Many = 1024,
}

/// Where a loop ended by itself. Its last lap is explored after all, since that may be the start of the
/// code after the loop: one more look at the same flag, say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LoopEnd {
    pub repeats: u32,
    /// The loop is short, or wrote new values, so the laps before the last are explored too.
    pub explores_all: bool,
}

impl LoopEnd {
    /// Whether the lap after so many repeats is explored.
    pub(crate) fn includes(self, repeats: u32) -> bool {
        repeats == self.repeats || self.explores_all && repeats < self.repeats
    }
}
