//! A standby's replay waiting for its readers, while its stream goes on arriving.

use std::io::Read;
use std::sync::Mutex;

use latchwork::{Connection, Database, Standby};
use latchwork_facade::time::{Duration, Instant};
use latchwork_harness::{Bug, Cast, Limit, Outcome, Play, Scenario, SimDisk, Suite, ensure};

use crate::fixture::isolation::Rows;
use crate::fixture::isolation::TableOp::{Get, Increment};
use crate::fixture::replica::Recorder;
use crate::fixture::shorthand::{open_database, open_standby};
use crate::fixture::table::{self, TableLayout, audit, commit, perform};
use crate::fixture::{BuiltOnce, OrBroken, TWO_PAUSES_OF_REPLAY, locked};

pub(super) fn add(suite: &mut Suite) {
    let about = "Replay waits for a reader of what it removes, and loses nothing that arrives then";
    suite
        .scenario(
            Scenario::new("standby/replay-waits-for-reader", about, patient_replay)
                .pct(300)
                .accepts(Limit::ManyTimeouts)
                .threads(20)
                .marks(&["replay waited for a reader", "received during a wait"]),
        )
        .bug(
            Bug::new("standby/pruning-not-awaited", "Replay waits only before index cleanup")
                .caught_by("standby/replay-waits-for-reader", "readers-are-served"),
        );
    let about = "Log arrives just as the thread that replays finds the backlog empty and ends";
    suite
        .scenario(
            Scenario::new("standby/backlog-hand-over", about, hand_over)
                .dfs(2)
                .accepts(Limit::ManyTimeouts)
                .marks(&["received during a wait"]),
        )
        .bug(
            Bug::new(
                "standby/backlog-closed-late",
                "The backlog takes more log after the thread that replays has found it empty",
            )
            .caught_by("standby/backlog-hand-over", "redo-matches-primary"),
        );
    let about = "Replay gives up on two forgotten transactions, and holds a new one back meanwhile";
    suite
        .scenario(
            Scenario::new("standby/replay-overtakes-readers", about, forgotten_readers)
                .random(200)
                .accepts(Limit::ManyTimeouts)
                .marks(&["reader overtaken", "reader held back"]),
        )
        .bug(
            Bug::new("standby/overtaken-reader-awaited", "Replay forgets whom it has given up on")
                .caught_by("standby/replay-overtakes-readers", "overtaken-once"),
        );
}

/// A backup of a table, and the log of three rounds that each update a row and vacuum.
struct Rounds {
    backup: SimDisk,
    stream: Vec<u8>,
    /// The stream's length after each update, and after each vacuum.
    updated: Vec<usize>,
    vacuumed: Vec<usize>,
    /// The rows after each round.
    rows: Vec<Rows>,
}

impl Rounds {
    fn recorded() -> Outcome<&'static Self> {
        static ROUNDS: BuiltOnce<Rounds> = BuiltOnce::new();
        ROUNDS.get(|| {
            let disk = SimDisk::default();
            let primary = open_database(disk.clone(), &table::options(48))?;
            let mut connection = primary.connect();
            TableLayout::TWO_ROWS.create(&mut connection).and_then(|()| connection.vacuum())?;
            let recorder = Recorder::start(&disk, &primary)?;
            let mut ends = Vec::new();
            let mut rows = Vec::new();
            for _ in 0..3 {
                commit(&mut connection, &[Increment(1)])?;
                ends.push(primary.engine().pool.log.end().0);
                connection.vacuum()?;
                ends.push(primary.engine().pool.log.end().0);
                rows.push(audit(&primary)?);
            }
            let (backup, stream, _) = recorder.finish(&disk, &primary)?;
            let end = primary.engine().pool.log.end().0;
            let lengths = ends.iter().map(|at| stream.len() - (end - at) as usize);
            let updated = lengths.clone().step_by(2).collect();
            let vacuumed = lengths.skip(1).step_by(2).collect();
            Ok(Self { backup, stream, updated, vacuumed, rows })
        })
    }

    fn require_two_replayed(&self, replica: &Database) -> Outcome {
        let rows = audit(replica)?;
        ensure!(rows == self.rows[1], "redo-matches-primary", "the standby has {rows:?}");
        Ok(())
    }
}

