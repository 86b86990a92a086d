//! On random programs, the automatic focus finds the same outcomes as a search with no focus.
//!
//! Set `LATCHWORK_FOCUS_PROGRAMS` to try more programs than the default.

use crate::explore::random_programs::{Found, THEMES, random_program, search};
use crate::types::job::{Checker, Focus, Job};
use crate::types::rules::DATA_RACE;

const DEFAULT_PROGRAMS: u64 = 300;

/// Also requires that the programs are worth comparing, and that the focus leaves something out.
fn compare(actors: usize, max_ops: usize, bound: u8) {
    let programs = std::env::var("LATCHWORK_FOCUS_PROGRAMS");
    let programs = programs.map_or(DEFAULT_PROGRAMS, |count| count.parse().unwrap());
    let mut varied = 0;
    let mut focused_total = 0;
    let mut unfocused_total = 0;
    for seed in 0..programs {
        let program = random_program(seed, &THEMES, actors, max_ops);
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
