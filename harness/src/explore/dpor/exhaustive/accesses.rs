//! Adds or replays an access to an atomic.

use latchwork_facade::model::AtomicOp;

use super::SearchState;
use super::events::Diverged;
use crate::explore::dpor::graph::{Event, EventId, EventKind, Rank};
use crate::explore::dpor::memory::{PendingAccess, Placement};
use crate::explore::dpor::retries::Spurious;
use crate::explore::dpor::revisit;
use crate::explore::dpor::view::ThreadId;
use crate::explore::dpor::worklist::Continuation;
use crate::explore::execution::{AtomicOutcome, AtomicRequest, ObjectId};

impl SearchState {
    /// For an idle turn of a loop. Returns `None` if the access must be an event after all.
    pub(super) fn read_again(
        &mut self,
        actor: usize,
        object: ObjectId,
        request: &AtomicRequest<'_>,
    ) -> Option<AtomicOutcome> {
        let (last, outcome) = self.memory.read_again(self.thread_of(actor), object, request)?;
        let graph = &self.memory.graph;
        let newer = &graph.location(last.location).writes[graph.rank_seen(last) as usize..];
        if self.run.is_abandoned {
            return newer.is_empty().then_some(outcome);
        }
        // Such a read is not maximal, so it is never revisited, and the loop will never see more.
        let was_stale = newer.iter().any(|&write| graph[write].stamp < last.stamp);
        self.run.actors[actor].idles_on_stale_value |= was_stale;
        Some(outcome)
    }

    pub(super) fn access(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        request: &AtomicRequest<'_>,
        is_idle: bool,
        step: usize,
    ) -> Result<AtomicOutcome, Diverged> {
        let is_store = matches!(request.op, AtomicOp::Store(..));
        let is_expected = |kind| match kind {
            EventKind::Write => is_store,
            _ => !is_store && matches!(kind, EventKind::Read | EventKind::Update),
        };
        let planned = self.replay(thread, Some(request.access.site), is_expected)?;
        let location = match planned {
            Some(id) => self.memory.graph[id].location,
            None => self.memory.locate(object),
        };
        let access = PendingAccess { thread, object, location, request, is_idle };
        match planned {
            Some(_) if !self.memory.bind(object, location) => return Err(Diverged),
            Some(id) if self.run.revisited_update == Some(id) => {
                self.complete_update(id, access)?
            }
            Some(_) => {}
            None => self.add_access(access),
        }
        let outcome = self.memory.run_access(access, step).ok_or(Diverged)?;
        if request.is_weak() {
            let event =
                &self.memory.graph.threads[thread][self.memory.threads[thread].events_run - 1];
            self.retries.note_attempt(event);
        }
        Ok(outcome)
    }

    /// Adds an access that reads or follows the newest write, and puts the others on the worklist.
    fn add_access(&mut self, access: PendingAccess<'_>) {
        let site = access.request.access.site;
        let spurious = access.request.is_weak().then(|| self.decide_spurious(access.thread, site));
        let draft = |state: &Self, rank: Rank, fails_spuriously: bool| {
            let mut event = state.memory.draft_access(access, Placement { rank, fails_spuriously });
            if let Some(attempt) = &mut event.attempt {
                attempt.may_fail_spuriously = spurious == Some(Spurious::Offer);
            }
            event
        };
        let newest = self.memory.graph.newest_rank(access.location);
        let default = draft(self, newest, spurious == Some(Spurious::Force));
        if !self.run.is_abandoned && !default.is_idle {
            let floor = self.memory.floor(access);
            for rank in floor..=newest {
                if self.memory.is_within_idle_writes(access.location, rank) {
                    continue;
                }
                let stale = (rank < newest).then(|| draft(self, rank, false));
                let event = stale.as_ref().unwrap_or(&default);
                // A store's revisits do not depend on where it goes in this graph.
                if event.kind == EventKind::Update
                    || event.kind == EventKind::Write && rank == newest
                {
                    self.add_revisits_by_write(event, floor);
                }
                if event.kind == EventKind::Update && spurious == Some(Spurious::Offer) {
                    let failure = draft(self, rank, true);
                    self.worklist.add(&self.memory.graph, Continuation::Add(failure));
                }
                let has_room = self.memory.has_room_after(access.location, rank);
                if let Some(stale) = stale.filter(|it| has_room || !it.writes()) {
                    self.worklist.add(&self.memory.graph, Continuation::Add(stale));
                }
            }
        }
        self.memory.graph.push(default);
    }

    fn add_revisits_by_write(&mut self, write: &Event, floor: Rank) {
        let graph = &self.memory.graph;
        revisit::by_write(graph, write, floor, |it| {
            self.worklist.add(graph, Continuation::Revisit(it))
        });
    }

    /// Drafts a revisited update again, now that what it writes is known, and finds its revisits.
    fn complete_update(&mut self, id: EventId, access: PendingAccess<'_>) -> Result<(), Diverged> {
        let planned = self.memory.graph.pop(id.thread());
        let rank = self.memory.graph.rank_of(planned.source);
        let update = Event {
            stamp: planned.stamp,
            attempt: planned.attempt,
            is_idle: false,
            ..self.memory.draft_access(access, Placement { rank, fails_spuriously: false })
        };
        if update.kind != EventKind::Update {
            return Err(Diverged);
        }
        self.add_revisits_by_write(&update, rank);
        if self.run.is_consistent {
            self.memory.graph.push(update);
        } else {
            self.abandon();
            self.add_access(access);
        }
        Ok(())
    }
}
