//! An oracle for the B-tree's choice of where to split a page.
//!
//! The scenario `btree/split-points` and the property tests both use it. A *point* is a cut between
//! two items, and its *penalty* is the number of columns that the separator key would need. The
//! chosen point must satisfy three rules:
//!
//! 1. Both halves fit in a page.
//! 2. It lies in the *interval*: the points that fit and whose left half is within `CutGoal::reach`
//!    bytes of `CutGoal::target`, or if there are none, the nearest ones that fit.
//! 3. No point in the interval has a lower penalty.

use latchwork_harness::{Outcome, ensure};
use latchwork_storage::index::btree::choice::{CutGoal, CutPoint, choose};

/// Returns the point between each two neighbouring items. An item is given as its size in bytes and
/// the penalty of a cut just after it.
pub fn points(items: &[(usize, u32)]) -> Vec<CutPoint> {
    let total = items.iter().map(|item| item.0).sum::<usize>();
    let mut left = 0;
    let point = |&(size, penalty): &(usize, u32)| {
        left += size;
        CutPoint { left, right: total - left, penalty }
    };
    items[..items.len().saturating_sub(1)].iter().map(point).collect()
}

fn fits(point: &CutPoint, goal: CutGoal) -> bool {
    point.left <= goal.capacity && point.right <= goal.capacity
}

/// Returns the indexes of the points that satisfy rules 1 and 2.
fn interval(points: &[CutPoint], goal: CutGoal) -> Vec<usize> {
    let fitting = || (0..points.len()).filter(|&n| fits(&points[n], goal));
    let distance = |n: usize| points[n].left.abs_diff(goal.target);
    fitting()
        .filter(|&n| {
            distance(n) <= goal.reach || fitting().all(|other| distance(n) <= distance(other))
        })
        .collect()
}

/// Returns the indexes of the points that satisfy all three rules. Any of them may be chosen.
pub fn best(points: &[CutPoint], goal: CutGoal) -> Vec<usize> {
    let mut places = interval(points, goal);
    let least = places.iter().map(|&n| points[n].penalty).min();
    places.retain(|&n| Some(points[n].penalty) == least);
    places
}

/// Has the kernel choose a point, with `seed` to break ties, and checks its choice against the
/// rules. It may choose nothing only if no point fits.
pub fn check_choice(points: &[CutPoint], goal: CutGoal, seed: u64) -> Outcome {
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
