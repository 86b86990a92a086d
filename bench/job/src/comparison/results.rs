//! What a comparison has measured.

use super::case::{Case, Tuning};
use super::entrants::Entrant;
use super::targets;
use crate::engine::IndexKind;
use crate::files::DiskUse;
use crate::latency::Latency;
use crate::worker::Measurement;
use crate::{Error, Result, median};

pub(super) struct Results {
    pub rows: u64,
    pub cases: Vec<CaseResult>,
    pub sizes: Vec<Preloaded>,
}

impl Results {
    pub fn our_rate(&self, case: Case) -> Option<f64> {
        self.cases.iter().find(|result| result.case == case)?.ours()?.rate()
    }
}

pub(super) struct Preloaded {
    pub engine: String,
    pub index: IndexKind,
    pub tuning: Tuning,
    pub size: DiskUse,
}

pub(super) struct CaseResult {
    pub case: Case,
    pub engines: Vec<EngineResult>,
    /// Of our operations that overlapped a forced checkpoint.
    pub across_checkpoints: Option<Latency>,
    /// How many checkpoints each of our rounds was to span.
    pub wanted_checkpoints: Option<u64>,
}

impl CaseResult {
    pub fn ours(&self) -> Option<&EngineResult> {
        self.engines.iter().find(|engine| engine.is_ours)
    }

    pub fn fastest_peer(&self) -> Option<&EngineResult> {
        let peers = self.engines.iter().filter(|engine| !engine.is_ours);
        let rated = peers.filter_map(|peer| Some((peer, peer.rate()?)));
        rated.max_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(peer, _)| peer)
    }

    pub fn ratio(&self) -> Option<f64> {
        Some(self.ours()?.rate()? / self.fastest_peer()?.rate()?)
    }

    pub fn target(&self) -> Option<f64> {
        targets::ratio(self.case)
    }

    pub fn is_met(&self) -> Option<bool> {
        Some(self.ratio()? >= self.target()?)
    }

    /// The fewest checkpoints that one of our rounds spanned.
    pub fn checkpoints(&self) -> Option<u64> {
        self.ours()?.rounds.iter().filter_map(|round| round.outcome.checkpoints).min()
    }
}

pub(super) struct EngineResult {
    pub name: String,
    pub is_ours: bool,
    /// Empty if the engine has failed, since its figures then mean nothing.
    pub rounds: Vec<Measurement>,
    /// Whether `rounds` has just the engine's heat.
    pub is_heat_only: bool,
    pub failure: Option<String>,
}

impl EngineResult {
    pub fn new(entrant: &Entrant) -> Self {
        Self {
            name: entrant.name.clone(),
            is_ours: entrant.is_ours,
            rounds: Vec::new(),
            is_heat_only: false,
            failure: None,
        }
    }

    pub fn add_heat(&mut self, measured: Result<Measurement>) {
        self.add_round(measured);
        self.is_heat_only = self.failure.is_none();
    }

    /// The first full round replaces the heat.
    pub fn add_round(&mut self, measured: Result<Measurement>) {
        if std::mem::take(&mut self.is_heat_only) {
            self.rounds.clear();
        }
        match measured {
            Ok(measurement) => self.rounds.push(measurement),
            Err(error) => self.fail(&error),
        }
    }

    pub fn fail(&mut self, error: &Error) {
        self.rounds.clear();
        self.failure.get_or_insert_with(|| error.to_string().replace('\n', " "));
    }

    fn median_of(&self, figure: impl Fn(&Measurement) -> f64) -> Option<f64> {
        (!self.rounds.is_empty()).then(|| median(self.rounds.iter().map(figure)))
    }

    pub fn rate(&self) -> Option<f64> {
        self.median_of(Measurement::rate)
    }

    pub fn round_seconds(&self) -> Option<f64> {
        self.median_of(|round| round.outcome.elapsed.as_secs_f64())
    }

    pub fn deferred_seconds(&self) -> Option<f64> {
        self.median_of(|round| round.deferred.as_secs_f64())
    }

    /// From the slowest round to the fastest, as a share of the median, if there are several.
    pub fn spread(&self) -> Option<f64> {
        let median = self.rate().filter(|_| self.rounds.len() > 1)?;
        let rates = || self.rounds.iter().map(Measurement::rate);
        Some((rates().fold(0.0, f64::max) - rates().fold(f64::INFINITY, f64::min)) / median)
    }

    pub fn latency(&self) -> Option<Latency> {
        let (first, others) = self.rounds.split_first()?;
        let mut latency = first.outcome.latency.clone();
        others.iter().for_each(|round| latency.merge(&round.outcome.latency));
        Some(latency)
    }
}
