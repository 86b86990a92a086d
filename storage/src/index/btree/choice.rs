//! Where to cut a run of items: a pure function of their sizes and of a random number generator.

/// A cut between two neighbouring items.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The bytes on each side, each with its high key.
    pub left: usize,
    pub right: usize,
    /// How many columns the separator needs.
    pub penalty: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    /// The most bytes on either side.
    pub capacity: usize,
    /// The bytes wanted on the left.
    pub target: usize,
    /// The *interval* is the points within this of the target, or else the nearest ones.
    pub reach: usize,
}

/// The place of a point that fits, lies in the interval, and has the least penalty there. Among
/// equals it is uniform if there is a generator, and otherwise the nearest to the target.
pub fn choose(
    points: &[Point],
    goal: Goal,
    mut random: Option<&mut fastrand::Rng>,
) -> Option<usize> {
    let distance = |point: &Point| point.left.abs_diff(goal.target);
    let fitting = || {
        points.iter().enumerate().filter(|(_, point)| point.left.max(point.right) <= goal.capacity)
    };
    let reach = goal.reach.max(fitting().map(|(_, point)| distance(point)).min()?);

    // Reservoir sampling: the nth point of the least penalty so far wins with chance 1 in n.
    let mut best = None::<(usize, &Point)>;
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
