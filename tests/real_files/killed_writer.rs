//! A real process writes from several threads, and is killed after a seeded number of
//! acknowledgements.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use latchwork::{Database, Durability, Error, Options, Standby};

use crate::{create, found, index_stats, insert_one, small};

const WRITERS: i64 = 4;
const ROWS_PER_WRITER: i64 = 100_000;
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
        ["WRITER_LEVEL", "WRITER_ROUND"].map(|name| variable(name).parse::<i64>().unwrap());
    let options = options().durability(LEVELS[level as usize]).mapped_log(round % 2 == 0);
    let database = Database::open(variable("WRITER_PATH"), &options).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let mut connection = database.connect();
            let first = first_row(round, writer);
            scope.spawn(move || {
                for row in first..first + ROWS_PER_WRITER {
                    insert_one(&mut connection, row).unwrap();
                    println!("acknowledged {row}");
                }
            });
        }
    });
}

fn first_row(round: i64, writer: i64) -> i64 {
    (round * WRITERS + writer) * ROWS_PER_WRITER
}

fn start_writer(
    path: &Path,
    level: usize,
    round: i64,
) -> (Child, impl Iterator<Item = i64> + use<>) {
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
    create(&directory, &options()).close().unwrap();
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

        let database = Database::open(&directory, &options()).unwrap();
        assert_eq!(database.connect().check().unwrap(), []);
        for first in (0..WRITERS).map(|writer| first_row(round, writer)) {
            let own = first..first + ROWS_PER_WRITER;
            let promised = acknowledged.iter().filter(|row| own.contains(row)).count();
            let survivors = found(&database, first..first + promised as i64 + 10);
            // At any level a writer's survivors are its first rows, and at most one was in flight.
            assert!(
                survivors.iter().copied().eq(own.take(survivors.len()))
                    && survivors.len() <= promised + 1
            );
            assert!(
                survivors.len() >= promised || LEVELS[level] == Durability::Buffered,
                "round {round}"
            );
            kept.push(first..first + survivors.len() as i64);
        }
        database.connect().vacuum().unwrap();
        let total: usize = kept.iter().map(|rows| found(&database, rows.clone()).len()).sum();
        assert_eq!(total, kept.iter().cloned().flatten().count());
        assert_eq!(index_stats(&database).ntuples, total as i64);
    }
}

#[test]
fn another_process_may_back_up_and_ship_but_not_write() {
    let directory = new_database();
    let copy = tempfile::tempdir().unwrap();
    let (mut child, mut rows) = start_writer(directory.path(), 0, 0);
    let mut acknowledged: Vec<_> = rows.by_ref().take(300).collect();
    let error = Database::open(&directory, &options()).err().unwrap();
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
    let database = standby.database();
    assert_eq!(database.connect().check().unwrap(), []);
    assert!(acknowledged.iter().all(|&row| found(&database, row..row + 1) == [row]));
}
