//! `Mutex`, `RwLock` and `SpinLock`, with parking_lot's signatures.
//!
//! Each is a real lock from `raw`, with the data beside it and not inside. That lets a seeded bug
//! skip the real lock and still reach the data. Each guard holds an `Acquisition`, which under
//! `model` tells the backend when the lock is taken, when the data is used and when the lock is
//! released.
#![allow(unsafe_code)]

mod mapped;
#[cfg(feature = "parking_lot")]
mod timed;
#[cfg(not(feature = "model"))]
mod unchecked;

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::{Label, raw};
#[cfg(feature = "model")]
use crate::model::{Acquisition, Hold, LockObject};
pub use mapped::{MappedMutexGuard, MappedRwLockReadGuard, MappedRwLockWriteGuard};
#[cfg(not(feature = "model"))]
use unchecked::{Acquisition, Hold, LockObject};
#[cfg(feature = "parking_lot")]
pub use upgradable::RwLockUpgradableReadGuard;

macro_rules! lock {
    ($(#[$doc:meta])* $name:ident, $raw:ty, $new_raw:expr, $kind:literal, $($bounds:tt)+) => {
        $(#[$doc])*
        pub struct $name<T: ?Sized> {
            raw: $raw,
            object: LockObject,
            data: UnsafeCell<T>,
        }

        // SAFETY: a shared lock reaches its data only through a guard. An exclusive guard gives one
        // thread at a time `&mut T`, which needs `T: Send`. `RwLock` also gives several threads
        // `&T` at once, so it asks for `T: Sync` as well.
        unsafe impl<T: ?Sized + $($bounds)+> Sync for $name<T> {}

        impl<T> $name<T> {
            /// A free lock around `value`.
            #[cfg_attr(feature = "model", track_caller)]
            pub const fn new(value: T) -> Self {
                let object = LockObject::unlabelled($kind);
                Self { raw: $new_raw, object, data: UnsafeCell::new(value) }
            }

            /// Gives the lock a name for counterexamples and, if the label is ranked, a place in
            /// the locking order.
            pub const fn labelled(mut self, label: Label) -> Self {
                self.object = LockObject::new(label);
                self
            }

            /// Consumes the lock and returns its data.
            #[cfg_attr(feature = "model", track_caller)]
            pub fn into_inner(self) -> T {
                self.object().bypass();
                self.data.into_inner()
            }
        }

        impl<T: ?Sized> $name<T> {
            /// Borrows the data. No locking is needed, since the lock is borrowed exclusively.
            #[cfg_attr(feature = "model", track_caller)]
            pub fn get_mut(&mut self) -> &mut T {
                self.object().bypass();
                self.data.get_mut()
            }

            #[inline]
            fn object(&self) -> &LockObject {
                self.object.belongs_to(self);
                self.object.holds::<T>();
                &self.object
            }
        }

        impl<T: Default> Default for $name<T> {
            #[cfg_attr(feature = "model", track_caller)]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $name<T> {
            #[cfg_attr(feature = "model", track_caller)]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        /// Leaves out the data, since taking the lock to read it would add a step to the execution.
        impl<T: ?Sized> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

macro_rules! guard {
    ($name:ident, $lock:ident, $raw:ty) => {
        #[doc = concat!("A hold on a [`", stringify!($lock), "`], and the way to its data.")]
        #[must_use = "the lock is released when the guard is dropped"]
        pub struct $name<'a, T: ?Sized> {
            acquisition: Acquisition<'a, $raw>,
            lock: &'a $lock<T>,
            /// Removes the automatic `Send` and `Sync`. A `Mutex<T>` is `Sync` when `T` is only
            /// `Send`, but its guard must not be.
            not_sync: PhantomData<&'a UnsafeCell<T>>,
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
                // SAFETY: the guard holds the real lock, so no other guard can write. Under `model`
                // a lock may be skipped, or lost in a wait. There `reads` returns only if this
                // guard has not lost it, and no other guard has given out a mutable reference.
                unsafe { &*self.lock.data.get() }
            }
        }
    };
    (mut $name:ident, $lock:ident, $raw:ty) => {
        guard!($name, $lock, $raw);

        impl<T: ?Sized> DerefMut for $name<'_, T> {
            #[inline]
            #[cfg_attr(feature = "model", track_caller)]
            fn deref_mut(&mut self) -> &mut T {
                self.acquisition.writes();
                // SAFETY: as for `deref`. This guard's hold is exclusive and the guard is borrowed
                // mutably, so no other reference to the data exists.
                unsafe { &mut *self.lock.data.get() }
            }
        }
    };
}

// This module uses `guard!`, so it must be declared after the macro.
#[cfg(feature = "parking_lot")]
mod upgradable;

lock!(
    /// A lock that puts its waiters to sleep.
    Mutex, raw::Mutex<()>, raw::Mutex::new(()), "mutex", Send
);
lock!(
    /// A lock for many readers or one writer.
    RwLock, raw::RwLock<()>, raw::RwLock::new(()), "rwlock", Send + Sync
);
lock!(
    /// A lock whose waiters spin. It is for sections of a few atomic operations, which take no
    /// other lock and do no I/O.
    SpinLock, raw::RawSpinLock, raw::RawSpinLock::new(), "spinlock", Send
);

guard!(mut MutexGuard, Mutex, raw::MutexGuard<'a, ()>);
guard!(mut SpinLockGuard, SpinLock, raw::RawSpinGuard<'a>);
guard!(mut RwLockWriteGuard, RwLock, raw::RwLockWriteGuard<'a, ()>);
guard!(RwLockReadGuard, RwLock, raw::RwLockReadGuard<'a, ()>);

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let label = self.object.label();
        let lock = || raw::spin_then_wait(|| self.raw.try_lock(), || self.raw.lock());
        let acquisition = Acquisition::wait(self.object(), label, Hold::Exclusive, lock);
        MutexGuard { acquisition, lock: self, not_sync: PhantomData }
    }

    /// Takes the lock without waiting. Returns `None` if it is held.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let label = self.object.label();
        let acquisition =
            Acquisition::attempt(self.object(), label, Hold::Exclusive, || self.raw.try_lock())?;
        Some(MutexGuard { acquisition, lock: self, not_sync: PhantomData })
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// Returns the real guard, for a real condition variable to wait with. It is always there: only
    /// a scheduler weakens a lock, and under a scheduler no real wait happens.
    pub(super) fn raw(&mut self) -> &mut raw::MutexGuard<'a, ()> {
        #[cfg(feature = "model")]
        self.acquisition.end_borrow();
        self.acquisition.real().expect("the real lock is held")
    }

    /// Releases the lock while `work` runs, for a condition variable's wait under a scheduler.
    #[cfg(feature = "model")]
    pub(super) fn unlocked<R>(
        &mut self,
        scheduler: &dyn crate::model::Scheduler,
        work: impl FnOnce() -> R,
    ) -> R {
        let raw = &self.lock.raw;
        self.acquisition.unlocked(scheduler, work, || raw.lock())
    }
}

#[cfg(feature = "model")]
impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Makes the hold a shared one, with no other writer in between.
    #[track_caller]
    pub(super) fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        let acquisition = guard.acquisition.downgraded(raw::RwLockWriteGuard::downgrade);
        RwLockReadGuard { acquisition, lock: guard.lock, not_sync: PhantomData }
    }
}

impl<T: ?Sized> SpinLock<T> {
    /// Spins until the lock is free.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn lock(&self) -> SpinLockGuard<'_, T> {
        let label = self.object.label();
        let acquisition =
            Acquisition::wait(self.object(), label, Hold::Spinning, || self.raw.lock());
        SpinLockGuard { acquisition, lock: self, not_sync: PhantomData }
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits for a shared hold. The caller must not already hold the lock in any mode.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        self.read_as(self.object.label())
    }

    /// Waits for an exclusive hold.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        self.write_as(self.object.label())
    }

    /// Takes a shared hold without waiting. Returns `None` if [`read`](Self::read) would wait.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.try_read_as(self.object.label())
    }

    /// Takes the lock without waiting. Returns `None` if it is held.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        self.try_write_as(self.object.label())
    }
}

