//! `Notify`, which is also what `block_on` waits on.

use std::fmt;
use std::panic::Location;

use latchwork_facade::model::{self, Conditions, Monitor, Object, Site, WaitKind};

use crate::execution;

const NOTIFIED: Conditions = 1;

/// A flag that any thread raises, and one thread at a time waits for and lowers.
pub struct Notify(Monitor<State>);

#[derive(Default)]
struct State {
    is_notified: bool,
    has_waiter: bool,
    has_woken_spuriously: bool,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Waiter {
    /// It may rely on what loom does: after a spurious wake-up, another thread takes a step first.
    Thread,
    /// It polls a future, which must bear that at any time.
    #[cfg(feature = "futures")]
    Executor,
}

impl Notify {
    /// A flag that is not raised.
    #[track_caller]
    pub fn new() -> Self {
        Self::of_kind("Notify")
    }

    /// Steps call it a `kind`.
    #[track_caller]
    pub(crate) fn of_kind(kind: &'static str) -> Self {
        execution::require();
        let conditions = |state: &State| if state.is_notified { NOTIFIED } else { 0 };
        Self(Monitor::with_conditions(Object::unlabelled(kind), State::default(), conditions))
    }

    /// Raises the flag. What this thread has done happens before the wait that lowers it.
    #[track_caller]
    pub fn notify(&self) {
        execution::require();
        self.notify_at(Location::caller());
    }

    pub(crate) fn notify_at(&self, site: Site) {
        self.0.arrive(site).is_notified = true;
        self.0.object.release();
        self.0.note(site, || "notifies");
        self.0.wake();
    }

    /// Waits for the flag, and lowers it. One of the waits on a `Notify` may end spuriously.
    #[track_caller]
    pub fn wait(&self) {
        self.wait_as(Waiter::Thread);
    }

    #[track_caller]
    pub(crate) fn wait_as(&self, waiter: Waiter) {
        execution::require();
        let site = Location::caller();
        let had_waiter = std::mem::replace(&mut self.0.state().has_waiter, true);
        assert!(!had_waiter, "only a single thread may wait on `Notify`");
        let may_be_spurious = !self.0.state().has_woken_spuriously;
        if may_be_spurious && model::polls_spuriously(&self.0.object, waiter == Waiter::Thread) {
            self.0.state().has_woken_spuriously = true;
        } else {
            let lower = |state: &mut State| Some(std::mem::take(&mut state.is_notified));
            let wait = ("for", WaitKind::Competes(NOTIFIED));
            self.0.wait_for(wait, None, site, |state| state.is_notified, lower);
            self.0.object.acquire();
            self.0.note(site, || "is woken by");
        }
        self.0.state().has_waiter = false;
    }
}

impl Default for Notify {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Notify {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Notify").finish_non_exhaustive()
    }
}
