//! An execution graph: the events of each thread, and the order of the writes to each location.
//!
//! An event is named by its thread and its index there, and so keeps its name when others are
//! removed. It names a location and not an address, because each run of the program makes its objects
//! anew. `memory` binds a run's objects to locations as it meets them.

use std::sync::atomic::Ordering::{self, AcqRel, Acquire, Release, SeqCst};

use latchwork_facade::model::{Conditions, Site};
use smallvec::SmallVec;

use super::view::{Past, ThreadId, Tick, View};
use crate::explore::grown_to;

/// An atomic, or an object such as a lock whose operations form one chain.
pub(super) type LocationId = usize;

/// A write's place in its location's modification order. Zero stands for the initial value.
pub(super) type Rank = u32;

/// The order in which events were added to the graph.
pub(super) type Stamp = u32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EventId {
    thread: u32,
    index: u32,
}

impl EventId {
    pub(super) fn new(thread: ThreadId, index: usize) -> Self {
        Self { thread: thread as u32, index: index as u32 }
    }

    pub(super) fn thread(self) -> ThreadId {
        self.thread as usize
    }

    pub(super) fn index(self) -> usize {
        self.index as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EventKind {
    /// A load, or a compare-and-swap that fails.
    Read,
    Write,
    /// A read-modify-write that writes.
    Update,
    /// An operation on a lock, a channel or the like. It reads from the one before it on that object.
    Sync,
    /// A `SeqCst` fence. The weaker ones only change their thread's views.
    Fence,
    /// The start of a thread, or the end of a wait that competes with nothing, such as a join.
    Follow,
    Spawn(u32),
    /// Takes this one of some options. The first is the default.
    Choice(u32),
}

/// What is known of a read-modify-write before it reads.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub success: Ordering,
    pub failure: Ordering,
    /// For a compare-and-swap, the value that it must read in order to write.
    pub expected: Option<u64>,
    pub may_fail_spuriously: bool,
}

#[derive(Clone)]
pub(super) struct Event {
    pub id: EventId,
    pub kind: EventKind,
    pub site: Option<Site>,
    pub tick: Tick,
    pub stamp: Stamp,
    /// Its thread's past just before it.
    pub before: Past,
    /// The same, with the event itself and whatever it has read from.
    pub after: Past,

    // The rest is for an event that has a location.
    pub location: LocationId,
    pub order: Ordering,
    /// The write that it reads, or `None` for the initial value. A `Write` reads nothing, and is put
    /// right after this one when it is added.
    pub source: Option<EventId>,
    pub attempt: Option<Attempt>,
    /// It is a weak compare-and-swap that fails, or a choice to wake, for no reason.
    pub is_spurious: bool,
    /// It only repeats a turn of a loop that waits, and so has no alternatives.
    pub is_idle: bool,
    /// Its thread has done nothing else since its previous event, which is on the same location.
    pub continues_run: bool,
    /// The index of its thread's previous event on this location.
    pub previous_here: Option<u32>,

    // The rest is for an event that writes.
    pub rank: Rank,
    /// What it wrote in the latest run. An address differs from one run to the next.
    pub value: u64,
    /// The index of its step in the latest run.
    pub step: u32,
    /// What an acquire that reads from it learns.
    pub published: View,
    /// For a `Sync`, which waits could have ended just before it.
    pub conditions: Conditions,
    /// The graph was made by letting this event go ahead of an earlier one.
    pub has_revisited: bool,
    /// In a replay, how many of its readers are yet to run.
    pub pending_readers: u32,
}

pub(super) fn acquires(order: Ordering) -> bool {
    matches!(order, Acquire | AcqRel | SeqCst)
}

pub(super) fn releases(order: Ordering) -> bool {
    matches!(order, Release | AcqRel | SeqCst)
}

impl Event {
    /// An event that has no location, and no stamp until it is added to a graph.
    pub(super) fn new(id: EventId, kind: EventKind, site: Option<Site>, before: &Past) -> Self {
        let tick = before.ordered.get(id.thread()) + 1;
        let mut after = before.clone();
        after.set(id.thread(), tick);
        Self {
            id,
            kind,
            site,
            tick,
            stamp: Stamp::MAX,
            before: before.clone(),
            after,
            location: LocationId::MAX,
            order: Ordering::Relaxed,
            source: None,
            attempt: None,
            is_spurious: false,
            is_idle: false,
            continues_run: false,
            previous_here: None,
            rank: 0,
            value: 0,
            step: 0,
            published: View::default(),
            conditions: 0,
            has_revisited: false,
            pending_readers: 0,
        }
    }

