//! Each facade operation as a scheduling point, an effect and a recorded step.

use std::rc::Rc;
use std::sync::atomic::Ordering;

use latchwork_facade::model::{Access, AtomicOp, Grant, Hold, Scheduler, Site, Word};

use super::DATA_RACE;
use super::execution::Execution;
use super::locks::{ObjectId, Want};
use super::trace::Action;
use crate::audit::Change;
use crate::bug::Weakening;

impl Execution {
    fn step(&self, action: Action, access: Access<'_>) {
        self.record(action, Some(access), access.site);
    }

    fn is_focused(&self, access: Access<'_>) -> bool {
        self.run.in_focus(access.label.name())
    }

    fn point(&self, access: Access<'_>) -> (usize, ObjectId) {
        let (me, object) = (self.actor.get(), self.identify(access.object));
        self.engine.point(me, object, self.is_focused(access));
        self.actor.set(me);
        (me, object)
    }

    /// A scheduling point that returns once `want` can be met.
    fn wait_for(&self, want: Want, access: Access<'_>) -> (usize, ObjectId) {
        let me = self.actor.get();
        let is_blocked = || !self.locks.borrow().can_run(me);
        let (object, focused) = (self.identify(access.object), self.is_focused(access));
        self.locks.borrow_mut().set_want(me, Some(want));
        // An actor that is about to block gives way anyway, so there is nothing to preempt.
        self.engine.point(me, object, focused && !is_blocked());
        self.actor.set(me);
        while is_blocked() {
            if let Want::Lock(_, hold, _) = want {
                self.step(Action::Waits(hold), access);
            }
            self.refuse_deadlock();
            self.engine.block(me, object, focused);
            self.actor.set(me);
        }
        self.locks.borrow_mut().set_want(me, None);
        (me, object)
    }

    fn wake_unblocked(&self) {
        let locks = self.locks.borrow();
        let actors = 0..self.names.borrow().len();
        actors.filter(|&actor| locks.can_run(actor)).for_each(|actor| self.engine.wake(actor));
    }

    /// What is left of a hold under the armed bug or the audit.
    fn weakened_hold(&self, access: Access<'_>, hold: Hold) -> Option<Hold> {
        let name = access.label.name();
        match (self.weakening(), self.run.change_at(access.site)) {
            (Some(Weakening::SkipLock(skipped)), _) if skipped == name => None,
            (Some(Weakening::ShareLock(shared)), _) if shared == name => Some(Hold::Shared),
            (_, Some(Change::SkipLock)) => None,
            (_, Some(Change::ShareLock)) => Some(Hold::Shared),
            _ => Some(hold),
        }
    }

    /// As `weakened_hold`. See [`Change::applied_to`] for `acquire_release`.
    fn weakened_order(
        &self,
        access: Access<'_>,
        order: Ordering,
        acquire_release: Ordering,
    ) -> Ordering {
        if self.weakening() == Some(Weakening::Relaxed(access.label.name())) {
            return Ordering::Relaxed;
        }
        self.run.change_at(access.site).map_or(order, |it| it.applied_to(order, acquire_release))
    }

    fn skip_lock(&self, access: Access<'_>) -> Grant {
        self.point(access);
        self.step(Action::SkipsLock, access);
        Grant::Weakened
    }

    fn grant(&self, access: Access<'_>, object: ObjectId, hold: Hold, asked: Hold) -> Grant {
        self.locks.borrow_mut().take(self.actor.get(), object, hold);
        self.engine.acquire(self.actor.get(), object, hold);
        self.step(Action::Locks(hold), access);
        if hold == asked { Grant::AsAsked } else { Grant::Weakened }
    }

    fn refuse_race(&self, access: Access<'_>, object: ObjectId, writes: bool) {
        let races = self.engine.races(self.actor.get(), object, writes);
        if races && !self.run.reach(DATA_RACE) && !self.run.allows(DATA_RACE) {
            self.step(Action::Touches { writes }, access);
            let (who, label) = (self.names.borrow()[self.actor.get()], access.label);
            let verb = if writes { "writes" } else { "reads" };
            let message = format!("{who} {verb} {label}, unordered with another actor's access");
            self.fail(DATA_RACE, message);
        }
    }
}

