//! The `Once`, `OnceLock` and `LazyLock` of builds with `model`, whose initialisation a checker can
//! interleave with other actors.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::sync::{Mutex, PoisonError};

use crate::model::{self, AtomicOp, Monitor, Object, Site, Word};

/// A number that a checker treats as an atomic, and that makes no steps of its own.
struct InternalAtomic(AtomicU32);

impl Word for InternalAtomic {
    fn get(&self) -> u64 {
        self.0.load(Relaxed).into()
    }

    fn set(&self, bits: u64) {
        self.0.store(bits as u32, Relaxed);
    }

    fn is_internal(&self) -> bool {
        true
    }
}

impl InternalAtomic {
    #[track_caller]
    fn load(&self, object: &Object, order: Ordering) -> u32 {
        let loaded = model::atomic(object, self, AtomicOp::Load(order));
        loaded.map_or_else(|| self.0.load(order), |bits| bits as u32)
    }

    #[track_caller]
    fn store(&self, object: &Object, value: u32, order: Ordering) {
        if model::atomic(object, self, AtomicOp::Store(value.into(), order)).is_none() {
            self.0.store(value, order);
        }
    }

    /// Adds one if the number is `expected`, and returns whether it was.
    #[track_caller]
    fn advance_from(&self, object: &Object, expected: u32) -> bool {
        let bits = u64::from(expected);
        let change = &|old| (old == bits).then_some(bits + 1);
        let op = AtomicOp::Modify {
            success: Relaxed,
            failure: Relaxed,
            expected: Some(bits),
            change,
            has_failed_spuriously: None,
        };
        let really = || self.0.compare_exchange(expected, expected + 1, Relaxed, Relaxed).is_ok();
        model::atomic(object, self, op).map_or_else(really, |old| old == bits)
    }
}

/// See [`std::sync::OnceLock`].
///
/// Callers compete to make each *attempt* at initialising it. The losers wait until that attempt has
/// ended. If it ended in a panic, they compete for the next.
pub struct OnceLock<T> {
    /// Boxed, because a static cell hands out `&'static T` and is overwritten when the execution
    /// ends. That leaks the box, so a reference that somebody has kept stays valid.
    value: std::sync::OnceLock<Box<T>>,
    /// An atomic to a checker, so that `get` can miss a value that another actor has just set, as it
    /// can in std.
    is_set: InternalAtomic,
    attempts_begun: InternalAtomic,
    attempts_begun_object: Object,
    attempts_ended: Monitor<Attempts>,
}

/// The attempts that have ended.
struct Attempts {
    count: u32,
    /// Whether the last of them set the value. If so, there will be no other.
    has_succeeded: bool,
}

/// Ends an attempt as it is dropped, even if the initialiser has panicked.
struct Attempt<'a> {
    ended: &'a Monitor<Attempts>,
    has_succeeded: bool,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let mut ended = self.ended.state();
        *ended = Attempts { count: ended.count + 1, has_succeeded: self.has_succeeded };
        drop(ended);
        self.ended.object.release();
        self.ended.wake();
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
            is_set: InternalAtomic(AtomicU32::new(0)),
            attempts_begun: InternalAtomic(AtomicU32::new(0)),
            attempts_begun_object: Object::unlabelled(kind),
            attempts_ended: Monitor::new(
                Object::unlabelled(kind),
                Attempts { count: 0, has_succeeded: false },
            ),
        }
    }

    fn monitor(&self) -> &Monitor<Attempts> {
        self.attempts_ended.object.belongs_to(self);
        self.attempts_ended.object.holds::<T>();
        &self.attempts_ended
    }

    /// See [`std::sync::OnceLock::get`].
    #[track_caller]
    pub fn get(&self) -> Option<&T> {
        let monitor = self.monitor();
        let is_set = self.is_set.load(&monitor.object, Acquire) != 0;
        monitor.note(Location::caller(), || if is_set { "reads" } else { "finds nothing in" });
        self.value.get().filter(|_| is_set).map(Box::as_ref)
    }

    /// See [`std::sync::OnceLock::get_or_init`].
    #[track_caller]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.initialise(|_| make())
    }

    /// As `get_or_init`, but tells `make` whether an earlier attempt has panicked.
    #[track_caller]
    fn initialise(&self, make: impl FnOnce(bool) -> T) -> &T {
        let mut lost = 0;
        while !self.begins_attempt_after(lost) {
            lost += 1;
            if let Some(value) = self.await_attempt(lost) {
                return value;
            }
        }
        self.attempt(|| make(lost > 0))
    }

    /// Competes for the attempt that follows the first `earlier` ones.
    #[track_caller]
    fn begins_attempt_after(&self, earlier: u32) -> bool {
        self.monitor();
        self.attempts_begun.advance_from(&self.attempts_begun_object, earlier)
    }

    /// Waits for the end of an attempt, counted from one. Returns `None` if it panicked.
    #[track_caller]
    fn await_attempt(&self, number: u32) -> Option<&T> {
        let monitor = self.monitor();
        let site = Location::caller();
        monitor.follow("for another to initialise", site, |ended| ended.count >= number);
        monitor.object.acquire();
        let has_succeeded =
            matches!(*monitor.state(), Attempts { count, has_succeeded: true } if count == number);
        has_succeeded.then(|| self.read_after_wait(site))
    }

    /// Makes the attempt that the caller has won.
    #[track_caller]
    fn attempt(&self, make: impl FnOnce() -> T) -> &T {
        let monitor = self.monitor();
        let site = Location::caller();
        let mut attempt = Attempt { ended: monitor, has_succeeded: false };
        let value = Box::new(make());
        let value = self.value.get_or_init(|| value);
        self.is_set.store(&monitor.object, 1, Release);
        monitor.note(site, || "initialises");
        attempt.has_succeeded = true;
        value
    }

    /// As `get_or_init`, for a type that a panic poisons. `kind` is that type's name.
    #[track_caller]
    fn initialise_unless_poisoned(&self, kind: &str, make: impl FnOnce() -> T) -> &T {
        if self.begins_attempt_after(0) {
            self.attempt(make)
        } else {
            self.wait_unless_poisoned(kind)
        }
    }

    /// As `wait`, but panics if an attempt has panicked and no other has begun since.
    #[track_caller]
    fn wait_unless_poisoned(&self, kind: &str) -> &T {
        let mut number = 1;
        loop {
            if let Some(value) = self.await_attempt(number) {
                return value;
            }
            let begun = self.attempts_begun.load(&self.attempts_begun_object, Relaxed);
            assert!(begun > number, "{kind} instance has previously been poisoned");
            number += 1;
        }
    }

    fn read_after_wait(&self, site: Site) -> &T {
        self.attempts_ended.note(site, || "reads");
        self.value.get().expect("an attempt has succeeded")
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
        monitor.follow("for a value in", site, |ended| ended.has_succeeded);
        monitor.object.acquire();
        self.read_after_wait(site)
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

impl<T> From<T> for OnceLock<T> {
    #[track_caller]
    fn from(value: T) -> Self {
        let cell = Self::new();
        cell.get_or_init(|| value);
        cell
    }
}

impl<T: Clone> Clone for OnceLock<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        match self.get() {
            Some(value) => Self::from(value.clone()),
            None => Self::new(),
        }
    }
}

