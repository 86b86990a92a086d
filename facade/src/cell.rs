//! Shared memory with no lock of its own.

#[cfg(feature = "model")]
use crate::model::{self, Object};
use crate::sync::Label;

/// A [`std::cell::UnsafeCell`] whose accesses say whether they write. Two that are unordered, one a
/// write, break the rule `data-race`. A pointer that outlives its closure is not checked.
#[cfg_attr(not(feature = "model"), repr(transparent))]
#[derive(Debug)]
pub struct UnsafeCell<T: ?Sized> {
    #[cfg(feature = "model")]
    object: Object,
    real: std::cell::UnsafeCell<T>,
}

impl<T> UnsafeCell<T> {
    /// A cell that holds `value`.
    #[cfg_attr(feature = "model", track_caller)]
    pub const fn new(value: T) -> Self {
        Self {
            #[cfg(feature = "model")]
            object: Object::unlabelled("UnsafeCell"),
            real: std::cell::UnsafeCell::new(value),
        }
    }

    /// Names it in counterexamples, and for a focus or a seeded bug.
    #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
    pub const fn labelled(mut self, label: Label) -> Self {
        #[cfg(feature = "model")]
        {
            self.object = Object::new(label);
        }
        self
    }

    /// The value.
    pub fn into_inner(self) -> T {
        self.real.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Counts as a read for as long as `read` runs.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        self.checked(false, || read(self.real.get()))
    }

    /// Counts as a write for as long as `write` runs.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        self.checked(true, || write(self.real.get()))
    }

    /// Counts as a write.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn get_mut(&mut self) -> &mut T {
        self.checked(true, || ());
        self.real.get_mut()
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    #[cfg_attr(not(feature = "model"), allow(unused_variables))]
    fn checked<R>(&self, writes: bool, work: impl FnOnce() -> R) -> R {
        #[cfg(feature = "model")]
        {
            self.object.belongs_to(self);
            if let Some(scheduler) = model::scheduler() {
                let access = self.object.access();
                scheduler.plain(access, writes);
                let result = work();
                // The access lasts as long as `work`, which may have synchronised.
                scheduler.guarded(access, writes);
                return result;
            }
        }
        work()
    }
}

impl<T: Default> Default for UnsafeCell<T> {
    #[cfg_attr(feature = "model", track_caller)]
    fn default() -> Self {
        Self::new(T::default())
    }
}
