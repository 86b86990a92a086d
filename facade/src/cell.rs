//! Shared memory with no lock of its own, which a checker watches for data races.

#[cfg(feature = "model")]
use crate::model::{self, DataObject};
use crate::sync::Label;

/// A [`std::cell::UnsafeCell`] whose accesses say whether they read or write.
///
/// Two accesses break the rule `data-race` if one is a write and neither happens before the other.
/// A checker does not see the use of a pointer after its closure has returned. Dropping the cell
/// is a write.
#[cfg_attr(not(feature = "model"), repr(transparent))]
pub struct UnsafeCell<T: ?Sized> {
    #[cfg(feature = "model")]
    object: DataObject,
    real: std::cell::UnsafeCell<T>,
}

impl<T> UnsafeCell<T> {
    /// A cell that holds `value`.
    #[cfg_attr(feature = "model", track_caller)]
    pub const fn new(value: T) -> Self {
        Self {
            #[cfg(feature = "model")]
            object: DataObject::unlabelled("UnsafeCell"),
            real: std::cell::UnsafeCell::new(value),
        }
    }

    /// Gives the cell a name. Counterexamples show it, and a focus or a seeded bug selects by it.
    #[cfg_attr(not(feature = "model"), allow(unused_variables, unused_mut))]
    pub const fn labelled(mut self, label: Label) -> Self {
        #[cfg(feature = "model")]
        self.object.set_label(label);
        self
    }

    /// Consumes the cell and returns its value. A checker counts this as a write.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn into_inner(self) -> T {
        #[cfg(feature = "model")]
        self.object.consume();
        self.real.into_inner()
    }

    /// As [`get`](Self::get), for a pointer to the cell.
    ///
    /// Under `model` a cell holds more than its value. So writing through the result does not
    /// initialise an uninitialised cell, as it does in std: write a whole [`new`](Self::new) one.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn raw_get(this: *const Self) -> *mut T {
        #[cfg(feature = "model")]
        DataObject::report_unchecked("UnsafeCell::raw_get");
        this.wrapping_byte_add(std::mem::offset_of!(Self, real)).cast::<T>().cast_mut()
    }
}

impl<T: ?Sized> UnsafeCell<T> {
    /// Returns a pointer to the value. A checker cannot see its uses, and its verdict names this
    /// call. Prefer [`with`](Self::with) and [`with_mut`](Self::with_mut), which it checks.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn get(&self) -> *mut T {
        #[cfg(feature = "model")]
        {
            self.prepare();
            DataObject::report_unchecked("UnsafeCell::get");
        }
        self.real.get()
    }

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
        #[cfg(feature = "model")]
        {
            self.prepare();
            self.object.borrow_exclusively();
        }
        self.real.get_mut()
    }

    /// Must be called before each use, in case the cell is in a static.
    #[cfg(feature = "model")]
    fn prepare(&self) {
        self.object.belongs_to(self);
        self.object.holds::<T>();
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    #[cfg_attr(not(feature = "model"), allow(unused_variables))]
    fn checked<R>(&self, writes: bool, work: impl FnOnce() -> R) -> R {
        #[cfg(feature = "model")]
        {
            self.prepare();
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

impl<T: ?Sized> std::fmt::Debug for UnsafeCell<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.real.fmt(f)
    }
}

impl<T> From<T> for UnsafeCell<T> {
    #[cfg_attr(feature = "model", track_caller)]
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: Default> Default for UnsafeCell<T> {
    #[cfg_attr(feature = "model", track_caller)]
    fn default() -> Self {
        Self::new(T::default())
    }
}
