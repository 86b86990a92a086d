//! The calls that turn exploration off and on.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use latchwork_loom as loom;
use loom::sync::Arc;
use loom::sync::atomic::AtomicUsize;
use loom::thread;

use crate::{builder, outcomes, results};

/// Two threads add one in two steps, between `before` and `after`.
fn add_twice(before: fn(), after: fn()) -> usize {
    let count = Arc::new(AtomicUsize::new(0));
    let add = move |count: &AtomicUsize| {
        before();
        count.store(count.load(Relaxed) + 1, Relaxed);
        after();
    };
    let theirs = Arc::clone(&count);
    let other = thread::spawn(move || add(&theirs));
    add(&count);
    other.join().unwrap();
    count.load(Relaxed)
}

#[test]
fn nothing_is_explored_between_a_stop_and_a_start() {
    assert_eq!(outcomes(|| add_twice(|| (), || ())), [1, 2]);
    assert_eq!(outcomes(|| add_twice(loom::stop_exploring, loom::explore)), [2]);
    let then_explored =
        || (add_twice(loom::stop_exploring, loom::explore), add_twice(|| (), || ()));
    assert_eq!(outcomes(then_explored), [(2, 1), (2, 2)]);
}

#[test]
fn a_skipped_branch_stays_skipped() {
    let test = || {
        let first = add_twice(|| (), || ());
        if first == 1 {
            loom::skip_branch();
            loom::explore();
        }
        (first, add_twice(|| (), || ()))
    };
    assert_eq!(outcomes(test), [(1, 2), (2, 1), (2, 2)]);
}

#[test]
fn a_search_can_wait_to_be_started() {
    let mut builder = builder(None);
    builder.expect_explicit_explore = true;
    let seen = results(&builder, || {
        let first = add_twice(|| (), || ());
        loom::explore();
        (first, add_twice(|| (), || ()))
    });
    assert_eq!(BTreeSet::from_iter(seen), [(2, 1), (2, 2)].into());
}
