//! A place for one waker, which a task fills and any thread empties.

use std::fmt;
use std::panic::Location;
use std::task::Waker;

use latchwork_facade::model::{Monitor, Object};

use crate::execution;

/// Stands in for the `AtomicWaker` of tokio or of futures. Each call happens before the next.
pub struct AtomicWaker(Monitor<Option<Waker>>);

impl AtomicWaker {
    /// A place with no waker in it.
    #[track_caller]
    pub fn new() -> Self {
        execution::require();
        Self(Monitor::new(Object::unlabelled("AtomicWaker"), None))
    }

    /// Puts `waker` in, in place of any other.
    #[track_caller]
    pub fn register(&self, waker: Waker) {
        self.replace(Some(waker));
    }

    /// Registers a clone of `waker`.
    #[track_caller]
    pub fn register_by_ref(&self, waker: &Waker) {
        self.register(waker.clone());
    }

    /// Takes the waker out, if there is one.
    #[track_caller]
    pub fn take_waker(&self) -> Option<Waker> {
        self.replace(None)
    }

    /// Takes the waker out, if there is one, and wakes it.
    #[track_caller]
    pub fn wake(&self) {
        if let Some(waker) = self.take_waker() {
            waker.wake();
        }
    }

    #[track_caller]
    fn replace(&self, new: Option<Waker>) -> Option<Waker> {
        execution::require();
        let site = Location::caller();
        let registers = new.is_some();
        let old = std::mem::replace(&mut *self.0.arrive(site), new);
        self.0.object.acquire();
        self.0.object.release();
        self.0.note(site, || match (registers, &old) {
            (true, _) => "registers a waker in",
            (false, Some(_)) => "takes the waker from",
            (false, None) => "finds no waker in",
        });
        old
    }
}

impl Default for AtomicWaker {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for AtomicWaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AtomicWaker").finish_non_exhaustive()
    }
}
