//! `Cell`, whose value is moved or copied in and out.
#![allow(unsafe_code)]

use std::cmp::Ordering;

use super::UnsafeCell;

/// A [`std::cell::Cell`] whose accesses are checked for data races.
#[derive(Debug)]
pub struct Cell<T>(UnsafeCell<T>);

impl<T> Cell<T> {
    /// A cell that holds `value`.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::of_kind("Cell", value))
    }

    /// Returns a copy of the value.
    #[track_caller]
    pub fn get(&self) -> T
    where
        T: Copy,
    {
        // SAFETY: the cell lends out no reference, and no other thread runs during this access.
        self.0.with(|value| unsafe { value.read() })
    }

    /// Puts `value` in, and returns the one that was there.
    #[track_caller]
    pub fn replace(&self, value: T) -> T {
        // SAFETY: as for `get`.
        self.0.with_mut(|place| unsafe { place.replace(value) })
    }

    /// Puts `value` in, and drops the one that was there.
    #[track_caller]
    pub fn set(&self, value: T) {
        self.replace(value);
    }

    /// Returns the value, and leaves the default in its place.
    #[track_caller]
    pub fn take(&self) -> T
    where
        T: Default,
    {
        self.replace(T::default())
    }

    /// Exchanges the values of two cells.
    #[track_caller]
    pub fn swap(&self, other: &Self) {
        if !std::ptr::eq(self, other) {
            let (own, other) = (self.0.get_mut(), other.0.get_mut());
            // SAFETY: as for `get`. The cells are borrowed, and are not the same one.
            unsafe { std::mem::swap(own.deref(), other.deref()) }
        }
    }

    /// Consumes the cell, and returns its value.
    pub fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

impl<T: Default> Default for Cell<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Cell<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Copy> Clone for Cell<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::new(self.get())
    }
}

impl<T: Copy + PartialEq> PartialEq for Cell<T> {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Copy + Eq> Eq for Cell<T> {}

impl<T: Copy + PartialOrd> PartialOrd for Cell<T> {
    #[track_caller]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.get().partial_cmp(&other.get())
    }
}

impl<T: Copy + Ord> Ord for Cell<T> {
    #[track_caller]
    fn cmp(&self, other: &Self) -> Ordering {
        self.get().cmp(&other.get())
    }
}
