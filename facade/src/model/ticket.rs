use std::panic::Location;

use super::{Access, Grant, Hold, Object, rules, scheduler};
use crate::sync::Label;

/// One acquisition of a lock, from the request to the release. `G` is the production guard.
pub(crate) struct Ticket<'a, G> {
    _real: Option<G>,
    access: Access<'a>,
    hold: Hold,
    actor: usize,
}

impl<'a, G> Ticket<'a, G> {
    #[track_caller]
    pub(crate) fn wait(
        object: &'a Object,
        label: Label,
        hold: Hold,
        lock: impl FnOnce() -> G,
    ) -> Self {
        let access = Access { object, label, site: Location::caller() };
        rules::before_lock(access, hold, true);
        let grant = scheduler().map_or(Grant::AsAsked, |scheduler| scheduler.lock(access, hold));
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
        rules::before_lock(access, hold, false);
        let grant = match scheduler() {
            Some(scheduler) => scheduler.try_lock(access, hold)?,
            None => Grant::AsAsked,
        };
        let real = if grant == Grant::AsAsked { Some(try_lock()?) } else { None };
        Some(Self::granted(real, access, hold))
    }

    fn granted(real: Option<G>, access: Access<'a>, hold: Hold) -> Self {
        Self { _real: real, access, hold, actor: rules::after_lock(access, hold) }
    }

    #[track_caller]
    pub(crate) fn reads(&self) {
        self.probe(false);
    }

    #[track_caller]
    pub(crate) fn writes(&self) {
        self.probe(true);
    }

    #[track_caller]
    fn probe(&self, writes: bool) {
        if let Some(scheduler) = scheduler() {
            scheduler.guarded(Access { site: Location::caller(), ..self.access }, writes);
        }
    }
}

impl<G> Drop for Ticket<'_, G> {
    /// The production guard drops right after this, before any other actor can run.
    fn drop(&mut self) {
        rules::after_unlock(self.actor, self.access.object);
        if let Some(scheduler) = scheduler() {
            scheduler.unlock(self.access, self.hold);
        }
    }
}
