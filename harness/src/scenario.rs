use std::sync::Arc;

use crate::explore::{Run, explore};
use crate::job::{Checker, Job};
use crate::play::{Cast, Outcome};
use crate::result::JobResult;

/// The fewest preemptions that a scenario may declare as its bound.
const LEAST_PREEMPTIONS: u8 = 2;

/// How much work one checker does on a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Everything,
    Preemptions(u8),
    Samples(u64),
}

/// A set-up that casts actors, and the checkers and bounds it runs under.
#[derive(Clone)]
pub struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) set_up: Arc<dyn Fn() -> Outcome<Cast> + Send + Sync>,
    pub(crate) checkers: Vec<(Checker, Extent)>,
    pub(crate) focus: &'static [&'static str],
    pub(crate) marks: &'static [&'static str],
    pub(crate) interfaces: &'static [&'static str],
}

impl Scenario {
    /// `set_up` runs before each execution, outside the schedule, and must be deterministic.
    pub fn new(
        name: &'static str,
        about: &'static str,
        set_up: impl Fn() -> Outcome<Cast> + Send + Sync + 'static,
    ) -> Self {
        let set_up = Arc::new(set_up);
        Self { name, about, set_up, checkers: Vec::new(), focus: &[], marks: &[], interfaces: &[] }
    }

    pub fn loom_exhaustive(self) -> Self {
        self.under(Checker::Loom, Extent::Everything)
    }

    pub fn loom(self, preemptions: u8) -> Self {
        self.under(Checker::Loom, Extent::Preemptions(preemptions))
    }

    pub fn dfs_exhaustive(self) -> Self {
        self.under(Checker::ShuttleDfs, Extent::Everything)
    }

    pub fn dfs(self, preemptions: u8) -> Self {
        self.under(Checker::ShuttleDfs, Extent::Preemptions(preemptions))
    }

    pub fn pct(self, executions: u64) -> Self {
        self.under(Checker::ShuttlePct, Extent::Samples(executions))
    }

    /// As [`dfs`](Self::dfs), with every fault that a [`SimDisk`](crate::SimDisk) offers.
    pub fn crash(self, preemptions: u8) -> Self {
        self.under(Checker::Crash, Extent::Preemptions(preemptions))
    }

    pub fn threads(self, executions: u64) -> Self {
        self.under(Checker::Threads, Extent::Samples(executions))
    }

    /// Allows preemption only at objects with these label names. The sampling checkers ignore it.
    pub fn focus(mut self, labels: &'static [&'static str]) -> Self {
        self.focus = labels;
        self
    }

    /// Fails the scenario unless each of these is reached in some execution.
    pub fn marks(mut self, marks: &'static [&'static str]) -> Self {
        self.marks = marks;
        self
    }

    /// The interfaces whose [`Variant`](crate::Variant)s inherit this scenario.
    pub fn covers(mut self, interfaces: &'static [&'static str]) -> Self {
        self.interfaces = interfaces;
        self
    }

    /// Explores in this process and panics on a failure. A [`Suite`](crate::Suite) reports better.
    pub fn run_here(&self, checker: Checker) -> JobResult {
        fn panic_with(result: JobResult) -> ! {
            panic!("{}", crate::report::failure_text(&result, "latchwork-verify"))
        }
        explore(&Arc::new(Run::new(self, None, &[], &Job::new(self.name, checker), panic_with)))
    }

    fn under(mut self, checker: Checker, extent: Extent) -> Self {
        assert!(
            !matches!(extent, Extent::Preemptions(..LEAST_PREEMPTIONS) | Extent::Samples(0)),
            "{} declares too little work for {checker} to mean anything",
            self.name
        );
        self.checkers.push((checker, extent));
        self
    }

    /// The declared work, as changed by the job's flags.
    pub(crate) fn extent(&self, job: &Job) -> Extent {
        const DEEP_SAMPLES_FACTOR: u64 = 20;
        let declared = self.checkers.iter().find(|(checker, _)| *checker == job.checker);
        match (declared.expect("jobs are made for declared checkers").1, job.preemptions) {
            (Extent::Samples(count), _) if job.deep => Extent::Samples(count * DEEP_SAMPLES_FACTOR),
            (Extent::Samples(count), _) => Extent::Samples(count),
            (_, Some(bound)) => Extent::Preemptions(bound),
            (Extent::Preemptions(bound), None) => Extent::Preemptions(bound + u8::from(job.deep)),
            (Extent::Everything, None) => Extent::Everything,
        }
    }

    pub(crate) fn focus_under(&self, checker: Checker) -> &'static [&'static str] {
        if checker.samples() { &[] } else { self.focus }
    }

    pub(crate) fn runs_under(&self, checker: Checker) -> bool {
        self.checkers.iter().any(|(declared, _)| *declared == checker)
    }
}
