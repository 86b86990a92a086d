//! Finds a test that fails for each mutant, by group testing.
//!
//! Most tests pass with most mutants. So a test first runs with every surviving mutant armed, and
//! only a failure is narrowed down, by halves. A mutant counts as caught only if the test fails when
//! no other takes effect, and passes without it. One mutant can mask another, so a score can be too
//! low, but not too high.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Result, ensure};

use crate::trials::{Ending, Run};
use latchwork_mutants::mutant::Mutant;

/// Mutants go by their places in `mutants`.
pub(crate) struct Hunt<'a> {
    mutants: &'a [Mutant],
    /// The test that failed or hung for each.
    catches: Mutex<BTreeMap<usize, String>>,
}

/// One test's part in a hunt.
struct Attempt<'a> {
    hunt: &'a Hunt<'a>,
    test: &'a str,
    run: &'a dyn Fn(&[usize]) -> Result<Run>,
    has_passed: bool,
    has_caught: bool,
}

impl<'a> Hunt<'a> {
    pub(crate) fn new(mutants: &'a [Mutant]) -> Self {
        Self { mutants, catches: Mutex::default() }
    }

    pub(crate) fn caught_by(&self, mutant: usize) -> Option<String> {
        self.catches.lock().expect("it cannot panic").get(&mutant).cloned()
    }

    fn survivors(&self, group: &[usize]) -> Vec<usize> {
        group.iter().copied().filter(|&mutant| self.caught_by(mutant).is_none()).collect()
    }

    /// `run` runs the test with the given mutants armed.
    pub(crate) fn try_test(
        &self,
        test: &str,
        group: &[usize],
        run: &dyn Fn(&[usize]) -> Result<Run>,
    ) -> Result<()> {
        let mut attempt = Attempt { hunt: self, test, run, has_passed: false, has_caught: false };
        attempt.narrow(group)?;
        let is_sound =
            !attempt.has_caught || attempt.has_passed || run(&[])?.ending == Ending::Passed;
        ensure!(is_sound, "{test} fails with no mutant armed");
        Ok(())
    }
}

impl Attempt<'_> {
    fn narrow(&mut self, group: &[usize]) -> Result<()> {
        let mutants = self.hunt.mutants;
        let overlaps_any = |one: usize, others: &[usize]| {
            others.iter().any(|&it| mutants[it].overlaps(&mutants[one]))
        };
        let mut armed = Vec::new();
        let mut deferred = Vec::new();
        for mutant in self.hunt.survivors(group) {
            if overlaps_any(mutant, &armed) { &mut deferred } else { &mut armed }.push(mutant);
        }
        if armed.is_empty() {
            return Ok(());
        }
        let Run { ending, reached } = (self.run)(&armed)?;
        let suspects = Vec::from_iter(reached.iter().copied().filter(|it| armed.contains(it)));
        match (ending, &suspects[..]) {
            (Ending::Passed, _) => {
                self.has_passed = true;
                deferred.retain(|&it| reached.contains(&it) || overlaps_any(it, &suspects));
                return self.narrow(&deferred);
            }
            (_, []) => anyhow::bail!("{} fails with no mutant armed", self.test),
            (_, &[culprit]) => self.record(culprit, ending),
            _ => {}
        }
        // A failure cuts the test short, so the others have yet to be tried. The mutants that were
        // reached last are the likeliest to be at fault.
        let (earlier, later) = suspects.split_at(suspects.len() / 2);
        self.narrow(later)?;
        let others = group.iter().copied().filter(|it| !suspects.contains(it));
        self.narrow(&Vec::from_iter(earlier.iter().copied().chain(others)))
    }

    fn record(&mut self, mutant: usize, ending: Ending) {
        let test =
            format!("{}{}", self.test, if ending == Ending::Hung { ", which hung" } else { "" });
        self.has_caught = true;
        self.hunt.catches.lock().expect("it cannot panic").entry(mutant).or_insert_with(|| {
            println!("caught  {}  by {test}", self.hunt.mutants[mutant].name);
            test
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use latchwork_mutants::mutant::Switch;

    /// Mutants 0 and 1 replace the same block. The test reaches the others in turn, up to mutant 7.
    fn caught(fails: impl Fn(&[usize]) -> bool) -> Result<Vec<usize>> {
        let mutants = Vec::from_iter((0..10_usize).map(|n| {
            let switch = Switch::Block { block: n.max(1) * 9..n.max(1) * 9 + 2, with: "{}".into() };
            Mutant { name: n.to_string(), key: n.to_string(), switches: vec![("a".into(), switch)] }
        }));
        let run = |armed: &[usize]| {
            let mut reached = Vec::new();
            for mutant in (0..8).filter(|&it| it != 1 || !armed.contains(&0)) {
                reached.push(mutant);
                if fails(&Vec::from_iter(armed.iter().copied().filter(|it| reached.contains(it)))) {
                    return Ok(Run { ending: Ending::Failed, reached });
                }
            }
            Ok(Run { ending: Ending::Passed, reached })
        };
        let hunt = Hunt::new(&mutants);
        hunt.try_test("test", &Vec::from_iter(0..10), &run)?;
        Ok((0..10).filter(|&it| hunt.caught_by(it).is_some()).collect())
    }

    #[test]
    fn just_those_that_fail_alone_are_caught() {
        for harmful in 0..1_u32 << 10 {
            let is_harmful = |mutant: &usize| harmful >> mutant & 1 == 1;
            let found = caught(|in_effect| in_effect.iter().any(is_harmful)).unwrap();
            assert_eq!(found, Vec::from_iter((0..8).filter(is_harmful)));
        }
    }

    #[test]
    fn two_that_fail_only_together_are_not_caught() {
        assert_eq!(caught(|it| it.contains(&2) && it.contains(&6)).unwrap(), [0; 0]);
    }

    #[test]
    fn a_test_that_always_fails_is_an_error() {
        assert!(caught(|_| true).unwrap_err().to_string().contains("no mutant armed"));
    }
}
