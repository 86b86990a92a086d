//! The JUnit XML report, with one test case for each job.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{failure_text, mail, printable, text};
use crate::run::suite::Suite;
use crate::types::result::JobResult;

pub(crate) fn junit(results: &[JobResult], suite: &Suite) -> String {
    let mut cases = TestSuite::new(suite.command);
    for result in results {
        let mut status = TestCaseStatus::success();
        if !result.verdict.passes() {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_message(printable(&text::reason(result)));
            status.set_description(failure_text(result, suite.command));
        }
        let mut case = TestCase::new(result.title() + &result.flags_in_words(), status);
        case.set_classname(result.checker.to_string());
        case.set_time(Duration::from_secs_f64(result.seconds));
        let mut lines = vec![printable(&format!("{}: {}", result.verdict, mail::coverage(result)))];
        lines.extend(text::modelled(std::slice::from_ref(result)));
        case.set_system_out(lines.join("\n"));
        cases.add_test_case(case);
    }
    let mut report = Report::new(suite.command);
    report.add_test_suite(cases);
    report.to_string().expect("writing to a string cannot fail")
}
