//! A real process writes from several threads, and is killed after a seeded number of
//! acknowledgements.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use latchwork::{Durability, Error, Options, Standby, Store};

use crate::{INDEX, found, small};

const WRITERS: u64 = 4;
const ROWS_PER_WRITER: u64 = 100_000;
const LEVELS: [Durability; 3] = [Durability::Synced, Durability::Written, Durability::Buffered];

fn options() -> Options {
    small().checkpoint_bytes(16 << 10).retained_log_bytes(8 << 20)
}

/// Runs only in the process that `start_writer` makes.
#[test]
#[ignore = "the other half of the tests in this file"]
fn writer_process() {
    let variable = |name| std::env::var(name).expect("started by another test");
    let [level, round] =
        ["WRITER_LEVEL", "WRITER_ROUND"].map(|name| variable(name).parse::<u64>().unwrap());
    let options = options().durability(LEVELS[level as usize]).mapped_log(round % 2 == 0);
    let store = Store::open(variable("WRITER_PATH"), &options).unwrap();
    let index = store.hash_index(INDEX).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let mut connection = index.connect();
            let first = first_row(round, writer);
            scope.spawn(move || {
                for row in first..first + ROWS_PER_WRITER {
                    connection.insert(&row.to_le_bytes(), row).unwrap();
                    println!("acknowledged {row}");
                }
            });
        }
    });
}

fn first_row(round: u64, writer: u64) -> u64 {
    (round * WRITERS + writer) * ROWS_PER_WRITER
}

fn start_writer(
    path: &Path,
    level: usize,
    round: u64,
) -> (Child, impl Iterator<Item = u64> + use<>) {
    let mut child = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "--exact", "killed_writer::writer_process"])
        .env("WRITER_PATH", path)
        .envs([("WRITER_LEVEL", level.to_string()), ("WRITER_ROUND", round.to_string())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    (child, lines.filter_map(|line| line.split_once("acknowledged ")?.1.parse().ok()))
}

fn new_database() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    Store::open(&directory, &options()).unwrap().create_hash_index(INDEX, 75).unwrap();
    directory
}

#[test]
fn no_acknowledged_write_is_lost() {
    let directory = new_database();
    let mut random = fastrand::Rng::with_seed(1);
    let mut kept = Vec::new();
    for round in 0..18 {
        let level = round as usize % LEVELS.len();
        let (mut child, mut rows) = start_writer(directory.path(), level, round);
        let wanted = random.usize(1..600);
        let mut acknowledged: Vec<_> = rows.by_ref().take(wanted).collect();
        assert_eq!(acknowledged.len(), wanted, "the writer died by itself");
        child.kill().unwrap();
        child.wait().unwrap();
        acknowledged.extend(rows);

        let mut index = Store::open(&directory, &options()).unwrap().hash_index(INDEX).unwrap();
        assert_eq!(index.check().unwrap(), []);
        for first in (0..WRITERS).map(|writer| first_row(round, writer)) {
            let own = first..first + ROWS_PER_WRITER;
            let promised = acknowledged.iter().filter(|row| own.contains(row)).count();
            let survivors = found(&index, first..first + promised as u64 + 10);
            // At any level a writer's survivors are its first rows, and at most one was in flight.
            assert!(
                survivors.iter().copied().eq(own.take(survivors.len()))
                    && survivors.len() <= promised + 1
            );
            assert!(
                survivors.len() >= promised || LEVELS[level] == Durability::Buffered,
                "round {round}"
            );
            kept.push(first..first + survivors.len() as u64);
        }
        index.connect().vacuum(|_| false).unwrap();
        let total: usize = kept.iter().map(|rows| found(&index, rows.clone()).len()).sum();
        assert_eq!(total, kept.iter().cloned().flatten().count());
        assert_eq!(index.stats().unwrap().ntuples, total as i64);
    }
}

#[test]
fn another_process_may_back_up_and_ship_but_not_write() {
    let directory = new_database();
    let copy = tempfile::tempdir().unwrap();
    let (mut child, mut rows) = start_writer(directory.path(), 0, 0);
    let mut acknowledged: Vec<_> = rows.by_ref().take(300).collect();
    let error = Store::open(&directory, &options()).err().unwrap();
    assert!(
        matches!(error, Error::InUse(_)) && error.to_string().contains("one writer at a time"),
        "{error}"
    );

    latchwork::backup(&directory, &copy).unwrap();
    let mut standby = Standby::open(&copy, &options()).unwrap();
    acknowledged.extend(rows.by_ref().take(300));
    let mut stream = Vec::new();
    latchwork::LogSender::open(&directory, Some(standby.position()))
        .unwrap()
        .send(&mut stream)
        .unwrap();
    child.kill().unwrap();
    child.wait().unwrap();

    standby.receive(&stream[..]).unwrap();
    let mut index = standby.hash_index(INDEX).unwrap();
    assert_eq!(index.check().unwrap(), []);
    assert!(acknowledged.iter().all(|&row| found(&index, row..row + 1) == [row]));
}
