//! Takes a seeded sample of the paths in a tree of decisions, with no path twice.
//!
//! A depth-first search that is cut short sees only the last few decisions change, and a coin at
//! each decision puts nearly every fault on the first few disk operations. So each execution adds
//! the options that it passed by to a *frontier*, and the next one starts with a random branch of it.
//!
//! A branch's *depth* is how many decisions up to it leave their first option. One fault is depth 1,
//! and a fault after a preemption is depth 2. There are far more deep branches than shallow ones,
//! so the depth is chosen first: the least that is left half of the time, and so on down.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::decisions::Decision;

/// An option that no execution has taken yet.
struct Branch {
    /// The path of the execution that passed it by.
    path: Rc<[Decision]>,
    number: usize,
    option: usize,
}

pub(crate) struct Frontier {
    /// No list is empty.
    by_depth: BTreeMap<usize, Vec<Branch>>,
    /// Every branch that was ever added, as the number and option of each departure up to it.
    known: HashSet<Vec<(usize, usize)>>,
    executions_left: u64,
    random: fastrand::Rng,
}

impl Frontier {
    /// `executions` counts the first, which takes every first option.
    pub(crate) fn new(executions: u64, seed: u64) -> Self {
        Self {
            by_depth: BTreeMap::new(),
            known: HashSet::new(),
            executions_left: executions,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// How the next execution begins, after one that took `path`. `None` ends the sample.
    pub(crate) fn next_after(&mut self, path: &[Decision]) -> Option<Vec<Decision>> {
        self.executions_left -= 1;
        if self.executions_left == 0 {
            return None;
        }
        self.add_branches(&Rc::from(path));
        let Branch { path, number, option } = self.take_branch()?;
        let mut start = path[..=number].to_vec();
        start[number].taken = option;
        Some(start)
    }

    /// The whole path is looked at, since the automatic focus may have opened an early decision.
    fn add_branches(&mut self, path: &Rc<[Decision]>) {
        let mut departures = Vec::new();
        for (number, decision) in path.iter().enumerate() {
            for option in (1..decision.options).filter(|_| decision.is_open) {
                if self.known.insert([&departures[..], &[(number, option)]].concat()) {
                    let branch = Branch { path: Rc::clone(path), number, option };
                    self.by_depth.entry(departures.len() + 1).or_default().push(branch);
                }
            }
            if decision.taken != 0 {
                departures.push((number, decision.taken));
            }
        }
    }

    fn take_branch(&mut self) -> Option<Branch> {
        let deepest = *self.by_depth.keys().next_back()?;
        let depth = self.by_depth.keys().copied().find(|_| self.random.bool()).unwrap_or(deepest);
        let branches = self.by_depth.get_mut(&depth).expect("it is one of the keys");
        let branch = branches.swap_remove(self.random.u64(..branches.len() as u64) as usize);
        if branches.is_empty() {
            self.by_depth.remove(&depth);
        }
        Some(branch)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::decisions::Decisions;
    use super::*;

    /// The operation, out of 40, at which each execution met a fault, and which of 3 ways it restarted.
    fn crashes(mut decisions: Decisions) -> Vec<(Option<usize>, usize)> {
        let mut crashes = Vec::new();
        loop {
            let mut pick = |options| decisions.pick(options, true).ok().unwrap();
            crashes.push(((0..40).find(|_| pick(2) == 1), pick(3)));
            if !decisions.advance().ok().unwrap() {
                return crashes;
            }
        }
    }

    fn sample(executions: u64, seed: u64) -> Vec<(Option<usize>, usize)> {
        crashes(Decisions::sampling(Frontier::new(executions, seed)))
    }

    #[test]
    fn a_sample_with_room_for_every_path_takes_each_once() {
        let mut sampled = sample(1000, 0);
        let mut searched = crashes(Decisions::default());
        sampled.sort();
        searched.sort();
        assert_eq!(sampled.len(), 41 * 3);
        assert_eq!(sampled, searched);
    }

    #[test]
    fn a_small_sample_spreads_over_the_faults_and_the_restarts() {
        let sampled = sample(30, 0);
        assert_eq!(BTreeSet::from_iter(&sampled).len(), 30);
        let quarters = BTreeSet::from_iter(sampled.iter().filter_map(|it| Some(it.0? / 10)));
        assert_eq!(quarters.len(), 4);
        assert_eq!(BTreeSet::from_iter(sampled.iter().map(|it| it.1)).len(), 3);
        assert_eq!(sampled, sample(30, 0));
        assert_ne!(sampled, sample(30, 1));
    }
}
