//! Databases, connections and standbys: opening, closing, retrying and following.

use std::io::{self, Read};

use latchwork::{Database, Durability, Error, Index, Query, Standby, Type};
use latchwork_harness::{Fault, SimDisk};
use latchwork_proptests::{backup, open_database, open_sender, open_standby};

use crate::specimen::dump;
use crate::support::{
    NOT_FOUND, OK, cases, count, exactly, fill, filter, kind, open, quiet_options,
};

fn counter(disk: &SimDisk) -> Database {
    let database = open(disk, &quiet_options().durability(Durability::Synced));
    let mut connection = database.connect();
    fill(&mut connection, &[("n", Type::Integer)], &[vec![0.into()]]);
    connection.create_index("t", &Index::hash("id").on("id").unique()).unwrap();
    database
}

fn rows(database: &Database) -> u64 {
    count(&mut database.connect(), &Query::new("t")).unwrap()
}

#[test]
fn retrying_starts_again_after_each_conflict_and_reserves_its_keys_after_eight() {
    let database = counter(&SimDisk::default());
    let increment =
        |it: &mut latchwork::Transaction<'_>| it.update_where(&Query::new("t"), ["n = n + 1"]);
    let mut total = 0;
    for rivals in 0..=10 {
        let mut attempts = 0;
        let mut was_rival_kept_out = false;
        let outcome = database.connect().retrying(|it| {
            attempts += 1;
            if attempts <= rivals {
                was_rival_kept_out =
                    kind(&database.connect().retrying(increment)) == "SelfDeadlock";
            }
            increment(it)
        });
        total += attempts;
        assert_eq!(outcome.unwrap().rows, 1);
        assert_eq!((attempts, was_rival_kept_out), (rivals.min(8) + 1, rivals > 8));
        assert_eq!(count(&mut database.connect(), &filter("n = $1").bind(total)).unwrap(), 1);
    }
    let failed =
        database.connect().retrying(|it| it.insert("t", 1).and_then(|()| it.insert("t", 0)));
    assert!(
        matches!(failed, Err(Error::DuplicateKey { index, key, .. }) if (&*index, &*key) == ("id", "0"))
    );
    assert_eq!(rows(&database), 1);
}

#[test]
fn statements_say_how_many_rows_they_changed() {
    cases(4, |rng, _| {
        let mut connection = counter(&SimDisk::default()).connect();
        connection.create_index("t", &Index::btree("n").on("n")).unwrap();
        let mut it = connection.begin().unwrap();
        let mut model = std::collections::BTreeMap::from([(0, 0)]);
        for _ in 0..60 {
            let id = rng.i64(0..12);
            let n = rng.i64(0..3);
            let choice = rng.u8(..10);
            let matching = model.values().filter(|&&it| it == n).count() as u64;
            match choice {
                0 => assert_eq!(it.delete("n", n).unwrap(), matching),
                1 => assert_eq!(it.delete_where(&filter("n = ?").bind(n)).unwrap(), matching),
                2 => assert_eq!(it.update("n", n, [("n", n)]).unwrap().rows, matching),
                3 => assert_eq!(
                    it.upsert("id", id).unwrap(),
                    model.insert(id, *model.get(&id).unwrap_or(&-1)).is_none()
                ),
                _ => assert_eq!(it.upsert("id", (id, n)).unwrap(), model.insert(id, n).is_none()),
            }
            model.retain(|_, it| choice > 1 || *it != n);
            let found = it
                .get("id", id)
                .unwrap()
                .map(|row| row.get::<Option<i64>>("n").unwrap().unwrap_or(-1));
            assert_eq!(
                (found.as_ref(), it.count(&Query::new("t")).unwrap()),
                (model.get(&id), model.len() as u64)
            );
        }
    });
}

