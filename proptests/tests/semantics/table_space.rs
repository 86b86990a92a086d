//! How much room tables and hash indexes take, and when vacuum gives it back.

use latchwork::{Connection, Error, Index, Query, Table, TableStats, Type, Value};
use latchwork_facade::disk::Disk;
use latchwork_harness::{Fault, SimDisk};
use latchwork_lab::driver::HashDriver;
use latchwork_storage::index::hash::HashShape;

use crate::support::{cases, count, fill, filter, open, pick, quiet_options};

fn stats(connection: &mut Connection) -> TableStats {
    connection.stats().unwrap().remove(0)
}

fn delete(connection: &mut Connection, condition: String) {
    connection.retrying(|it| it.delete_where(&filter(&condition))).unwrap();
}

#[test]
fn a_hash_index_has_the_buckets_and_the_file_that_its_count_calls_for() {
    cases(10, |rng, _| {
        let disk = SimDisk::default();
        let ffactor = rng.u32(1..6);
        let entries = rng.u64(1..2000);
        let keys = pick(rng, &[3, u64::MAX]);
        let shape = HashShape {
            entries_per_page: 4,
            extension: 3,
            ffactor: Some(ffactor),
            ..HashShape::new(75, 1)
        };
        let database = open(&disk, &quiet_options().page_size(1024));
        let index = HashDriver::create(database.engine(), 1, &shape, 1).unwrap();
        let load = || {
            let mut connection = index.connect();
            (0..entries)
                .for_each(|row| connection.insert(&(row % keys).to_le_bytes(), row).unwrap());
            connection.close().unwrap();
            index.stats().unwrap()
        };
        let loaded = load();
        assert_eq!(u64::from(loaded.buckets), entries.div_ceil(ffactor.into()));
        // The last splits before a splitpoint each add an extension's worth of its pages.
        let step_after =
            |buckets: u64| if buckets < 512 { buckets } else { 1 << (buckets.ilog2() - 2) };
        let mut splitpoints = std::iter::successors(Some(1), |&end| Some(end + step_after(end)));
        let allocated = splitpoints.find(|&end| end >= loaded.buckets.into()).unwrap();
        let splits_left = allocated - u64::from(loaded.buckets) + 1;
        let ahead = step_after(allocated).saturating_sub(3 * splits_left);
        assert_eq!((loaded.pages + ahead) * 1024, disk.peek("data-1").unwrap().len() as u64);
        let needed = u64::from(loaded.buckets) + u64::from(loaded.overflow_pages);
        assert!((needed..needed * 2 + 6).contains(&loaded.pages), "{loaded:?}");

        index.connect().vacuum(|_| true).unwrap();
        let emptied = index.stats().unwrap();
        assert_eq!((emptied.ntuples, emptied.overflow_pages), (0, 0));
        assert_eq!(load().pages, loaded.pages, "freed pages are used again");
    });
}

#[test]
fn four_rows_of_the_largest_size_that_stays_in_line_fit_a_page() {
    for page_size in [1024, 2048, 8192] {
        let mut connection =
            open(&SimDisk::default(), &quiet_options().page_size(page_size)).connect();
        let mut of_size = |size| {
            let mut bytes = vec![0; size];
            fastrand::Rng::with_seed(0).fill(&mut bytes);
            fill(&mut connection, &[("b", Type::Bytes)], &vec![vec![Value::Bytes(bytes)]; 4]);
            let stats = stats(&mut connection);
            connection.drop_table("t").unwrap();
            stats
        };
        let sizes = (page_size / 4 - 48..=page_size / 4).rev().step_by(2);
        let largest = sizes.map(&mut of_size).position(|stats| stats.large_value_pages == 0);
        let largest = page_size / 4 - 2 * largest.expect("under a quarter of a page stays in line");
        assert_eq!(of_size(largest).pages, of_size(1).pages, "rows of {largest} bytes");
    }
}

