//! How large a database is, and how it gets smaller.

use std::time::{Duration, Instant};

use latchwork::IndexKind;

use super::*;

#[test]
fn an_empty_database_fits_one_mib_with_its_log() {
    let (directory, database) = open(&Options::default());
    drop(pairs(&database, []));
    assert!(bytes_in(&directory, "") <= 1 << 20);
    database.close().unwrap();
    assert!(bytes_in(&directory, "") <= 1 << 20);
}

#[test]
fn a_million_small_rows_and_an_index_fit_75_mb() {
    for kind in [IndexKind::BTree, IndexKind::Hash] {
        let (directory, database) = open(&quick().consistency_checking(false));
        let mut connection = database.connect();
        let mut random = fastrand::Rng::with_seed(0);
        connection
            .create_table(
                &Table::new("test").column("key", Type::Integer).column("payload", Type::Bytes),
            )
            .unwrap();
        connection.create_index("test", &Index::new("by_key", kind).on("key")).unwrap();
        let mut row = || (random.i64(..), random.u128(..).to_le_bytes());
        connection
            .retrying(|it| (0..1_000_000).try_for_each(|_| it.insert("test", row())))
            .unwrap();
        drop((connection, database));
        let size = bytes_in(&directory, "") - bytes_in(&directory, "log-");
        assert!(bytes_in(&directory, "log-") <= 17 << 20, "one segment, and the reserve");
        println!("{size} bytes with a {} index", kind.name());
        assert!(size <= 75_000_000, "{size}");
    }
}

#[test]
fn a_transaction_may_be_larger_than_the_pool() {
    let (_directory, database) = open(&small().checkpoint_bytes(256 << 10));
    let mut connection = pairs(&database, (0..20_000).map(|n| (n, 0)));
    connection.begin().unwrap().delete_where(&all()).unwrap();
    connection.retrying(|it| it.update_where(&all(), ["id = -id - 1"])).unwrap();
    let stats = checked_stats(&mut connection);
    assert!(stats.rows == 20_000 && stats.pages > 5 * 128);
}

fn move_every_key(connection: &mut Connection) {
    connection.retrying(|it| it.update_where(&all(), ["id = id + 5000"])).unwrap();
}

#[test]
fn a_table_under_steady_updates_stops_growing_by_itself() {
    let (directory, database) = open(&small().auto_vacuum(true));
    let mut connection = pairs(&database, (0..2000).map(|n| (n, 0)));
    let mut sizes = Vec::new();
    for _ in 0..16 {
        move_every_key(&mut connection);
        let give_up = Instant::now() + Duration::from_secs(60);
        while connection.stats().unwrap()[0].indexes[0].entries > 2000 {
            assert!(Instant::now() < give_up, "vacuum never came");
            std::thread::sleep(Duration::from_millis(20));
        }
        sizes.push(bytes_in(&directory, "data-"));
    }
    assert!(sizes[15] <= sizes[4] * 11 / 10, "{sizes:?}");
}

#[test]
fn it_also_stops_growing_under_a_program_that_lives_only_briefly() {
    let (directory, database) = open(&small());
    drop((pairs(&database, (0..2000).map(|n| (n, 0))), database));
    let run = |_| {
        move_every_key(
            &mut Database::open(&directory, &small().auto_vacuum(true)).unwrap().connect(),
        );
        bytes_in(&directory, "data-")
    };
    let sizes = Vec::from_iter((0..30).map(run));
    assert!(sizes[29] <= sizes[6] * 11 / 10, "{sizes:?}");
}

#[test]
fn heap_only_updates_need_no_vacuum() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (0..10).map(|n| (n, 0)));
    for n in 0..5000 {
        connection.retrying(|it| it.update("by_id", n % 10, [("value", n)])).unwrap();
    }
    let stats = checked_stats(&mut connection);
    assert_eq!((stats.pages, stats.heap_only_updates), (2, 5000));
}

#[test]
fn compact_gives_space_back_and_an_older_reader_goes_on() {
    let (directory, database) = open(&small().checkpoint_bytes(1 << 20));
    let mut connection = pairs(&database, (0..30_000).map(|n| (n, n)));
    let mut other = database.connect();
    connection.create_index("test", &Index::hash("by_value").on("value")).unwrap();
    let reader = other.begin().unwrap();
    let before = bytes_in(&directory, "data-");
    connection.retrying(|it| it.delete_where(&all().filter("id % 100 <> 0"))).unwrap();
    connection.compact().unwrap();
    assert_eq!(reader.prefix("by_id", ()).unwrap().filter(Result::is_ok).count(), 30_000);
    drop(reader);
    connection.compact().unwrap();
    let after = bytes_in(&directory, "data-");
    assert!(after < before / 10, "from {before} to {after}");
    // Two segments in use, and four in the reserve for a full disk.
    let log = bytes_in(&directory, "log-");
    assert!(log <= 6 * (64 << 10), "the log has {log} bytes");
    assert!(contents(&mut connection).into_iter().eq((0..300).map(|n| (n * 100, n * 100))));
    assert_eq!(checked_stats(&mut connection).indexes[1].entries, 300);
}

#[test]
fn refused_rows_are_garbage_that_vacuum_hears_of() {
    let (directory, database) = open(&small());
    drop((pairs(&database, [(1, 0)]), database));
    let run = |_| {
        let mut connection =
            Database::open(&directory, &small().auto_vacuum(true)).unwrap().connect();
        (0..1200).for_each(|_| {
            assert_fails(connection.retrying(|it| it.insert("test", (1, 0))), "already")
        });
        drop(connection);
        bytes_in(&directory, "data-")
    };
    let sizes = Vec::from_iter((0..6).map(run));
    assert!(sizes[5] < 2 * sizes[0], "{sizes:?}");
}

#[test]
fn lookups_remove_the_dead_entries_that_they_pass() {
    let (_directory, database) = open(&small());
    let mut connection = pairs(&database, (0..1000).map(|n| (n, 0)));
    let pop = |transaction: &mut latchwork::Transaction<'_>| {
        let first = transaction.prefix("by_id", ())?.next().unwrap()?;
        transaction.delete("by_id", first.get::<i64>("id")?)
    };
    (0..999).for_each(|_| assert_eq!(connection.retrying(pop).unwrap(), 1));
    assert!(checked_stats(&mut connection).indexes[0].entries < 400);

    connection.create_index("test", &Index::hash("key").on("id").unique()).unwrap();
    connection.create_index("test", &Index::btree("by_value").on("value")).unwrap();
    let mut transaction = connection.begin().unwrap();
    (1..1000)
        .for_each(|n| assert_eq!(transaction.update("key", 999, [("value", n)]).unwrap().rows, 1));
    transaction.commit().unwrap();
    assert_eq!(contents(&mut connection), [(999, 999)]);
    assert!(checked_stats(&mut connection).indexes[1].entries < 100);
}
