//! Whenever the disk fills, the database can be reopened and read, and room can be made.

use latchwork::{Error, Options};
use latchwork_harness::{Fault, SimDisk};
use latchwork_lab::driver::HashDriver;
use latchwork_proptests::{open_database, seeded_runner};
use latchwork_storage::index::hash::HashShape;
use latchwork_storage::page::FileId;

#[test]
fn an_index_can_be_removed_from_a_full_disk() {
    let mut options = Options::default().page_size(1024).log_segment_bytes(16 << 10);
    options.storage.tuning.log_growth_bytes = 4096;
    options.storage.tuning.log_credit_bytes = 0;
    options.background_threads = false;
    let property = |(growths, is_killed): (u64, bool)| {
        let disk = SimDisk::default();
        let database = open_database(disk.clone(), &options).unwrap();
        let shape = HashShape::new(75, growths);
        let mut connection = HashDriver::create(database.engine(), 1, &shape, 1).unwrap().connect();
        disk.inject(Fault::Full, growths);
        let failure =
            (0u64..).find_map(|row| Some((row, connection.insert(&row.to_le_bytes(), row).err()?)));
        let (rows, error) = failure.unwrap();
        assert!(matches!(error, Error::DiskFull { .. }), "{error}");

        let disk = if is_killed { disk.after_restart() } else { disk };
        drop((connection, database));
        disk.inject(Fault::Full, 0);
        let database = open_database(disk, &options).unwrap();
        let mut connection = HashDriver::open(database.engine(), 1).unwrap().connect();
        assert!((0..=rows).all(
            |row| connection.lookup(&row.to_le_bytes()).unwrap().contains(&row) == (row < rows)
        ));
        drop(connection);
        database.engine().remove_file(FileId(1)).unwrap();
        Ok(())
    };
    seeded_runner(64).run(&(0..60u64, proptest::bool::ANY), property).unwrap();
}
