//! Atomics, locks, reference counts, once-cells, channels, threads and randomness.
//!
//! Only the locks in [`poison`] poison. In a scenario, every acquisition is checked against the
//! house rules: `lock-order`, `no-reentry` and `short-spinlock`.

#[cfg(feature = "model")]
mod arc;
pub mod atomic;
#[cfg(feature = "model")]
mod barrier;
mod condvar;
mod label;
mod lock;
pub mod mpsc;
#[cfg(feature = "model")]
mod once;
pub mod poison;
mod raw;
#[cfg(feature = "kernel")]
mod table;
pub mod thread;
#[cfg(feature = "kernel")]
mod word_ring;

#[cfg(feature = "model")]
pub use arc::{Arc, Weak};
pub use atomic::{AtomicBool, AtomicI8, AtomicI16, AtomicI32, AtomicI64, AtomicIsize, AtomicPtr};
pub use atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, Ordering};
pub use atomic::{compiler_fence, fence};
#[cfg(feature = "model")]
pub use barrier::{Barrier, BarrierWaitResult};
pub use condvar::{Condvar, WaitTimeoutResult};
pub use label::Label;
#[cfg(feature = "parking_lot")]
pub use lock::RwLockUpgradableReadGuard;
pub use lock::{MappedMutexGuard, MappedRwLockReadGuard, MappedRwLockWriteGuard};
pub use lock::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use lock::{SpinLock, SpinLockGuard};
#[cfg(feature = "model")]
pub use once::{LazyLock, Once, OnceLock, OnceState};
#[cfg(feature = "kernel")]
#[doc(hidden)]
pub use table::{AtomicU32Table, AtomicU64Table};
#[cfg(feature = "kernel")]
#[doc(hidden)]
pub use word_ring::WordRing;

// These are aliases and not re-exports, which clippy's ban on std's types would apply to as well.
/// See [`std::sync::Arc`].
#[cfg(not(feature = "model"))]
pub type Arc<T> = std::sync::Arc<T>;
/// See [`std::sync::Weak`].
#[cfg(not(feature = "model"))]
pub type Weak<T> = std::sync::Weak<T>;
/// See [`std::sync::Barrier`].
#[cfg(not(feature = "model"))]
pub type Barrier = std::sync::Barrier;
/// See [`std::sync::BarrierWaitResult`].
#[cfg(not(feature = "model"))]
pub type BarrierWaitResult = std::sync::BarrierWaitResult;
/// See [`std::sync::LazyLock`].
#[cfg(not(feature = "model"))]
pub type LazyLock<T, F = fn() -> T> = std::sync::LazyLock<T, F>;
/// See [`std::sync::Once`].
#[cfg(not(feature = "model"))]
pub type Once = std::sync::Once;
/// See [`std::sync::OnceLock`].
#[cfg(not(feature = "model"))]
pub type OnceLock<T> = std::sync::OnceLock<T>;
/// See [`std::sync::OnceState`].
#[cfg(not(feature = "model"))]
pub type OnceState = std::sync::OnceState;

/// Types that are std's even under `model`, so that no checker sees them.
pub mod unmodelled {
    /// An `Arc` for code whose behaviour never depends on the reference count. It adds no schedules
    /// to explore. To a checker, dropping it orders nothing, so it cannot hide a data race.
    pub type Arc<T> = std::sync::Arc<T>;
}

/// Returns a random number that is fit for identifiers, but not for secrets. A checker supplies the
/// same series in each execution.
pub fn random_u64() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    #[cfg(feature = "model")]
    if let Some(backend) = crate::model::backend() {
        return backend.random();
    }
    RandomState::new().hash_one(std::time::SystemTime::now())
}
