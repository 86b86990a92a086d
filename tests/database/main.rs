//! Tables and transactions on real files, through the public interface alone.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "not kernel code")]

mod batches;
mod claims;
mod columns;
mod cost;
mod damage;
mod definitions;
mod heap_only;
mod hermitage;
mod kept_copies;
mod large_values;
mod oldest_snapshot;
mod ordering;
mod outdated;
mod rows;
mod salvage;
mod savepoints;
mod serializable;
mod space;
mod standby;
mod stored;
#[cfg(feature = "serde")]
mod structs;
mod waiting;
mod writers;

use std::path::Path;

use latchwork::{
    Connection, Database, Durability, Index, Options, Query, Rows, Table, TableStats, Type, Value,
};
use tempfile::TempDir;

fn quick() -> Options {
    Options::default()
        .durability(Durability::Buffered)
        .consistency_checking(true)
        .auto_vacuum(false)
}

fn small() -> Options {
    quick().page_size(1024).pool_bytes(128 << 10).log_segment_bytes(64 << 10)
}

fn open(options: &Options) -> (TempDir, Database) {
    let directory = tempfile::tempdir().unwrap();
    let database = Database::open(&directory, options).unwrap();
    (directory, database)
}

/// Makes `test (id, value)` with these rows, and the unique B-tree `by_id`.
fn pairs(database: &Database, rows: impl IntoIterator<Item = (i64, i64)>) -> Connection {
    let mut connection = database.connect();
    let mut transaction = connection.begin_exclusive().unwrap();
    let table = Table::new("test").required("id", Type::Integer).column("value", Type::Integer);
    transaction.create_table(&table).unwrap();
    rows.into_iter().for_each(|row| transaction.insert("test", row).unwrap());
    transaction.create_index("test", &Index::btree("by_id").on("id").unique()).unwrap();
    transaction.commit().unwrap();
    connection
}

fn all() -> Query {
    Query::new("test")
}

/// In the order that they come.
fn column(rows: impl Iterator<Item = latchwork::Result<latchwork::Row>>, name: &str) -> Vec<i64> {
    rows.map(|row| row.unwrap().get(name).unwrap()).collect()
}

fn sorted_pairs(rows: latchwork::Result<Rows<'_>>) -> Vec<(i64, i64)> {
    let pair = |row: latchwork::Row| (row.get("id").unwrap(), row.get("value").unwrap());
    let mut pairs = Vec::from_iter(rows.unwrap().map(|row| pair(row.unwrap())));
    pairs.sort();
    pairs
}

fn contents(connection: &mut Connection) -> Vec<(i64, i64)> {
    sorted_pairs(connection.begin().unwrap().query(&all()))
}

fn values_of(row: latchwork::Result<Option<latchwork::Row>>) -> Vec<Value> {
    row.unwrap().expect("there is such a row").into_values()
}

/// Of the first table, which must pass the check.
#[track_caller]
fn checked_stats(connection: &mut Connection) -> TableStats {
    assert_eq!(connection.check().unwrap(), []);
    connection.stats().unwrap().remove(0)
}

fn bytes_in(directory: impl AsRef<Path>, prefix: &str) -> u64 {
    let files = std::fs::read_dir(directory).unwrap().map(Result::unwrap);
    let wanted = files.filter(|file| file.file_name().to_str().unwrap().starts_with(prefix));
    wanted.map(|file| file.metadata().unwrap().len()).sum()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: latchwork::Result<T>, saying: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(saying), "{message:?} does not say {saying:?}");
}

#[test]
fn handles_can_cross_threads() {
    fn is_shared<T: Clone + Send + Sync>() {}
    fn is_sent<T: Send>() {}
    is_shared::<Database>();
    is_sent::<(Connection, latchwork::Transaction<'_>, Rows<'_>, latchwork::Error)>();

    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, [(1, 10), (2, 20)]);
    let mut transaction = connection.begin().unwrap();
    std::thread::scope(|threads| threads.spawn(|| transaction.insert("test", (3, 30))).join())
        .unwrap()
        .unwrap();
    let rows = transaction.prefix("by_id", ()).unwrap();
    assert_eq!(
        std::thread::scope(|threads| threads.spawn(|| column(rows, "id")).join()).unwrap(),
        [1, 2, 3]
    );
}
