//! The `Once`, `OnceLock` and `LazyLock` of builds with `model`, whose initialisation a checker can
//! interleave with other actors.

use std::ops::Deref;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::model::{self, AtomicOp, Monitor, Object, Word};

/// Whether the cell has its value. A checker treats it as an atomic, so that `get` can miss a value
/// that another actor has just set, as it can in std.
struct IsSet(AtomicBool);

impl Word for IsSet {
    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed).into()
    }

    fn set(&self, bits: u64) {
        self.0.store(bits != 0, Ordering::Relaxed);
    }

    fn is_internal(&self) -> bool {
        true
    }
}

/// See [`std::sync::OnceLock`].
pub struct OnceLock<T> {
    /// Boxed, because a static cell hands out `&'static T` and is overwritten when the execution
    /// ends. That leaks the box, so a reference that somebody has kept stays valid.
    value: std::sync::OnceLock<Box<T>>,
    is_set: IsSet,
    is_being_set: Monitor<bool>,
}

/// Marks this thread as the one that may initialise the cell. Dropping it lets the next caller in,
/// even if the initialiser has panicked.
struct InitGuard<'a>(&'a Monitor<bool>);

impl Drop for InitGuard<'_> {
    fn drop(&mut self) {
        *self.0.state() = false;
        self.0.wake();
    }
}

impl<T> OnceLock<T> {
    /// See [`std::sync::OnceLock::new`].
    #[track_caller]
    pub const fn new() -> Self {
        Self::of_kind("OnceLock")
    }

    #[track_caller]
    const fn of_kind(kind: &'static str) -> Self {
        Self {
            value: std::sync::OnceLock::new(),
            is_set: IsSet(AtomicBool::new(false)),
            is_being_set: Monitor::new(Object::unlabelled(kind), false),
        }
    }

    fn monitor(&self) -> &Monitor<bool> {
        self.is_being_set.object.belongs_to(self);
        &self.is_being_set
    }

    #[track_caller]
    fn perform(&self, op: AtomicOp<'_>) -> Option<u64> {
        model::atomic(&self.monitor().object, &self.is_set, op)
    }

    /// See [`std::sync::OnceLock::get`].
    #[track_caller]
    pub fn get(&self) -> Option<&T> {
        let is_set = self.perform(AtomicOp::Load(Ordering::Acquire)) != Some(0);
        let note = || if is_set { "reads" } else { "finds nothing in" }.into();
        self.monitor().note(Location::caller(), note);
        self.value.get().filter(|_| is_set).map(Box::as_ref)
    }

    /// See [`std::sync::OnceLock::get_or_init`].
    #[track_caller]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let monitor = self.monitor();
        let site = Location::caller();
        let take_turn = |is_taken: &mut bool| (!std::mem::replace(is_taken, true)).then_some(());
        monitor.wait_for("for another to initialise", None, site, take_turn);
        let _guard = InitGuard(monitor);
        if let Some(value) = self.value.get() {
            monitor.object.acquire();
            monitor.note(site, || "reads".into());
            return value;
        }
        let value = make();
        self.perform(AtomicOp::Store(1, Ordering::Release));
        self.is_set.set(1);
        monitor.note(site, || "initialises".into());
        self.value.get_or_init(|| Box::new(value))
    }

    /// See [`std::sync::OnceLock::set`].
    #[track_caller]
    pub fn set(&self, value: T) -> Result<(), T> {
        let mut value = Some(value);
        self.get_or_init(|| value.take().expect("it is called once"));
        value.map_or(Ok(()), Err)
    }

    /// See [`std::sync::OnceLock::wait`].
    #[track_caller]
    pub fn wait(&self) -> &T {
        let monitor = self.monitor();
        let site = Location::caller();
        let value = monitor.wait_for("for a value in", None, site, |_| self.value.get());
        monitor.object.acquire();
        monitor.note(site, || "reads".into());
        value.expect("the wait has no limit")
    }

    /// See [`std::sync::OnceLock::get_mut`].
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.value.get_mut().map(Box::as_mut)
    }

    /// See [`std::sync::OnceLock::take`].
    #[track_caller]
    pub fn take(&mut self) -> Option<T> {
        std::mem::take(self).into_inner()
    }

    /// See [`std::sync::OnceLock::into_inner`].
    pub fn into_inner(self) -> Option<T> {
        self.value.into_inner().map(|value| *value)
    }
}

impl<T> Default for OnceLock<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl<T: std::fmt::Debug> std::fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

/// See [`std::sync::Once`]. It does not poison.
#[derive(Debug)]
pub struct Once(OnceLock<()>);

impl Once {
    /// See [`std::sync::Once::new`].
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "std's has none")]
    pub const fn new() -> Self {
        Self(OnceLock::of_kind("Once"))
    }

    /// See [`std::sync::Once::call_once`].
    #[track_caller]
    pub fn call_once(&self, work: impl FnOnce()) {
        self.0.get_or_init(work);
    }

    /// See [`std::sync::Once::is_completed`].
    #[track_caller]
    pub fn is_completed(&self) -> bool {
        self.0.get().is_some()
    }
}

/// See [`std::sync::LazyLock`].
pub struct LazyLock<T, F = fn() -> T> {
    cell: OnceLock<T>,
    make: Mutex<Option<F>>,
}

impl<T, F: FnOnce() -> T> LazyLock<T, F> {
    /// See [`std::sync::LazyLock::new`].
    #[track_caller]
    pub const fn new(make: F) -> Self {
        Self { cell: OnceLock::of_kind("LazyLock"), make: Mutex::new(Some(make)) }
    }

    /// See [`std::sync::LazyLock::force`].
    #[track_caller]
    pub fn force(this: &Self) -> &T {
        this.cell.is_being_set.object.belongs_to(this);
        this.cell.get_or_init(|| {
            let make = this.make.lock().unwrap_or_else(PoisonError::into_inner).take();
            make.expect("the initialiser has not panicked before")()
        })
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[track_caller]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T: std::fmt::Debug, F> std::fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.cell.fmt(f)
    }
}
