//! RC11's condition on `SeqCst` events: the relation `psc` between them has no cycle.
//!
//! Write `a < b` if `a` and `b` access one location, and `a` is earlier in its history: `b` writes or
//! reads something later in modification order than `a` does, or reads what `a` writes. `psc` has an
//! edge from `a` to `b` in these cases, and if they are in program order:
//!
//! | `a` | `b` | Edge if |
//! |---|---|---|
//! | Access | Access | They are on one location, and `a` happens before `b`, or `b` writes and `a < b`. Or `a`'s thread next touches another location, and that happens before the last time that `b`'s thread did |
//! | Fence | Access | `a` happens before `b`. Or `b` writes, and `a` happens before some `x < b` |
//! | Access | Fence | `a` happens before `b`. Or some write `y > a` happens before `b` |
//! | Fence | Fence | `a` happens before `b`. Or `a` happens before some `x`, and some `y > x` before `b` |
//!
//! RC11 lacks the edge for "happens before" between a fence and an access that synchronise directly.
//! It closes no new cycle, since the fence has an edge to or from each neighbour of the access anyway.
//!
//! C++20 is a little stricter: it drops the conditions above that `b` or `y` writes. That matters only
//! where `SeqCst` reads observe writes that are not `SeqCst`.

use std::sync::atomic::Ordering::SeqCst;

use super::graph::{Event, EventId, EventKind, Graph};
use super::view::{Tick, View};

/// An access's place in its location's history: twice the rank of what it writes, or one more than
/// twice the rank of what it reads. So `a < b` above is `<` on these.
type Place = u32;

/// What a fence is ordered with, on one location.
#[derive(Clone, Copy)]
struct FenceReach {
    first_after: Place,
    last_before: Place,
    last_write_before: Place,
}

struct ScEvent<'a> {
    event: &'a Event,
    place: Place,
    /// A *run* is a series of accesses to one location with nothing between them. This is the past
    /// before the event's run.
    before_run: &'a View,
    /// The last tick of the event's run.
    run_end: Tick,
    /// For a fence, by location.
    reach: Vec<FenceReach>,
}

/// Whether the graph meets the condition, given that it does without the `changed` events, and that
/// those happen before nothing but each other.
pub(super) fn is_consistent(graph: &Graph, changed: &[EventId]) -> bool {
    // A new edge must start at a changed event, or at a fence that happens before one.
    let is_seq_cst = |event: &&Event| event.order == SeqCst;
    let starts_new_edge = |event: &Event| {
        changed.iter().any(|&id| {
            id == event.id
                || event.kind == EventKind::Fence && event.is_in(&graph[id].after.ordered)
        })
    };
    if !graph.events().filter(is_seq_cst).any(starts_new_edge) {
        return true;
    }
    is_acyclic(graph, Standard::Rc11)
}

/// How many edges lead to an event that was added earlier. If there are none, the order in which the
/// events were added will do as the one order of `SeqCst` events.
pub(super) fn backward_edges(graph: &Graph) -> usize {
    count_backward_edges(&seq_cst_events(graph))
}

/// As `backward_edges`, for those that join two fences.
pub(super) fn backward_edges_between_fences(graph: &Graph) -> usize {
    let fences = graph.events().filter(|event| event.kind == EventKind::Fence);
    count_backward_edges(&Vec::from_iter(fences.map(|event| ScEvent::new(graph, event))))
}

fn count_backward_edges(events: &[ScEvent<'_>]) -> usize {
    let edges_from = |from: &ScEvent<'_>| {
        let is_backward = |to: &&ScEvent<'_>| {
            to.event.stamp < from.event.stamp && to.event.id.thread() != from.event.id.thread()
        };
        events.iter().filter(is_backward).filter(|to| from.has_edge_to(to, Standard::Rc11)).count()
    };
    events.iter().map(edges_from).sum()
}

fn seq_cst_events(graph: &Graph) -> Vec<ScEvent<'_>> {
    let events = graph.events().filter(|event| event.order == SeqCst);
    events.map(|event| ScEvent::new(graph, event)).collect()
}

