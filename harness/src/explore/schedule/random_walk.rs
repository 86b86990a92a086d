//! Samples schedules that preempt most often in the code that runs least.
//!
//! A long program spends nearly all its steps in a few hot lines, and its races tend to lie in the
//! cold ones: a split, a checkpoint, an error path. A preemption at a uniformly random step would
//! seldom land there. So the job counts each *edge*, which is a pair of consecutive operations by one
//! actor, as a coverage-guided fuzzer does. The chance of a preemption at an edge is inversely
//! proportional to its count, and so each edge gets about the same number of them over the job.

use fastrand::Rng;
use latchwork_facade::model::Site;

use super::decisions::Decisions;
use crate::explore::edges::EdgeCounts;
use crate::explore::execution::Execution;
use crate::explore::grown_to;

pub(crate) struct RandomWalk {
    random: Rng,
    executions_left: u64,
    /// The site of each actor's previous operation.
    previous: Vec<Option<Site>>,
    /// Both are drawn for each execution, so that some have long turns and others short.
    intensity: f64,
    max_chance: f64,
}

impl RandomWalk {
    pub(crate) fn new(executions: u64, seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            executions_left: executions,
            previous: Vec::new(),
            intensity: 0.0,
            max_chance: 0.0,
        }
    }

    /// False if the sample is complete.
    pub(crate) fn begin_execution(&mut self) -> bool {
        let Some(left) = self.executions_left.checked_sub(1) else { return false };
        self.executions_left = left;
        self.previous.clear();
        self.intensity = 1.0 / f64::from(1 << self.random.u32(0..=3));
        self.max_chance = 1.0 / f64::from(1 << self.random.u32(1..=6));
        true
    }

    /// Chooses who runs next. `running` is the actor that has come to a scheduling point, if any.
    pub(crate) fn next_actor(
        &mut self,
        decisions: &mut Decisions,
        execution: &Execution,
        running: Option<usize>,
    ) -> usize {
        let options = execution.runnable(running);
        let count = options.len();
        let pick = match running.filter(|&it| it == options[0]) {
            _ if count == 1 => 0,
            Some(actor) if self.preempts(execution, actor) => self.random.u32(1..count as u32),
            Some(_) => 0,
            None => self.random.u32(..count as u32),
        } as usize;
        if count > 1 {
            decisions.record(pick, count);
        }
        options[pick]
    }

    fn preempts(&mut self, execution: &Execution, actor: usize) -> bool {
        let site = execution.upcoming_site.get();
        let previous = std::mem::replace(grown_to(&mut self.previous, actor), site);
        let edges = &mut *execution.job_state.edges();
        let hits = edges.count(previous, site);
        self.random.f64() < self.chance(edges, hits, execution.job_state.executions())
    }

    /// At full intensity, an execution of n points has about the square root of n preemptions.
    fn chance(&self, edges: &EdgeCounts, hits: u64, executions: u64) -> f64 {
        let executions = executions as f64;
        let preemptions = self.intensity * (edges.total() as f64 / executions).sqrt();
        let hits_per_execution = hits as f64 / executions;
        (preemptions / edges.distinct() as f64 / hits_per_execution).min(self.max_chance)
    }
}
