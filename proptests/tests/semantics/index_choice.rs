//! When a partial index applies, and which of several indexes is preferred.

use fastrand::Rng;
use latchwork::{Index, Type, Value};

use crate::conditions::{Condition, comparison};
use crate::generate::array_of;
use crate::plans::{check, indexed, passing};
use crate::support::{cases, count, filled, filter, ids};

#[test]
fn a_partial_index_applies_exactly_if_the_filter_is_narrower() {
    // There is a value at, between and beyond the constants, so these rows decide every implication.
    let constants = [0.0, 2.0, 4.0].map(Value::from);
    let values = Vec::from_iter((-1..=5).map(|it| f64::from(it).into()).chain([Value::Null]));
    let seen = cases(40, |rng, seen| {
        let atom = |rng: &mut Rng| comparison(rng, "k", &constants);
        let predicate = Condition::tree(rng, 2, &atom);
        let held = passing(&values, &predicate);
        let index = Index::btree("i").on("id");
        let mut connection = indexed(&Type::Float, &values, index.filter(&predicate.sql));
        let transaction = connection.begin().unwrap();
        for _ in 0..10 {
            let condition = Condition::tree(rng, 2, &atom);
            let rows = passing(&values, &condition);
            let is_implied = rows.iter().all(|id| held.contains(id));
            let is_indexed = check(&transaction, &condition.sql, &rows, Some(&held));
            assert_eq!(is_indexed, is_implied, "{} and {}", condition.sql, predicate.sql);
            seen.note(is_implied);
        }
    });
    seen.expect(&["true", "false"]);
}

/// A predicate, the filters that imply it, and some that do not.
const IMPLICATIONS: &[(&str, &[&str], &[&str])] = &[
    (
        "a IS NOT NULL",
        &[
            "a = b",
            "b < a + 1",
            "abs(a)::text = '1'",
            "NOT a::bool",
            "a::bool IS TRUE",
            "a + 1 IS NOT NULL",
            "b BETWEEN a AND 1",
            "NOT (a BETWEEN b AND 1)",
            "a + 1 IN (1, 2)",
            "a IN (b, 1)",
            "a < ANY(ARRAY[b])",
            "a = b OR a + b = 1",
            "b = 1 AND a > b",
        ],
        &[
            "b = 1",
            "a + 1 IS NULL",
            "b + 1 IS NOT NULL",
            "coalesce(a, 1) = 1",
            "b IN (a, 1)",
            "NOT (b BETWEEN a AND 0)",
            "a::bool IS NOT TRUE",
            "a <> ALL('{}')",
            "a = b OR b = 1",
            "cardinality(ARRAY[b] || a) = 2",
            "a IS DISTINCT FROM b",
            "NOT (coalesce(a, 0) = 1)::int::bool",
            "NOT a::bool IS FALSE",
            "(a IS NULL)::int = 1",
        ],
    ),
    (
        "a + b = 1",
        &["a + b = 1", "1 = a + b AND b = 0", "a + b IN (1)"],
        &["a - b = 1", "a + a = 1", "a + b >= 1"],
    ),
    (
        "a < b OR b = 0",
        &["a < b", "b = 0 OR a < b", "b IN (0) AND a = 1", "b < 1 AND b >= 0 AND b = 0"],
        &["a <= b", "a < b OR a = 0"],
    ),
    (
        "a > 0 AND b > 0",
        &["b = 1 AND a = 2", "a = 1 AND b = 1 OR a = 2 AND b = 2"],
        &["a = 1", "a = 1 OR b = 1"],
    ),
    ("a > 0 AND b > 0 OR a = b", &["a = 1 AND b = 2"], &["a = 1", "a > 0"]),
    ("NOT (a IN (0, b))", &["a NOT IN (0, b)"], &["a = 1", "a IS NOT NULL", "a IN (0, b)"]),
    ("a::text LIKE '1_'", &["a::text LIKE '1_'"], &["a::text = '1'", "a::text LIKE '1%'"]),
    ("a::text LIKE '1_' OR a::text = '2'", &["a::text LIKE '1_'"], &["a::text = '1'"]),
    ("starts_with(a::text, '1')", &["a::text LIKE '1_'", "a::text = '1'"], &["a::text > '1'"]),
    ("(a * 0.0)::text = '0'", &["(a * 0.0)::text = '0'"], &["(a * -0.0)::text = '0'"]),
    ("a::bool", &["a::bool IS TRUE", "a::bool = TRUE"], &["a::bool IS NOT FALSE", "NOT a::bool"]),
    ("TRUE", &["a = b"], &[]),
    ("FALSE", &[], &["a = b"]),
];

