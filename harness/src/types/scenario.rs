//! How a scenario is declared: its set-up, its checkers, and how much each of them explores.

use std::sync::Arc;

use crate::types::job::{Checker, Focus, Job};
use crate::types::limit::Limit;
use crate::types::loom_rules::LoomRules;
use crate::types::play::{Cast, Outcome, Play};
use crate::types::program_source::ProgramSource;

/// The fewest preemptions that a written scenario may declare as its bound.
const MIN_PREEMPTIONS: u8 = 2;
/// How many times more samples `--deep` takes.
const DEEP_SAMPLES_FACTOR: u64 = 20;

/// How much work one checker does on a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Everything,
    Preemptions(u8),
    Samples(u64),
}

/// Builds what one execution runs.
pub(crate) type SetUp = Arc<dyn Fn() -> Outcome<Cast> + Send + Sync>;

/// Where a scenario's programs come from.
#[derive(Clone)]
enum Programs {
    Written(SetUp),
    Generated(Arc<dyn ProgramSource>),
}

/// A set-up that casts actors, and the checkers and bounds it runs under.
#[derive(Clone)]
pub struct Scenario {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    programs: Programs,
    pub(crate) checkers: Vec<(Checker, Extent)>,
    pub(crate) focus: &'static [&'static str],
    pub(crate) marks: &'static [&'static str],
    pub(crate) interfaces: &'static [&'static str],
    pub(crate) accepted_limits: Vec<Limit>,
    pub(crate) is_deep_only: bool,
    /// See [`Suite::is_safe_rust`](crate::Suite::is_safe_rust).
    pub(crate) is_safe_rust: bool,
    /// The file whose panics are the scenario's own checks.
    pub(crate) asserts_in: Option<&'static str>,
    /// Set if this is a test that was written for loom.
    pub(crate) loom_rules: Option<LoomRules>,
    has_default_checkers: bool,
    /// The most executions of each program under `crash`, if it only samples them.
    crash_samples: Option<u64>,
}

impl Scenario {
    /// `set_up` runs before each execution, outside the schedule, and must be deterministic.
    pub fn new(
        name: &'static str,
        about: &'static str,
        set_up: impl Fn() -> Outcome<Cast> + Send + Sync + 'static,
    ) -> Self {
        Self::with_programs(name, about, Programs::Written(Arc::new(set_up)))
    }

    pub(crate) fn generated(
        name: &'static str,
        about: &'static str,
        source: Arc<dyn ProgramSource>,
    ) -> Self {
        Self::with_programs(name, about, Programs::Generated(source))
    }

    fn with_programs(name: &'static str, about: &'static str, programs: Programs) -> Self {
        Self {
            name,
            about,
            programs,
            checkers: Vec::new(),
            focus: &[],
            marks: &[],
            interfaces: &[],
            accepted_limits: Vec::new(),
            is_deep_only: false,
            is_safe_rust: false,
            asserts_in: None,
            loom_rules: None,
            has_default_checkers: false,
            crash_samples: None,
        }
    }

    /// A scenario written as an ordinary test: `body` spawns threads and asserts. A panic in the
    /// caller's file breaks the rule [`ASSERTION`](crate::ASSERTION).
    ///
    /// It runs under [`every_checker`](Self::every_checker), unless it declares its own.
    #[track_caller]
    pub fn of(name: &'static str, body: impl Fn() + Send + Sync + 'static) -> Self {
        type Body = Arc<dyn Fn() + Send + Sync>;
        let body: Body = Arc::new(body);
        let main = |body: &Body| {
            body();
            Ok(())
        };
        let set_up = move || Play::new(Arc::clone(&body)).actor("main", main).check(|_| Ok(()));
        let asserts_in = Some(std::panic::Location::caller().file());
        Self {
            asserts_in,
            has_default_checkers: true,
            ..Self::new(name, "", set_up).every_checker()
        }
    }

    /// The line that `list` prints.
    pub fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    /// `dpor` and shuttle with two preemptions, 1,000 sampled schedules and 100 runs on real threads.
    /// Each can be declared again with other numbers. [`crash`](Self::crash) needs a disk, so it is
    /// not among them.
    pub fn every_checker(self) -> Self {
        let scenario = self.dpor_bounded(MIN_PREEMPTIONS);
        let scenario = match cfg!(feature = "shuttle") {
            true => scenario.dfs(MIN_PREEMPTIONS).pct(1000),
            false => scenario.dpor_random(1000),
        };
        scenario.threads(100)
    }

