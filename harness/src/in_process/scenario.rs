//! Runs a scenario from a plain test.

use super::search_thread::SearchThread;
use crate::explore;
use crate::report::{self, Steps};
use crate::types::job::{Checker, Focus, Job, Position};
use crate::types::result::JobResult;
use crate::types::scenario::{Extent, Scenario};

impl Scenario {
    /// Explores in this process and panics on a failure, whose threads are left asleep with all
    /// that they hold. Statics keep their values, since other tests may be using them. A
    /// [`Suite`](crate::Suite) resets them, shrinks a failure, and reports better.
    ///
    /// The first call adds a panic hook, which keeps a scenario's caught panics from being printed.
    pub fn run_here(&self, checker: Checker) -> JobResult {
        explore::record_panics();
        run(self, &Job::new(self.name, checker))
    }

    /// For a fuzzer: one execution under shuttle, with no focus and no faults. Each pair of
    /// `choices` picks an actor and how many steps it takes. It panics on a failure.
    #[doc(hidden)]
    pub fn run_schedule(&self, choices: &[u8]) -> JobResult {
        let only = Some(Position::Guided(choices.to_vec()));
        let checker = Checker::ShuttleDfs;
        let mut scenario = self.clone();
        scenario.checkers = vec![(checker, Extent::Samples(1))];
        run(&scenario, &Job { focus: Focus::Everywhere, only, ..Job::new(self.name, checker) })
    }
}

fn run(scenario: &Scenario, job: &Job) -> JobResult {
    let result = SearchThread::start(scenario, job).result();
    assert!(result.verdict.passes(), "{}", report::story(&result, Steps::Folded));
    result
}
