//! `once_for` skips only a check that the job has already made.

use std::sync::{Arc, Mutex};

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, random_u64};
use latchwork_harness::{Checker, Outcome, Play, Scenario, ensure, once_for};

/// Two actors add in two steps, so the sum is 2 or 1. `check` may note what it sees.
fn notes_of(checker: Checker, check: fn(u32, &dyn Fn(u32) -> Outcome) -> Outcome) -> Vec<u32> {
    let notes = Arc::new(Mutex::new(Vec::new()));
    let own = Arc::clone(&notes);
    let add = |sum: &AtomicU32| {
        sum.store(sum.load(Relaxed) + 1, Relaxed);
        Ok(())
    };
    let set_up = move || {
        let own = Arc::clone(&own);
        let note = move |value| {
            own.lock().unwrap().push(value);
            Ok(())
        };
        let play = Play::new(AtomicU32::new(0)).actor("left", add).actor("right", add);
        play.check(move |sum| check(sum.into_inner(), &note))
    };
    let result = Scenario::new("adders", "", set_up).loom(2).dfs(2).run_here(checker);
    assert!(result.executions > 4);
    let mut notes = notes.lock().unwrap().clone();
    notes.sort_unstable();
    notes
}

#[test]
fn each_state_is_checked_once_in_each_job() {
    for checker in [Checker::Loom, Checker::ShuttleDfs, Checker::ShuttleDfs] {
        assert_eq!(notes_of(checker, |sum, note| once_for(sum, || note(sum))), [1, 2]);
    }
}

#[test]
fn two_calls_do_not_share_their_states() {
    let notes = notes_of(Checker::ShuttleDfs, |sum, note| {
        once_for(sum, || note(sum))?;
        once_for(sum, || note(sum + 10))
    });
    assert_eq!(notes, [1, 2, 11, 12]);
}

#[test]
fn the_random_numbers_to_come_are_part_of_the_state() {
    let notes = notes_of(Checker::ShuttleDfs, |sum, note| {
        (0..sum).for_each(|_| _ = random_u64());
        once_for((), || note(sum))
    });
    assert_eq!(notes, [1, 2]);
}

#[test]
#[should_panic(expected = "broken rule count-matches")]
fn a_later_state_can_still_fail() {
    notes_of(Checker::ShuttleDfs, |sum, _| {
        once_for(sum, || {
            ensure!(sum == 2, "count-matches", "an increment was lost");
            Ok(())
        })
    });
}
