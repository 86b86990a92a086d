//! Savepoints, and unique keys that need hold only at the end of a statement.

use std::collections::BTreeMap;

use latchwork::{Conflict, Error, IndexKind, Transaction};

use super::*;

type Model = BTreeMap<i64, (i64, Vec<u8>)>;

fn assert_holds(transaction: &Transaction<'_>, model: &Model) {
    let entry = |row: latchwork::Result<latchwork::Row>| {
        let row = row.unwrap();
        (row.get("id").unwrap(), (row.get("value").unwrap(), row.get("body").unwrap()))
    };
    let expected = Vec::from_iter(model.clone());
    assert!(Vec::from_iter(transaction.prefix("by_id", ()).unwrap().map(entry)) == expected);
    assert_eq!(transaction.count(&all()).unwrap(), model.len() as u64);
    for value in 0..3 {
        let rows = model.values().filter(|row| row.0 == value).count();
        assert_eq!(transaction.prefix("by_value", value).unwrap().count(), rows);
    }
}

/// Makes random changes, some of them within savepoints that are kept or rolled back.
fn change(
    transaction: &mut Transaction<'_>,
    model: &mut Model,
    rng: &mut fastrand::Rng,
    depth: u8,
) {
    for _ in 0..rng.u8(..12) {
        let id = rng.i64(0..20);
        match rng.u8(..6) {
            0 => assert_eq!(
                transaction.delete("by_id", id).unwrap(),
                model.remove(&id).iter().len() as u64
            ),
            1 | 2 if depth > 0 => {
                let mut savepoint = transaction.savepoint().unwrap();
                let mut inner = model.clone();
                change(&mut savepoint, &mut inner, rng, depth - 1);
                if rng.bool() {
                    savepoint.commit().unwrap();
                    *model = inner;
                }
            }
            _ => {
                let mut body = vec![0; [4, 4, 150, 3000][rng.usize(..4)]];
                rng.fill(&mut body);
                let value = model.get(&id).filter(|_| rng.bool()).map_or(rng.i64(0..3), |it| it.0);
                transaction.upsert("by_id", (id, value, body.clone())).unwrap();
                model.insert(id, (value, body));
            }
        }
        assert_holds(transaction, model);
    }
}

#[test]
fn nested_savepoints_agree_with_a_model() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, []);
    connection.add_column("test", "body", Type::Bytes).unwrap();
    connection.create_index("test", &Index::hash("by_value").on("value")).unwrap();
    let mut model = Model::new();
    for seed in 0..60 {
        let mut transaction = connection.begin().unwrap();
        change(&mut transaction, &mut model, &mut fastrand::Rng::with_seed(seed), 3);
        transaction.commit().unwrap();
        if seed % 4 == 0 {
            connection.vacuum().unwrap();
        }
        checked_stats(&mut connection);
    }
    assert_holds(&connection.begin().unwrap(), &model);
}

#[test]
fn a_refused_value_loses_only_the_savepoint_and_a_conflict_loses_all() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, 0)]);
    let mut transaction = connection.begin().unwrap();
    transaction.insert("test", (3, 30)).unwrap();
    let mut savepoint = transaction.savepoint().unwrap();
    assert_fails(savepoint.update_where(&all(), ["value = 100 / value"]), "division by zero");
    assert_fails(savepoint.get("by_id", 1), "division by zero");
    assert_fails(savepoint.commit(), "division by zero");
    transaction.commit().unwrap();
    assert_eq!(contents(&mut connection), [(1, 10), (2, 0), (3, 30)]);

    let mut transaction = connection.begin().unwrap();
    transaction.insert("test", (4, 40)).unwrap();
    database.connect().retrying(|it| it.delete("by_id", 1)).unwrap();
    assert!(matches!(transaction.savepoint().unwrap().delete("by_id", 1), Err(Error::Conflict(_))));
    assert!(transaction.commit().is_err());
    assert_eq!(contents(&mut connection), [(2, 0), (3, 30)]);
}

#[test]
fn what_was_read_in_a_savepoint_stays_read() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10)]);
    let mut transaction = connection.begin().unwrap();
    transaction.savepoint().unwrap().get("by_id", 1).unwrap();
    transaction.insert("test", (2, 10)).unwrap();
    database.connect().retrying(|it| it.delete("by_id", 1)).unwrap();
    assert!(matches!(transaction.commit(), Err(Error::Conflict(Conflict::ReadChanged))));
}

#[test]
fn a_rollback_undoes_changes_of_definition() {
    let (directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, 20)]);
    let files = || std::fs::read_dir(&directory).unwrap().map(|it| it.unwrap().file_name());
    let data_files = || files().filter(|it| it.to_str().unwrap().starts_with("data-")).count();
    database.checkpoint().unwrap();
    let before = data_files();

    let mut transaction = connection.begin_exclusive().unwrap();
    let mut savepoint = transaction.savepoint().unwrap();
    savepoint.delete("by_id", 1).unwrap();
    savepoint.create_index("test", &Index::hash("by_value").on("value")).unwrap();
    savepoint.drop_index("by_value").unwrap();
    savepoint.drop_column("test", "value").unwrap();
    savepoint.drop_table("test").unwrap();
    savepoint.create_table(&Table::new("test").column("name", Type::Text)).unwrap();
    savepoint.insert("test", "gone").unwrap();
    savepoint.rollback();
    transaction.insert("test", (3, 30)).unwrap();
    transaction.commit().unwrap();

    assert_eq!(contents(&mut connection), [(1, 10), (2, 20), (3, 30)]);
    assert_eq!(checked_stats(&mut connection).indexes.len(), 1);
    drop(connection);
    database.close().unwrap();
    assert_eq!(data_files(), before);
}

#[test]
fn unique_keys_need_hold_only_at_the_end_of_a_statement() {
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let (_directory, database) = open(&small());
        let mut connection = pairs(&database, (0..500).map(|id| (id, id)));
        connection
            .create_index("test", &Index::new("by_value", kind).on("value").unique())
            .unwrap();
        let mut update = |query: Query, assignment| {
            connection.retrying(|it| it.update_where(&query, [assignment])).map(|it| it.rows)
        };
        assert_eq!(update(all(), "value = value + 1").unwrap(), 500);
        assert_eq!(update(all(), "value = 501 - value").unwrap(), 500);
        assert_fails(update(all(), "value = value / 2"), "by_value");
        assert_fails(update(all().filter("id > 0"), "value = value + 1"), "by_value");
        // The last row keeps its key, which the first has been given meanwhile.
        assert_fails(
            update(all(), "value = CASE WHEN id = 499 THEN 1 ELSE value - 1 END"),
            "by_value",
        );
        assert_eq!(contents(&mut connection), Vec::from_iter((0..500).map(|id| (id, 500 - id))));
        checked_stats(&mut connection);
    }
}
