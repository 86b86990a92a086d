//! The programs, compiled against stock loom. Nothing of the harness takes part.

#[path = "programs/mod.rs"]
mod programs;

pub(crate) use programs::PROGRAMS;

mod primitives {
    pub(super) use loom::cell::UnsafeCell;
    pub(super) use loom::hint::spin_loop;
    pub(super) use loom::sync::atomic::{AtomicBool, AtomicUsize, fence};
    pub(super) use loom::sync::{Arc, Condvar, Mutex, RwLock, mpsc};
    pub(super) use loom::thread;
}

/// Explores all of `body`, whatever limits the environment sets, and counts the executions.
pub(crate) fn explore(body: fn()) -> u64 {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = None;
    builder.max_permutations = None;
    builder.max_duration = None;
    builder.checkpoint_file = None;
    builder.location = false;
    builder.log = false;

    let executions = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&executions);
    builder.check(move || {
        counter.fetch_add(1, Relaxed);
        body();
    });
    executions.load(Relaxed)
}
