use super::{printable, text};
use crate::result::JobResult;
use crate::suite::Suite;

const COLUMNS: usize = 72;

/// One result as paragraphs. Only the replay command may be wider, since it must stay one line.
pub(crate) fn mail(result: &JobResult, suite: &Suite) -> String {
    let wrapped = |text: String, indent| {
        let options = textwrap::Options::new(COLUMNS).subsequent_indent(indent);
        textwrap::fill(&printable(&text), options) + "\n"
    };
    let about = suite.scenario_named(&result.scenario).map_or("", |scenario| scenario.about);
    let bound = Some(result.bound_in_words()).filter(|bound| !bound.is_empty());
    let summary = format!(
        "{}: {about}. Under {}: {}, after {} executions{}.",
        result.title(),
        result.checker,
        result.verdict,
        result.executions,
        bound.map(|bound| format!(" with at most {bound}")).unwrap_or_default(),
    );
    let mut mail = wrapped(summary, "");
    for step in result.violation.iter().flat_map(|violation| &violation.steps) {
        let line = format!("  {}: {} {} [{}]", step.actor, step.action, step.object, step.site);
        mail += &wrapped(line, "      ");
    }
    if result.violation.is_some() || !result.verdict.passes() {
        mail += &wrapped(text::reason(result), "");
    }
    if let Some(violation) = &result.violation {
        mail += &format!("{} replay {}\n", suite.command, violation.replay);
    }
    mail
}
