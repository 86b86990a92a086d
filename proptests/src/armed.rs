//! A backend with no scheduler, for seeded bugs and for random numbers that repeat.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use latchwork_facade::model::{self, Backend, Scheduler, Site};

thread_local! {
    static BUG: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// Arms a seeded bug on this thread.
pub fn arm(bug: &'static str) {
    BUG.set(Some(bug));
    reseed(0);
}

/// Starts the kernel's random numbers on this thread afresh. An armed bug stays armed.
pub fn reseed(seed: u64) {
    let random = RefCell::new(fastrand::Rng::with_seed(seed));
    model::install(Some(Rc::new(Armed { bug: BUG.get(), random })));
}

struct Armed {
    bug: Option<&'static str>,
    random: RefCell<fastrand::Rng>,
}

impl Backend for Armed {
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
        self.random.borrow_mut().u64(..)
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        panic!("{rule}: {message}");
    }
}
