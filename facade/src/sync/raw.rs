//! The real locks under the facade's: parking_lot's or std's, and a spinlock. They hold no data,
//! which `lock` keeps beside them.

use std::sync::atomic::{AtomicBool, Ordering};

#[cfg(feature = "parking_lot")]
pub(super) use parking_lot::{
    Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};
#[cfg(not(feature = "parking_lot"))]
pub(super) use unpoisoned::{
    Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard,
};

/// Aborts the process when it is dropped. It guards code that must not unwind, which forgets it at
/// the end.
#[cfg(any(feature = "model", not(feature = "parking_lot")))]
pub(super) struct AbortOnUnwind;

#[cfg(any(feature = "model", not(feature = "parking_lot")))]
impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// std's locks with parking_lot's signatures.
#[cfg(not(feature = "parking_lot"))]
mod unpoisoned {
    use std::sync::{PoisonError, TryLockError, TryLockResult, WaitTimeoutResult};
    pub(crate) use std::sync::{RwLockReadGuard, RwLockWriteGuard};
    use std::time::Duration;

    use super::AbortOnUnwind;

    fn granted<G>(attempt: TryLockResult<G>) -> Option<G> {
        match attempt {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

    /// Holds std's guard. It is `None` only during a wait, since std's `Condvar` takes the guard by
    /// value.
    pub(crate) struct MutexGuard<'a, T>(Option<std::sync::MutexGuard<'a, T>>);

    impl<T> Mutex<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(std::sync::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            granted(self.0.try_lock()).map(|guard| MutexGuard(Some(guard)))
        }
    }

    pub(crate) struct Condvar(std::sync::Condvar);

    /// std's waits may panic, and would then release the lock while the caller's guard can still
    /// reach the data. So a panic in a wait aborts the process.
    impl Condvar {
        pub(crate) const fn new() -> Self {
            Self(std::sync::Condvar::new())
        }

        pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            let held = guard.0.take().expect("not in a wait");
            let abort = AbortOnUnwind;
            guard.0 = Some(self.0.wait(held).unwrap_or_else(PoisonError::into_inner));
            std::mem::forget(abort);
        }

        pub(crate) fn wait_for<T>(
            &self,
            guard: &mut MutexGuard<'_, T>,
            limit: Duration,
        ) -> WaitTimeoutResult {
            let held = guard.0.take().expect("not in a wait");
            let abort = AbortOnUnwind;
            let (held, result) =
                self.0.wait_timeout(held, limit).unwrap_or_else(PoisonError::into_inner);
            guard.0 = Some(held);
            std::mem::forget(abort);
            result
        }

        pub(crate) fn notify_one(&self) {
            self.0.notify_one();
        }

        pub(crate) fn notify_all(&self) {
            self.0.notify_all();
        }
    }

    pub(crate) struct RwLock<T>(std::sync::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) const fn new(value: T) -> Self {
            Self(std::sync::RwLock::new(value))
        }

        pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
            self.0.read().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
            self.0.write().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
            granted(self.0.try_read())
        }

        pub(crate) fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
            granted(self.0.try_write())
        }
    }
}

/// Repeats `attempt` for about as long as a short critical section lasts, and then calls `wait`.
///
/// The locks spin by themselves too, but they give up sooner, and the system call that puts a
/// thread to sleep costs more than most of our critical sections.
#[inline]
pub(super) fn spin_then_wait<G>(attempt: impl Fn() -> Option<G>, wait: impl FnOnce() -> G) -> G {
    #[cold]
    fn contend<G>(attempt: impl Fn() -> Option<G>, wait: impl FnOnce() -> G) -> G {
        let spin = |_| {
            (0..4).for_each(|_| std::hint::spin_loop());
            attempt()
        };
        (0..128).find_map(spin).unwrap_or_else(wait)
    }
    attempt().unwrap_or_else(|| contend(attempt, wait))
}

pub(super) struct RawSpinLock(AtomicBool);

pub(super) struct RawSpinGuard<'a>(&'a AtomicBool);

impl RawSpinLock {
    /// After this many spins the holder has probably been descheduled, so the waiter yields its
    /// core.
    const SPINS_BEFORE_YIELD: u32 = 100;

    pub(super) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    #[inline]
    pub(super) fn try_lock(&self) -> Option<RawSpinGuard<'_>> {
        (!self.0.swap(true, Ordering::Acquire)).then(|| RawSpinGuard(&self.0))
    }

    #[inline]
    pub(super) fn lock(&self) -> RawSpinGuard<'_> {
        let mut spins = 0;
        loop {
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            while self.0.load(Ordering::Relaxed) {
                if spins < Self::SPINS_BEFORE_YIELD {
                    spins += 1;
                    std::hint::spin_loop();
                } else {
                    std::thread::yield_now();
                }
            }
        }
    }
}

impl Drop for RawSpinGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(false, Ordering::Release);
    }
}
