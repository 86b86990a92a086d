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
        )
        .bug(
            Bug::new(
                "standby/backlog-closed-late",
                "The backlog takes more log after the thread that replays has found it empty",
            )
            .caught_by("standby/replay-waits-for-reader", "redo-matches-primary"),
        );
    let about = "Replay gives up on two forgotten transactions, and holds a new one back meanwhile";
    suite
        .scenario(
            Scenario::new("standby/replay-overtakes-readers", about, forgotten_readers)
                .pct(300)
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

    fn standby(&self, wait: Duration) -> Outcome<Standby> {
        Ok(open_standby(self.backup.copy(), &table::options(48).replay_wait(wait))?)
    }

    /// Replays the first two rounds, whose log arrives in three pieces.
    fn replay_two(&self, standby: &Mutex<Option<Standby>>) -> Outcome {
        let [first, second] = [self.vacuumed[0], self.updated[1]];
        let pieces = self.stream[..first]
            .chain(&self.stream[first..second])
            .chain(&self.stream[second..self.vacuumed[1]]);
        let mut taken = locked(standby).take().expect("one actor has it");
        taken.receive(pieces).or_broken()?;
        *locked(standby) = Some(taken);
        Ok(())
    }

    fn require_two_replayed(&self, replica: &Database) -> Outcome {
        let rows = audit(replica)?;
        ensure!(rows == self.rows[1], "redo-matches-primary", "the standby has {rows:?}");
        Ok(())
    }
}

/// Replay has no time limit, so whenever the reader begins, it must be served.
fn patient_replay() -> Outcome<Cast> {
    let rounds = Rounds::recorded()?;
    let standby = rounds.standby(Duration::MAX)?;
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
        .actor("receiver", |(_, standby)| rounds.replay_two(standby))
        .check(|(replica, _standby)| rounds.require_two_replayed(&replica))
}

/// Returns a connection with a transaction that stays open until the connection is dropped.
fn forgetful(standby: &Standby) -> Outcome<Connection> {
    let mut connection = standby.database().connect();
    std::mem::forget(connection.begin()?);
    Ok(connection)
}

/// Each round's vacuum meets a transaction that never ends, and the second wait closes the gate.
/// Everybody must get through, and the third round must not wait at all.
fn forgotten_readers() -> Outcome<Cast> {
    let rounds = Rounds::recorded()?;
    let mut standby = rounds.standby(TWO_PAUSES_OF_REPLAY)?;
    let first = forgetful(&standby)?;
    standby.receive(&rounds.stream[..rounds.updated[0]]).or_broken()?;
    let forgotten = Mutex::new([first, forgetful(&standby)?]);
    Play::new((standby.database(), Mutex::new(Some(standby)), forgotten))
        .actor("newcomer", |(replica, ..)| {
            let mut connection = replica.connect();
            for _ in 0..8 {
                latchwork_facade::thread::park_timeout(TWO_PAUSES_OF_REPLAY / 4);
                connection.begin().map(drop).or_broken()?;
            }
            Ok(())
        })
        .actor("receiver", |(_, standby, _)| rounds.replay_two(standby))
        .check(|(replica, standby, _forgotten)| {
            rounds.require_two_replayed(&replica)?;
            let mut standby = locked(&standby).take().expect("the receiver has put it back");
            let start = Instant::now();
            standby.receive(&rounds.stream[..]).or_broken()?;
            let waited = start.elapsed();
            ensure!(waited.is_zero(), "overtaken-once", "the virtual clock has moved {waited:?}");
            Ok(())
        })
}
