//! The scoped threads of builds with `model`, which may borrow from the code that spawns them.
#![allow(unsafe_code)]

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
#[derive(Debug)]
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<T>, PhantomData<&'scope ()>);

#[track_caller]
pub(super) fn scope<'env, T>(work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let scope = Scope { completions: Mutex::default(), lifetimes: PhantomData };
    let site = Location::caller();
    let nth = |n| scope.completions.lock().unwrap_or_else(PoisonError::into_inner).get(n).cloned();
    // The list grows while a thread that is still running spawns more.
    let wait_for_all =
        || (0..).map_while(nth).for_each(|it: Arc<Completion>| it.wait_for_return(site));
    let whole = || (work(&scope), wait_for_all()).0;
    let result = panic::catch_unwind(AssertUnwindSafe(whole)).unwrap_or_else(|panic| {
        // If a second panic left this function, it would free what the running threads borrow.
        let abort = AbortOnUnwind;
        // Under a scheduler, fail the execution here. If the panic unwound and was caught, the
        // actors could go on with borrows from frames that are gone.
        if let Some(scheduler) = model::incidental_scheduler() {
            scheduler.panicked(&*panic);
        }
        wait_for_all();
        std::mem::forget(abort);
        panic::resume_unwind(panic)
    });
    let completions = scope.completions.lock().unwrap_or_else(PoisonError::into_inner);
    assert!(
        !completions.iter().any(|it| it.has_unseen_panic.load(Relaxed)),
        "a scoped thread panicked"
    );
    result
}

impl<'scope> Scope<'scope, '_> {
    /// See [`std::thread::Scope::spawn`].
    #[track_caller]
    pub fn spawn<T: Send + 'scope>(
        &'scope self,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        Builder::new().spawn_scoped(self, body).expect("failed to spawn thread")
    }
}

impl Builder {
    /// See [`std::thread::Builder::spawn_scoped`].
    #[track_caller]
    pub fn spawn_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        body: impl FnOnce() -> T + Send + 'scope,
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
