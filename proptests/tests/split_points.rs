//! The B-tree's choice of a split point.

use latchwork_storage::index::btree::choice::{CutGoal, CutPoint, choose};
use latchwork_verify::split_points::{best, check_choice, points};
use quickcheck::{Gen, QuickCheck, TestResult, Testable};

/// Each item's size and the penalty of the cut after it; and the goal, in 255ths of their total.
type Page = (Vec<(u8, u8)>, (u8, u8, u8));

fn describe((items, (capacity, target, reach)): Page) -> (Vec<CutPoint>, CutGoal) {
    let items: Vec<_> = items
        .iter()
        .map(|&(size, penalty)| (1 + usize::from(size), u32::from(penalty % 3)))
        .collect();
    let total: usize = items.iter().map(|item| item.0).sum();
    let share = |part: u8| total * usize::from(part) / 255;
    (
        points(&items),
        CutGoal {
            capacity: total / 3 + share(capacity),
            target: share(target),
            reach: share(reach) / 2,
        },
    )
}

fn check(property: impl Testable) {
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(60, 1))
        .tests(500)
        .min_tests_passed(500)
        .quickcheck(property);
}

#[test]
fn it_fits_lies_in_the_interval_and_has_the_least_penalty() {
    fn property(page: Page, seed: u64) -> Result<(), String> {
        let (points, goal) = describe(page);
        check_choice(&points, goal, seed).map_err(|broken| format!("{broken:?}"))
    }
    check(property as fn(_, _) -> _);
}

#[test]
fn without_randomness_it_is_the_nearest_of_the_best() {
    fn property(page: Page) -> bool {
        let (points, goal) = describe(page);
        let nearest =
            best(&points, goal).into_iter().min_by_key(|&n| points[n].left.abs_diff(goal.target));
        choose(&points, goal, None) == nearest
    }
    check(property as fn(_) -> _);
}

#[test]
fn it_is_uniform_among_equals() {
    fn property(page: Page, seed: u64) -> TestResult {
        const EXPECTED: usize = 400;
        let (points, goal) = describe(page);
        let mut random = fastrand::Rng::with_seed(seed);
        let best = best(&points, goal);
        let mut counts = vec![0usize; points.len()];
        if best.len() < 2 {
            return TestResult::discard();
        }
        (0..EXPECTED * best.len())
            .for_each(|_| counts[choose(&points, goal, Some(&mut random)).unwrap()] += 1);
        // Over five standard deviations.
        TestResult::from_bool(best.iter().all(|&n| counts[n].abs_diff(EXPECTED) < 110))
    }
    check(property as fn(_, _) -> _);
}
