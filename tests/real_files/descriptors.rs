//! A process that may open only a few files. Each test runs again in a child that has the limit.

use std::fs::File;
use std::process::Command;

use latchwork::{Database, Durability, Options, Query, Table, Type};

use crate::{assert_holds, copy_of, create, insert, insert_one, small};

const LIMIT: usize = 256;

/// Runs `body` if this is the child, and otherwise runs the calling test in one.
fn under_limit(body: fn()) {
    if std::env::var_os("HAS_FEW_DESCRIPTORS").is_some() {
        return body();
    }
    let child = Command::new("sh")
        .args(["-c", &format!("ulimit -n {LIMIT} && exec \"$0\" --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .env("HAS_FEW_DESCRIPTORS", "1")
        .output()
        .unwrap();
    let output = String::from_utf8_lossy(&child.stdout);
    assert!(child.status.success() && output.contains("1 passed"), "{output}");
}

/// Opens files until no more can be, as a busy host program might.
fn take_every_descriptor() -> Vec<File> {
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

#[test]
fn more_tables_than_descriptors_are_written_recovered_and_read() {
    under_limit(|| {
        let names = || (0..LIMIT).map(|n| format!("t{n}"));
        let directory = tempfile::tempdir().unwrap();
        let options = Options::default().durability(Durability::Buffered).auto_vacuum(false);
        let database = Database::open(&directory, &options).unwrap();
        let mut connection = database.connect();
        for name in names() {
            connection.create_table(&Table::new(&name).column("id", Type::Integer)).unwrap();
            connection.retrying(|it| it.insert(&name, 1)).unwrap();
        }
        database.sync().unwrap();
        let crashed = copy_of(&directory);
        drop(connection);
        database.close().unwrap();

        for path in [&directory, &crashed] {
            for open in [Database::open_read_only, Database::open] {
                let mut connection = open(path.path(), &options).unwrap().connect();
                let transaction = connection.begin().unwrap();
                assert!(names().all(|name| transaction.count(&Query::new(&name)).unwrap() == 1));
            }
        }
    });
}

#[test]
fn a_log_may_have_more_segments_than_descriptors() {
    under_limit(|| {
        let directory = tempfile::tempdir().unwrap();
        let options = small().log_segment_bytes(4 << 10);
        let database = create(&directory, &options);
        insert(&database, 0..12_000);
        assert!(std::fs::read_dir(&directory).unwrap().count() > LIMIT);
        drop(database);
        assert_holds(&Database::open(&directory, &options).unwrap(), 0..12_000);
    });
}

#[test]
fn calls_fail_only_while_the_host_has_every_descriptor() {
    under_limit(|| {
        let directory = tempfile::tempdir().unwrap();
        let database = create(&directory, &small().log_segment_bytes(4 << 10));
        let mut connection = database.connect();
        let mut rows = 0;
        for _ in 0..3 {
            // Take whatever the database closes too, until it has to refuse.
            let mut taken = Vec::new();
            let error = loop {
                taken.extend(take_every_descriptor());
                let _ = database.checkpoint();
                taken.extend(take_every_descriptor());
                match insert_one(&mut connection, rows) {
                    Ok(()) => rows += 1,
                    Err(error) => break error,
                }
            };
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            assert!(cause.is_some_and(|it| it.contains("Too many open files")), "{error}");
            drop(taken);
            insert_one(&mut connection, rows).unwrap();
            rows += 1;
            database.checkpoint().unwrap();
        }
        assert_holds(&database, 0..rows);
    });
}
