//! The checkers, and jobs. A job is one scenario under one checker, run in a child process.

use std::fmt;

use crate::types::change::Weakened;
use crate::types::program_code::ProgramCode;

/// A way to explore a scenario. It displays as its name on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "suite", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Checker {
    /// Schedules, weak-memory outcomes and data races.
    Loom,
    /// Every schedule within a number of preemptions.
    ShuttleDfs,
    /// Seeded samples of long schedules.
    ShuttlePct,
    /// A power loss or an I/O error at each disk operation, inside each schedule.
    Crash,
    /// Real threads and the production locks.
    Threads,
    /// Seeded samples of very long schedules, with most preemptions in the code that runs least.
    ShuttleRandom,
    /// Every execution that the RC11 memory model allows, or those within a bound.
    Dpor,
    /// Seeded samples of schedules and of weak-memory outcomes.
    DporRandom,
}

impl Checker {
    /// Each with its name and its line of help. A derive would make clap part of the public API.
    pub(crate) const ALL: [(Self, &str, &str); 8] = [
        (
            Self::Dpor,
            "dpor",
            "Every execution that the RC11 memory model allows, or those within a bound",
        ),
        (
            Self::DporRandom,
            "dpor-random",
            "Seeded samples of schedules and of weak-memory outcomes",
        ),
        (Self::Loom, "loom", "Schedules, weak-memory outcomes and data races"),
        (Self::ShuttleDfs, "shuttle-dfs", "Every schedule within a number of preemptions"),
        (Self::ShuttlePct, "shuttle-pct", "Seeded samples of long schedules"),
        (
            Self::ShuttleRandom,
            "shuttle-random",
            "Seeded samples that preempt most in the code that runs least",
        ),
        (
            Self::Crash,
            "crash",
            "A power loss or an I/O error at each disk operation, inside each schedule",
        ),
        (Self::Threads, "threads", "Real threads and the production locks"),
    ];

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    pub(crate) fn samples(self) -> bool {
        matches!(self, Self::ShuttlePct | Self::ShuttleRandom | Self::DporRandom | Self::Threads)
    }

    pub(crate) fn is_dpor(self) -> bool {
        matches!(self, Self::Dpor | Self::DporRandom)
    }

    /// Whether a load may return an older value than the newest.
    pub(crate) fn has_weak_memory(self) -> bool {
        matches!(self, Self::Dpor | Self::DporRandom | Self::Loom)
    }

    /// The feature of this crate that it needs, if that is turned off.
    pub(crate) fn missing_feature(self) -> Option<&'static str> {
        match self {
            Self::Dpor | Self::DporRandom | Self::Threads => None,
            Self::Loom => (!cfg!(feature = "loom")).then_some("loom"),
            Self::ShuttleDfs | Self::ShuttlePct | Self::ShuttleRandom | Self::Crash => {
                (!cfg!(feature = "shuttle")).then_some("shuttle")
            }
        }
    }
}

impl fmt::Display for Checker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::ALL.iter().find(|it| it.0 == *self).expect("each is listed").1)
    }
}

/// Where a search may preempt an actor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Focus {
    /// At the objects that the scenario's `focus` names. If it names none, as `Automatic`.
    Declared,
    /// Wherever the actors conflict, whatever the scenario's `focus` says.
    Automatic,
    /// At every operation.
    Everywhere,
}

/// One scenario under one checker: everything a child process needs to be told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Job {
    pub scenario: String,
    pub checker: Checker,
    pub bug: Option<String>,
    pub variant: Option<String>,
    pub preemptions: Option<u8>,
    pub allowed_rules: Vec<String>,
    pub deep: bool,
    pub focus: Focus,
    pub seed: u64,
    pub weakened: Option<Weakened>,
    /// Whether the result is to say what the audit could weaken.
    pub surveys: bool,
    /// Has a sampling checker search up to `preemptions` instead, to shorten a counterexample.
    pub searches: bool,
    /// The one program of a generated scenario to explore. `None` has the job draw its programs.
    pub program: Option<ProgramCode>,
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
            focus: Focus::Declared,
            seed: 0,
            weakened: None,
            surveys: false,
            searches: false,
            program: None,
            only: None,
        }
    }
}

/// Identifies one execution of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "suite", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Position {
    /// For loom, and `dpor` with no bound: the search is run again as far as this execution.
    Execution(u64),
    /// The number of each decision that did not take its first option, and the option it took.
    Picks(Vec<(u32, u32)>),
    /// Pairs of bytes: which of the actors that can run goes next, and for how many more steps.
    Guided(Vec<u8>),
}
