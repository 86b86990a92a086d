//! A mutex and a condition variable in one, which works both for real threads and for a scheduler's
//! actors. The facade's channels, once-cells, joins and wakers are built on it.

use std::rc::Rc;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{Chance, Object, Scheduler, Site, Timer, WaitLimit};
use super::{incidental_scheduler, refuse_in_set_up, scheduler};

/// State that threads can change and wait on.
///
/// Under a scheduler, using it creates no happens-before order. Its user adds exactly the order
/// that std's own type promises, with [`Object::release`] and [`Object::acquire`].
pub(crate) struct Monitor<State> {
    pub object: Object,
    state: Mutex<State>,
    changed: Condvar,
}

impl<State> Monitor<State> {
    pub(crate) const fn new(object: Object, state: State) -> Self {
        Self { object, state: Mutex::new(state), changed: Condvar::new() }
    }

    /// Locks the state. The guard must not be held across a scheduling point, since the next actor
    /// would block the OS thread that all of them share. Dropping a user's value may be such a
    /// point.
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets other actors run, and then locks the state.
    pub(crate) fn arrive(&self, site: Site) -> MutexGuard<'_, State> {
        self.object.scheduler().inspect(|scheduler| scheduler.arrive(self.object.access_at(site)));
        self.state()
    }

    pub(crate) fn note(&self, site: Site, action: impl FnOnce() -> String) {
        self.object
            .scheduler()
            .inspect(|scheduler| scheduler.note(self.object.access_at(site), action()));
    }

    /// Wakes every waiter, so that it checks the state again.
    pub(crate) fn wake(&self) {
        match self.object.scheduler() {
            Some(scheduler) => scheduler.wake(&self.object),
            None => self.changed.notify_all(),
        }
    }

    /// Calls `attempt` now and after each wake-up, until it returns a value. Returns `None` if
    /// `limit` passes first. This is a scheduling point. For `what`, see [`Scheduler::wait`].
    pub(crate) fn wait_for<T>(
        &self,
        what: &'static str,
        limit: Option<Duration>,
        site: Site,
        attempt: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let wait = |patience| match self.object.scheduler() {
            Some(scheduler) => self.wait_under(&*scheduler, what, patience, site, attempt),
            None => self.really_wait_for(limit, attempt),
        };
        match limit {
            Some(limit) => Timer::around(limit, || wait(WaitLimit::Limited)),
            None => wait(WaitLimit::Endless),
        }
    }

    fn wait_under<T>(
        &self,
        scheduler: &dyn Scheduler,
        what: &'static str,
        patience: WaitLimit,
        site: Site,
        mut attempt: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let access = self.object.access_at(site);
        let mut is_late =
            patience == WaitLimit::Limited && scheduler.chances(Chance::Timeout, site);
        scheduler.arrive(access);
        loop {
            if let Some(answer) = attempt(&mut self.state()) {
                return Some(answer);
            }
            if is_late {
                scheduler.note(access, "times out on".into());
                return None;
            }
            is_late = !scheduler.wait(access, what, patience);
        }
    }

    fn really_wait_for<T>(
        &self,
        limit: Option<Duration>,
        mut attempt: impl FnMut(&mut State) -> Option<T>,
    ) -> Option<T> {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut state = self.state();
        loop {
            if let Some(answer) = attempt(&mut state) {
                return Some(answer);
            }
            state = if let Some(deadline) = deadline {
                let left = deadline.checked_duration_since(Instant::now())?;
                self.changed.wait_timeout(state, left).unwrap_or_else(PoisonError::into_inner).0
            } else {
                refuse_in_set_up("wait for another thread");
                self.changed.wait(state).unwrap_or_else(PoisonError::into_inner)
            };
        }
    }
}

impl Object {
    fn scheduler(&self) -> Option<Rc<dyn Scheduler>> {
        if self.is_incidental() { incidental_scheduler() } else { scheduler() }
    }

    /// See [`Scheduler::release`].
    pub(crate) fn release(&self) {
        self.scheduler().inspect(|scheduler| scheduler.release(self));
    }

    pub(crate) fn acquire(&self) {
        self.scheduler().inspect(|scheduler| scheduler.acquire(self));
    }
}
