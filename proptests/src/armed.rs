use std::rc::Rc;

use latchwork_facade::model::{self, Backend, Scheduler, Site};

/// Arms a seeded bug on this thread, with no scheduler.
pub fn arm(bug: &'static str) {
    model::install(Some(Rc::new(Armed(bug))));
}

struct Armed(&'static str);

impl Backend for Armed {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, bug: &str) -> bool {
        bug == self.0
    }

    fn mark(&self, _: &'static str, _: Site) {}

    fn random(&self) -> u64 {
        use std::hash::BuildHasher;
        std::hash::RandomState::new().hash_one(())
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        panic!("{rule}: {message}");
    }
}
