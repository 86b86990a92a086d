//! Crashes and restarts in the middle of a program, and mending a disk that has failed.

use latchwork::Database;
use latchwork::internals::{durable_log_end, open_store, records};
use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::{Fault, Outcome, SimDisk, Survivors, note};

use super::client::Client;
use super::model::{Call, Floor, Row, TransactionNumber};
use super::operations::{Exit, Machine, NOTE_ID, NOTES, Op};
use super::stage::{Copy, Replica, Stage};
use super::statements::Failure;
use super::world::Image;
use crate::fixture::aftermath::{has_halted, may_have_halted, opened};
use crate::fixture::{locked, unless_disk_failed};

/// The most disk operations that a recovery makes before the power fails again.
const RECOVERY_OPERATIONS: u64 = 16;

/// Ends the process that uses `disk`, and returns the disk as the next finds it. `open` is for
/// a recovery that is cut short.
fn after<T>(
    exit: Exit,
    disk: &SimDisk,
    TransactionNumber(seed): TransactionNumber,
    open: impl FnOnce(SimDisk) -> latchwork::Result<T>,
) -> Outcome<SimDisk> {
    let some = Survivors::Mixed(seed as u64);
    Ok(match exit {
        Exit::Kill => disk.after_restart(),
        Exit::Close | Exit::PowerLoss | Exit::Interruption => {
            disk.after_power_loss(Survivors::None)
        }
        Exit::PartialPowerLoss => disk.after_power_loss(some),
        Exit::PowerLossTwice => {
            let disk = disk.after_power_loss(some);
            disk.inject(Fault::Stop, seed as u64 % RECOVERY_OPERATIONS);
            let recovery = open(disk.clone());
            let next = disk.after_power_loss(some);
            unless_disk_failed(&disk, recovery)?;
            next
        }
    })
}

impl Image {
    pub(super) fn after_exit(
        &self,
        machine: Machine,
        exit: Exit,
        disk: &SimDisk,
        seed: TransactionNumber,
    ) -> Outcome<SimDisk> {
        match machine {
            Machine::Primary => after(exit, disk, seed, |it| open_store(it, &self.options)),
            Machine::Standby => {
                after(exit, disk, seed, |it| latchwork::internals::open_standby(it, &self.options))
            }
        }
    }
}

impl Stage {
    /// The oldest state that the primary may come back with.
    fn floor_after(&self, exit: Exit) -> Floor {
        // A failed sync may drop what was with the operating system.
        let is_sound = matches!(self.disk.struck(), None | Some(Fault::Stop));
        let is_written = is_sound && !self.image.is("durability", "buffered");
        if exit == Exit::Kill && is_written { Floor::Committed } else { Floor::Durable }
    }

    /// Keeps the disks as they are now, for the final check to crash and recover.
    pub(super) fn copy_disks(&self, client: &mut Client, exit: Exit) {
        let mut keep = |machine, disk: &SimDisk, floor| {
            let number = client.next_number();
            self.journal.record_now(Call::Copy(number, floor));
            locked(&self.copies).push((number, Copy::Crash(machine, exit), disk.copy()));
        };
        keep(Machine::Primary, &self.disk, self.floor_after(exit));
        // A promotion may be under way while an actor has taken the standby.
        if let Some(replica) = self.replica.as_ref().filter(|it| !it.is_being_promoted()) {
            keep(Machine::Standby, &replica.disk, Floor::Replayed);
        }
    }

    /// Runs a solo, and leaves both machines running on sound disks.
    pub(super) fn perform_solo(&mut self, client: &mut Client, solo: &[Op]) -> Outcome {
        for part in solo.split_inclusive(|op| op.is_solo()) {
            let (last, others) = part.split_last().expect("no part is empty");
            client.perform(self, others)?;
            note(|| format!("is about to {last}"));
            match (*last, &self.replica) {
                (Op::Heal, _) => self.heal(client)?,
                (Op::Restart(Machine::Primary, exit), _) => self.restart_primary(client, exit)?,
                (Op::Restart(Machine::Standby, exit), Some(_)) => {
                    self.restart_standby(client, exit)?
                }
                (Op::Break(Machine::Standby, fault, delay), Some(replica)) => {
                    replica.disk.inject(fault, delay.into());
                }
                _ => client.perform(self, &[*last])?,
            }
        }
        if solo.is_empty() { Ok(()) } else { self.heal(client) }
    }

