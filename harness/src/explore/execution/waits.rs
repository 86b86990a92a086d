//! Scheduling points, and the waits that block an actor.

use std::rc::Rc;

use latchwork_facade::model::{Access, Chance, Hold, Object, Site, Wait, WaitKind, WaitLimit};

use super::locks::Want;
use super::operations::is_thread;
use super::{Enabled, Execution, Lesson, ObjectId, Resource};
use crate::explore::trace::{Action, Recorded};

impl Execution {
    #[inline]
    pub(crate) fn is_focused(&self, access: Access<'_>) -> bool {
        self.job_state.in_focus(access.label.name())
            && self.is_exploring()
            && !self.is_idling_at(access)
    }

    /// Notes the operation that is about to reach a scheduling point, and says if it is in focus.
    pub(crate) fn approach(&self, access: Access<'_>) -> bool {
        self.upcoming_site.set(Some(access.site));
        self.note_arrival(access);
        self.is_focused(access)
    }

    /// A scheduling point. The caller reports what the operation after it uses.
    pub(super) fn point_without_use(&self, access: Access<'_>) -> (usize, ObjectId) {
        let me = self.actor.get();
        let object = self.identify(access.object);
        self.engine.point(me, object, self.approach(access));
        self.resume(me);
        self.refuse_freed(access);
        (me, object)
    }

    /// A scheduling point, before an operation that reads the object and perhaps `writes` it.
    pub(super) fn point(&self, access: Access<'_>, writes: bool) -> (usize, ObjectId) {
        let (me, object) = self.point_without_use(access);
        self.uses(Resource::Object(object), writes);
        (me, object)
    }

    /// As `point`, except that a loom test is not preempted there. Loom does not switch threads at an
    /// unlock or an access to a cell either, and races are found by clocks, in whichever order.
    pub(super) fn minor_point(&self, access: Access<'_>, writes: bool) -> (usize, ObjectId) {
        if !self.is_loom_test() {
            return self.point(access, writes);
        }
        self.note_arrival(access);
        self.refuse_freed(access);
        (self.actor.get(), self.identify(access.object))
    }

    /// As `point`, for an operation whose order among the others on its object can show.
    pub(super) fn ordered_point(&self, access: Access<'_>, writes: bool) -> (usize, ObjectId) {
        let place = self.point(access, writes);
        self.synchronize(access, Enabled::Always);
        place
    }

    /// Others may have used the object during a choice. This orders the actor's use after theirs.
    pub(crate) fn catch_up(&self, object: ObjectId) {
        self.engine.point(self.actor.get(), object, false);
    }

    /// A scheduling point that returns once `want` can be met.
    pub(super) fn wait_for(&self, want: Want, access: Access<'_>) -> (usize, ObjectId) {
        let me = self.actor.get();
        let object = self.identify(access.object);
        let focused = self.approach(access);
        self.locks.borrow_mut().begin_wait(me, want, WaitLimit::Endless);
        // An actor that is about to block gives way anyway, so there is nothing to preempt.
        let can_run = self.locks.borrow().can_run(me);
        self.engine.point(me, object, focused && can_run);
        self.resume(me);
        self.finish_wait(want, WaitLimit::Endless, access, focused);
        (me, object)
    }

    /// Blocks with no scheduling point first, so that nothing changes unnoticed. False on a timeout.
    pub(super) fn block_for(&self, want: Want, limit: WaitLimit, access: Access<'_>) -> bool {
        self.locks.borrow_mut().begin_wait(self.actor.get(), want, limit);
        self.finish_wait(want, limit, access, self.is_focused(access))
    }

    fn finish_wait(&self, want: Want, limit: WaitLimit, access: Access<'_>, focused: bool) -> bool {
        let me = self.actor.get();
        let object = self.identify(access.object);
        let enabled = want.condition().map(|condition| match limit {
            WaitLimit::Endless => Enabled::When(condition),
            WaitLimit::Limited => Enabled::OnlyNow,
        });
        self.note_possible_wait();
        let is_blocked = || !self.locks.borrow().can_run(me);
        while is_blocked() {
            match want {
                Want::Lock(_, hold, _) => self.record_wait(Action::Waits(hold), access),
                Want::Upgrade(..) => self.record_wait(Action::Waits(Hold::Exclusive), access),
                Want::Turn(..) => {
                    self.record_wait(Action::Note("waits behind a writer for".into()), access);
                }
                Want::ParkToken | Want::Wake(..) | Want::Change(_) => {}
            }
            self.refuse_deadlock();
            if is_blocked() {
                enabled.inspect(|&enabled| self.note_blocked(access, enabled));
                self.engine.block(me, object, focused);
                self.resume(me);
            }
        }
        let has_expired = self.locks.borrow().has_expired(me);
        let enabled = enabled.map(|it| if has_expired { Enabled::AfterAllElse } else { it });
        enabled.inspect(|&enabled| self.synchronize(access, enabled));
        match want {
            Want::Wake(..) => self.uses_unless_loom(Resource::Object(object), true),
            _ => {
                self.uses(Resource::Object(object), !matches!(want, Want::Lock(_, Hold::Shared, _)))
            }
        }
        self.refuse_freed(access);
        self.locks.borrow_mut().end_wait(me)
    }

    fn note_blocked(&self, access: Access<'_>, enabled: Enabled) {
        if let Some(search) = self.engine.graph_search() {
            search.note_blocked(self.actor.get(), self.sync_operation(access, enabled));
        }
    }