#[test]
fn a_database_closes_with_its_last_handle() {
    let role = |disk: &SimDisk| disk.peek("control").unwrap()[12];
    let disk = SimDisk::default();
    let database = counter(&disk);
    let mut connection = database.connect();
    let shown = {
        let transaction = connection.begin().unwrap();
        exactly(&(&database, &transaction, transaction.query(&Query::new("t")).unwrap()))
    } + &exactly(&connection);
    assert!(
        ["Database", "Transaction", "Rows", "Connection"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
    assert_eq!((kind(&database.close()), role(&disk)), ("InUse".into(), 1));
    drop(connection);
    assert_eq!(role(&disk), 0);
    let database = open(&disk, &quiet_options());
    disk.inject(Fault::ErrorForGood, 0);
    assert!(database.close().is_err());
}

#[test]
fn a_full_disk_is_told_from_a_failing_one() {
    for (fault, expected) in [(Fault::Full, "DiskFull"), (Fault::ErrorForGood, "Io")] {
        let disk = SimDisk::default();
        disk.inject(fault, 0);
        assert_eq!(kind(&open_database(disk, &quiet_options())), expected);
    }
}

#[test]
fn readers_and_backups_see_a_crashed_database_and_leave_it_as_it_is() {
    let disk = SimDisk::default();
    let _running = counter(&disk);
    let directory = dump(&disk);
    let options = quiet_options();
    let copy = tempfile::tempdir().unwrap();
    assert_eq!(kind(&Standby::open(&copy, &options).map(drop)), NOT_FOUND);
    latchwork::backup(&directory, &copy).unwrap();
    for path in [&directory, &copy] {
        let control = || std::fs::read(path.path().join("control")).unwrap();
        let before = control();
        let reader = Database::open_read_only(path, &options).unwrap();
        let refusal = kind(&reader.connect().retrying(|it| it.insert("t", 1)));
        assert!(rows(&reader) == 1 && ["ReadOnly", "IsStandby"].contains(&&*refusal), "{refusal}");
        assert_eq!(kind(&reader.close()), OK);
        assert_eq!(control(), before);
    }
    let restored = Standby::open(&copy, &options).unwrap().promote().unwrap();
    restored.connect().retrying(|it| it.insert("t", 1)).unwrap();
    assert_eq!(rows(&restored), 2);
}

/// Gives a few bytes at a time, is often interrupted, and at its end may fail.
struct Trickle<'a>(&'a [u8], fastrand::Rng, Option<io::ErrorKind>);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.1.usize(..40).min(buffer.len()) {
            0..10 => Err(io::ErrorKind::Interrupted.into()),
            _ if self.0.is_empty() => self.2.take().map_or(Ok(0), |kind| Err(kind.into())),
            count => self.0.read(&mut buffer[..count]),
        }
    }
}

#[test]
fn a_standby_follows_a_stream_in_any_pieces_and_knows_if_it_was_cut() {
    cases(3, |rng, _| {
        let disk = SimDisk::default();
        let copy = SimDisk::default();
        let primary = counter(&disk);
        backup(disk.clone(), &copy).unwrap();
        let mut standby = open_standby(copy.clone(), &quiet_options()).unwrap();
        primary.connect().retrying(|it| it.insert("t", 1)).unwrap();
        primary.sync().unwrap();
        let mut stream = Vec::new();
        let end = open_sender(disk, Some(standby.position())).unwrap().send(&mut stream).unwrap();

        let cut = &stream[..stream.len() - rng.usize(1..16)];
        let broken = Trickle(cut, rng.fork(), Some(io::ErrorKind::BrokenPipe));
        assert_eq!(kind(&standby.receive(broken)), "Io");
        let received = standby.receive(Trickle(cut, rng.fork(), None)).unwrap();
        assert!(received.was_cut && standby.position() < end);
        let received = standby.receive(Trickle(&stream, rng.fork(), None)).unwrap();
        assert_eq!(
            (received.was_cut, standby.position(), rows(&standby.database())),
            (false, end, 2)
        );
        let _reader = standby.database();
        assert_eq!(kind(&standby.close()), "InUse");
    });
}
