//! Writing rows, and finding them again.

mod parameters;
mod ranges;

use latchwork::serde_json::json;
use latchwork::{Error, Index, IndexKind, IntoValues, Query, Table, Type, Value};

use super::*;

#[test]
fn every_type_survives_reopening() {
    let (directory, database) = open(&small());
    let types = ["bool", "integer", "float", "text", "bytes", "json", "text[]"];
    let table =
        types.iter().fold(Table::new("test"), |table, of| table.column(*of, of.parse().unwrap()));
    let rows = [
        (true, i64::MIN, -0.5, "", b"\0\xff", json!({"a": [1, null]}), vec!["x", ""]).into_values(),
        (false, 1, f64::INFINITY, "é\0".repeat(90), [0u8; 0], json!(null), Vec::<String>::new())
            .into_values(),
        vec![Value::Null; 7],
    ];
    let mut connection = database.connect();
    connection.create_table(&table).unwrap();
    connection
        .retrying(|it| rows.iter().try_for_each(|row| it.insert("test", row.clone())))
        .unwrap();
    drop((connection, database));

    let mut connection = Database::open(&directory, &small()).unwrap().connect();
    let transaction = connection.begin().unwrap();
    assert_eq!(transaction.tables(), [table]);
    let found = transaction.query(&all()).unwrap().map(|row| row.unwrap().into_values());
    assert_eq!(Vec::from_iter(found), rows);
}

#[test]
fn a_refused_row_leaves_the_transaction_usable() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, 20)]);
    connection.create_index("test", &Index::hash("by_value").on("1000 / value").unique()).unwrap();
    let mut transaction = connection.begin().unwrap();
    assert_fails(transaction.insert("tset", (3, 30)), r#"nearest name is "test""#);
    assert_fails(transaction.insert("test", (3, "x")), r#"column "value" of "test""#);
    assert_fails(transaction.insert("test", (Value::Null, 30)), "may not be null");
    assert_fails(transaction.insert("test", (3, 30, 300)), "has 2 columns, not 3");
    assert_fails(transaction.insert("test", (3, 0)), "zero");
    assert_fails(transaction.insert("test", (1, 30)), r#""by_id" already has the key (1)"#);
    assert_fails(transaction.insert("test", (3, 20)), r#""by_value" already has the key (50)"#);
    assert_fails(transaction.update("by_id", 1, [("id", 2)]), "already has the key (2)");
    assert_fails(transaction.update("by_id", 1, [("valeu", 2)]), r#"nearest name is "value""#);
    assert_fails(transaction.get("by_id", (1, 2)), "1 values in its key, not 2");
    assert_fails(transaction.range("by_value", 1..2), "only whole keys");
    transaction.insert("test", (3, 30)).unwrap();
    transaction.commit().unwrap();
    assert_eq!(contents(&mut connection), [(1, 10), (2, 20), (3, 30)]);
    assert_eq!(checked_stats(&mut connection).rows, 3);
}

#[test]
fn a_statement_that_fails_halfway_rolls_everything_back() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, i64::MAX)]);
    let mut transaction = connection.begin().unwrap();
    transaction.insert("test", (3, 30)).unwrap();
    assert!(matches!(
        transaction.update_where(&all(), ["value = value + 1"]),
        Err(Error::Arithmetic(_))
    ));
    assert_fails(transaction.count(&all()), "rolled back after an error");
    assert!(matches!(transaction.commit(), Err(Error::RolledBack { .. })));
    assert_eq!(contents(&mut connection), [(1, 10), (2, i64::MAX)]);
}

#[test]
fn dropping_or_forgetting_a_transaction_rolls_it_back() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10)]);
    connection.begin().unwrap().delete("by_id", 1).unwrap();
    let mut forgotten = connection.begin().unwrap();
    forgotten.insert("test", (2, 20)).unwrap();
    std::mem::forget(forgotten);
    assert_eq!(contents(&mut connection), [(1, 10)]);
}

#[test]
fn upsert_inserts_and_then_updates() {
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let (_directory, database) = open(&small());
        let mut connection = pairs(&database, []);
        connection.create_index("test", &Index::new("key", kind).on("id").unique()).unwrap();
        let mut transaction = connection.begin().unwrap();
        let outcomes =
            [(1, 10), (1, 11), (2, 20)].map(|row| transaction.upsert("key", row).unwrap());
        assert_eq!(outcomes, [true, false, true]);
        transaction.commit().unwrap();
        assert_eq!(contents(&mut connection), [(1, 11), (2, 20)]);
    }
}

#[test]
fn nulls_do_not_collide_in_a_unique_index() {
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let (_directory, database) = open(&small());
        let mut connection = pairs(&database, []);
        connection.retrying(|it| it.insert("test", 1).and(it.insert("test", 2))).unwrap();
        connection.create_index("test", &Index::new("key", kind).on("value").unique()).unwrap();
        connection.retrying(|it| it.insert("test", 3)).unwrap();
        assert_eq!(checked_stats(&mut connection).rows, 3);
    }
}

