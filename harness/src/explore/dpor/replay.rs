//! The order in which the events of a graph are run.
//!
//! An event must run after all that it depends on. Beyond that, a write waits for the write before it
//! and for that one's readers, unless nothing else can run. So if some interleaving explains the graph,
//! the replay is such an interleaving. A counterexample then shows a stale read only where it needs
//! one, and a scenario's state outside the facade sees an order that could really happen.

use super::graph::{Event, EventKind};
use super::memory::RunMemory;
use super::view::ThreadId;

/// How well it suits the replay to run an event now, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Readiness {
    /// It depends on something that has not run.
    Blocked,
    /// It would run before a write that precedes it in modification order.
    OvertakesWrite,
    /// It would make a read stale.
    OvertakesRead,
    Ready,
}

impl RunMemory {
    /// Prepares to replay the graph, and returns the number of its events.
    pub(super) fn count_readers(&mut self) -> usize {
        let graph = &mut self.graph;
        (0..graph.location_count()).for_each(|it| graph.location_mut(it).pending_readers = 0);
        graph.threads.iter_mut().flatten().for_each(|event| event.pending_readers = 0);
        let mut count = 0;
        for thread in 0..self.graph.threads.len() {
            for index in 0..self.graph.threads[thread].len() {
                self.pending_readers_beside(thread, index).into_iter().for_each(|it| *it += 1);
                count += 1;
            }
        }
        count
    }

    /// The thread's next event is about to run.
    pub(super) fn note_replayed(&mut self, thread: ThreadId) {
        let index = self.threads[thread].events_run;
        self.pending_readers_beside(thread, index).into_iter().for_each(|it| *it -= 1);
    }

    /// If this event is a `Read`, the count that it is part of.
    fn pending_readers_beside(&mut self, thread: ThreadId, index: usize) -> Option<&mut u32> {
        let &Event { kind, source, location, .. } = &self.graph.threads[thread][index];
        (kind == EventKind::Read).then(|| match source {
            Some(source) => &mut self.graph[source].pending_readers,
            None => &mut self.graph.location_mut(location).pending_readers,
        })
    }

    /// For the thread's next event in the graph. It is `Blocked` if there is none.
    pub(super) fn readiness(&self, thread: ThreadId) -> Readiness {
        let Some(event) = self.planned(thread) else { return Readiness::Blocked };
        let mut needed = event.after.causal.iter();
        if needed.any(|(other, tick)| other != thread && self.tick_of(other) < tick) {
            return Readiness::Blocked;
        }
        if !matches!(event.kind, EventKind::Write | EventKind::Update) {
            return Readiness::Ready;
        }
        let pending_readers = match self.graph.write_at(event.location, event.rank - 1) {
            Some(previous) if !self.has_run(previous.id) => return Readiness::OvertakesWrite,
            Some(previous) => previous.pending_readers,
            None => self.graph.location(event.location).pending_readers,
        };
        if pending_readers == 0 { Readiness::Ready } else { Readiness::OvertakesRead }
    }
}
