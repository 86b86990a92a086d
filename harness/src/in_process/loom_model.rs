//! Checks a test that was written for loom. `latchwork-loom` is the interface to this.
//!
//! | Search | When | Explores |
//! |---|---|---|
//! | Replay | A token is given for this test | One execution |
//! | Main | Always | Every graph, or with a bound the schedules within it. No event is spurious |
//! | With implied hints | An execution ran out of branches | The same, but a read that is repeated yields |
//! | Schedules, and then samples | The search before it found the test not to be deterministic | What it can |
//! | Beyond loom | The main search had several runs, or left out an event that loom never tries | Those too, with one spurious event in each execution, for a share of the main search's runs |
//! | Unfair | The test yields | Yields that let nobody run, for as many runs again. Only a misuse of memory counts, since a test may rely on its yields |
//! | Shrinking | One of those failed | See `shrink` |

use std::cell::Cell;
use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use latchwork_facade::model::{USE_AFTER_FREE, rules};

use super::checkpoint::Checkpoint;
use super::search_thread::SearchThread;
use super::{shrink, survey, wording};
use crate::explore;
use crate::types::job::{Checker, Job};
use crate::types::limit::Omission;
use crate::types::loom_rules::{Behaviours, EVERY_SCHEDULE, LoomRules, Progress};
use crate::types::play::{Outcome, Play};
use crate::types::result::{JobResult, Verdict};
use crate::types::rules::{DATA_RACE, NOT_DETERMINISTIC, TOO_MANY_STEPS};
use crate::types::scenario::Scenario;
use crate::types::token::Token;

pub(super) const REPLAY_VARIABLE: &str = "LATCHWORK_REPLAY";
/// For a test that no search can follow.
const SAMPLES: u64 = 10_000;
/// The search beyond loom has this many runs, or a sixteenth of the main search's.
const MIN_FURTHER_RUNS: u64 = 200;
const MAX_FURTHER_PREEMPTIONS: u8 = 2;

/// The settings of loom's `model::Builder`.
#[expect(missing_docs, reason = "`latchwork-loom` documents each")]
pub struct LoomModel {
    pub max_threads: usize,
    pub max_branches: usize,
    pub max_permutations: Option<usize>,
    pub max_duration: Option<Duration>,
    pub preemption_bound: Option<usize>,
    pub checkpoint_file: Option<PathBuf>,
    pub checkpoint_interval: usize,
    pub expect_explicit_explore: bool,
    pub log: bool,
}

/// One call of `loom::model`.
pub(super) struct LoomTest {
    scenario: Scenario,
    pub rules: LoomRules,
    /// That of the main search.
    pub job: Job,
}

/// Where a job's search starts, and whom it reports to.
type ProgressOf<'a> = &'a dyn Fn(&Job) -> Option<Progress>;

/// A search that has ended.
pub(super) struct Searched {
    pub result: JobResult,
    pub runs: u64,
    pub omissions: Vec<Omission>,
}

impl LoomModel {
    /// Explores `test`, and panics with a counterexample if it can fail. `final_check` runs after each
    /// execution's last thread has ended.
    #[track_caller]
    pub fn check(&self, test: impl Fn() + Send + Sync + 'static, final_check: fn() -> Outcome) {
        explore::record_panics();
        let mut test = LoomTest::new(self, Arc::new(test), final_check);
        let checkpoint = self.checkpoint_file.as_deref().map(|file| Checkpoint::new(file, &test));
        let asked = env::var(REPLAY_VARIABLE).ok().filter(|it| !it.is_empty()).map(|text| {
            text.parse::<Token>().unwrap_or_else(|error| panic!("{REPLAY_VARIABLE}: {error}"))
        });
        let token = asked.or_else(|| checkpoint.as_ref()?.failure());
        let replayed = token.and_then(|token| test.replay(&token));
        let progress = |job: &Job| super::checkpoint::progress(self, checkpoint.as_ref(), job);
        let failure = replayed.or_else(|| {
            let failure = test.search(&progress).err()?;
            // Nobody reads the counterexamples of an audit.
            Some(if test.rules.weakened.is_some() {
                *failure
            } else {
                shrink::shrunk(&test, *failure)
            })
        });
        if let Some(failure) = failure {
            checkpoint.inspect(|checkpoint| checkpoint.save_failure(&failure));
            panic!("{}", wording::failure(&failure, self.log));
        }
    }
}

/// Tells this call from the others of a test run: the test's name, and how many calls it has made.
fn next_name() -> String {
    thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
    let test = std::thread::current().name().unwrap_or("model").replace(|c| !is_plain(c), "_");
    match CALLS.replace(CALLS.get() + 1) {
        0 => test,
        earlier => format!("{test}/{}", earlier + 1),
    }
}

