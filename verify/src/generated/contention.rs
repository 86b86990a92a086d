//! Counts the actors that hold or await locks, to tell whether an error had a cause.
//!
//! A lock timeout is legitimate only if another actor held a lock at some moment during the call,
//! and a deadlock only if another was waiting. So an actor takes a reading before a call, and if
//! the call fails, asks whether anybody else has been counted since.
//!
//! The counters use `std` directly, so they add no steps to the checker's schedule.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Counts the actors that are in some state, such as holding locks.
#[derive(Default)]
pub(super) struct ActorCounter {
    /// Each guard holds a clone, so the reference count is one more than the number of guards.
    guards: Arc<()>,
    /// How many guards have ever been made. It reveals an actor that came and went during a call.
    arrivals: AtomicUsize,
}

/// Keeps its owner counted until it is dropped.
pub(super) struct CounterGuard {
    _share: Arc<()>,
}

/// The state of a counter at one moment, as seen by an actor that is itself counted.
#[derive(Clone, Copy)]
pub(super) struct CounterReading {
    has_others: bool,
    arrivals: usize,
}

impl ActorCounter {
    pub(super) fn enter(&self) -> CounterGuard {
        self.arrivals.fetch_add(1, Relaxed);
        CounterGuard { _share: Arc::clone(&self.guards) }
    }

    /// Takes a reading. The caller must hold one guard of this counter.
    pub(super) fn reading(&self) -> CounterReading {
        let guards = Arc::strong_count(&self.guards) - 1;
        CounterReading { has_others: guards > 1, arrivals: self.arrivals.load(Relaxed) }
    }

    /// Takes a reading for a caller that holds no guard of this counter, and will have taken one by
    /// the time that it uses the reading.
    pub(super) fn reading_before_entering(&self) -> CounterReading {
        let has_others = Arc::strong_count(&self.guards) > 1;
        CounterReading { has_others, arrivals: self.arrivals.load(Relaxed) + 1 }
    }

    /// Whether another actor was counted when the reading was taken, or has been at any time since.
    pub(super) fn has_overlapped_since(&self, reading: CounterReading) -> bool {
        reading.has_others || self.arrivals.load(Relaxed) > reading.arrivals
    }
}
