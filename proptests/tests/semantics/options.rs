//! Each option has its documented range, default and effect.

use std::time::{Duration, Instant};

use latchwork::{Database, Durability, Options, Query, Type, Value};
use latchwork_facade::disk::Disk;
use latchwork_harness::{SimDisk, Survivors};
use latchwork_proptests::{log_end, open_database};

use crate::generate::noise;
use crate::specimen::Raw;
use crate::support::{
    MISUSE, NOT_FOUND, OK, cases, count, fill, filter, kind, open, quiet_options,
};

/// The page size, the segment size and the redo point.
fn control(disk: &SimDisk) -> [u64; 3] {
    let bytes = disk.peek("control").unwrap();
    [(16, 4), (52, 8), (60, 8)].map(|(at, size)| Raw(&bytes[at..]).number(size))
}

fn with_table(options: &Options) -> (SimDisk, Database) {
    let disk = SimDisk::default();
    let database = open(&disk, options);
    fill(&mut database.connect(), &[("text", Type::Text)], &[]);
    (disk, database)
}

fn write(database: &Database, rows: usize) {
    let text = noise(&mut fastrand::Rng::with_seed(0), 500);
    let mut connection = database.connect();
    (0..rows).try_for_each(|_| connection.retrying(|it| it.insert("t", (0, &text)))).unwrap();
}

fn rows_on(disk: &SimDisk) -> u64 {
    count(&mut open(disk, &quiet_options()).connect(), &Query::new("t")).unwrap()
}

#[test]
fn sizes_are_refused_outside_their_ranges_and_kept_for_good() {
    let attempt = |options: Options| {
        let disk = SimDisk::default();
        let outcome = kind(&open_database(disk.clone(), &options));
        assert!([OK, MISUSE].contains(&&*outcome), "{outcome}");
        (outcome == OK).then(|| {
            drop(open(&disk, &quiet_options()));
            control(&disk)
        })
    };
    for size in [0, 512, 1024, 1025, 2048, 3072, 8192, 32768, 65536] {
        let is_valid = usize::is_power_of_two(size) && (1024..=32768).contains(&size);
        let kept = attempt(quiet_options().page_size(size)).map(|it| it[0] as usize);
        assert_eq!(kept, is_valid.then_some(size));
    }
    for size in [4095, 4096, 5000, 1 << 30, (1 << 30) + 1] {
        let kept = attempt(quiet_options().log_segment_bytes(size)).map(|it| it[1]);
        assert_eq!(kept, (4096..=1 << 30).contains(&size).then_some(size));
    }
    for (bytes, is_valid) in [(16 * 4096 - 1, false), (16 * 4096, true), (usize::MAX, false)] {
        assert_eq!(attempt(quiet_options().pool_bytes(bytes)).is_some(), is_valid, "{bytes}");
    }
    assert_eq!(
        [0, 1].map(|bytes| attempt(quiet_options().checkpoint_bytes(bytes)).is_some()),
        [false, true]
    );
    assert_eq!(attempt(Options::default()).unwrap()[..2], [8 << 10, 16 << 20]);
}

#[test]
fn each_durability_survives_what_it_promises() {
    for (durability, after_kill, after_power_loss) in
        [(Durability::default(), 1, 1), (Durability::Written, 1, 0), (Durability::Buffered, 0, 0)]
    {
        let (disk, database) = with_table(&quiet_options().durability(durability));
        database.sync().unwrap();
        write(&database, 1);
        let found =
            (rows_on(&disk.copy()), rows_on(&disk.copy().after_power_loss(Survivors::None)));
        assert_eq!(found, (after_kill, after_power_loss), "{durability:?}");
    }
}

#[test]
fn background_threads_sync_checkpoint_and_vacuum() {
    let mut options = quiet_options().checkpoint_bytes(64 << 10).auto_vacuum(true);
    options.background_threads = true;
    options.tables.min_garbage = 10;
    // A checkpoint that finds log reserved starts the next interval that much later.
    options.storage.tuning.log_credit_bytes = 0;
    let (disk, database) = with_table(&options);
    let eventually = |what: &str, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(20), "no {what}");
            std::thread::sleep(Duration::from_millis(40));
        }
    };
    database.sync().unwrap();
    write(&database, 1);
    eventually("sync", &|| rows_on(&disk.copy().after_power_loss(Survivors::None)) == 1);
    let redo = control(&disk)[2];
    write(&database, 140);
    eventually("checkpoint", &|| control(&disk)[2] > redo);
    database.connect().retrying(|it| it.delete_where(&Query::new("t"))).unwrap();
    eventually("vacuum", &|| database.connect().stats().unwrap()[0].used_bytes < 10_000);
    database.close().unwrap();
    // No thread is left to hold the disk.
    assert_eq!(rows_on(&disk), 0);
}

