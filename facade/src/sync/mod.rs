//! Atomics, locks, threads and randomness.
//!
//! Locks do not poison. Under `model`, every acquisition is checked against the house rules, with
//! or without a backend: see `model::rules`.

mod atomic;
mod label;
mod lock;
mod raw;
mod table;
pub mod thread;

pub use atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize, Ordering, fence};
pub use label::Label;
pub use lock::{Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use lock::{SpinLock, SpinLockGuard};
/// Reference counts are not modelled: to a checker, dropping an `Arc` orders nothing.
pub use std::sync::Arc;
pub use table::{AtomicU32Table, AtomicU64Table};

/// A number for identifiers, not for secrets. A backend supplies the same series in each execution.
pub fn random_u64() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    #[cfg(feature = "model")]
    if let Some(backend) = crate::model::backend() {
        return backend.random();
    }
    RandomState::new().hash_one(std::time::SystemTime::now())
}
