//! Backup, standby and promotion, and the streams that a standby refuses.

use latchwork::{Database, Error, LogSender, Options, Refusal, Standby};
use tempfile::TempDir;

use crate::{assert_holds, copy_of, create, found, index_stats, insert, insert_one, small};

struct Primary {
    database: Database,
    directory: TempDir,
}

fn retaining() -> Options {
    small().retained_log_bytes(64 << 20)
}

impl Primary {
    fn with_100_rows(options: &Options) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let primary = Self { database: create(&directory, options), directory };
        primary.insert(0..100);
        primary
    }

    fn open(directory: TempDir) -> Self {
        Self { database: Database::open(&directory, &retaining()).unwrap(), directory }
    }

    fn close(self) -> TempDir {
        self.database.close().unwrap();
        self.directory
    }

    fn promoted((standby, directory): (Standby, TempDir)) -> Self {
        Self { database: standby.promote().unwrap(), directory }
    }

    fn insert(&self, rows: std::ops::Range<i64>) {
        insert(&self.database, rows);
        self.database.sync().unwrap();
    }

    fn standby(&self) -> (Standby, TempDir) {
        let directory = tempfile::tempdir().unwrap();
        latchwork::backup(&self.directory, &directory).unwrap();
        (Standby::open(&directory, &retaining()).unwrap(), directory)
    }

    fn stream(&self, from: Option<u64>) -> Vec<u8> {
        let mut stream = Vec::new();
        LogSender::open(&self.directory, from).unwrap().send(&mut stream).unwrap();
        stream
    }
}

#[track_caller]
fn refusal(standby: &mut Standby, stream: &[u8]) -> Refusal {
    match standby.receive(stream) {
        Err(Error::StreamRefused(refusal)) => refusal,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn a_standby_follows_through_a_pipe_while_it_is_read() {
    let primary = Primary::with_100_rows(&retaining().checkpoint_bytes(64 << 10));
    let (mut standby, directory) = primary.standby();
    let replica = standby.database();
    let (reader, mut writer) = std::io::pipe().unwrap();
    let mut sender = LogSender::open(&primary.directory, Some(standby.position())).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| standby.receive(reader).unwrap());
        for round in 1..50 {
            primary.insert(round * 100..(round + 1) * 100);
            sender.send(&mut writer).unwrap();
            assert_eq!(found(&replica, 0..100).len(), 100);
        }
        drop(writer);
    });
    assert_holds(&replica, 0..5000);
    assert_eq!(index_stats(&replica), index_stats(&primary.database));
    assert!(matches!(insert_one(&mut replica.connect(), 1), Err(Error::IsStandby)));
    drop(replica);
    standby.close().unwrap();

    assert!(matches!(Database::open(&directory, &small()), Err(Error::IsStandby)));
    let promoted = Primary::promoted((Standby::open(&directory, &small()).unwrap(), directory));
    promoted.insert(5000..5100);
    assert_holds(&promoted.database, 0..5100);
}

#[test]
fn a_stream_may_be_cut_anywhere_and_may_overlap() {
    let primary = Primary::with_100_rows(&retaining());
    let (mut standby, _directory) = primary.standby();
    primary.insert(100..400);
    let stream = primary.stream(None);
    for length in (100..stream.len()).step_by(997).chain([stream.len()]) {
        standby.receive(&stream[..length]).unwrap();
    }
    assert_holds(&standby.database(), 0..400);
}

#[test]
fn wrong_streams_are_refused_and_do_no_harm() {
    let primary = Primary::with_100_rows(&retaining());
    let other = Primary::with_100_rows(&retaining());
    let (mut standby, _directory) = primary.standby();
    primary.insert(100..200);
    assert_eq!(refusal(&mut standby, b""), Refusal::NotAStream);
    assert_eq!(refusal(&mut standby, &[7; 500]), Refusal::NotAStream);
    assert_eq!(refusal(&mut standby, &other.stream(None)), Refusal::OtherDatabase);
    let too_late = primary.stream(Some(standby.position() + 1));
    assert!(matches!(refusal(&mut standby, &too_late), Refusal::Gap { .. }));
    let mut damaged = primary.stream(Some(standby.position()));
    damaged[3000] ^= 1;
    assert!(matches!(refusal(&mut standby, &damaged), Refusal::BadRecord { .. }));
    standby.receive(&primary.stream(None)[..]).unwrap();
    assert_holds(&standby.database(), 0..200);
}

