//! `Condvar`, whose waits never time out.
#![allow(clippy::result_large_err, reason = "these are the signatures of std")]

use std::sync::PoisonError;
use std::time::Duration;

use latchwork_facade::sync::poison;

use super::{LockResult, MutexGuard};
use crate::execution;

/// See [`std::sync::Condvar`].
#[derive(Debug)]
pub struct Condvar(poison::Condvar);

/// How a timed wait ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct WaitTimeoutResult;

impl WaitTimeoutResult {
    /// Always false: see [`Condvar::wait_timeout`].
    pub fn timed_out(&self) -> bool {
        false
    }
}

impl Condvar {
    /// A condition variable with no waiters.
    #[track_caller]
    pub fn new() -> Self {
        execution::require();
        Self(poison::Condvar::new())
    }

    /// Gives up the lock, waits to be notified or to wake spuriously, and takes the lock again.
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        self.0.wait(guard)
    }

    /// As [`wait`](Self::wait). As under loom it never times out, so a lost notification is a deadlock.
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        _limit: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        match self.wait(guard) {
            Ok(guard) => Ok((guard, WaitTimeoutResult)),
            Err(poisoned) => Err(PoisonError::new((poisoned.into_inner(), WaitTimeoutResult))),
        }
    }

    /// Wakes a waiter, if there is one. The search tries each.
    #[track_caller]
    pub fn notify_one(&self) {
        execution::require();
        self.0.notify_one();
    }

    /// Wakes every waiter.
    #[track_caller]
    pub fn notify_all(&self) {
        execution::require();
        self.0.notify_all();
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}
