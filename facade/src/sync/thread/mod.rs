//! Threads and parking, with the names of [`std::thread`]. Under a checker a thread is an actor.

#[cfg(feature = "model")]
mod handle;
#[cfg(feature = "model")]
mod local;
#[cfg(feature = "model")]
mod scoped;
#[cfg(feature = "model")]
mod spawned;

#[cfg(feature = "model")]
use std::panic::Location;
pub use std::thread::{AccessError, Result, available_parallelism, panicking};
#[cfg(not(feature = "model"))]
pub use std::thread::{JoinHandle, LocalKey, Scope, ScopedJoinHandle, ThreadId};
use std::time::Duration;

#[cfg(feature = "model")]
pub use {
    handle::{Thread, ThreadId},
    local::LocalKey,
    scoped::{Scope, ScopedJoinHandle},
    spawned::{Builder, JoinHandle},
};

#[cfg(feature = "model")]
use crate::model::{self, Blocked, Timer, WaitLimit};

/// See [`std::thread::Builder`].
#[cfg(not(feature = "model"))]
pub type Builder = std::thread::Builder;
/// See [`std::thread::Thread`].
#[cfg(not(feature = "model"))]
pub type Thread = std::thread::Thread;

/// Returns a handle to the calling thread or actor.
#[inline]
pub fn current() -> Thread {
    #[cfg(feature = "model")]
    return Thread::current();
    #[cfg(not(feature = "model"))]
    std::thread::current()
}

/// See [`std::thread::spawn`]. In a scenario, every thread must end, and the set-up may not spawn
/// any. A thread's panic fails the scenario unless somebody joins that thread.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn spawn<F: FnOnce() -> T + Send + 'static, T: Send + 'static>(body: F) -> JoinHandle<T> {
    Builder::new().spawn(body).expect("failed to spawn thread")
}

/// See [`std::thread::scope`]. Like std's, it may use up the caller's park token if it has to wait
/// for a thread that was not joined.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn scope<'env, F: for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T, T>(work: F) -> T {
    #[cfg(feature = "model")]
    return scoped::scope(work);
    #[cfg(not(feature = "model"))]
    std::thread::scope(work)
}

/// Blocks until this thread is unparked. It may also wake spuriously, and a checker tries that.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn park() {
    #[cfg(feature = "model")]
    if let Some(scheduler) = model::scheduler() {
        scheduler.park(WaitLimit::Endless, None, Location::caller());
        return;
    }
    really_park();
}

/// As [`park`]. If the wait ends in a deadlock, a checker's report includes `reason`, such as "it
/// waits for job 3".
#[inline]
#[cfg_attr(feature = "model", track_caller)]
#[cfg_attr(not(feature = "model"), allow(unused_variables))]
pub fn park_because(reason: impl FnOnce() -> String) {
    #[cfg(feature = "model")]
    if let Some(scheduler) = model::scheduler() {
        scheduler.park(WaitLimit::Endless, Some(reason()), Location::caller());
        return;
    }
    really_park();
}

#[inline]
#[cfg_attr(feature = "model", track_caller)]
fn really_park() {
    #[cfg(feature = "model")]
    {
        let label = crate::sync::Label::new("park token");
        let blocked = Blocked { what: "for its", label, site: Location::caller() };
        model::really_wait(blocked, std::thread::park);
    }
    #[cfg(not(feature = "model"))]
    std::thread::park();
}

/// Blocks until this thread is unparked or `limit` has passed. A checker tries both, and a spurious
/// wake-up too.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn park_timeout(limit: Duration) {
    #[cfg(feature = "model")]
    {
        let timer = Timer::start(limit);
        let timed_out = if let Some(scheduler) = model::scheduler() {
            !scheduler.park(WaitLimit::Limited, None, Location::caller())
        } else {
            let start = std::time::Instant::now();
            std::thread::park_timeout(limit);
            start.elapsed() >= limit
        };
        if timed_out {
            timer.expire();
        }
    }
    #[cfg(not(feature = "model"))]
    std::thread::park_timeout(limit);
}

/// See [`std::thread::yield_now`]. A checker treats it as a [`spin_loop`](crate::hint::spin_loop).
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn yield_now() {
    #[cfg(feature = "model")]
    if let Some(scheduler) = model::incidental_scheduler() {
        return scheduler.spin(Location::caller());
    }
    std::thread::yield_now();
}

/// See [`std::thread::sleep`]. A checker treats it as a [`spin_loop`](crate::hint::spin_loop) that
/// also moves the [clock](crate::time). However long the sleep, it does not ensure that another
/// thread has run.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn sleep(length: Duration) {
    #[cfg(feature = "model")]
    {
        let timer = Timer::start(length);
        match model::incidental_scheduler() {
            Some(scheduler) => scheduler.sleep(Location::caller()),
            None => std::thread::sleep(length),
        }
        timer.expire();
    }
    #[cfg(not(feature = "model"))]
    std::thread::sleep(length);
}

/// See [`std::thread::sleep_ms`].
#[deprecated = "replaced by `sleep`"]
#[cfg_attr(feature = "model", track_caller)]
pub fn sleep_ms(length_ms: u32) {
    sleep(Duration::from_millis(length_ms.into()));
}

/// See [`std::thread::park_timeout_ms`].
#[deprecated = "replaced by `park_timeout`"]
#[cfg_attr(feature = "model", track_caller)]
pub fn park_timeout_ms(limit_ms: u32) {
    park_timeout(Duration::from_millis(limit_ms.into()));
}
