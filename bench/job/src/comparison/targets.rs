//! What Latchwork is meant to reach.

use std::fmt;

use super::case::{Case, Tuning};
use super::results::{CaseResult, Results};
use crate::files::megabytes;
use crate::work::Work;

pub(super) const SIZED_ROWS: u64 = 1_000_000;
const RATIO_WITH_DEFAULTS: f64 = 1.0;
const MEGABYTES: Bound = Bound::AtMost(75.0);
const ONE_ROW_INSERTS_OF_2_TO_1: Bound = Bound::AtLeast(1.5);
const RATE_OF_16_TO_2: Bound = Bound::AtLeast(0.9);
const RATE_OF_HASH_TO_BTREE: Bound = Bound::AtLeast(1.0);
/// On one thread, our p99.9 over that of `TAIL_PEER`.
pub(super) const TAIL_RATIO: Bound = Bound::AtMost(2.0);
const TAIL_PEER: &str = "lmdb";

/// Thread counts, each with the least ratio of our rate to the fastest peer's when all are tuned.
pub(super) fn ratios(work: Work) -> &'static [(u64, f64)] {
    match work {
        Work::Insert1Hash => &[(1, 2.0), (2, 4.0), (16, 3.0)],
        Work::Insert10Hash | Work::Insert10Btree => &[(1, 1.5), (2, 3.5), (16, 3.0)],
        Work::LookupHash => &[(1, 2.5), (2, 2.5)],
        Work::LookupBtree | Work::LookupBtreeSmallCache => &[(1, 1.7), (2, 1.7)],
        Work::Update => &[(1, 1.5), (2, 2.5)],
        Work::Range | Work::Mixed | Work::MixedSmallCache | Work::Transfer => {
            &[(1, 1.0), (2, 1.5), (16, 1.5)]
        }
        Work::Synced => &[(1, 1.0), (16, 8.0)],
    }
}

pub(super) fn ratio(case: Case) -> Option<f64> {
    match case.tuning {
        Tuning::Default => Some(RATIO_WITH_DEFAULTS),
        Tuning::Tuned => {
            let target = ratios(case.work).iter().find(|(threads, _)| *threads == case.threads);
            target.map(|&(_, ratio)| ratio)
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

impl Bound {
    pub fn value(self) -> f64 {
        let (Self::AtLeast(value) | Self::AtMost(value)) = self;
        value
    }

    pub fn admits(self, value: f64) -> bool {
        match self {
            Self::AtLeast(least) => value >= least,
            Self::AtMost(most) => value <= most,
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "at least {least}"),
            Self::AtMost(most) => write!(f, "at most {most}"),
        }
    }
}

/// A target other than the ratio to the fastest peer, with what was measured for it.
pub(super) struct Target {
    pub what: String,
    pub tuning: Tuning,
    pub value: f64,
    pub bound: Bound,
}

impl Target {
    pub fn is_met(&self) -> bool {
        self.bound.admits(self.value)
    }
}

/// The p99.9 latencies of a case on one thread, in microseconds.
pub(super) struct Tails {
    pub ours: f64,
    pub across_checkpoints: Option<f64>,
    pub peer: f64,
}

impl Tails {
    pub fn of(result: &CaseResult) -> Option<Self> {
        let peer = result.engines.iter().find(|it| it.name == TAIL_PEER);
        Some(Self {
            ours: result.ours().filter(|_| result.case.threads == 1)?.latency()?.p999(),
            across_checkpoints: result.across_checkpoints.as_ref().map(|it| it.p999()),
            peer: peer?.latency()?.p999(),
        })
    }
}

/// Every [`Target`] that the results are enough to judge.
pub(super) fn others(results: &Results) -> Vec<Target> {
    let mut targets = own(results);
    for result in &results.cases {
        let Some(tails) = Tails::of(result) else { continue };
        let Case { work, tuning, .. } = result.case;
        let mut judge = |when, ours| {
            let what = format!("{work}, p99.9{when} / {TAIL_PEER}'s");
            targets.push(Target { what, tuning, value: ours / tails.peer, bound: TAIL_RATIO });
        };
        judge("", tails.ours);
        if let Some(ours) = tails.across_checkpoints {
            judge(" across checkpoints", ours);
        }
    }
    targets
}

/// Those that involve no peer.
pub(super) fn own(results: &Results) -> Vec<Target> {
    let mut targets = Vec::new();
    for &CaseResult { case, .. } in &results.cases {
        let Case { work, threads, tuning } = case;
        let mut compare = |what, base, bound| {
            if let (Some(rate), Some(base)) = (results.our_rate(case), results.our_rate(base)) {
                targets.push(Target { what, tuning, value: rate / base, bound });
            }
        };
        if work == Work::Insert1Hash && threads == 2 {
            let what = format!("{work}, 2 threads / 1");
            compare(what, Case { threads: 1, ..case }, ONE_ROW_INSERTS_OF_2_TO_1);
        }
        if tuning == Tuning::Tuned && threads == 16 {
            let what = format!("{work}, 16 threads / 2");
            compare(what, Case { threads: 2, ..case }, RATE_OF_16_TO_2);
        }
        if tuning == Tuning::Tuned && work == Work::Insert10Hash {
            let what = format!("insert10 x{threads}, hash / btree");
            compare(what, Case { work: Work::Insert10Btree, ..case }, RATE_OF_HASH_TO_BTREE);
        }
    }
    let ours = results.cases.first().and_then(CaseResult::ours);
    let is_judged = |name| results.rows == SIZED_ROWS && ours.is_some_and(|it| &it.name == name);
    for it in results.sizes.iter().filter(|it| it.tuning == Tuning::Tuned && is_judged(&it.engine))
    {
        let what = format!("MB of table and {} index", it.index);
        let value = megabytes(it.size.data_bytes);
        targets.push(Target { what, tuning: it.tuning, value, bound: MEGABYTES });
    }
    targets
}
