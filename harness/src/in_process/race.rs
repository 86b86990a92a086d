//! Runs a loom test's bounded search and a search of every graph in turns, until one of them ends.
//!
//! A bound is there to save time, but a graph stands for so many schedules that the search with no
//! bound is often the shorter. Nothing tells beforehand which is. The turns are counted in runs, so
//! the same search always wins.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use super::loom_model::{LoomTest, Searched};
use super::search_thread::SearchThread;
use crate::types::job::Job;
use crate::types::limit::Omission;
use crate::types::loom_rules::LoomRules;
use crate::types::rules::{NOT_DETERMINISTIC, TOO_MANY_STEPS};

/// The runs in each turn. A bounded search that ends in its first has no rival.
const BOUNDED_RUNS: u64 = 120;
const UNBOUNDED_RUNS: u64 = 40;

/// A search that waits after each turn. Dropping this stops it.
struct Contestant {
    thread: SearchThread,
    go_on: Sender<()>,
}

impl Contestant {
    /// Its first turn starts at once.
    fn start(test: &LoomTest, job: &Job, rules: LoomRules, runs_per_turn: u64) -> Self {
        let (go_on, permits) = mpsc::channel();
        let permits = Mutex::new(permits);
        let thread = SearchThread::start_paced(test.scenario(), job, |pause| {
            let pace = move |runs: u64| {
                runs == 0 || !runs.is_multiple_of(runs_per_turn) || {
                    pause();
                    permits.lock().expect("one thread uses it").recv().is_ok()
                }
            };
            Some(LoomRules { pace: Some(Arc::new(pace)), ..rules })
        });
        Self { thread, go_on }
    }

    fn end_of_turn(&self) -> Option<Searched> {
        self.thread.result_or_pause().map(|result| Searched::new(&self.thread, result))
    }

    fn take_turn(&self) -> Option<Searched> {
        self.go_on.send(()).expect("it is waiting for its turn");
        self.end_of_turn()
    }
}

pub(super) fn race(test: &LoomTest) -> Searched {
    let bounded = Contestant::start(test, &test.job, test.rules.clone(), BOUNDED_RUNS);
    if let Some(search) = bounded.end_of_turn() {
        return search;
    }
    let job = Job { preemptions: None, ..test.job.clone() };
    let rules = LoomRules { falls_back: false, progress: None, ..test.rules.clone() };
    let unbounded = Contestant::start(test, &job, rules, UNBOUNDED_RUNS);
    let mut ending = unbounded.end_of_turn();
    while ending.is_none() {
        if let Some(search) = bounded.take_turn() {
            return search;
        }
        ending = unbounded.take_turn();
    }
    let settles_it = |search: &Searched| match &search.result.violation {
        // A fault is one whatever its preemptions, but the bound may be what keeps the executions short.
        Some(violation) => ![NOT_DETERMINISTIC, TOO_MANY_STEPS].contains(&violation.rule.as_str()),
        None => !search.omissions.contains(&Omission::OutOfBudget),
    };
    ending.filter(settles_it).unwrap_or_else(|| std::iter::repeat_with(|| bounded.take_turn()).flatten().next().expect("it never runs out"))
}
