//! What one line of the results is about.

use std::fmt;

use crate::work::Work;

/// The kind of [`Settings`](crate::engine::Settings) that every engine gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(super) enum Tuning {
    /// Each engine at its fastest
    Tuned,
    /// Each engine as it comes, but at equal durability
    Default,
}

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Tuned { "tuned" } else { "default" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Case {
    pub work: Work,
    pub threads: u64,
    pub tuning: Tuning,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} x{}, {}", self.work, self.threads, self.tuning)
    }
}
