//! Generated ids, defaults, and renaming and dropping columns.

use std::collections::BTreeSet;

use latchwork::{ColumnDefault, Conflict, Error};

use super::*;

/// Makes `test (id, value, state)`, in which `id` is generated and `state` has a default.
fn jobs(database: &Database) -> Connection {
    let mut connection = database.connect();
    let table = Table::new("test").generated("id").column("value", Type::Integer);
    connection.create_table(&table.required("state", Type::Text).with_default("new")).unwrap();
    connection.create_index("test", &Index::btree("by_id").on("id").unique()).unwrap();
    connection
}

fn next_id(connection: &mut Connection) -> i64 {
    connection.retrying(|it| it.insert_named("test", [("value", 0)])).unwrap().get("id").unwrap()
}

fn names(connection: &mut Connection) -> Vec<String> {
    let table = connection.begin().unwrap().table("test").unwrap();
    table.columns.into_iter().map(|column| column.name).collect()
}

#[test]
fn every_way_of_inserting_fills_in_ids_and_defaults() {
    let (_directory, database) = open(&small());
    let mut connection = jobs(&database);
    let mut transaction = connection.begin().unwrap();
    transaction.insert("test", (Value::Null, 10)).unwrap();
    transaction.insert_all("test", [(None::<i64>, 20), (None, 30)]).unwrap();
    assert!(transaction.upsert("by_id", (None::<i64>, 40)).unwrap());
    let row = transaction.insert_named("test", [("value", 50)]).unwrap();
    assert_eq!(row.values(), [5.into(), 50.into(), "new".into()]);
    assert_eq!(transaction.count(&all().filter("value = 10 * id AND state = 'new'")).unwrap(), 5);

    // Null is a value of its own, and does not ask for the default.
    assert_fails(transaction.insert_named("test", [("state", Value::Null)]), "\"state\"");
    assert_fails(transaction.insert_named("test", [("valeu", 1)]), "\"value\"");
    assert_fails(transaction.insert_named("test", [("value", 1), ("value", 2)]), "\"value\"");
    transaction.commit().unwrap();
    assert_eq!(checked_stats(&mut connection).rows, 5);
}

#[test]
fn an_id_is_above_all_that_the_column_has_held() {
    let (directory, database) = open(&small());
    let mut connection = jobs(&database);
    connection.retrying(|it| it.insert("test", (1000, 0))).unwrap();
    assert_eq!(next_id(&mut connection), 1001);
    connection.retrying(|it| it.update("by_id", 1001, [("id", 5000)])).unwrap();
    connection.retrying(|it| it.delete_where(&all())).unwrap();
    connection.compact().unwrap();
    assert_eq!(next_id(&mut connection), 5001);
    connection.drop_column("test", "state").unwrap();
    assert_eq!(next_id(&mut connection), 5002);

    let copy = tempfile::tempdir().unwrap();
    database.sync().and(latchwork::backup(&directory, copy.path().join("copy"))).unwrap();
    drop(connection);
    database.close().unwrap();
    let database = Database::open(&directory, &small()).unwrap();
    assert_eq!(next_id(&mut database.connect()), 5003, "closing leaves no gap");
    database.connect().retrying(|it| it.delete_where(&all())).unwrap();
    database.close().unwrap();
    latchwork::salvage(&directory, copy.path().join("salvaged")).unwrap();
    let salvaged = Database::open(copy.path().join("salvaged"), &small()).unwrap();
    assert_eq!(next_id(&mut salvaged.connect()), 5004);
    let standby = latchwork::Standby::open(copy.path().join("copy"), &small()).unwrap();
    assert!(next_id(&mut standby.promote().unwrap().connect()) > 5002);
}

#[test]
fn ids_run_out_with_an_error() {
    let (_directory, database) = open(&small());
    let mut connection = jobs(&database);
    connection.retrying(|it| it.insert("test", (i64::MAX, 0))).unwrap();
    assert_fails(connection.retrying(|it| it.insert("test", ())), "no ids left");
}

#[test]
fn writers_get_different_ids_without_conflicts() {
    let (_directory, database) = open(&quick());
    let mut connection = jobs(&database);
    std::thread::scope(|threads| {
        for _ in 0..8 {
            threads.spawn(|| {
                let mut connection = database.connect();
                for _ in 0..200 {
                    let mut transaction = connection.begin().unwrap();
                    transaction.insert_named("test", [("value", 0)]).unwrap();
                    transaction.commit().unwrap();
                }
            });
        }
    });
    let ids = BTreeSet::from_iter(contents(&mut connection).into_iter().map(|(id, _)| id));
    assert_eq!(ids, BTreeSet::from_iter(1..=1600));
}

