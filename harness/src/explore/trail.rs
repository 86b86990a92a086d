//! Notices a scenario that is not deterministic, which no search could cover.
//!
//! Two executions must take the same steps for as long as the checker makes the same choices. A
//! search changes its last choice first, so each execution retraces most of the one before.

use super::trace::{Action, Recorded};

/// Something that the checker decided.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Choice {
    Runs(usize),
    Picks(usize),
    #[cfg(feature = "loom")]
    ReadsStale(u64),
}

#[derive(Default)]
pub(super) struct Trail {
    /// Each with the numbers of steps and of scheduling points before it. Not every point is a step.
    choices: Vec<(usize, usize, Choice)>,
    /// The address of each step's site, and what it read and wrote.
    steps: Vec<(usize, [u32; 2])>,
    /// The allocator is not deterministic, and need not be.
    pub has_addresses: bool,
}

impl Trail {
    pub(super) fn note_choice(
        &mut self,
        steps_before: usize,
        points_before: usize,
        choice: Choice,
    ) {
        self.choices.push((steps_before, points_before, choice));
    }

    pub(super) fn close(&mut self, steps: &[Recorded]) {
        // A larger value may be an address in an integer.
        let small = |value| u32::try_from(value).unwrap_or(u32::MAX);
        let values = |step: &Recorded| match step.action {
            Action::Load { value, .. } | Action::Store { value, .. } => [small(value), 0],
            Action::Modify { old, new, .. } => [old, new.unwrap_or(old)].map(small),
            _ => [0; 2],
        };
        self.steps =
            steps.iter().map(|it| (std::ptr::from_ref(it.site).addr(), values(it))).collect();
    }

    /// The first step that differs though no choice before it does.
    pub(super) fn diverges_from(&self, other: &Self) -> Option<usize> {
        let shared = self.choices.iter().zip(&other.choices).take_while(|(a, b)| a == b).count();
        let forks = [self, other].into_iter().filter_map(|trail| trail.choices.get(shared));
        let end = forks.map(|&(steps_before, ..)| steps_before).min();
        let ignores_values = self.has_addresses || other.has_addresses;
        let step = |trail: &Self, at: usize| {
            trail.steps.get(at).map(|&(site, values)| (site, (!ignores_values).then_some(values)))
        };
        let end = end.unwrap_or(self.steps.len().max(other.steps.len()));
        if self.steps.get(..end).is_some_and(|steps| Some(steps) == other.steps.get(..end)) {
            return None;
        }
        (0..end).find(|&at| step(self, at) != step(other, at))
    }
}
