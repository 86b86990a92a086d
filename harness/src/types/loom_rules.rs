//! How the search of a test that was written for loom differs from that of a scenario.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Instant;

use super::ordering_change::OrderingChange;

/// As a bound on preemptions, this has `dpor` search schedules with no bound.
pub(crate) const EVERY_SCHEDULE: u8 = u8::MAX;

/// The settings of one search of a loom test. docs/loom.md has the rules that come with them.
#[derive(Clone)]
pub(crate) struct LoomRules {
    pub max_threads: usize,
    pub max_branches: usize,
    pub starts_exploring: bool,
    /// Whether an execution may have one spurious wake-up or compare-and-swap failure.
    pub has_spurious_event: bool,
    pub weakened: Option<OrderingChange>,
    /// Whether to note each ordering that is used.
    pub surveys: bool,
    /// The search stops when the test has run so often, or at the deadline.
    pub max_runs: u64,
    pub deadline: Option<Instant>,
    pub progress: Option<Progress>,
    /// Called before each run, with the number so far. It may block, and false stops the search.
    pub pace: Option<Arc<dyn Fn(u64) -> bool + Send + Sync>>,
    /// Whether a search of graphs that cannot go on is replaced by one of schedules.
    pub falls_back: bool,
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
