//! Many writers at once, and the background threads.

use latchwork::Database;

use crate::{assert_holds, create, insert, small};

#[test]
fn eight_writers_and_a_vacuum_share_a_small_pool_and_a_bounded_log() {
    const ROWS: i64 = 10_000;
    const INTERVAL: u64 = 256 << 10;
    let directory = tempfile::tempdir().unwrap();
    let options = small().checkpoint_bytes(INTERVAL);
    let log_bytes = || -> u64 {
        let files = std::fs::read_dir(&directory).unwrap().flatten();
        let segments = files.filter(|file| file.file_name().to_string_lossy().starts_with("log-"));
        segments.flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum()
    };
    let database = create(&directory, &options.clone().pool_bytes(128 << 10));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let database = &database;
            scope.spawn(move || insert(database, writer * ROWS..(writer + 1) * ROWS));
        }
        let mut connection = database.connect();
        for _ in 0..5 {
            connection.vacuum().unwrap();
            assert_eq!(connection.check().unwrap(), []);
        }
    });
    // Two intervals of live log, one of spare segments, and the writers' credit. Over 6 MB was logged.
    assert!(log_bytes() <= 3 * INTERVAL + (1 << 20), "{} bytes of log", log_bytes());
    database.close().unwrap();
    assert_holds(&Database::open(&directory, &options).unwrap(), 0..8 * ROWS);
}

#[test]
fn a_buffered_write_becomes_durable_without_being_asked() {
    let directory = tempfile::tempdir().unwrap();
    let database = create(&directory, &small());
    database.sync().unwrap();
    let durable =
        || latchwork::LogSender::open(&directory, None).unwrap().send(&mut Vec::new()).unwrap();
    let before = durable();
    insert(&database, 0..1);
    // This waits for the event, and does not time it.
    let has_moved = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        durable() > before
    };
    assert!((0..3000).any(has_moved));
}
