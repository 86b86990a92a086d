//! The graphs that are yet to be explored, as changes to those that have been.
//!
//! The search is depth first. Each graph on the stack was made from the one below it by a revisit, and
//! an alternative refers to a prefix of one of them. Their number is bounded by the size of one
//! execution, and not by the number of executions.

use super::graph::{Event, EventId, Graph, Stamp};
use super::revisit::{self, Revisit, Sequel};
use super::seq_cst;

/// What an alternative does to the prefix that it starts from.
pub(super) enum Continuation {
    /// Nothing: a run that was abandoned there is to be made after all.
    Resume,
    /// Adds an event that makes another choice than the default.
    Add(Event),
    Revisit(Revisit),
}

struct Alternative {
    /// Its graph's place on the stack.
    depth: usize,
    /// It starts from the events before this.
    stamp: Stamp,
    continuation: Continuation,
}

/// A graph to replay, and then to extend.
pub(super) struct Plan {
    pub graph: Graph,
    /// An update that has been revisited. What it writes is known only when it runs, so the revisits
    /// that it makes in turn are found then.
    pub revisited_update: Option<EventId>,
    /// If false, the graph breaks the condition on `SeqCst`, and is run only for those revisits.
    pub is_consistent: bool,
}

#[derive(Default)]
pub(super) struct Worklist {
    /// The stack, without the graph that is being run.
    graphs: Vec<Graph>,
    alternatives: Vec<Alternative>,
    /// See [`Worklist::ancestry`].
    ancestry: Vec<usize>,
    /// Kept for their memory.
    spare: Vec<Graph>,
}

impl Worklist {
    /// Adds an alternative to the next event of `running`, the graph that is being run.
    pub(super) fn add(&mut self, running: &Graph, continuation: Continuation) {
        self.add_at(running.next_stamp, continuation);
    }

    /// As `add`, for the event that had this stamp.
    pub(super) fn add_at(&mut self, stamp: Stamp, continuation: Continuation) {
        self.alternatives.push(Alternative { depth: self.graphs.len(), stamp, continuation });
    }

    /// Takes back the graph that was being run.
    pub(super) fn put_back(&mut self, graph: Graph) {
        self.graphs.push(graph);
    }

    pub(super) fn spare_graph(&mut self) -> Graph {
        self.spare.pop().unwrap_or_default()
    }

    /// Names the latest plan, by the runs that led to it: one added the alternative that the next was
    /// made from. For each but the first, this has the place of that alternative in the list.
    pub(super) fn ancestry(&self) -> &[usize] {
        &self.ancestry
    }

    /// Drops the alternatives that would be taken before the one at this place.
    pub(super) fn skip_to(&mut self, place: usize) {
        self.alternatives.truncate(place + 1);
    }

    /// The next graph to run. An alternative is skipped if its new event `is_unwanted`.
    pub(super) fn next_plan(
        &mut self,
        is_unwanted: impl Fn(&Graph, &Event) -> bool,
    ) -> Option<Plan> {
        loop {
            let Alternative { depth, stamp, continuation } = self.alternatives.pop()?;
            self.spare.extend(self.graphs.drain(depth + 1..));
            self.graphs[depth].truncate(stamp);
            let plan = match continuation {
                Continuation::Resume => self.graphs.pop().map(Plan::of),
                Continuation::Add(event) if is_unwanted(&self.graphs[depth], &event) => None,
                Continuation::Add(event) => self.plan_addition(event),
                Continuation::Revisit(revisit) => self.plan_revisit(revisit, &is_unwanted),
            };
            if plan.is_some() {
                let place = self.alternatives.len();
                self.ancestry.truncate(self.ancestry.partition_point(|&it| it <= place));
                self.ancestry.push(place);
                return plan;
            }
        }
    }

    fn plan_addition(&mut self, event: Event) -> Option<Plan> {
        let id = event.id;
        let add = |graph: &mut Graph| {
            graph.push(event);
            seq_cst::is_consistent(graph, &[id])
        };
        self.graphs.pop_if(add).map(Plan::of)
    }

    fn plan_revisit(
        &mut self,
        revisit: Revisit,
        is_unwanted: impl Fn(&Graph, &Event) -> bool,
    ) -> Option<Plan> {
        let Revisit { revisited, sequel, .. } = revisit;
        let changed = [revisit.write.id, revisited];
        let mut graph = self.spare_graph();
        revisit.apply(self.graphs.last().expect("it has a graph"), &mut graph);
        if sequel == Sequel::IsRemoved {
            return Some(Plan::of(graph));
        }
        let revisited_update = (sequel == Sequel::Updates).then_some(revisited);
        let is_consistent = seq_cst::is_consistent(&graph, &changed);
        let is_needed =
            is_consistent || revisited_update.is_some_and(|id| can_revisit(&mut graph, id));
        if is_needed && !is_unwanted(&graph, &graph[revisited]) {
            return Some(Plan { graph, revisited_update, is_consistent });
        }
        self.spare.push(graph);
        None
    }
}

/// Whether an update, which is the last event of its thread, can revisit anything.
fn can_revisit(graph: &mut Graph, update: EventId) -> bool {
    let update = graph.pop(update.thread());
    let mut is_found = false;
    revisit::by_write(graph, &update, 0, |_| is_found = true);
    graph.push(update);
    is_found
}

impl Plan {
    pub(super) fn of(graph: Graph) -> Self {
        Self { graph, revisited_update: None, is_consistent: true }
    }
}
