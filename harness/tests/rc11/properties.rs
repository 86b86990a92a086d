//! What each of the checker's searches promises, tested against the oracle on random programs.

use std::panic::catch_unwind;

use crate::interpreter::{Search, explore};
use crate::oracle::program::{Outcome, Program};
use crate::oracle::{self, Tally};
use crate::{generator, interleavings};

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}

/// Tests `property` on the program of each seed. If it panics, this names the seed and the program.
fn for_each_program(default_count: u64, property: fn(&Program)) {
    let first = setting("RC11_SEED", 0);
    for seed in first..first + setting("RC11_PROGRAMS", default_count) {
        let program = generator::program(seed);
        let passes = catch_unwind(|| property(&program)).is_ok();
        assert!(passes, "RC11_SEED={seed} RC11_PROGRAMS=1 fails on this program:\n{program}");
    }
}

/// Fails with `complaint` and a list of the `outcomes` that are not in `tally`, if there are any.
#[track_caller]
fn assert_within<'a>(
    outcomes: impl IntoIterator<Item = &'a Outcome>,
    tally: &Tally,
    complaint: &str,
) {
    let outside = outcomes.into_iter().filter(|outcome| !tally.contains_key(outcome));
    let lines: Vec<_> = outside.map(|outcome| format!("  {outcome:?}")).collect();
    assert!(lines.is_empty(), "{complaint}:\n{}", lines.join("\n"));
}

#[track_caller]
fn assert_none_forbidden(shown: &Tally, allowed: &Tally) {
    assert_within(shown.keys(), allowed, "the checker shows outcomes that RC11 forbids");
}

#[track_caller]
fn assert_none_missed<'a>(shown: &Tally, required: impl IntoIterator<Item = &'a Outcome>) {
    assert_within(required, shown, "the checker misses outcomes");
}

#[test]
fn the_full_search_runs_each_consistent_execution_once() {
    for_each_program(3000, |program| {
        let allowed = oracle::executions(program);
        let explored = explore(program, Search::Exhaustive);
        assert_none_forbidden(&explored.runs, &allowed);
        assert_none_missed(&explored.runs, allowed.keys());
        let consistent: u64 = allowed.values().sum();
        assert_eq!(explored.executions, consistent, "the checker's count, then the oracle's");

        // The totals agree, so an execution that ran twice leaves another outcome short of runs.
        // A surplus proves nothing, since the checker may make runs that it does not count.
        if !program.has_weak_cas() {
            for (outcome, &graphs) in &allowed {
                let runs = explored.runs[outcome];
                assert!(runs >= graphs, "{outcome:?} has {graphs} executions, but {runs} ran");
            }
        }
    });
}

#[test]
fn a_bounded_search_covers_its_interleavings_and_shows_nothing_forbidden() {
    for_each_program(1000, |program| {
        let shown = explore(program, Search::Preemptions(2)).runs;
        assert_none_forbidden(&shown, &oracle::executions(program));
        assert_none_missed(&shown, &interleavings::outcomes(program, 2));
    });
}

#[test]
fn a_generous_bound_shows_every_outcome() {
    // With no real bound this runs each graph under many schedules, which only small programs allow.
    const MAX_OPERATIONS: usize = 6;
    for_each_program(1000, |program| {
        if !program.has_weak_cas() && program.threads.concat().len() <= MAX_OPERATIONS {
            let allowed = oracle::executions(program);
            let shown = explore(program, Search::Preemptions(30)).runs;
            assert_none_forbidden(&shown, &allowed);
            assert_none_missed(&shown, allowed.keys());
        }
    });
}

#[test]
fn sampling_shows_nothing_forbidden() {
    for_each_program(500, |program| {
        let shown = explore(program, Search::Samples(100)).runs;
        assert!(!shown.is_empty(), "no sample reached the final check");
        assert_none_forbidden(&shown, &oracle::executions(program));
    });
}

#[test]
fn the_oracle_allows_every_interleaving() {
    for_each_program(200, |program| {
        let interleaved = interleavings::outcomes(program, 2);
        assert_within(&interleaved, &oracle::executions(program), "the oracle forbids outcomes");
    });
}