/// These methods take a label for one acquisition, in place of the lock's own. They are for a lock
/// whose role changes, such as a frame's latch, which guards different pages over time.
#[doc(hidden)]
impl<T: ?Sized> RwLock<T> {
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn read_as(&self, role: Label) -> RwLockReadGuard<'_, T> {
        let read = || raw::spin_then_wait(|| self.raw.try_read(), || self.raw.read());
        let acquisition = Acquisition::wait(self.object(), role, Hold::Shared, read);
        RwLockReadGuard { acquisition, lock: self, not_sync: PhantomData }
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn write_as(&self, role: Label) -> RwLockWriteGuard<'_, T> {
        let write = || raw::spin_then_wait(|| self.raw.try_write(), || self.raw.write());
        let acquisition = Acquisition::wait(self.object(), role, Hold::Exclusive, write);
        RwLockWriteGuard { acquisition, lock: self, not_sync: PhantomData }
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_read_as(&self, role: Label) -> Option<RwLockReadGuard<'_, T>> {
        let acquisition =
            Acquisition::attempt(self.object(), role, Hold::Shared, || self.raw.try_read())?;
        Some(RwLockReadGuard { acquisition, lock: self, not_sync: PhantomData })
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_write_as(&self, role: Label) -> Option<RwLockWriteGuard<'_, T>> {
        let acquisition =
            Acquisition::attempt(self.object(), role, Hold::Exclusive, || self.raw.try_write())?;
        Some(RwLockWriteGuard { acquisition, lock: self, not_sync: PhantomData })
    }
}
