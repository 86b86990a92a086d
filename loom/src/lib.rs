//! The interface of [loom](https://docs.rs/loom/0.7) 0.7, over Latchwork's RC11 model checker.
//!
//! A crate's loom tests run here unchanged, once its manifest names this package:
//!
//! ```toml
//! [target.'cfg(loom)'.dev-dependencies]
//! loom = { package = "latchwork-loom", path = "../latchwork/loom" }
//! ```
//!
//! ```
//! # use latchwork_loom as loom;
//! use loom::sync::Arc;
//! use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
//!
//! loom::model(|| {
//!     let count = Arc::new(AtomicUsize::new(0));
//!     let other = Arc::clone(&count);
//!     let thread = loom::thread::spawn(move || other.fetch_add(1, Relaxed));
//!     count.fetch_add(1, Relaxed);
//!     thread.join().unwrap();
//!     assert_eq!(count.load(Relaxed), 2);
//! });
//! ```
//!
//! The types work only inside [`model()`], and panic elsewhere. docs/loom.md in the repository says
//! how to read a failure, and where this differs from loom.

#![deny(missing_docs, missing_debug_implementations)]

pub mod alloc;
pub mod cell;
mod execution;
#[cfg(feature = "futures")]
pub mod future;
pub mod hint;
pub mod lazy_static;
mod leaks;
pub mod model;
pub mod sync;
pub mod thread;

use latchwork_facade::model::{Exploration, set_exploration};
pub use model::model;

/// Loom's limit on threads, and the default of [`max_threads`](model::Builder::max_threads). It is no
/// limit here.
pub const MAX_THREADS: usize = 5;

/// Has the search try the alternatives to what happens from here on. It undoes [`stop_exploring`], or
/// starts a search that has [`expect_explicit_explore`](model::Builder::expect_explicit_explore).
#[track_caller]
pub fn explore() {
    execution::require();
    set_exploration(Exploration::On);
}

/// Until [`explore`] is called, no thread is preempted, and each load sees the newest value.
#[track_caller]
pub fn stop_exploring() {
    execution::require();
    set_exploration(Exploration::Off);
}

/// As [`stop_exploring`], for the rest of this execution. [`explore`] does not undo it.
#[track_caller]
pub fn skip_branch() {
    execution::require();
    set_exploration(Exploration::OffForGood);
}
