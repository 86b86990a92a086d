//! The scoped threads of builds with `model`, which may borrow from the code that spawns them.
#![allow(unsafe_code)]

use std::fmt;
use std::io;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe, Location};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use super::spawned::Completion;
use super::{Builder, JoinHandle, Result, Thread};
use crate::model;
use crate::sync::raw::AbortOnUnwind;

/// See [`std::thread::Scope`]. Like std's, it is invariant in both lifetimes.
pub struct Scope<'scope, 'env: 'scope> {
    completions: Mutex<Vec<Arc<Completion>>>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// See [`std::thread::ScopedJoinHandle`].
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<T>, PhantomData<&'scope ()>);

#[track_caller]
pub(super) fn scope<'env, T>(work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let scope = Scope { completions: Mutex::default(), lifetimes: PhantomData };
    let site = Location::caller();
    let nth = |n| scope.completions.lock().unwrap_or_else(PoisonError::into_inner).get(n).cloned();
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&scope)));

    // If a panic left this function now, it would free what the running threads borrow.
    let abort = AbortOnUnwind;
    let own_panic = outcome.as_ref().err().and_then(|panic| model::backend()?.hold_panic(&**panic));
    // The list grows while a thread that is still running spawns more.
    (0..).map_while(nth).for_each(|it: Arc<Completion>| it.wait_for_return(site));
    std::mem::forget(abort);

    let unjoined = || (0..).map_while(nth).filter(|it| !it.is_joined.load(Relaxed));
    if unjoined().next().is_some() {
        model::incidental_scheduler().inspect(|scheduler| scheduler.may_consume_park_token(site));
    }
    let unseen = Vec::from_iter(unjoined().filter_map(|it| it.panic.get().copied()));
    let panics = Vec::from_iter(unseen.iter().flatten().copied().chain(own_panic));
    if !panics.is_empty() {
        model::backend().inspect(|backend| backend.claim_panics(&panics));
    }
    let result = outcome.unwrap_or_else(|panic| panic::resume_unwind(panic));
    assert!(unseen.is_empty(), "a scoped thread panicked");
    result
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopedJoinHandle").finish_non_exhaustive()
    }
}

impl<'scope> Scope<'scope, '_> {
    /// See [`std::thread::Scope::spawn`].
    #[track_caller]
    pub fn spawn<F: FnOnce() -> T + Send + 'scope, T: Send + 'scope>(
        &'scope self,
        body: F,
    ) -> ScopedJoinHandle<'scope, T> {
        Builder::new().spawn_scoped(self, body).expect("failed to spawn thread")
    }
}

impl Builder {
    /// See [`std::thread::Builder::spawn_scoped`].
    #[track_caller]
    pub fn spawn_scoped<'scope, F: FnOnce() -> T + Send + 'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        body: F,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        // SAFETY: the next line puts the thread on the scope's list, and `scope` neither returns
        // nor unwinds until every thread on the list has returned. It cannot finish between the two
        // lines, because only its own closure and the threads that it waits for can get here.
        let handle = unsafe { self.spawn_borrowing(body) }?;
        scope
            .completions
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(handle.completion.clone());
        Ok(ScopedJoinHandle(handle, PhantomData))
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    /// See [`std::thread::ScopedJoinHandle::thread`].
    pub fn thread(&self) -> &Thread {
        self.0.thread()
    }

    /// See [`std::thread::ScopedJoinHandle::is_finished`].
    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// See [`std::thread::ScopedJoinHandle::join`].
    #[track_caller]
    pub fn join(self) -> Result<T> {
        self.0.join()
    }
}
