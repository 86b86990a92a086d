//! The programs, compiled against the facade and explored by `dpor`.

use latchwork_harness::{Checker, Scenario};

#[path = "programs/mod.rs"]
mod programs;

pub(crate) use programs::PROGRAMS;

mod primitives {
    pub(super) use latchwork_facade::cell::UnsafeCell;
    pub(super) use latchwork_facade::hint::spin_loop;
    pub(super) use latchwork_facade::sync::poison::{Condvar, Mutex, RwLock};
    pub(super) use latchwork_facade::sync::{Arc, AtomicBool, AtomicUsize, fence, mpsc};
    pub(super) use latchwork_facade::thread;
}

/// Explores all of `body`, and counts the executions.
pub(crate) fn explore(name: &'static str, body: fn()) -> u64 {
    Scenario::of(name, body).dpor().run_here(Checker::Dpor).executions
}
