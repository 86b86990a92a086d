//! Shared memory with no lock of its own, which a checker watches for data races.

#[cfg(feature = "model")]
use crate::model::{self, Object};
use crate::sync::Label;

/// A [`std::cell::UnsafeCell`] whose accesses say whether they read or write.
///
/// Two accesses break the rule `data-race` if one is a write and neither happens before the other.
/// A checker does not see the use of a pointer after its closure has returned.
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

    /// Gives the cell a name. Counterexamples show it, and a focus or a seeded bug selects by it.
    #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
    pub const fn labelled(mut self, label: Label) -> Self {
        #[cfg(feature = "model")]
        {
            self.object = Object::new(label);
        }
        self
    }

    /// Consumes the cell and returns its value.
    pub fn into_inner(self) -> T {
        self.real.into_inner()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Calls `read` with a pointer to the value. A checker counts the whole call as a read.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        self.checked(false, || read(self.real.get()))
    }

    /// Calls `write` with a pointer to the value. A checker counts the whole call as a write.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        self.checked(true, || write(self.real.get()))
    }

    /// Borrows the value mutably. A checker counts this as a write.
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
                // `work` may have let other actors run, so check for a race at its end too.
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
