//! Takes and releases a lock under `model`.
//!
//! Each acquisition checks the house rules, asks the scheduler if there is one, and then takes the
//! real lock. A scheduler grants only a lock that is free, so the real lock never blocks an actor.

use std::panic::Location;

use super::borrows::{Borrow, Borrows};
use super::{Access, Blocked, Exclusive, Grant, Hold, Object, Scheduler, Site, Touch};
use super::{incidental_scheduler, really_wait, rules, scheduler, scheduler_for, statics};
use crate::sync::Label;

/// What `model` adds to each lock.
pub(crate) struct LockObject {
    identity: Object,
    borrows: Borrows,
}

impl LockObject {
    pub(crate) const fn new(label: Label) -> Self {
        Self { identity: Object::new(label), borrows: Borrows::new() }
    }

    #[track_caller]
    pub(crate) const fn unlabelled(kind: &'static str) -> Self {
        Self { identity: Object::unlabelled(kind), borrows: Borrows::new() }
    }

    pub(crate) const fn label(&self) -> Label {
        self.identity.label()
    }

    /// See [`Object::belongs_to`].
    #[inline]
    pub(crate) fn belongs_to<T: ?Sized>(&self, owner: &T) {
        self.identity.belongs_to(owner);
    }

    /// See [`Object::holds`].
    #[inline]
    pub(crate) fn holds<T: ?Sized>(&self) {
        self.identity.holds::<T>();
    }

    /// Reports that the lock's owner reaches its data without locking, which counts as a write.
    #[track_caller]
    pub(crate) fn bypass(&self) {
        if let Some(scheduler) = incidental_scheduler() {
            scheduler.exclusive_access(self.identity.access(), Exclusive::BypassLock);
        }
    }
}

/// One acquisition of a lock, from the request to the release. `G` is the real lock's guard.
pub(crate) struct Acquisition<'a, G> {
    real: Option<G>,
    lock: &'a LockObject,
    label: Label,
    site: Site,
    hold: Hold,
    borrow: Borrow,
    /// Narrow, since clippy warns the checked code of an error type that holds a large guard.
    actor: u32,
    /// True while a condition variable has given the lock up. It stays true if that wait panics, so
    /// that a caller who catches the panic cannot reach the data through a guard that holds
    /// nothing.
    is_released: bool,
}

impl<'a, G> Acquisition<'a, G> {
    #[track_caller]
    pub(crate) fn wait(
        object: &'a LockObject,
        label: Label,
        hold: Hold,
        lock: impl FnOnce() -> G,
    ) -> Self {
        let access = Access { object: &object.identity, label: &label, site: Location::caller() };
        rules::before_lock(access, hold, true);
        let real = match scheduler_for(access, Touch::Lock(hold)) {
            Some(scheduler) => (scheduler.lock(access, hold) == Grant::AsAsked).then(lock),
            None => Some(really_wait(Blocked { what: "for", label, site: access.site }, lock)),
        };
        Self::granted(real, object, access, hold)
    }

    #[track_caller]
    pub(crate) fn attempt(
        object: &'a LockObject,
        label: Label,
        hold: Hold,
        try_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        let access = Access { object: &object.identity, label: &label, site: Location::caller() };
        Self::if_granted(
            object,
            access,
            hold,
            |scheduler| scheduler.try_lock(access, hold),
            try_lock,
        )
    }

    /// Waits for the lock for at most `limit`. The house rules treat this as a try-lock, since it
    /// cannot wait for ever.
    #[cfg(feature = "parking_lot")]
    #[track_caller]
    pub(crate) fn in_time(
        object: &'a LockObject,
        label: Label,
        hold: Hold,
        limit: std::time::Duration,
        timed_lock: impl FnOnce() -> Option<G>,
    ) -> Option<Self> {
        let access = Access { object: &object.identity, label: &label, site: Location::caller() };
        let ask = |scheduler: &dyn Scheduler| scheduler.lock_in_time(access, hold);
        super::Timer::around(limit, || Self::if_granted(object, access, hold, ask, timed_lock))
    }

