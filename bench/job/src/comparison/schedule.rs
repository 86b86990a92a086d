//! The rounds of one case.
//!
//! 1. Each peer runs a short *heat*. Only the fastest peer decides the ratio, so the others need no
//!    more than that.
//! 2. Ours and the fastest peers take turns at the *full rounds*, which replace those peers' heats.
//! 3. If the work writes, ours has one more round, with forced checkpoints, for its latency alone.
//!
//! In a work of unsynced writes, our full round lasts until it has spanned enough checkpoints. A
//! peer's then ends when it has done as many transactions, or has run as long. So a peer's table
//! never grows more than ours.

use std::time::Duration;

use super::Arguments;
use super::case::Case;
use super::entrants::Entrant;
use super::results::{CaseResult, EngineResult};
use super::runner::Runner;
use crate::engine::Survives;
use crate::round::{Checkpoints, Round};

const MAX_FINALISTS: usize = 2;
/// A peer goes on from its heat if it reached this share of the best rate.
const MIN_SHARE_OF_BEST: f64 = 0.8;
/// A round gives up waiting for checkpoints after this long for each.
const TIME_PER_CHECKPOINT: Duration = Duration::from_secs(30);

pub(super) fn measure(
    case: Case,
    entrants: &[Entrant],
    arguments: &Arguments,
    runner: &mut Runner<'_>,
) -> CaseResult {
    let Case { work, threads, tuning } = case;
    let is_synced = work.survives() == Survives::PowerLoss;
    let timed = Round {
        work,
        threads,
        preloaded: arguments.rows,
        // Syncs are slow, so it takes longer to gather enough of them.
        duration: arguments.seconds * if is_synced { 2 } else { 1 },
        most_operations: u64::MAX,
        checkpoints: Checkpoints::Unforced,
    };
    let mut engines = Vec::from_iter(entrants.iter().map(EngineResult::new));
    let ours = entrants.iter().position(|entrant| entrant.is_ours);
    let mut peers = Vec::from_iter((0..entrants.len()).filter(|&place| Some(place) != ours));

    if !arguments.no_heats && peers.len() > 1 {
        let heat = Round { duration: timed.duration / 2, ..timed };
        for &place in &peers {
            engines[place].add_heat(runner.run(&entrants[place], tuning, heat));
        }
        peers = finalists(peers, &engines);
    }

    let is_long = ours.is_some() && arguments.checkpoints > 0 && !is_synced && !work.only_reads();
    let long = Round {
        duration: TIME_PER_CHECKPOINT.mul_f64(arguments.checkpoints as f64),
        checkpoints: Checkpoints::EndAfter(arguments.checkpoints),
        ..timed
    };
    let rounds = if is_long { arguments.long_rounds } else { arguments.rounds };
    let mut turns = Vec::from_iter(ours.into_iter().chain(peers));
    let mut peers_round = timed;
    for _ in 0..rounds.get() {
        for &place in &turns {
            if engines[place].failure.is_some() {
                continue;
            }
            let sets_length = is_long && Some(place) == ours;
            let round = if sets_length { long } else { peers_round };
            let measured = runner.run(&entrants[place], tuning, round);
            if let (true, Ok(measurement)) = (sets_length, &measured) {
                peers_round.duration = measurement.outcome.elapsed;
                peers_round.most_operations = measurement.outcome.transactions().div_ceil(threads);
            }
            engines[place].add_round(measured);
        }
        turns.reverse();
    }

    let mut across_checkpoints = None;
    if let Some(place) = ours.filter(|_| !work.only_reads() && !arguments.timing_only) {
        let forced = Round { checkpoints: Checkpoints::Forced, ..timed };
        match runner.run(&entrants[place], tuning, forced) {
            Ok(it) => across_checkpoints = Some(it.outcome.latency).filter(|it| it.samples() > 0),
            Err(error) => engines[place].fail(&error),
        }
    }
    let wanted_checkpoints = is_long.then_some(arguments.checkpoints);
    CaseResult { case, engines, across_checkpoints, wanted_checkpoints }
}

/// `peers` are places in `engines`.
fn finalists(mut peers: Vec<usize>, engines: &[EngineResult]) -> Vec<usize> {
    let rate = |place: usize| engines[place].rate().unwrap_or(0.0);
    peers.sort_by(|&one, &other| rate(other).total_cmp(&rate(one)));
    peers.truncate(MAX_FINALISTS);
    let least = rate(peers[0]) * MIN_SHARE_OF_BEST;
    peers.retain(|&place| rate(place) >= least);
    peers
}
