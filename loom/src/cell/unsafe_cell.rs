//! `UnsafeCell`, and the pointers that keep an access to it open.
#![allow(unsafe_code)]

use std::fmt;

use latchwork_facade::model::Watched;

use super::access::Access;
use crate::execution;

/// A [`std::cell::UnsafeCell`] whose accesses say whether they read or write.
pub struct UnsafeCell<T: ?Sized> {
    watched: Watched,
    data: std::cell::UnsafeCell<T>,
}

/// A pointer from [`UnsafeCell::get`]. The cell is being read until this is dropped.
#[derive(Debug)]
pub struct ConstPtr<T: ?Sized> {
    _access: Access,
    pointer: *const T,
}

/// A pointer from [`UnsafeCell::get_mut`]. The cell is being written until this is dropped.
#[derive(Debug)]
pub struct MutPtr<T: ?Sized> {
    _access: Access,
    pointer: *mut T,
}

impl<T> UnsafeCell<T> {
    /// A cell that holds `data`. Making it is a write.
    #[track_caller]
    pub fn new(data: T) -> Self {
        Self::of_kind("UnsafeCell", data)
    }

    /// Steps call it a `kind`.
    #[track_caller]
    pub(super) fn of_kind(kind: &'static str, data: T) -> Self {
        execution::require();
        Self { watched: Watched::new(kind), data: std::cell::UnsafeCell::new(data) }
    }

    /// Consumes the cell, and returns its value.
    pub fn into_inner(self) -> T {
        self.data.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Calls `read` with a pointer to the value. No write may overlap the call.
    #[track_caller]
    pub fn with<F: FnOnce(*const T) -> R, R>(&self, read: F) -> R {
        self.get().with(read)
    }

    /// Calls `write` with a pointer to the value. No other access may overlap the call.
    #[track_caller]
    pub fn with_mut<F: FnOnce(*mut T) -> R, R>(&self, write: F) -> R {
        self.get_mut().with(write)
    }

    /// Begins a read, which lasts until the result is dropped.
    #[track_caller]
    pub fn get(&self) -> ConstPtr<T> {
        ConstPtr { _access: Access::begin(&self.watched, false), pointer: self.data.get() }
    }

    /// Begins a write, which lasts until the result is dropped.
    #[track_caller]
    pub fn get_mut(&self) -> MutPtr<T> {
        MutPtr { _access: Access::begin(&self.watched, true), pointer: self.data.get() }
    }
}

impl<T: ?Sized> fmt::Debug for UnsafeCell<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.data.fmt(f)
    }
}

impl<T: Default> Default for UnsafeCell<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for UnsafeCell<T> {
    #[track_caller]
    fn from(data: T) -> Self {
        Self::new(data)
    }
}

impl<T: ?Sized> ConstPtr<T> {
    /// Borrows the value.
    ///
    /// # Safety
    ///
    /// The cell must not have been moved or dropped.
    pub unsafe fn deref(&self) -> &T {
        // SAFETY: the caller promises that the value is there, and no write can begin while `self` lasts.
        unsafe { &*self.pointer }
    }

    /// Calls `read` with the raw pointer. Its uses after `self` is dropped are not checked.
    pub fn with<F: FnOnce(*const T) -> R, R>(&self, read: F) -> R {
        read(self.pointer)
    }
}

impl<T: ?Sized> MutPtr<T> {
    /// Borrows the value mutably.
    ///
    /// # Safety
    ///
    /// The cell must not have been moved or dropped, and no other reference from `self` may be in use.
    #[expect(clippy::mut_from_ref, reason = "it is loom's signature")]
    pub unsafe fn deref(&self) -> &mut T {
        // SAFETY: the caller promises that the value is there and is not borrowed through `self`, and no
        // other access can begin while `self` lasts.
        unsafe { &mut *self.pointer }
    }

    /// Calls `write` with the raw pointer. Its uses after `self` is dropped are not checked.
    pub fn with<F: FnOnce(*mut T) -> R, R>(&self, write: F) -> R {
        write(self.pointer)
    }
}
