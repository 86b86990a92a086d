//! Runs a test in each way that its threads and the memory model allow.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use latchwork_harness::LoomModel;

use crate::{MAX_THREADS, execution};

/// The settings of a search. [`new`](Self::new) takes them from the variables that are named here.
#[derive(Debug)]
#[non_exhaustive]
pub struct Builder {
    /// An execution fails if it starts more threads than this, counting the first. The default,
    /// [`MAX_THREADS`], stands for no limit.
    pub max_threads: usize,
    /// An execution fails if it takes far more steps than this, as one that never ends does.
    /// `LOOM_MAX_BRANCHES`, or 1,000.
    pub max_branches: usize,
    /// The search stops when the test has run so often, and says so. `LOOM_MAX_PERMUTATIONS`.
    pub max_permutations: Option<usize>,
    /// The search stops after so long, and says so. `LOOM_MAX_DURATION`, in seconds.
    pub max_duration: Option<Duration>,
    /// Leaves out the schedules with more preemptions than this. `LOOM_MAX_PREEMPTIONS`.
    pub preemption_bound: Option<usize>,
    /// Keeps the search's progress, or its failure. The next search goes on from there, or replays
    /// that failure first. `LOOM_CHECKPOINT_FILE`.
    pub checkpoint_file: Option<PathBuf>,
    /// How many executions pass between two checkpoints, or two lines of the log.
    /// `LOOM_CHECKPOINT_INTERVAL`, or 20,000.
    pub checkpoint_interval: usize,
    /// Nothing is explored until the test calls [`explore`](crate::explore).
    pub expect_explicit_explore: bool,
    /// It changes nothing, since a counterexample always has its source lines. `LOOM_LOCATION`.
    pub location: bool,
    /// Prints the search's progress, and every step of a counterexample. `LOOM_LOG`.
    pub log: bool,
}

/// An empty variable is taken for one that is not set, as CI systems write it.
fn number<T: FromStr>(variable: &str) -> Option<T> {
    let text = env::var_os(variable).filter(|text| !text.is_empty())?;
    let number = text.to_str().and_then(|text| text.trim().parse().ok());
    Some(number.unwrap_or_else(|| {
        panic!("invalid value for `{variable}`: {text:?} is not a whole number")
    }))
}

impl Builder {
    /// Takes the settings from the environment, and panics if one is not valid.
    pub fn new() -> Self {
        Self {
            max_threads: MAX_THREADS,
            max_branches: number("LOOM_MAX_BRANCHES").unwrap_or(1_000),
            max_permutations: number("LOOM_MAX_PERMUTATIONS"),
            max_duration: number("LOOM_MAX_DURATION").map(Duration::from_secs),
            preemption_bound: number("LOOM_MAX_PREEMPTIONS"),
            checkpoint_file: env::var_os("LOOM_CHECKPOINT_FILE")
                .filter(|it| !it.is_empty())
                .map(PathBuf::from),
            checkpoint_interval: number("LOOM_CHECKPOINT_INTERVAL").unwrap_or(20_000),
            expect_explicit_explore: false,
            location: env::var_os("LOOM_LOCATION").is_some(),
            log: env::var_os("LOOM_LOG").is_some(),
        }
    }

    /// Sets [`checkpoint_file`](Self#structfield.checkpoint_file).
    pub fn checkpoint_file(&mut self, file: &str) -> &mut Self {
        self.checkpoint_file = Some(file.into());
        self
    }

    /// Runs `test` once for each of its executions, and panics with a counterexample if one fails.
    #[track_caller]
    pub fn check<F: Fn() + Sync + Send + 'static>(&self, test: F) {
        let model = LoomModel {
            max_threads: if self.max_threads == MAX_THREADS {
                usize::MAX
            } else {
                self.max_threads
            },
            max_branches: self.max_branches,
            max_permutations: self.max_permutations,
            max_duration: self.max_duration,
            preemption_bound: self.preemption_bound,
            checkpoint_file: self.checkpoint_file.clone(),
            checkpoint_interval: self.checkpoint_interval,
            expect_explicit_explore: self.expect_explicit_explore,
            log: self.log,
        };
        model.check(move || execution::run(&test), execution::finish);
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

/// Checks `test` with the default [`Builder`].
#[track_caller]
pub fn model<F: Fn() + Sync + Send + 'static>(test: F) {
    Builder::new().check(test);
}
