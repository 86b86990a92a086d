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
use crate::types::loom_rules::LoomRules;
use crate::types::result::JobResult;
use crate::types::scenario::Scenario;

pub(super) struct SearchThread {
    pub state: Arc<JobState>,
    /// `None` stands for a pause.
    news: Receiver<Option<thread::Result<JobResult>>>,
}

impl SearchThread {
    pub(super) fn start(scenario: &Scenario, job: &Job) -> Self {
        Self::start_paced(scenario, job, |_| scenario.loom_rules.clone())
    }

    /// `rules` is given a function by which the search can say that it has paused.
    pub(super) fn start_paced(
        scenario: &Scenario,
        job: &Job,
        rules: impl FnOnce(Box<dyn Fn() + Send + Sync>) -> Option<LoomRules>,
    ) -> Self {
        let (sender, news) = mpsc::channel();
        let (pauses, failures) = (sender.clone(), sender.clone());
        let mut scenario = scenario.clone();
        scenario.loom_rules = rules(Box::new(move || _ = pauses.send(None)));
        let host = Host::Thread(Arc::new(move |failure| _ = failures.send(Some(Ok(failure)))));
        let runner = Runner::new(&scenario, None, &[], job, host);
        let state = Arc::clone(runner.state());
        let search = move || _ = sender.send(Some(catch_unwind(AssertUnwindSafe(|| runner.run(|_| ())))));
        // Under `cargo test`, this is the test's name.
        let name = thread::current().name().unwrap_or("search").to_owned();
        thread::Builder::new().name(name).spawn(search).expect("room for a thread");
        Self { state, news }
    }

    pub(super) fn result(&self) -> JobResult {
        self.result_or_pause().expect("it is not paced")
    }

    pub(super) fn result_or_pause(&self) -> Option<JobResult> {
        let outcome = self.news.recv().expect("every way out sends")?;
        Some(outcome.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// Returns `None` if one execution takes longer than `patience`.
    pub(super) fn result_unless_stuck(&self, patience: Duration) -> Option<JobResult> {
        loop {
            let runs = self.state.runs();
            match self.news.recv_timeout(patience) {
                Err(RecvTimeoutError::Timeout) if self.state.runs() > runs => {}
                outcome => return outcome.ok()??.ok(),
            }
        }
    }
}
