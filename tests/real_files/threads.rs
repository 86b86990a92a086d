use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork::Store;

use crate::{INDEX, assert_holds, insert, small};

#[test]
fn eight_writers_and_a_vacuum_share_a_small_pool_and_a_bounded_log() {
    const ROWS: u64 = 10_000;
    const INTERVAL: u64 = 256 << 10;
    let directory = tempfile::tempdir().unwrap();
    let options = small().checkpoint_bytes(INTERVAL);
    let log_bytes = || -> u64 {
        let files = std::fs::read_dir(&directory).unwrap().flatten();
        let segments = files.filter(|file| file.file_name().to_string_lossy().starts_with("log-"));
        segments.flat_map(|file| file.metadata()).map(|metadata| metadata.len()).sum()
    };
    let store = Store::open(&directory, &options.clone().pool_bytes(128 << 10)).unwrap();
    let index = store.create_hash_index(INDEX, 75).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..8 {
            let index = &index;
            scope.spawn(move || insert(index, writer * ROWS..(writer + 1) * ROWS));
        }
        for _ in 0..5 {
            index.connect().vacuum(|_| false).unwrap();
            assert_eq!(store.check_pool(), []);
        }
    });
    // Two intervals of live log, one of spare segments, and the writers' credit. Over 6 MB was logged.
    assert!(log_bytes() <= 3 * INTERVAL + (1 << 20), "{} bytes of log", log_bytes());
    drop(index);
    store.close().unwrap();
    assert_holds(
        &mut Store::open(&directory, &options).unwrap().hash_index(INDEX).unwrap(),
        0..8 * ROWS,
    );
}

#[test]
fn a_panic_in_a_callback_leaves_the_index_usable() {
    let directory = tempfile::tempdir().unwrap();
    let mut index =
        Store::open(&directory, &small()).unwrap().create_hash_index(INDEX, 75).unwrap();
    insert(&index, 0..500);
    let vacuum = || index.connect().vacuum(|row| row == 250 && panic!("in the callback"));
    assert!(catch_unwind(AssertUnwindSafe(vacuum)).is_err());
    insert(&index, 500..600);
    assert_holds(&mut index, 0..600);
}

#[test]
fn a_buffered_write_becomes_durable_without_being_asked() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(&directory, &small()).unwrap();
    let index = store.create_hash_index(INDEX, 75).unwrap();
    store.sync().unwrap();
    let durable =
        || latchwork::LogSender::open(&directory, None).unwrap().send(&mut Vec::new()).unwrap();
    let before = durable();
    insert(&index, 0..1);
    // This waits for the event, and does not time it.
    let has_moved = |_| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        durable() > before
    };
    assert!((0..3000).any(has_moved));
}
