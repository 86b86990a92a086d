//! The `Arc` and `Weak` of builds with `model`, whose reference counts a checker sees.
//!
//! They wrap std's, which keep the counts. Each use of a count is a scheduling point, and orders
//! memory as std's does: dropping a reference is a release, and finding that a reference is the
//! last or the only one is an acquire.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::panic::Location;
use std::rc::Rc;
use std::sync as real;

use crate::model::{self, Commuting, Object, Scheduler, Site};

/// See [`std::sync::Arc`]. Stable Rust cannot coerce this one: make an `Arc<dyn Trait>` with
/// `Arc::from(Box::new(value) as Box<dyn Trait>)`, which works without `model` too.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arc<T: ?Sized>(real::Arc<T>);

/// See [`std::sync::Weak`].
pub struct Weak<T: ?Sized>(real::Weak<T>);

/// One operation on the reference counts, which the scheduler has allowed to go ahead.
struct CountStep {
    scheduler: Rc<dyn Scheduler>,
    counts: real::Arc<Object>,
    site: Site,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// A reference is added.
    Add,
    /// A reference is dropped. A destructor has no caller's line, so the step shows the line that
    /// made the `Arc`.
    Drop,
    DropWeak,
    /// The count is examined, and what the actor does next depends on it.
    Inspect,
}

impl CountStep {
    /// Lets other actors run before the operation. Returns `None` if no scheduler is running.
    #[track_caller]
    fn arrive<T: ?Sized>(value: *const T, purpose: Purpose) -> Option<Self> {
        // A `Weak::new` has no counts, and no real address.
        let address = Some(value.addr()).filter(|&address| address != usize::MAX)?;
        let scheduler = match purpose {
            Purpose::Add | Purpose::Drop | Purpose::DropWeak => model::incidental_scheduler()?,
            Purpose::Inspect => model::scheduler()?,
        };
        let caller = Location::caller();
        let counts = model::memory()?.counts(address, false, caller);
        let is_drop = matches!(purpose, Purpose::Drop | Purpose::DropWeak);
        let site = if is_drop { counts.access_where_made().site } else { caller };
        let access = counts.access_at(site);
        match purpose {
            Purpose::Add | Purpose::DropWeak => {
                scheduler.arrive_commuting(access, Commuting::Counting);
            }
            Purpose::Drop => scheduler.arrive_commuting(access, Commuting::Ending),
            Purpose::Inspect => {
                counts.set_incidental(false);
                scheduler.arrive(access);
                scheduler.observe(&counts, Commuting::Ending);
                scheduler.observe(&counts, Commuting::Counting);
            }
        }
        Some(Self { scheduler, counts, site })
    }

    fn note(&self, action: impl Into<Cow<'static, str>>) {
        self.scheduler.note(self.counts.access_at(self.site), action.into());
    }

    /// Records the outcome of an attempt, which is an acquire if it succeeded.
    fn conclude(&self, succeeded: bool, success: &'static str, failure: &'static str) {
        if succeeded {
            self.scheduler.acquire(&self.counts);
        }
        self.note(if succeeded { success } else { failure });
    }

    fn note_count(&self, action: &'static str, change: i8) {
        self.scheduler.note_count(self.counts.access_at(self.site), action, change);
    }

    fn give_up(&self, is_last: bool) {
        self.scheduler.release(&self.counts);
        if is_last {
            self.scheduler.observe(&self.counts, Commuting::Ending);
            self.scheduler.acquire(&self.counts);
        }
        let action = if is_last { "drops the last reference to" } else { "drops a reference to" };
        self.note_count(action, -1);
    }
}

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
            model::memory().map(|memory| memory.counts(weak.as_ptr().addr(), true, site));
            make(&Weak(weak.clone()))
        }))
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
        let step = CountStep::arrive(Self::as_ptr(&this), Purpose::Inspect);
        let result = real::Arc::try_unwrap(Self::into_real(this)).map_err(Self);
        step.inspect(|step| step.conclude(result.is_ok(), "unwraps", "fails to unwrap"));
        result
    }

    /// See [`std::sync::Arc::into_inner`].
    #[track_caller]
    pub fn into_inner(this: Self) -> Option<T> {
        let step = CountStep::arrive(Self::as_ptr(&this), Purpose::Inspect);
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

    /// See [`std::sync::Arc::make_mut`].
    #[track_caller]
    pub fn make_mut(this: &mut Self) -> &mut T {
        if Self::get_mut(this).is_none() {
            *this = Self::new(T::clone(this));
        }
        real::Arc::get_mut(&mut this.0).expect("nobody else has it")
    }
}

