//! What a comparison has measured.

use super::targets;
use crate::engine::IndexKind;
use crate::files::DiskUse;
use crate::latency::Latency;
use crate::median;
use crate::round::Outcome;
use crate::work::Work;

pub(super) struct Results {
    pub ours: &'static str,
    pub rows: u64,
    pub cases: Vec<Case>,
    pub sizes: Vec<Preloaded>,
}

impl Results {
    pub fn our_rate(&self, (work, threads): (Work, u64)) -> Option<f64> {
        let case = self.cases.iter().find(|case| (case.work, case.threads) == (work, threads))?;
        case.rate_of(self.ours)
    }
}

pub(super) struct Preloaded {
    pub engine: &'static str,
    pub index: IndexKind,
    pub size: DiskUse,
}

pub(super) struct Case {
    pub work: Work,
    pub threads: u64,
    pub engines: Vec<EngineResult>,
    /// Of our operations that overlapped a forced checkpoint.
    pub across_checkpoints: Option<Latency>,
}

impl Case {
    fn rate_of(&self, name: &str) -> Option<f64> {
        self.engines.iter().find(|engine| engine.name == name).map(EngineResult::rate)
    }

    pub fn fastest_peer(&self, ours: &str) -> Option<&EngineResult> {
        let peers = self.engines.iter().filter(|engine| engine.name != ours);
        peers.max_by(|one, other| one.rate().total_cmp(&other.rate()))
    }

    pub fn ratio(&self, ours: &str) -> Option<f64> {
        Some(self.rate_of(ours)? / self.fastest_peer(ours)?.rate())
    }

    pub fn target(&self) -> Option<f64> {
        targets::ratio(self.work, self.threads)
    }

    pub fn is_met(&self, ours: &str) -> Option<bool> {
        Some(self.ratio(ours)? >= self.target()?)
    }
}

pub(super) struct EngineResult {
    pub name: &'static str,
    pub rates: Vec<f64>,
    deferred_seconds: Vec<f64>,
    pub latency: Latency,
}

impl EngineResult {
    pub fn new(name: &'static str) -> Self {
        Self { name, rates: Vec::new(), deferred_seconds: Vec::new(), latency: Latency::default() }
    }

    pub fn add(&mut self, outcome: &Outcome, deferred_seconds: f64) {
        self.rates.push(outcome.rate());
        self.deferred_seconds.push(deferred_seconds);
        self.latency.merge(&outcome.latency);
    }

    pub fn rate(&self) -> f64 {
        median(self.rates.iter().copied())
    }

    /// From the slowest round to the fastest, as a share of the median.
    pub fn spread(&self) -> f64 {
        let rates = || self.rates.iter().copied();
        (rates().fold(0.0, f64::max) - rates().fold(f64::INFINITY, f64::min)) / self.rate()
    }

    pub fn deferred_seconds(&self) -> f64 {
        median(self.deferred_seconds.iter().copied())
    }
}
