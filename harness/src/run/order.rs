//! The order in which a batch starts its jobs.
//!
//! A generated job tries the most programs in a second, so it is the likeliest to fail early. It is
//! also the longest, and one that started late would run on alone with the other cores idle. Both
//! reasons put it first. No job's cost is known before it runs, so the rest goes by checker.

use crate::run::suite::Suite;
use crate::types::job::{Checker, Job};

impl Suite {
    /// Generated jobs go first. The others keep their order, so that the table lists a scenario's
    /// jobs together.
    pub(crate) fn order_by_length(&self, jobs: &mut [Job]) {
        jobs.sort_by_key(|job| !self.is_generated(job));
    }

    /// As [`order_by_length`](Self::order_by_length), but with the jobs that are likelier to fail
    /// soon ahead of the others of their kind.
    pub(crate) fn order_to_fail_early(&self, jobs: &mut [Job]) {
        use Checker::{
            Crash, Dpor, DporRandom, Loom, ShuttleDfs, ShuttlePct, ShuttleRandom, Threads,
        };
        jobs.sort_by_key(|job| match (self.is_generated(job), job.checker) {
            // One execution of a long program reaches the most code.
            (true, ShuttleRandom) => 0,
            (true, ShuttleDfs) => 1,
            (true, ShuttlePct | DporRandom) => 2,
            // These spend the most executions on each program.
            (true, Crash | Dpor | Loom | Threads) => 3,
            (false, ShuttleDfs | Crash | Dpor | Loom) => 4,
            // These mostly repeat what a search has covered. Their counts of executions are fixed
            // and small, so they fill the cores while the last searches end.
            (false, DporRandom | ShuttlePct | ShuttleRandom) => 5,
            (false, Threads) => 6,
        });
    }

    fn is_generated(&self, job: &Job) -> bool {
        let scenario = self.scenario_named(&job.scenario).expect("jobs name known scenarios");
        scenario.program_source().is_some()
    }
}
