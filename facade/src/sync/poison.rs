//! The locks with std's signatures, for code that calls `lock().unwrap()`.
//!
//! Without `model` they are std's. With it they are built on the facade's own locks, and poison as
//! std's do.

pub use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

#[cfg(feature = "model")]
pub use modelled::*;
#[cfg(not(feature = "model"))]
pub use real::*;

#[cfg(feature = "model")]
mod flag;
#[cfg(feature = "model")]
mod modelled;

#[cfg(not(feature = "model"))]
mod real {
    pub use std::sync::{MutexGuard, RwLockReadGuard, RwLockWriteGuard, WaitTimeoutResult};

    /// See [`std::sync::Condvar`].
    pub type Condvar = std::sync::Condvar;
    /// See [`std::sync::Mutex`].
    pub type Mutex<T> = std::sync::Mutex<T>;
    /// See [`std::sync::RwLock`].
    pub type RwLock<T> = std::sync::RwLock<T>;
}
