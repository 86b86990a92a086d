//! What an execution tells a checker that searches execution graphs.
//!
//! Such a checker does not choose schedules. It runs the events of a graph in any order that the
//! graph allows, so every use of shared state that an actor can notice must be an event. Operations
//! on atomics reach it through [`Engine::atomic`](super::Engine::atomic), and the rest through here.
//!
//! Some events would multiply the executions of every program for the sake of a few. Those are left
//! out until an execution shows that they are needed. That is a [`Lesson`], and the search then
//! starts again.

use latchwork_facade::model::{Access, Commuting, Conditions, Object, Site};

use super::{Execution, LoopEnd, ObjectId};

/// The part of an engine that is told of events other than atomics.
pub(crate) trait GraphSearch {
    /// Runs other actors until `actor` may add its next event.
    fn await_turn(&self, actor: usize);
    /// Adds an event that comes after every earlier such event on its object. Other actors may run first.
    fn synchronize(&self, actor: usize, operation: SyncOperation);
    /// Says which conditions held on `object` before the event that `actor` has just added to it.
    fn note_conditions(&self, actor: usize, object: ObjectId, conditions: &dyn Fn() -> Conditions);
    /// `actor` is about to block, and will perform `operation` when it can go on.
    fn note_blocked(&self, actor: usize, operation: SyncOperation);
    /// Adds an event that depends on whatever `actor` acquires next. Other actors may run first.
    fn follow(&self, actor: usize, site: Option<Site>);
    fn depend_on(&self, actor: usize, object: ObjectId);
    /// Records an operation that is no event. Returns false if it could have come before an earlier
    /// observation of its effect.
    fn commute(&self, actor: usize, object: ObjectId, effect: Commuting) -> bool;
    /// Returns false if the observation could have come before an earlier operation with this effect.
    fn observe(&self, actor: usize, object: ObjectId, effect: Commuting) -> bool;
    /// Whether a wait at `site` ends for no reason.
    fn wakes_spuriously(&self, actor: usize, site: Site) -> bool;
    /// Has other actors run before `actor` adds its next event, if any can.
    fn note_hint(&self, actor: usize);
    /// `actor` has gone round a loop so often that only another actor can end it. Others may run.
    fn note_endless_loop(&self, actor: usize);
    /// Ends the search after this run, for a search of schedules to take its place.
    fn hand_over_to_schedules(&self);
    fn has_learned(&self, lesson: Lesson) -> bool;
    fn learn(&self, lesson: Lesson);
    /// Whether events that an earlier execution found are yet to be run.
    fn is_replaying(&self) -> bool;
    /// A number for `actor` that does not depend on the order in which threads were spawned.
    fn stable_number(&self, actor: usize) -> usize;
}

/// An operation on a lock, a channel or the like.
#[derive(Clone, Copy)]
pub(crate) struct SyncOperation {
    pub object: ObjectId,
    pub enabled: Enabled,
    pub site: Site,
    /// It only repeats a turn of a loop that waits.
    pub is_idle: bool,
}

/// At which earlier points in its object's history an operation could have taken effect instead.
#[derive(Clone, Copy)]
pub(crate) enum Enabled {
    Always,
    When(Conditions),
    /// At none that needs exploring. A timed wait is tried at each of them by timing out early.
    OnlyNow,
    /// It is a wait that has timed out because no other actor could run, so it depends on all that
    /// they have done.
    AfterAllElse,
}

/// Tells alike objects from others, in every execution: their label's name, and where they were made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ObjectKind(&'static str, Option<Site>);

impl ObjectKind {
    pub(super) fn of(object: &Object) -> Self {
        Self(object.label().name(), object.origin())
    }
}

/// Something that a program does, and for which the search needs more events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lesson {
    /// Somebody reads the clock, so the order of sleeps and timeouts shows.
    ClockIsRead,
    /// Somebody unparks a thread, so it shows whether a wait uses up that thread's token.
    ThreadsUnpark,
    /// A loop with a spin hint at this site ends by itself.
    LoopEnds(Site, LoopEnd),
    /// Somebody observes the effect of operations on such objects, while not ordered with them.
    OrderShows(ObjectKind, Commuting),
    /// A reader of such a lock waits while it holds it, or only tries for it. Either can tell that a
    /// waiting writer keeps new readers out, so joining the queue is an event.
    WriterQueueShows(ObjectKind),
}

impl Execution {
    pub(super) fn has_learned(&self, lesson: Lesson) -> bool {
        self.engine.graph_search().is_some_and(|search| search.has_learned(lesson))
    }

    pub(super) fn learn(&self, lesson: Lesson) {
        self.engine.graph_search().inspect(|search| search.learn(lesson));
    }

    pub(super) fn sync_operation(&self, access: Access<'_>, enabled: Enabled) -> SyncOperation {
        let object = self.identify(access.object);
        SyncOperation { object, enabled, site: access.site, is_idle: self.is_idling_at(access) }
    }

    /// For a search of graphs, makes the operation an event. Other actors may run first.
    pub(super) fn synchronize(&self, access: Access<'_>, enabled: Enabled) {
        if let Some(search) = self.engine.graph_search() {
            let me = self.actor.get();
            let operation = self.sync_operation(access, enabled);
            search.synchronize(me, operation);
            search.note_conditions(me, operation.object, &|| {
                self.locks.borrow().conditions(operation.object)
            });
        }
    }

    /// Reports an operation that commutes with others unless its effect is observed.
    pub(super) fn commute(&self, access: Access<'_>, effect: Commuting) {
        let Some(search) = self.engine.graph_search() else { return };
        let lesson = Lesson::OrderShows(ObjectKind::of(access.object), effect);
        if search.has_learned(lesson) {
            self.synchronize(access, Enabled::Always);
        } else if !search.commute(self.actor.get(), self.identify(access.object), effect) {
            search.learn(lesson);
        }
    }

    pub(super) fn observe_effect(&self, object: &Object, effect: Commuting) {
        let Some(search) = self.engine.graph_search() else { return };
        let lesson = Lesson::OrderShows(ObjectKind::of(object), effect);
        if !search.has_learned(lesson)
            && !search.observe(self.actor.get(), self.identify(object), effect)
        {
            search.learn(lesson);
        }
    }

    /// Reports that the running actor is at an operation that may wait.
    pub(super) fn note_possible_wait(&self) {
        if let Some(search) = self.engine.graph_search() {
            for lock in self.locks.borrow().shared_holds(self.actor.get()) {
                search.learn(Lesson::WriterQueueShows(self.objects.borrow()[lock].kind));
            }
        }
    }
}
