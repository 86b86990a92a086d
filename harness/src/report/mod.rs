//! Results in each output format. Names and messages stay text in all of them.

mod html;
mod mail;
mod text;

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::result::JobResult;
pub(crate) use html::html;
pub(crate) use mail::mail;
pub(crate) use text::{Table, closing_text, failure_text, title};

/// Shows control characters as escapes, so that no message can drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        c if c.is_control() && c != '\n' => c.escape_default().to_string(),
        c => c.to_string(),
    };
    text.chars().map(shown).collect()
}

pub(crate) fn json(results: &[JobResult], _command: &str) -> String {
    format!("{:#}\n", serde_json::json!({ "results": results }))
}

pub(crate) fn junit(results: &[JobResult], command: &str) -> String {
    let mut suite = TestSuite::new(command);
    for result in results {
        let mut status = TestCaseStatus::success();
        if !result.verdict.passes() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(text::reason(result)).set_description(failure_text(result, command));
        }
        let mut case = TestCase::new(result.title(), status);
        case.set_classname(result.checker.to_string());
        case.set_time(Duration::from_secs_f64(result.seconds));
        suite.add_test_case(case);
    }
    let mut report = Report::new(command);
    report.add_test_suite(suite);
    report.to_string().expect("writing to a string cannot fail")
}
