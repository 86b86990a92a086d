//! What lasts across the executions of one job: counts, coverage, and the way out on failure.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use std::sync::{Arc, Mutex, mpsc};

use latchwork_facade::model::{Memory, Site};
use xxhash_rust::xxh3::Xxh3Default;

use super::limits::{LIMIT_EXCEEDED, Omission, line_of};
use super::survey::Survey;
use super::trail::Trail;
use crate::audit::Change;
use crate::bug::Bug;
use crate::job::{Checker, Job, Position};
use crate::result::{JobResult, Step, Verdict, Violation};
use crate::scenario::{Extent, Scenario};

/// The rule broken by a run that passed without exploring what it claims to.
const PROVED_NOTHING: &str = "proved-nothing";

/// Where a job runs, which decides what becomes of its failure.
pub(crate) enum Host {
    /// A process that does nothing else, and that this function ends.
    Process(fn(JobResult) -> !),
    /// A thread among others. It sends the failure, and then sleeps for good.
    Thread(mpsc::Sender<std::thread::Result<JobResult>>),
}

thread_local! {
    static CURRENT: RefCell<Option<Arc<Run>>> = const { RefCell::new(None) };
}

pub(super) fn object_in_words(label: &str, origin: Option<Site>) -> String {
    origin.map_or_else(|| label.to_owned(), |site| format!("{label} made at {}", line_of(site)))
}

