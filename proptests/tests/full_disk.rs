//! Whenever the disk fills, the database can be reopened and read, and room can be made.

use std::sync::Arc;

use latchwork::{Connection, Database, Error, Index, LogSender, Options, Query, Table, Type};
use latchwork_harness::{Fault, SimDisk, Survivors};
use latchwork_lab::driver::HashDriver;
use latchwork_proptests::{backup, open_database, seeded_runner};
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

/// The default options, less the background threads, whose timing would vary.
fn defaults() -> Options {
    let mut options = Options::default();
    options.background_threads = false;
    options
}

fn disk_of(bytes: u64) -> SimDisk {
    let disk = SimDisk::default();
    disk.set_capacity(Some(bytes));
    disk
}

/// Another program takes all the free space.
fn take_free_space(disk: &SimDisk) {
    disk.set_capacity(Some(disk.used_bytes()));
}

fn create(connection: &mut Connection, name: &str) {
    let table = Table::new(name).required("id", Type::Integer).column("data", Type::Bytes);
    connection.create_table(&table).unwrap();
    connection.create_index(name, &Index::btree(format!("{name}_id")).on("id").unique()).unwrap();
}

fn row(id: u64) -> (i64, Vec<u8>) {
    let mut bytes = vec![0; 700];
    fastrand::Rng::with_seed(id).fill(&mut bytes);
    (id as i64, bytes)
}

fn insert(
    connection: &mut Connection,
    table: &str,
    first: u64,
    count: u64,
) -> latchwork::Result<()> {
    connection.retrying(|it| it.insert_all(table, (first..first + count).map(row)))
}

/// Inserts until the disk has been full twice running, and returns the number of rows.
fn fill(connection: &mut Connection, table: &str) -> u64 {
    let mut rows = 0;
    let mut failures = 0;
    while failures < 2 {
        match insert(connection, table, rows, 20) {
            Ok(()) => (rows, failures) = (rows + 20, 0),
            Err(Error::DiskFull { .. }) => failures += 1,
            Err(error) => panic!("{error}"),
        }
    }
    rows
}

fn count(database: &Database, table: &str) -> u64 {
    let mut connection = database.connect();
    assert_eq!(connection.check().unwrap(), []);
    connection.begin().unwrap().count(&Query::new(table)).unwrap()
}

/// Deletes and vacuums all of `rows`, and requires that half as many can then be inserted.
fn empty_and_refill(database: &Database, table: &str, rows: u64) {
    let mut connection = database.connect();
    assert_eq!(connection.retrying(|it| it.delete_where(&Query::new(table))).unwrap(), rows);
    connection.vacuum().unwrap();
    database.checkpoint().unwrap();
    insert(&mut connection, table, 0, rows / 2).unwrap();
    assert_eq!(count(database, table), rows / 2);
}

#[test]
fn a_table_that_fills_the_disk_can_be_emptied_and_dropped_after_any_exit() {
    let cases = (3u64 << 20..5 << 20, 0..3usize, 0..3usize, proptest::bool::ANY);
    let property = |(capacity, sizes, exit, is_hashed): (u64, usize, usize, bool)| {
        let (page, segment) = [(8192, 16 << 20), (4096, 300 << 10), (4096, 16 << 10)][sizes];
        let options = defaults().page_size(page).log_segment_bytes(segment);
        let mut disk = disk_of(capacity);
        let mut database = open_database(disk.clone(), &options).unwrap();
        let mut connection = database.connect();
        create(&mut connection, "t");
        if is_hashed {
            connection.create_index("t", &Index::hash("by_data").on("data")).unwrap();
        }
        let rows = fill(&mut connection, "t");
        assert!(rows * 700 > capacity / 3, "the log has left room for only {rows} rows");
        drop(connection);
        if exit > 0 {
            let killed = (exit == 1).then(|| disk.after_restart());
            assert_eq!(database.close().is_ok(), killed.is_none());
            disk = killed.unwrap_or(disk);
            take_free_space(&disk);
            database = open_database(disk.clone(), &options).unwrap();
        }
        take_free_space(&disk);
        empty_and_refill(&database, "t", rows);
        let mut connection = database.connect();
        connection.drop_table("t").unwrap();
        create(&mut connection, "next");
        insert(&mut connection, "next", 0, rows / 4).unwrap();
        Ok(())
    };
    seeded_runner(12).run(&cases, property).unwrap();
}

