//! Seeded bugs: known mistakes that are armed on purpose, to show that scenarios catch them.

use crate::types::job::Checker;
use crate::types::scenario::Scenario;

/// A seeded bug that needs no switch in the checked code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weakening {
    /// Operations on atomics with this label name are `Relaxed`.
    Relaxed(&'static str),
    /// Locks with this label name are not taken.
    SkipLock(&'static str),
    /// Locks with this label name are only ever taken shared.
    ShareLock(&'static str),
    /// The simulated disk ignores syncs of files whose names start like this.
    IgnoreSync(&'static str),
    /// As `IgnoreSync`, but only for the files' lengths.
    IgnoreLengthSync(&'static str),
    /// The simulated disk ignores syncs of the directory.
    IgnoreNameSync,
}

/// A known mistake, and the scenarios that must catch it.
#[derive(Clone, Debug)]
pub struct Bug {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    /// Each scenario, with the rule that it must find broken.
    pub(crate) catchers: Vec<(&'static str, &'static str)>,
    pub(crate) weakening: Option<Weakening>,
    pub(crate) variant: Option<&'static str>,
    pub(crate) checkers: &'static [Checker],
    pub(crate) allowed_rules: Vec<String>,
}

impl Bug {
    /// Arming the bug makes `seeded_bug!(name)` true for the actors and the final check.
    pub fn new(name: &'static str, about: &'static str) -> Self {
        let checkers = &[Checker::Dpor, Checker::Loom, Checker::ShuttleDfs, Checker::Crash];
        Self {
            name,
            about,
            catchers: Vec::new(),
            weakening: None,
            variant: None,
            checkers,
            allowed_rules: Vec::new(),
        }
    }

    /// With the bug armed, `scenario` must break `rule`. Repeat it for several scenarios.
    pub fn caught_by(mut self, scenario: &'static str, rule: &'static str) -> Self {
        self.catchers.push((scenario, rule));
        self
    }

    pub(crate) fn rule_in(&self, scenario: &str) -> Option<&'static str> {
        self.catchers.iter().find(|catcher| catcher.0 == scenario).map(|catcher| catcher.1)
    }

    /// Arming the bug also does this to the checked code.
    pub fn weakens(mut self, weakening: Weakening) -> Self {
        self.weakening = Some(weakening);
        self
    }

    /// The bug is a whole design: arming it selects that variant.
    pub fn is_variant(mut self, variant: &'static str) -> Self {
        self.variant = Some(variant);
        self
    }

    /// Explores past this rule, as `--allow` does, to show the harm that follows from breaking it.
    pub fn past(mut self, rule: &str) -> Self {
        self.allowed_rules.push(rule.to_owned());
        self
    }

    /// By default, each checker of the scenario that does not sample must catch the bug.
    pub fn only_under(mut self, checkers: &'static [Checker]) -> Self {
        self.checkers = checkers;
        self
    }

    /// A scenario that has none of the bug's checkers must catch it in its seeded samples.
    pub(crate) fn is_sought_by(&self, scenario: &Scenario, checker: Checker) -> bool {
        let only_samples = !self.checkers.iter().any(|&own| scenario.can_run_under(own));
        // Loom runs on request where `dpor` has its place, and a bug that names it alone requests it.
        let is_replaced = !scenario.runs_under(checker) && self.checkers.contains(&Checker::Dpor);
        self.checkers.contains(&checker) && !is_replaced
            || only_samples && checker.samples() && checker != Checker::Threads
    }
}