    /// Whether an actor has to wait depends on the schedule alone, so this step is no part of a loop's turn.
    fn record_wait(&self, action: Action, access: Access<'_>) {
        if !self.is_idling_at(access) {
            let object = Some(self.identify(access.object));
            let actor = Some(self.actor.get());
            let Access { label: &label, site, .. } = access;
            self.push_step(Recorded {
                actor,
                action,
                label: Some(label),
                object,
                site,
                reordering: None,
            });
        }
    }

    /// Implements [`Scheduler::wait`](latchwork_facade::model::Scheduler::wait).
    pub(super) fn wait_until_ready(&self, access: Access<'_>, wait: Wait<'_>) -> bool {
        let is_timed = wait.limit == WaitLimit::Limited;
        let times_out_early = is_timed && self.takes_chance(Chance::Timeout, access.site);
        let enabled = match wait.kind {
            _ if times_out_early => Some(Enabled::Always),
            _ if is_timed => Some(Enabled::OnlyNow),
            WaitKind::Competes(condition) => Some(Enabled::When(condition)),
            WaitKind::Follows => None,
        };
        let (me, object) = match is_thread(access.object) {
            true => self.minor_point(access, true),
            // Until it ends, such a wait changes nothing that another actor can see.
            false if self.is_loom_test() && !is_timed => self.point_without_use(access),
            false => self.point(access, true),
        };
        let search = self.engine.graph_search();
        self.note_possible_wait();
        let mut is_late = times_out_early;
        let is_ready = loop {
            search.inspect(|search| search.await_turn(me));
            let is_ready = (wait.is_ready)();
            if is_ready || is_late {
                break is_ready;
            }
            self.record_wait(Action::Note(format!("waits {}", wait.what).into()), access);
            enabled.inspect(|&enabled| self.note_blocked(access, enabled));
            self.locks.borrow_mut().set_joining(me, is_thread(access.object));
            is_late =
                !self.block_for(Want::Wake(object, wait.what, *access.label), wait.limit, access);
            self.locks.borrow_mut().set_joining(me, false);
        };
        if self.is_loom_test() && !is_thread(access.object) {
            self.writes(Resource::Object(object));
        }
        match enabled {
            _ if is_late && !times_out_early => self.synchronize(access, Enabled::AfterAllElse),
            Some(enabled) => self.synchronize(access, enabled),
            None => _ = search.inspect(|search| search.follow(me, Some(access.site))),
        }
        if !is_ready {
            self.step(Action::Note("times out on".into()), access);
        }
        is_ready
    }

    pub(super) fn wake_unblocked(&self) {
        // `dpor` asks who can run whenever it chooses.
        if self.search.job.checker.is_dpor() {
            return;
        }
        let locks = self.locks.borrow();
        let actors = 0..self.names.borrow().len();
        actors.filter(|&actor| locks.can_run(actor)).for_each(|actor| self.engine.wake(actor));
    }

    /// The object that stands for the actor's park token.
    pub(super) fn parker(&self, actor: usize) -> Rc<Object> {
        let parker = Rc::clone(&self.parkers.borrow()[actor]);
        self.locks.borrow_mut().set_parker(actor, self.number(&parker));
        parker
    }

    pub(super) fn perform_park(
        &self,
        limit: WaitLimit,
        reason: Option<String>,
        site: Site,
    ) -> bool {
        let parker = self.parker(self.actor.get());
        self.record(Action::Parks, None, site);
        self.locks.borrow_mut().set_reason_to_park(self.actor.get(), reason);
        let access = parker.access_at(site);
        let is_timed = limit == WaitLimit::Limited;
        // Only the clock can tell a spurious wake-up from a timeout.
        let is_spurious =
            (!is_timed || self.has_read_clock()) && self.takes_chance(Chance::Spurious, site);
        let ends_early = is_spurious || (is_timed && self.takes_chance(Chance::Timeout, site));
        let (me, object) = match (ends_early, limit) {
            (true, _) => self.ordered_point(access, true),
            (false, WaitLimit::Endless) => self.wait_for(Want::ParkToken, access),
            (false, WaitLimit::Limited) => {
                let place = self.point(access, true);
                self.block_for(Want::ParkToken, limit, access);
                place
            }
        };
        if !self.locks.borrow().has_token(me) {
            let end = if is_spurious { "wakes spuriously" } else { "times out" };
            self.record(Action::Note(end.into()), None, site);
            return is_spurious;
        }
        self.locks.borrow_mut().set_token(me, false);
        self.engine.acquire(me, object, Hold::Exclusive);
        true
    }

    pub(super) fn perhaps_consume_token(&self, site: Site) {
        let cannot_show =
            self.engine.graph_search().is_some() && !self.has_learned(Lesson::ThreadsUnpark);
        if cannot_show || self.is_loom_test() {
            return;
        }
        let me = self.actor.get();
        let parker = self.parker(me);
        let access = parker.access_at(site);
        self.synchronize(access, Enabled::Always);
        self.writes(Resource::Object(self.number(&parker)));
        if self.locks.borrow().has_token(me) && self.pick(2) == 1 {
            self.locks.borrow_mut().set_token(me, false);
            self.step(Action::Note("has used up, while it waited, its".into()), access);
        }
    }

    pub(super) fn perform_unpark(&self, actor: usize, site: Site) {
        if !self.is_loom_test() {
            self.learn(Lesson::ThreadsUnpark);
        }
        let parker = self.parker(actor);
        let access = parker.access_at(site);
        let (me, object) = self.ordered_point(access, true);
        self.locks.borrow_mut().set_token(actor, true);
        self.engine.release(me, object, Hold::Exclusive);
        self.record(Action::Unparks(self.names.borrow()[actor]), None, site);
        self.wake_unblocked();
    }
}
