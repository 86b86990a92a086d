//! Runs the operations that take place outside a transaction: maintenance, backups, log shipping,
//! promotion and reopening.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use latchwork::{Error, Standby};
use latchwork_facade::sync::thread;
use latchwork_harness::{Fault, Outcome, SimDisk, note, unmodelled_access};

use super::client::Client;
use super::model::{Call, Floor};
use super::operations::{IndexShape, Mishap, Task};
use super::stage::{CopyKind, Stage};
use super::statements::{Attempt, require};
use crate::fixture::aftermath::may_have_halted;
use crate::fixture::shorthand::{back_up, log_end, open_database, open_sender, vacuum_step};
use crate::fixture::table::BY_KEY;
use crate::fixture::{locked, no_damage};

impl Client {
    /// Runs the task. An error breaks a rule, unless the world or a disk fault explains it.
    pub(super) fn run_task(&mut self, stage: &Stage, task: Task) -> Outcome {
        let attempt = self.attempt(stage, task);
        note(|| match &attempt {
            Ok(()) => format!("has done: {task}"),
            Err(failure) => format!("has failed to {task}: {failure}"),
        });
        stage.unless_excused(attempt).map(drop)
    }

    fn attempt(&mut self, stage: &Stage, task: Task) -> Attempt<()> {
        match task {
            Task::Vacuum => self.connection().vacuum()?,
            Task::Check => no_damage(&self.connection().check()?)?,
            Task::Stats => {
                self.connection().stats()?;
                self.primary().oldest_snapshot()?;
            }
            Task::CheckStandby => no_damage(&self.standby_connection(stage).check()?)?,
            Task::Reconnect => self.drop_connections(),
            Task::Checkpoint => self.primary().checkpoint()?,
            Task::GrowLogStep => self.primary().engine().grow_log_step()?,
            Task::CheckpointStep => self.primary().engine().checkpoint_step()?,
            Task::VacuumStep => vacuum_step(self.primary())?,
            Task::Sync => {
                stage.journal.record_sync(self.next_number(), || self.primary().sync())?
            }
            Task::Compact => {
                let _counted = stage.count_as_locking();
                stage.journal.record_now(Call::CompactionBegins);
                let compacted = self.rebuild(stage).and_then(|()| self.connection().compact());
                stage.journal.record_now(Call::CompactionEnds);
                compacted?;
            }
            Task::Backup => {
                let copy = self.next_number();
                let target = SimDisk::default();
                let backup = || holding_log(stage, back_up(stage.disk.with_torn_reads(), &target));
                stage.journal.record_success(Call::Copy(copy, Floor::Durable), backup)?;
                locked(&stage.copies).push((copy, CopyKind::Backup, target));
            }
            Task::Ship | Task::ShipHalf(_) | Task::Follow => with_standby(stage, |mut standby| {
                let shipped = match task {
                    Task::ShipHalf(mishap) => ship_half(stage, &mut standby, mishap),
                    Task::Follow => self.follow(stage, &mut standby),
                    _ => self.ship(stage, &mut standby),
                };
                *locked(&stage.replica().standby) = Some(standby);
                shipped
            })?,
            Task::Promote => with_standby(stage, |standby| {
                let copy = self.next_number();
                stage.replica().is_promoting.store(true, Relaxed);
                stage
                    .journal
                    .record_success(Call::Copy(copy, Floor::Replayed), || standby.promote())?;
                *locked(&stage.replica().promotion) = Some(copy);
                Ok(())
            })?,
            Task::Idle if self.has_threads => self.idle(stage)?,
            Task::Idle => {}
            Task::Reopen | Task::ReopenWithThreads => {
                self.reopen(stage, task == Task::ReopenWithThreads)?
            }
        }
        Ok(())
    }

    /// Rebuilds the world's expression index, if it has one, as opening does after an upgrade. To
    /// other transactions that is like a compaction, since the index moves to a new file.
    fn rebuild(&mut self, stage: &Stage) -> latchwork::Result<()> {
        if stage.image.layout.key_index != Some(IndexShape::Expression) {
            return Ok(());
        }
        match self.primary().table_layer().rebuild_index(BY_KEY) {
            Err(Error::NotFound(_)) => Ok(()),
            rebuilt => rebuilt,
        }
    }

    /// Sends the log that the standby lacks with a new sender, and has the standby replay it.
    fn ship(&mut self, stage: &Stage, standby: &mut Standby) -> Attempt<()> {
        let copy = self.next_number();
        let send = || log_after(&stage.disk, standby);
        let stream = stage.journal.record_success(Call::Copy(copy, Floor::Durable), send)?;
        stage.journal.record_success(Call::Replay(copy), || standby.receive(&stream[..]))?;
        Ok(())
    }

