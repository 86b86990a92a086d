//! Readers beside each other, beside an owner, and after a crash.

use latchwork::{Database, Error, Options, Query};

use crate::Scratch;

const READERS: [&str; 5] = ["query db t", "stats db", "check db", "page db t 1", "wal dump db"];

#[test]
fn readers_share_a_closed_database_and_write_nothing() {
    let scratch = Scratch::with_rows(100);
    let before = scratch.files("db");
    let reader = Database::open_read_only(scratch.path("db"), &Options::default()).unwrap();
    for line in READERS {
        scratch.run(line).ok();
    }
    scratch.run("vacuum db").fails(1, &["in use"]);
    let mut connection = reader.connect();
    assert!(matches!(connection.begin().unwrap().insert("t", 1), Err(Error::ReadOnly)));
    assert!(matches!(connection.vacuum(), Err(Error::ReadOnly)));
    drop(connection);
    reader.close().unwrap();
    assert!(scratch.files("db") == before);
}

#[test]
fn a_command_that_cannot_run_beside_an_owner_says_so() {
    let scratch = Scratch::with_rows(1);
    let _owner = Database::open(scratch.path("db"), &Options::default()).unwrap();
    for line in ["query db t", "check db", "page db t 1", "delete db t --where true"] {
        scratch.run(line).fails(1, &["in use by another process"]);
    }
    scratch.run("wal dump db").ok();
}

#[test]
fn a_crashed_database_is_read_in_memory_or_recovered() {
    let scratch = Scratch::new();
    scratch.feed("import live t -", crate::numbered_rows(0..1)).ok();
    let owner = Database::open(scratch.path("live"), &Options::default()).unwrap();
    let mut connection = owner.connect();
    connection.retrying(|it| (1..20_000).try_for_each(|id| it.insert("t", (id, "x")))).unwrap();
    let mut unfinished = connection.begin().unwrap();
    unfinished.insert("t", -1).unwrap();
    owner.sync().unwrap();
    std::fs::create_dir(scratch.path("db")).unwrap();
    for (path, bytes) in scratch.files("live") {
        std::fs::write(scratch.path("db").join(path.file_name().unwrap()), bytes).unwrap();
    }

    let crashed = scratch.files("db");
    let small = Options::default().pool_bytes(16 * 8192);
    let mut reader = Database::open_read_only(scratch.path("db"), &small).unwrap().connect();
    assert_eq!(reader.begin().unwrap().count(&Query::new("t")).unwrap(), 20_000);
    for line in READERS {
        scratch.run(line).ok();
    }
    assert!(scratch.files("db") == crashed);

    drop(reader);
    assert_eq!(scratch.count("db t"), 20_000);
    assert!(!latchwork::Inspector::open(scratch.path("db")).unwrap().is_left_open());
}
