//! Tests of what expressions evaluate to. Each line of `cases.txt` is `EXPRESSION => OUTCOME`.

use fastrand::Rng;

use super::*;
use crate::expr::Statement;
use crate::value::tests::random_value;

#[test]
fn each_case_has_its_stated_outcome() {
    let cases = include_str!("cases.txt").lines().map(|line| line.split_once(" => ").unwrap());
    let wrong: Vec<_> = cases
        .map(|(text, expected)| (text, expected, outcome(parse_with(text, ()))))
        .filter(|(_, expected, found)| expected != found)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn parameters_keep_their_own_types() {
    assert_eq!(outcome(parse_with("$2 || $1 || $2", ("'", "a"))), "'a''a'");
    assert_eq!(
        outcome(parse_with("doc ? ? AND i>? AND ?-1<=? AND i=?", ("a", 6, 1, 0, 7))),
        "TRUE"
    );
    assert_eq!(outcome(parse_with("?2 - ?1", (1, 3))), "2");
    assert_eq!(outcome(parse_with("arr @> $1", (Vec::<i64>::new(),))), "TRUE");
    assert_eq!(outcome(parse_with("i = ANY($1)", ([6, 7],))), "TRUE");
    assert_eq!(outcome(parse_with("t = $1", Value::Null)), "NULL");
    assert!(outcome(parse_with("i = $1", "7")).starts_with("TypeMismatch"));
    assert!(
        outcome(parse_with("$1", (vec![Value::from(1), "a".into()],))).starts_with("TypeMismatch")
    );
    for text in ["$0", "$2", "? + $1"] {
        assert!(outcome(parse_with(text, 1)).starts_with("InvalidExpression"), "{text}");
    }
}

#[test]
fn an_assignment_gives_what_its_column_stores() {
    let assign = |text| {
        let scope = Scope { columns: &columns(), parameters: &[] };
        let parsed = Statement::parse(None, &[], [text].into_iter(), &scope)
            .map(|mut statement| statement.assignments.remove(0));
        (parsed.as_ref().ok().map(|parsed| parsed.0), outcome(parsed.map(|parsed| parsed.1)))
    };
    assert_eq!(assign("F = i + 1"), (Some(2), "8.0".into()));
    assert_eq!(assign("i=-1"), (Some(0), "-1".into()));
    assert_eq!(assign("b = i = 1 OR b"), (Some(4), "TRUE".into()));
    assert_eq!(assign("\"arr\" = '[3,2,1]'"), (Some(7), "ARRAY[3, 2, 1]".into()));
    assert_eq!(assign("doc = NULL"), (Some(6), "NULL".into()));
    assert_eq!(
        assign("f = 9007199254740993").1,
        "TypeMismatch: no float is exactly 9007199254740993"
    );
    assert_eq!(
        assign("i = f").1,
        "TypeMismatch: column \"i\" is integer, and cannot be set to float"
    );
    assert_eq!(assign("i").1, "InvalidExpression: expected COLUMN = EXPRESSION, found \"i\"");
}

#[test]
fn nearly_any_keyword_can_name_a_column() {
    let words = "NOT NULL TRUE FALSE CASE AND OR IS ISNULL NOTNULL IN BETWEEN LIKE ILIKE ESCAPE AS FOR \
                 WHEN THEN ELSE END FROM DISTINCT UNKNOWN BOTH LEADING TRAILING ARRAY CAST ANY SOME ALL \
                 TRIM SUBSTRING POSITION PRECISION VARYING SELECT ORDER USER INTERVAL E X U";
    for name in words.split(' ') {
        let columns = columns_of(&[(name, "integer")]);
        let text = format!("{name} = abs({name}) AND CASE WHEN 1 IN ({name}) THEN {name} END > 0");
        let parsed =
            Expr::parse(&text.to_lowercase(), &Scope { columns: &columns, parameters: &[] });
        let is_reserved = ["NOT", "NULL", "TRUE", "FALSE", "CASE"].contains(&name);
        let works = parsed.is_ok_and(|expr| expr.is_true(&[1.into()]).unwrap());
        assert_eq!(works, !is_reserved, "{name}");
    }
}

#[test]
fn names_resolve_exactly_before_loosely() {
    let columns =
        columns_of(&[("Öl", "int"), ("öl", "int"), ("unit price", "int"), ("null", "int")]);
    let read =
        |text| Expr::parse(text, &Scope { columns: &columns, parameters: &[] }).unwrap().columns;
    assert_eq!(["öl + 0", "ÖL", "unit price", "\"null\" + 0"].map(read), [[1], [0], [2], [3]]);
    assert_eq!(read("\"unit price\" + Öl * Öl"), [0, 2]);
}

#[test]
fn a_value_displays_as_a_literal_for_itself() {
    let rng = &mut Rng::with_seed(3);
    for (_, of) in columns().iter().cycle().take(3_000) {
        let value = random_value(rng, of);
        let expr = parse_with(&format!("({value})::{of}"), ());
        let expr = expr.unwrap_or_else(|error| panic!("{value}: {error}"));
        assert!(expr.evaluate(&[]).unwrap().compare(&value).is_eq(), "{value}");
    }
}
