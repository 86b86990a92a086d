//! Compares the search of graphs with a search of schedules, on random programs over locks, channels
//! and the rest. The oracle in `tests/rc11` knows only atomics and plain mutexes.

use crate::explore::random_programs::Kind::{self, *};
use crate::explore::random_programs::{Found, random_program, search};
use crate::types::job::{Checker, Job};

/// Every operation here is sequentially consistent, so both searches have the same outcomes.
const IN_ORDER: [&[Kind]; 7] = [
    &[Lock, SpinLock, Load, Store, Add],
    &[Read, TryRead, Write, TryWrite, Upgrade],
    &[Read, Write, Lock, Load, Store],
    &[Lock, TimedLock, TryLock],
    &[Park, TimedPark, Unpark, Unpark, Store],
    &[Send, Receive, Spin, Store],
    &[Initialise, Count, Clone, Load],
];

/// With these, `dpor` has outcomes that no schedule shows: stale reads, and more spurious events.
/// A try-lock that fails orders no memory, so even a `SeqCst` read after it may be stale.
const WEAKER: [&[Kind]; 5] = [
    &[Lock, TryLock, TimedLock, Load, Store, Add],
    &[Initialise, Peek, Load, Store],
    &[Publish, Consume, Consume, Fence, Spin, Store],
    &[WeakSwap, Swap, ReadClock, Sleep, TimedPark],
    &[Wait, Notify, Notify, Store, Load],
];

/// Unless `is_exact`, the graphs may have outcomes that no schedule within `bound` has.
fn compare(themes: &[&[Kind]], is_exact: bool, bound: u8, actors: usize, max_ops: usize) {
    let programs = std::env::var("LATCHWORK_DPOR_PROGRAMS");
    let programs = programs.map_or(120, |count| count.parse().unwrap());
    let mut varied = 0;
    for seed in 0..programs {
        let program = random_program(seed, themes, actors, max_ops);
        let by_schedules =
            Job { preemptions: Some(bound), ..Job::new("random", Checker::ShuttleDfs) };
        let (expected, _) = search(&program, &by_schedules);
        let (found, _) = search(&program, &Job::new("random", Checker::Dpor));
        varied += u64::from(matches!(&found, Found::Outcomes(all) if all.len() > 1));
        match (found, expected) {
            (Found::Outcomes(found), Found::Outcomes(expected)) if !is_exact => {
                assert_eq!(expected.difference(&found).next(), None, "seed {seed}: {program:?}");
            }
            (Found::Failure, _) if !is_exact => {}
            (found, expected) => assert_eq!(found, expected, "seed {seed}: {program:?}"),
        }
    }
    assert!(varied > programs / 4, "only {varied} programs had a choice of outcomes");
}

#[test]
fn two_actors_have_the_outcomes_of_all_their_schedules() {
    compare(&IN_ORDER, true, 8, 2, 3);
}

#[test]
fn three_actors_have_the_outcomes_of_all_their_schedules() {
    compare(&IN_ORDER, true, 8, 3, 1);
}

/// Each spawn adds a thread, and listing all the schedules of four takes minutes.
#[test]
fn spawned_threads_have_the_outcomes_of_three_preemptions() {
    compare(&[&[Spawn, Load, Store, Add]], false, 3, 2, 1);
}

#[test]
fn weak_programs_have_at_least_those_outcomes() {
    compare(&WEAKER, false, 8, 2, 3);
}
