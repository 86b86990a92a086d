//! How the search of a test that was written for loom differs from that of a scenario.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use super::job::Job;
use super::ordering_change::OrderingChange;

/// As a bound on preemptions, this has `dpor` search schedules with no bound.
pub(crate) const EVERY_SCHEDULE: u8 = u8::MAX;

/// The settings of one search of a loom test. docs/loom.md has the rules that come with them.
#[derive(Clone)]
pub(crate) struct LoomRules {
    pub max_threads: usize,
    pub max_branches: usize,
    pub starts_exploring: bool,
    pub behaviours: Behaviours,
    /// Whether a read that a thread keeps repeating counts as a spin hint.
    pub implies_hints: bool,
    pub weakened: Option<OrderingChange>,
    /// Whether to note each ordering that is used.
    pub surveys: bool,
    /// The search stops when the test has run so often, or at the deadline.
    pub max_runs: u64,
    pub deadline: Option<Instant>,
    pub progress: Option<Progress>,
}

/// Which of the things that hardware and std may do a search tries, from fewest to most.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Behaviours {
    /// For a search with a bound, which is to be quick. As under loom, a compare-and-swap fails only
    /// on the newest value, a `SeqCst` load is not stale between `SeqCst` writes, and no thread is preempted just
    /// before an unlock.
    Loom,
    /// All that the memory model allows.
    Rc11,
    /// That, and one spurious wake-up or compare-and-swap failure in each execution.
    Spurious,
    /// As `Rc11`, and once in each execution a thread's yields let nobody run for a while.
    Unfair,
}

const IMPLIES_HINTS: &str = "-hints";

impl Behaviours {
    fn name(self) -> &'static str {
        match self {
            Self::Loom => "loom",
            Self::Rc11 => "rc11",
            Self::Spurious => "spurious",
            Self::Unfair => "unfair",
        }
    }

    /// A job names them as its variant, so that a replay token has them.
    pub(crate) fn as_variant(self, implies_hints: bool) -> Option<String> {
        let suffix = if implies_hints { IMPLIES_HINTS } else { "" };
        (self != Self::Rc11 || implies_hints).then(|| [self.name(), suffix].concat())
    }
}

impl LoomRules {
    pub(crate) fn in_variant_of(&self, job: &Job) -> Self {
        let variant = job.variant.as_deref().unwrap_or_default();
        let behaviours = [Behaviours::Loom, Behaviours::Spurious, Behaviours::Unfair]
            .into_iter()
            .find(|it| variant.starts_with(it.name()))
            .unwrap_or(Behaviours::Rc11);
        Self { behaviours, implies_hints: variant.ends_with(IMPLIES_HINTS), ..self.clone() }
    }
}

/// Where a search starts, and whom it tells how far it has got.
#[derive(Clone)]
pub(crate) struct Progress {
    pub start: Option<Bookmark>,
    /// In runs.
    pub interval: u64,
    pub report: Arc<ProgressReport>,
}

/// It is given the number of runs so far, and a way to get the place of the next.
type ProgressReport = dyn Fn(u64, &dyn Fn() -> Bookmark) + Send + Sync;

/// A place from which a search can go on. Its engine says what the numbers mean.
#[derive(Clone)]
pub(crate) struct Bookmark {
    pub is_of_graphs: bool,
    pub rows: Vec<Vec<usize>>,
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_of_graphs { "graphs" } else { "schedules" })?;
        for row in &self.rows {
            f.write_str(";")?;
            row.iter().try_for_each(|number| write!(f, " {number}"))?;
        }
        Ok(())
    }
}

impl FromStr for Bookmark {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.split(';');
        let is_of_graphs = parts.next() == Some("graphs");
        let rows = parts.map(|row| row.split_whitespace().map(str::parse).collect());
        Ok(Self { is_of_graphs, rows: rows.collect::<Result<_, _>>()? })
    }
}
