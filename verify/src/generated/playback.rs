//! Replays an execution's log on a new standby in small pieces, as part of the final check.
//!
//! A standby that runs beside the actors is read or stopped only at the few points that the
//! schedule happens to choose. Here that can happen between any two records. The world's setting
//! `playback` selects either reads between the records, or faults and restarts.

use std::io::{self, Read};

use fastrand::Rng;
use latchwork::{Connection, Database, Error, Query, Standby, Transaction};
use latchwork_harness::{Fault, Outcome, SimDisk, Survivors};
use latchwork_lab::driver::records;

use super::aftermath::{discard, require_same, require_success};
use super::model::Dump;
use super::stage::Stage;
use super::statements::{Attempt, Failure, require};
use super::tasks::log_after;
use super::world::WorldLayout;
use crate::fixture::shorthand::log_end;
use crate::fixture::{OrBroken, no_damage, unless_disk_failed};

/// The most snapshots that begin in one playback.
const SNAPSHOTS: usize = 24;
/// The most snapshots that are open at once.
const OPEN_SNAPSHOTS: usize = 3;
/// How many times a standby restarts in one playback, on average.
const RESTARTS: usize = 12;
/// A fault strikes within this many disk operations.
const FAULT_DELAYS: u64 = 24;

/// A reader that yields `rest` in pieces of the given lengths. It calls `between` before each
/// piece, and at the end. If that fails, the stream ends early and `outcome` keeps the failure.
struct PiecewiseReader<'a, Between> {
    rest: &'a [u8],
    lengths: std::vec::IntoIter<usize>,
    between: Between,
    outcome: Outcome,
}

impl<Between: FnMut() -> Outcome> Read for PiecewiseReader<'_, Between> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.outcome = (self.between)();
        let length = self.lengths.next().filter(|_| self.outcome.is_ok()).unwrap_or(0);
        self.rest.read(&mut buffer[..length])
    }
}

/// Returns the stream of log that the standby lacks, and the length of each record in it. The first
/// length includes the stream's header.
fn stream_for(
    standby: &Standby,
    stage: &Stage,
    primary: &Database,
) -> Outcome<(Vec<u8>, Vec<usize>)> {
    let stream = log_after(&stage.disk, standby).or_broken()?;
    let records = records(primary.engine(), standby.position()).or_broken()?;
    let mut start = records.last().map_or(0, |last| last.end.wrapping_sub(stream.len() as u64));
    let length = |end: u64| end.wrapping_sub(std::mem::replace(&mut start, end)) as usize;
    Ok((stream, records.iter().map(|record| record.end).map(length).collect()))
}

/// Returns `None` if the read failed because replay has removed what it needs. Any other error
/// breaks a rule.
fn unless_too_old<T>(attempt: Attempt<T>) -> Outcome<Option<T>> {
    match attempt {
        Err(Failure::Kernel(Error::ReadTooOld)) => Ok(None),
        attempt => require_success(attempt).map(Some),
    }
}

/// A transaction on the standby, with the contents that it saw when it began.
struct StandbySnapshot<'a>(Transaction<'a>, Dump);

impl<'a> StandbySnapshot<'a> {
    fn begin(connection: &'a mut Connection, layout: &WorldLayout) -> Attempt<Self> {
        let transaction = connection.begin()?;
        let dump = layout.dump(&transaction)?;
        Ok(Self(transaction, dump))
    }

    /// Requires that the snapshot still shows what it did. It looks up a random row in each index,
    /// and now and then scans a whole table.
    ///
    /// Each read is judged separately: if one fails with `ReadTooOld`, the next may still succeed,
    /// and must then be right.
    fn read_again(&self, layout: &WorldLayout, random: &mut Rng) -> Outcome {
        let Self(transaction, dump) = self;
        for (schema, rows) in dump {
            let indexes = unless_too_old(transaction.indexes(&schema.name).map_err(Failure::from))?;
            for index in indexes.iter().flatten() {
                let Some(&row) = random.choice(rows) else { break };
                unless_too_old(layout.look_up(transaction, &schema.name, index, row))?;
            }
            let scan = || {
                let found = layout.sorted(transaction.query(&Query::new(&schema.name))?)?;
                require(found == *rows, "matches-the-model", || {
                    format!("a snapshot on the standby had {rows:?}, and now has {found:?}")
                })
            };
            if random.u8(..8) == 0 {
                unless_too_old(scan())?;
            }
        }
        Ok(())
    }
}

