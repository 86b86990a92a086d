//! Compares expressions with a real PostgreSQL 18. `.ci/nightly postgres` runs these tests.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "not kernel code")]

mod generate;
mod server;

use latchwork::expr::{Expr, Scope};
use latchwork::{Result, Value};

use generate::ROW;
use server::Refusal;

const EXPRESSIONS: usize = 100_000;

/// Returns our value of each expression, as text.
fn evaluate(expressions: &[String]) -> Vec<Result<Option<String>>> {
    let value = |text: &str, columns: &[_], row: &[_]| {
        let expression = Expr::parse(text, &Scope { columns, parameters: &[] })?;
        expression.evaluate(row).map(|value| value.into_owned())
    };
    let columns = Vec::from_iter(ROW.iter().map(|it| (it.0.into(), it.1.parse().unwrap())));
    let cell = |(_, of, literal): &(_, _, _)| value(&format!("{literal}::{of}"), &[], &[]).unwrap();
    let row = Vec::from_iter(ROW.iter().map(cell));
    let as_text = |text| match value(&format!("({text})::text"), &columns, &row)? {
        Value::Text(text) => Ok(Some(text)),
        _ => Ok(None),
    };
    expressions.iter().map(as_text).collect()
}

/// Whether the manual allows us to answer where PostgreSQL has this error.
fn may_answer(expression: &str, refusal: &Refusal) -> bool {
    let skips = ["AND", "OR", "CASE", "coalesce", " IN "].iter().any(|it| expression.contains(it));
    // Class 42 is for text that does not parse, or whose types do not fit.
    refusal.sqlstate.starts_with("42")
        || refusal.message == "integer out of range"
        || refusal.message.ends_with("underflow")
        || skips
}

#[test]
#[ignore = "it needs PostgreSQL"]
fn a_generated_expression_has_postgresqls_answer_or_an_error() {
    let rng = &mut fastrand::Rng::with_seed(1);
    let expressions = Vec::from_iter((0..EXPRESSIONS).map(|_| generate::expression(rng)));
    let outcomes = evaluate(&expressions).into_iter().zip(server::evaluate(ROW, &expressions));
    let [mut same, mut both_refuse, mut we_refuse, mut they_refuse] = [0; 4];
    let mut wrong = Vec::new();
    for (text, outcome) in expressions.iter().zip(outcomes) {
        match &outcome {
            (Ok(ours), Ok(theirs)) if ours == theirs => same += 1,
            (Err(_), Err(_)) => both_refuse += 1,
            (Err(_), Ok(_)) => we_refuse += 1,
            (Ok(_), Err(refusal)) if may_answer(text, refusal) => they_refuse += 1,
            (Ok(ours), theirs) => wrong.push(format!("{text}\n    {ours:?}, not {theirs:?}")),
        }
    }
    println!(
        "{same} have the same answer. Both refuse {both_refuse}, only we {we_refuse}, \
         and only PostgreSQL {they_refuse}."
    );
    wrong.sort_by_key(String::len);
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(50)].join("\n")
    );
    // Refusing everything would pass the comparison.
    assert!(same > EXPRESSIONS * 3 / 4 && we_refuse < EXPRESSIONS / 25);
}

#[test]
#[ignore = "it needs PostgreSQL"]
fn each_deliberate_difference_is_as_the_manual_says() {
    let manual = include_str!("../../docs/expressions.md");
    let (_, section) = manual.split_once("## Differences from PostgreSQL").unwrap();
    let lines = section.lines().take_while(|line| !line.starts_with('#'));
    // The last three cells of a row are an example, our answer and PostgreSQL's.
    let rows = Vec::from_iter(lines.filter(|line| line.ends_with("` |")).map(|line| {
        Vec::from_iter(line.rsplit('|').skip(1).take(3).map(|it| it.trim_matches([' ', '`'])))
    }));
    assert!(rows.len() > 5, "the table was not found");
    let examples = Vec::from_iter(rows.iter().map(|cells| cells[2].to_owned()));
    let outcomes = evaluate(&examples).into_iter().zip(server::evaluate(ROW, &examples));
    for (cells, (ours, theirs)) in rows.iter().zip(outcomes) {
        let found = [theirs.unwrap(), ours.unwrap()].map(|it| it.unwrap_or("NULL".into()));
        assert_eq!(found, cells[..2], "{}", cells[2]);
    }
}
