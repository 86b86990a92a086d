//! Keys sort as their values do, and each way to look them up gives a slice of that order.

use std::cmp::Ordering;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use fastrand::Rng;
use latchwork::{Index, Query, Rows, Type, Value};
use latchwork_harness::SimDisk;

use crate::generate::{self, types};
use crate::reference::order::order;
use crate::support::{MISMATCH, MISUSE, NOT_FOUND, cases, fill, filled, filter, ids, kind};
use crate::support::{open, pick, quiet_options};

/// By as many values as both have, with nulls first.
fn key_order(left: &[Value], right: &[Value]) -> Ordering {
    let each = |(l, r): (&Value, &Value)| r.is_null().cmp(&l.is_null()).then(order(l, r));
    left.iter().zip(right).map(each).fold(Ordering::Equal, Ordering::then)
}

/// SQL's comparison of rows, which is unknown if it meets a null before a difference.
fn row_order(left: &[Value], right: &[Value]) -> Option<Ordering> {
    let each = |(l, r): (&Value, &Value)| (!l.is_null() && !r.is_null()).then(|| order(l, r));
    let equal = Some(Ordering::Equal);
    left.iter().zip(right).map(each).find(|order| *order != equal).unwrap_or(equal)
}

/// Reads from either end at random.
fn from_both_ends(rng: &mut Rng, mut rows: Rows<'_>) -> Vec<usize> {
    let mut front = Vec::new();
    let mut back = Vec::new();
    let bias = rng.u8(..=4);
    loop {
        let is_forward = rng.u8(..4) < bias;
        let Some(row) = (if is_forward { rows.next() } else { rows.next_back() }) else { break };
        if is_forward { &mut front } else { &mut back }.push(row);
    }
    assert!(rows.next().is_none() && rows.next_back().is_none());
    ids(front.into_iter().chain(back.into_iter().rev()))
}

#[test]
fn ranges_and_prefixes_are_slices_of_the_order_of_values() {
    let seen = cases(1, |rng, seen| {
        for first in types() {
            let second = pick(rng, &[Type::Text, Type::Bytes]);
            let key =
                |rng: &mut Rng| vec![generate::value(rng, &first), generate::value(rng, &second)];
            let keys = Vec::from_iter((0..120).map(|_| key(rng)));
            let mut options = quiet_options();
            options.tables.items_per_node = 8;
            let mut connection = open(&SimDisk::default(), &options).connect();
            fill(&mut connection, &[("a", first.clone()), ("b", second.clone())], &keys);
            connection.create_index("t", &Index::btree("tree").on("a").on("b")).unwrap();
            connection.create_index("t", &Index::hash("hash").on("a").on("b")).unwrap();
            let transaction = connection.begin().unwrap();
            let mut sorted = Vec::from_iter(0..keys.len());
            sorted.sort_by(|&l, &r| key_order(&keys[l], &keys[r]));
            let mut expect = |rng: &mut Rng,
                              rows: Rows<'_>,
                              what: &str,
                              is_in: &dyn Fn(&[Value]) -> bool| {
                let found = from_both_ends(rng, rows);
                let expected = sorted.iter().filter(|&&id| is_in(&keys[id]));
                let shown = |ids: &[usize]| Vec::from_iter(ids.iter().map(|&id| &keys[id]));
                let mut expected = Vec::from_iter(expected.copied());
                let is_sorted = found.is_sorted_by(|&l, &r| key_order(&keys[l], &keys[r]).is_le());
                let mut members = found.clone();
                members.sort_unstable();
                expected.sort_unstable();
                assert!(is_sorted && members == expected, "{what} of {first}: {:?}", shown(&found));
                seen.note(format!("{what} {}", !found.is_empty()));
            };
            expect(rng, transaction.prefix("tree", ()).unwrap(), "all", &|_| true);
            for _ in 0..6 {
                let whole = pick(rng, &keys);
                let start = &whole[..rng.usize(1..=2)];
                expect(rng, transaction.prefix("tree", start).unwrap(), "prefix", &|it| {
                    key_order(it, start).is_eq()
                });
                let is_held =
                    |it: &[Value]| key_order(it, &whole).is_eq() && !it.contains(&Value::Null);
                expect(rng, transaction.prefix("hash", &whole).unwrap(), "hash", &is_held);
                let row = transaction.get("tree", &whole).unwrap().unwrap();
                assert!(key_order(&row.into_values()[1..], &whole).is_eq());

                let mut bound = || {
                    let key = pick(rng, &keys)[..rng.usize(1..=2)].to_vec();
                    pick(rng, &[Included(key.clone()), Excluded(key), Unbounded])
                };
                let from = bound();
                let to = bound();
                let admits = |bound: &Bound<Vec<Value>>, key: &[Value], side| match bound {
                    Included(bound) => {
                        row_order(key, bound).is_some_and(|order| order == side || order.is_eq())
                    }
                    Excluded(bound) => row_order(key, bound) == Some(side),
                    Unbounded => true,
                };
                let rows = transaction.range("tree", (from.clone(), to.clone())).unwrap();
                expect(rng, rows, "range", &|it| {
                    admits(&from, it, Ordering::Greater) && admits(&to, it, Ordering::Less)
                });

                let open_ended = [whole[0].clone(), generate::present(rng, &second)];
                let starts = |it: &[Value]| match (&it[1], &open_ended[1]) {
                    (Value::Text(text), Value::Text(start)) => text.starts_with(start),
                    (Value::Bytes(bytes), Value::Bytes(start)) => bytes.starts_with(start),
                    _ => false,
                };
                let rows = transaction.starts_with("tree", &open_ended).unwrap();
                expect(rng, rows, "start", &|it| key_order(it, &whole[..1]).is_eq() && starts(it));
            }
        }
    });
    seen.expect(&[
        "prefix true",
        "hash true",
        "hash false",
        "range true",
        "range false",
        "start true",
    ]);
}

