//! Each scenario and each seeded bug as a named test.

mod request;
mod summary;

use std::process::ExitCode;
use std::sync::{Arc, Mutex};

use clap::Parser;
use libtest_mimic::Trial;

use crate::cli::refuse;
use crate::run::suite::{Selection, Suite, TIME_LIMIT};
use crate::run::{child, minimise};
use crate::types::job::Focus;
use crate::types::variant::Runs;
use crate::{audit, report};
use request::{COMMAND_FLAG, TestArguments};
use summary::Summary;

/// How the command of a suite starts when its test target is also its command line.
const CARGO_TEST: &str = "cargo test ";

/// An empty [`Suite`] for the test target that this is written in, whose commands are then
/// `cargo test -p PACKAGE --test TARGET -- replay TOKEN` and so on.
#[macro_export]
macro_rules! suite {
    () => {
        $crate::Suite::of_test_target(env!("CARGO_PKG_NAME"), env!("CARGO_CRATE_NAME"), file!())
    };
}

impl Suite {
    #[doc(hidden)]
    pub fn of_test_target(package: &str, crate_name: &str, file: &str) -> Self {
        // A crate's name has lost its target's hyphens, and the path usually has them.
        let mut parts = file.rsplit(['/', '\\', '.']);
        let target = parts.find(|part| part.replace('-', "_") == crate_name).unwrap_or(crate_name);
        Self::new(format!("{CARGO_TEST}-p {package} --test {target} --").leak())
    }

    /// The `main` of a test target with `harness = false`, for `cargo test` and `cargo nextest`.
    /// After the tests it prints each pass's bound and what was modelled. If `LATCHWORK_REPORTS`
    /// names a folder, it writes the HTML, JUnit and JSON reports below that.
    ///
    /// A suite made by [`suite!`] also takes the commands and flags of [`main`](Self::main), and its
    /// audit, if it names sources, is one more test. A lone word, such as `list`, is a test filter:
    /// `--command list` is the command.
    pub fn test_main(self) -> ExitCode {
        child::serve_if_child(&self);
        let has_no_other_main = self.command.starts_with(CARGO_TEST);
        if has_no_other_main && let Some(words) = request::as_command(std::env::args_os().collect())
        {
            return self.run_command(words);
        }
        let jobs = self.jobs(&Selection::default(), Runs::InTests).expect("there are scenarios");
        let mut jobs: Vec<_> =
            jobs.into_iter().flat_map(|job| self.with_focus_check(job)).collect();
        if !self.bugs.is_empty() {
            jobs.extend(self.bug_jobs("").expect("each bug names scenarios that exist"));
        }

        let suite = Arc::new(self);
        let ended = Arc::new(Mutex::new(Vec::new()));
        let trials = jobs.into_iter().enumerate().map(|(number, job)| {
            let mut name = match (&job.bug, &job.variant) {
                (Some(bug), _) => format!("bug::{bug}::{}::{}", job.scenario, job.checker),
                (None, Some(variant)) => format!("{}::{variant}::{}", job.scenario, job.checker),
                (None, None) => format!("{}::{}", job.scenario, job.checker),
            };
            if job.focus == Focus::Automatic {
                name.push_str("::auto-focus");
            }
            let suite = Arc::clone(&suite);
            let ended = Arc::clone(&ended);
            Trial::test(name, move || {
                suite.program_for(&job)?;
                let result = minimise::run(&suite, &job, TIME_LIMIT);
                let result = if job.bug.is_some() { suite.judge_catch(result) } else { result };
                let outcome = match result.verdict.passes() {
                    true => Ok(()),
                    false => Err(report::failure_text(&result, suite.command).into()),
                };
                ended.lock().expect("it cannot panic").push((number, job, result));
                outcome
            })
        });
        let mut trials: Vec<_> = trials.collect();
        if has_no_other_main && suite.sources.is_some() {
            let suite = Arc::clone(&suite);
            trials.push(Trial::test("audit", move || {
                match suite.audit(&audit::Request::default()) {
                    Ok(true) => Ok(()),
                    Ok(false) => {
                        Err(format!("see above, or run `{} {COMMAND_FLAG} audit`", suite.command)
                            .into())
                    }
                    Err(mistake) => Err(mistake.into()),
                }
            }));
        }
        let arguments = TestArguments::parse().selecting_from(&trials);
        if arguments.list {
            return libtest_mimic::run(&arguments, trials).exit_code();
        }
        let status = Summary::begin(&arguments, &suite).and_then(|summary| {
            let status = libtest_mimic::run(&arguments, trials).exit_code();
            let mut ended = std::mem::take(&mut *ended.lock().expect("it cannot panic"));
            ended.sort_by_key(|&(number, ..)| number);
            let (jobs, results): (Vec<_>, Vec<_>) =
                ended.into_iter().map(|(_, job, result)| (job, result)).unzip();
            summary.end(&jobs, &results).map(|()| status)
        });
        status.unwrap_or_else(|mistake| refuse(&mistake))
    }
}
