//! A backend with no scheduler, for fixtures and property tests.

use std::rc::Rc;

use super::{Backend, Scheduler, Site};

/// A backend that lets every operation through, for work outside any checker that still needs a
/// seeded bug or random numbers that repeat. It checks the house rules, and panics if one is
/// broken.
pub struct Unscheduled {
    /// The subject of the sentence that reports a broken house rule, such as "a fixture".
    pub who: &'static str,
    pub bug: Option<&'static str>,
    pub random: Box<dyn Fn() -> u64>,
}

impl Backend for Unscheduled {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, bug: &str) -> bool {
        self.bug == Some(bug)
    }

    fn mark(&self, _: &'static str, _: Site) {}

    fn random(&self) -> u64 {
        (self.random)()
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        panic!("{rule}: {} {message}", self.who);
    }
}