/// The test runner hides what a passing test prints, but not this.
fn say_aloud(text: &str) {
    _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

impl LoomTest {
    fn new(
        model: &LoomModel,
        test: Arc<dyn Fn() + Send + Sync>,
        final_check: fn() -> Outcome,
    ) -> Self {
        let set_up = move || {
            let test = Arc::clone(&test);
            let main = move |(): &()| {
                test();
                Ok(())
            };
            Play::new(()).actor("main", main).check(move |()| final_check())
        };
        let bound = model.preemption_bound.map(|it| it.try_into().unwrap_or(EVERY_SCHEDULE));
        let is_bounded = bound.is_some_and(|it| it != EVERY_SCHEDULE);
        let rules = LoomRules {
            max_threads: model.max_threads,
            max_branches: model.max_branches,
            starts_exploring: !model.expect_explicit_explore,
            behaviours: if is_bounded { Behaviours::Loom } else { Behaviours::Rc11 },
            implies_hints: false,
            weakened: survey::weakened(),
            surveys: survey::is_wanted(),
            max_runs: model.max_permutations.map_or(u64::MAX, |it| it.max(1) as u64),
            deadline: model.max_duration.and_then(|it| Instant::now().checked_add(it)),
            progress: None,
        };
        let job = Job {
            preemptions: bound.or(model.expect_explicit_explore.then_some(EVERY_SCHEDULE)),
            variant: rules.behaviours.as_variant(false),
            // A misused lock is a failure only if it leads to a deadlock, as under loom.
            allowed_rules: rules::ALL.map(str::to_owned).into(),
            ..Job::new(&next_name(), Checker::Dpor)
        };
        let scenario = Scenario::new("loom", "", set_up).dpor().dpor_random(SAMPLES);
        Self { scenario, rules, job }
    }

    pub(super) fn start(&self, job: &Job, max_runs: u64) -> SearchThread {
        let mut scenario = self.scenario.clone();
        scenario.loom_rules = Some(LoomRules { max_runs, ..self.rules.in_variant_of(job) });
        SearchThread::start(&scenario, job)
    }

    fn run(&self, job: &Job, max_runs: u64) -> Searched {
        let search = self.start(job, max_runs);
        let result = search.result();
        survey::note_search(&search.state);
        let omissions = search.state.omissions().into_keys().collect();
        Searched { result, runs: search.state.runs(), omissions }
    }

    fn shows_fault(&self, job: &Job, result: &JobResult) -> bool {
        let Some(rule) = result.violation.as_ref().map(|it| it.rule.as_str()) else { return false };
        match self.rules.in_variant_of(job).behaviours {
            Behaviours::Unfair => [DATA_RACE, USE_AFTER_FREE].contains(&rule),
            _ => rule != NOT_DETERMINISTIC,
        }
    }

    /// Returns the failure that the token stands for, if it is this test's and still fails.
    fn replay(&self, token: &Token) -> Option<JobResult> {
        let name = &self.job.scenario;
        if token.job.scenario != *name || !token.job.checker.is_dpor() {
            return None;
        }
        let job = Job { allowed_rules: self.job.allowed_rules.clone(), ..token.job.clone() };
        let result = self.run(&job, u64::MAX).result;
        if self.shows_fault(&job, &result) {
            return Some(result);
        }
        say_aloud(&format!(
            "{name}: the replayed execution no longer fails, so the whole search follows"
        ));
        None
    }

    /// Says what a pass covers, or returns the first failure.
    fn search(&mut self, progress: ProgressOf<'_>) -> Result<(), Box<JobResult>> {
        let main = self.main_search(progress);
        if main.result.verdict == Verdict::Failed {
            return Err(main.result.into());
        }
        let further_runs = self.search_beyond_loom(&main)?;
        let verdict = wording::pass(&main, further_runs, &self.rules);
        if wording::is_cut_short(&main) {
            say_aloud(&verdict)
        } else {
            eprintln!("{verdict}")
        }
        Ok(())
    }

    /// Returns how many runs it took.
    fn search_beyond_loom(&self, main: &Searched) -> Result<u64, Box<JobResult>> {
        let has_left_out = |omission| main.omissions.contains(&omission);
        if has_left_out(Omission::OutOfBudget) {
            return Ok(0);
        }
        // A graph stands for schedules that differ in what they do to std's types, which a test may see.
        let has_run_graphs = main.result.bound.is_none() && main.runs > 1;
        let mut runs = 0;
        if has_left_out(Omission::BeyondLoom) || has_run_graphs {
            runs += self.further_search(Behaviours::Spurious, main.runs)?;
        }
        if has_left_out(Omission::UnfairSchedules) {
            runs += self.further_search(Behaviours::Unfair, main.runs + runs)?;
        }
        Ok(runs)
    }

    fn further_search(
        &self,
        behaviours: Behaviours,
        runs_so_far: u64,
    ) -> Result<u64, Box<JobResult>> {
        let budget = MIN_FURTHER_RUNS
            .max(runs_so_far / 16)
            .min(self.rules.max_runs.saturating_sub(runs_so_far));
        let mut runs = 0;
        for bound in 0..=self.job.preemptions.unwrap_or(u8::MAX).min(MAX_FURTHER_PREEMPTIONS) {
            let job = Job {
                variant: behaviours.as_variant(true),
                preemptions: Some(bound),
                ..self.job.clone()
            };
            let search = self.run(&job, budget - runs);
            if self.shows_fault(&job, &search.result) {
                return Err(search.result.into());
            }
            runs += search.runs;
            if !search.omissions.contains(&Omission::MorePreemptions) || runs == budget {
                break;
            }
        }
        Ok(runs)
    }

    fn main_search(&mut self, progress: ProgressOf<'_>) -> Searched {
        let mut job = self.job.clone();
        loop {
            self.rules.progress = progress(&job);
            let search = self.run(&job, self.rules.max_runs);
            self.rules.progress = None;
            let with_hints = self.rules.behaviours.as_variant(true);
            match search.result.violation.as_ref().map(|it| it.rule.as_str()) {
                _ if job.checker == Checker::DporRandom => return search,
                Some(TOO_MANY_STEPS) if job.variant != with_hints => job.variant = with_hints,
                Some(NOT_DETERMINISTIC) if job.preemptions.is_none() => {
                    job.preemptions = Some(EVERY_SCHEDULE);
                }
                Some(NOT_DETERMINISTIC) => {
                    job.checker = Checker::DporRandom;
                    job.preemptions = None;
                    job.variant = Behaviours::Rc11.as_variant(true);
                }
                _ => return search,
            }
        }
    }
}
