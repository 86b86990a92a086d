//! A backend with no scheduler, for seeded bugs and for random numbers that repeat.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use latchwork_facade::model::{self, Unscheduled};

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
    let series = RefCell::new(fastrand::Rng::with_seed(seed));
    let random = Box::new(move || series.borrow_mut().u64(..));
    model::install(Some(Rc::new(Unscheduled { who: "a property", bug: BUG.get(), random })));
}