#[test]
fn a_partial_index_applies_if_the_filter_repeats_its_predicate_or_rules_out_null() {
    let cells = [Value::Null, (-1).into(), 0.into(), 1.into(), 2.into(), 10.into()];
    let rows = Vec::from_iter(
        cells.iter().flat_map(|a| cells.iter().map(move |b| vec![a.clone(), b.clone()])),
    );
    for (predicate, implying, others) in IMPLICATIONS {
        let mut connection = filled(&[("a", Type::Integer), ("b", Type::Integer)], &rows);
        connection.create_index("t", &Index::btree("i").on("id").filter(*predicate)).unwrap();
        let transaction = connection.begin().unwrap();
        let scan = |sql| ids(transaction.query(&filter(sql).without_index()).unwrap());
        let held = scan(*predicate);
        for sql in implying.iter().chain(*others) {
            let rows = scan(sql);
            let is_indexed = check(&transaction, &format!("({sql})"), &rows, Some(&held));
            assert_eq!(is_indexed, implying.contains(sql), "{sql} and {predicate}");
        }
    }
}

#[test]
fn indexes_are_preferred_in_the_documented_order() {
    let sql = "a = 1 AND b = 1 AND c = 1 AND d IN (1, 2) AND e IS NULL AND low > 0 \
               AND span BETWEEN 0 AND 2 AND list @> '{1}' AND never = 1.5";
    let tree = |name: &str| name.split(' ').fold(Index::btree(name), Index::on);
    let best_first = [
        tree("never"),
        tree("a").unique(),
        tree("a b c"),
        tree("a b span").unique(),
        tree("a b low"),
        Index::btree("partial").on("a").on("b").filter("c = 1"),
        Index::hash("hash").on("a").on("b"),
        tree("a b"),
        tree("a d"),
        // A null is not unique.
        tree("e").unique(),
        tree("d"),
        Index::inverted("list").on("list"),
        tree("span"),
        tree("low a"),
        Index::btree("whole").on("id").filter("a > 0"),
    ];
    cases(3, |rng, _| {
        let names = ["a", "b", "c", "d", "e", "low", "span", "never"];
        let mut columns = Vec::from(names.map(|name| (name, Type::Integer)));
        columns.push(("list", array_of(Type::Integer)));
        let mut connection = filled(&columns, &[]);
        let mut shuffled = best_first.clone();
        rng.shuffle(&mut shuffled);
        let mut transaction = connection.begin_exclusive().unwrap();
        for index in shuffled.iter().chain([&tree("id a")]) {
            transaction.create_index("t", index).unwrap();
        }
        assert_eq!(transaction.explain(&filter(sql).without_index()).unwrap().index(), None);
        for index in &best_first {
            let plan = transaction.explain(&filter(sql)).unwrap();
            assert_eq!(plan.index(), Some(&*index.name));
            assert!(plan.to_string().contains(&format!(
                "{} index {:?}",
                index.kind.name(),
                index.name
            )));
            transaction.drop_index(&index.name).unwrap();
        }
        assert!(transaction.explain(&filter(sql)).unwrap().to_string().starts_with("scan"));
    });
}

#[test]
fn an_inverted_index_reads_the_shortest_list_or_what_every_part_needs() {
    let values = Vec::from_iter(
        (0..32).map(|bits| Value::from(Vec::from_iter((0..5).filter(|it| bits >> it & 1 == 1)))),
    );
    let mut connection = indexed(&array_of(Type::Integer), &values, Index::inverted("i").on("k"));
    let transaction = connection.begin().unwrap();
    let with = |passes: fn(usize) -> bool| Vec::from_iter((0..32).filter(|&it| passes(it)));
    let rows = with(|it| it & 1 > 0 && it & 6 > 0);
    let first = with(|it| it & 1 > 0);
    for sql in [
        "k && '{0}' AND k && '{1,2}'",
        "k && '{1,2}' AND k && '{0}'",
        "k && '{1,2}' AND k @> '{0}'",
    ] {
        assert!(check(&transaction, sql, &rows, Some(&first)), "{sql}");
    }
    let rows = with(|it| it & 7 == 7);
    assert!(check(&transaction, "k @> '{0,1}' AND 2.0 = ANY(k)", &rows, Some(&rows)));
    assert!(!check(&transaction, "k @> '{0,1,2}' OR id < 0", &rows, None));
    assert!(!check(&transaction, "k <@ '{0}'", &[0, 1], None));
    assert!(!check(&transaction, "ARRAY[id] @> '{3}' AND '{3}' <@ ARRAY[id]", &[3], None));
    check(&transaction, "0.5 = ANY(k) OR k = ARRAY[1.5]", &[], None);
}

#[test]
fn long_lists_on_several_keys_are_not_multiplied_without_bound() {
    let rows = [vec![1.into(), 1.into()], vec![1.into(), (-1).into()]];
    let mut connection = filled(&[("a", Type::Integer), ("b", Type::Integer)], &rows);
    connection.create_index("t", &Index::hash("i").on("a").on("b")).unwrap();
    // A key of two integers has 18 bytes, and the keys of a plan may have 4 MiB.
    for (a, b, is_indexed) in [(400, 500, true), (500, 500, false), (50_000, 50_000, false)] {
        let query = filter("a = ANY($1) AND b = ANY($2)")
            .bind(Vec::from_iter(0..a))
            .bind(Vec::from_iter(0..b));
        let plan = connection.begin().unwrap().explain(&query).unwrap();
        assert_eq!(plan.index().is_some(), is_indexed, "{a} by {b}");
        assert!(is_indexed || count(&mut connection, &query).unwrap() == 1);
    }
}
