//! Shortens a counterexample: first its program, if that was generated, and then its schedule, for
//! the checkers whose first may have more preemptions than it needs.
//!
//! The work is counted in executions, so the same failure always gives the same counterexample.

use std::time::Duration;

use super::child::run_watched;
use super::readability::{MAX_BOUND, bounds_to_search, cost, max_executions};
use super::shrink_program::shrink_program;
use crate::run::suite::Suite;
use crate::types::job::{Job, Position};
use crate::types::result::{JobResult, Violation};

/// Each replay is a process of its own.
const MAX_REPLAYS: usize = 48;

struct Shrinker<'a> {
    suite: &'a Suite,
    time_limit: Duration,
    best: Violation,
}

/// Runs a job in a child process. A failure that nobody planted is going to be read, so it is
/// minimised.
pub(crate) fn run(suite: &Suite, job: &Job, time_limit: Duration) -> JobResult {
    let result = run_watched(suite, job, time_limit, |_| true);
    let is_replay = job.only.is_some() || job.program.is_some();
    let is_expected = job.bug.is_some() || job.weakened.is_some() || is_replay;
    if is_expected { result } else { minimised(suite, job, result, time_limit) }
}

/// The same result, with a counterexample of the same rule that is no harder to read.
/// `LATCHWORK_NO_SHRINK` turns this off, for those who want only the verdict.
pub(crate) fn minimised(
    suite: &Suite,
    job: &Job,
    mut result: JobResult,
    time_limit: Duration,
) -> JobResult {
    if std::env::var_os("LATCHWORK_NO_SHRINK").is_some() {
        return result;
    }
    let job = &shrink_program(suite, job, &mut result, time_limit);
    let may_have_extra = result.may_have_extra_preemptions();
    let may_improve = |it: &mut Violation| may_have_extra && bounds_to_search(it) > 0;
    if let Some(best) = result.violation.take_if(may_improve) {
        let mut shrinker = Shrinker { suite, time_limit, best };
        shrinker.drop_picks();
        // A search stops at its first failure, which may have stale reads that it does not need.
        if shrinker.search_lower_bounds(job) && shrinker.best.reorderings() > 0 {
            shrinker.drop_picks();
        }
        result.violation = Some(shrinker.best);
    }
    result
}

impl Shrinker<'_> {
    /// Keeps the job's counterexample if it is better, and says whether it was.
    fn improves(&mut self, job: &Job, max_executions: u64) -> bool {
        let result = run_watched(self.suite, job, self.time_limit, |count| count <= max_executions);
        let better = result.violation.filter(|found| {
            result.executions <= max_executions
                && found.rule == self.best.rule
                && cost(found) < cost(&self.best)
        });
        better.map(|found| self.best = found).is_some()
    }

    fn picks(&self) -> Vec<(u32, u32)> {
        match self.best.replayed_job().only {
            Some(Position::Picks(picks)) => picks,
            _ => Vec::new(),
        }
    }

    /// Leaves out runs of a sample's picks, ever shorter, and the latest first: leaving out a pick
    /// changes what all the later ones mean.
    fn drop_picks(&mut self) {
        // The picks mean something only at the bound and focus that they were made under.
        let job = self.best.replayed_job();
        let mut run = self.picks().len();
        let mut replays = 0..MAX_REPLAYS;
        while run > 0 {
            let mut end = self.picks().len();
            while end > 0 && replays.next().is_some() {
                let mut picks = self.picks();
                let start = end.saturating_sub(run);
                picks.drain(start..end);
                self.improves(&Job { only: Some(Position::Picks(picks)), ..job.clone() }, 1);
                end = start.min(self.picks().len());
            }
            run = if run == 1 { 0 } else { run.div_ceil(2) };
        }
    }

    /// Says whether it found a better counterexample.
    fn search_lower_bounds(&mut self, job: &Job) -> bool {
        let max_executions = max_executions(&self.best);
        let mut has_improved = false;
        for bound in (0..bounds_to_search(&self.best)).take(MAX_BOUND + 1) {
            let search = Job { preemptions: Some(bound as u8), searches: true, ..job.clone() };
            if self.improves(&search, max_executions) {
                has_improved = true;
                if self.best.reorderings() == 0 && self.best.preemptions() <= bound {
                    break;
                }
            }
        }
        has_improved
    }
}
