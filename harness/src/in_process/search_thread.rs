//! Gives a search a thread of its own, since a failed actor must not unwind while others borrow from
//! its stack. After a failure that thread sleeps for good.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::explore::JobState;
use crate::run::runner::{Host, Runner};
use crate::types::job::Job;
use crate::types::result::JobResult;
use crate::types::scenario::Scenario;

pub(super) struct SearchThread {
    pub state: Arc<JobState>,
    outcome: Receiver<thread::Result<JobResult>>,
}

impl SearchThread {
    pub(super) fn start(scenario: &Scenario, job: &Job) -> Self {
        let (sender, outcome) = mpsc::channel();
        let runner = Runner::new(scenario, None, &[], job, Host::Thread(sender.clone()));
        let state = Arc::clone(runner.state());
        let search = move || _ = sender.send(catch_unwind(AssertUnwindSafe(|| runner.run(|_| ()))));
        // Under `cargo test`, this is the test's name.
        let name = thread::current().name().unwrap_or("search").to_owned();
        thread::Builder::new().name(name).spawn(search).expect("room for a thread");
        Self { state, outcome }
    }

    pub(super) fn result(&self) -> JobResult {
        self.outcome
            .recv()
            .expect("every way out sends")
            .unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Returns `None` if one execution takes longer than `patience`.
    pub(super) fn result_unless_stuck(&self, patience: Duration) -> Option<JobResult> {
        loop {
            let runs = self.state.runs();
            match self.outcome.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) if self.state.runs() > runs => {}
                outcome => return outcome.ok()?.ok(),
            }
        }
    }
}