#[test]
fn vacuum_falls_due_at_five_hundred_versions_and_a_fifth_of_the_rows() {
    cases(3, |rng, _| {
        let database = open(&SimDisk::default(), &quiet_options().auto_vacuum(true));
        let mut connection = database.connect();
        let mut live = rng.i64(2200..3500);
        fill(&mut connection, &[], &vec![Vec::new(); live as usize]);
        connection.create_index("t", &Index::btree("i").on("id")).unwrap();
        let entries_after_a_step = |connection: &mut Connection| {
            // Statistics have the connection report what it has counted.
            stats(connection);
            database.table_layer().vacuum_step(&|| false).unwrap();
            stats(connection).indexes[0].entries as i64
        };
        for _ in 0..2 {
            let before = live;
            let due = (1..).find(|&dead| dead >= 500 + (before - dead) / 5).unwrap();
            live -= due;
            delete(&mut connection, format!("id > {live}"));
            assert_eq!(entries_after_a_step(&mut connection), before, "one short of {due}");
            delete(&mut connection, format!("id = {live}"));
            assert_eq!(entries_after_a_step(&mut connection), live, "{due} of {before} are dead");
        }
    });
}

#[test]
fn a_table_reuses_the_room_that_vacuum_frees_even_after_reopening() {
    let seen = cases(8, |rng, seen| {
        let disk = SimDisk::default();
        let reopens = rng.bool();
        let rows = rng.i64(300..600);
        let fillfactor = rng.u8(50..=100);
        let size = pick(rng, &[20, 100]);
        let mut connection = open(&disk, &quiet_options()).connect();
        let table = Table::new("t").column("id", Type::Integer).column("b", Type::Bytes);
        connection.create_table(&table.fillfactor(fillfactor)).unwrap();
        let insert = |connection: &mut Connection, count| {
            let row = |id| (id, vec![id as u8; size]);
            connection
                .retrying(|it| (0..count).try_for_each(|id| it.insert("t", row(id))))
                .unwrap();
            stats(connection)
        };
        let full = insert(&mut connection, rows);
        let room = |pages: u64| pages * 4096 * u64::from(fillfactor) / 100;
        let fits = room(full.pages.saturating_sub(3))..=room(full.pages);
        assert!(fits.contains(&full.used_bytes), "at {fillfactor}: {full:?}");
        delete(&mut connection, "id % 2 = 0".into());
        connection.vacuum().unwrap();
        if reopens {
            drop(connection);
            connection = open(&disk, &quiet_options()).connect();
        }
        assert!(insert(&mut connection, rows / 2).pages <= full.pages + 1, "{full:?}");
        seen.note(reopens);
    });
    seen.expect(&["true", "false"]);
}

#[test]
fn a_database_that_cannot_begin_to_write_is_read_and_checked_and_writes_later() {
    let disk = SimDisk::default();
    let options = quiet_options();
    fill(&mut open(&disk, &options).connect(), &[], &vec![Vec::new(); 40]);
    // Without its spare control files, opening needs the disk to grow.
    let spare = disk
        .list()
        .unwrap()
        .into_iter()
        .filter(|name| name.starts_with("control") && name != "control");
    spare.for_each(|name| disk.remove(&name).unwrap());
    disk.inject(Fault::Full, 0);
    let database = open(&disk, &options);
    let mut connection = database.connect();
    assert_eq!(count(&mut connection, &Query::new("t")).unwrap(), 40);
    assert_eq!(connection.check().unwrap(), []);
    database.engine().checkpoint_step().unwrap();
    assert!(matches!(connection.retrying(|it| it.insert("t", 40)), Err(Error::DiskFull { .. })));
    disk.heal();
    connection.retrying(|it| it.insert("t", 40)).unwrap();
    database.sync().unwrap();
    let mut recovered = open(&disk.after_restart(), &options).connect();
    assert_eq!(count(&mut recovered, &Query::new("t")).unwrap(), 41);
}

#[test]
fn buckets_get_their_pages_by_doublings_and_past_512_by_quarters() {
    let shape = HashShape { ffactor: Some(1), extension: 1, ..HashShape::new(75, 1) };
    let database = open(&SimDisk::default(), &quiet_options().page_size(1024));
    let index = HashDriver::create(database.engine(), 1, &shape, 1).unwrap();
    let mut rows = 0_u64;
    for (buckets, allocated) in
        [(3, 4), (512, 512), (513, 640), (1024, 1024), (1025, 1280), (1800, 2048)]
    {
        let mut connection = index.connect();
        (rows..buckets).for_each(|row| connection.insert(&row.to_le_bytes(), row).unwrap());
        connection.close().unwrap();
        rows = buckets;
        assert_eq!(index.stats().unwrap().pages, 1 + allocated, "{buckets} buckets");
    }
}