#[test]
fn every_plan_gives_each_row_once_from_either_end() {
    cases(1, |rng, _| {
        // More rows with one key than are fetched at a time.
        let rows = Vec::from_iter((0..900).map(|id| vec![(id % 3).into(), [id % 3].into()]));
        let columns = [("k", Type::Integer), ("list", generate::array_of(Type::Integer))];
        let mut connection = filled(&columns, &rows);
        for index in [
            Index::hash("hash").on("k"),
            Index::inverted("list").on("list"),
            Index::btree("tree").on("-k"),
        ] {
            connection.create_index("t", &index).unwrap();
        }
        let transaction = connection.begin().unwrap();
        for (sql, keys) in [
            ("k = 1", &[1][..]),
            ("k IN (0, 2)", &[0, 2]),
            ("list @> '{1}'", &[1]),
            ("-k IN (0, -2)", &[0, 2]),
            ("k > 0", &[1, 2]),
        ] {
            let expected = Vec::from_iter((0..900).filter(|id| keys.contains(&(id % 3))));
            for _ in 0..2 {
                let mut found = from_both_ends(rng, transaction.query(&filter(sql)).unwrap());
                found.sort_unstable();
                assert_eq!(found, expected, "{sql}");
            }
            assert_eq!(transaction.count(&filter(sql)).unwrap(), expected.len() as u64);
        }
    });
}

#[test]
fn a_lookup_that_an_index_cannot_serve_is_refused() {
    let mut connection = filled(&[("k", Type::Text)], &[vec!["a".into()], vec!["b".into()]]);
    let indexes = [
        Index::btree("tree").on("id").on("k"),
        Index::hash("hash").on("k"),
        Index::inverted("list").on("ARRAY[k]"),
    ];
    indexes.iter().for_each(|index| connection.create_index("t", index).unwrap());
    let mut it = connection.begin().unwrap();
    let outcomes = [
        (kind(&it.get("tree", 0)), MISUSE),
        (kind(&it.get("tree", (0, "a", 0))), MISUSE),
        (kind(&it.prefix("tree", (0, "a", 0))), MISUSE),
        (kind(&it.starts_with("tree", 0)), MISUSE),
        (kind(&it.prefix("hash", ())), MISUSE),
        (kind(&it.starts_with("hash", "a")), MISUSE),
        (kind(&it.range("hash", "a".."b")), MISUSE),
        (kind(&it.prefix("list", "a")), MISUSE),
        (kind(&it.upsert("hash", (0, "a"))), MISUSE),
        (kind(&it.get("hash", 0)), MISMATCH),
        (kind(&it.get("t", 0)), NOT_FOUND),
        (kind(&it.count(&Query::new("tree"))), NOT_FOUND),
    ];
    for (place, (found, expected)) in outcomes.iter().enumerate() {
        assert_eq!(found, expected, "call {place}");
    }
    assert!(
        it.get("tree", 0)
            .unwrap_err()
            .to_string()
            .contains("\"tree\" has 2 values in its key, not 1")
    );
    // A stream ends at its first error.
    let outcomes = Vec::from_iter(it.query(&filter("1 / id = 1")).unwrap().map(|row| kind(&row)));
    assert_eq!(outcomes, ["Arithmetic"]);
}

#[test]
fn a_lookup_removes_dead_entries_once_it_passes_thirty_two_in_a_row() {
    for index in [Index::btree("i"), Index::hash("i")] {
        for (dead, left) in [(31, 31), (32, 0), (40, 0)] {
            let mut connection = filled(&[("k", Type::Integer)], &vec![vec![1.into()]; dead]);
            connection.create_index("t", &index.clone().on("k")).unwrap();
            connection.retrying(|it| it.delete_where(&Query::new("t"))).unwrap();
            assert_eq!(connection.begin().unwrap().count(&filter("k = 1")).unwrap(), 0);
            assert_eq!(
                connection.stats().unwrap()[0].indexes[0].entries,
                left,
                "{dead}, {index:?}"
            );
        }
    }
}
