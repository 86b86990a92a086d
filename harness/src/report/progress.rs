//! Shows on standard error which job is running.
//!
//! On a terminal, indicatif keeps one line up to date. Anywhere else it draws nothing, so the line
//! is printed every 30 seconds, which shows the reader of a log that a long job is still alive.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::types::job::Job;

const BETWEEN_LOG_LINES: Duration = Duration::from_secs(30);

/// The progress of one batch of jobs. Dropping it takes the line off the terminal.
pub(crate) struct Progress {
    /// Counts the jobs that have ended, and times the batch.
    bar: ProgressBar,
    state: Mutex<ProgressState>,
}

struct ProgressState {
    last_logged: Instant,
    /// The name of each running job and its executions so far, by the job's number.
    running: BTreeMap<usize, (String, u64)>,
}

impl Progress {
    pub(crate) fn new(jobs: usize) -> Self {
        let style = ProgressStyle::with_template("{wide_msg}").expect("the template is valid");
        let bar = ProgressBar::new(jobs as u64).with_style(style);
        let state = ProgressState { last_logged: Instant::now(), running: BTreeMap::new() };
        Self { bar, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, ProgressState> {
        self.state.lock().expect("nothing panics while it is held")
    }

    /// Describes the oldest running job, since that is the one whose row the table waits for.
    fn line(&self, state: &ProgressState) -> Option<String> {
        let (name, executions) = state.running.values().next()?;
        let ended = self.bar.position();
        let jobs = self.bar.length()?;
        let seconds = self.bar.elapsed().as_secs();
        Some(format!("[{ended}/{jobs}, {seconds} s] execution {executions} of {name}"))
    }

    fn show(&self, state: &mut ProgressState) {
        let line = self.line(state);
        if !self.bar.is_hidden() {
            self.bar.set_message(line.unwrap_or_default());
        } else if let Some(line) = line
            && state.last_logged.elapsed() >= BETWEEN_LOG_LINES
        {
            state.last_logged = Instant::now();
            let _ = writeln!(io::stderr(), "{line}");
        }
    }

    pub(crate) fn running(&self, number: usize, job: &Job, executions: u64) {
        let name = format!("{} under {}", job.scenario, job.checker);
        let mut state = self.state();
        state.running.insert(number, (name, executions));
        self.show(&mut state);
    }

    pub(crate) fn ended(&self, number: usize) {
        let mut state = self.state();
        state.running.remove(&number);
        self.bar.inc(1);
        self.show(&mut state);
    }

    /// Takes the line off the terminal, and keeps it off while `print` runs.
    pub(crate) fn make_way(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

#[test]
fn the_line_counts_ended_jobs_and_names_the_oldest_that_runs() {
    let progress = Progress::new(3);
    for (number, name) in ["first", "second", "third"].into_iter().enumerate().rev() {
        progress.running(number, &Job::new(name, crate::types::job::Checker::Loom), 40);
    }
    progress.ended(0);
    let line = progress.line(&progress.state()).unwrap();
    assert!(
        line.starts_with("[1/3, ") && line.ends_with("execution 40 of second under loom"),
        "{line}"
    );
}
