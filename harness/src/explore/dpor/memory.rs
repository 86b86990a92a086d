//! The memory of one run of a program: its graph, what each thread knows, and which location each
//! object is.
//!
//! An event is first *drafted*, which changes nothing, so a search can draft several and keep those
//! that it does not take. It is then pushed onto the graph and *run*. A replay runs events that are
//! in the graph already.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{AtomicOp, Hold, Site, Word};

use super::graph::{Attempt, Event, EventId, EventKind, Graph, LocationId, Rank};
use super::graph::{acquires, releases};
use super::seq_cst;
use super::view::{Past, ThreadId, Tick, View};
use crate::explore::allocator::{self, Moment};
use crate::explore::execution::{AtomicOutcome, AtomicRequest, ObjectId};
use crate::explore::grown_to;
use crate::explore::trace::Reordering;
use crate::types::rules::CPP20_WARNING;

#[derive(Default)]
pub(super) struct ThreadState {
    pub past: Past,
    /// How many of its events have run.
    pub events_run: usize,
    /// What a relaxed write publishes: the past at the last release fence.
    at_release_fence: View,
    /// What its relaxed reads have seen, and an acquire fence would take in.
    unacquired: View,
    /// The atomic that it accessed last, unless it has done anything else since.
    run_location: Option<LocationId>,
}

#[derive(Default)]
struct ObjectState {
    location: Option<LocationId>,
    initial_value: u64,
    /// Who made it, and when. Only a loom test reports that.
    creation: Option<(ThreadId, Tick)>,
    /// The latest write in modification order that has run. The real atomic holds its value.
    current: Option<EventId>,
    released: Past,
    /// What shared holds of a lock have released. Only an exclusive hold acquires it.
    released_by_readers: Past,
    /// For each thread, the first tick after its latest plain access.
    plain_reads: View,
    plain_writes: View,
    /// The same, for the reads of an atomic that are not atomic.
    unsync_loads: View,
    /// When its memory was allocated, once that has been looked up.
    allocated: Option<Option<Moment>>,
}

/// Where an access goes in its location's history.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    /// The write that it reads, or that it comes right after.
    pub rank: Rank,
    pub fails_spuriously: bool,
}

/// An operation on an atomic that a thread is about to perform.
#[derive(Clone, Copy)]
pub(super) struct PendingAccess<'a> {
    pub thread: ThreadId,
    pub object: ObjectId,
    pub location: LocationId,
    pub request: &'a AtomicRequest<'a>,
    /// Whether the thread is in an idle turn of a loop.
    pub is_idle: bool,
}

#[derive(Default)]
pub(super) struct RunMemory {
    pub graph: Graph,
    pub threads: Vec<ThreadState>,
    objects: Vec<ObjectState>,
    /// Whether each location has been bound to an object.
    is_bound: Vec<bool>,
}

impl RunMemory {
    /// Prepares for another run, of whatever the graph holds.
    pub(super) fn reset(&mut self) {
        self.threads.clear();
        self.objects.clear();
        self.is_bound.clear();
        allocator::clear_log();
    }

    /// Starts a thread, after all that `parent` has done.
    pub(super) fn add_thread(&mut self, thread: ThreadId, parent: Option<ThreadId>) {
        let past = parent.map(|parent| self.threads[parent].past.clone());
        grown_to(&mut self.threads, thread).past = past.unwrap_or_default();
    }

    pub(super) fn tick_of(&self, thread: ThreadId) -> Tick {
        self.threads.get(thread).map_or(0, |state| state.past.ordered.get(thread))
    }

    /// Takes the thread's next tick, for something that is no event.
    pub(super) fn tick(&mut self, thread: ThreadId) {
        let tick = self.tick_of(thread) + 1;
        self.threads[thread].past.set(thread, tick);
        self.threads[thread].run_location = None;
        self.enter(thread);
    }

    /// Whatever is allocated from now on is this thread's.
    pub(super) fn enter(&self, thread: ThreadId) {
        allocator::set_now(Some(Moment { thread: thread as u32, tick: self.tick_of(thread) }));
    }

    fn binding(&mut self, object: ObjectId) -> &mut Option<LocationId> {
        &mut grown_to(&mut self.objects, object).location
    }

    /// The object's location, which is a new one if it has none. Only for use outside a replay.
    pub(super) fn locate(&mut self, object: ObjectId) -> LocationId {
        let known = *self.binding(object);
        known.unwrap_or_else(|| {
            let location = self.graph.add_location();
            *self.binding(object) = Some(location);
            location
        })
    }

    pub(super) fn location_of(&self, object: ObjectId) -> Option<LocationId> {
        self.objects.get(object)?.location
    }