#[test]
fn a_standby_follows_a_promotion_unless_it_has_gone_further() {
    let old = Primary::with_100_rows(&retaining());
    let [chosen, rival, mut behind, mut ahead] = [(); 4].map(|()| old.standby());
    let new = Primary::promoted(chosen);
    let rival = Primary::promoted(rival);
    old.insert(1000..1100);
    new.insert(100..300);
    rival.insert(2000..2400);

    ahead.0.receive(&old.stream(None)[..]).unwrap();
    assert!(matches!(refusal(&mut ahead.0, &new.stream(None)), Refusal::Diverged { .. }));
    behind.0.receive(&new.stream(None)[..]).unwrap();
    for other in [&old, &rival] {
        assert!(matches!(refusal(&mut behind.0, &other.stream(None)), Refusal::Diverged { .. }));
    }
    assert_holds(&behind.0.database(), 0..300);
}

/// A copied directory has the same identity and timeline, so only its log gives it away.
#[test]
fn a_copy_of_the_primary_that_took_its_own_writes_has_diverged() {
    for (original_rows, twin_rows) in [(0, 10), (10, 10), (200, 10), (3000, 10), (3000, 5000)] {
        for copies_while_open in [false, true] {
            let mut original = Primary::with_100_rows(&retaining());
            let twin = if copies_while_open {
                Primary::open(copy_of(&original.directory))
            } else {
                let directory = original.close();
                let copy = copy_of(&directory);
                original = Primary::open(directory);
                Primary::open(copy)
            };
            let (follower, directory) = original.standby();
            drop(follower);
            // It keeps no more log than it needs.
            let mut follower = Standby::open(&directory, &small()).unwrap();
            original.insert(1000..1000 + original_rows);
            original.database.checkpoint().unwrap();
            follower.receive(&original.stream(None)[..]).unwrap();
            drop(follower);
            twin.insert(10_000..10_000 + twin_rows);

            let follower = Standby::open(&directory, &small()).unwrap();
            let (latecomer, _directory) = original.standby();
            for mut standby in [follower, latecomer] {
                for from in [None, Some(1001)] {
                    let refusal = refusal(&mut standby, &twin.stream(from));
                    assert!(matches!(refusal, Refusal::Diverged { .. }), "{refusal}");
                    standby.receive(&original.stream(from)[..]).unwrap();
                }
            }
        }
    }
}

/// The promoted backup's log starts with zeros where the older standby has records.
#[test]
fn log_that_the_sender_never_had_is_no_divergence() {
    let old = Primary::with_100_rows(&retaining());
    let (mut standby, _directory) = old.standby();
    old.database.checkpoint().unwrap();
    let new = Primary::promoted(old.standby());
    standby.receive(&old.stream(None)[..]).unwrap();
    new.insert(100..200);
    standby.receive(&new.stream(None)[..]).unwrap();
    assert_holds(&standby.database(), 0..200);
}

#[test]
fn a_sender_starts_anywhere_up_to_the_real_end_of_the_log() {
    let primary = Primary::with_100_rows(&retaining());
    let stale_note = std::fs::read(primary.directory.path().join("durable")).unwrap();
    primary.insert(100..200);
    let (standby, backup) = primary.standby();
    let end = standby.position();
    let after_power_loss = copy_of(&primary.directory);
    std::fs::write(after_power_loss.path().join("durable"), stale_note).unwrap();
    for source in [&primary.directory, &after_power_loss, &backup] {
        for from in [end - 1, end] {
            let mut sender = LogSender::open(source, Some(from)).unwrap();
            assert_eq!(sender.send(&mut Vec::new()).unwrap(), end);
        }
        for from in [end + 1, u64::MAX] {
            assert!(matches!(LogSender::open(source, Some(from)), Err(Error::InvalidOption(_))));
        }
    }
}

