//! Adds or replays the events that are not accesses to atomics.

use latchwork_facade::model::Site;

use super::SearchState;
use crate::explore::dpor::graph::{Event, EventId, EventKind};
use crate::explore::dpor::retries::Spurious;
use crate::explore::dpor::revisit;
use crate::explore::dpor::view::ThreadId;
use crate::explore::dpor::worklist::Continuation;
use crate::explore::execution::{Enabled, SyncOperation};

/// The program did not do what the graph says that it did before.
pub(super) struct Diverged;

impl SearchState {
    /// If the thread's next event is in the graph, checks that it is the one that the program has come
    /// to, and counts it as replayed. The caller then runs it.
    pub(super) fn replay(
        &mut self,
        thread: ThreadId,
        site: Option<Site>,
        is_expected: impl FnOnce(EventKind) -> bool,
    ) -> Result<Option<EventId>, Diverged> {
        let Some(event) = self.memory.planned(thread) else { return Ok(None) };
        let is_same_site = event.site.map(std::ptr::from_ref) == site.map(std::ptr::from_ref)
            || event.site == site;
        if !is_same_site
            || !is_expected(event.kind)
            || event.tick != self.memory.tick_of(thread) + 1
        {
            return self.diverge().map(|()| None);
        }
        let id = event.id;
        self.memory.note_replayed(thread);
        self.run.unreplayed -= 1;
        Ok(Some(id))
    }

    /// Runs an event that has no alternatives. It is drafted unless it is in the graph.
    pub(super) fn run_plain_event(
        &mut self,
        thread: ThreadId,
        site: Option<Site>,
        is_expected: impl FnOnce(EventKind) -> bool,
        draft: impl FnOnce(&Self) -> Event,
    ) -> Result<EventId, Diverged> {
        if self.replay(thread, site, is_expected)?.is_none() {
            let event = draft(self);
            self.memory.graph.push(event);
        }
        Ok(self.memory.run_event(thread))
    }

    /// Returns the new thread's number, which is the first that the graph does not use.
    pub(super) fn spawn(&mut self, parent: ThreadId) -> Result<ThreadId, Diverged> {
        let draft = |state: &Self| {
            let graph = &state.memory.graph;
            let is_used = |&thread: &usize| {
                let is_spawn = |it: &Event| it.kind == EventKind::Spawn(thread as u32);
                !graph.events_of(thread).is_empty() || graph.events().any(is_spawn)
            };
            let child = (state.run.first_actors..).find(|it| !is_used(it)).expect("they never end");
            state.memory.draft(parent, EventKind::Spawn(child as u32), None)
        };
        let id =
            self.run_plain_event(parent, None, |kind| matches!(kind, EventKind::Spawn(_)), draft)?;
        let EventKind::Spawn(child) = self.memory.graph[id].kind else {
            unreachable!("it was expected")
        };
        Ok(child as ThreadId)
    }

    /// A draft that has yet to read from its chain.
    pub(super) fn draft_sync(&mut self, thread: ThreadId, operation: SyncOperation) -> Event {
        Event {
            location: self.memory.locate(operation.object),
            is_idle: operation.is_idle,
            ..self.memory.draft(thread, EventKind::Sync, Some(operation.site))
        }
    }

    pub(super) fn add_revisits_by_sync(&mut self, draft: &Event, operation: SyncOperation) {
        let needed = match operation.enabled {
            Enabled::Always if !operation.is_idle => 0,
            Enabled::When(condition) if !operation.is_idle => condition,
            _ => return,
        };
        let graph = &self.memory.graph;
        let is_enabled = |conditions| conditions & needed == needed;
        revisit::by_sync(graph, draft, is_enabled, |it| {
            self.worklist.add(graph, Continuation::Revisit(it))
        });
    }

