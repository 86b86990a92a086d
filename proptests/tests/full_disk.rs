//! Whenever the disk fills, the database can be reopened and read, and room can be made.

use latchwork::internals::{self, open_store};
use latchwork::{Error, Options};
use latchwork_harness::{Fault, SimDisk};
use latchwork_proptests::seeded_runner;

#[test]
fn an_index_can_be_removed_from_a_full_disk() {
    let mut options = Options::default().page_size(1024).log_segment_bytes(16 << 10);
    let tuning = internals::tuning(&mut options);
    tuning.log_growth_bytes = 4096;
    tuning.log_credit_bytes = 0;
    tuning.background_threads = false;
    let property = |(growths, is_killed): (u64, bool)| {
        let disk = SimDisk::default();
        let store = open_store(disk.clone(), &options).unwrap();
        let mut connection = store.create_hash_index(1, 75).unwrap().connect();
        disk.inject(Fault::Full, growths);
        let failure =
            (0u64..).find_map(|row| Some((row, connection.insert(&row.to_le_bytes(), row).err()?)));
        let (rows, error) = failure.unwrap();
        assert!(matches!(error, Error::DiskFull { .. }), "{error}");

        let disk = if is_killed { disk.after_restart() } else { disk };
        drop((connection, store));
        disk.inject(Fault::Full, 0);
        let store = open_store(disk, &options).unwrap();
        let mut connection = store.hash_index(1).unwrap().connect();
        assert!((0..=rows).all(
            |row| connection.lookup(&row.to_le_bytes()).unwrap().contains(&row) == (row < rows)
        ));
        drop(connection);
        store.remove_index(1).unwrap();
        Ok(())
    };
    seeded_runner(64).run(&(0..60u64, proptest::bool::ANY), property).unwrap();
}
