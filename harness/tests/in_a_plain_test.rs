//! With no suite, a failure is the test's panic. It must not abort, though other actors hold guards.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic as unmodelled;

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicU32, Mutex};
use latchwork_facade::thread;
use latchwork_harness::{Checker, Scenario};

fn opposite_orders() {
    let a = Mutex::new(());
    let b = Mutex::new(());
    thread::scope(|scope| {
        scope.spawn(|| drop((a.lock(), b.lock())));
        drop((b.lock(), a.lock()));
    });
}

#[test]
#[should_panic(expected = "broken rule deadlock")]
fn loom_panics_with_the_counterexample() {
    Scenario::of("opposite-orders", opposite_orders).run_here(Checker::Loom);
}

#[test]
#[should_panic(expected = "broken rule deadlock")]
fn shuttle_panics_with_the_counterexample() {
    Scenario::of("opposite-orders", opposite_orders).run_here(Checker::ShuttleDfs);
}

fn failure_of(body: fn(), checker: Checker) -> String {
    let scenario = Scenario::of("subject", body);
    let panic = catch_unwind(AssertUnwindSafe(|| scenario.run_here(checker))).unwrap_err();
    *panic.downcast().unwrap()
}

#[test]
fn a_failure_names_no_program_that_lacks_the_scenario() {
    assert!(!failure_of(opposite_orders, Checker::ShuttleDfs).contains("replay"));
}

/// Another test may be using it.
#[test]
fn a_static_is_not_put_back() {
    static LATEST: AtomicU32 = AtomicU32::new(0);
    let store = || LATEST.store(1, Relaxed);
    let both = move || thread::scope(|scope| _ = (scope.spawn(store), store()));
    let scenario = Scenario::of("subject", both);
    let outcome = catch_unwind(AssertUnwindSafe(|| scenario.run_here(Checker::ShuttleDfs)));
    assert_eq!(LATEST.load(Relaxed), 1);
    assert!(outcome.unwrap_err().downcast::<String>().unwrap().contains("Limit::LastingState"));
}

#[test]
fn no_thread_outlives_a_scope_whose_panic_is_caught() {
    static HAS_LEFT: unmodelled::AtomicBool = unmodelled::AtomicBool::new(false);
    static RAN_LATE: unmodelled::AtomicBool = unmodelled::AtomicBool::new(false);
    let body = || {
        let count = AtomicU32::new(0);
        HAS_LEFT.store(false, Relaxed);
        let _ = catch_unwind(|| {
            thread::scope(|scope| {
                scope.spawn(|| {
                    (count.load(Relaxed), RAN_LATE.fetch_or(HAS_LEFT.load(Relaxed), Relaxed))
                });
                count.store(1, Relaxed);
                panic!("on purpose");
            })
        });
        HAS_LEFT.store(true, Relaxed);
    };
    for checker in [Checker::Dpor, Checker::ShuttleDfs, Checker::Loom, Checker::Threads] {
        Scenario::of("subject", body).run_here(checker);
        assert!(!RAN_LATE.load(Relaxed));
    }
}

#[test]
fn a_workers_panic_is_reported_as_it_began() {
    let body = || thread::spawn(|| panic!("on purpose")).join().unwrap();
    for checker in [Checker::Dpor, Checker::ShuttleDfs, Checker::Loom, Checker::Threads] {
        let failure = failure_of(body, checker);
        assert!(failure.contains("on purpose") && !failure.contains("Any"), "{failure}");
    }
}
