//! Stand-ins for [`std::sync`].

mod arc;
pub mod atomic;
mod barrier;
mod condvar;
mod lock;
pub mod mpsc;
mod notify;

pub use std::sync::{LockResult, TryLockResult};

pub use arc::Arc;
pub use barrier::Barrier;
pub use condvar::{Condvar, WaitTimeoutResult};
pub use latchwork_facade::sync::poison::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};
pub use lock::{Mutex, RwLock};
pub use notify::Notify;
#[cfg(feature = "futures")]
pub(crate) use notify::Waiter;
