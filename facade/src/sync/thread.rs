//! Threads and parking.

use std::io;
use std::time::Duration;

pub use std::thread::{JoinHandle, panicking};

#[cfg(feature = "model")]
use crate::model;

/// A handle for waking a thread, or an actor under a scheduler.
#[derive(Clone, Debug)]
pub struct Thread {
    real: std::thread::Thread,
    #[cfg(feature = "model")]
    actor: usize,
}

impl Thread {
    #[cfg_attr(feature = "model", track_caller)]
    pub fn unpark(&self) {
        #[cfg(feature = "model")]
        if let Some(scheduler) = model::scheduler() {
            return scheduler.unpark(self.actor, std::panic::Location::caller());
        }
        self.real.unpark();
    }
}

pub fn current() -> Thread {
    Thread {
        real: std::thread::current(),
        #[cfg(feature = "model")]
        actor: model::current_actor(),
    }
}

/// Waits for this thread's token. No checker wakes it spuriously, though the real one may.
#[cfg_attr(feature = "model", track_caller)]
pub fn park() {
    #[cfg(feature = "model")]
    if let Some(scheduler) = model::scheduler() {
        return scheduler.park(std::panic::Location::caller());
    }
    std::thread::park();
}

/// Waits for this thread's token, or for `limit` to pass. For threads made by [`spawn`].
pub fn park_timeout(limit: Duration) {
    refuse_under_scheduler("wait for a clock");
    std::thread::park_timeout(limit);
}

/// Starts a real thread. A scenario instead calls the thread's step function from an actor.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    refuse_under_scheduler("spawn a thread");
    std::thread::Builder::new().name(name.to_owned()).spawn(body)
}

#[cfg_attr(not(feature = "model"), allow(unused_variables))]
fn refuse_under_scheduler(action: &str) {
    #[cfg(feature = "model")]
    assert!(model::scheduler().is_none(), "an actor cannot {action}: the checker would not see it");
}
