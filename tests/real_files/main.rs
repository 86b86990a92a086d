//! The public interface on real files. These also run without `model`, which is what ships.
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "not kernel code")]

#[cfg(unix)]
mod descriptors;
mod errors;
mod killed_writer;
#[cfg(unix)]
mod permissions;
mod replication;
mod threads;

use std::ops::Range;
use std::path::Path;

use latchwork::{Connection, Database, Durability, HashStats, Index, Options, Result, Table, Type};
use tempfile::TempDir;

const TABLE: &str = "numbers";
const INDEX: &str = "by_id";

fn small() -> Options {
    let options = Options::default().page_size(1024).pool_bytes(64 << 10);
    options.log_segment_bytes(32 << 10).durability(Durability::Buffered).consistency_checking(true)
}

/// The files as a crash would leave them, if the database is open.
fn copy_of(directory: &TempDir) -> TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in std::fs::read_dir(directory).unwrap().flatten() {
        std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn hash_index() -> Index {
    Index::hash(INDEX).on("id")
}

/// A new database with an empty table of one column, and a hash index on it.
fn create(path: impl AsRef<Path>, options: &Options) -> Database {
    let database = Database::open(path, options).unwrap();
    let mut connection = database.connect();
    connection.create_table(&Table::new(TABLE).required("id", Type::Integer)).unwrap();
    connection.create_index(TABLE, &hash_index()).unwrap();
    // Otherwise the background vacuum would tidy the catalog, and log that at a time of its own.
    connection.vacuum().unwrap();
    database
}

fn insert_one(connection: &mut Connection, id: i64) -> Result<()> {
    connection.retrying(|it| it.insert(TABLE, id))
}

/// Commits each row by itself.
fn insert(database: &Database, ids: Range<i64>) {
    let mut connection = database.connect();
    ids.for_each(|id| insert_one(&mut connection, id).unwrap());
}

/// Those of `ids` that a lookup in the index finds.
fn found(database: &Database, ids: Range<i64>) -> Vec<i64> {
    let mut connection = database.connect();
    let transaction = connection.begin().unwrap();
    ids.filter(|&id| transaction.get(INDEX, id).unwrap().is_some()).collect()
}

fn index_stats(database: &Database) -> HashStats {
    database.connect().stats().unwrap().remove(0).indexes.remove(0).hash.unwrap()
}

#[track_caller]
fn assert_holds(database: &Database, ids: Range<i64>) {
    assert_eq!(database.connect().check().unwrap(), []);
    assert!(found(database, ids.start..ids.end + 100).into_iter().eq(ids));
}