/// With `Fault::Full` nothing that is freed comes back, as when another program keeps filling the
/// disk. The idle connections hold log credit that they never spend.
#[test]
fn updates_go_on_for_ever_on_a_disk_that_never_has_room() {
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &defaults()).unwrap();
    let mut connection = database.connect();
    create(&mut connection, "t");
    let upsert = |connection: &mut Connection, version| {
        connection.retrying(|it| it.upsert("t_id", (1, row(version).1))).unwrap();
    };
    upsert(&mut connection, 0);
    disk.inject(Fault::Full, 0);
    let mut idle = Vec::from_iter((0..40).map(|_| database.connect()));
    idle.iter_mut().for_each(|connection| upsert(connection, 1));
    (2..5000).for_each(|version| upsert(&mut connection, version));
    assert!(database.engine().pool.log.end().0 > 3 * disk.used_bytes());

    let database = open_database(disk.after_power_loss(Survivors::None), &defaults()).unwrap();
    let found = database.connect().begin().unwrap().get("t_id", 1).unwrap().unwrap();
    assert_eq!(found.get::<Vec<u8>>("data").unwrap(), row(4999).1);
}

#[test]
fn recovery_does_not_make_a_dropped_table_again() {
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &defaults()).unwrap();
    let mut connection = database.connect();
    ["dropped", "kept"].iter().for_each(|name| create(&mut connection, name));
    insert(&mut connection, "dropped", 0, 3000).unwrap();
    connection.drop_table("dropped").unwrap();
    insert(&mut connection, "kept", 0, 100).unwrap();

    let disk = disk.after_restart();
    take_free_space(&disk);
    let database = open_database(disk.clone(), &defaults()).unwrap();
    let refused = disk.failed_operations();
    assert!(refused.iter().all(|it| !it.contains("data-")), "{refused:?}");
    empty_and_refill(&database, "kept", 100);
}

#[test]
fn pages_whose_room_a_power_loss_gave_away_are_read_from_memory_until_there_is_room() {
    let options = defaults().pool_bytes(256 << 10);
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &options).unwrap();
    create(&mut database.connect(), "t");
    insert(&mut database.connect(), "t", 0, 2000).unwrap();

    let disk = disk.after_power_loss(Survivors::None);
    take_free_space(&disk);
    let database = open_database(disk.clone(), &options).unwrap();
    assert_eq!(count(&database, "t"), 2000);
    assert!(matches!(insert(&mut database.connect(), "t", 2000, 1), Err(Error::DiskFull { .. })));
    disk.set_capacity(None);
    insert(&mut database.connect(), "t", 2000, 1).unwrap();
    assert_eq!(count(&database, "t"), 2001);
    let database = open_database(disk.after_power_loss(Survivors::None), &options).unwrap();
    assert_eq!(count(&database, "t"), 2001);
}

/// Release 0.1.0 kept no reserve.
#[test]
fn a_log_that_filled_the_disk_with_no_reserve_gets_one_at_opening() {
    let mut without_reserve = defaults();
    without_reserve.storage.tuning.log_reserve_pages = 0;
    let disk = disk_of(4 << 20);
    let database = open_database(disk.clone(), &without_reserve).unwrap();
    create(&mut database.connect(), "t");
    let rows = fill(&mut database.connect(), "t");
    let delete_and_roll_back =
        |_| database.connect().begin()?.delete_where(&Query::new("t")).map(drop);
    assert!(matches!((0..1000).try_for_each(delete_and_roll_back), Err(Error::DiskFull { .. })));

    let disk = disk.after_restart();
    take_free_space(&disk);
    empty_and_refill(&open_database(disk, &defaults()).unwrap(), "t", rows);
}

