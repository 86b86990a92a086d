//! Taking and releasing locks. Who holds each is kept in `locks`.

use latchwork_facade::model::{Access, Chance, Grant, Hold, WaitLimit};

use super::graph_search::ObjectKind;
use super::locks::Want;
use super::{Enabled, Execution, Lesson, ObjectId, Resource, Use};
use crate::explore::trace::Action;
use crate::types::bug::Weakening;
use crate::types::change::Change;
use crate::types::limit::Omission;

/// Until it is upgraded, an upgradable hold orders memory as a shared one does.
fn ordering_of(hold: Hold) -> Hold {
    if hold.is_exclusive() { hold } else { Hold::Shared }
}

impl Execution {
    pub(super) fn perform_lock(&self, access: Access<'_>, asked: Hold) -> Grant {
        let Some(hold) = self.weakened_hold(access, asked) else { return self.skip_lock(access) };
        let want = Want::Lock(self.identify(access.object), hold, *access.label);
        if hold == Hold::Exclusive {
            self.join_writer_queue(access);
        }
        let (me, object) = self.wait_for(want, access);
        // Had the lock's last holder been preempted before its unlock, this thread would have blocked,
        // and a third could have run with no further preemption.
        if self.is_loom_test() && self.runnable(Some(me)).len() > 2 {
            self.update_loom_transitions(|it| it.add_use(Use::new(Resource::Held(object), true)));
        }
        if !hold.is_exclusive() && self.engine.graph_search().is_none() {
            if self.gives_way_to_writer(object, hold) {
                self.block_for(Want::Turn(object, *access.label), WaitLimit::Endless, access);
            }
            // A writer may have got in during the choice.
            self.block_for(want, WaitLimit::Endless, access);
        }
        self.grant(access, object, hold, asked)
    }

    pub(super) fn perform_try_lock(&self, access: Access<'_>, asked: Hold) -> Option<Grant> {
        let Some(hold) = self.weakened_hold(access, asked) else {
            return Some(self.skip_lock(access));
        };
        if !hold.is_exclusive() {
            self.learn(Lesson::WriterQueueShows(ObjectKind::of(access.object)));
        }
        let (_, object) = self.ordered_point(access, hold != Hold::Shared);
        if self.is_loom_test() {
            self.writes(Resource::Held(object));
        }
        if self.keeps_to_loom() && !self.is_lone_loom_thread() {
            self.job_state.omit(Omission::BeyondLoom, String::new);
        }
        let gives_way =
            self.engine.graph_search().is_none() && self.gives_way_to_writer(object, hold);
        if gives_way || self.locks.borrow().blocker(object, hold).is_some() {
            self.step(Action::FailsToLock(hold), access);
            return None;
        }
        Some(self.grant(access, object, hold, asked))
    }

    pub(super) fn perform_timed_lock(&self, access: Access<'_>, asked: Hold) -> Option<Grant> {
        let at_once = self.perform_try_lock(access, asked);
        let (None, Some(hold)) = (at_once, self.weakened_hold(access, asked)) else {
            return at_once;
        };
        let object = self.identify(access.object);
        if !self.takes_chance(Chance::Timeout, access.site) {
            self.catch_up(object);
            if self.block_for(Want::Lock(object, hold, *access.label), WaitLimit::Limited, access) {
                return Some(self.grant(access, object, hold, asked));
            }
        }
        self.step(Action::Note("times out on".into()), access);
        // Readers may have queued behind it.
        self.wake_unblocked();
        None
    }

    pub(super) fn perform_upgrade(&self, access: Access<'_>) {
        let want = Want::Upgrade(self.identify(access.object), *access.label);
        self.join_writer_queue(access);
        let (me, object) = self.wait_for(want, access);
        self.locks.borrow_mut().release(me, object);
        self.locks.borrow_mut().take(me, object, Hold::Exclusive);
        self.engine.acquire(me, object, Hold::Exclusive);
        self.step(Action::Note("upgrades its hold on".into()), access);
    }

