//! The poisoning locks of builds with `model`. Each is one of the facade's locks and a flag.
#![allow(clippy::result_large_err, reason = "the signatures are std's")]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use super::flag::{Flag, PoisonOnPanic};
use super::{LockResult, TryLockError, TryLockResult};
use crate::sync;
pub use crate::sync::WaitTimeoutResult;
use crate::time::countdown;

macro_rules! lock {
    ($name:ident, $try_read:ident, $if_locked:expr, $($take:ident $try_take:ident $guard:ident),+) => {
        #[doc = concat!("See [`std::sync::", stringify!($name), "`].")]
        pub struct $name<T: ?Sized> {
            flag: Flag,
            lock: sync::$name<T>,
        }

        impl<T> $name<T> {
            /// A free lock around `value`.
            #[track_caller]
            pub const fn new(value: T) -> Self {
                Self { flag: Flag::new(), lock: sync::$name::new(value) }
            }

            /// Consumes the lock and returns its data.
            #[track_caller]
            pub fn into_inner(self) -> LockResult<T> {
                self.flag.check(self.lock.into_inner())
            }
        }

        impl<T: ?Sized> $name<T> {
            /// Borrows the data. No locking is needed, since the lock is borrowed exclusively.
            #[track_caller]
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.flag.check(self.lock.get_mut())
            }

            /// Whether a thread has panicked while it held the lock exclusively.
            #[track_caller]
            pub fn is_poisoned(&self) -> bool {
                self.flag.load()
            }

            /// Marks the lock as no longer poisoned.
            #[track_caller]
            pub fn clear_poison(&self) {
                self.flag.store(false, Location::caller());
            }

            $(
                /// Waits for the lock.
                #[track_caller]
                pub fn $take(&self) -> LockResult<$guard<'_, T>> {
                    self.flag.check($guard::new(self.lock.$take(), &self.flag))
                }

                /// Takes the lock, or fails if that would mean waiting.
                #[track_caller]
                pub fn $try_take(&self) -> TryLockResult<$guard<'_, T>> {
                    let held = self.lock.$try_take().ok_or(TryLockError::WouldBlock)?;
                    Ok(self.flag.check($guard::new(held, &self.flag))?)
                }
            )+
        }

        impl<T: Default> Default for $name<T> {
            #[track_caller]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $name<T> {
            #[track_caller]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut fields = f.debug_struct(stringify!($name));
                match self.lock.$try_read() {
                    Some(held) => fields.field("data", &&*held),
                    None => fields.field("data", &$if_locked),
                };
                fields.field("poisoned", &self.is_poisoned()).finish_non_exhaustive()
            }
        }

        impl<T: ?Sized> UnwindSafe for $name<T> {}
        impl<T: ?Sized> RefUnwindSafe for $name<T> {}
    };
}

macro_rules! guard {
    ($name:ident) => {
        impl<T: ?Sized> Deref for $name<'_, T> {
            type Target = T;

            #[track_caller]
            fn deref(&self) -> &T {
                &self.held
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized + fmt::Display> fmt::Display for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized> UnwindSafe for $name<'_, T> {}
        impl<T: ?Sized> RefUnwindSafe for $name<'_, T> {}
    };
    (mut $name:ident) => {
        #[doc = concat!("See [`std::sync::", stringify!($name), "`].")]
        #[must_use = "the lock is released when the guard is dropped"]
        pub struct $name<'a, T: ?Sized> {
            /// Declared first, so that it poisons the lock before the lock is released.
            poison: PoisonOnPanic<'a>,
            held: sync::$name<'a, T>,
        }

        impl<'a, T: ?Sized> $name<'a, T> {
            fn new(held: sync::$name<'a, T>, flag: &'a Flag) -> Self {
                Self { poison: PoisonOnPanic::new(flag), held }
            }
        }

        impl<T: ?Sized> DerefMut for $name<'_, T> {
            #[track_caller]
            fn deref_mut(&mut self) -> &mut T {
                &mut self.held
            }
        }

        guard!($name);
    };
}

lock!(Mutex, try_lock, "<locked>", lock try_lock MutexGuard);
lock!(
    RwLock, try_read, format_args!("<locked>"),
    read try_read RwLockReadGuard, write try_write RwLockWriteGuard
);

guard!(mut MutexGuard);
guard!(mut RwLockWriteGuard);
guard!(RwLockReadGuard);

/// See [`std::sync::RwLockReadGuard`].
#[must_use = "the lock is released when the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    held: sync::RwLockReadGuard<'a, T>,
}

impl<'a, T: ?Sized> RwLockReadGuard<'a, T> {
    /// A reader that panics poisons nothing, so it does not keep the flag.
    fn new(held: sync::RwLockReadGuard<'a, T>, _: &Flag) -> Self {
        Self { held }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// See [`std::sync::RwLockWriteGuard::downgrade`].
    #[track_caller]
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        std::mem::forget(guard.poison);
        RwLockReadGuard { held: sync::RwLockWriteGuard::downgrade(guard.held) }
    }
}

/// See [`std::sync::Condvar`].
pub struct Condvar(sync::Condvar);

impl Condvar {
    /// See [`std::sync::Condvar::new`].
    #[track_caller]
    pub const fn new() -> Self {
        Self(sync::Condvar::new())
    }

    /// See [`std::sync::Condvar::wait`].
    #[track_caller]
    pub fn wait<'a, T>(&self, mut guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        self.0.wait(&mut guard.held);
        guard.poison.flag.check(guard)
    }

    /// See [`std::sync::Condvar::wait_while`].
    #[track_caller]
    pub fn wait_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut *guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// See [`std::sync::Condvar::wait_timeout`].
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let result = self.0.wait_for(&mut guard.held, limit);
        guard.poison.flag.check((guard, result))
    }

    /// See [`std::sync::Condvar::wait_timeout_while`].
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let time_left = countdown(limit);
        let mut result = WaitTimeoutResult(false);
        while condition(&mut *guard) {
            if result.timed_out() {
                return Ok((guard, result));
            }
            (guard, result) = self.wait_timeout(guard, time_left())?;
        }
        Ok((guard, WaitTimeoutResult(false)))
    }

    /// See [`std::sync::Condvar::wait_timeout_ms`].
    #[deprecated = "replaced by `wait_timeout`"]
    #[track_caller]
    pub fn wait_timeout_ms<'a, T>(
        &self,
        mut guard: MutexGuard<'a, T>,
        limit_ms: u32,
    ) -> LockResult<(MutexGuard<'a, T>, bool)> {
        let result = self.0.wait_for(&mut guard.held, Duration::from_millis(limit_ms.into()));
        guard.poison.flag.check((guard, !result.timed_out()))
    }

    /// See [`std::sync::Condvar::notify_one`].
    #[track_caller]
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// See [`std::sync::Condvar::notify_all`].
    #[track_caller]
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

impl Default for Condvar {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl UnwindSafe for Condvar {}
impl RefUnwindSafe for Condvar {}