    /// Makes the object the one that a replayed event accesses. False if it cannot be.
    pub(super) fn bind(&mut self, object: ObjectId, location: LocationId) -> bool {
        match self.binding(object).replace(location) {
            Some(known) => known == location,
            None => !std::mem::replace(grown_to(&mut self.is_bound, location), true),
        }
    }

    /// The thread's next event, if it is in the graph already.
    #[inline]
    pub(super) fn planned(&self, thread: ThreadId) -> Option<&Event> {
        self.graph.events_of(thread).get(self.threads[thread].events_run)
    }

    pub(super) fn has_run(&self, id: EventId) -> bool {
        self.threads.get(id.thread()).is_some_and(|state| id.index() < state.events_run)
    }

    /// Drafts the thread's next event, with no location.
    pub(super) fn draft(&self, thread: ThreadId, kind: EventKind, site: Option<Site>) -> Event {
        let state = &self.threads[thread];
        Event::new(EventId::new(thread, state.events_run), kind, site, &state.past)
    }

    /// The value of a write that has run. The current one is in the real atomic, where `get_mut` may
    /// have changed it.
    fn value_of(&self, object: ObjectId, write: Option<EventId>, word: &dyn Word) -> u64 {
        let state = &self.objects[object];
        match write {
            _ if write == state.current => word.get(),
            Some(write) => self.graph[write].value,
            None => state.initial_value,
        }
    }

    /// What the access would write, if it read or followed the write of this rank.
    pub(super) fn written_after(&self, access: PendingAccess<'_>, rank: Rank) -> Option<u64> {
        let source = self.graph.write_at(access.location, rank).map(|it| it.id);
        access.request.written_over(self.value_of(access.object, source, access.request.word))
    }

    /// The oldest write that coherence lets the access read or follow.
    pub(super) fn floor(&self, access: PendingAccess<'_>) -> Rank {
        self.graph.floor(access.location, &self.threads[access.thread].past.ordered)
    }

    /// Whether the write of this rank and the next are both from idle turns of a loop. Nothing is placed
    /// there, since the turns before them offer the same.
    pub(super) fn is_within_idle_writes(&self, location: LocationId, rank: Rank) -> bool {
        let is_idle = |rank| self.graph.write_at(location, rank).is_some_and(|it| it.is_idle);
        is_idle(rank) && is_idle(rank + 1)
    }

    /// Whether a write may go right after this rank: it must not part an update from what that read.
    pub(super) fn has_room_after(&self, location: LocationId, rank: Rank) -> bool {
        self.graph.write_at(location, rank + 1).is_none_or(|next| !next.reads())
    }

    pub(super) fn draft_access(&self, access: PendingAccess<'_>, placement: Placement) -> Event {
        let PendingAccess { thread, location, request, .. } = access;
        let written =
            self.written_after(access, placement.rank).filter(|_| !placement.fails_spuriously);
        let kind = match (request.op, written) {
            (AtomicOp::Store(..), _) => EventKind::Write,
            (_, Some(_)) => EventKind::Update,
            (_, None) => EventKind::Read,
        };
        let state = &self.threads[thread];
        let source = self.graph.write_at(location, placement.rank);
        let mut event = self.draft(thread, kind, Some(request.access.site));
        event.location = location;
        event.order = request.order(written.is_some());
        event.value = written.unwrap_or_default();
        event.is_spurious = placement.fails_spuriously;
        // If another thread has written since its last turn, this one may not be a repeat after all.
        event.is_idle = access.is_idle
            && placement.rank == self.graph.newest_rank(location)
            && source.is_some_and(|source| source.id.thread() == thread);
        event.continues_run = state.run_location == Some(location);
        if let AtomicOp::Modify { success, failure, expected, .. } = request.op {
            event.attempt =
                Some(Attempt { success, failure, expected, may_fail_spuriously: false });
        }
        match kind {
            EventKind::Write => event.source = source.map(|it| it.id),
            _ => event.read_from(source),
        }
        if written.is_some() {
            let own =
                if releases(event.order) { &event.after.ordered } else { &state.at_release_fence };
            event.published = own.clone();
            // An update continues the release sequences that its source is in.
            source
                .filter(|_| kind == EventKind::Update)
                .inspect(|it| event.published.join(&it.published));
        }
        event
    }

    /// Runs the thread's next event, which must be in the graph.
    #[inline]
    pub(super) fn run_event(&mut self, thread: ThreadId) -> EventId {
        let state = &mut self.threads[thread];
        let event = &self.graph.threads[thread][state.events_run];
        state.events_run += 1;
        state.past.copy_from(&event.after);
        state.past.causal.set(thread, event.tick);
        state.run_location = None;
        let id = event.id;
        self.enter(thread);
        id
    }