    /// Sends more log with the client's long-lived sender, and gives the standby the whole stream
    /// from that sender's start.
    fn follow(&mut self, stage: &Stage, standby: &mut Standby) -> Attempt<()> {
        let copy = self.next_number();
        // The sender is put back only on success, so after an error the next attempt opens a new
        // one.
        let has_hold = self.sender.is_some();
        let (mut sender, mut stream) = match self.sender.take() {
            Some(kept) => kept,
            None => {
                (open_sender(stage.disk.with_torn_reads(), Some(standby.position()))?, Vec::new())
            }
        };
        stage.journal.record_success(Call::Copy(copy, Floor::Synced), || {
            let sent = sender.send(&mut stream);
            if has_hold { holding_log(stage, sent) } else { Ok(sent?) }
        })?;
        stage.journal.record_success(Call::Replay(copy), || standby.receive(&stream[..]))?;
        self.sender = Some((sender, stream));
        Ok(())
    }

    /// Closes the database and opens it again. If another actor still has it open, this client is
    /// left disconnected.
    fn reopen(&mut self, stage: &Stage, has_threads: bool) -> Attempt<()> {
        let number = self.next_number();
        let close = || self.disconnect().expect("a client without one does nothing").close();
        match stage.journal.record_sync(number, close) {
            Err(Error::InUse(_)) => {}
            closed => closed?,
        }
        let mut options = stage.image.options.clone();
        options.background_threads = has_threads;
        self.database = match open_database(stage.disk.clone(), &options) {
            Err(Error::InUse(_)) if stage.program.len() > 1 => return Ok(()),
            opened => Some(opened?),
        };
        self.has_threads = has_threads;
        Ok(())
    }

    /// Sleeps while the background threads work, and then requires that they have left nothing due.
    /// It checks nothing if a disk fault may have stopped them.
    fn idle(&mut self, stage: &Stage) -> Attempt<()> {
        // A checker lets the first few sleeps time out early. After those, time passes only when no
        // thread can run, which means that the background threads have finished their work.
        const PAUSES: usize = 10;
        (0..PAUSES).for_each(|_| thread::park_timeout(Duration::from_secs(1)));
        if self.has_broken_disk || may_have_halted(&stage.disk) {
            return Ok(());
        }
        // The threads must have synced the log, so tell the model of a sync without making one.
        stage.journal.record_sync(self.next_number(), || Attempt::Ok(()))?;
        let database = self.primary();
        let end_before = log_end(database);
        database.engine().checkpoint_step()?;
        vacuum_step(database)?;
        let found_nothing = log_end(database) == end_before;
        require(found_nothing, "background-work-happens", || {
            "a checkpoint or a vacuum is still due".into()
        })
    }
}

/// Requires that a call which held the log that it needed did not lose it. Only a full disk excuses
/// that, since no program writes as much log as may be held.
fn holding_log<T>(stage: &Stage, outcome: latchwork::Result<T>) -> Attempt<T> {
    let is_gone = matches!(outcome, Err(Error::LogGone { .. }));
    let is_excused = stage.disk.struck() == Some(Fault::Full);
    require(!is_gone || is_excused, "held-log-is-kept", || "the log has been recycled".into())?;
    Ok(outcome?)
}

/// Returns a stream of the primary's durable log, from the standby's position onwards.
pub(super) fn log_after(primary: &SimDisk, standby: &Standby) -> latchwork::Result<Vec<u8>> {
    let mut stream = Vec::new();
    let mut sender = open_sender(primary.with_torn_reads(), Some(standby.position()))?;
    let end = sender.send(&mut stream)?;
    assert_eq!(sender.position(), end);
    Ok(stream)
}

/// A reader that always fails, as a connection that has been reset does.
struct LostConnection;

impl Read for LostConnection {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

/// Ships the new log with a mishap in its middle. The standby must report a read error or a changed
/// byte, and must accept a stream that merely ends early.
fn ship_half(stage: &Stage, standby: &mut Standby, mishap: Mishap) -> Attempt<()> {
    let mut sender = open_sender(stage.disk.clone(), Some(standby.position()))?;
    let mut stream = Vec::new();
    let log_bytes = sender.send(&mut stream)? - standby.position();
    let middle = stream.len() - log_bytes as usize / 2;
    let is_noticed = match mishap {
        Mishap::Fails => match standby.receive(stream[..middle].chain(LostConnection)) {
            Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::ConnectionReset => {
                true
            }
            received => received.map(|_| false)?,
        },
        Mishap::IsGarbled if middle < stream.len() => {
            stream[middle] ^= 1;
            match standby.receive(&stream[..]) {
                Err(Error::StreamRefused(_)) => true,
                // If the changed byte makes a record seem longer, the standby reports a cut stream
                // instead.
                received => received?.was_cut,
            }
        }
        _ => return Ok(standby.receive(&stream[..middle]).map(drop)?),
    };
    require(is_noticed, "bad-stream-is-reported", || "the standby took it for whole".into())
}

/// Takes the standby out of the stage and gives it to `work`, which must put it back unless it
/// promotes it. Does nothing if another actor has the standby, or has promoted it.
fn with_standby(stage: &Stage, work: impl FnOnce(Standby) -> Attempt<()>) -> Attempt<()> {
    let replica = stage.replica();
    unmodelled_access();
    let Some(standby) = locked(&replica.standby).take() else { return Ok(()) };
    replica.replays.fetch_add(1, Relaxed);
    let outcome = work(standby);
    unmodelled_access();
    replica.replays.fetch_add(1, Relaxed);
    outcome
}
