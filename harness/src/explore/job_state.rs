//! What lasts across all the searches of one job: counts, coverage and the `once_for` cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use latchwork_facade::model::{Memory, Site};
use xxhash_rust::xxh3::Xxh3Default;

use super::edges::EdgeCounts;
use super::limits::line_of;
use super::search::Search;
use super::survey::Survey;
use crate::types::bug::Bug;
use crate::types::change::Surveyed;
use crate::types::job::Job;
use crate::types::limit::Omission;
use crate::types::ordering_change::{Role, Strength};
use crate::types::scenario::Scenario;

/// What becomes of the statics of the checked code between two executions.
#[derive(Clone, Copy)]
pub(crate) enum Statics {
    /// Each goes back to its first value. The job must have the process to itself.
    Restored,
    /// They keep their values, since other threads may be using them.
    Kept,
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

/// The state that the searches of one job share.
pub(crate) struct JobState {
    pub(super) bug: Option<Bug>,
    statics: Statics,
    /// How many executions have begun.
    runs: AtomicU64,
    /// How many of those only repeated others.
    discounted: AtomicU64,
    marks: Checklist,
    focus: Checklist,
    /// Each with the first place that it came up.
    omissions: Mutex<BTreeMap<Omission, String>>,
    /// Each call that gave access to memory past the checker, with its line.
    unchecked: Mutex<BTreeSet<(&'static str, Site)>>,
    /// Each label's name, with where the object was made if it has no label of its own.
    objects: Mutex<Vec<(&'static str, Option<Site>)>>,
    /// The 128-bit hash of each state given to `once_for`.
    checked: Mutex<HashSet<u128>>,
    edges: Mutex<EdgeCounts>,
    survey: Option<Mutex<Survey>>,
    /// Each ordering that a loom test has used, if it is being surveyed.
    orderings: Mutex<BTreeSet<(Site, Role, Strength)>>,
    /// The search in progress, which a panic on any thread of the process fails.
    search: Mutex<Weak<Search>>,
}

impl JobState {
    /// `excused` are the marks and focus labels that need not come up.
    pub(crate) fn new(
        scenario: &Scenario,
        job: &Job,
        bug: Option<&Bug>,
        excused: &[&str],
        statics: Statics,
    ) -> Self {
        Self {
            bug: bug.cloned(),
            statics,
            runs: AtomicU64::new(0),
            discounted: AtomicU64::new(0),
            marks: Checklist::new(scenario.marks, excused),
            focus: Checklist::new(scenario.focus_in(job), excused),
            omissions: Mutex::default(),
            unchecked: Mutex::default(),
            objects: Mutex::default(),
            checked: Mutex::default(),
            edges: Mutex::default(),
            survey: job.surveys.then(Mutex::default),
            orderings: Mutex::default(),
            search: Mutex::default(),
        }
    }

    /// The executions of all searches, counting the one in progress.
    pub(crate) fn executions(&self) -> u64 {
        self.runs() - self.discounted.load(Relaxed)
    }

    /// As `executions`, with those that are not counted. It grows for as long as a search goes on.
    pub(crate) fn runs(&self) -> u64 {
        self.runs.load(Relaxed)
    }

    pub(crate) fn unreached_mark(&self) -> Option<&'static str> {
        self.marks.first_missing()
    }

    pub(crate) fn untouched_focus_label(&self) -> Option<&'static str> {
        self.focus.first_missing()
    }

    /// What the searches left out, each with the first place that it came up.
    pub(crate) fn omissions(&self) -> BTreeMap<Omission, String> {
        self.omissions.lock().expect("a panic ends the job").clone()
    }

    /// The accesses that could not be checked, in words.
    pub(crate) fn unchecked_accesses(&self) -> Vec<String> {
        let unchecked = self.unchecked.lock().expect("a panic ends the job");
        let in_words = |&(what, site)| format!("access by {what} at {} not checked", line_of(site));
        unchecked.iter().map(in_words).collect()
    }

    pub(super) fn note_unchecked(&self, what: &'static str, site: Site) {
        self.unchecked.lock().expect("a panic ends the job").insert((what, site));
    }

    /// The modelled objects that actors used, in alphabetical order.
    pub(crate) fn object_names(&self) -> Vec<String> {
        let objects = self.objects.lock().expect("a panic ends the job");
        let names = objects.iter().map(|&(label, origin)| object_in_words(label, origin));
        BTreeSet::from_iter(names).into_iter().collect()
    }

    /// What the audit could weaken, if the job asked for that.
    pub(crate) fn surveyed(&self) -> Option<Surveyed> {
        Some(self.survey.as_ref()?.lock().expect("a panic ends the job").finish())
    }

    pub(crate) fn orderings(&self) -> MutexGuard<'_, BTreeSet<(Site, Role, Strength)>> {
        self.orderings.lock().expect("a panic ends the job")
    }

    pub(super) fn begin_search(&self, search: &Arc<Search>) {
        *self.search.lock().expect("a panic ends the job") = Arc::downgrade(search);
    }

    pub(super) fn search_in_progress(&self) -> Option<Arc<Search>> {
        self.search.lock().expect("a panic ends the job").upgrade()
    }

    pub(super) fn count_execution(&self) {
        self.runs.fetch_add(1, Relaxed);
    }

    pub(super) fn discount_executions(&self, count: u64) {
        self.discounted.fetch_add(count, Relaxed);
    }

    /// The account of one execution's statics and allocations.
    pub(super) fn fresh_memory(&self) -> Arc<Memory> {
        Arc::new(if self.has_own_process() { Memory::saving_statics() } else { Memory::default() })
    }

    pub(super) fn has_own_process(&self) -> bool {
        matches!(self.statics, Statics::Restored)
    }

    /// Resets the statics that an execution used. Its actors and its final check must have ended.
    #[expect(unsafe_code)]
    pub(super) fn restore_statics(&self, memory: &Memory) {
        // SAFETY: statics are saved only in a job's own process. If that has no threads but this
        // one and the heartbeat, which runs no checked code, then nothing else uses a static. No
        // actor is in an operation, since all have ended.
        if !unsafe { memory.restore_statics(super::process::wait_until_alone) } {
            let place = || "a static that a guard or a thread may still be using".to_owned();
            self.omit(Omission::Past(crate::types::limit::Limit::LastingState), place);
        }
    }

    /// Notes that the mark was reached, and says whether the scenario declares it.
    pub(super) fn reach(&self, mark: &str) -> bool {
        self.marks.tick(mark)
    }

    /// Whether the declared focus, if there is one, allows a preemption at this label.
    pub(super) fn in_focus(&self, label: &str) -> bool {
        self.focus.0.is_empty() || self.focus.tick(label)
    }

    pub(super) fn omit(&self, omission: Omission, place: impl FnOnce() -> String) {
        self.omissions.lock().expect("a panic ends the job").entry(omission).or_insert_with(place);
    }

    pub(super) fn saw_object(&self, label: &'static str, origin: Option<Site>) {
        let mut objects = self.objects.lock().expect("a panic ends the job");
        // Addresses are compared, since this runs for each object in each execution.
        let address = |site: Option<Site>| site.map(std::ptr::from_ref);
        if !objects.iter().any(|it| std::ptr::eq(it.0, label) && address(it.1) == address(origin)) {
            objects.push((label, origin));
        }
    }

    pub(super) fn edges(&self) -> MutexGuard<'_, EdgeCounts> {
        self.edges.lock().expect("a panic ends the job")
    }

    pub(super) fn is_armed(&self, bug: &str) -> bool {
        self.bug.as_ref().is_some_and(|armed| armed.name == bug)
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
}
