//! The places in an atomic's history at which the search of schedules tries an access, and what each
//! costs against the bound.

use std::sync::atomic::Ordering::SeqCst;

use crate::explore::dpor::graph::{Event, EventKind, Graph, Rank};
use crate::explore::dpor::memory::{PendingAccess, Placement, RunMemory};
use crate::explore::dpor::seq_cst;
use crate::explore::dpor::view::Tick;
use crate::explore::execution::Execution;
use crate::types::limit::Omission;

/// The placements of one access that RC11 allows. The default comes first, and those that count
/// against the bound come last.
pub(super) struct Placements {
    pub all: Vec<Placement>,
    pub free: usize,
}

/// What has happened in an execution that makes a stale read cost more.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct SoFar {
    /// Whether a `SeqCst` fence has run.
    pub has_fenced: bool,
    /// In a loom test, the reader's tick when it last gave way, or zero.
    pub yielded_at: Tick,
    /// The same, for its last spurious poll.
    pub polled_at: Tick,
}

enum Cost {
    Free,
    One,
    NotTried,
}

impl Placements {
    /// `may_fail` tells that the access may fail spuriously.
    pub(super) fn of(
        memory: &mut RunMemory,
        access: PendingAccess<'_>,
        floor: Rank,
        may_fail: bool,
        execution: &Execution,
        so_far: SoFar,
    ) -> Self {
        let newest = memory.graph.newest_rank(access.location);
        let backward_edges = match execution.keeps_to_loom() {
            true if so_far.has_fenced => seq_cst::backward_edges_between_fences(&memory.graph),
            true => 0,
            false => seq_cst::backward_edges(&memory.graph),
        };
        let mut free = Vec::new();
        let mut costly = Vec::new();
        for rank in (floor..=newest).rev() {
            if memory.is_within_idle_writes(access.location, rank) {
                continue;
            }
            let would_write = memory.written_after(access, rank).is_some();
            for fails_spuriously in
                [false, true].into_iter().filter(|&it| !it || may_fail && would_write)
            {
                let placement = Placement { rank, fails_spuriously };
                if rank == newest {
                    free.push(placement);
                    continue;
                }
                let event = memory.draft_access(access, placement);
                if event.writes() && !memory.has_room_after(access.location, rank) {
                    continue;
                }
                let id = event.id;
                memory.graph.push(event);
                let (graph, event) = (&memory.graph, &memory.graph[id]);
                // To loom a spurious poll is a yield, and a thread has seen the first value of an atomic
                // that it made. Such reads are tried in the executions that have no such poll.
                let was_seen = was_seen_by(graph, event, so_far.yielded_at)
                    || rank == 0
                        && execution.keeps_to_loom()
                        && memory.was_created_before(access, so_far.polled_at);
                let cost = match execution.keeps_to_loom() {
                    _ if !event.writes() && was_seen
                        || is_retry(graph, event, so_far.yielded_at) =>
                    {
                        execution.job_state.omit(Omission::BeyondLoom, String::new);
                        Cost::NotTried
                    }
                    true => cost_in_loom_test(graph, event, backward_edges, so_far, execution),
                    false => cost(graph, event, backward_edges, execution.has_history.get()),
                };
                match cost {
                    Cost::Free => free.push(placement),
                    Cost::One => costly.push(placement),
                    Cost::NotTried => {}
                }
                memory.graph.pop(access.thread);
            }
        }
        Self { free: free.len(), all: [free, costly].concat() }
    }
}

/// For an access that is in the graph, and is not at the newest write. Without it, the graph has so many
/// `backward_edges`.
fn cost(graph: &Graph, access: &Event, backward_edges: usize, has_history: bool) -> Cost {
    let reorders_seq_cst = seq_cst::backward_edges(graph) > backward_edges;
    // A cycle needs an edge that leads back.
    let is_allowed = match reorders_seq_cst {
        true if has_history => false,
        false if backward_edges == 0 => true,
        _ => seq_cst::is_consistent(graph, &[access.id]),
    };
    match is_allowed {
        true if access.writes() || access.order == SeqCst || reorders_seq_cst => Cost::One,
        true => Cost::Free,
        false => Cost::NotTried,
    }
}

/// As `cost`, so that a bound covers what it covers under loom, and little more. Here the
/// `backward_edges` are those between fences, which loom orders as they ran.
fn cost_in_loom_test(
    graph: &Graph,
    access: &Event,
    backward_edges: usize,
    so_far: SoFar,
    execution: &Execution,
) -> Cost {
    if !access.writes() && !is_stale_under_loom(graph, access) {
        execution.job_state.omit(Omission::BeyondLoom, String::new);
        return Cost::NotTried;
    }
    if !seq_cst::is_consistent(graph, &[access.id]) {
        return Cost::NotTried;
    }
    match so_far.has_fenced && seq_cst::backward_edges_between_fences(graph) > backward_edges {
        true => Cost::One,
        false => Cost::Free,
    }
}

/// Whether the reader had seen the same write by that tick of its own.
fn was_seen_by(graph: &Graph, read: &Event, tick: Tick) -> bool {
    let earlier = || graph.accesses(read.location, read.id.thread()).find(|it| it.tick <= tick);
    tick > 0 && earlier().is_some_and(|it| graph.rank_seen(it) == graph.rank_seen(read))
}

/// Whether the access is an update that its thread had made twice already, at the same line, by that tick
/// of its own. If each turn of a loop could go before the write that ends the loop, it would never end.
/// Once is no sign of a loop, since all that a macro does has one line.
fn is_retry(graph: &Graph, access: &Event, tick: Tick) -> bool {
    let is_same = |it: &&Event| it.kind == access.kind && it.site == access.site && it.tick <= tick;
    let earlier = graph.accesses(access.location, access.id.thread());
    access.kind == EventKind::Update && earlier.filter(is_same).nth(1).is_some()
}

/// Loom reads no overwritten value in a compare-and-swap, or if the load and both writes are `SeqCst`.
/// But it leaves two stores in no order, unless one happens before the other.
fn is_stale_under_loom(graph: &Graph, read: &Event) -> bool {
    let source = read.source.map(|it| &graph[it]);
    let missed = &graph.location(read.location).writes[graph.rank_seen(read) as usize..];
    let overwrites_it = |write: &&Event| {
        write.reads() && write.source == read.source
            || source.is_none_or(|it| it.is_in(&write.after.ordered))
    };
    let mut overwriters = missed.iter().map(|&it| &graph[it]).filter(overwrites_it);
    let reads_seq_cst = read.order == SeqCst && source.is_some_and(|it| it.order == SeqCst);
    !overwriters.any(|write| read.attempt.is_some() || reads_seq_cst && write.order == SeqCst)
}
