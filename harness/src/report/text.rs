use std::fmt::Write;

use super::printable;
use crate::job::Job;
use crate::result::{JobResult, Step, Verdict};

/// Rows are printed as jobs end, so the widths come from the jobs.
pub(crate) struct Table {
    title_width: usize,
}

impl Table {
    pub(crate) fn new(jobs: &[Job]) -> Self {
        let widths = jobs.iter().map(|job| title(&job.scenario, &job.variant, &job.bug).len());
        Self { title_width: widths.max().unwrap_or(0) }
    }

    pub(crate) fn heading(&self) -> String {
        self.line(["scenario", "checker", "verdict", "executions", "seconds", "bound"])
    }

    pub(crate) fn row(&self, result: &JobResult) -> String {
        let detail = match &result.violation {
            Some(violation) => format!("broke {}", violation.rule),
            None => result.bound_in_words(),
        };
        self.line([
            &result.title(),
            &result.checker.to_string(),
            &result.verdict.to_string(),
            &result.executions.to_string(),
            &format!("{:.1}", result.seconds),
            &detail,
        ])
    }

    fn line(&self, [title, checker, verdict, executions, seconds, bound]: [&str; 6]) -> String {
        let width = self.title_width;
        let line = format!(
            "{title:width$}  {checker:11}  {verdict:10}  {executions:>10}  {seconds:>7}  {bound}"
        );
        printable(line.trim_end())
    }
}

pub(crate) fn title(scenario: &str, variant: &Option<String>, bug: &Option<String>) -> String {
    let variant = variant.as_ref().map(|name| format!(" as {name}")).unwrap_or_default();
    let bug = bug.as_ref().map(|name| format!(" with {name}")).unwrap_or_default();
    format!("{scenario}{variant}{bug}")
}

/// Why a result does not pass, in one line.
pub(super) fn reason(result: &JobResult) -> String {
    match (&result.violation, result.verdict) {
        (Some(found), Verdict::Missed) => {
            format!("not the rule expected for this bug: {}: {}", found.rule, found.message)
        }
        (Some(found), _) => format!("broken rule {}: {}", found.rule, found.message),
        (None, Verdict::Missed) => "no rule was broken with this bug armed".into(),
        (None, _) => format!(
            "stopped in execution {}, short of its bound: it hung or ran out of time",
            result.executions
        ),
    }
}

pub(crate) fn failure_text(result: &JobResult, command: &str) -> String {
    let mut text = format!("{}: {} under {}\n", result.verdict, result.title(), result.checker);
    let steps = result.violation.as_ref().map_or(&[][..], |violation| &violation.steps);
    let width =
        |field: fn(&Step) -> &String| steps.iter().map(|s| field(s).len()).max().unwrap_or(0);
    let widths = (width(|s| &s.actor), width(|s| &s.object), width(|s| &s.action).min(40));
    for (number, Step { actor, action, object, site }) in (1..).zip(steps) {
        let (a, o, d) = widths;
        let _ = writeln!(text, "{number:>5}  {actor:a$}  {object:o$}  {action:d$}  {site}");
    }
    text += &reason(result);
    if let Some(violation) = &result.violation {
        let _ = write!(text, "\nreplay: {command} replay {}", violation.replay);
    }
    printable(&text)
}

/// The counterexamples, and a count.
pub(crate) fn closing_text(results: &[JobResult], command: &str) -> String {
    let failures: Vec<_> = results.iter().filter(|result| !result.verdict.passes()).collect();
    let details = failures.iter().map(|result| format!("\n{}\n", failure_text(result, command)));
    let (passed, failed) = (results.len() - failures.len(), failures.len());
    format!("{}\n{passed} passed, {failed} failed", details.collect::<String>())
}
