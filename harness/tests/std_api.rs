//! std's interface under `model`, and what a verdict says of raw pointers and leaked `Arc`s.

#[path = "../../facade/tests/std_api.rs"]
mod outside_a_scenario;

use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{Arc, AtomicU32};
use latchwork_facade::thread;
use latchwork_harness::{Checker, Scenario, unobserved};

/// A scenario that runs `body` after two threads have interacted, as a checker requires.
fn scenario(body: fn()) -> Scenario {
    Scenario::of("subject", move || {
        let count = AtomicU32::new(0);
        let add = || count.fetch_add(1, Relaxed);
        thread::scope(|scope| _ = (scope.spawn(add), add()));
        body();
    })
}

#[test]
fn a_verdict_names_each_raw_pointer() {
    let body = || {
        let cell = UnsafeCell::new(0);
        _ = (cell.get(), UnsafeCell::raw_get(&cell), AtomicU32::new(0).as_ptr());
    };
    let verdict = format!("{:?}", scenario(body).run_here(Checker::Dpor));
    for call in ["UnsafeCell::get", "UnsafeCell::raw_get", "AtomicU32::as_ptr"] {
        assert!(verdict.contains(&format!("access by {call} at ")), "{verdict}");
    }
}

#[test]
fn a_leak_names_the_line_that_made_the_arc() {
    let line = line!() + 1;
    let leaky = scenario(|| std::mem::forget(Arc::new(7)));
    for checker in [Checker::Dpor, Checker::Threads] {
        let panic = catch_unwind(AssertUnwindSafe(|| leaky.run_here(checker))).unwrap_err();
        let report = panic.downcast::<String>().unwrap();
        assert!(report.contains(&format!("std_api.rs:{line} is never freed")), "{report}");
    }
}

#[test]
fn an_arc_from_a_fixture_is_no_leak() {
    static FIXTURE: std::sync::OnceLock<Arc<u32>> = std::sync::OnceLock::new();
    let body = || {
        drop(Arc::new(0));
        let fixture = unobserved(|| FIXTURE.get_or_init(|| Arc::new(7)));
        assert_eq!(*Arc::clone(fixture), 7);
    };
    scenario(body).run_here(Checker::Dpor);
    assert_eq!(Arc::strong_count(FIXTURE.get().unwrap()), 1);
}
