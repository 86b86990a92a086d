//! A mutex and a condition variable in one, which works both for real threads and for a scheduler's
//! actors. The facade's channels, once-cells, joins and wakers are built on it.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Commuting, Conditions, Object, Scheduler, Site, Timer, Wait, WaitKind, WaitLimit};
use super::{incidental_scheduler, refuse_in_set_up, scheduler};

/// State that threads can change and wait on.
///
/// Under a scheduler, using it creates no happens-before order. Its user adds exactly the order
/// that std's own type promises, with [`Object::release`] and [`Object::acquire`].
///
/// A checker may run operations that it knows to be independent in any order. So whatever an
/// operation learns from the state must be announced: by arriving, by waiting, or by observing.
pub struct Monitor<State> {
    pub object: Object,
    state: Mutex<State>,
    changed: Condvar,
    /// Tells which of the waits that [compete](WaitKind::Competes) could end in a state.
    conditions: fn(&State) -> Conditions,
}

impl<State> Monitor<State> {
    pub const fn new(object: Object, state: State) -> Self {
        Self::with_conditions(object, state, |_| 0)
    }

    pub const fn with_conditions(
        object: Object,
        state: State,
        conditions: fn(&State) -> Conditions,
    ) -> Self {
        Self { object, state: Mutex::new(state), changed: Condvar::new(), conditions }
    }

    /// Locks the state. The guard must not be held across a scheduling point, since the next actor
    /// would block the OS thread that all of them share. Dropping a user's value may be such a
    /// point.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets other actors run, and then locks the state.
    pub fn arrive(&self, site: Site) -> MutexGuard<'_, State> {
        if let Some(scheduler) = self.object.scheduler() {
            scheduler.arrive(self.object.access_at(site));
            self.note_conditions(&*scheduler);
        }
        self.state()
    }

    /// As `arrive`. See [`Scheduler::arrive_commuting`].
    pub(crate) fn arrive_to_end(&self, site: Site) -> MutexGuard<'_, State> {
        if let Some(scheduler) = self.object.scheduler() {
            scheduler.arrive_commuting(self.object.access_at(site), Commuting::Ending);
            self.note_conditions(&*scheduler);
        }
        self.state()
    }

    /// Reports that the caller is about to act on which calls of `arrive_to_end` have been made.
    pub(crate) fn observe_endings(&self) {
        self.object.scheduler().inspect(|it| it.observe(&self.object, Commuting::Ending));
    }

    fn note_conditions(&self, scheduler: &dyn Scheduler) {
        scheduler.note_conditions(&self.object, &|| (self.conditions)(&self.state()));
    }

    pub fn note<T: Into<Cow<'static, str>>>(&self, site: Site, action: impl FnOnce() -> T) {
        if let Some(scheduler) = self.object.scheduler() {
            scheduler.note(self.object.access_at(site), action().into());
        }
    }

    /// Wakes every waiter, so that it checks the state again.
    pub fn wake(&self) {
        match self.object.scheduler() {
            Some(scheduler) => scheduler.wake(&self.object),
            None => self.changed.notify_all(),
        }
    }

    /// Waits until the state `is_ready`, or until `limit` has passed, and then calls `finish` on it.
    /// `finish` returns `None` if it finds that the wait has timed out. This is a scheduling point.
    /// For `what`, see [`Wait`].
    pub fn wait_for<T>(
        &self,
        (what, kind): (&'static str, WaitKind),
        limit: Option<Duration>,
        site: Site,
        is_ready: impl Fn(&State) -> bool,
        finish: impl FnOnce(&mut State) -> Option<T>,
    ) -> Option<T> {
        let wait = || {
            let Some(scheduler) = self.object.scheduler() else {
                let wait = || self.really_wait_until(limit, is_ready);
                let blocked = super::Blocked { what, label: self.object.label(), site };
                let mut state =
                    if limit.is_some() { wait() } else { super::really_wait(blocked, wait) };
                return finish(&mut state);
            };
            let limit = if limit.is_some() { WaitLimit::Limited } else { WaitLimit::Endless };
            let is_ready = &|| is_ready(&self.state());
            scheduler.wait(self.object.access_at(site), Wait { what, limit, kind, is_ready });
            self.note_conditions(&*scheduler);
            finish(&mut self.state())
        };
        match limit {
            Some(limit) => Timer::around(limit, wait),
            None => wait(),
        }
    }

    /// Waits for something that stays true once it is. See [`WaitKind::Follows`].
    pub(crate) fn follow(&self, what: &'static str, site: Site, is_ready: impl Fn(&State) -> bool) {
        self.wait_for((what, WaitKind::Follows), None, site, is_ready, |_| Some(()));
    }

    fn really_wait_until(
        &self,
        limit: Option<Duration>,
        is_ready: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let state = self.state();
        let must_wait = |state: &mut State| !is_ready(state);
        if let Some(limit) = limit {
            let waited = self.changed.wait_timeout_while(state, limit, must_wait);
            return waited.unwrap_or_else(PoisonError::into_inner).0;
        }
        if !is_ready(&state) {
            refuse_in_set_up("wait for another thread");
        }
        self.changed.wait_while(state, must_wait).unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object {
    fn scheduler(&self) -> Option<Rc<dyn Scheduler>> {
        if self.is_incidental() { incidental_scheduler() } else { scheduler() }
    }

    /// See [`Scheduler::release`].
    pub fn release(&self) {
        self.scheduler().inspect(|scheduler| scheduler.release(self));
    }

    pub fn acquire(&self) {
        self.scheduler().inspect(|scheduler| scheduler.acquire(self));
    }

    /// See [`Scheduler::depend_on`].
    pub(crate) fn depend_on(&self) {
        self.scheduler().inspect(|scheduler| scheduler.depend_on(self));
    }
}
