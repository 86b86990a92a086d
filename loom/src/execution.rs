//! What this crate keeps for one execution. All of an execution's threads run on one OS thread.

use std::cell::Cell;

use latchwork_harness::{Broken, LEAK, Outcome};

use crate::{cell, lazy_static, leaks, thread};

std::thread_local! {
    static STAGE: Cell<Stage> = const { Cell::new(Stage::Outside) };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Outside,
    Running,
    /// The model's closure has returned. Other threads may still be running.
    Returned,
}

pub(crate) fn stage() -> Stage {
    STAGE.get()
}

/// Panics outside a model. An operation there would pass with nothing checked.
#[inline]
#[track_caller]
pub(crate) fn require() {
    assert!(
        stage() != Stage::Outside,
        "cannot access Loom execution state from outside a Loom model: use loom's types only \
         inside `loom::model`, and start threads there with `loom::thread::spawn`"
    );
}

/// The body of the first thread.
pub(crate) fn run(test: &dyn Fn()) {
    STAGE.set(Stage::Running);
    test();
    thread::drop_locals();
    STAGE.set(Stage::Returned);
}

/// Runs after the last thread has ended.
pub(crate) fn finish() -> Outcome {
    lazy_static::drop_all();
    thread::drop_all_locals();
    cell::forget_open_accesses();
    STAGE.set(Stage::Outside);
    leaks::take_first().map_or(Ok(()), |leak| Err(Broken::new(LEAK, leak)))
}