    /// Runs every execution that the RC11 memory model allows, each once. It ignores a
    /// [`focus`](Self::focus).
    pub fn dpor(self) -> Self {
        self.under(Checker::Dpor, Extent::Everything)
    }

    /// Runs every execution of RC11 that some schedule shows with at most this many preemptions. A
    /// stale read is free, unless it reorders `SeqCst` accesses or fences. Then it counts as a
    /// preemption, and so does a write that takes effect before one that ran earlier. It panics on fewer than two, or on none for a
    /// generated scenario.
    ///
    /// `--checker loom` can then run the scenario too, with the same bound.
    pub fn dpor_bounded(self, preemptions: u8) -> Self {
        self.under(Checker::Dpor, Extent::Preemptions(preemptions))
    }

    /// Runs this many seeded samples of RC11's executions, with stale reads and reordered writes
    /// among them. It panics on none.
    pub fn dpor_random(self, executions: u64) -> Self {
        self.under(Checker::DporRandom, Extent::Samples(executions))
    }

    /// As it was given.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Runs under loom, with no bound.
    pub fn loom_exhaustive(self) -> Self {
        self.under(Checker::Loom, Extent::Everything)
    }

    /// Runs under loom, with at most this many preemptions. It panics on fewer than two, or on
    /// none for a generated scenario.
    pub fn loom(self, preemptions: u8) -> Self {
        self.under(Checker::Loom, Extent::Preemptions(preemptions))
    }

    /// Runs every schedule under shuttle.
    pub fn dfs_exhaustive(self) -> Self {
        self.under(Checker::ShuttleDfs, Extent::Everything)
    }

    /// Runs every schedule with at most this many preemptions. It panics on fewer than two, or on
    /// none for a generated scenario.
    pub fn dfs(self, preemptions: u8) -> Self {
        self.under(Checker::ShuttleDfs, Extent::Preemptions(preemptions))
    }

    /// Runs this many seeded samples of schedules under shuttle. It panics on none.
    pub fn pct(self, executions: u64) -> Self {
        self.under(Checker::ShuttlePct, Extent::Samples(executions))
    }

    /// Runs this many seeded random schedules under shuttle, which preempt most often in the code
    /// that runs least. It suits programs of thousands of steps. It panics on none.
    pub fn random(self, executions: u64) -> Self {
        self.under(Checker::ShuttleRandom, Extent::Samples(executions))
    }

    /// As [`dfs`](Self::dfs), with every fault that a [`SimDisk`](crate::SimDisk) offers. A
    /// generated scenario may declare no preemption, since the faults alone are then a search.
    pub fn crash(self, preemptions: u8) -> Self {
        Self { crash_samples: None, ..self.under(Checker::Crash, Extent::Preemptions(preemptions)) }
    }

    /// As [`crash`](Self::crash), but only a seeded sample of at most this many `executions` of each
    /// program. The verdict is `sampled`. It panics on none, or if the scenario is not generated.
    pub fn crash_sampled(self, preemptions: u8, executions: u64) -> Self {
        assert!(
            self.program_source().is_some(),
            "{} is not generated, so it must search",
            self.name
        );
        assert!(
            executions > 0,
            "{} declares too little work for crash to mean anything",
            self.name
        );
        Self { crash_samples: Some(executions), ..self.crash(preemptions) }
    }

    /// Runs this many times on real threads. It panics on none.
    pub fn threads(self, executions: u64) -> Self {
        self.under(Checker::Threads, Extent::Samples(executions))
    }