#[test]
fn a_default_is_checked_stored_and_changed_without_touching_rows() {
    let (directory, database) = open(&small());
    let mut connection = jobs(&database);
    let other = || Table::new("other").column("n", Type::Integer);
    assert_fails(connection.create_table(&other().with_default("x")), "default of column \"n\"");
    assert_fails(connection.create_table(&other().generated("a").generated("b")), "one column");
    assert_fails(connection.set_default("test", "id", 1), "is generated");
    assert_fails(connection.set_default("test", "state", "x".repeat(70_000)), "64 KiB");

    connection.retrying(|it| it.insert("test", ())).unwrap();
    connection.add_column("test", "weight", Type::Float).unwrap();
    connection.set_default("test", "weight", 2).unwrap();
    drop(connection);
    database.close().unwrap();

    let mut connection = Database::open(&directory, &small()).unwrap().connect();
    let mut transaction = connection.begin().unwrap();
    let default = transaction.table("test").unwrap().columns.remove(3).default;
    assert_eq!(default, ColumnDefault::Value(2.0.into()));
    transaction.insert("test", ()).unwrap();
    let weight =
        |id| transaction.get("by_id", id).unwrap().unwrap().get::<Option<f64>>("weight").unwrap();
    assert_eq!([1, 2].map(weight), [None, Some(2.0)]);
}

#[test]
fn a_renamed_column_keeps_its_indexes() {
    let (directory, database) = open(&small());
    let mut connection = pairs(&database, (0..100).map(|id| (id, id % 10)));
    let odd = Index::btree("odd").on("VALUE + 1").filter("value % 2 = 1 AND 'value' <> ''");
    connection.create_index("test", &odd.include("value")).unwrap();
    assert_fails(connection.rename_column("test", "value", "id"), "\"id\"");
    assert_fails(connection.rename_column("test", "valeu", "x"), "\"value\"");
    connection.rename_column("test", "value", "unit \"price\"").unwrap();
    drop(connection);
    database.close().unwrap();

    let mut connection = Database::open(&directory, &small()).unwrap().connect();
    assert_eq!(names(&mut connection), ["id", "unit \"price\""]);
    let transaction = connection.begin().unwrap();
    assert_eq!(transaction.prefix("odd", 4).unwrap().count(), 10);
    let predicate = transaction.indexes("test").unwrap().remove(1).predicate.unwrap();
    assert_eq!(predicate, r#""unit ""price""" % 2 = 1 AND 'value' <> ''"#);
    drop(transaction);
    checked_stats(&mut connection);
}

#[test]
fn a_dropped_column_is_gone_for_all_but_older_snapshots() {
    let (_directory, database) = open(&small());
    let mut connection = jobs(&database);
    connection.create_index("test", &Index::hash("by_state").on("upper(state)")).unwrap();
    connection.retrying(|it| it.insert("test", (1, 10, "old"))).unwrap();
    assert_fails(connection.drop_column("test", "state"), "index \"by_state\"");

    let mut other = database.connect();
    let mut old = other.begin().unwrap();
    connection.drop_column("test", "value").unwrap();
    assert_eq!(values_of(old.get("by_id", 1)), [1.into(), 10.into(), "old".into()]);
    assert!(matches!(old.insert("test", ()), Err(Error::Conflict(Conflict::TableChanged))));
    drop(old);

    connection.add_column("test", "value", Type::Text).unwrap();
    assert_eq!(names(&mut connection), ["id", "state", "value"]);
    let row = values_of(connection.begin().unwrap().get("by_state", "OLD"));
    assert_eq!(row, [1.into(), "old".into(), Value::Null]);
    checked_stats(&mut connection);
}

#[test]
fn unsigned_integers_are_bound_with_a_range_check() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, []);
    let mut transaction = connection.begin().unwrap();
    let most = i64::MAX as u64;
    transaction.insert("test", (7usize, most)).unwrap();
    assert_eq!(transaction.get("by_id", 7u64).unwrap().unwrap().get::<u64>("value").unwrap(), most);

    let saying = "9223372036854775808 is out of range";
    assert_fails(transaction.insert("test", (8, most + 1)), saying);
    assert_fails(transaction.update("by_id", 7, [("value", most + 1)]), saying);
    assert_fails(transaction.get("by_id", most + 1), saying);
    assert_fails(transaction.range("by_id", most + 1..), saying);
    assert_fails(transaction.count(&all().filter("id < $1").bind(most + 1)), saying);
    assert_fails(transaction.count(&all().filter("id = ANY($1)").bind(vec![1, most + 1])), saying);
    transaction.commit().unwrap();
}
