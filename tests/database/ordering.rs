//! A query's order, limit and selection, which must not depend on the indexes that it can use.

use std::cmp::Reverse;

use super::*;

type Pair = (i64, Option<i64>);

fn rows() -> Vec<Pair> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rows = Vec::from_iter((0..3000).map(|id| (id, (id % 7 > 0).then(|| rng.i64(-50..50)))));
    rng.shuffle(&mut rows);
    rows
}

fn filled(database: &Database) -> Connection {
    let mut connection = pairs(database, []);
    connection.retrying(|it| it.insert_all("test", rows())).unwrap();
    connection
}

fn pair(row: latchwork::Result<latchwork::Row>) -> Pair {
    let row = row.unwrap();
    (row.get("id").unwrap(), row.get("value").unwrap())
}

#[test]
fn every_plan_gives_the_same_rows_in_the_same_order() {
    type Sort = fn(&mut [Pair]);
    type Test = fn(&Pair) -> bool;
    let orders: [(&str, Sort); 6] = [
        ("id DESC", |rows| rows.sort_by_key(|it| Reverse(it.0))),
        ("value, id", |rows| rows.sort_by_key(|it| (it.1, it.0))),
        ("value desc, id desc", |rows| rows.sort_by_key(|it| Reverse((it.1, it.0)))),
        ("value DESC, id", |rows| rows.sort_by_key(|it| (Reverse(it.1), it.0))),
        ("value NULLS LAST, id", |rows| rows.sort_by_key(|it| (it.1.is_none(), it.1, it.0))),
        ("abs(value), -id", |rows| rows.sort_by_key(|it| (it.1.map(i64::abs), -it.0))),
    ];
    let filters: [(&str, Test); 5] = [
        ("true", |_| true),
        ("value = 3", |it| it.1 == Some(3)),
        ("value IN (9, -9, 0)", |it| matches!(it.1, Some(9 | -9 | 0))),
        ("id < 40", |it| it.0 < 40),
        ("id % 1000 = 1", |it| it.0 % 1000 == 1),
    ];
    let mut options = small();
    options.tables.order_bytes = 32 << 10;
    let (_directory, database) = open(&options);
    let mut connection = filled(&database);
    connection.create_index("test", &Index::btree("by_value").on("value").on("id")).unwrap();
    let transaction = connection.begin().unwrap();
    for (terms, sort) in orders {
        for (filter, passes) in filters {
            let mut expected = Vec::from_iter(rows().into_iter().filter(passes));
            sort(&mut expected);
            for limit in [u64::MAX, 25, 1, 0] {
                expected.truncate(limit as usize);
                let query = all().filter(filter).order_by(terms).limit(limit);
                for query in
                    [query.clone().without_index(), query.clone().select(["id", "value"]), query]
                {
                    let found = || transaction.query(&query).unwrap().map(pair);
                    assert!(found().eq(expected.iter().copied()), "{query:?}");
                    assert!(found().rev().eq(expected.iter().rev().copied()), "{query:?}");
                    assert_eq!(transaction.count(&query).unwrap(), expected.len() as u64);
                }
            }
        }
    }
}

#[test]
fn the_plan_says_whether_it_sorts_and_whether_it_reads_the_table() {
    let (_directory, database) = open(&small());
    let mut connection = filled(&database);
    connection.create_index("test", &Index::btree("by_value").on("value").include("id")).unwrap();
    let transaction = connection.begin().unwrap();
    let plan = |query: Query| transaction.explain(&query).unwrap().to_string();
    let by = |rest| format!("search \"test\" by btree index {rest}");
    assert_eq!(plan(all().order_by("id DESC").limit(3)), by("\"by_id\""));
    assert_eq!(plan(all().order_by("id, value DESC")), by("\"by_id\""));
    assert_eq!(plan(all().order_by("value").select(["id"])), by("\"by_value\" alone"));
    assert_eq!(plan(all().filter("id < 5").order_by("value")), by("\"by_id\", and sort"));
    assert_eq!(plan(all().order_by("id + value")), "scan all of \"test\", and sort");

    assert_fails(transaction.query(&all().order_by("1")), "must read a column");
    assert_fails(transaction.query(&all().order_by("id DESCENDING")), "DESCENDING");
    assert_fails(transaction.query(&all().select(["valeu"])), "\"value\"");
}

#[test]
fn a_limit_applies_to_updates_and_deletes() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (1..=5).map(|id| (id, 0)));
    connection.retrying(|it| it.delete_where(&all().order_by("id").limit(2))).unwrap();
    let last = all().order_by("id DESC").limit(1);
    connection.retrying(|it| it.update_where(&last, ["value = 1"])).unwrap();
    assert_eq!(contents(&mut connection), [(3, 0), (4, 0), (5, 1)]);
}

#[test]
fn an_index_only_read_follows_its_snapshot() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (1..=3).map(|id| (id, 0)));
    connection.drop_index("by_id").unwrap();
    connection.create_index("test", &Index::btree("by_id").on("id").include("value")).unwrap();
    let query = all().filter("id > 0").select(["value", "id"]);
    let read = |it: &latchwork::Transaction<'_>| sorted_pairs(it.query(&query));
    let mut other = database.connect();
    let old = other.begin().unwrap();
    assert!(old.explain(&query).unwrap().is_index_only());
    let before = read(&old);

    let mut writer = connection.begin().unwrap();
    writer.delete("by_id", 1).unwrap();
    writer.update("by_id", 2, [("value", 7)]).unwrap();
    writer.insert("test", (4, 0)).unwrap();
    let after = [(2, 7), (3, 0), (4, 0)];
    assert_eq!((read(&old), read(&writer)), (before.clone(), after.into()));
    writer.commit().unwrap();
    assert_eq!((read(&old), read(&connection.begin().unwrap())), (before, after.into()));
}