    /// Runs the thread's next event, which is this access. Returns `None` if the program now writes
    /// where the graph has it not write, or the other way round.
    pub(super) fn run_access(
        &mut self,
        access: PendingAccess<'_>,
        step: usize,
    ) -> Option<AtomicOutcome> {
        let PendingAccess { thread, object, location, request, .. } = access;
        let id = self.run_event(thread);
        let event = &self.graph[id];
        let newest = request.word.get();
        let source = event.source.filter(|_| event.reads());
        let read = if event.reads() { self.value_of(object, source, request.word) } else { newest };
        let written = request.written_over(read).filter(|_| !event.is_spurious);
        if written.is_some() != event.writes() {
            return None;
        }
        let state = &mut self.threads[thread];
        state.run_location = Some(location);
        if let Some(source) = source.filter(|_| !acquires(event.order)) {
            state.unacquired.join(&self.graph[source].published);
        }

        let current = self.objects[object].current;
        let seen = self.graph.rank_seen(event);
        let reordering = (seen < self.graph.rank_of(current)).then(|| {
            let later = self.graph.location(location).writes[seen as usize..].iter();
            let next =
                later.copied().find(|&write| self.has_run(write)).expect("the current one has");
            let next = self.graph[next].step;
            match written {
                Some(_) => Reordering::EarlyWrite { before: next },
                None => Reordering::StaleRead {
                    saw: source.map(|it| self.graph[it].step),
                    missed: next,
                },
            }
        });
        let event = &mut self.graph[id];
        if let (Some(attempt), AtomicOp::Modify { expected, .. }) = (&mut event.attempt, request.op)
        {
            attempt.expected = expected;
        }
        if let Some(value) = written {
            event.value = value;
            event.step = step as u32;
            if reordering.is_none() {
                match self.objects[object].current.replace(id) {
                    Some(overwritten) => self.graph[overwritten].value = newest,
                    None => self.objects[object].initial_value = newest,
                }
                request.word.set(value);
            }
        }
        Some(AtomicOutcome { read, written, newest, reordering })
    }

    /// For an idle turn of a loop: the thread's last access to the atomic, and the outcome of reading
    /// the same write again. `None` if coherence forbids that, or the operation would change the value.
    ///
    /// Such a read is no event. The turns before it have made the same ones, in the same order.
    pub(super) fn read_again(
        &self,
        thread: ThreadId,
        object: ObjectId,
        request: &AtomicRequest<'_>,
    ) -> Option<(&Event, AtomicOutcome)> {
        let location = self.location_of(object)?;
        let last = self.graph.accesses(location, thread).find(|it| self.has_run(it.id))?;
        let ordered = &self.threads[thread].past.ordered;
        let has_learnt_more = !last.after.ordered.covers_others(ordered, thread);
        if has_learnt_more && self.graph.floor(location, ordered) > self.graph.rank_seen(last) {
            return None;
        }
        let source = if last.writes() { Some(last.id) } else { last.source };
        let read = self.value_of(object, source, request.word);
        let written = request.written_over(read);
        let is_harmless = match request.op {
            AtomicOp::Store(..) => false,
            _ => written.is_none_or(|value| value == read && last.kind == EventKind::Update),
        };
        is_harmless
            .then_some((last, AtomicOutcome { read, written, newest: read, reordering: None }))
    }

    /// The part of a fence that changes views. A `SeqCst` fence is an event as well.
    pub(super) fn acquire_at_fence(&mut self, thread: ThreadId, order: Ordering) {
        let state = &mut self.threads[thread];
        state.run_location = None;
        if acquires(order) {
            state.past.ordered.join(&state.unacquired);
        }
    }

    /// For a fence that has taken its tick.
    pub(super) fn release_at_fence(&mut self, thread: ThreadId, order: Ordering) {
        let state = &mut self.threads[thread];
        if releases(order) {
            state.at_release_fence = state.past.ordered.clone();
        }
    }

    pub(super) fn draft_fence(&self, thread: ThreadId, site: Site) -> Event {
        Event { order: Ordering::SeqCst, ..self.draft(thread, EventKind::Fence, Some(site)) }
    }

    pub(super) fn release(&mut self, thread: ThreadId, object: ObjectId, hold: Hold) {
        self.tick(thread);
        let ObjectState { released, released_by_readers, .. } = grown_to(&mut self.objects, object);
        let into = if hold == Hold::Shared { released_by_readers } else { released };
        into.join(&self.threads[thread].past);
    }