impl<T: PartialEq> PartialEq for OnceLock<T> {
    #[track_caller]
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl<T: Eq> Eq for OnceLock<T> {}

impl<T: fmt::Debug> fmt::Debug for OnceLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// See [`std::sync::Once`].
pub struct Once(OnceLock<()>);

/// See [`std::sync::OnceState`].
#[derive(Debug)]
pub struct OnceState {
    poisoned: bool,
}

impl OnceState {
    /// See [`std::sync::OnceState::is_poisoned`].
    pub fn is_poisoned(&self) -> bool {
        self.poisoned
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}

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
        self.0.initialise_unless_poisoned("Once", work);
    }

    /// See [`std::sync::Once::call_once_force`].
    #[track_caller]
    pub fn call_once_force(&self, work: impl FnOnce(&OnceState)) {
        self.0.initialise(|poisoned| work(&OnceState { poisoned }));
    }

    /// See [`std::sync::Once::wait`].
    #[track_caller]
    pub fn wait(&self) {
        self.0.wait_unless_poisoned("Once");
    }

    /// See [`std::sync::Once::wait_force`].
    #[track_caller]
    pub fn wait_force(&self) {
        self.0.wait();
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
        Self::cell(this).initialise_unless_poisoned("LazyLock", || {
            let make = this.make.lock().unwrap_or_else(PoisonError::into_inner).take();
            make.expect("there is only one attempt")()
        })
    }

    /// See [`std::sync::LazyLock::force_mut`].
    #[track_caller]
    pub fn force_mut(this: &mut Self) -> &mut T {
        Self::force(this);
        Self::get_mut(this).expect("it has been forced")
    }
}

// These are not methods, which would hide the value's own methods of the same names.
impl<T, F> LazyLock<T, F> {
    fn cell(this: &Self) -> &OnceLock<T> {
        this.cell.attempts_ended.object.belongs_to(this);
        &this.cell
    }

    /// See [`std::sync::LazyLock::get`].
    #[track_caller]
    pub fn get(this: &Self) -> Option<&T> {
        Self::cell(this).get()
    }

    /// See [`std::sync::LazyLock::get_mut`].
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        this.cell.get_mut()
    }
}

impl<T, F: FnOnce() -> T> Deref for LazyLock<T, F> {
    type Target = T;

    #[track_caller]
    fn deref(&self) -> &T {
        Self::force(self)
    }
}

impl<T, F: FnOnce() -> T> DerefMut for LazyLock<T, F> {
    #[track_caller]
    fn deref_mut(&mut self) -> &mut T {
        Self::force_mut(self)
    }
}

impl<T: Default> Default for LazyLock<T> {
    #[track_caller]
    fn default() -> Self {
        Self::new(T::default)
    }
}

impl<T: fmt::Debug, F> fmt::Debug for LazyLock<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tuple = f.debug_tuple("LazyLock");
        match self.cell.value.get() {
            Some(value) => tuple.field(value),
            None => tuple.field(&format_args!("<uninit>")),
        };
        tuple.finish()
    }
}
