//! Takes and releases a lock under `model`.
//!
//! Each acquisition checks the house rules, asks the scheduler if there is one, and then takes the
//! real lock. A scheduler grants only a lock that is free, so the real lock never blocks an actor.

use std::panic::Location;

use super::{Access, Grant, Hold, Object, Scheduler, Touch, rules, scheduler, scheduler_for};
use crate::sync::Label;

/// One acquisition of a lock, from the request to the release. `G` is the real lock's guard.
pub(crate) struct Acquisition<'a, G> {
    real: Option<G>,
    access: Access<'a>,
    hold: Hold,
    actor: usize,
    /// True while a condition variable has given the lock up. It stays true if that wait panics, so
    /// that a caller who catches the panic cannot reach the data through a guard that holds
    /// nothing.
    is_released: bool,
}

impl<'a, G> Acquisition<'a, G> {
    #[track_caller]
    pub(crate) fn wait(
        object: &'a Object,
        label: Label,
        hold: Hold,
        lock: impl FnOnce() -> G,
    ) -> Self {
        let access = Access { object, label, site: Location::caller() };
        rules::before_lock(access, hold, true);
        let grant = scheduler_for(access, Touch::Lock(hold))
            .map_or(Grant::AsAsked, |scheduler| scheduler.lock(access, hold));
        Self::granted((grant == Grant::AsAsked).then(lock), access, hold)
    }

    #[track_caller]
    pub(crate) fn attempt(
        object: &'a Object,
        label: Label,
        hold: Hold,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        let access = Access { object, label, site: Location::caller() };
        Self::if_granted(access, hold, |scheduler| scheduler.try_lock(access, hold), try_lock)
    }

    /// Waits for the lock for at most `limit`. The house rules treat this as a try-lock, since it
    /// cannot wait for ever.
    #[cfg(feature = "parking_lot")]
    #[track_caller]
    pub(crate) fn in_time(
        object: &'a Object,
        label: Label,
        hold: Hold,
        limit: std::time::Duration,
        timed_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        let access = Access { object, label, site: Location::caller() };
        let ask = |scheduler: &dyn Scheduler| scheduler.lock_in_time(access, hold);
        super::Timer::around(limit, || Self::if_granted(access, hold, ask, timed_lock))
    }

    fn if_granted(
        access: Access<'a>,
        hold: Hold,
        ask: impl FnOnce(&dyn Scheduler) -> Option<Grant>,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        rules::before_lock(access, hold, false);
        let grant = match scheduler_for(access, Touch::Lock(hold)) {
            Some(scheduler) => ask(&*scheduler)?,
            None => Grant::AsAsked,
        };
        let real = if grant == Grant::AsAsked { Some(try_lock()?) } else { None };
        Some(Self::granted(real, access, hold))
    }

    fn granted(real: Option<G>, access: Access<'a>, hold: Hold) -> Self {
        Self { real, access, hold, actor: rules::after_lock(access, hold), is_released: false }
    }

    /// Turns an upgradable hold into an exclusive one. If a seeded bug weakened the hold, no real
    /// lock was taken, and none is taken now.
    #[cfg(feature = "parking_lot")]
    #[track_caller]
    pub(crate) fn upgraded<H>(mut self, upgrade: impl FnOnce(G) -> H) -> Acquisition<'a, H> {
        if let Some(scheduler) = scheduler().filter(|_| self.real.is_some()) {
            scheduler.upgrade(Access { site: Location::caller(), ..self.access });
        }
        let real = self.real.take().map(upgrade);
        let access = self.access;
        let actor = self.actor;
        std::mem::forget(self);
        Acquisition { real, access, hold: Hold::Exclusive, actor, is_released: false }
    }

    /// Returns the real lock's guard, or `None` if a seeded bug weakened the hold.
    pub(crate) fn real(&mut self) -> Option<&mut G> {
        self.real.as_mut()
    }

    /// Releases the lock, runs `work`, and takes the lock again. The second acquisition has the
    /// site of the first, so that an audit which weakens that site weakens both.
    pub(crate) fn unlocked<T>(
        &mut self,
        scheduler: &dyn Scheduler,
        work: impl FnOnce() -> T,
        lock: impl FnOnce() -> G,
    ) -> T {
        rules::after_unlock(self.actor, self.access.object);
        scheduler.unlock(self.access, self.hold);
        self.real = None;
        self.is_released = true;
        let result = work();
        rules::before_lock(self.access, self.hold, true);
        self.real = (scheduler.lock(self.access, self.hold) == Grant::AsAsked).then(lock);
        self.is_released = false;
        rules::after_lock(self.access, self.hold);
        result
    }

    #[track_caller]
    pub(crate) fn reads(&self) {
        self.probe(false);
    }

    #[track_caller]
    pub(crate) fn writes(&self) {
        self.probe(true);
    }

    /// Checks an access to the lock's data, before the guard makes a reference to it.
    #[track_caller]
    fn probe(&self, writes: bool) {
        assert!(!self.is_released, "the guard lost its lock in a wait that panicked");
        if let Some(scheduler) = scheduler() {
            scheduler.guarded(Access { site: Location::caller(), ..self.access }, writes);
        }
    }
}

impl<G> Drop for Acquisition<'_, G> {
    /// Tells the scheduler of the release. The real guard is dropped right after this, before any
    /// other actor can run.
    fn drop(&mut self) {
        rules::after_unlock(self.actor, self.access.object);
        if let Some(scheduler) = scheduler() {
            scheduler.unlock(self.access, self.hold);
        }
    }
}
