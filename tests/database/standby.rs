//! Reading tables on a standby, and promoting it.

use std::io::Read;
use std::sync::mpsc;
use std::time::Duration;

use latchwork::{Error, LogSender, Standby};

use super::*;

struct Pair {
    primary: Database,
    standby: Standby,
    directories: [TempDir; 2],
}

impl Pair {
    /// Its replay soon gives up waiting for readers.
    fn new() -> (Self, Connection, Connection) {
        Self::waiting(Duration::from_millis(1))
    }

    fn waiting(limit: Duration) -> (Self, Connection, Connection) {
        let (source, primary) = open(&small().retained_log_bytes(1 << 30));
        let copy = tempfile::tempdir().unwrap();
        let writer = pairs(&primary, [(1, 10), (2, 20)]);
        primary.sync().and(latchwork::backup(&source, &copy)).unwrap();
        let standby = Standby::open(&copy, &small().replay_wait(limit)).unwrap();
        let reader = standby.database().connect();
        (Self { primary, standby, directories: [source, copy] }, writer, reader)
    }

    fn stream(&self) -> Vec<u8> {
        let mut stream = Vec::new();
        self.primary.sync().unwrap();
        LogSender::open(&self.directories[0], Some(self.standby.position()))
            .unwrap()
            .send(&mut stream)
            .unwrap();
        stream
    }

    fn ship(&mut self) {
        let stream = self.stream();
        self.standby.receive(&stream[..]).unwrap();
    }
}

/// Gives its bytes a few at a time, and says when it has been read to the end.
struct Announcing<'a>(&'a [u8], mpsc::Sender<()>);

impl Read for Announcing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.0.is_empty() {
            self.1.send(()).unwrap();
        }
        self.0.read(&mut buffer[..100])
    }
}

#[test]
fn replay_waits_for_a_snapshot_and_goes_on_receiving() {
    let removals: [fn(&mut Connection); 4] = [
        |it| it.retrying(|it| it.update("by_id", 1, [("value", 11)])).map(drop).unwrap(),
        |it| it.retrying(|it| it.delete("by_id", 2)).map(drop).unwrap(),
        |it| it.drop_index("by_id").unwrap(),
        |it| it.compact().unwrap(),
    ];
    for remove in removals {
        let (mut pair, mut writer, mut reader) = Pair::waiting(Duration::MAX);
        let snapshot = reader.begin().unwrap();
        remove(&mut writer);
        writer.vacuum().unwrap();
        writer.retrying(|it| it.insert_all("test", (100..400).map(|id| (id, id)))).unwrap();
        let stream = pair.stream();
        let (announce, has_been_read) = mpsc::channel();
        std::thread::scope(|threads| {
            threads.spawn(|| pair.standby.receive(Announcing(&stream, announce)).unwrap());
            has_been_read.recv().unwrap();
            let seen = [snapshot.prefix("by_id", ()), snapshot.query(&all())].map(sorted_pairs);
            drop(snapshot);
            assert_eq!(seen, [[(1, 10), (2, 20)]; 2]);
        });
        assert_eq!(contents(&mut reader), contents(&mut writer));
    }
}

#[test]
fn what_arrives_during_a_wait_is_replayed_before_an_error_is_reported() {
    let (mut pair, mut writer, mut reader) = Pair::new();
    let mut other = pair.standby.database().connect();
    let _forgotten = other.begin().unwrap();
    writer.retrying(|it| it.delete("by_id", 2)).and_then(|_| writer.vacuum()).unwrap();
    writer.retrying(|it| it.insert("test", (3, 30))).unwrap();
    let stream = [pair.stream(), vec![0xff; 200]].concat();
    let (announce, _listener) = mpsc::channel();
    let refused = pair.standby.receive(Announcing(&stream, announce));
    assert!(matches!(refused, Err(Error::StreamRefused(_))), "{refused:?}");
    assert_eq!(contents(&mut reader), [(1, 10), (3, 30)]);
}

#[test]
fn a_snapshot_stays_the_same_until_its_rows_are_cleaned_up() {
    let (mut pair, mut writer, mut reader) = Pair::new();
    let mut snapshot = reader.begin().unwrap();
    assert!(matches!(snapshot.insert("test", (3, 30)), Err(Error::IsStandby)));
    writer
        .retrying(|it| it.update("by_id", 1, [("value", 11)]).and(it.delete("by_id", 2)))
        .unwrap();
    pair.ship();
    assert_eq!(sorted_pairs(snapshot.prefix("by_id", ())), [(1, 10), (2, 20)]);
    writer.vacuum().unwrap();
    pair.ship();
    assert!(matches!(snapshot.get("by_id", 2), Err(Error::ReadTooOld)));
    assert!(matches!(snapshot.count(&all()), Err(Error::ReadTooOld)));
    drop(snapshot);
    assert_eq!(contents(&mut reader), [(1, 11)]);
    assert_eq!(reader.check().unwrap(), []);
}

#[test]
fn a_dropped_table_is_never_read_as_empty_or_damaged() {
    let (mut pair, mut writer, mut reader) = Pair::new();
    let snapshot = reader.begin().unwrap();
    writer.drop_table("test").unwrap();
    pair.ship();
    assert!(matches!(snapshot.count(&all()), Err(Error::ReadTooOld)));
    assert!(matches!(snapshot.get("by_id", 1), Err(Error::ReadTooOld)));
}

#[test]
fn promotion_rolls_back_what_was_unfinished() {
    let (mut pair, mut writer, mut reader) = Pair::new();
    writer.create_index("test", &Index::hash("by_value").on("value").unique()).unwrap();
    let mut unfinished = writer.begin().unwrap();
    unfinished.insert("test", (3, 30)).and(unfinished.delete("by_id", 1)).unwrap();
    pair.ship();
    assert!(reader.begin().unwrap().get("by_value", 20).unwrap().is_some());
    pair.standby.promote().unwrap();
    reader
        .retrying(|it| it.insert("test", (3, 30)).and(it.update("by_value", 10, [("value", 11)])))
        .unwrap();
    assert_eq!(contents(&mut reader), [(1, 11), (2, 20), (3, 30)]);
    assert_eq!(reader.check().unwrap(), []);
}
