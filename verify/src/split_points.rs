//! What the B-tree's choice of a split point must satisfy, for the gate and for the properties.

use latchwork_harness::{Outcome, ensure};
use latchwork_storage::index::btree::choice::{Goal, Point, choose};

/// The cuts between items of these sizes. Each item comes with the penalty of the cut after it.
pub fn points(items: &[(usize, u32)]) -> Vec<Point> {
    let total = items.iter().map(|item| item.0).sum::<usize>();
    let mut left = 0;
    let point = |&(size, penalty): &(usize, u32)| {
        left += size;
        Point { left, right: total - left, penalty }
    };
    items[..items.len().saturating_sub(1)].iter().map(point).collect()
}

fn fits(point: &Point, goal: Goal) -> bool {
    point.left <= goal.capacity && point.right <= goal.capacity
}

/// The places of the points that fit and lie in the interval.
fn interval(points: &[Point], goal: Goal) -> Vec<usize> {
    let fitting = || (0..points.len()).filter(|&n| fits(&points[n], goal));
    let distance = |n: usize| points[n].left.abs_diff(goal.target);
    fitting()
        .filter(|&n| {
            distance(n) <= goal.reach || fitting().all(|other| distance(n) <= distance(other))
        })
        .collect()
}

/// The places of the points that may be chosen.
pub fn best(points: &[Point], goal: Goal) -> Vec<usize> {
    let mut places = interval(points, goal);
    let least = places.iter().map(|&n| points[n].penalty).min();
    places.retain(|&n| Some(points[n].penalty) == least);
    places
}

pub fn check_choice(points: &[Point], goal: Goal, seed: u64) -> Outcome {
    let best = best(points, goal);
    let Some(chosen) = choose(points, goal, Some(&mut fastrand::Rng::with_seed(seed))) else {
        ensure!(best.is_empty(), "split-fits", "nothing was chosen, though {best:?} would do");
        return Ok(());
    };
    let point = points[chosen];
    ensure!(fits(&point, goal), "split-fits", "{point:?} does not fit {goal:?}");
    ensure!(
        interval(points, goal).contains(&chosen),
        "split-in-interval",
        "{point:?} is outside {goal:?}"
    );
    ensure!(
        best.contains(&chosen),
        "split-has-least-penalty",
        "{point:?} is worse than {:?}",
        points[best[0]]
    );
    Ok(())
}
