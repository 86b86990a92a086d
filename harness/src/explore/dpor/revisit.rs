//! Finds the ways in which a new write can go ahead of events that are in the graph already.
//!
//! A read can only read from a write that was added before it. For it to read a later one, that write
//! *revisits* it: the graph keeps what was added before the read, and what the write depends on, and
//! loses the rest. Many graphs would lose their differences that way, and lead to the same one. So
//! only one of them may revisit: that in which the read, and each event that is lost, is *maximal*.
//! An event is maximal if it made the default choice, which is to read or follow the newest write,
//! given the events before it and those that the new write depends on.
//!
//! This rule is from "Truly Stateless, Optimal Dynamic Partial Order Reduction" (Kokologiannakis,
//! Marmanis, Gladstein and Vafeiadis, POPL 2022). There are two departures:
//!
//! - A read-modify-write is one event and not two, since its write has only one place to go.
//! - A revisited `Sync` is removed, and added again once it is enabled. The paper's would read the new
//!   value and block, and each unlock would have to revisit it. Nothing else changes, because an event
//!   that has revisited is never lost or revisited itself, so the removed one can only come after it.

use latchwork_facade::model::Conditions;

use super::graph::{Event, EventId, EventKind, Graph, Rank, Stamp};
use super::view::View;

/// A write that goes ahead of an earlier event.
pub(super) struct Revisit {
    /// It is not in the graph. Its `source` is the write that it comes right after.
    pub write: Event,
    pub revisited: EventId,
    pub sequel: Sequel,
}

/// What the revisited event does once it reads from the new write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequel {
    Reads,
    FailsSpuriously,
    Updates,
    /// It is a `Sync`, and is added again when it can go on.
    IsRemoved,
}

/// Whether a revisit of the event with this stamp keeps `event`. `needed` is what the write depends on.
fn is_kept(event: &Event, revisited: Stamp, needed: &View) -> bool {
    event.stamp < revisited || event.is_in(needed)
}

fn is_maximal(graph: &Graph, event: &Event, needed: &View) -> bool {
    if event.has_revisited || event.is_spurious {
        return false;
    }
    let is_previous = |other: &Event| is_kept(other, event.stamp, needed);
    match event.kind {
        EventKind::Choice(option) => option == 0,
        EventKind::Read | EventKind::Write | EventKind::Update => {
            let source = event.source.filter(|_| event.reads());
            let newer = &graph.location(event.location).writes[graph.rank_seen(event) as usize..];
            source.is_none_or(|source| is_previous(&graph[source]))
                && !newer.iter().any(|&write| is_previous(&graph[write]))
        }
        // A `Sync` is always added at the end of its chain.
        EventKind::Sync | EventKind::Fence | EventKind::Follow | EventKind::Spawn(_) => true,
    }
}

/// The latest stamp, from `oldest` on, of an event that a revisit would lose and that is not maximal.
/// Only later events can be revisited.
fn last_obstacle(graph: &Graph, oldest: Stamp, needed: &View) -> Option<Stamp> {
    let in_thread = |events: &[Event]| {
        let mut lost = events.iter().rev().take_while(|event| !is_kept(event, oldest, needed));
        lost.find(|event| !is_maximal(graph, event, needed)).map(|event| event.stamp)
    };
    graph.threads.iter().filter_map(|events| in_thread(events)).max()
}

/// Finds the revisits by a draft of a `Write` or an `Update`. `floor` is the draft's.
pub(super) fn by_write(graph: &Graph, write: &Event, floor: Rank, mut found: impl FnMut(Revisit)) {
    let location = write.location;
    let needed = &write.after.causal;
    let candidates = || {
        let threads = 0..graph.threads.len();
        let in_thread =
            |thread| graph.accesses(location, thread).take_while(|it| !it.is_in(needed));
        threads.flat_map(in_thread).filter(|it| it.reads() && !it.is_idle)
    };
    let Some(oldest) = candidates().map(|read| read.stamp).min() else { return };
    let obstacle = last_obstacle(graph, oldest, needed);
    for read in candidates().filter(|read| Some(read.stamp) > obstacle) {
        let is_kept = |event: &&Event| is_kept(event, read.stamp, needed);
        let ranks = match write.kind {
            EventKind::Update => graph.rank_of(write.source)..=graph.rank_of(write.source),
            _ => floor..=graph.newest_rank(location),
        };
        let read_floor = graph.floor(location, &read.before.ordered);
        for rank in ranks.filter(|&rank| rank >= read_floor) {
            let source = graph.write_at(location, rank);
            let newer = graph.location(location).writes[rank as usize..].iter();
            let next = newer.map(|&id| &graph[id]).find(is_kept);
            if source.as_ref().is_none_or(is_kept) && next.is_none_or(|next| !next.reads()) {
                for &sequel in sequels(read, write.value) {
                    let write = Event { source: source.map(|it| it.id), ..write.clone() };
                    found(Revisit { write, revisited: read.id, sequel });
                }
            }
        }
    }
}

fn sequels(read: &Event, value: u64) -> &'static [Sequel] {
    match read.attempt {
        Some(attempt) if attempt.expected.is_none_or(|expected| expected == value) => {
            match attempt.may_fail_spuriously {
                true => &[Sequel::Updates, Sequel::FailsSpuriously],
                false => &[Sequel::Updates],
            }
        }
        _ => &[Sequel::Reads],
    }
}

/// Finds the revisits by a draft of a `Sync` that has yet to read. It can go ahead of each event in its
/// chain before which it `is_enabled`.
pub(super) fn by_sync(
    graph: &Graph,
    sync: &Event,
    is_enabled: impl Fn(Conditions) -> bool,
    mut found: impl FnMut(Revisit),
) {
    let chain = graph.location(sync.location).writes.iter().rev().map(|&id| &graph[id]);
    for rival in chain.take_while(|rival| !rival.is_in(&sync.after.causal)) {
        if rival.has_revisited {
            return;
        }
        if !rival.is_idle && is_enabled(rival.conditions) {
            let mut write = sync.clone();
            write.read_from(rival.source.map(|source| &graph[source]));
            if last_obstacle(graph, rival.stamp, &write.after.causal).is_none() {
                found(Revisit { write, revisited: rival.id, sequel: Sequel::IsRemoved });
            }
        }
    }
}

impl Revisit {
    /// Makes `into` the graph that this revisit leads to from `graph`.
    pub(super) fn apply(self, graph: &Graph, into: &mut Graph) {
        let Self { mut write, revisited, sequel } = self;
        let old = &graph[revisited];
        // A write that was itself revisited is in the graph already, at another place.
        into.copy_from(graph, |it| {
            it.id != write.id && is_kept(it, old.stamp, &write.after.causal)
        });
        write.has_revisited = true;
        let write_id = write.id;
        into.push(write);
        let (kind, order) = match (sequel, old.attempt) {
            (Sequel::IsRemoved, _) => return,
            (Sequel::Updates, Some(attempt)) => (EventKind::Update, attempt.success),
            (_, Some(attempt)) => (EventKind::Read, attempt.failure),
            (_, None) => (EventKind::Read, old.order),
        };
        let mut read = Event {
            stamp: old.stamp,
            location: old.location,
            order,
            attempt: old.attempt,
            is_spurious: sequel == Sequel::FailsSpuriously,
            continues_run: old.continues_run,
            ..Event::new(revisited, kind, old.site, &old.before)
        };
        read.read_from(Some(&into[write_id]));
        into.push(read);
    }
}
