//! Runs one job in this process, and gives its verdict.

use std::sync::{Arc, mpsc};

use crate::explore::{self, Failure, JobState, Search, Statics};
use crate::types::bug::Bug;
use crate::types::job::{Checker, Focus, Job};
use crate::types::limit::Omission;
use crate::types::program_code::ProgramCode;
use crate::types::result::{JobResult, Verdict, Violation, Work};
use crate::types::rules::{LIMIT_EXCEEDED, PROVED_NOTHING};
use crate::types::scenario::{Extent, Scenario};

/// Where a job runs, which decides what becomes of its failure.
#[derive(Clone)]
pub(crate) enum Host {
    /// A process that does nothing else, and that this function ends.
    Process(fn(JobResult) -> !),
    /// A thread among others. It sends the failure, and then sleeps for good.
    Thread(mpsc::Sender<std::thread::Result<JobResult>>),
}

/// One job, about to run or running.
#[derive(Clone)]
pub(crate) struct Runner {
    scenario: Scenario,
    job: Job,
    state: Arc<JobState>,
    host: Host,
    /// How many programs have begun.
    programs: usize,
}

impl Runner {
    /// `excused` are the marks and focus labels that need not come up.
    pub(crate) fn new(
        scenario: &Scenario,
        bug: Option<&Bug>,
        excused: &[&str],
        job: &Job,
        host: Host,
    ) -> Self {
        let statics = match host {
            Host::Process(_) => Statics::Restored,
            Host::Thread(_) => Statics::Kept,
        };
        let state = Arc::new(JobState::new(scenario, job, bug, excused, statics));
        Self { scenario: scenario.clone(), job: job.clone(), state, host, programs: 0 }
    }

    pub(crate) fn state(&self) -> &Arc<JobState> {
        &self.state
    }

    /// Returns only if the job passes. A failure goes to the host. `announce` is told of each
    /// generated program before it begins.
    pub(crate) fn run(mut self, announce: impl Fn(&ProgramCode)) -> JobResult {
        let mut has_seen_interference = false;
        for program in self.programs_to_explore() {
            program.iter().for_each(&announce);
            self.programs += 1;
            has_seen_interference |= self.explore(program).has_seen_interference();
        }
        // A replay or an attempt at shrinking is a part of a job, and need not cover anything.
        // Nor need a loom test, whose verdict names whatever it leaves out.
        if self.job.only.is_none()
            && self.job.program.is_none()
            && self.scenario.loom_rules.is_none()
        {
            self.check_coverage(has_seen_interference);
            self.check_limits();
        }
        self.passed()
    }

    /// `None` stands for the one program of a written scenario.
    fn programs_to_explore(&self) -> Vec<Option<ProgramCode>> {
        match (self.scenario.program_source(), &self.job.program) {
            (Some(source), None) => {
                let is_deep = self.job.deep || self.scenario.is_deep_only;
                source.draw(self.job.seed, is_deep).into_iter().map(Some).collect()
            }
            (_, program) => vec![program.clone()],
        }
    }

    fn explore(&self, program: Option<ProgramCode>) -> Arc<Search> {
        let job = Job { program, ..self.job.clone() };
        // A failure's token and listing come from this copy's job, which names the program.
        let runner = Self { job: job.clone(), ..self.clone() };
        let on_failure = move |failure| runner.fail(failure);
        let search = Search::new(&self.state, &self.scenario, &job, on_failure);
        explore::explore(&search);
        search
    }

    fn fail(&self, failure: Failure) -> ! {
        let Failure { rule, message, steps, position } = failure;
        let mut result = self.result(Verdict::Failed);
        let job = Job { only: position, ..self.job.clone() };
        result.violation = Some(Violation::new(job, &rule, message, steps));
        match &self.host {
            Host::Process(exit) => exit(result),
            Host::Thread(failures) => _ = failures.send(Ok(result)),
        }
        loop {
            std::thread::park();
        }
    }

    /// Fails a job that did not explore what it claims to.
    fn check_coverage(&self, has_seen_interference: bool) {
        let fail = |gap: String| self.fail(Failure::without_steps(PROVED_NOTHING, gap));
        if self.programs == 0 {
            fail("no program was drawn".into());
        }
        if !has_seen_interference {
            fail(match self.job.checker {
                Checker::Crash => "no fault was injected: call `explore_faults` on the disk".into(),
                _ => {
                    "the actors share no modelled object: use the facade's atomics and locks".into()
                }
            });
        }
        if let Some(label) = self.state.untouched_focus_label() {
            fail(format!("the focus names {label:?}, which no actor touched"));
        }
        // The marks are for the declared bound and focus, which another job runs.
        if let Some(mark) = self.state.unreached_mark()
            && self.job.focus == Focus::Declared
        {
            fail(format!("no execution reached the mark {mark:?}"));
        }
    }

    /// This comes after the search, so that a rule which is broken within the limits is the one
    /// reported.
    fn check_limits(&self) {
        for (omission, place) in self.state.omissions() {
            if let Omission::Past(limit) = omission
                && !self.scenario.accepted_limits.contains(&limit)
            {
                self.fail(Failure::without_steps(LIMIT_EXCEEDED, limit.exceeded_at(&place)));
            }
        }
    }

    fn passed(&self) -> JobResult {
        let omissions = self.state.omissions().into_keys().map(|it| it.in_words().to_owned());
        let limits = Vec::from_iter(omissions.chain(self.state.unchecked_accesses()));
        let is_whole = self.scenario.focus_in(&self.job).is_empty() && limits.is_empty();
        let mut result = self.result(match self.scenario.extent(&self.job) {
            _ if self.scenario.crash_samples_in(&self.job).is_some() => Verdict::Sampled,
            Extent::Everything if is_whole => Verdict::Exhaustive,
            Extent::Everything | Extent::Preemptions(_) => Verdict::Bounded,
            Extent::Samples(_) => Verdict::Sampled,
        });
        result.objects = self.state.object_names();
        result.limits = limits;
        result.survey = self.state.surveyed();
        result
    }

    fn result(&self, verdict: Verdict) -> JobResult {
        let work = Work { programs: self.programs, executions: self.state.executions() };
        JobResult::new(&self.scenario, &self.job, verdict, work)
    }
}