fn receive(standby: &Mutex<Option<Standby>>, stream: impl Read) -> Outcome {
    let mut taken = locked(standby).take().expect("one actor has it");
    taken.receive(stream).or_broken()?;
    *locked(standby) = Some(taken);
    Ok(())
}

/// Two rounds arrive in three pieces. Replay has no time limit, so whenever the reader begins, it
/// must be served.
fn patient_replay() -> Outcome<Cast> {
    let rounds = Rounds::recorded()?;
    let standby =
        open_standby(rounds.backup.copy(), &table::options(48).replay_wait(Duration::MAX))?;
    audit(&standby.database())?;
    Play::new((standby.database(), Mutex::new(Some(standby))))
        .actor("reader", |(replica, _)| {
            let answers = replica.connect().begin().and_then(|mut transaction| {
                Ok([perform(&mut transaction, Get(1))?, perform(&mut transaction, Get(1))?])
            });
            let is_served = answers.as_ref().is_ok_and(|[first, second]| first == second);
            ensure!(is_served, "readers-are-served", "it got {answers:?}");
            Ok(())
        })
        .actor("receiver", |(_, standby)| {
            let (first, rest) = rounds.stream[..rounds.vacuumed[1]].split_at(rounds.vacuumed[0]);
            let (second, third) = rest.split_at(rounds.updated[1] - first.len());
            receive(standby, first.chain(second).chain(third))
        })
        .check(|(replica, _standby)| rounds.require_two_replayed(&replica))
}

/// Returns a connection with a transaction that stays open until the connection is dropped.
fn forgetful(standby: &Standby) -> Outcome<Connection> {
    let mut connection = standby.database().connect();
    std::mem::forget(connection.begin()?);
    Ok(connection)
}

/// A stream that ends a forgotten transaction when it is first read.
struct Releasing<'a>(Option<Connection>, &'a [u8]);

impl Read for Releasing<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0 = None;
        self.1.read(buffer)
    }
}

/// The first round is put off for a reader, which ends as the second round arrives. Whichever thread
/// gets that round, it must be replayed.
fn hand_over() -> Outcome<Cast> {
    let rounds = Rounds::recorded()?;
    let standby =
        open_standby(rounds.backup.copy(), &table::options(48).replay_wait(Duration::MAX))?;
    let reader = Mutex::new(Some(forgetful(&standby)?));
    Play::new((standby.database(), Mutex::new(Some(standby)), reader))
        .actor("receiver", |(_, standby, reader)| {
            let (first, second) = rounds.stream[..rounds.vacuumed[1]].split_at(rounds.vacuumed[0]);
            let second = Releasing(locked(reader).take(), second);
            receive(standby, first.chain(second))
        })
        .check(|(replica, _standby, _)| rounds.require_two_replayed(&replica))
}

/// Each round's vacuum meets a transaction that never ends, and the second wait closes the gate.
/// Everybody must get through, and the third round must not wait at all.
fn forgotten_readers() -> Outcome<Cast> {
    let rounds = Rounds::recorded()?;
    let mut options = table::options(48).replay_wait(TWO_PAUSES_OF_REPLAY);
    // A thread that the final check started would wait by the real clock.
    options.replay_thread = false;
    let mut standby = open_standby(rounds.backup.copy(), &options)?;
    let first = forgetful(&standby)?;
    standby.receive(&rounds.stream[..rounds.updated[0]]).or_broken()?;
    let forgotten = Mutex::new([first, forgetful(&standby)?]);
    Play::new((standby.database(), Mutex::new(Some(standby)), forgotten))
        .actor("newcomer", |(replica, ..)| {
            let mut connection = replica.connect();
            for _ in 0..40 {
                latchwork_facade::thread::park_timeout(TWO_PAUSES_OF_REPLAY / 4);
                connection.begin().map(drop).or_broken()?;
            }
            Ok(())
        })
        .actor("receiver", |(_, standby, _)| receive(standby, &rounds.stream[..rounds.vacuumed[1]]))
        .check(|(replica, standby, _forgotten)| {
            rounds.require_two_replayed(&replica)?;
            let start = Instant::now();
            receive(&standby, &rounds.stream[..])?;
            let waited = start.elapsed();
            ensure!(waited.is_zero(), "overtaken-once", "the virtual clock has moved {waited:?}");
            Ok(())
        })
}
