//! The fewest `SeqCst` fences or accesses that would forbid a reordering.
//!
//! No interleaving explains an execution whose steps form a cycle of program order and of the
//! atomics' histories. In a history, each write leads to its readers, and both lead to the next
//! write. RC11 forbids such a cycle in either of two cases:
//!
//! 1. Each stretch between two histories is ordered by happens-before, and has a `SeqCst` fence.
//! 2. Each access at which the cycle enters or leaves a history is `SeqCst`.
//!
//! A reordered step leads back to a write that ran before it. So each search here is for the
//! cheapest path from that write to the step.

use std::collections::{HashSet, VecDeque};
use std::hash::Hash;
use std::sync::atomic::Ordering::SeqCst;

use crate::explore::trace::Action;
use crate::explore::trace::graph::StepGraph;

/// The next point of a path, and the step that must be changed to get there, if any.
type Edge<Point> = (Point, Option<usize>);

/// The steps to change along the path that changes fewest, in their order.
fn cheapest_path<Point: Copy + Eq + Hash>(
    start: Point,
    goal: Point,
    edges_from: impl Fn(Point) -> Vec<Edge<Point>>,
) -> Option<Vec<usize>> {
    let mut visited = HashSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((point, mut changes)) = queue.pop_front() {
        if point == goal {
            changes.sort_unstable();
            return Some(changes);
        }
        if !visited.insert(point) {
            continue;
        }
        for (next, change) in edges_from(point) {
            match change {
                None => queue.push_front((next, changes.clone())),
                Some(step) => queue.push_back((next, [&changes[..], &[step]].concat())),
            }
        }
    }
    None
}

/// Case 1: the steps that need a fence before them. Each fence is as late as it can be, where it
/// also orders the actor's other writes.
pub(super) fn missing_fences(graph: &StepGraph<'_>, reordered: usize) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Point {
        InHistory(usize),
        /// Just before this step, on a stretch that may have passed a fence.
        Before {
            step: usize,
            is_fenced: bool,
        },
    }
    let onwards = |from: usize, is_fenced: bool| {
        let later = ordered_after(graph, from).into_iter();
        later.map(move |step| (Point::Before { step, is_fenced }, None))
    };
    let edges_from = |point| match point {
        Point::InHistory(step) => {
            let node = &graph.nodes[step];
            let later = node.readers.iter().chain(&node.next_write);
            later.map(|&it| (Point::InHistory(it), None)).chain(onwards(step, false)).collect()
        }
        Point::Before { step, is_fenced } => {
            let is_fence = matches!(graph.steps[step].action, Action::Fence(SeqCst));
            let entry = (Point::InHistory(step), (!is_fenced).then_some(step));
            let entry = graph.nodes[step].rank.map(|_| entry);
            onwards(step, is_fenced || is_fence).chain(entry).collect()
        }
    };
    let start = Point::InHistory(graph.nodes[reordered].next_write?);
    cheapest_path(start, Point::InHistory(reordered), edges_from)
}

/// The nearest steps such that `step` would happen before a fence put in front of them.
fn ordered_after(graph: &StepGraph<'_>, step: usize) -> Vec<usize> {
    let node = &graph.nodes[step];
    if matches!(graph.steps[step].action, Action::Spawns(_)) {
        return node.hands_over_to.iter().copied().chain(node.next).collect();
    }
    let synchronises = |&&it: &&usize| graph.steps[step].releases() && graph.steps[it].acquires();
    let takers = node.readers.iter().filter(synchronises).chain(&node.hands_over_to);
    takers.filter_map(|&it| graph.nodes[it].next).chain(node.next).collect()
}

/// Case 2: the accesses that need to be `SeqCst`.
pub(super) fn weak_accesses(graph: &StepGraph<'_>, reordered: usize) -> Option<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq, Eq, Hash)]
    enum Point {
        /// At an access that is `SeqCst`, or is to be made so.
        Member(usize),
        PassingInProgram(usize),
        PassingInHistory(usize),
    }
    let member = |step: usize| {
        (Point::Member(step), (graph.steps[step].order() != Some(SeqCst)).then_some(step))
    };
    let in_program =
        |step: usize| graph.nodes[step].next.map(|it| (Point::PassingInProgram(it), None));
    let in_history =
        |step: usize| graph.nodes[step].next_write.map(|it| (Point::PassingInHistory(it), None));
    let edges_from = |point| match point {
        Point::Member(step) => {
            let readers = graph.nodes[step].readers.iter().map(|&it| member(it));
            readers.chain(in_program(step)).chain(in_history(step)).collect()
        }
        Point::PassingInProgram(step) => {
            let entry = graph.nodes[step].rank.map(|_| member(step));
            entry.into_iter().chain(in_program(step)).collect()
        }
        Point::PassingInHistory(step) => {
            in_history(step).into_iter().chain([member(step)]).collect()
        }
    };
    let start = Point::PassingInHistory(graph.nodes[reordered].next_write?);
    cheapest_path(start, Point::Member(reordered), edges_from)
}