impl Scheduler for Execution {
    fn atomic(&self, access: Access<'_>, word: &dyn Word, op: AtomicOp<'_>) -> u64 {
        let effective = |order, ceiling| self.weakened_order(access, order, ceiling);
        let (value, action) = match op {
            AtomicOp::Load(order) => {
                let order = effective(order, Ordering::Acquire);
                let (me, object) = (self.actor.get(), self.identify(access.object));
                let stale = self.engine.load(me, object, order, self.is_focused(access));
                self.actor.set(me);
                let newest = word.get();
                let value = stale.unwrap_or(newest);
                (value, Action::Load { value, newest, order })
            }
            AtomicOp::Store(value, order) => {
                let ((me, object), order) =
                    (self.point(access), effective(order, Ordering::Release));
                self.engine.store(me, object, word.get(), order);
                word.set(value);
                (value, Action::Store { value, order })
            }
            AtomicOp::Modify { success, failure, change } => {
                let ((me, object), old) = (self.point(access), word.get());
                let new = change(old);
                let order = match new {
                    Some(_) => effective(success, Ordering::AcqRel),
                    None => effective(failure, Ordering::Acquire),
                };
                self.engine.modify(me, object, old, new, order);
                word.set(new.unwrap_or(old));
                (old, Action::Modify { old, new, order })
            }
        };
        self.step(action, access);
        value
    }

    fn fence(&self, order: Ordering, site: Site) {
        if self.run.change_at(site) != Some(Change::DropFence) {
            self.engine.fence(self.actor.get(), order);
            self.record(Action::Fence(order), None, site);
        }
    }

    fn refused(&self, access: Access<'_>, hold: Hold) {
        self.step(Action::Requests(hold), access);
    }

    fn lock(&self, access: Access<'_>, asked: Hold) -> Grant {
        let Some(hold) = self.weakened_hold(access, asked) else { return self.skip_lock(access) };
        let want = Want::Lock(self.identify(access.object), hold, access.label);
        let (_, object) = self.wait_for(want, access);
        self.grant(access, object, hold, asked)
    }

    fn try_lock(&self, access: Access<'_>, asked: Hold) -> Option<Grant> {
        let Some(hold) = self.weakened_hold(access, asked) else {
            return Some(self.skip_lock(access));
        };
        let (_, object) = self.point(access);
        if self.locks.borrow().blocker(object, hold).is_some() {
            self.step(Action::FailsToLock(hold), access);
            return None;
        }
        Some(self.grant(access, object, hold, asked))
    }

    /// A scheduling point, or no try-lock would ever fail against an empty critical section.
    /// Spinlocks have no try-lock, so nobody can tell that one is held except by waiting.
    fn unlock(&self, access: Access<'_>, asked: Hold) {
        let (me, object) = match asked {
            Hold::Spinning => (self.actor.get(), self.identify(access.object)),
            Hold::Shared | Hold::Exclusive => self.point(access),
        };
        let Some(hold) = self.weakened_hold(access, asked) else { return };
        let was_held = self.locks.borrow_mut().release(me, object);
        assert!(was_held, "{} was locked by the set-up, which must hold nothing", access.label);
        self.engine.release(me, object, hold);
        self.step(Action::Unlocks, access);
        self.wake_unblocked();
    }

    fn guarded(&self, access: Access<'_>, writes: bool) {
        self.refuse_race(access, self.identify(access.object), writes);
    }

    fn plain(&self, access: Access<'_>, writes: bool) {
        let (_, object) = self.point(access);
        self.refuse_race(access, object, writes);
        self.step(Action::Touches { writes }, access);
    }

    fn device(&self, access: Access<'_>, action: String) {
        self.point(access);
        self.step(Action::Note(action), access);
    }

    fn park(&self, site: Site) {
        let parker = Rc::clone(&self.parkers.borrow()[self.actor.get()]);
        self.record(Action::Parks, None, site);
        let access = Access { object: &parker, label: parker.label(), site };
        let (me, object) = self.wait_for(Want::ParkToken, access);
        self.locks.borrow_mut().set_token(me, false);
        self.engine.acquire(me, object, Hold::Exclusive);
    }

    fn unpark(&self, actor: usize, site: Site) {
        let parker = Rc::clone(&self.parkers.borrow()[actor]);
        let (me, object) = self.point(Access { object: &parker, label: parker.label(), site });
        self.locks.borrow_mut().set_token(actor, true);
        self.engine.release(me, object, Hold::Exclusive);
        self.record(Action::Unparks(self.names.borrow()[actor]), None, site);
        self.wake_unblocked();
    }
}
