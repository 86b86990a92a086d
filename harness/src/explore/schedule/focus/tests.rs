//! On random programs, the automatic focus finds the same outcomes as a search with no focus.
//!
//! Set `LATCHWORK_FOCUS_PROGRAMS` to try more programs than the default.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use super::programs::{Op, THEMES, World};
use crate::explore::{JobState, Search, Statics, explore};
use crate::types::job::{Checker, Focus, Job};
use crate::types::play::Play;
use crate::types::rules::{DATA_RACE, DEADLOCK};
use crate::types::scenario::Scenario;

const DEFAULT_PROGRAMS: u64 = 300;

/// The operations of each actor.
type Program = Vec<Vec<Op>>;

#[derive(Debug, PartialEq, Eq)]
enum Found {
    Outcomes(BTreeSet<String>),
    /// A deadlock or a data race, which ends a search. A program may have both.
    Failure,
}

fn random_program(seed: u64, actors: usize, max_ops: usize) -> Program {
    let mut random = fastrand::Rng::with_seed(seed);
    let theme = THEMES[seed as usize % THEMES.len()];
    let mut actor =
        |_| (0..random.usize(1..=max_ops)).map(|_| Op::random(theme, &mut random)).collect();
    (0..actors).map(&mut actor).collect()
}

/// What a search finds, and how many executions it takes.
fn search(program: &Program, job: &Job) -> (Found, u64) {
    let outcomes = Arc::new(Mutex::new(BTreeSet::new()));
    let noted = Arc::clone(&outcomes);
    let program = program.clone();
    let set_up = move || {
        let mut play = Play::new(World::new());
        for (actor, ops) in program.iter().cloned().enumerate() {
            play = play.actor(["first", "second", "third"][actor], move |world| {
                world.act(actor, &ops);
                Ok(())
            });
        }
        let noted = Arc::clone(&noted);
        play.check(move |world| {
            noted.lock().unwrap().insert(world.outcome());
            Ok(())
        })
    };
    // The crash checker is `shuttle-dfs` with the disk's faults as further choices.
    let scenario = Scenario::new("random", "", set_up).crash(2);
    let state = Arc::new(JobState::new(&scenario, job, None, &[], Statics::Kept));
    let (passes, ends) = mpsc::channel();
    let failures = passes.clone();
    let search = Search::new(&state, &scenario, job, move |failure| {
        failures.send(Some(failure)).unwrap();
        loop {
            thread::park();
        }
    });
    thread::spawn(move || {
        explore(&search);
        passes.send(None).unwrap();
    });
    let found = match ends.recv().unwrap() {
        None => Found::Outcomes(std::mem::take(&mut outcomes.lock().unwrap())),
        Some(failure) => {
            assert!([DEADLOCK, DATA_RACE].contains(&&*failure.rule), "{}", failure.message);
            Found::Failure
        }
    };
    (found, state.executions())
}

/// Also requires that the programs are worth comparing, and that the focus leaves something out.
fn compare(actors: usize, max_ops: usize, bound: u8) {
    let programs = std::env::var("LATCHWORK_FOCUS_PROGRAMS");
    let programs = programs.map_or(DEFAULT_PROGRAMS, |count| count.parse().unwrap());
    let mut varied = 0;
    let mut focused_total = 0;
    let mut unfocused_total = 0;
    for seed in 0..programs {
        let program = random_program(seed, actors, max_ops);
        let mut job = Job { preemptions: Some(bound), ..Job::new("random", Checker::Crash) };
        // Each theme is tried both ways, since the number of themes is odd.
        job.allowed_rules.extend((seed % 2 == 0).then(|| DATA_RACE.to_owned()));
        let (expected, unfocused) =
            search(&program, &Job { focus: Focus::Everywhere, ..job.clone() });
        let (found, focused) = search(&program, &job);
        assert_eq!(found, expected, "seed {seed}: {program:?}");
        varied += u64::from(matches!(&found, Found::Outcomes(all) if all.len() > 1));
        focused_total += focused;
        unfocused_total += unfocused;
    }
    println!("{varied} of {programs} vary; {focused_total} executions against {unfocused_total}");
    assert!(varied > programs / 3, "only {varied} programs had a choice of outcomes");
    assert!(focused_total < unfocused_total, "the focus left nothing out");
}

#[test]
fn two_actors_with_one_preemption() {
    compare(2, 5, 1);
}

#[test]
fn two_actors_with_two_preemptions() {
    compare(2, 3, 2);
}

#[test]
fn two_actors_with_four_preemptions() {
    compare(2, 2, 4);
}

#[test]
fn three_actors_with_one_preemption() {
    compare(3, 3, 1);
}

#[test]
fn three_actors_with_two_preemptions() {
    compare(3, 2, 2);
}