#[test]
fn a_standby_follows_a_log_that_goes_round_on_a_full_disk() {
    let disk = SimDisk::default();
    let database = open_database(disk.clone(), &defaults()).unwrap();
    let mut connection = database.connect();
    create(&mut connection, "t");
    insert(&mut connection, "t", 0, 1).unwrap();
    let copy = SimDisk::default();
    backup(disk.clone(), &copy).unwrap();
    let mut standby = latchwork::Standby::on_disk(Arc::new(copy), &defaults()).unwrap();
    let mut sender = LogSender::on_disk(Arc::new(disk.clone()), Some(standby.position())).unwrap();
    let mut stream = Vec::new();
    take_free_space(&disk);
    for version in 1..2000 {
        connection.retrying(|it| it.upsert("t_id", (0, row(version).1))).unwrap();
        sender.send(&mut stream).unwrap();
    }
    assert!(stream.len() as u64 > disk.used_bytes());
    standby.receive(&stream[..]).unwrap();
    let found = standby.database().connect().begin().unwrap().get("t_id", 0).unwrap().unwrap();
    assert_eq!(found.get::<Vec<u8>>("data").unwrap(), row(1999).1);
}

#[test]
fn a_backup_or_a_standby_is_promoted_on_a_full_disk_and_can_make_room() {
    for followed_rows in [None, Some(0), Some(2000), Some(20_000)] {
        let disk = SimDisk::default();
        let database = open_database(disk.clone(), &defaults()).unwrap();
        let mut connection = database.connect();
        ["t", "other"].into_iter().for_each(|name| create(&mut connection, name));
        insert(&mut connection, "t", 0, 3000).unwrap();
        let copy = disk_of(16 << 20);
        backup(disk.clone(), &copy).unwrap();
        let open = || latchwork::Standby::on_disk(Arc::new(copy.clone()), &defaults()).unwrap();
        if let Some(rows) = followed_rows {
            let mut standby = open();
            let mut sender = LogSender::on_disk(Arc::new(disk), Some(standby.position())).unwrap();
            insert(&mut connection, "other", 0, rows).unwrap();
            let mut stream = Vec::new();
            sender.send(&mut stream).unwrap();
            let has_filled_disk =
                matches!(standby.receive(&stream[..]), Err(Error::DiskFull { .. }));
            assert_eq!(has_filled_disk, rows == 20_000);
            standby.close().unwrap();
        }
        take_free_space(&copy);

        let promoted = open().promote().unwrap();
        let mut connection = promoted.connect();
        assert_eq!(connection.retrying(|it| it.delete_where(&Query::new("t"))).unwrap(), 3000);
        connection.vacuum().and_then(|()| connection.drop_table("other")).unwrap();
        promoted.checkpoint().and_then(|()| insert(&mut connection, "t", 0, 100)).unwrap();
        assert_eq!(connection.check().unwrap(), []);
    }
}

#[test]
fn a_sender_keeps_its_log_once_the_disk_has_room_again() {
    let disk = SimDisk::default();
    let options = defaults().log_segment_bytes(64 << 10);
    let database = open_database(disk.clone(), &options).unwrap();
    let mut connection = database.connect();
    create(&mut connection, "t");
    take_free_space(&disk);
    assert!(matches!(insert(&mut connection, "t", 0, 1000), Err(Error::DiskFull { .. })));
    disk.set_capacity(None);

    let mut sender = LogSender::on_disk(Arc::new(disk), None).unwrap();
    insert(&mut connection, "t", 0, 1000).and_then(|()| database.checkpoint()).unwrap();
    let mut stream = Vec::new();
    sender.send(&mut stream).unwrap();
    assert!(stream.len() > 1000 * 700);
}