#[test]
fn a_checkpoint_falls_due_after_its_interval_of_log() {
    cases(3, |rng, _| {
        let interval = rng.u64(20_000..60_000);
        let mut options = quiet_options().checkpoint_bytes(interval);
        // Log that a connection has reserved counts as written.
        options.storage.tuning.log_credit_bytes = 0;
        let (disk, database) = with_table(&options);
        database.checkpoint().unwrap();
        let redo = control(&disk)[2];
        while control(&disk)[2] == redo {
            assert!(log_end(&database) < redo + interval + 1000, "it is overdue");
            write(&database, 1);
            database.engine().checkpoint_step().unwrap();
        }
        assert!(control(&disk)[2] >= redo + interval - 10_000);
    });
    let mut options = Options::default().pool_bytes(4 << 20).durability(Durability::Buffered);
    options.background_threads = false;
    let (disk, database) = with_table(&options);
    let redo = control(&disk)[2];
    write(&database, 100);
    database.engine().checkpoint_step().unwrap();
    assert_eq!(control(&disk)[2], redo, "by default it is far from due");
}

/// The KiB of log in an interval that changes each page of a 240 KiB table, and in the next, which
/// only appends. Unstretched, an interval is 20 KiB.
fn two_intervals(pool_bytes: usize, stretches: bool, has_checkpointer: bool) -> [u64; 2] {
    const PAGES: usize = 60;
    const ROWS_PER_PAGE: usize = 7;
    let mut options = quiet_options().pool_bytes(pool_bytes).checkpoint_bytes(20 << 10);
    options.storage.stretches_checkpoints |= stretches;
    options.storage.tuning.log_credit_bytes = 0;
    let text = Value::Text(noise(&mut fastrand::Rng::with_seed(0), 500));
    let disk = SimDisk::default();
    let database = open(&disk, &options);
    let mut connection = database.connect();
    fill(&mut connection, &[("text", Type::Text)], &vec![vec![text]; PAGES * ROWS_PER_PAGE]);
    [1..PAGES, 0..0].map(|mut pages| {
        database.checkpoint().unwrap();
        let redo = control(&disk)[2];
        while control(&disk)[2] == redo {
            match pages.next().map(|page| filter(format!("id = {}", page * ROWS_PER_PAGE))) {
                Some(row) => {
                    assert_eq!(connection.retrying(|it| it.delete_where(&row)).unwrap(), 1)
                }
                None => write(&database, 1),
            }
            if has_checkpointer {
                database.engine().checkpoint_step().unwrap();
            }
        }
        (control(&disk)[2] - redo) >> 10
    })
}

#[test]
fn page_images_stretch_the_default_interval_up_to_twice_the_pool() {
    assert!(Options::default().storage.stretches_checkpoints);
    let [stretched, next] = two_intervals(512 << 10, true, true);
    assert!((410..480).contains(&stretched) && (10..25).contains(&next), "{stretched}, {next}");
    let [writers_wait, _] = two_intervals(512 << 10, true, false);
    assert!((820..960).contains(&writers_wait), "{writers_wait}");
    let [limited, _] = two_intervals(64 << 10, true, true);
    assert!((118..133).contains(&limited), "{limited}");
    let [fixed, _] = two_intervals(512 << 10, false, true);
    assert!((10..26).contains(&fixed), "one image may overshoot the interval: {fixed}");
}

#[test]
fn as_much_log_is_kept_as_is_asked_for() {
    for retained in [0, 20_000, 40_000] {
        let (disk, database) =
            with_table(&quiet_options().log_segment_bytes(4096).retained_log_bytes(retained));
        write(&database, 100);
        database.checkpoint().unwrap();
        let names = disk.list().unwrap();
        let oldest =
            names.iter().find_map(|it| u64::from_str_radix(it.strip_prefix("log-")?, 16).ok());
        let kept = log_end(&database) - oldest.unwrap() * 4096;
        assert!((retained..retained + 2 * 4096).contains(&kept), "{kept} for {retained}");
    }
}

#[test]
fn consistency_checking_logs_four_bytes_for_a_changed_page() {
    let [plain, checked] = [false, true].map(|is_on| {
        let (_, database) = with_table(&quiet_options().consistency_checking(is_on));
        write(&database, 1);
        let before = log_end(&database);
        write(&database, 1);
        log_end(&database) - before
    });
    assert_eq!(checked, plain + 4);
}

#[test]
fn vacuum_runs_by_itself_only_if_it_may_and_there_is_enough_garbage() {
    for (is_on, deleted, is_due) in [(true, 520, true), (true, 480, false), (false, 520, false)] {
        let database = open(&SimDisk::default(), &quiet_options().auto_vacuum(is_on));
        let mut connection = database.connect();
        fill(&mut connection, &[], &vec![vec![]; 600]);
        connection.create_index("t", &latchwork::Index::btree("i").on("id")).unwrap();
        connection.retrying(|it| it.delete_where(&filter("id + 0 < $1").bind(deleted))).unwrap();
        drop(connection);
        database.table_layer().vacuum_step(&|| false).unwrap();
        let entries = database.connect().stats().unwrap()[0].indexes[0].entries;
        assert_eq!(entries, if is_due { 600 - deleted as u64 } else { 600 }, "{is_on}, {deleted}");
    }
}

#[test]
fn a_database_is_made_only_if_it_may_be() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("new");
    for (options, expected) in [
        (quiet_options().create_if_missing(false), NOT_FOUND),
        (quiet_options().page_size(1), MISUSE),
    ] {
        assert_eq!(
            (kind(&Database::open(&path, &options)), path.exists()),
            (expected.into(), false)
        );
    }
    Database::open(&path, &quiet_options()).unwrap().close().unwrap();
    assert_eq!(kind(&Database::open(&path, &quiet_options().create_if_missing(false))), OK);
}