    pub(super) fn reads(&self) -> bool {
        matches!(self.kind, EventKind::Read | EventKind::Update | EventKind::Sync)
    }

    pub(super) fn writes(&self) -> bool {
        matches!(self.kind, EventKind::Write | EventKind::Update | EventKind::Sync)
    }

    pub(super) fn has_location(&self) -> bool {
        self.reads() || self.writes()
    }

    /// Whether the view includes this event.
    pub(super) fn is_in(&self, view: &View) -> bool {
        self.tick <= view.get(self.id.thread())
    }

    /// Makes it read from `source`, with the order that it has.
    pub(super) fn read_from(&mut self, source: Option<&Event>) {
        self.source = source.map(|source| source.id);
        let Some(source) = source else { return };
        self.after.causal.join(&source.after.causal);
        if acquires(self.order) {
            self.after.ordered.join(&source.published);
        }
    }
}

#[derive(Default)]
pub(super) struct Location {
    /// In modification order.
    pub writes: Vec<EventId>,
    /// For each thread, the index of its last event here.
    last: SmallVec<[Option<u32>; 4]>,
    /// In a replay, how many readers of the initial value are yet to run.
    pub pending_readers: u32,
}

#[derive(Default)]
pub(super) struct Graph {
    pub threads: Vec<Vec<Event>>,
    /// Those past `location_count` are empty, and kept for their memory.
    locations: Vec<Location>,
    location_count: usize,
    pub next_stamp: Stamp,
}

impl std::ops::Index<EventId> for Graph {
    type Output = Event;

    #[inline]
    fn index(&self, id: EventId) -> &Event {
        &self.threads[id.thread()][id.index()]
    }
}

impl std::ops::IndexMut<EventId> for Graph {
    #[inline]
    fn index_mut(&mut self, id: EventId) -> &mut Event {
        &mut self.threads[id.thread()][id.index()]
    }
}

impl Graph {
    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        self.threads.iter().flatten()
    }

    pub(super) fn events_of(&self, thread: ThreadId) -> &[Event] {
        self.threads.get(thread).map_or(&[], Vec::as_slice)
    }

    pub(super) fn location(&self, location: LocationId) -> &Location {
        &self.locations[location]
    }

    pub(super) fn location_mut(&mut self, location: LocationId) -> &mut Location {
        &mut self.locations[location]
    }

    pub(super) fn location_count(&self) -> usize {
        self.location_count
    }

    pub(super) fn add_location(&mut self) -> LocationId {
        let location = self.location_count;
        self.reserve_location(location);
        location
    }

    fn reserve_location(&mut self, location: LocationId) {
        grown_to(&mut self.locations, location);
        self.location_count = self.location_count.max(location + 1);
    }

    pub(super) fn newest_rank(&self, location: LocationId) -> Rank {
        self.locations[location].writes.len() as Rank
    }

    /// `None` for the initial value, and past the newest write.
    #[inline]
    pub(super) fn write_at(&self, location: LocationId, rank: Rank) -> Option<&Event> {
        let id = self.locations[location].writes.get((rank as usize).checked_sub(1)?)?;
        Some(&self[*id])
    }

    #[inline]
    pub(super) fn rank_of(&self, write: Option<EventId>) -> Rank {
        write.map_or(0, |write| self[write].rank)
    }

    /// The rank of the write that an access makes, or else of the one that it reads.
    #[inline]
    pub(super) fn rank_seen(&self, access: &Event) -> Rank {
        if access.writes() { access.rank } else { self.rank_of(access.source) }
    }

    /// A thread's events on a location, latest first.
    #[inline]
    pub(super) fn accesses(
        &self,
        location: LocationId,
        thread: ThreadId,
    ) -> impl Iterator<Item = &Event> {
        let events = self.events_of(thread);
        let at = move |index: Option<u32>| index.map(|index| &events[index as usize]);
        let last = self.locations[location].last.get(thread).copied().flatten();
        std::iter::successors(at(last), move |event| at(event.previous_here))
    }

