//! With no suite, a failure is the test's panic. It must not abort, though other actors hold guards.

use latchwork_facade::sync::Mutex;
use latchwork_facade::thread;
use latchwork_harness::{Checker, Scenario};

fn opposite_orders() {
    let (a, b) = (Mutex::new(()), Mutex::new(()));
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
