//! The `Arc` and `Weak` of builds with `model`, whose reference counts a checker sees.
//!
//! They wrap std's, which keep the counts. The module `steps` says how each use of a count orders
//! memory. An `Arc` that an execution makes and never frees breaks the rule `leak`.
#![allow(unsafe_code)]

mod conversions;
mod delegated;
mod steps;
mod weak;

use std::any::Any;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;
use std::sync as real;

use conversions::CloneOnWrite;
use steps::{CountStep, Purpose, Reference, read_count, record_new};
pub use weak::Weak;

/// See [`std::sync::Arc`]. Stable Rust cannot coerce this one: make an `Arc<dyn Trait>` with
/// `Arc::from(Box::new(value) as Box<dyn Trait>)`, which works without `model` too.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arc<T: ?Sized>(real::Arc<T>);

impl<T> Arc<T> {
    /// See [`std::sync::Arc::new`].
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self::fresh(real::Arc::new(value))
    }

    /// See [`std::sync::Arc::new_cyclic`].
    #[track_caller]
    pub fn new_cyclic(make: impl FnOnce(&Weak<T>) -> T) -> Self {
        let site = Location::caller();
        Self(real::Arc::new_cyclic(|weak: &real::Weak<T>| {
            record_new(weak.as_ptr(), 0, site);
            // SAFETY: the copy is never dropped and is only lent out, so it stands for a borrow.
            let weak = ManuallyDrop::new(Weak(unsafe { std::ptr::read(weak) }));
            let value = make(&weak);
            let step = CountStep::arrive_at(Reference::weak(&weak), Purpose::Add, site);
            step.inspect(CountStep::complete);
            value
        }))
    }

    /// See [`std::sync::Arc::new_uninit`].
    #[track_caller]
    pub fn new_uninit() -> Arc<MaybeUninit<T>> {
        Arc::fresh(real::Arc::new_uninit())
    }

    /// See [`std::sync::Arc::new_zeroed`].
    #[track_caller]
    pub fn new_zeroed() -> Arc<MaybeUninit<T>> {
        Arc::fresh(real::Arc::new_zeroed())
    }

    /// See [`std::sync::Arc::pin`].
    #[track_caller]
    pub fn pin(value: T) -> std::pin::Pin<Self> {
        // SAFETY: the value is on the heap, and stays there until it is dropped. Moving it out
        // takes an unpinned `Arc` or a `Weak`, and a `Pin<Arc<T>>` gives neither.
        unsafe { std::pin::Pin::new_unchecked(Self::new(value)) }
    }

    /// See [`std::sync::Arc::try_unwrap`].
    #[track_caller]
    pub fn try_unwrap(this: Self) -> Result<T, Self> {
        let step = CountStep::arrive(Reference::strong(&this), Purpose::Inspect);
        let result = real::Arc::try_unwrap(Self::into_real(this)).map_err(Self);
        if let Some(step) = step {
            step.conclude(result.is_ok(), "unwraps", "fails to unwrap");
            if result.is_ok() {
                step.vacate();
            }
        }
        result
    }

    /// See [`std::sync::Arc::into_inner`].
    #[track_caller]
    pub fn into_inner(this: Self) -> Option<T> {
        let step = CountStep::arrive(Reference::strong(&this), Purpose::Inspect);
        let value = real::Arc::into_inner(Self::into_real(this));
        step.inspect(|step| step.give_up(value.is_some()));
        value
    }
}

impl<T: Clone> Arc<T> {
    /// See [`std::sync::Arc::unwrap_or_clone`].
    #[track_caller]
    pub fn unwrap_or_clone(this: Self) -> T {
        Self::try_unwrap(this).unwrap_or_else(|shared| T::clone(&shared))
    }
}

impl<T> Arc<[T]> {
    /// See [`std::sync::Arc::new_uninit_slice`].
    #[track_caller]
    pub fn new_uninit_slice(length: usize) -> Arc<[MaybeUninit<T>]> {
        Arc::fresh(real::Arc::new_uninit_slice(length))
    }

    /// See [`std::sync::Arc::new_zeroed_slice`].
    #[track_caller]
    pub fn new_zeroed_slice(length: usize) -> Arc<[MaybeUninit<T>]> {
        Arc::fresh(real::Arc::new_zeroed_slice(length))
    }
}

impl<T> Arc<MaybeUninit<T>> {
    /// See [`std::sync::Arc::assume_init`].
    ///
    /// # Safety
    ///
    /// The value must have been initialised.
    pub unsafe fn assume_init(self) -> Arc<T> {
        // SAFETY: the caller promises what std asks for.
        Arc(unsafe { Self::into_real(self).assume_init() })
    }
}

impl<T> Arc<[MaybeUninit<T>]> {
    /// See [`std::sync::Arc::assume_init`].
    ///
    /// # Safety
    ///
    /// Every element must have been initialised.
    pub unsafe fn assume_init(self) -> Arc<[T]> {
        // SAFETY: the caller promises what std asks for.
        Arc(unsafe { Self::into_real(self).assume_init() })
    }
}

impl Arc<dyn Any + Send + Sync> {
    /// See [`std::sync::Arc::downcast`].
    pub fn downcast<T: Any + Send + Sync>(self) -> Result<Arc<T>, Self> {
        Self::into_real(self).downcast().map(Arc).map_err(Self)
    }
}