    pub(super) fn synchronize(
        &mut self,
        thread: ThreadId,
        operation: SyncOperation,
    ) -> Result<(), Diverged> {
        if let Some(id) =
            self.replay(thread, Some(operation.site), |kind| kind == EventKind::Sync)?
        {
            if !self.memory.bind(operation.object, self.memory.graph[id].location) {
                return Err(Diverged);
            }
        } else {
            let mut event = self.draft_sync(thread, operation);
            if !self.run.is_abandoned {
                self.add_revisits_by_sync(&event, operation);
            }
            if let Enabled::AfterAllElse = operation.enabled {
                self.memory.threads.iter().for_each(|it| event.after.causal.join(&it.past.causal));
            }
            let graph = &mut self.memory.graph;
            event.read_from(graph.write_at(event.location, graph.newest_rank(event.location)));
            graph.push(event);
        }
        self.memory.run_event(thread);
        Ok(())
    }

    /// The thread's last event, if it has taken no tick since.
    pub(super) fn event_just_run(&mut self, thread: ThreadId) -> Option<&mut Event> {
        let id = EventId::new(thread, self.memory.threads[thread].events_run.checked_sub(1)?);
        let tick = self.memory.tick_of(thread);
        Some(&mut self.memory.graph[id]).filter(|event| event.tick == tick)
    }

    /// Has the wait that has just ended depend on whatever the thread has acquired since.
    pub(super) fn extend_dependencies(&mut self, thread: ThreadId) {
        let causal = self.memory.threads[thread].past.causal.clone();
        let is_wait = |it: &&mut Event| matches!(it.kind, EventKind::Sync | EventKind::Follow);
        if let Some(event) = self.event_just_run(thread).filter(is_wait) {
            event.after.causal.join(&causal);
        }
    }

    /// Chooses among `options`. If `site` is given, the second option is a spurious wake-up there.
    pub(super) fn choose(
        &mut self,
        thread: ThreadId,
        options: usize,
        site: Option<Site>,
    ) -> Result<usize, Diverged> {
        if self.replay(thread, site, |kind| matches!(kind, EventKind::Choice(_)))?.is_none() {
            let spurious = site.map(|site| self.decide_spurious(thread, site));
            let draft = |state: &Self, option: usize| Event {
                is_spurious: site.is_some() && option == 1,
                ..state.memory.draft(thread, EventKind::Choice(option as u32), site)
            };
            if !self.run.is_abandoned && spurious != Some(Spurious::Omit) {
                for option in (1..options).rev() {
                    let alternative = Continuation::Add(draft(self, option));
                    self.worklist.add(&self.memory.graph, alternative);
                }
            }
            let event = draft(self, usize::from(spurious == Some(Spurious::Force)));
            self.memory.graph.push(event);
        }
        let id = self.memory.run_event(thread);
        let event = &self.memory.graph[id];
        let EventKind::Choice(option) = event.kind else { unreachable!("it was expected") };
        if site.is_some() {
            self.retries.note_attempt(event);
        }
        self.attach_to_operation(id, site.is_some());
        Ok(option as usize)
    }

    /// A choice right after a `Sync`, such as whom to notify, is part of that operation. So the next
    /// event in the chain must depend on it. A choice to wake spuriously is no such part, but it drops
    /// the choices that were attached after it in an earlier run, since this run may not make them.
    fn attach_to_operation(&mut self, choice: EventId, is_wake_up: bool) {
        let (earlier, rest) =
            self.memory.graph.threads[choice.thread()].split_at_mut(choice.index());
        let tick = rest[0].tick;
        let adjacent = earlier.iter_mut().rev().zip((0..tick).rev());
        let mut adjacent = adjacent.take_while(|(event, tick)| event.tick == *tick).map(|it| it.0);
        let operation = adjacent.find(|event| !matches!(event.kind, EventKind::Choice(_)));
        if let Some(operation) = operation.filter(|event| event.kind == EventKind::Sync) {
            let causal = &mut operation.after.causal;
            let end = if is_wake_up { tick.min(causal.get(choice.thread())) } else { tick };
            causal.set(choice.thread(), end);
        }
    }

    /// For a new event that could be spurious.
    pub(super) fn decide_spurious(&mut self, thread: ThreadId, site: Site) -> Spurious {
        if self.run.is_abandoned {
            let is_forced = self.retries.continues_probe(thread, site);
            return if is_forced { Spurious::Force } else { Spurious::Omit };
        }
        let tick = self.memory.tick_of(thread) + 1;
        let decision = self.retries.decide(thread, site, tick, self.memory.graph.next_stamp);
        if decision == Spurious::Force {
            self.abandon();
        }
        decision
    }
}
