//! `Arc`, whose count the search sees.
#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::pin::Pin;

use latchwork_facade::sync as facade;

use crate::execution;

/// See [`std::sync::Arc`]. The test fails if one is never freed.
pub struct Arc<T: ?Sized>(facade::Arc<T>);

impl<T> Arc<T> {
    /// See [`std::sync::Arc::new`].
    #[track_caller]
    pub fn new(value: T) -> Self {
        execution::require();
        Self(facade::Arc::new(value))
    }

    /// See [`std::sync::Arc::pin`].
    #[track_caller]
    pub fn pin(value: T) -> Pin<Self> {
        // SAFETY: the value stays on the heap until it is dropped. Moving it out takes an unpinned
        // `Arc`, and a `Pin<Arc<T>>` gives none.
        unsafe { Pin::new_unchecked(Self::new(value)) }
    }

    /// See [`std::sync::Arc::try_unwrap`].
    #[track_caller]
    pub fn try_unwrap(this: Self) -> Result<T, Self> {
        facade::Arc::try_unwrap(this.0).map_err(Self)
    }
}

impl<T: ?Sized> Arc<T> {
    /// Takes over one of std's, which must have no other reference. That is the way to an
    /// `Arc<dyn Trait>`, since stable Rust coerces only std's.
    #[track_caller]
    pub fn from_std(std: std::sync::Arc<T>) -> Self {
        execution::require();
        Self(facade::Arc::from_std(std).expect("Arc provided to `from_std` is not unique"))
    }

    /// See [`std::sync::Arc::strong_count`]. As under loom, it acquires the drops that it sees.
    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        facade::Arc::acquire_strong_count(&this.0)
    }

    /// See [`std::sync::Arc::get_mut`].
    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        facade::Arc::get_mut(&mut this.0)
    }

    /// See [`std::sync::Arc::ptr_eq`].
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        facade::Arc::ptr_eq(&this.0, &other.0)
    }

    /// See [`std::sync::Arc::as_ptr`].
    pub fn as_ptr(this: &Self) -> *const T {
        facade::Arc::as_ptr(&this.0)
    }

    /// See [`std::sync::Arc::into_raw`].
    pub fn into_raw(this: Self) -> *const T {
        facade::Arc::into_raw(this.0)
    }

    /// Undoes [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::from_raw`].
    pub unsafe fn from_raw(ptr: *const T) -> Self {
        // SAFETY: the caller meets the same conditions.
        Self(unsafe { facade::Arc::from_raw(ptr) })
    }

    /// Adds a reference, as cloning does.
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::increment_strong_count`].
    #[track_caller]
    pub unsafe fn increment_strong_count(ptr: *const T) {
        // SAFETY: the caller meets the same conditions.
        unsafe { facade::Arc::increment_strong_count(ptr) }
    }

    /// Drops a reference.
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::decrement_strong_count`].
    pub unsafe fn decrement_strong_count(ptr: *const T) {
        // SAFETY: the caller meets the same conditions.
        unsafe { facade::Arc::decrement_strong_count(ptr) }
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> AsRef<T> for Arc<T> {
    fn as_ref(&self) -> &T {
        self
    }
}

impl<T: ?Sized> Borrow<T> for Arc<T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: Default> Default for Arc<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Arc<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Arc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
