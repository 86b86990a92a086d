//! Crashes, restarts and failovers in the middle of a program, and the repair of a failed disk.
//!
//! A restart replaces the machine's disk and its database handle, which no other actor may be
//! using. So restarts happen only in a *solo*, the part of the set-up in which only the first actor
//! is connected. While the actors race, a crash is simulated on copies of the disks instead.

use latchwork::{Database, Error};
use latchwork_harness::{Fault, Outcome, SimDisk, Survivors, note};

use super::client::Client;
use super::model::{Call, Floor, Row, TransactionNumber};
use super::operations::{Exit, Machine, NOTE_ID, NOTES, Op, Shortage};
use super::shortages::{impose, mend};
use super::stage::{CopyKind, Replica, Stage};
use super::statements::Failure;
use super::tasks::log_after;
use super::world::WorldImage;
use crate::fixture::aftermath::{has_failed_to_sync, has_halted, may_have_halted, opened};
use crate::fixture::interruption::interrupted;
use crate::fixture::shorthand::{back_up, open_database, open_standby};
use crate::fixture::{OrBroken, locked, unless_disk_failed};

/// With [`Exit::PowerLossTwice`], the second power loss strikes within this many disk operations of
/// the start of recovery.
const RECOVERY_OPERATIONS: u64 = 16;

