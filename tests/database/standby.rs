//! Reading tables on a standby, and promoting it.

use latchwork::{Error, LogSender, Standby};

use super::*;

struct Pair {
    primary: Database,
    standby: Standby,
    directories: [TempDir; 2],
}

impl Pair {
    fn new() -> (Self, Connection, Connection) {
        let (source, primary) = open(&small().retained_log_bytes(1 << 30));
        let copy = tempfile::tempdir().unwrap();
        let writer = pairs(&primary, [(1, 10), (2, 20)]);
        primary.sync().and(latchwork::backup(&source, &copy)).unwrap();
        let standby = Standby::open(&copy, &small()).unwrap();
        let reader = standby.database().connect();
        (Self { primary, standby, directories: [source, copy] }, writer, reader)
    }

    fn ship(&mut self) {
        let mut stream = Vec::new();
        self.primary.sync().unwrap();
        LogSender::open(&self.directories[0], Some(self.standby.position()))
            .unwrap()
            .send(&mut stream)
            .unwrap();
        self.standby.receive(&stream[..]).unwrap();
    }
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
