//! `Mutex` and `RwLock`. They poison as std's do.

use std::fmt;

use latchwork_facade::sync::poison;

use super::{LockResult, MutexGuard, RwLockReadGuard, RwLockWriteGuard, TryLockResult};
use crate::execution;

macro_rules! lock {
    ($name:ident, $($take:ident $try_take:ident $guard:ident),+) => {
        #[doc = concat!("See [`std::sync::", stringify!($name), "`].")]
        pub struct $name<T: ?Sized>(poison::$name<T>);

        impl<T> $name<T> {
            /// A free lock around `data`.
            #[track_caller]
            pub fn new(data: T) -> Self {
                execution::require();
                Self(poison::$name::new(data))
            }

            /// Consumes the lock, and returns its data.
            #[track_caller]
            pub fn into_inner(self) -> LockResult<T> {
                self.0.into_inner()
            }
        }

        impl<T: ?Sized> $name<T> {
            /// Borrows the data, with no need to lock it.
            #[track_caller]
            pub fn get_mut(&mut self) -> LockResult<&mut T> {
                self.0.get_mut()
            }

            $(
                /// Waits for the lock.
                #[track_caller]
                pub fn $take(&self) -> LockResult<$guard<'_, T>> {
                    execution::require();
                    self.0.$take()
                }

                /// Takes the lock, or fails if that would mean waiting.
                #[track_caller]
                pub fn $try_take(&self) -> TryLockResult<$guard<'_, T>> {
                    execution::require();
                    self.0.$try_take()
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
            fn from(data: T) -> Self {
                Self::new(data)
            }
        }

        /// Leaves out the data, since taking the lock to read it would change the search.
        impl<T: ?Sized> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

lock!(Mutex, lock try_lock MutexGuard);
lock!(RwLock, read try_read RwLockReadGuard, write try_write RwLockWriteGuard);