/// Whether C++20 allows a graph that RC11 does.
pub(super) fn is_consistent_in_cpp20(graph: &Graph) -> bool {
    is_acyclic(graph, Standard::Cpp20)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standard {
    Rc11,
    Cpp20,
}

fn place_of(graph: &Graph, access: &Event) -> Place {
    2 * graph.rank_seen(access) + Place::from(!access.writes())
}

impl<'a> ScEvent<'a> {
    fn new(graph: &'a Graph, event: &'a Event) -> Self {
        let (earlier, later) = graph.events_of(event.id.thread()).split_at(event.id.index() + 1);
        let run_start = earlier.iter().rfind(|it| !it.continues_run).unwrap_or(event);
        let run_end = later.iter().take_while(|it| it.continues_run).last().unwrap_or(event).tick;
        let is_fence = event.kind == EventKind::Fence;
        Self {
            event,
            place: if is_fence { 0 } else { place_of(graph, event) },
            before_run: &run_start.before.ordered,
            run_end,
            reach: if is_fence { reach_of(graph, event) } else { Vec::new() },
        }
    }

    fn has_edge_to(&self, other: &Self, standard: Standard) -> bool {
        let from = self.event;
        let to = other.event;
        let may_end_edge = to.writes() || standard == Standard::Cpp20;
        let happens_before = from.is_in(&to.after.ordered);
        match (from.kind == EventKind::Fence, to.kind == EventKind::Fence) {
            (false, false) => {
                let is_earlier = happens_before || may_end_edge && self.place < other.place;
                from.location == to.location && is_earlier
                    || other.before_run.get(from.id.thread()) > self.run_end
            }
            _ if happens_before => true,
            (true, false) => may_end_edge && self.reach[to.location].first_after < other.place,
            (false, true) => match standard {
                Standard::Rc11 => self.place < other.reach[from.location].last_write_before,
                Standard::Cpp20 => self.place < other.reach[from.location].last_before,
            },
            (true, true) => {
                let mut locations = self.reach.iter().zip(&other.reach);
                locations.any(|(from, to)| from.first_after < to.last_before)
            }
        }
    }
}

fn reach_of(graph: &Graph, fence: &Event) -> Vec<FenceReach> {
    let nothing = FenceReach { first_after: Place::MAX, last_before: 0, last_write_before: 0 };
    let mut reach = vec![nothing; graph.location_count()];
    for access in graph.events().filter(|it| it.has_location() && it.kind != EventKind::Sync) {
        let here = &mut reach[access.location];
        if fence.is_in(&access.after.ordered) {
            here.first_after = here.first_after.min(place_of(graph, access));
        } else if access.is_in(&fence.after.ordered) {
            let place = place_of(graph, access);
            here.last_before = here.last_before.max(place);
            if access.writes() {
                here.last_write_before = here.last_write_before.max(place);
            }
        }
    }
    reach
}

/// An edge to one event of a thread leads on to the later ones, so only the first in each thread is
/// needed.
fn is_acyclic(graph: &Graph, standard: Standard) -> bool {
    let events = seq_cst_events(graph);
    let thread_of = |it: &ScEvent<'_>| it.event.id.thread();
    let mut targets = Vec::new();
    let mut first_target = vec![0];
    for (at, from) in events.iter().enumerate() {
        let mut start = 0;
        for thread in events.chunk_by(|one, next| thread_of(one) == thread_of(next)) {
            let end = start + thread.len();
            targets.extend(match (start..end).contains(&at) {
                true => Some(at + 1).filter(|&next| next < end),
                false => {
                    thread.iter().position(|to| from.has_edge_to(to, standard)).map(|it| start + it)
                }
            });
            start = end;
        }
        first_target.push(targets.len());
    }

    // Remove events that no edge leads to, until none is left or all the rest are on cycles.
    let mut incoming = vec![0_u32; events.len()];
    targets.iter().for_each(|&target| incoming[target] += 1);
    let mut ready = Vec::from_iter((0..events.len()).filter(|&at| incoming[at] == 0));
    let mut removed = 0;
    while let Some(at) = ready.pop() {
        removed += 1;
        for &target in &targets[first_target[at]..first_target[at + 1]] {
            incoming[target] -= 1;
            if incoming[target] == 0 {
                ready.push(target);
            }
        }
    }
    removed == events.len()
}
