//! Guards that hold a whole lock but give access to only a part of its data.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::{Acquisition, MutexGuard, RwLockReadGuard, RwLockWriteGuard, raw};

/// Defines `map` and `try_map` on `$from`.
macro_rules! mappable {
    ($from:ident, $to:ident $(, $mut:tt)?) => {
        impl<'a, T: ?Sized + 'a> $from<'a, T> {
            /// Keeps the hold, and narrows the guard to a part of the data.
            #[cfg_attr(feature = "model", track_caller)]
            pub fn map<U: ?Sized>(
                $($mut)? guard: Self,
                part: impl FnOnce(&$($mut)? T) -> &$($mut)? U,
            ) -> $to<'a, U> {
                let data = NonNull::from(part(&$($mut)? *guard));
                $to { acquisition: guard.acquisition, data, borrow: PhantomData }
            }

            /// As [`map`](Self::map), but returns the original guard if `part` returns `None`.
            #[cfg_attr(feature = "model", track_caller)]
            pub fn try_map<U: ?Sized>(
                $($mut)? guard: Self,
                part: impl FnOnce(&$($mut)? T) -> Option<&$($mut)? U>,
            ) -> Result<$to<'a, U>, Self> {
                match part(&$($mut)? *guard).map(NonNull::from) {
                    Some(data) => {
                        Ok($to { acquisition: guard.acquisition, data, borrow: PhantomData })
                    }
                    None => Err(guard),
                }
            }
        }
    };
}

macro_rules! mapped_guard {
    ($name:ident, $whole:ident $(, $mut:tt)?) => {
        #[doc = concat!("A part of what a [`", stringify!($whole), "`] guards.")]
        #[must_use = "the lock is released when the guard is dropped"]
        pub struct $name<'a, T: ?Sized> {
            acquisition: Acquisition<'a, raw::$whole<'a, ()>>,
            data: NonNull<T>,
            borrow: PhantomData<&'a $($mut)? T>,
        }

        // SAFETY: a reference to a guard gives only `&T`, and cannot release the lock.
        unsafe impl<T: ?Sized + Sync> Sync for $name<'_, T> {}

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $name<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }

        impl<T: ?Sized> Deref for $name<'_, T> {
            type Target = T;

            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            fn deref(&self) -> &T {
                self.acquisition.reads();
                // SAFETY: the pointer was a reference that is valid for as long as the lock's data
                // is borrowed, and this guard has taken over the hold under which it was made.
                unsafe { self.data.as_ref() }
            }
        }

        $(impl<T: ?Sized> DerefMut for $name<'_, T> {
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            fn deref_mut(&$mut self) -> &mut T {
                self.acquisition.writes();
                // SAFETY: as for `deref`. The pointer was a mutable reference, the hold is
                // exclusive, and the guard is borrowed mutably.
                unsafe { self.data.as_mut() }
            }
        })?

        mappable!($whole, $name $(, $mut)?);
        mappable!($name, $name $(, $mut)?);
    };
}

mapped_guard!(MappedMutexGuard, MutexGuard, mut);
mapped_guard!(MappedRwLockWriteGuard, RwLockWriteGuard, mut);
mapped_guard!(MappedRwLockReadGuard, RwLockReadGuard);