/// Names that must each come up at least once.
struct Checklist(Vec<(&'static str, AtomicBool)>);

impl Checklist {
    fn new(names: &[&'static str], excused: &[&str]) -> Self {
        Self(names.iter().map(|name| (*name, AtomicBool::new(excused.contains(name)))).collect())
    }

    /// Whether the name is on the list.
    fn tick(&self, name: &str) -> bool {
        let entry = self.0.iter().find(|(listed, _)| *listed == name);
        entry.inspect(|(_, ticked)| ticked.store(true, Relaxed)).is_some()
    }

    fn first_missing(&self) -> Option<&'static str> {
        self.0.iter().find(|(_, ticked)| !ticked.load(Relaxed)).map(|(name, _)| *name)
    }
}

pub(crate) struct Run {
    pub(super) scenario: Scenario,
    pub(super) bug: Option<Bug>,
    pub(super) job: Job,
    pub(super) extent: Extent,
    executions: AtomicU64,
    marks: Checklist,
    focus: Checklist,
    interfered: AtomicBool,
    /// Each with the first place that it came up.
    omissions: Mutex<BTreeMap<Omission, String>>,
    last_trail: Mutex<Option<Trail>>,
    /// Each label's name, with where the object was made if it has no label of its own.
    objects: Mutex<Vec<(&'static str, Option<Site>)>>,
    /// The 128-bit hash of each state given to `once_for`.
    checked: Mutex<HashSet<u128>>,
    survey: Option<Mutex<Survey>>,
    host: Host,
}

pub(super) struct Entered;

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(None);
    }
}

impl Run {
    /// `excused` are the marks and focus labels that need not come up.
    pub(crate) fn new(
        scenario: &Scenario,
        bug: Option<&Bug>,
        excused: &[&str],
        job: &Job,
        host: Host,
    ) -> Self {
        Self {
            scenario: scenario.clone(),
            bug: bug.cloned(),
            job: job.clone(),
            extent: scenario.extent(job),
            executions: AtomicU64::new(0),
            marks: Checklist::new(scenario.marks, excused),
            focus: Checklist::new(scenario.focus_in(job), excused),
            interfered: AtomicBool::new(false),
            omissions: Mutex::default(),
            last_trail: Mutex::default(),
            objects: Mutex::default(),
            checked: Mutex::default(),
            survey: job.surveys.then(Mutex::default),
            host,
        }
    }

    pub(super) fn enter(self: &Arc<Self>) -> Entered {
        CURRENT.set(Some(Arc::clone(self)));
        Entered
    }

    pub(super) fn make_current(run: Option<Arc<Self>>) -> Option<Arc<Self>> {
        CURRENT.replace(run)
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Counts the one in progress.
    pub(crate) fn executions(&self) -> u64 {
        self.executions.load(Relaxed)
    }

    pub(super) fn begin_execution(&self) {
        self.executions.fetch_add(1, Relaxed);
    }

    /// For one execution.
    pub(super) fn fresh_memory(&self) -> Arc<Memory> {
        Arc::new(match self.host {
            Host::Process(_) => Memory::restoring_statics(),
            Host::Thread(_) => Memory::default(),
        })
    }

    /// Whether the scenario declares this mark.
    pub(super) fn reach(&self, mark: &str) -> bool {
        self.marks.tick(mark)
    }

    pub(super) fn has_reached_marks(&self) -> bool {
        self.marks.first_missing().is_none()
    }

    pub(super) fn in_focus(&self, label: &str) -> bool {
        self.focus.0.is_empty() || self.focus.tick(label)
    }

    /// Two actors touched one object or, under the crash checker, a fault was injected.
    pub(super) fn saw_interference(&self) {
        self.interfered.store(true, Relaxed);
    }

    pub(super) fn omit(&self, omission: Omission, place: impl FnOnce() -> String) {
        self.omissions.lock().expect("a panic ends the job").entry(omission).or_insert_with(place);
    }

    /// The step at which an execution left the one before it for no reason, if it did.
    pub(super) fn follow(&self, trail: Trail) -> Option<usize> {
        let mut last = self.last_trail.lock().expect("a panic ends the job");
        let divergence = last.as_ref().and_then(|last| last.diverges_from(&trail));
        *last = Some(trail);
        divergence
    }

    pub(super) fn saw_object(&self, label: &'static str, origin: Option<Site>) {
        let mut objects = self.objects.lock().expect("a panic ends the job");
        // By address, since this runs for each object in each execution.
        let address = |site: Option<Site>| site.map(std::ptr::from_ref);
        if !objects.iter().any(|it| std::ptr::eq(it.0, label) && address(it.1) == address(origin)) {
            objects.push((label, origin));
        }
    }

    pub(super) fn is_armed(&self, bug: &str) -> bool {
        self.bug.as_ref().is_some_and(|armed| armed.name == bug)
    }

    /// What the audit does to this site.
    pub(super) fn change_at(&self, site: Site) -> Option<Change> {
        self.job.weakened.as_ref()?.change_at(site)
    }

    pub(super) fn surveying(&self, note: impl FnOnce(&mut Survey)) {
        if let Some(survey) = &self.survey {
            note(&mut survey.lock().expect("a panic ends the job"));
        }
    }

    /// True the first time that it is given each state.
    pub(super) fn is_new(&self, state: impl Hash) -> bool {
        let mut hasher = Xxh3Default::new();
        state.hash(&mut hasher);
        self.checked.lock().expect("a panic ends the job").insert(hasher.digest128())
    }

    pub(super) fn allows(&self, rule: &str) -> bool {
        self.job.allowed_rules.iter().any(|allowed| allowed == rule)
    }

    pub(super) fn fail(
        &self,
        rule: &str,
        message: String,
        steps: Vec<Step>,
        only: Option<Position>,
    ) -> ! {
        let mut result = self.result(Verdict::Failed);
        let job = Job { only, ..self.job.clone() };
        result.violation = Some(Violation::new(job, rule, message, steps));
        match &self.host {
            Host::Process(exit) => exit(result),
            Host::Thread(failures) => _ = failures.send(Ok(result)),
        }
        loop {
            std::thread::park();
        }
    }

    /// The verdict once every execution has passed.
    pub(super) fn conclude(&self) -> JobResult {
        if let Some(gap) = self.coverage_gap().filter(|_| self.job.only.is_none()) {
            self.fail(PROVED_NOTHING, gap, Vec::new(), None);
        }
        let omissions = self.omissions.lock().expect("a panic ends the job").clone();
        // Only now, so that a rule which is broken within the limits is the one reported.
        for (&omission, place) in omissions.iter().filter(|_| self.job.only.is_none()) {
            if let Omission::Past(limit) = omission
                && !self.scenario.accepted_limits.contains(&limit)
            {
                self.fail(LIMIT_EXCEEDED, limit.exceeded_at(place), Vec::new(), None);
            }
        }
        let is_whole = self.focus.0.is_empty() && omissions.is_empty();
        let mut result = self.result(match self.extent {
            Extent::Everything if is_whole => Verdict::Exhaustive,
            Extent::Everything | Extent::Preemptions(_) => Verdict::Bounded,
            Extent::Samples(_) => Verdict::Sampled,
        });
        let objects = self.objects.lock().expect("a panic ends the job");
        let name = |&(label, origin): &(&str, Option<Site>)| object_in_words(label, origin);
        result.objects = BTreeSet::from_iter(objects.iter().map(name)).into_iter().collect();
        result.limits = omissions.keys().map(|omission| omission.in_words().to_owned()).collect();
        self.surveying(|survey| result.survey = Some(survey.finish()));
        result
    }

    fn coverage_gap(&self) -> Option<String> {
        if !self.interfered.load(Relaxed) {
            return Some(match self.job.checker {
                Checker::Crash => "no fault was injected: call `explore_faults` on the disk".into(),
                _ => {
                    "the actors share no modelled object: use the facade's atomics and locks".into()
                }
            });
        }
        if let Some(label) = self.focus.first_missing() {
            return Some(format!("the focus names {label:?}, which no actor touched"));
        }
        // The marks are for the declared bound, which `--deep` also runs.
        let mark = self.marks.first_missing().filter(|_| !self.job.ignores_focus);
        mark.map(|mark| format!("no execution reached the mark {mark:?}"))
    }

    fn result(&self, verdict: Verdict) -> JobResult {
        JobResult::new(&self.scenario, &self.job, verdict, self.executions())
    }
}