    /// Mends the primary's disk. If it has failed, the database must work again or say that it has halted.
    pub(super) fn has_halted_for_good(&self, database: &Database) -> Outcome<bool> {
        self.disk.heal();
        match self.disk.struck() {
            None => return Ok(false),
            Some(Fault::Stop) => return Ok(true),
            Some(_) => {}
        }
        let row = self.image.layout.values_of(Row::new(NOTE_ID));
        let probe = database.connect().begin().and_then(|mut it| it.insert(NOTES, row));
        has_halted(&self.disk, probe.and_then(|()| database.sync()))
    }

    fn heal(&mut self, client: &mut Client) -> Outcome {
        client.perform(self, &[Op::Commit])?;
        if self.has_halted_for_good(client.primary())? {
            let exits = [Exit::Kill, Exit::PartialPowerLoss];
            let exit = exits[client.next_number().0 % exits.len()];
            self.restart_primary(client, exit)?;
        }
        self.disk.forget_faults();
        let Some(Replica { disk, .. }) = &self.replica else { return Ok(()) };
        disk.heal();
        if disk.struck() == Some(Fault::Stop) || may_have_halted(disk) {
            return self.restart_standby(client, Exit::PartialPowerLoss);
        }
        disk.forget_faults();
        Ok(())
    }

    fn restart_primary(&mut self, client: &mut Client, exit: Exit) -> Outcome {
        if exit == Exit::Close {
            client.perform(self, &[Op::Commit])?;
            let number = client.next_number();
            let close = || client.disconnect().expect("nobody has closed it").close();
            let closed = self.journal.record_sync(number, close);
            self.unless_excused(closed.map_err(Failure::from))?;
        }
        let floor = self.floor_after(exit);
        let seed = client.next_number();
        let disk = if exit == Exit::Interruption && self.disk.struck().is_none() {
            self.interrupt(client.primary(), seed)?
        } else {
            self.image.after_exit(Machine::Primary, exit, &self.disk, seed)?
        };
        client.perform(self, &[Op::Rollback])?;
        client.disconnect();
        // The audit is of a copy, so that the database itself starts with nothing cached.
        let dump = self.image.audit_recovery(&disk.copy())?;
        self.journal.record_now(Call::Restart(client.next_number(), floor, dump));
        client.database = Some(opened(open_store(disk.clone(), &self.image.options))?);
        self.disk = disk;
        Ok(())
    }

    /// Ends the process. The disk has what was durable, and the log up to a record drawn from `seed`.
    fn interrupt(&self, database: &Database, seed: TransactionNumber) -> Outcome<SimDisk> {
        self.disk.heal();
        let disk = self.disk.copy().after_power_loss(Survivors::None);
        let mut position = durable_log_end(database);
        database.sync()?;
        let mut candidates = records(database, position)?;
        candidates.retain(|record| record.edits.len() > 1);
        let chosen = fastrand::Rng::with_seed(seed.0 as u64 ^ position).choice(candidates);
        let (end, size) = (chosen.map_or(position, |it| it.end), self.image.segment_bytes());
        while position < end {
            let (name, offset) = (format!("log-{:012x}", position / size), position % size);
            let length = (end - position).min(size - offset);
            let segment = self.disk.peek(&name).expect("it has just been synced");
            let file = disk.open(&name, Mode::Create)?;
            file.write_at(offset, &segment[offset as usize..][..length as usize])?;
            file.sync()?;
            position += length;
        }
        self.disk.after_restart();
        Ok(disk)
    }

    fn restart_standby(&mut self, client: &mut Client, exit: Exit) -> Outcome {
        client.perform(self, &[Op::Commit])?;
        client.leave_standby();
        let Some(Replica { disk, database, standby, .. }) =
            self.replica.take_if(|replica| !replica.is_being_promoted())
        else {
            return Ok(());
        };
        drop(database);
        let mut standby = locked(&standby).take();
        if let Some(standby) = standby.take_if(|_| exit == Exit::Close) {
            unless_disk_failed(&disk, standby.close())?;
        }
        let disk = self.image.after_exit(Machine::Standby, exit, &disk, client.next_number())?;
        self.replica = Some(Replica::on(disk, &self.image)?);
        Ok(())
    }
}
