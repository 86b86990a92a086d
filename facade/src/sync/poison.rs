//! The locks with std's signatures, for code that calls `lock().unwrap()`.
//!
//! Without `model` they are std's. With it they never poison, since a panic fails a scenario
//! anyway.

pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

pub use chosen::*;

#[cfg(not(feature = "model"))]
mod chosen {
    pub use std::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard, WaitTimeoutResult};

    /// See [`std::sync::Condvar`].
    pub type Condvar = std::sync::Condvar;
    /// See [`std::sync::Mutex`].
    pub type Mutex<T> = std::sync::Mutex<T>;
    /// See [`std::sync::RwLock`].
    pub type RwLock<T> = std::sync::RwLock<T>;
}

#[cfg(feature = "model")]
mod chosen {
    use std::time::Duration;

    use super::{LockResult, TryLockError, TryLockResult};
    use crate::sync;
    pub use crate::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard, WaitTimeoutResult};

    macro_rules! lock {
        ($name:ident, $($take:ident $try_take:ident $guard:ident),+) => {
            #[doc = concat!("See [`std::sync::", stringify!($name), "`].")]
            #[derive(Debug)]
            pub struct $name<T: ?Sized>(sync::$name<T>);

            impl<T> $name<T> {
                /// A free lock around `value`.
                #[track_caller]
                pub const fn new(value: T) -> Self {
                    Self(sync::$name::new(value))
                }

                /// Consumes the lock and returns its data.
                pub fn into_inner(self) -> LockResult<T> {
                    Ok(self.0.into_inner())
                }
            }

            impl<T: ?Sized> $name<T> {
                /// Borrows the data. No locking is needed, since the lock is borrowed exclusively.
                pub fn get_mut(&mut self) -> LockResult<&mut T> {
                    Ok(self.0.get_mut())
                }

                $(
                    /// Waits for the lock.
                    #[track_caller]
                    pub fn $take(&self) -> LockResult<$guard<'_, T>> {
                        Ok(self.0.$take())
                    }

                    /// Takes the lock, or fails if that would mean waiting.
                    #[track_caller]
                    pub fn $try_take(&self) -> TryLockResult<$guard<'_, T>> {
                        self.0.$try_take().ok_or(TryLockError::WouldBlock)
                    }
                )+
            }

            impl<T: Default> Default for $name<T> {
                #[track_caller]
                fn default() -> Self {
                    Self::new(T::default())
                }
            }
        };
    }

    lock!(Mutex, lock try_lock MutexGuard);
    lock!(RwLock, read try_read RwLockReadGuard, write try_write RwLockWriteGuard);

    /// See [`std::sync::Condvar`].
    #[derive(Debug)]
    pub struct Condvar(sync::Condvar);

    impl Default for Condvar {
        #[track_caller]
        fn default() -> Self {
            Self::new()
        }
    }

    impl Condvar {
        /// See [`std::sync::Condvar::new`].
        #[track_caller]
        pub const fn new() -> Self {
            Self(sync::Condvar::new())
        }

        /// See [`std::sync::Condvar::wait`].
        #[track_caller]
        pub fn wait<'a, T>(&self, mut guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
            self.0.wait(&mut guard);
            Ok(guard)
        }

        /// See [`std::sync::Condvar::wait_while`].
        #[track_caller]
        pub fn wait_while<'a, T>(
            &self,
            mut guard: MutexGuard<'a, T>,
            condition: impl FnMut(&mut T) -> bool,
        ) -> LockResult<MutexGuard<'a, T>> {
            self.0.wait_while(&mut guard, condition);
            Ok(guard)
        }

        /// See [`std::sync::Condvar::wait_timeout`].
        #[track_caller]
        pub fn wait_timeout<'a, T>(
            &self,
            mut guard: MutexGuard<'a, T>,
            limit: Duration,
        ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
            let result = self.0.wait_for(&mut guard, limit);
            Ok((guard, result))
        }

        /// See [`std::sync::Condvar::wait_timeout_while`].
        #[track_caller]
        pub fn wait_timeout_while<'a, T>(
            &self,
            mut guard: MutexGuard<'a, T>,
            limit: Duration,
            condition: impl FnMut(&mut T) -> bool,
        ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
            let result = self.0.wait_while_for(&mut guard, condition, limit);
            Ok((guard, result))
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
}
