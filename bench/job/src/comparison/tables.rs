//! The results, as Markdown tables. A figure that misses its target is bold.

use super::case::Tuning;
use super::results::{CaseResult, EngineResult, Results};
use super::targets::{self, TAIL_RATIO, Tails};
use crate::files::megabytes;

pub(super) fn print(results: &Results) {
    for tuning in [Tuning::Tuned, Tuning::Default] {
        print_rates(results, tuning);
    }
    print_tails(results);
    print_own_targets(results);
    print_sizes(results);
    print_failures(results);
}

/// The first `labels` columns are aligned left, and the others right. An empty table is left out.
fn print_table(caption: &str, headings: &[&str], labels: usize, rows: &[Vec<String>]) {
    if rows.is_empty() {
        return;
    }
    println!("\n{caption}\n\n| {} |", headings.join(" | "));
    println!("|{}{}", "---|".repeat(labels), "--:|".repeat(headings.len() - labels));
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

fn rounded(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 100.0))
}

fn judged(value: f64, is_met: bool) -> String {
    if is_met { format!("{value:.2}") } else { format!("**{value:.2}**") }
}

fn rate(engine: &EngineResult) -> String {
    match engine.rate() {
        Some(rate) if engine.is_heat_only => format!("*{}*", rounded(rate / 1e3)),
        Some(rate) => rounded(rate / 1e3),
        None => "failed".into(),
    }
}

fn print_rates(results: &Results, tuning: Tuning) {
    let row = |result: &CaseResult| {
        let mut row = vec![format!("`{}`", result.case.work), result.case.threads.to_string()];
        row.extend(result.engines.iter().map(rate));
        let latency = result.ours().and_then(EngineResult::latency);
        let optional = [
            result.ratio().map(|ratio| judged(ratio, result.is_met() != Some(false))),
            result.target().map(|target| target.to_string()),
            result.wanted_checkpoints.and(result.checkpoints()).map(|count| count.to_string()),
            latency.map(|it| format!("{} / {}", rounded(it.p99()), rounded(it.p999()))),
        ];
        row.extend(optional.map(Option::unwrap_or_default));
        row
    };
    let rows = Vec::from_iter(results.cases.iter().filter(|it| it.case.tuning == tuning).map(row));
    let mut headings = vec!["Work", "Threads"];
    let engines = results.cases.iter().take(1).flat_map(|result| &result.engines);
    headings.extend(engines.map(|engine| engine.name.as_str()));
    headings.extend(["Ratio", "Aim", "Checkpoints", "Our p99 / p99.9, in µs"]);
    let caption = format!(
        "Thousands of transactions a second with `{tuning}` settings, and ours over the fastest \
         peer's. A rate in italics is from a heat."
    );
    print_table(&caption, &headings, 1, &rows);
}

fn print_tails(results: &Results) {
    let row = |result: &CaseResult| {
        let tails = Tails::of(result)?;
        let ratio = |ours| judged(ours / tails.peer, TAIL_RATIO.admits(ours / tails.peer));
        Some(vec![
            format!("`{}`", result.case.work),
            result.case.tuning.to_string(),
            rounded(tails.peer),
            rounded(tails.ours),
            ratio(tails.ours),
            tails.across_checkpoints.map(rounded).unwrap_or_default(),
            tails.across_checkpoints.map(ratio).unwrap_or_default(),
        ])
    };
    let caption =
        format!("The p99.9 on one thread, in µs. Ours over LMDB's should be {TAIL_RATIO}.");
    let headings = ["Work", "Settings", "LMDB", "Ours", "Ratio", "Across checkpoints", "Ratio"];
    print_table(&caption, &headings, 2, &Vec::from_iter(results.cases.iter().filter_map(row)));
}

fn print_own_targets(results: &Results) {
    let rows = targets::own(results).into_iter().map(|it| {
        let value = judged(it.value, it.is_met());
        vec![it.what, it.tuning.to_string(), value, it.bound.to_string()]
    });
    let headings = ["What", "Settings", "Value", "Aim"];
    print_table("Targets that involve no peer.", &headings, 2, &Vec::from_iter(rows));
}

fn print_sizes(results: &Results) {
    let rows = results.sizes.iter().map(|it| {
        let [data, log] = [it.size.data_bytes, it.size.log_bytes].map(|it| rounded(megabytes(it)));
        vec![it.engine.clone(), it.tuning.to_string(), it.index.to_string(), data, log]
    });
    let caption = format!("MB on disk for {} rows.", results.rows);
    let headings = ["Engine", "Settings", "Index", "Table and index", "Log"];
    print_table(&caption, &headings, 3, &Vec::from_iter(rows));
}

fn print_failures(results: &Results) {
    let rows = results.cases.iter().flat_map(|result| {
        result.engines.iter().filter_map(|engine| {
            let cause = engine.failure.as_ref()?.replace('|', "\\|");
            Some(vec![engine.name.clone(), result.case.to_string(), cause])
        })
    });
    print_table("Failures.", &["Engine", "Case", "Cause"], 3, &Vec::from_iter(rows));
}
