//! A condition variable for the facade's `Mutex`. Under a scheduler it keeps its own list of
//! waiting actors, and otherwise it uses the real one.

use super::{Label, MutexGuard, raw};
use crate::time::{Deadline, Duration, countdown};

/// A condition variable with parking_lot's signatures. Like std's, it may wake spuriously.
///
/// A checker tries each waiter that `notify_one` could wake, and a spurious wake-up. For a timed
/// wait it tries both the notification and the timeout, whatever the limit.
pub struct Condvar {
    raw: raw::Condvar,
    #[cfg(feature = "model")]
    waiters: modelled::Waiters,
}

/// How a timed wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitTimeoutResult(pub(super) bool);

impl WaitTimeoutResult {
    /// Whether the time ran out.
    pub fn timed_out(&self) -> bool {
        self.0
    }
}

impl Condvar {
    /// Makes a condition variable with no waiters.
    #[cfg_attr(feature = "model", track_caller)]
    pub const fn new() -> Self {
        Self {
            raw: raw::Condvar::new(),
            #[cfg(feature = "model")]
            waiters: modelled::Waiters::new(),
        }
    }

    /// Gives it a name. Counterexamples show the name, and a focus or a seeded bug selects by it.
    #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
    pub const fn labelled(mut self, label: Label) -> Self {
        #[cfg(feature = "model")]
        {
            self.waiters.0.object = crate::model::Object::new(label);
        }
        self
    }

    #[cfg(feature = "model")]
    fn waiters(&self) -> &modelled::Waiters {
        self.waiters.0.object.belongs_to(self);
        &self.waiters
    }

    /// Gives up the lock, waits to be woken, and takes the lock again.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        #[cfg(feature = "model")]
        if self.waiters().wait(guard, None).is_none() {
            crate::model::refuse_in_set_up("wait for another thread");
            let label = self.waiters.0.object.label();
            let site = std::panic::Location::caller();
            let blocked = crate::model::Blocked { what: "on", label, site };
            crate::model::really_wait(blocked, || self.raw.wait(guard.raw()));
        }
        #[cfg(not(feature = "model"))]
        self.raw.wait(guard.raw());
    }

    /// As [`wait`](Self::wait), for at most `limit`.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn wait_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        limit: Duration,
    ) -> WaitTimeoutResult {
        #[cfg(feature = "model")]
        if let Some(result) = self.waiters().wait(guard, Some(limit)) {
            return result;
        }
        #[cfg(feature = "model")]
        let timer = crate::model::Timer::start(limit);
        let timed_out = self.raw.wait_for(guard.raw(), limit).timed_out();
        #[cfg(feature = "model")]
        if timed_out {
            timer.expire();
        }
        WaitTimeoutResult(timed_out)
    }

    /// As [`wait`](Self::wait), until `deadline` at the latest.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn wait_until<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        deadline: impl Deadline,
    ) -> WaitTimeoutResult {
        self.wait_for(guard, deadline.time_left())
    }

    /// Waits until `condition` is false.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn wait_while<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// As [`wait_while`](Self::wait_while), for at most `limit`. It has timed out only
    /// if `condition` still holds.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn wait_while_for<T: ?Sized>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: impl FnMut(&mut T) -> bool,
        limit: Duration,
    ) -> WaitTimeoutResult {
        let time_left = countdown(limit);
        while condition(guard) {
            if self.wait_for(guard, time_left()).timed_out() {
                return WaitTimeoutResult(condition(guard));
            }
        }
        WaitTimeoutResult(false)
    }

    /// Wakes a waiter, if there is one.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn notify_one(&self) {
        #[cfg(feature = "model")]
        self.waiters().notify_one();
        self.raw.notify_one();
    }

    /// Wakes every waiter.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn notify_all(&self) {
        #[cfg(feature = "model")]
        self.waiters().notify_all();
        self.raw.notify_all();
    }
}

impl Default for Condvar {
    #[cfg_attr(feature = "model", track_caller)]
    fn default() -> Self {
        Self::new()
    }
}

impl std::fmt::Debug for Condvar {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Condvar").finish_non_exhaustive()
    }
}

#[cfg(feature = "model")]
mod modelled {
    use std::panic::Location;
    use std::sync::Arc;
    use std::time::Duration;

    use super::{MutexGuard, WaitTimeoutResult};
    use crate::model::{Chance, Monitor, Object, WaitKind, scheduler};

    /// An object for each actor that waits and has not been notified. Its notifier releases it.
    pub(super) struct Waiters(pub Monitor<Vec<Arc<Object>>>);

    impl Waiters {
        #[track_caller]
        pub(super) const fn new() -> Self {
            Self(Monitor::new(Object::unlabelled("Condvar"), Vec::new()))
        }

        /// Waits as an actor. Returns `None` at once if no scheduler is running this thread.
        #[track_caller]
        pub(super) fn wait<T: ?Sized>(
            &self,
            guard: &mut MutexGuard<'_, T>,
            limit: Option<Duration>,
        ) -> Option<WaitTimeoutResult> {
            let scheduler = scheduler()?;
            let site = Location::caller();
            if scheduler.chances(Chance::Spurious, site) {
                guard.unlocked(&*scheduler, || self.0.note(site, || "wakes spuriously from"));
                return Some(WaitTimeoutResult(false));
            }
            let ticket = Arc::new(self.0.object.part());
            self.0.arrive(site).push(Arc::clone(&ticket));
            let place = |waiters: &Vec<_>| waiters.iter().position(|it| Arc::ptr_eq(it, &ticket));
            let is_notified = |waiters: &Vec<_>| place(waiters).is_none();
            let leave = |waiters: &mut Vec<_>| {
                let unnotified = place(waiters).map(|place| waiters.remove(place));
                unnotified.is_none().then(|| ticket.depend_on())
            };
            let wait =
                || self.0.wait_for(("on", WaitKind::Follows), limit, site, is_notified, leave);
            Some(WaitTimeoutResult(guard.unlocked(&*scheduler, wait).is_none()))
        }

        #[track_caller]
        pub(super) fn notify_one(&self) {
            let Some(scheduler) = scheduler() else { return };
            let site = Location::caller();
            let count = self.0.arrive(site).len();
            let choice =
                if count > 1 { scheduler.choose(self.0.object.access(), count) } else { 0 };
            let mut waiters = self.0.state();
            // `choose` may have let other actors run and change the list.
            let chosen = choice.checked_rem(waiters.len()).map(|place| waiters.remove(place));
            drop(waiters);
            self.announce(chosen.as_slice());
        }

        #[track_caller]
        pub(super) fn notify_all(&self) {
            if scheduler().is_some() {
                let all = std::mem::take(&mut *self.0.arrive(Location::caller()));
                self.announce(&all);
            }
        }

        #[track_caller]
        fn announce(&self, notified: &[Arc<Object>]) {
            notified.iter().for_each(|ticket| ticket.release());
            let site = Location::caller();
            match notified.len() {
                0 => return self.0.note(site, || "notifies nobody on"),
                1 => self.0.note(site, || "notifies a waiter on"),
                count => self.0.note(site, || format!("notifies {count} waiters on")),
            }
            self.0.wake();
        }
    }
}