    pub(super) fn perform_downgrade(&self, access: Access<'_>) {
        let (me, object) = self.ordered_point(access, true);
        self.locks.borrow_mut().release(me, object);
        self.locks.borrow_mut().take(me, object, Hold::Shared);
        self.engine.release(me, object, Hold::Exclusive);
        self.step(Action::Note("downgrades its hold on".into()), access);
        self.wake_unblocked();
    }

    /// A scheduling point, or no try-lock would ever fail against an empty critical section.
    /// Spinlocks have no try-lock, so nobody can tell that one is held except by waiting.
    pub(super) fn perform_unlock(&self, access: Access<'_>, asked: Hold) {
        let (me, object) = match asked {
            Hold::Spinning => (self.actor.get(), self.identify(access.object)),
            _ if self.keeps_to_loom() => self.minor_point(access, false),
            _ if self.is_loom_test() => self.point_without_use(access),
            Hold::Shared | Hold::Upgradable | Hold::Exclusive => self.point(access, false),
        };
        match self.is_loom_test() {
            true => self.reads(Resource::Held(object)),
            false => self.uses(Resource::Object(object), asked != Hold::Shared),
        }
        let Some(hold) = self.weakened_hold(access, asked) else { return };
        self.synchronize(access, Enabled::Always);
        let was_held = self.locks.borrow_mut().release(me, object);
        assert!(was_held, "{} was locked by the set-up, which must hold nothing", access.label);
        self.engine.release(me, object, ordering_of(hold));
        self.step(Action::Unlocks, access);
        self.wake_unblocked();
    }

    /// A lock may keep new readers behind a waiting writer, or let them in. Both are explored.
    fn gives_way_to_writer(&self, object: ObjectId, hold: Hold) -> bool {
        if hold.is_exclusive() || !self.locks.borrow().is_contested_read(object, hold) {
            return false;
        }
        self.reads(Resource::Everything);
        let gives_way = self.pick(2) == 1;
        self.catch_up(object);
        gives_way
    }

    /// The same, for a search of graphs, in which waiting leaves no trace. A writer that has joined
    /// the queue keeps new readers out, and a reader that passes it is one that came before it joined.
    fn join_writer_queue(&self, access: Access<'_>) {
        if self.has_learned(Lesson::WriterQueueShows(ObjectKind::of(access.object))) {
            self.synchronize(access, Enabled::Always);
            self.locks.borrow_mut().join_queue(self.actor.get(), self.identify(access.object));
        }
    }

    /// What is left of a hold under the armed bug or the audit.
    fn weakened_hold(&self, access: Access<'_>, hold: Hold) -> Option<Hold> {
        let name = access.label.name();
        match (self.weakening(), self.search.change_at(access.site)) {
            (Some(Weakening::SkipLock(skipped)), _) if skipped == name => None,
            (Some(Weakening::ShareLock(shared)), _) if shared == name => Some(Hold::Shared),
            (_, Some(Change::SkipLock)) => None,
            (_, Some(Change::ShareLock)) => Some(Hold::Shared),
            _ => Some(hold),
        }
    }

    fn skip_lock(&self, access: Access<'_>) -> Grant {
        self.point(access, true);
        self.step(Action::SkipsLock, access);
        Grant::Weakened
    }

    fn grant(&self, access: Access<'_>, object: ObjectId, hold: Hold, asked: Hold) -> Grant {
        // The lock's own ordering cannot publish the lock, so this comes before it is acquired.
        self.refuse_unpublished(access, std::ptr::from_ref(access.object).addr());
        self.locks.borrow_mut().take(self.actor.get(), object, hold);
        self.engine.acquire(self.actor.get(), object, ordering_of(hold));
        // Loom tries readers in each order, and they may share some of std's atomics under the lock.
        if hold == Hold::Shared && self.is_loom_test() && !self.is_lone_loom_thread() {
            self.writes(Resource::Object(object));
            self.require_schedules();
        }
        self.step(Action::Locks(hold), access);
        if hold == asked { Grant::AsAsked } else { Grant::Weakened }
    }
}