impl<T: ?Sized> Arc<T> {
    #[track_caller]
    fn fresh(real: real::Arc<T>) -> Self {
        let address = real::Arc::as_ptr(&real).addr();
        let site = Location::caller();
        model::memory().map(|memory| memory.counts(address, true, site));
        Self(real)
    }

    fn into_real(this: Self) -> real::Arc<T> {
        // SAFETY: `this` is never dropped or used again, so the copy is the field's only owner.
        unsafe { std::ptr::read(&std::mem::ManuallyDrop::new(this).0) }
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

    /// See [`std::sync::Arc::downgrade`].
    #[track_caller]
    pub fn downgrade(this: &Self) -> Weak<T> {
        let step = CountStep::arrive(Self::as_ptr(this), Purpose::Add);
        step.inspect(|step| step.note_count("downgrades", 1));
        Weak(real::Arc::downgrade(&this.0))
    }

    /// See [`std::sync::Arc::strong_count`].
    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        count(Self::as_ptr(this), || real::Arc::strong_count(&this.0))
    }

    /// See [`std::sync::Arc::weak_count`].
    #[track_caller]
    pub fn weak_count(this: &Self) -> usize {
        count(Self::as_ptr(this), || real::Arc::weak_count(&this.0))
    }

    /// See [`std::sync::Arc::get_mut`].
    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        let step = CountStep::arrive(Self::as_ptr(this), Purpose::Inspect);
        let value = real::Arc::get_mut(&mut this.0);
        step.inspect(|step| step.conclude(value.is_some(), "alone owns", "does not alone own"));
        value
    }
}

/// Reads a count as a step. As in std, this orders no memory.
#[track_caller]
fn count<T: ?Sized>(value: *const T, read: impl FnOnce() -> usize) -> usize {
    let step = CountStep::arrive(value, Purpose::Inspect);
    let count = read();
    step.inspect(|step| step.note(format!("reads a count of {count} in")));
    count
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        let step = CountStep::arrive(Self::as_ptr(self), Purpose::Add);
        step.inspect(|step| step.note_count("clones", 1));
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    /// Tells the scheduler of the drop. The real count falls right after this, before any other
    /// actor can run.
    fn drop(&mut self) {
        if let Some(step) = CountStep::arrive(Self::as_ptr(self), Purpose::Drop) {
            step.give_up(real::Arc::strong_count(&self.0) == 1);
        }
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

impl<T: ?Sized> std::borrow::Borrow<T> for Arc<T> {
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

macro_rules! conversions {
    ($([$($generics:tt)*] $from:ty => $to:ty),+) => {$(
        impl<$($generics)*> From<$from> for Arc<$to> {
            #[track_caller]
            fn from(value: $from) -> Self {
                Self::fresh(value.into())
            }
        }
    )+};
}

conversions!([T] T => T, [T: ?Sized] Box<T> => T, [T] Vec<T> => [T], [T: Clone] &[T] => [T]);
conversions!([] &str => str, [] String => str);

impl<T: ?Sized + fmt::Debug> fmt::Debug for Arc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: ?Sized + fmt::Display> fmt::Display for Arc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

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
        let step = CountStep::arrive(self.as_ptr(), Purpose::Inspect);
        let strong = self.0.upgrade();
        step.inspect(|step| step.conclude(strong.is_some(), "upgrades", "fails to upgrade"));
        strong.map(Arc)
    }

    /// See [`std::sync::Weak::strong_count`].
    #[track_caller]
    pub fn strong_count(&self) -> usize {
        count(self.as_ptr(), || self.0.strong_count())
    }

    /// See [`std::sync::Weak::weak_count`].
    #[track_caller]
    pub fn weak_count(&self) -> usize {
        count(self.as_ptr(), || self.0.weak_count())
    }

    /// See [`std::sync::Weak::as_ptr`].
    pub fn as_ptr(&self) -> *const T {
        self.0.as_ptr()
    }

    /// See [`std::sync::Weak::ptr_eq`].
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl<T: ?Sized> Clone for Weak<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        let step = CountStep::arrive(self.as_ptr(), Purpose::Add);
        step.inspect(|step| step.note_count("clones a weak reference to", 1));
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Drop for Weak<T> {
    fn drop(&mut self) {
        if let Some(step) = CountStep::arrive(self.as_ptr(), Purpose::DropWeak) {
            step.note_count("drops a weak reference to", -1);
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