#[test]
fn iteration_goes_both_ways_and_meets_in_the_middle() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (0..1000).map(|n| (n * 7 % 1000, 0)));
    let transaction = connection.begin().unwrap();
    assert!(column(transaction.range("by_id", 100..900).unwrap(), "id").into_iter().eq(100..900));
    assert!(
        column(transaction.range("by_id", ..=500).unwrap().rev(), "id")
            .into_iter()
            .eq((0..=500).rev())
    );
    let after = (std::ops::Bound::Excluded(997), std::ops::Bound::Unbounded);
    assert_eq!(column(transaction.range::<i32>("by_id", after).unwrap(), "id"), [998, 999]);

    let mut rows = transaction.prefix("by_id", ()).unwrap();
    for low in 0..500 {
        assert_eq!(
            column([rows.next().unwrap(), rows.next_back().unwrap()].into_iter(), "id"),
            [low, 999 - low]
        );
        assert_eq!(values_of(transaction.get("by_id", low))[0], low.into());
    }
    assert!(rows.next().is_none());
}

#[test]
fn an_update_never_meets_its_own_rows() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (0..500).map(|n| (n, n)));
    let mut transaction = connection.begin().unwrap();
    for _ in 0..2 {
        assert_eq!(
            transaction.update_where(&all().filter("id >= 0"), ["id = id + 1000"]).unwrap().rows,
            500
        );
    }
    transaction.commit().unwrap();
    assert!(contents(&mut connection).into_iter().eq((0..500).map(|n| (n + 2000, n))));
}

#[test]
fn queries_use_the_index_that_applies() {
    let (_directory, database) = open(&small());
    let mut connection = database.connect();
    let table = Table::new("test").column("id", Type::Integer).column("name", Type::Text);
    let table = table.column("tags", "integer[]".parse().unwrap()).column("doc", Type::Json);
    connection.create_table(&table).unwrap();
    let indexes = [
        Index::btree("small_ids").on("id").filter("id < 50"),
        Index::hash("names").on("lower(name)"),
        Index::inverted("tags").on("tags"),
        Index::inverted("docs").on("doc"),
    ];
    indexes.iter().for_each(|index| connection.create_index("test", index).unwrap());
    let mut transaction = connection.begin().unwrap();
    for id in 0..300 {
        let row =
            (id, format!("Name {}", id % 100), vec![id % 2, 10 + id % 3], json!({"size": id % 5}));
        transaction.insert("test", row).unwrap();
    }
    let cases = [
        (all().filter("id BETWEEN 10 AND 19"), Some("small_ids"), 10),
        (all().filter("id BETWEEN 45 AND 54"), None, 10),
        (all().filter("lower(name) = $1").bind("name 7"), Some("names"), 3),
        (all().filter("lower(name) = $1").bind("' OR true --"), Some("names"), 0),
        (all().filter("tags @> ARRAY[1, 12]"), Some("tags"), 50),
        (all().filter("tags && ARRAY[10, 12]"), Some("tags"), 200),
        (all().filter(r#"doc @> '{"size": 4}'"#), Some("docs"), 60),
    ];
    for (query, index, count) in cases {
        let ids = |query: &Query| {
            std::collections::BTreeSet::from_iter(column(transaction.query(query).unwrap(), "id"))
        };
        assert_eq!(transaction.explain(&query).unwrap().index(), index, "{query:?}");
        assert_eq!(transaction.count(&query).unwrap(), count, "{query:?}");
        assert_eq!(ids(&query), ids(&query.clone().without_index()));
    }
}

#[test]
fn a_large_query_gives_each_row_once_from_whichever_ends_it_is_taken() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (0..5000).map(|n| (n * 1777 % 5000, n % 2)));
    connection.create_index("test", &Index::hash("by_value").on("value")).unwrap();
    connection.retrying(|it| it.delete_where(&all().filter("id % 7 = 0 OR id / 500 = 3"))).unwrap();
    let transaction = connection.begin().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    for filter in ["id > 5", "id BETWEEN 1 AND 900 OR id > 1200", "value = 1", "value IN (0, 1)"] {
        let query = all().filter(filter);
        let expected = sorted_pairs(transaction.query(&query.clone().without_index()));
        for longest_run in [1, 30, 700, 9000] {
            let mut rows = transaction.query(&query).unwrap();
            let mut found = Vec::new();
            for _ in 0..expected.len() {
                found.extend(column(rows.by_ref().rev().take(rng.usize(1..=longest_run)), "id"));
                found.extend(column(rows.by_ref().take(rng.usize(1..=longest_run)), "id"));
            }
            found.sort_unstable();
            assert!(found.iter().eq(expected.iter().map(|(id, _)| id)), "{filter}, {longest_run}");
        }
    }
}

#[test]
fn a_second_filter_is_refused_and_does_not_widen_a_delete() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 0), (2, 0)]);
    let query = all().filter("id = 1").filter("value = 0");
    let refusal = connection.retrying(|it| it.delete_where(&query)).unwrap_err();
    assert!(refusal.to_string().contains("one filter"), "{refusal}");
    assert_eq!(connection.begin().unwrap().count(&all()).unwrap(), 2);
}