/// Ends the process that uses `disk`, and returns the disk as the next process finds it.
///
/// The transaction number seeds the choice of which unsynced writes survive. `open` is called only
/// for [`Exit::PowerLossTwice`], to run the recovery that the second power loss cuts short.
fn disk_after<T>(
    exit: Exit,
    disk: &SimDisk,
    TransactionNumber(seed): TransactionNumber,
    open: impl FnOnce(SimDisk) -> latchwork::Result<T>,
) -> Outcome<SimDisk> {
    // The next process has descriptors to spare, though the disk is no larger.
    disk.limit_descriptors(None);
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

impl WorldImage {
    /// Ends the process of `machine`, and returns its disk as the next process finds it.
    pub(super) fn after_exit(
        &self,
        machine: Machine,
        exit: Exit,
        disk: &SimDisk,
        seed: TransactionNumber,
    ) -> Outcome<SimDisk> {
        match machine {
            Machine::Primary => disk_after(exit, disk, seed, |it| open_database(it, &self.options)),
            Machine::Standby => disk_after(exit, disk, seed, |it| open_standby(it, &self.options)),
        }
    }
}

impl Stage {
    /// Returns the oldest state that the primary may recover to, if it ends now in this way.
    fn floor_after(&self, exit: Exit) -> Floor {
        // After a failed sync, the operating system may have dropped writes that it had accepted.
        let is_sound = self.disk.struck() == Some(Fault::Stop) || !has_failed_to_sync(&self.disk);
        let is_written = is_sound && !self.image.is("durability", "buffered");
        // Log space is reserved before anything is written, so a full disk cannot prevent a clean
        // close.
        let is_only_full = self.disk.struck() == Some(Fault::Full) && !may_have_halted(&self.disk);
        match exit {
            Exit::Kill if is_written => Floor::Committed,
            Exit::Close if is_only_full => Floor::Committed,
            _ => Floor::Durable,
        }
    }

    /// Copies each machine's disk as it is now, for the final check to crash and recover.
    pub(super) fn copy_disks(&self, client: &mut Client, exit: Exit) {
        let mut keep = |machine, disk: &SimDisk, floor| {
            let number = client.next_number();
            self.journal.record_now(Call::Copy(number, floor));
            locked(&self.copies).push((number, CopyKind::Crash(machine, exit), disk.copy()));
        };
        keep(Machine::Primary, &self.disk, self.floor_after(exit));
        // Skip the standby once a promotion has begun, since its disk may already be a primary's.
        if let Some(replica) = self.replica.as_ref().filter(|it| !it.is_being_promoted()) {
            keep(Machine::Standby, &replica.disk, Floor::Replayed);
        }
    }

    /// Runs the operations of a solo, and leaves both machines running on healthy disks.
    pub(super) fn perform_solo(&mut self, client: &mut Client, solo: &[Op]) -> Outcome {
        for part in solo.split_inclusive(|op| op.is_solo()) {
            let (last, others) = part.split_last().expect("no part is empty");
            client.perform(self, others)?;
            note(|| format!("is about to {last}"));
            match (*last, &self.replica) {
                (Op::Heal, _) => self.heal(client)?,
                (Op::FreeSpace(sacrifice), _) => self.free_space(client, sacrifice)?,
                (Op::FailOver, Some(_)) => self.fail_over(client)?,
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

    /// Ends any fault of the primary's disk, and returns whether the database needs a restart.
    ///
    /// If a fault other than a stop has struck, this tries a write and a sync. They must either
    /// succeed, or report a halt that the fault justifies.
    pub(super) fn heal_and_check_halted(&self, database: &Database) -> Outcome<bool> {
        mend(&self.disk);
        match self.disk.struck() {
            None => return Ok(false),
            Some(Fault::Stop) => return Ok(true),
            Some(_) => {}
        }
        let probe = || {
            let row = self.image.layout.values_of(Row::new(NOTE_ID));
            database.connect().begin()?.insert(NOTES, row).and_then(|()| database.sync())
        };
        let written = match probe() {
            // A backup or a sender met the failed sync, and the primary learns of it only at its
            // own next sync. A second attempt shows whether it has then halted.
            Err(Error::Io { action: "sync", .. }) if may_have_halted(&self.disk) => probe(),
            written => written,
        };
        has_halted(&self.disk, written)
    }

    /// Commits any open transaction, ends the faults of both disks, and restarts a machine that has
    /// stopped or may have halted.
    fn heal(&mut self, client: &mut Client) -> Outcome {
        client.perform(self, &[Op::Commit])?;
        if self.heal_and_check_halted(client.primary())? {
            let exits = [Exit::Kill, Exit::PartialPowerLoss];
            let exit = exits[client.next_number().0 % exits.len()];
            self.restart_primary(client, exit)?;
        }
        self.disk.forget_faults();
        self.has_lost_room = false;
        let Some(Replica { disk, .. }) = &self.replica else { return Ok(()) };
        disk.heal();
        if disk.struck() == Some(Fault::Stop) || may_have_halted(disk) {
            return self.restart_standby(client, Exit::PartialPowerLoss);
        }
        disk.forget_faults();
        Ok(())
    }

    /// Ends the primary's process and recovers it. The journal records what came back, for the
    /// model to judge.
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
            self.disk.heal();
            interrupted(&self.disk, client.primary(), self.image.segment_bytes(), seed.0 as u64)?
        } else {
            self.image.after_exit(Machine::Primary, exit, &self.disk, seed)?
        };
        // Half of the time, another program takes whatever room is free before the restart.
        if disk.capacity().is_some() && seed.0.is_multiple_of(2) {
            self.has_lost_room |= exit != Exit::Kill;
            impose(&disk, Shortage::Space(0));
        }
        client.perform(self, &[Op::Rollback])?;
        client.disconnect();
        // Read the contents from a copy, so that the database itself starts with nothing cached.
        let dump = self.image.recover_and_dump(&disk.copy())?;
        self.journal.record_now(Call::Restart(client.next_number(), floor, dump));
        client.database = Some(opened(open_database(disk.clone(), &self.image.options))?);
        self.disk = disk;
        Ok(())
    }

    /// Ships the rest of the log, stops the primary, promotes the standby, and starts a new standby
    /// from a backup of it.
    ///
    /// It does nothing if a fault has struck either disk, if a promotion has already begun, or in a
    /// world whose primary recycles its log.
    fn fail_over(&mut self, client: &mut Client) -> Outcome {
        let is_sound = |disk: &SimDisk| disk.struck().is_none();
        let can_follow = is_sound(&self.disk) && !self.image.is("log", "recycled");
        let can_lead =
            |it: &mut Replica| can_follow && is_sound(&it.disk) && !it.is_being_promoted();
        let Some(Replica { disk, standby, .. }) = self.replica.take_if(can_lead) else {
            return Ok(());
        };
        let mut standby = locked(&standby).take().expect("a solo has no other actor");
        self.disk.heal();
        disk.heal();
        client.primary().sync().or_broken()?;
        let stream = log_after(&self.disk, &standby).or_broken()?;
        standby.receive(&stream[..]).or_broken()?;
        self.disk.after_restart();
        client.perform(self, &[Op::Rollback])?;
        client.move_to(opened(standby.promote())?);
        self.disk = disk;
        let dump = self.image.recover_and_dump(&self.disk.copy())?;
        self.journal.record_now(Call::Restart(client.next_number(), Floor::Committed, dump));
        let backup = SimDisk::default();
        back_up(self.disk.clone(), &backup).or_broken()?;
        self.replica = Some(Replica::on(backup, &self.image)?);
        Ok(())
    }

    /// Ends the standby's process and opens it again. It leaves alone a standby whose promotion has
    /// begun.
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