    /// The oldest write that coherence lets an access read or follow, if `ordered` happens before it.
    pub(super) fn floor(&self, location: LocationId, ordered: &View) -> Rank {
        let newest = self.newest_rank(location);
        if self.write_at(location, newest).is_none_or(|write| write.is_in(ordered)) {
            return newest;
        }
        let last_known =
            |(thread, tick)| self.accesses(location, thread).find(|it| it.tick <= tick);
        ordered.iter().filter_map(last_known).map(|it| self.rank_seen(it)).max().unwrap_or(0)
    }

    /// Adds an event at the end of its thread, with the next stamp unless it has one. A write goes
    /// right after its `source`.
    pub(super) fn push(&mut self, mut event: Event) {
        let id = event.id;
        if event.stamp == Stamp::MAX {
            event.stamp = self.next_stamp;
            self.next_stamp += 1;
        }
        let inserted_at = event.writes().then(|| self.rank_of(event.source));
        let location = event.location;
        if event.has_location() {
            self.reserve_location(location);
            let last = &mut self.locations[location].last;
            while last.len() <= id.thread() {
                last.push(None);
            }
            event.previous_here = last[id.thread()].replace(id.index);
        }
        let events = grown_to(&mut self.threads, id.thread());
        debug_assert_eq!(events.len(), id.index());
        events.push(event);
        if let Some(place) = inserted_at {
            self.locations[location].writes.insert(place as usize, id);
            self.renumber(location, place as usize);
        }
    }

    /// Removes a thread's last event, which no other may depend on.
    pub(super) fn pop(&mut self, thread: ThreadId) -> Event {
        let event = self.threads[thread].pop().expect("the thread has an event");
        if event.has_location() {
            self.locations[event.location].last[thread] = event.previous_here;
        }
        if event.writes() {
            let place = event.rank as usize - 1;
            self.locations[event.location].writes.remove(place);
            self.renumber(event.location, place);
        }
        event
    }

    fn renumber(&mut self, location: LocationId, from: usize) {
        for (place, id) in self.locations[location].writes.iter().enumerate().skip(from) {
            self.threads[id.thread()][id.index()].rank = place as Rank + 1;
        }
    }

    /// Takes the graph back to what it was before the event with this stamp was added.
    pub(super) fn truncate(&mut self, stamp: Stamp) {
        for thread in 0..self.threads.len() {
            while self.threads[thread].last().is_some_and(|event| event.stamp >= stamp) {
                self.pop(thread);
            }
        }
        self.next_stamp = stamp;
        self.drop_empty_locations();
    }

    pub(super) fn clear(&mut self) {
        self.threads.iter_mut().for_each(Vec::clear);
        for location in &mut self.locations[..self.location_count] {
            location.writes.clear();
            location.last.clear();
        }
        self.location_count = 0;
        self.next_stamp = 0;
    }

    /// Becomes a copy of those events of `other` that are kept, which must be a prefix of each thread.
    pub(super) fn copy_from(&mut self, other: &Self, is_kept: impl Fn(&Event) -> bool) {
        self.clear();
        self.next_stamp = other.next_stamp;
        for (thread, events) in other.threads.iter().enumerate() {
            let kept = &events[..events.partition_point(&is_kept)];
            grown_to(&mut self.threads, thread).extend_from_slice(kept);
        }
        for (id, location) in other.locations[..other.location_count].iter().enumerate() {
            self.reserve_location(id);
            let is_copied = |event: EventId| event.index() < self.threads[event.thread()].len();
            let copy = &mut self.locations[id];
            copy.writes.extend(location.writes.iter().filter(|&&write| is_copied(write)));
            let last = |thread| other.accesses(id, thread).find(|it| is_copied(it.id));
            copy.last.clear();
            copy.last.extend((0..location.last.len()).map(|thread| Some(last(thread)?.id.index)));
            self.renumber(id, 0);
        }
        self.drop_empty_locations();
    }

    /// Only those at the end can go, since events name locations by number.
    fn drop_empty_locations(&mut self) {
        let is_used = |location: &Location| location.last.iter().any(Option::is_some);
        let last_used = self.locations[..self.location_count].iter().rposition(is_used);
        self.location_count = last_used.map_or(0, |last| last + 1);
    }
}
