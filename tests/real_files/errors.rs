//! Mistakes and damage give errors that name the cause.

use std::fs;
use std::path::Path;

use latchwork::{Database, Durability, Error, Index, Options, Rule, Standby};
use tempfile::TempDir;

use crate::{INDEX, TABLE, assert_holds, copy_of, create, hash_index, insert, insert_one, small};

const INDEX_FILE: &str = "data-4";

fn closed_database() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    insert(&create(&directory, &small()), 0..1000);
    directory
}

/// The files of a database with 100 synced rows, as a crash would leave them.
fn crashed_database() -> TempDir {
    let live = tempfile::tempdir().unwrap();
    let database = create(&live, &small().durability(Durability::Synced));
    insert(&database, 0..100);
    copy_of(&live)
}

fn flip(directory: &TempDir, name: &str, offset: usize) {
    let path = directory.path().join(name);
    let mut bytes = fs::read(&path).unwrap();
    bytes[offset] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn refusal(path: impl AsRef<Path>) -> Error {
    Database::open(path, &small()).expect_err("it must not open")
}

#[track_caller]
fn assert_breaks(error: Error, file: &str, rule: Rule) {
    assert!(
        matches!(&error, Error::Damaged(damage) if damage.file == file && damage.rule == rule),
        "{error}"
    );
}

#[test]
fn a_damaged_page_is_named_and_the_rest_is_readable() {
    let directory = closed_database();
    flip(&directory, INDEX_FILE, 2 * 1024 + 500);
    let mut connection = Database::open(&directory, &small()).unwrap().connect();
    let transaction = connection.begin().unwrap();
    let errors: Vec<_> = (0..1000).filter_map(|id| transaction.get(INDEX, id).err()).collect();
    drop(transaction);
    assert!((1..200).contains(&errors.len()));
    let message = errors[0].to_string();
    assert!(
        message.starts_with("damage in data-4, page 2: ") && message.ends_with("(rule checksum)"),
        "{message}"
    );
    // The index stops growing when that bucket's turn to split comes, and the others fill up.
    let inserted = (1000..5000).filter(|&id| insert_one(&mut connection, id).is_ok());
    assert!(inserted.filter(|&id| id >= 4000).count() > 800);
    let found: Vec<_> =
        connection.check().unwrap().iter().map(|damage| (damage.page, damage.rule)).collect();
    assert_eq!(found, [(Some(2), Rule::Checksum)]);
}

#[test]
fn a_zeroed_metapage_is_damage_and_not_an_absent_index() {
    let directory = closed_database();
    let mut bytes = fs::read(directory.path().join(INDEX_FILE)).unwrap();
    bytes[..1024].fill(0);
    fs::write(directory.path().join(INDEX_FILE), bytes).unwrap();
    let database = Database::open(&directory, &small()).unwrap();
    let mut connection = database.connect();
    let error = connection.begin().unwrap().get(INDEX, 0).unwrap_err();
    assert_breaks(error, INDEX_FILE, Rule::PageExists);
    connection.drop_index(INDEX).unwrap();
    connection.create_index(TABLE, &hash_index()).unwrap();
    assert_holds(&database, 0..1000);
}

#[test]
fn damage_to_the_durable_log_is_an_error_that_changes_nothing() {
    for keeps_note in [true, false] {
        let directory = crashed_database();
        if !keeps_note {
            // Then only the later records say that this one was durable.
            fs::remove_file(directory.path().join("durable")).unwrap();
        }
        flip(&directory, "log-000000000000", 2000);
        assert_breaks(refusal(&directory), "log-000000000000", Rule::DurableLogIntact);
        flip(&directory, "log-000000000000", 2000);
        assert_holds(&Database::open(&directory, &small()).unwrap(), 0..100);
    }
}

#[test]
fn a_damaged_missing_or_newer_control_file_is_refused() {
    let directory = closed_database();
    flip(&directory, "control", 40);
    assert_breaks(refusal(&directory), "control", Rule::Checksum);
    flip(&directory, "control", 8);
    assert!(matches!(refusal(&directory), Error::UnknownFormat { found: 3, supported: 2, .. }));
    fs::remove_file(directory.path().join("control")).unwrap();
    assert_breaks(refusal(&directory), "control", Rule::ControlExists);
}

#[test]
fn bad_options_and_paths_create_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let path = scratch.path().join("db");
    for (options, cause) in [
        (Options::default().page_size(3000), "page size 3000"),
        (Options::default().log_segment_bytes(10), "segment size 10"),
        (Options::default().checkpoint_bytes(0), "checkpoint interval"),
    ] {
        let error = Database::open(&path, &options).err().unwrap();
        assert!(
            matches!(error, Error::InvalidOption(_)) && error.to_string().contains(cause),
            "{error}"
        );
    }
    assert!(matches!(Standby::open(&path, &small()), Err(Error::NotFound(_))));
    assert!(matches!(
        latchwork::backup(&path, scratch.path().join("copy")),
        Err(Error::NotFound(_))
    ));
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0);
    assert!(matches!(
        Database::open(&path, &small().pool_bytes(1024)),
        Err(Error::InvalidOption(_))
    ));
    assert_eq!(fs::read_dir(&path).unwrap().count(), 0);
}

#[test]
fn mistaken_calls_are_refused_by_kind() {
    let directory = closed_database();
    let database = Database::open(&directory, &small()).unwrap();
    let mut connection = database.connect();
    assert!(matches!(connection.begin().unwrap().get("other", 0), Err(Error::NotFound(_))));
    assert!(matches!(connection.drop_index("other"), Err(Error::NotFound(_))));
    let too_sparse = Index::hash("other").on("id").fillfactor(5);
    assert!(matches!(connection.create_index(TABLE, &too_sparse), Err(Error::InvalidOption(_))));
    assert!(matches!(connection.create_index(TABLE, &hash_index()), Err(Error::AlreadyExists(_))));
    assert!(matches!(database.close(), Err(Error::InUse(_))));
}