    pub(super) fn acquire(&mut self, thread: ThreadId, object: ObjectId, hold: Hold) {
        let state = &mut self.threads[thread];
        let object = grown_to(&mut self.objects, object);
        state.run_location = None;
        state.past.join(&object.released);
        if hold != Hold::Shared {
            state.past.join(&object.released_by_readers);
        }
    }

    /// As `acquire`, but it orders no memory.
    pub(super) fn depend_on(&mut self, thread: ThreadId, object: ObjectId) {
        let released = &grown_to(&mut self.objects, object).released;
        self.threads[thread].past.causal.join(&released.causal);
    }

    /// See [`Engine::false_alarm_warning`](crate::explore::execution::Engine::false_alarm_warning).
    pub(super) fn false_alarm_warning(&self) -> &'static str {
        let mut so_far = Graph::default();
        so_far.copy_from(&self.graph, |event| self.has_run(event.id));
        if seq_cst::is_consistent_in_cpp20(&so_far) { "" } else { CPP20_WARNING }
    }

    /// Records a plain access, and returns whether it races with an earlier one.
    pub(super) fn plain_access(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        writes: bool,
    ) -> bool {
        self.threads[thread].run_location = None;
        self.races(thread, object, writes)
    }

    /// As `plain_access`, but it does not part the thread's accesses to one atomic.
    pub(super) fn races(&mut self, thread: ThreadId, object: ObjectId, writes: bool) -> bool {
        self.races_before(self.tick_of(thread) + 1, thread, object, writes)
    }

    /// As `races`, for an access that the thread's event with this tick comes after.
    pub(super) fn races_before(
        &mut self,
        tick: Tick,
        thread: ThreadId,
        object: ObjectId,
        writes: bool,
    ) -> bool {
        let ordered = &self.threads[thread].past.ordered;
        let ObjectState { plain_reads, plain_writes, .. } = grown_to(&mut self.objects, object);
        let is_ordered = ordered.covers_others(plain_writes, thread)
            && (!writes || ordered.covers_others(plain_reads, thread));
        let latest = if writes { plain_writes } else { plain_reads };
        latest.set(thread, tick.max(latest.get(thread)));
        !is_ordered
    }

    pub(super) fn note_creation(&mut self, thread: ThreadId, object: ObjectId, tick: Tick) {
        let state = grown_to(&mut self.objects, object);
        state.plain_writes.set(thread, tick + 1);
        state.creation = Some((thread, tick));
    }

    /// Whether the thread that makes this access had created the atomic before that tick of its own.
    pub(super) fn was_created_before(&self, access: PendingAccess<'_>, tick: Tick) -> bool {
        let creation = self.objects[access.object].creation;
        creation.is_some_and(|(creator, made_at)| creator == access.thread && made_at < tick)
    }

    pub(super) fn races_with_known_access(&self, thread: ThreadId, object: ObjectId) -> bool {
        let Past { ordered, causal } = &self.threads[thread].past;
        let Some(state) = self.objects.get(object) else { return false };
        let mut accesses = state.plain_reads.iter().chain(state.plain_writes.iter());
        accesses.any(|(other, tick)| ordered.get(other) < tick && tick <= causal.get(other))
    }

    pub(super) fn unsync_load_races(&mut self, thread: ThreadId, object: ObjectId) -> bool {
        let races_with_plain_write = self.plain_access(thread, object, false);
        let ordered = &self.threads[thread].past.ordered;
        self.objects[object].unsync_loads.set(thread, ordered.get(thread) + 1);
        let mut writes =
            self.location_of(object).into_iter().flat_map(|it| &self.graph.location(it).writes);
        races_with_plain_write
            || writes.any(|&it| self.has_run(it) && !self.graph[it].is_in(ordered))
    }

    pub(super) fn races_with_unsync_load(&self, thread: ThreadId, object: ObjectId) -> bool {
        !self.threads[thread].past.ordered.covers_others(&self.objects[object].unsync_loads, thread)
    }

    /// The thread that allocated the object's memory, if `thread` depends on that allocation and is not
    /// ordered after it. Without the dependence, the object came by some way outside the facade.
    pub(super) fn unordered_creator(
        &mut self,
        thread: ThreadId,
        object: ObjectId,
        address: usize,
    ) -> Option<ThreadId> {
        let Past { ordered, causal } = &self.threads[thread].past;
        if ordered.covers_others(causal, thread) {
            return None;
        }
        let allocated = &mut grown_to(&mut self.objects, object).allocated;
        let made = (*allocated.get_or_insert_with(|| allocator::allocation_of(address)))?;
        let creator = made.thread as usize;
        let is_unordered = ordered.get(creator) <= made.tick && made.tick < causal.get(creator);
        (creator != thread && is_unordered).then_some(creator)
    }
}
