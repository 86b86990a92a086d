//! The `Barrier` of builds with `model`.
//!
//! What each thread of a round did before its `wait` happens before every `wait` of that round
//! returns. Nothing else is ordered, so a thread that is slow to leave learns nothing of the next.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::model::{Monitor, Object};

/// See [`std::sync::Barrier`].
pub struct Barrier {
    rounds: Monitor<Rounds>,
    threads: usize,
}

struct Rounds {
    completed: u64,
    /// How many threads have arrived in the current round.
    arrived: usize,
    /// Each thread of the current round releases it on arriving, and acquires it on leaving.
    meeting: Option<Arc<Object>>,
}

/// See [`std::sync::BarrierWaitResult`].
#[derive(Debug)]
pub struct BarrierWaitResult {
    is_leader: bool,
}

impl Barrier {
    /// See [`std::sync::Barrier::new`].
    #[track_caller]
    pub const fn new(threads: usize) -> Self {
        let rounds = Rounds { completed: 0, arrived: 0, meeting: None };
        Self { rounds: Monitor::new(Object::unlabelled("Barrier"), rounds), threads }
    }

    /// See [`std::sync::Barrier::wait`]. As in std, the last thread to arrive is the leader.
    #[track_caller]
    pub fn wait(&self) -> BarrierWaitResult {
        let monitor = &self.rounds;
        let site = Location::caller();
        monitor.object.belongs_to(self);
        let mut rounds = monitor.arrive(site);
        let round = rounds.completed;
        let meeting = rounds.meeting.get_or_insert_with(|| monitor.object.part().into()).clone();
        rounds.arrived += 1;
        let is_leader = rounds.arrived >= self.threads;
        if is_leader {
            *rounds = Rounds { completed: round + 1, arrived: 0, meeting: None };
        }
        drop(rounds);
        meeting.release();
        monitor.note(site, || if is_leader { "arrives last at" } else { "arrives at" });
        if is_leader {
            monitor.wake();
        } else {
            monitor.follow("for the others at", site, |rounds| rounds.completed > round);
            monitor.note(site, || "passes");
        }
        meeting.acquire();
        BarrierWaitResult { is_leader }
    }
}

impl BarrierWaitResult {
    /// See [`std::sync::BarrierWaitResult::is_leader`].
    pub fn is_leader(&self) -> bool {
        self.is_leader
    }
}

impl fmt::Debug for Barrier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Barrier").finish_non_exhaustive()
    }
}
