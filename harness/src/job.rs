use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::audit::Weakened;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Checker {
    /// Schedules, weak-memory outcomes and data races
    Loom,
    /// Every schedule within a number of preemptions
    ShuttleDfs,
    /// Seeded samples of long schedules
    ShuttlePct,
    /// A power loss or an I/O error at each disk operation, inside each schedule
    Crash,
    /// Real threads and the production locks
    Threads,
}

impl Checker {
    pub(crate) fn samples(self) -> bool {
        matches!(self, Self::ShuttlePct | Self::Threads)
    }
}

impl fmt::Display for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no checker is hidden").get_name())
    }
}

/// One scenario under one checker: everything a child process needs to be told.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub scenario: String,
    pub checker: Checker,
    pub bug: Option<String>,
    pub variant: Option<String>,
    pub preemptions: Option<u8>,
    pub allowed_rules: Vec<String>,
    pub deep: bool,
    pub ignores_focus: bool,
    pub seed: u64,
    pub weakened: Option<Weakened>,
    /// Whether the result is to say what the audit could weaken.
    pub surveys: bool,
    /// Has a sampling checker search up to `preemptions` instead, to shorten a counterexample.
    pub searches: bool,
    /// Set for a replay.
    pub only: Option<Position>,
}

impl Job {
    pub(crate) fn new(scenario: &str, checker: Checker) -> Self {
        Self {
            scenario: scenario.to_owned(),
            checker,
            bug: None,
            variant: None,
            preemptions: None,
            allowed_rules: Vec::new(),
            deep: false,
            ignores_focus: false,
            seed: 0,
            weakened: None,
            surveys: false,
            searches: false,
            only: None,
        }
    }
}

/// Identifies one execution of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Position {
    /// Loom is deterministic, and is replayed by running to the same execution.
    Execution(u64),
    /// The number of each decision that did not take its first option, and the option it took.
    Picks(Vec<(u32, u32)>),
    /// Pairs of bytes: which of the actors that can run goes next, and for how many more steps.
    Guided(Vec<u8>),
}
