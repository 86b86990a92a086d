//! What Latchwork is meant to reach.

use super::results::Results;
use crate::files::megabytes;
use crate::work::Work;

pub(super) const SIZED_ROWS: u64 = 1_000_000;
const MAX_MEGABYTES: f64 = 75.0;
const MIN_RATE_OF_16_TO_2: f64 = 0.9;
const MIN_RATE_OF_HASH_TO_BTREE: f64 = 1.0;

/// Thread counts, each with the least ratio of our rate to the fastest peer's.
pub(super) fn ratios(work: Work) -> &'static [(u64, f64)] {
    match work {
        Work::Insert1Hash => &[(1, 1.0), (2, 2.0), (16, 2.0)],
        Work::Insert10Hash | Work::Insert10Btree => &[(1, 1.5), (2, 2.5), (16, 2.5)],
        Work::LookupHash => &[(1, 2.0), (2, 2.0)],
        Work::LookupBtree => &[(1, 1.2), (2, 1.2)],
        Work::Synced => &[(1, 1.0), (16, 4.0)],
        Work::Update => &[(1, 1.5)],
    }
}

pub(super) fn ratio(work: Work, threads: u64) -> Option<f64> {
    ratios(work).iter().find(|(count, _)| *count == threads).map(|&(_, ratio)| ratio)
}

/// A target that involves no peer.
pub(super) struct OwnTarget {
    pub what: String,
    pub value: f64,
    pub target: f64,
    pub is_met: bool,
}

/// Those that the results are enough to judge.
pub(super) fn own(results: &Results) -> Vec<OwnTarget> {
    let mut targets = Vec::new();
    let mut compare = |what, [ours, base]: [(Work, u64); 2], target| {
        if let (Some(ours), Some(base)) = (results.our_rate(ours), results.our_rate(base)) {
            let value = ours / base;
            targets.push(OwnTarget { what, value, target, is_met: value >= target });
        }
    };
    for case in results.cases.iter().filter(|case| case.threads == 16) {
        let what = format!("{}, 16 threads / 2", case.work);
        compare(what, [(case.work, 16), (case.work, 2)], MIN_RATE_OF_16_TO_2);
    }
    for case in results.cases.iter().filter(|case| case.work == Work::Insert10Hash) {
        let pair = [Work::Insert10Hash, Work::Insert10Btree].map(|work| (work, case.threads));
        let what = format!("insert10 x{}, hash / btree", case.threads);
        compare(what, pair, MIN_RATE_OF_HASH_TO_BTREE);
    }
    let is_judged = |engine| engine == results.ours && results.rows == SIZED_ROWS;
    for preloaded in results.sizes.iter().filter(|it| is_judged(it.engine)) {
        let value = megabytes(preloaded.size.data_bytes);
        let what = format!("MB of table and {} index", preloaded.index);
        let is_met = value <= MAX_MEGABYTES;
        targets.push(OwnTarget { what, value, target: MAX_MEGABYTES, is_met });
    }
    targets
}
