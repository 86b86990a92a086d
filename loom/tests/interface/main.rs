//! Tests of `latchwork-loom`, written as its users write theirs.
#![allow(unsafe_code)]

mod against_loom;
mod controls;
mod failures;
mod settings;
mod types;
mod waiting;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use latchwork_loom::model::Builder;

/// These tests do not take their limits from the environment.
fn builder(preemption_bound: Option<usize>) -> Builder {
    let mut builder = Builder::new();
    builder.preemption_bound = preemption_bound;
    (builder.max_permutations, builder.max_duration, builder.checkpoint_file) = (None, None, None);
    builder
}

/// What `test` returns in each execution, in order.
fn results<T: Send + 'static>(
    builder: &Builder,
    test: impl Fn() -> T + Send + Sync + 'static,
) -> Vec<T> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    builder.check(move || {
        let result = test();
        log.lock().unwrap().push(result);
    });
    std::mem::take(&mut seen.lock().unwrap())
}

/// The distinct results of `test`, in order. They must be the same with a bound of two preemptions.
fn outcomes<T: Ord + Send + std::fmt::Debug + 'static>(test: fn() -> T) -> Vec<T> {
    let [all, bounded] =
        [None, Some(2)].map(|bound| BTreeSet::from_iter(results(&builder(bound), test)));
    assert_eq!(all, bounded);
    Vec::from_iter(all)
}

fn failure_under(builder: &Builder, test: impl Fn() + Send + Sync + 'static) -> String {
    let panic =
        catch_unwind(AssertUnwindSafe(|| builder.check(test))).expect_err("the model passed");
    *panic.downcast().expect("the message is a `String`")
}

/// The test must fail with these words, with a bound and without.
#[track_caller]
fn assert_fails(words: &str, test: fn()) {
    for bound in [None, Some(2)] {
        let message = failure_under(&builder(bound), test);
        assert!(message.contains(words), "no {words:?} in:\n{message}");
    }
}

/// A value that two threads use, with the test answering for its safety.
struct Shared<T>(T);

// SAFETY: the threads of a model run on one OS thread, and the model checks what they do.
unsafe impl<T> Sync for Shared<T> {}
