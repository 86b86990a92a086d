//! Rows to and from structs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    New,
    Done,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Task {
    Mail { to: String },
    Sleep(u8),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Job {
    id: Option<u64>,
    state: State,
    task: Task,
    weight: f32,
    tags: Vec<String>,
    digest: [u8; 2],
    note: Option<String>,
}

fn jobs(database: &Database) -> (Connection, Table) {
    let columns =
        ["note text", "state text", "task json", "weight float", "tags text[]", "digest bytes"];
    let table = columns.iter().fold(Table::new("test").generated("id"), |table, column| {
        let (name, of) = column.split_once(' ').unwrap();
        table.column(name, of.parse().unwrap())
    });
    let table = table.column("tries", Type::Integer).with_default(3);
    let mut connection = database.connect();
    connection.create_table(&table).unwrap();
    (connection, table)
}

fn job() -> Job {
    Job {
        id: None,
        state: State::New,
        task: Task::Mail { to: "ops".into() },
        weight: 0.1,
        tags: vec!["a".into()],
        digest: [0, 255],
        note: None,
    }
}

#[test]
fn a_struct_comes_back_as_it_was_stored() {
    let (_directory, database) = open(&small());
    let (mut connection, table) = jobs(&database);
    let mut transaction = connection.begin().unwrap();
    let other =
        Job { id: Some(9), state: State::Done, task: Task::Sleep(1), tags: vec![], ..job() };
    assert_eq!(transaction.insert_struct("test", &job()).unwrap().get::<i64>("tries").unwrap(), 3);
    transaction.insert("test", table.row_from_struct(&other).unwrap()).unwrap();

    let found = transaction.query(&all().order_by("id")).unwrap();
    let found = Vec::from_iter(found.map(|row| row.unwrap().to_struct::<Job>().unwrap()));
    assert_eq!(found, [Job { id: Some(1), ..job() }, other]);
    let plain = "state = 'new' AND task->'Mail'->>'to' = 'ops' AND digest = '\\x00ff'::bytea";
    assert_eq!(transaction.count(&all().filter(plain)).unwrap(), 1);
}

#[test]
fn a_field_that_does_not_fit_is_named() {
    let (_directory, database) = open(&small());
    let (mut connection, _) = jobs(&database);
    let mut transaction = connection.begin().unwrap();
    let huge = Job { id: Some(u64::MAX), ..job() };
    assert_fails(transaction.insert_struct("test", &huge), "out of range");
    assert_fails(transaction.insert_struct("test", &BTreeMap::from([("note", 5)])), "\"note\"");
    assert_fails(transaction.insert_struct("test", &BTreeMap::from([("tris", 5)])), "\"tries\"");
    assert_fails(transaction.insert_struct("test", &5), "struct");

    transaction.insert_struct("test", &job()).unwrap();
    let mut read_after = |assignment| {
        let mut savepoint = transaction.savepoint().unwrap();
        savepoint.update_where(&all(), [assignment]).unwrap();
        savepoint.query(&all()).unwrap().next().unwrap().unwrap().to_struct::<Job>()
    };
    assert_fails(read_after("id = -1"), "column \"id\"");
    assert_fails(read_after("state = 'lost'"), "column \"state\"");
    assert_fails(read_after("tags = NULL"), "column \"tags\"");
}