    fn if_granted(
        object: &'a LockObject,
        access: Access<'_>,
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
        Some(Self::granted(real, object, access, hold))
    }

    fn granted(real: Option<G>, lock: &'a LockObject, access: Access<'_>, hold: Hold) -> Self {
        statics::note_guard_made(access.object);
        let Access { label: &label, site, .. } = access;
        let borrow = Borrow::default();
        let actor = rules::after_lock(access, hold) as u32;
        Self { real, lock, label, site, hold, borrow, actor, is_released: false }
    }

    fn access_at(&self, site: Site) -> Access<'_> {
        Access { object: &self.lock.identity, label: &self.label, site }
    }

    /// Turns an upgradable hold into an exclusive one. If a seeded bug weakened the hold, no real
    /// lock was taken, and none is taken now.
    #[cfg(feature = "parking_lot")]
    #[track_caller]
    pub(crate) fn upgraded<H>(self, upgrade: impl FnOnce(G) -> H) -> Acquisition<'a, H> {
        let site = Location::caller();
        if let Some(scheduler) = scheduler().filter(|_| self.real.is_some()) {
            scheduler.upgrade(self.access_at(site));
        }
        let blocked = Blocked { what: "to upgrade", label: self.label, site };
        self.converted(Hold::Exclusive, |real| really_wait(blocked, || upgrade(real)))
    }

    /// Turns an exclusive hold into a shared one, unless a seeded bug has weakened it already.
    #[track_caller]
    pub(crate) fn downgraded<H>(self, downgrade: impl FnOnce(G) -> H) -> Acquisition<'a, H> {
        if let Some(scheduler) = scheduler().filter(|_| self.real.is_some()) {
            scheduler.downgrade(self.access_at(Location::caller()));
        }
        self.converted(Hold::Shared, downgrade)
    }

    fn converted<H>(mut self, hold: Hold, convert: impl FnOnce(G) -> H) -> Acquisition<'a, H> {
        self.end_borrow();
        let real = self.real.take().map(convert);
        let Self { lock, label, site, actor, .. } = self;
        std::mem::forget(self);
        let borrow = Borrow::default();
        Acquisition { real, lock, label, site, hold, borrow, actor, is_released: false }
    }

    /// Ends the guard's references to the data, before another guard is let in.
    pub(crate) fn end_borrow(&mut self) {
        self.borrow.end(&self.lock.borrows);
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
        self.end_borrow();
        let access = Access { object: &self.lock.identity, label: &self.label, site: self.site };
        rules::after_unlock(self.actor as usize, access.object);
        scheduler.unlock(access, self.hold);
        self.real = None;
        self.is_released = true;
        let result = work();
        rules::before_lock(access, self.hold, true);
        self.real = (scheduler.lock(access, self.hold) == Grant::AsAsked).then(lock);
        self.is_released = false;
        rules::after_lock(access, self.hold);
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
        let access = self.access_at(Location::caller());
        let scheduler = scheduler();
        scheduler.as_ref().inspect(|scheduler| scheduler.guarded(access, writes));
        if !self.borrow.extend(&self.lock.borrows, writes) {
            match scheduler {
                Some(scheduler) => scheduler.refuse_alias(access, writes),
                None => panic!("data-race: a guard that skipped {} is using its data", self.label),
            }
        }
    }
}

impl<G> Drop for Acquisition<'_, G> {
    /// Tells the scheduler of the release, and drops the real guard before another actor can run.
    fn drop(&mut self) {
        self.end_borrow();
        if !self.is_released {
            let access = self.access_at(self.site);
            rules::after_unlock(self.actor as usize, access.object);
            scheduler().inspect(|scheduler| scheduler.unlock(access, self.hold));
        }
        self.real = None;
        statics::note_guard_dropped(&self.lock.identity);
    }
}