#[test]
fn a_standby_behind_the_retained_log_is_told_so() {
    let primary = Primary::with_100_rows(&small());
    let (mut standby, _directory) = primary.standby();
    primary.insert(100..3000);
    primary.database.checkpoint().unwrap();
    let mut sender = LogSender::open(&primary.directory, Some(standby.position())).unwrap();
    assert!(matches!(sender.send(&mut Vec::new()), Err(Error::LogGone { .. })));
    assert!(matches!(refusal(&mut standby, &primary.stream(None)), Refusal::Gap { .. }));
    assert!(matches!(
        latchwork::backup(&primary.directory, &primary.directory),
        Err(Error::InUse(_))
    ));
}

fn log_files(directory: &TempDir) -> usize {
    let names = std::fs::read_dir(directory).unwrap().map(|file| file.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("log-")).count()
}

#[test]
fn a_sender_holds_the_log_that_it_has_yet_to_send_and_no_more() {
    let primary = Primary::with_100_rows(&small().checkpoint_bytes(64 << 10));
    let (mut standby, _directory) = primary.standby();
    let oldest = || LogSender::open(&primary.directory, None).unwrap().position();
    let start = standby.position();
    let mut sender = LogSender::open(&primary.directory, Some(start)).unwrap();
    primary.insert(100..3000);
    primary.database.checkpoint().unwrap();
    let mut stream = Vec::new();
    let sent = sender.send(&mut stream).unwrap();
    standby.receive(&stream[..]).unwrap();
    assert_holds(&standby.database(), 0..3000);

    primary.insert(3000..4000);
    primary.database.checkpoint().unwrap();
    assert!((start + 1..=sent).contains(&oldest()));
    drop(sender);
    primary.database.checkpoint().unwrap();
    assert!(oldest() > sent);
}

#[test]
fn a_sender_that_stalls_holds_no_more_than_the_limit() {
    let options = small().checkpoint_bytes(32 << 10).max_held_log_bytes(128 << 10);
    let primary = Primary::with_100_rows(&options);
    let mut sender = LogSender::open(&primary.directory, None).unwrap();
    let mut most = 0;
    for round in 1..100 {
        primary.insert(round * 100..(round + 1) * 100);
        primary.database.checkpoint().unwrap();
        most = most.max(log_files(&primary.directory));
    }
    // Four are held, and the others are in use or spare.
    assert!((5..=8).contains(&most), "{most}");
    assert!(matches!(sender.send(&mut Vec::new()), Err(Error::LogGone { .. })));
}

#[test]
fn a_backup_that_fails_or_is_killed_does_not_block_the_next() {
    let primary = Primary::with_100_rows(&small());
    let broken = copy_of(&primary.directory);
    std::fs::create_dir(broken.path().join("data-9")).unwrap();
    let target = tempfile::tempdir().unwrap();
    assert!(matches!(latchwork::backup(&broken, &target), Err(Error::Io { .. })));
    let left = std::fs::read_dir(&target).unwrap().map(|file| file.unwrap().file_name());
    assert_eq!(Vec::from_iter(left), ["lock"]);

    for name in ["control.unfinished", "data-2", "data-77", "log-0000000000ff", "notes.txt"] {
        std::fs::write(target.path().join(name), [7; 100_000]).unwrap();
    }
    assert!(matches!(Database::open(&target, &small()), Err(Error::Damaged(_))));
    latchwork::backup(&primary.directory, &target).unwrap();
    assert!(!target.path().join("data-77").exists() && target.path().join("notes.txt").exists());
    assert_holds(&Standby::open(&target, &small()).unwrap().database(), 0..100);
    assert!(matches!(latchwork::backup(&primary.directory, &target), Err(Error::AlreadyExists(_))));
}
