//! Chooses where to cut a sequence of items into two nodes, for both splits and builds.
//!
//! The choice depends only on the candidates' sizes and penalties and on a random number generator,
//! so it can be tested without any pages.

/// A candidate cut between two neighbouring items.
#[derive(Clone, Copy, Debug)]
pub struct CutPoint {
    /// The bytes that the left node would hold, including its high key.
    pub left: usize,
    /// The bytes that the right node would hold, including its high key.
    pub right: usize,
    /// The cost of the separator that this cut needs, such as its number of columns. Lower is
    /// better.
    pub penalty: u32,
}

/// What the caller wants of a cut.
#[derive(Clone, Copy, Debug)]
pub struct CutGoal {
    /// The most bytes on either side.
    pub capacity: usize,
    /// The bytes wanted on the left.
    pub target: usize,
    /// How many bytes from the target a cut may be. The points within this distance form the
    /// *interval*. If none of those fits, the interval is the nearest points that do.
    pub reach: usize,
}

/// Returns the index of the best point, or `None` if no point fits the capacity.
///
/// The best point fits, lies in the interval, and has the least penalty there. A tie is broken
/// uniformly at random if there is a generator, and otherwise by nearness to the target.
pub fn choose(
    points: &[CutPoint],
    goal: CutGoal,
    mut random: Option<&mut fastrand::Rng>,
) -> Option<usize> {
    let distance = |point: &CutPoint| point.left.abs_diff(goal.target);
    let fitting = || {
        points.iter().enumerate().filter(|(_, point)| point.left.max(point.right) <= goal.capacity)
    };
    let reach = goal.reach.max(fitting().map(|(_, point)| distance(point)).min()?);

    // Ties are broken by reservoir sampling: the nth point with the least penalty so far replaces
    // the current choice with probability 1/n.
    let mut best = None::<(usize, &CutPoint)>;
    let mut equals = 0;
    for (place, point) in fitting().filter(|(_, point)| distance(point) <= reach) {
        match best {
            Some((_, held)) if point.penalty == held.penalty => {
                equals += 1;
                let wins = random
                    .as_mut()
                    .map_or(distance(point) < distance(held), |random| random.usize(..equals) == 0);
                best = if wins { Some((place, point)) } else { best };
            }
            Some((_, held)) if point.penalty > held.penalty => {}
            _ => {
                best = Some((place, point));
                equals = 1;
            }
        }
    }
    best.map(|(place, _)| place)
}
