//! One program under one checker: what lasts across its executions, and the way out on failure.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use latchwork_facade::model::Site;

use super::job_state::JobState;
use super::panics::PanicLog;
use super::trail::Trail;
use crate::types::change::Change;
use crate::types::job::{Job, Position};
use crate::types::limit::Omission;
use crate::types::loom_rules::{Bookmark, Progress};
use crate::types::program_code::ProgramCode;
use crate::types::result::Step;
use crate::types::scenario::{Extent, Scenario, SetUp};

thread_local! {
    static CURRENT: RefCell<Option<Arc<Search>>> = const { RefCell::new(None) };
}

/// A broken rule, and the execution that broke it.
pub(crate) struct Failure {
    pub rule: String,
    pub message: String,
    pub steps: Vec<Step>,
    /// Which execution of the search it was, if that one alone can show the failure again.
    pub position: Option<Position>,
}

impl Failure {
    pub(crate) fn without_steps(rule: &str, message: String) -> Self {
        Self { rule: rule.to_owned(), message, steps: Vec::new(), position: None }
    }
}

/// The exploration of one program. A job may make several in turn, with one [`JobState`].
pub(crate) struct Search {
    pub(super) job_state: Arc<JobState>,
    pub(super) scenario: Scenario,
    pub(super) set_up: SetUp,
    pub(super) job: Job,
    pub(super) extent: Extent,
    pub(super) panics: PanicLog,
    executions: AtomicU64,
    has_seen_interference: AtomicBool,
    last_steps: AtomicUsize,
    last_trail: Mutex<Option<Trail>>,
    on_failure: Box<dyn Fn(Failure) + Send + Sync>,
}

/// Makes a search this thread's current one, until it is dropped.
pub(super) struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(None);
    }
}

impl Search {
    /// The program is the scenario's set-up, and `job` says how to explore it. `on_failure` is
    /// called in the middle of the failing execution, and must neither return nor unwind.
    pub(crate) fn new(
        job_state: &Arc<JobState>,
        scenario: &Scenario,
        job: &Job,
        on_failure: impl Fn(Failure) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            job_state: Arc::clone(job_state),
            scenario: scenario.clone(),
            set_up: scenario.set_up_for(job),
            job: job.clone(),
            extent: scenario.extent(job),
            panics: PanicLog::default(),
            executions: AtomicU64::new(0),
            has_seen_interference: AtomicBool::new(false),
            last_steps: AtomicUsize::new(0),
            last_trail: Mutex::default(),
            on_failure: Box::new(on_failure),
        })
    }

    /// The executions of this search, counting the one in progress.
    pub(crate) fn executions(&self) -> u64 {
        self.executions.load(Relaxed)
    }

    /// Whether two actors touched one object or, under the crash checker, a fault was injected.
    pub(crate) fn has_seen_interference(&self) -> bool {
        self.has_seen_interference.load(Relaxed)
    }

    /// Differs from one generated program to the next, or a few samples of each would all be alike.
    pub(super) fn sampling_seed(&self) -> u64 {
        self.job.seed ^ self.job.program.as_ref().map_or(0, ProgramCode::digest)
    }

    pub(super) fn enter(self: &Arc<Self>) -> Entered {
        CURRENT.set(Some(Arc::clone(self)));
        Entered
    }

    pub(super) fn make_current(search: Option<Arc<Self>>) -> Option<Arc<Self>> {
        CURRENT.replace(search)
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        // A panic hook may ask while the thread's locals are being destroyed.
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    /// Whether another execution may begin. If it may not, the verdict says so.
    pub(super) fn has_budget(&self) -> bool {
        let is_spent = self.scenario.loom_rules.as_ref().is_some_and(|rules| {
            let runs = self.job_state.runs();
            runs >= rules.max_runs
                || runs > 0 && rules.deadline.is_some_and(|it| it <= Instant::now())
        });
        if is_spent {
            self.job_state.omit(Omission::OutOfBudget, String::new);
        }
        !is_spent
    }

    fn progress(&self) -> Option<&Progress> {
        self.scenario.loom_rules.as_ref()?.progress.as_ref()
    }

    /// The place at which an earlier search was stopped, if this one is to go on from there.
    pub(super) fn resumed_at(&self) -> Option<&Bookmark> {
        let start = self.progress()?.start.as_ref();
        start.inspect(|_| self.job_state.omit(Omission::BeforeCheckpoint, String::new))
    }

    /// To be called before each run but the first, with a way to get that run's place.
    pub(super) fn report_progress(&self, next: &dyn Fn() -> Bookmark) {
        let runs = self.job_state.runs();
        if let Some(progress) = self.progress().filter(|it| runs.is_multiple_of(it.interval)) {
            (progress.report)(runs, next);
        }
    }

    pub(super) fn is_loom_test(&self) -> bool {
        self.scenario.loom_rules.is_some()
    }

    pub(super) fn begin_execution(&self) {
        self.executions.fetch_add(1, Relaxed);
        self.job_state.count_execution();
        self.panics.clear();
    }

    /// The execution in progress turns out to repeat others, and is not to be counted.
    pub(super) fn discount_execution(&self) {
        self.executions.fetch_sub(1, Relaxed);
        self.job_state.discount_executions(1);
    }

    /// The search starts again, and will repeat the executions so far.
    pub(super) fn discount_all_executions(&self) {
        self.job_state.discount_executions(self.executions.swap(0, Relaxed));
    }

    pub(super) fn saw_interference(&self) {
        self.has_seen_interference.store(true, Relaxed);
    }

    /// Room for the steps of the next execution, which is much like the last.
    pub(super) fn expected_steps(&self) -> usize {
        self.last_steps.load(Relaxed) * 5 / 4 + 64
    }

    pub(super) fn end_execution(&self, steps: usize) {
        self.last_steps.store(steps, Relaxed);
    }

    /// The step at which an execution left the one before it for no reason, if it did.
    pub(super) fn follow(&self, trail: Trail) -> Option<usize> {
        let mut last = self.last_trail.lock().expect("a panic ends the job");
        let divergence = last.as_ref().and_then(|last| last.diverges_from(&trail));
        *last = Some(trail);
        divergence
    }

    /// The next execution starts another kind of search, and need not follow the last.
    pub(super) fn forget_trail(&self) {
        *self.last_trail.lock().expect("a panic ends the job") = None;
    }

    /// What the audit does to this site.
    pub(super) fn change_at(&self, site: Site) -> Option<Change> {
        self.job.weakened.as_ref()?.change_at(site)
    }

    pub(super) fn allows(&self, rule: &str) -> bool {
        self.job.allowed_rules.iter().any(|allowed| allowed == rule)
    }

    pub(super) fn fail(&self, failure: Failure) -> ! {
        (self.on_failure)(failure);
        unreachable!("the handler of a failure ends the process or puts its thread to sleep")
    }
}
