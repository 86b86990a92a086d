//! The keys that [`thread_local!`](crate::thread_local!) declares, and each thread's values for them.

use std::any::Any;
use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use latchwork_facade::model::scheduled_actor;

use crate::execution;

struct Local {
    /// `None` after the last thread has ended.
    thread: Option<usize>,
    key: usize,
    /// `None` once its destructor has begun.
    value: Option<Rc<dyn Any>>,
}

std::thread_local! {
    static LOCALS: RefCell<Vec<Local>> = const { RefCell::new(Vec::new()) };
}

/// Each thread has its own value for a key, which is dropped as that thread ends.
pub struct LocalKey<T> {
    make: fn() -> T,
}

/// A thread's value for a [`LocalKey`] has been dropped, or is being dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccessError;

impl fmt::Display for AccessError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("already destroyed")
    }
}

impl std::error::Error for AccessError {}

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn new(make: fn() -> T) -> Self {
        Self { make }
    }

    /// See [`std::thread::LocalKey::with`].
    #[track_caller]
    pub fn with<F: FnOnce(&T) -> R, R>(&'static self, work: F) -> R {
        self.try_with(work).expect("cannot access a thread-local during or after its destruction")
    }

    /// See [`std::thread::LocalKey::try_with`].
    #[track_caller]
    pub fn try_with<F: FnOnce(&T) -> R, R>(&'static self, work: F) -> Result<R, AccessError> {
        execution::require();
        let (thread, key) = (scheduled_actor(), std::ptr::from_ref(self).addr());
        let is_wanted = |it: &&Local| (it.thread, it.key) == (thread, key);
        let known = LOCALS.with_borrow(|all| all.iter().find(is_wanted).map(|it| it.value.clone()));
        let value = known.unwrap_or_else(|| {
            let value: Option<Rc<dyn Any>> = Some(Rc::new((self.make)()));
            LOCALS.with_borrow_mut(|all| all.push(Local { thread, key, value: value.clone() }));
            value
        });
        Ok(work(value.ok_or(AccessError)?.downcast_ref().expect("a key has one type")))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// Drops the running thread's values, newest first.
pub(crate) fn drop_locals() {
    let thread = scheduled_actor();
    let take_one = |all: &mut Vec<Local>| {
        all.iter_mut().rev().filter(|it| it.thread == thread).find_map(|it| it.value.take())
    };
    while let Some(value) = LOCALS.with_borrow_mut(take_one) {
        drop(value);
    }
}

/// Ends an execution. The destructors of its statics may have made values of their own.
pub(crate) fn drop_all_locals() {
    drop_locals();
    drop(LOCALS.take());
}

/// As [`std::thread_local!`], for the threads of a model.
#[macro_export]
macro_rules! thread_local {
    ($($(#[$meta:meta])* $vis:vis static $name:ident: $type:ty = $value:expr);* $(;)?) => {$(
        $(#[$meta])*
        $vis static $name: $crate::thread::LocalKey<$type> = $crate::thread::LocalKey::new(|| $value);
    )*};
}
