use super::failure_text;
use crate::result::JobResult;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>Latchwork verdicts</title>
<style>
:root { color-scheme: light dark; font-family: system-ui, sans-serif }
th, td { padding: .2em .8em; text-align: left }
.not-passed { color: light-dark(#b00020, #ff8a80); font-weight: bold }
pre { overflow-x: auto }
</style>
<h1>Latchwork verdicts</h1>
<table>
<tr><th>Scenario<th>Checker<th>Verdict<th>Executions<th>Bound
"#;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// One page that needs no other file: the table, and then the counterexamples.
pub(crate) fn html(results: &[JobResult], command: &str) -> String {
    let (mut rows, mut failures) = (String::new(), String::new());
    for result in results {
        let JobResult { checker, verdict, executions, .. } = result;
        let (title, bound) = (escaped(&result.title()), escaped(&result.bound_in_words()));
        let class = if verdict.passes() { "passed" } else { "not-passed" };
        rows += &format!(
            "<tr class={class}><td>{title}<td>{checker}<td>{verdict}<td>{executions}<td>{bound}\n"
        );
        if !verdict.passes() {
            failures += &format!("<pre>{}</pre>\n", escaped(&failure_text(result, command)));
        }
    }
    format!("{HEAD}{rows}</table>\n{failures}</html>\n")
}
