//! The `Weak` of builds with `model`.

use std::fmt;
use std::mem::ManuallyDrop;
use std::sync as real;

use super::Arc;
use super::steps::{CountStep, Purpose, Reference, read_count};

/// See [`std::sync::Weak`].
pub struct Weak<T: ?Sized>(pub(super) real::Weak<T>);

impl<T> Weak<T> {
    /// See [`std::sync::Weak::new`].
    pub const fn new() -> Self {
        Self(real::Weak::new())
    }
}

impl<T: ?Sized> Weak<T> {
    /// See [`std::sync::Weak::upgrade`].
    #[track_caller]
    pub fn upgrade(&self) -> Option<Arc<T>> {
        let step = CountStep::arrive(Reference::weak(self), Purpose::Inspect);
        let strong = self.0.upgrade();
        if let Some(step) = step {
            step.conclude(strong.is_some(), "upgrades", "fails to upgrade");
            strong.as_ref().inspect(|_| step.add_reference());
        }
        strong.map(Arc)
    }

    /// See [`std::sync::Weak::strong_count`].
    #[track_caller]
    pub fn strong_count(&self) -> usize {
        read_count(Reference::weak(self), |_| self.0.strong_count())
    }

    /// See [`std::sync::Weak::weak_count`].
    #[track_caller]
    pub fn weak_count(&self) -> usize {
        read_count(Reference::weak(self), |step| {
            step.inspect(|step| step.acquire_weak_drops());
            self.0.weak_count()
        })
    }

    /// See [`std::sync::Weak::as_ptr`].
    pub fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }

    /// See [`std::sync::Weak::into_raw`].
    pub fn into_raw(self) -> *const T {
        // SAFETY: `self` is never dropped or used again, so the copy is the field's only owner.
        unsafe { std::ptr::read(&ManuallyDrop::new(self).0) }.into_raw()
    }

    /// Undoes [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Weak::from_raw`].
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: `into_raw` returns std's pointer, and the caller meets std's conditions for it.
        Self(unsafe { real::Weak::from_raw(pointer) })
    }

    /// See [`std::sync::Weak::ptr_eq`].
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        let step = CountStep::arrive(Reference::weak(self), Purpose::Add);
        step.inspect(|step| step.note_count("clones a weak reference to", 1));
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Drop for Weak<T> {
    fn drop(&mut self) {
        if let Some(step) = CountStep::arrive(Reference::weak(self), Purpose::DropWeak) {
            step.give_up_weak();
        }
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: ?Sized> fmt::Debug for Weak<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