    /// Allows preemption only at objects with these label names, and the verdict says so. Without
    /// it, a search preempts wherever the actors conflict. The sampling checkers ignore it.
    pub fn focus(mut self, labels: &'static [&'static str]) -> Self {
        self.focus = labels;
        self
    }

    /// Fails the scenario unless each of these is reached in some execution.
    pub fn marks(mut self, marks: &'static [&'static str]) -> Self {
        self.marks = marks;
        self
    }

    /// Lets the scenario pass though it meets this limit, which its bound then states.
    pub fn accepts(mut self, limit: Limit) -> Self {
        self.accepted_limits.push(limit);
        self
    }

    /// The interfaces whose [`Variant`](crate::Variant)s inherit this scenario.
    pub fn covers(mut self, interfaces: &'static [&'static str]) -> Self {
        self.interfaces = interfaces;
        self
    }

    /// Too slow for the gate: it runs with `--deep`, or when named in full, at its declared bounds.
    pub fn deep_only(mut self) -> Self {
        self.is_deep_only = true;
        self
    }

    fn under(mut self, checker: Checker, extent: Extent) -> Self {
        let is_enough = match extent {
            Extent::Everything => true,
            Extent::Preemptions(bound) => bound >= self.min_preemptions(checker),
            Extent::Samples(count) => count > 0,
        };
        assert!(is_enough, "{} declares too little work for {checker} to mean anything", self.name);
        if let Some(feature) = checker.missing_feature() {
            panic!(
                "{} declares {checker}, which needs the harness's feature `{feature}`",
                self.name
            );
        }
        let replaces_all = std::mem::take(&mut self.has_default_checkers);
        self.checkers.retain(|&(declared, _)| declared != checker && !replaces_all);
        self.checkers.push((checker, extent));
        self
    }

    /// A generated scenario makes up for a low bound with the number of its programs.
    pub(crate) fn min_preemptions(&self, checker: Checker) -> u8 {
        match self.programs {
            Programs::Written(_) => MIN_PREEMPTIONS,
            Programs::Generated(_) if checker == Checker::Crash => 0,
            Programs::Generated(_) => 1,
        }
    }

    /// `None` unless the scenario is generated.
    pub(crate) fn program_source(&self) -> Option<&dyn ProgramSource> {
        match &self.programs {
            Programs::Written(_) => None,
            Programs::Generated(source) => Some(&**source),
        }
    }

    /// If the scenario is generated, the job must name its program.
    pub(crate) fn set_up_for(&self, job: &Job) -> SetUp {
        match &self.programs {
            Programs::Written(set_up) => Arc::clone(set_up),
            Programs::Generated(source) => {
                source.set_up(job.program.as_ref().expect("a search is of one program"))
            }
        }
    }

    /// The declared work, as changed by the job's flags.
    pub(crate) fn extent(&self, job: &Job) -> Extent {
        let declared = self.available_checkers().find(|(checker, _)| *checker == job.checker);
        match (declared.expect("jobs are made for declared checkers").1, job.preemptions) {
            (Extent::Samples(count), _) if job.deep => Extent::Samples(count * DEEP_SAMPLES_FACTOR),
            (Extent::Samples(count), _) => Extent::Samples(count),
            (_, Some(bound)) => Extent::Preemptions(bound),
            (Extent::Preemptions(bound), None) => Extent::Preemptions(bound + u8::from(job.deep)),
            (Extent::Everything, None) => Extent::Everything,
        }
    }

    /// The most executions of each program, if the job samples its crashes.
    pub(crate) fn crash_samples_in(&self, job: &Job) -> Option<u64> {
        let count =
            self.crash_samples.filter(|_| job.checker == Checker::Crash && !job.searches)?;
        Some(if job.deep { count * DEEP_SAMPLES_FACTOR } else { count })
    }

    pub(crate) fn focus_in(&self, job: &Job) -> &'static [&'static str] {
        let has_no_schedules =
            job.checker == Checker::Dpor && self.extent(job) == Extent::Everything;
        let is_ignored = job.checker.samples() || has_no_schedules || job.focus != Focus::Declared;
        if is_ignored { &[] } else { self.focus }
    }

    /// The declared checkers. Where `dpor` has a bound, loom can be asked for by name with the same.
    pub(crate) fn available_checkers(&self) -> impl Iterator<Item = (Checker, Extent)> {
        let as_loom = |&(checker, extent): &(Checker, Extent)| {
            let is_bounded_dpor = checker == Checker::Dpor && extent != Extent::Everything;
            is_bounded_dpor.then_some((Checker::Loom, extent))
        };
        let may_add_loom = cfg!(feature = "loom") && !self.runs_under(Checker::Loom);
        let on_request = self.checkers.iter().find_map(as_loom).filter(|_| may_add_loom);
        self.checkers.iter().copied().chain(on_request)
    }

    pub(crate) fn can_run_under(&self, checker: Checker) -> bool {
        self.available_checkers().any(|(available, _)| available == checker)
    }

    #[doc(hidden)]
    pub fn runs_under(&self, checker: Checker) -> bool {
        self.checkers.iter().any(|(declared, _)| *declared == checker)
    }
}
