//! Tests that huge, deeply nested or malformed expressions either work or fail cleanly.
//!
//! Tests run on 2 MiB stacks. Unoptimised frames are the largest, so after changing a recursive
//! function, run these with `CARGO_PROFILE_DEV_OPT_LEVEL=0` too.

use fastrand::Rng;

use super::*;
use crate::expr::node::MAX_DEPTH;
use crate::expr::plan::{Candidate, Method, access_paths};
use crate::value::tests::pick;

/// Parses `text` and runs every recursive operation on its tree: cloning, comparing, planning and
/// evaluating. Returns the outcome.
fn exercise(text: &str) -> String {
    let parsed = parse_with(text, ());
    if let Ok(expr) = &parsed {
        assert_eq!(expr.clone(), *expr);
        let keys = &[parse_with("i", ()).unwrap()];
        for method in [Method::BTree, Method::Inverted] {
            access_paths(
                expr,
                &[Candidate {
                    method,
                    keys,
                    predicate: Some(expr),
                    is_unique: false,
                    is_covering: false,
                }],
            );
        }
        expr.clone().into_row_test();
    }
    let outcome = outcome(parsed);
    assert!(outcome.len() < 1_000 && !outcome.contains(char::is_control), "{outcome:?}");
    outcome
}

/// Ways to nest an expression, as (prefix, core, suffix). The prefix and suffix repeat at every
/// level.
const NESTINGS: [(&str, &str, &str); 21] = [
    ("(", "i", ")"),
    ("", "i", "+1"),
    ("1+(", "i", ")"),
    ("- ", "i", ""),
    ("NOT ", "b", ""),
    ("abs(", "i", ")"),
    ("coalesce(", "i", ",1)"),
    ("trim(", "t", ")"),
    ("substring(", "t", " FROM 1)"),
    ("concat(", "t", ")"),
    ("CAST(", "i", " AS int)"),
    ("", "i", "::text::int"),
    ("", "doc", "[0]"),
    ("CASE WHEN b THEN ", "i", " END"),
    ("CASE ", "i", " WHEN 1 THEN 1 END"),
    ("(", "b", " BETWEEN b AND b)"),
    ("b IN (b,", "b", ")"),
    ("b NOT IN (", "b", ")"),
    ("t NOT LIKE CASE WHEN ", "b", " THEN t END"),
    ("i=1 OR (i>1 AND (", "b", "))"),
    ("b = ANY(ARRAY[", "b", "])"),
];

#[test]
fn nesting_works_up_to_the_limit_and_is_refused_past_it() {
    for (before, core, after) in NESTINGS {
        let nested = |core, levels| before.repeat(levels) + core + &after.repeat(levels);
        assert!(!exercise(&nested(core, 100)).contains(':'), "{before}{after}");
        for levels in [MAX_DEPTH / 2 - 1, MAX_DEPTH - 1, 19_000] {
            exercise(&nested(core, levels));
        }
        assert!(exercise(&nested(core, 50_000)).starts_with("LimitReached"), "{before}{after}");
        // A parser that backtracks would retry each level.
        assert!(exercise(&nested("1 1", 100)).starts_with("InvalidExpression"), "{before}{after}");
    }
}

#[test]
fn long_lists_work() {
    let joined =
        |count, by, term: fn(i32) -> String| (0..count).map(term).collect::<Vec<_>>().join(by);
    assert_eq!(exercise(&format!("i IN ({})", joined(100_000, ",", |n| n.to_string()))), "TRUE");
    assert_eq!(exercise(&joined(5_000, " OR ", |n| format!("i = {n}"))), "TRUE");
    assert_eq!(exercise(&joined(1_000, " AND ", |n| format!("i <> {n}"))), "FALSE");
    assert_eq!(exercise(&joined(1_000, " OR ", |n| format!("(i = {n} AND b)"))), "TRUE");
    let chain = "+1".repeat(19_000);
    exercise(&format!("{}i{chain} 1{}", "abs(".repeat(400), ")".repeat(400)));
    exercise(&format!("(i{chain}, 1)"));
}

#[test]
fn nothing_grows_without_bound() {
    for text in [
        "repeat(t, 9223372036854775807)",
        "replace(repeat('a', 100000), 'a', repeat('b', 100000))",
        &format!("'{}'", "a".repeat(2 << 20)),
        &format!("'{}'::json", "[".repeat(100_000)),
        &format!("NULL::int{}", "[]".repeat(100_000)),
        &format!("{}i{}", "ARRAY[".repeat(200), "]".repeat(200)),
    ] {
        assert!(exercise(text).starts_with("LimitReached"));
    }
    assert_eq!(exercise(&format!("repeat('a', 2000) LIKE '{}b'", "%a".repeat(500))), "FALSE");
    exercise(&format!("\"\u{1b}[2J{}\"", "x".repeat(100_000)));
}

#[test]
fn searches_of_many_in_many_are_quick_or_refused() {
    let list =
        |item: &str, last: &str| format!("('[' || repeat('{item},', 99999) || '{last}]')::json");
    let whole = list("1", r#""a""#);
    let names = "string_to_array(repeat('a,', 99999) || 'a', ',')";
    assert_eq!(exercise(&format!("{whole} ?& {names}")), "TRUE");
    assert_eq!(exercise(&format!("{} ?| {names}", list("1", "2"))), "FALSE");
    assert_eq!(exercise(&format!("{whole} @> {}", list(r#""a""#, "1.0"))), "TRUE");
    assert_eq!(exercise(&format!("{whole} @> {}", list(r#""a""#, "2"))), "FALSE");
    let nested = format!("{} @> {}", list("1", "[2]"), list("[2]", "[2]"));
    assert!(exercise(&nested).starts_with("LimitReached"));
}

#[test]
fn damaged_expressions_fail_cleanly() {
    let rng = &mut Rng::with_seed(4);
    let texts = include_str!("cases.txt").lines().map(|line| line.split_once(" => ").unwrap().0);
    let cases: Vec<Vec<_>> =
        texts.map(|text| text.split_inclusive([' ', '(', ',']).collect()).collect();
    let odd =
        ["NULL ", "?", "'\u{7}'", "9223372036854775807", "-9223372036854775808", "ARRAY[]", ":"];
    for _ in 0..10_000 {
        let mut pieces = pick(rng, &cases);
        let donor = pick(rng, &cases);
        let at = rng.usize(..pieces.len());
        let piece = if rng.bool() { pick(rng, &donor) } else { pick(rng, &odd) };
        let end = &pieces[at][pieces[at].trim_end_matches([' ', ',', ')', ']']).len()..];
        pieces.splice(at..=at, [piece.trim_end_matches([' ', ',']), end]);
        exercise(&pieces.concat());
    }
}