/// Replays the log one record at a time, and returns the standby. Snapshots begin at random points,
/// and every open one reads again after each record.
fn beside_readers(stage: &Stage, primary: &Database, disk: &SimDisk) -> Outcome<Standby> {
    let mut standby = stage.image.open_standby(disk)?;
    let (stream, lengths) = stream_for(&standby, stage, primary)?;
    let layout = &stage.image.layout;
    let count = lengths.len().max(1);
    let mut random = Rng::with_seed(stream.len() as u64);
    let mut checker = standby.database().connect();
    let mut connections = Vec::from_iter((0..SNAPSHOTS).map(|_| standby.database().connect()));
    let mut unused = connections.iter_mut();
    let mut open = Vec::new();
    let between = move || {
        if random.usize(..count) < SNAPSHOTS
            && let Some(connection) = unused.next()
        {
            no_damage(
                &unless_too_old(checker.check().map_err(Failure::from))?.unwrap_or_default(),
            )?;
            if open.len() == OPEN_SNAPSHOTS {
                open.swap_remove(random.usize(..OPEN_SNAPSHOTS));
            }
            open.extend(unless_too_old(StandbySnapshot::begin(connection, layout))?);
        }
        open.iter().try_for_each(|snapshot| snapshot.read_again(layout, &mut random))
    };
    let mut pieces =
        PiecewiseReader { rest: &stream, lengths: lengths.into_iter(), between, outcome: Ok(()) };
    if pieces.lengths.len() > 0 {
        let received = standby.receive(&mut pieces);
        std::mem::replace(&mut pieces.outcome, Ok(())).and(received.or_broken())?;
    }
    Ok(standby)
}

/// Replays the log a few records at a time, with a power loss after each batch and often a disk
/// fault before it. Returns the standby once it has caught up.
fn with_restarts(stage: &Stage, primary: &Database, disk: &mut SimDisk) -> Outcome<Standby> {
    let mut longest = None;
    let mut random = Rng::with_seed(log_end(primary));
    loop {
        let mut standby = stage.image.open_standby(disk)?;
        let (stream, lengths) = stream_for(&standby, stage, primary)?;
        if lengths.is_empty() {
            return Ok(standby);
        }
        let longest = *longest.get_or_insert(1 + 2 * lengths.len() / RESTARTS);
        let bytes = lengths.iter().take(random.usize(1..=longest)).sum();
        // The fault is injected before the replay (0), before the standby closes (1), or not at all
        // (2). In each case the power then fails.
        let moment = random.usize(..3);
        let delay = random.u64(..FAULT_DELAYS);
        let (fault, delay) = match random.u8(..4) {
            0 => (Fault::ErrorOnce, delay),
            1 => (Fault::SyncErrorEvicts, delay / 4),
            _ => (Fault::Stop, delay),
        };
        if moment == 0 {
            disk.inject(fault, delay / 2);
        }
        unless_disk_failed(disk, standby.receive(&stream[..bytes]))?;
        if moment == 1 {
            disk.inject(fault, delay);
        }
        unless_disk_failed(disk, standby.close())?;
        *disk = disk.after_power_loss(Survivors::Mixed(random.u64(..)));
    }
}

/// Replays the primary's log on a standby made from the world's backup, which must then hold
/// `expected`. The whole log must be durable, and none of it recycled.
pub(super) fn play_back(stage: &Stage, primary: &Database, expected: &Dump) -> Outcome {
    let mut disk = stage.image.backup.copy();
    let standby = if stage.image.is("playback", "beside-readers") {
        beside_readers(stage, primary, &disk)?
    } else {
        with_restarts(stage, primary, &mut disk)?
    };
    let found = stage.image.check_and_dump(&mut standby.database().connect())?;
    discard(&disk, standby);
    require_same("redo-matches-primary", "the standby", &found, expected)
}
