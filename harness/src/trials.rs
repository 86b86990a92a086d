//! Each scenario and each seeded bug as a named test.

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};

use crate::suite::{Selection, Suite, TIME_LIMIT};
use crate::variant::Runs;
use crate::{child, report};

impl Suite {
    /// The `main` of a test target with `harness = false`.
    pub fn test_main(self) -> ExitCode {
        child::serve_if_child(&self);
        let mut jobs =
            self.jobs(&Selection::default(), Runs::InTests).expect("there are scenarios");
        if !self.bugs.is_empty() {
            jobs.extend(self.bug_jobs("").expect("each bug names scenarios that exist"));
        }

        let suite = Arc::new(self);
        let trials = jobs.into_iter().map(|job| {
            let name = match (&job.bug, &job.variant) {
                (Some(bug), _) => format!("bug::{bug}::{}::{}", job.scenario, job.checker),
                (None, Some(variant)) => format!("{}::{variant}::{}", job.scenario, job.checker),
                (None, None) => format!("{}::{}", job.scenario, job.checker),
            };
            let suite = Arc::clone(&suite);
            Trial::test(name, move || {
                let result = child::run(&suite, &job, TIME_LIMIT);
                let result = if job.bug.is_some() { suite.judge_catch(result) } else { result };
                if result.verdict.passes() {
                    return Ok(());
                }
                Err(report::failure_text(&result, suite.command).into())
            })
        });
        libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
    }
}