impl<T: ?Sized + CloneOnWrite> Arc<T> {
    /// See [`std::sync::Arc::make_mut`].
    #[track_caller]
    pub fn make_mut(this: &mut Self) -> &mut T {
        let before = Self::as_ptr(this);
        let step = CountStep::arrive(Reference::strong(this), Purpose::Inspect);
        let is_alone = real::Arc::strong_count(&this.0) == 1;
        step.as_ref().inspect(|step| step.conclude(is_alone, "alone owns", "does not alone own"));
        if !is_alone {
            // Other actors may run during the clone, so the old reference needs a step of its own.
            *this = Self::fresh(T::clone_to_arc(this));
        }
        let value = T::make_mut(&mut this.0);
        // std moves the value away from any weak references.
        if is_alone && !std::ptr::addr_eq(value, before) {
            step.inspect(CountStep::vacate);
            record_new(value, 1, Location::caller());
        }
        value
    }
}

impl<T: ?Sized> Arc<T> {
    #[track_caller]
    fn fresh(real: real::Arc<T>) -> Self {
        record_new(real::Arc::as_ptr(&real), 1, Location::caller());
        Self(real)
    }

    /// Starts counting the references to one of std's. Returns `None` if it has more than one.
    #[doc(hidden)]
    #[track_caller]
    pub fn from_std(mut real: real::Arc<T>) -> Option<Self> {
        real::Arc::get_mut(&mut real)?;
        Some(Self::fresh(real))
    }

    /// As [`strong_count`](Self::strong_count), and is ordered after the drops that it sees.
    #[doc(hidden)]
    #[track_caller]
    pub fn acquire_strong_count(this: &Self) -> usize {
        read_count(Reference::strong(this), |step| {
            step.inspect(|step| step.acquire_drops());
            real::Arc::strong_count(&this.0)
        })
    }

    fn into_real(this: Self) -> real::Arc<T> {
        // SAFETY: `this` is never dropped or used again, so the copy is the field's only owner.
        unsafe { std::ptr::read(&ManuallyDrop::new(this).0) }
    }

    /// See [`std::sync::Arc::as_ptr`].
    pub fn as_ptr(this: &Self) -> *const T {
        real::Arc::as_ptr(&this.0)
    }

    /// See [`std::sync::Arc::ptr_eq`].
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        real::Arc::ptr_eq(&this.0, &other.0)
    }

    /// See [`std::sync::Arc::into_raw`].
    pub fn into_raw(this: Self) -> *const T {
        real::Arc::into_raw(Self::into_real(this))
    }

    /// Undoes [`into_raw`](Self::into_raw).
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::from_raw`].
    pub unsafe fn from_raw(pointer: *const T) -> Self {
        // SAFETY: `into_raw` returns std's pointer, and the caller meets std's conditions for it.
        Self(unsafe { real::Arc::from_raw(pointer) })
    }

    /// Adds a reference, as cloning does.
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::increment_strong_count`].
    #[track_caller]
    pub unsafe fn increment_strong_count(pointer: *const T) {
        // SAFETY: the caller has a reference, and this borrows it without dropping it.
        let borrowed = ManuallyDrop::new(unsafe { Self::from_raw(pointer) });
        std::mem::forget(Self::clone(&borrowed));
    }

    /// Drops a reference.
    ///
    /// # Safety
    ///
    /// As for [`std::sync::Arc::decrement_strong_count`].
    pub unsafe fn decrement_strong_count(pointer: *const T) {
        // SAFETY: the caller gives up a reference.
        drop(unsafe { Self::from_raw(pointer) });
    }

    /// See [`std::sync::Arc::downgrade`].
    #[track_caller]
    pub fn downgrade(this: &Self) -> Weak<T> {
        let step = CountStep::arrive(Reference::strong(this), Purpose::Add);
        step.inspect(|step| step.note_count("downgrades", 1));
        Weak(real::Arc::downgrade(&this.0))
    }

    /// See [`std::sync::Arc::strong_count`].
    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        read_count(Reference::strong(this), |_| real::Arc::strong_count(&this.0))
    }

    /// See [`std::sync::Arc::weak_count`].
    #[track_caller]
    pub fn weak_count(this: &Self) -> usize {
        read_count(Reference::strong(this), |_| real::Arc::weak_count(&this.0))
    }

    /// See [`std::sync::Arc::get_mut`].
    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        let step = CountStep::arrive(Reference::strong(this), Purpose::Inspect);
        let value = real::Arc::get_mut(&mut this.0);
        if let Some(step) = step {
            step.conclude(value.is_some(), "alone owns", "does not alone own");
            value.as_ref().inspect(|_| step.acquire_weak_drops());
        }
        value
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        if let Some(step) = CountStep::arrive(Reference::strong(self), Purpose::Add) {
            step.add_reference();
            step.note_count("clones", 1);
        }
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    /// Tells the scheduler of the drop. The real count falls right after this, before any other
    /// actor can run.
    fn drop(&mut self) {
        if let Some(step) = CountStep::arrive(Reference::strong(self), Purpose::Drop) {
            step.give_up(real::Arc::strong_count(&self.0) == 1);
        }
    }
}
