//! Threads that borrow from their spawner.
#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use super::spawned::Ending;
use super::{Builder, JoinHandle, Result, Thread};
use crate::model::Site;

/// See [`std::thread::Scope`], whose variance this has.
pub struct Scope<'scope, 'env: 'scope> {
    endings: Mutex<Vec<Arc<Ending>>>,
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// See [`std::thread::ScopedJoinHandle`].
#[derive(Debug)]
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<T>, PhantomData<&'scope ()>);

/// Waits for the threads even if the scope's work panics.
struct Joiner<'a>(&'a Mutex<Vec<Arc<Ending>>>, Site);

impl Drop for Joiner<'_> {
    fn drop(&mut self) {
        let nth = |n: usize| self.0.lock().unwrap_or_else(PoisonError::into_inner).get(n).cloned();
        // The list grows while a thread that is still running spawns more.
        for ending in (0..).map_while(nth) {
            // Once an actor has panicked, no other runs again.
            if !(ending.is_actor && std::thread::panicking()) {
                ending.wait(self.1);
            }
        }
    }
}

#[track_caller]
pub(super) fn scope<'env, T>(work: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let scope = Scope { endings: Mutex::default(), lifetimes: PhantomData };
    let joiner = Joiner(&scope.endings, Location::caller());
    let result = work(&scope);
    drop(joiner);
    let endings = scope.endings.lock().unwrap_or_else(PoisonError::into_inner);
    assert!(
        !endings.iter().any(|it| it.has_unseen_panic.load(Relaxed)),
        "a scoped thread panicked"
    );
    result
}

impl<'scope> Scope<'scope, '_> {
    #[track_caller]
    pub fn spawn<T: Send + 'scope>(
        &'scope self,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        Builder::new().spawn_scoped(self, body).expect("failed to spawn thread")
    }
}

impl Builder {
    #[track_caller]
    pub fn spawn_scoped<'scope, T: Send + 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        body: impl FnOnce() -> T + Send + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        // SAFETY: the scope waits for every ending on its list, before `'scope` is over.
        let handle = unsafe { self.spawn_borrowing(body) }?;
        scope.endings.lock().unwrap_or_else(PoisonError::into_inner).push(handle.ending.clone());
        Ok(ScopedJoinHandle(handle, PhantomData))
    }
}

impl<T> ScopedJoinHandle<'_, T> {
    pub fn thread(&self) -> &Thread {
        self.0.thread()
    }

    #[track_caller]
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    #[track_caller]
    pub fn join(self) -> Result<T> {
        self.0.join()
    }
}
