//! Checkpoints, and the other operations that replace the control file: beginning an epoch,
//! promotion and closing.
//!
//! On a primary, a checkpoint runs while writers carry on. It:
//!
//! 1. appends a `Checkpoint` record, whose end is the new redo point;
//! 2. takes a summary of the status of transactions;
//! 3. syncs the log to its end, writes back every dirty page, and syncs the data files;
//! 4. replaces the control file with one that has the new redo point and the summary;
//! 5. recycles the segments that are not needed any more.
//!
//! After a crash before step 4 is complete, recovery starts from the previous redo point. A standby
//! does steps 2 to 5 when it has redone a record that made a redo point on its primary.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::random_u64;

use super::control::{Control, LogPosition, Role, Timeline};
use super::full_disk::if_room;
use super::growth::RedoGrowthLimit;
use super::record::Event;
use super::{Engine, NOT_WRITING};
use crate::config::{Config, Durability};
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn};
use crate::wal::{self, Epoch, Log, LogCredit, Payload};

/// What the engine is doing with its log, which decides what a checkpoint means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// A primary that has finished redo but has not begun its epoch, and so may not write.
    Recovered,
    /// A primary that has begun its epoch.
    Writing,
    /// A standby. Its own recovery can start only at one of its primary's redo points, because only
    /// from there does the log have a fresh image of each page that it goes on to change.
    Following {
        /// The latest of the primary's redo points that the standby has reached.
        redo_point: LogPosition,
    },
}

/// The state that checkpoints and redo share. Redo is a method of it because it moves `replayed`
/// and a standby's redo point, from which the next checkpoint starts.
pub(super) struct Checkpointer {
    /// The control file as it was last written, except that `timeline`, `history` and `last_crash`
    /// may be ahead of the file.
    pub control: Control,
    pub phase: Phase,
    /// The end of the last record redone.
    pub replayed: LogPosition,
    pub growth: RedoGrowthLimit,
}

impl Checkpointer {
    pub(super) fn new(control: Control, growth: RedoGrowthLimit) -> Self {
        let following = Phase::Following { redo_point: control.redo };
        let phase = if control.role == Role::Standby { following } else { Phase::Recovered };
        Self { replayed: control.redo, phase, control, growth }
    }

    /// Returns the log position of the last stop that may have lost pending entry counts. Until an
    /// epoch has begun, that is the end of the redone log, unless the database was closed cleanly.
    pub(super) fn last_crash(&self) -> Lsn {
        let has_crashed = self.phase != Phase::Writing && self.control.role != Role::Closed;
        if has_crashed { self.replayed.lsn } else { self.control.last_crash }
    }
}

/// Secures log credit for `event`, even on a full disk, and calls `append` with the
/// credit and the encoded record. Any credit that is left is refunded.
fn with_credit_for<T>(
    log: &Log,
    event: Event,
    append: impl FnOnce(&mut LogCredit, Payload<'_>) -> Result<T>,
) -> Result<T> {
    let mut credit = LogCredit::default();
    let bytes = event.encode();
    log.secure_last_resort(&mut credit, wal::HEADER_BYTES + bytes.len())?;
    let outcome = append(&mut credit, Payload::new(&bytes));
    log.refund(&mut credit);
    outcome
}

impl Engine {
    /// Prepares for a write. The caller must hold no page.
    ///
    /// If two intervals of log have been written since the last checkpoint began, the writer runs a
    /// checkpoint or waits for the one in progress, which bounds the work of recovery. If the epoch
    /// could not be begun at opening, this tries again. On a full disk it checkpoints early.
    #[inline]
    pub fn before_write(&self) -> Result<()> {
        if self.is_checkpoint_due(2) { self.checkpoint_if_due(2) } else { self.relieve_if_due() }
    }

    /// Returns whether this engine has begun an epoch, and so may write. It is false for a standby,
    /// a read-only opening, and a primary that has not yet found the disk space to begin one.
    pub fn is_writing(&self) -> bool {
        self.checkpointed_at().is_some()
    }

    /// Returns the promised position at which the last checkpoint began, or `None` before the epoch
    /// has begun. The load acquires, so a thread that gets `Some` sees all that `begin_epoch` did.
    #[inline]
    fn checkpointed_at(&self) -> Option<u64> {
        Some(self.checkpointed_at.load(Acquire)).filter(|&last| last != NOT_WRITING)
    }

    /// Makes the log up to `end` as durable as the options ask: it syncs it, writes it, or does
    /// nothing. After an error, the database has halted.
    #[inline]
    pub fn flush_as_configured(&self, end: Lsn) -> Result<()> {
        let flushed = match self.config.durability {
            Durability::Synced => self.pool.log.sync_up_to(end),
            Durability::Written => self.pool.log.write_up_to(end),
            Durability::Buffered => Ok(()),
        };
        flushed.map_err(Error::outcome_unknown)
    }

    /// A step of background work: syncs the log.
    pub fn sync(&self) -> Result<()> {
        self.pool.log.sync_up_to(self.pool.log.end())
    }

    /// A step of background work: allocates log files ahead of the writers, so that they need not.
    pub fn grow_log_step(&self) -> Result<()> {
        let max_bytes = self.config.checkpoint_bytes / 4;
        if self.is_writing() { self.pool.log.grow_ahead(max_bytes) } else { Ok(()) }
    }

    /// A step of background work: runs a checkpoint if a whole interval of log has been written, or
    /// a full disk calls for one.
    pub fn checkpoint_step(&self) -> Result<()> {
        if !self.is_writing() {
            return Ok(());
        }
        self.checkpoint_if_due(1)?;
        self.relieve_if_due()
    }

    /// Returns whether the log has grown by `intervals` checkpoint intervals since the last
    /// checkpoint began, or the epoch has yet to begin.
    #[inline]
    fn is_checkpoint_due(&self, intervals: u64) -> bool {
        self.checkpointed_at().is_none_or(|last| {
            let since = self.pool.log.promised().0.saturating_sub(last);
            self.interval.is_reached_by(since / intervals)
        })
    }

    /// Runs a checkpoint if one is still due once the lock is held. Another thread may have
    /// finished one during the wait.
    #[cold]
    fn checkpoint_if_due(&self, intervals: u64) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        self.interval.adapt_to_images(&self.pool.log);
        if self.is_checkpoint_due(intervals) {
            self.checkpoint_with(&mut checkpointer)
        } else {
            Ok(())
        }
    }

    /// Runs a checkpoint now, after waiting for any that is in progress.
    pub fn checkpoint(&self) -> Result<()> {
        self.relieve_if_due()?;
        self.checkpoint_with(&mut self.checkpointer.lock())
    }

    /// Runs the kind of checkpoint that the phase calls for. A standby that has reached no new redo
    /// point has nothing to do, unless its format version is old.
    pub(super) fn checkpoint_with(&self, checkpointer: &mut Checkpointer) -> Result<()> {
        if self.config.is_read_only {
            return Err(Error::ReadOnly);
        }
        let control = checkpointer.control.clone();
        match checkpointer.phase {
            Phase::Recovered => {
                self.make_room_for_epoch(checkpointer)?;
                self.begin_epoch(checkpointer, control.timeline)
            }
            Phase::Writing => self.checkpoint_primary(checkpointer, Role::Primary),
            Phase::Following { redo_point }
                if redo_point == control.redo && !control.is_outdated =>
            {
                Ok(())
            }
            Phase::Following { redo_point } => self.complete_checkpoint(
                checkpointer,
                Control { redo: redo_point, status: self.registry.summary(), ..control },
            ),
        }
    }

    /// Runs a primary's checkpoint, and records `role` in the control file. Writers carry on
    /// meanwhile, since recovery will redo whatever they change after the new redo point.
    fn checkpoint_primary(&self, checkpointer: &mut Checkpointer, role: Role) -> Result<()> {
        let log = &self.pool.log;
        let control = checkpointer.control.clone();
        let lsn = with_credit_for(log, Event::Checkpoint, |credit, payload| {
            Ok(log.append_redo_point(credit, payload))
        })?;
        let began_at = log.promised();
        let redo = LogPosition { lsn, epoch: control.writing_epoch };
        self.complete_checkpoint(
            checkpointer,
            Control { redo, role, status: self.registry.summary(), ..control },
        )?;
        // This is a swap because a read-modify-write continues the release sequence of the store in
        // `begin_epoch`. A relaxed store would end it, and a thread that loaded this value might
        // then not see the epoch's beginning.
        self.checkpointed_at.swap(began_at.0, Relaxed);
        Ok(())
    }

    /// Makes this engine a writing primary, under a new random epoch on `timeline`. Transactions
    /// that the log leaves unfinished are aborted.
    ///
    /// The control file names the epoch before the epoch's first record is appended (rule 3 in
    /// `recovery`). Room for that record is secured earlier still, so that nothing can fail between
    /// the two.
    fn begin_epoch(&self, checkpointer: &mut Checkpointer, timeline: Timeline) -> Result<()> {
        let log = &self.pool.log;
        let redo = checkpointer.replayed;
        let writing_epoch = Epoch(random_u64() as u32);
        let last_crash = checkpointer.last_crash();
        let mut control = Control {
            role: Role::Primary,
            timeline,
            redo,
            writing_epoch,
            last_crash,
            status: self.registry.summary().with_running_aborted(),
            ..checkpointer.control.clone()
        };
        control.history.begin(redo.lsn, writing_epoch);
        let first_xid = control.status.next;
        with_credit_for(
            log,
            Event::BeginEpoch { previous: redo.epoch, timeline, first_xid },
            |credit, payload| {
                self.complete_checkpoint(checkpointer, control)?;
                log.set_epoch(writing_epoch);
                log.append_redo_point(credit, payload);
                Ok(())
            },
        )?;
        self.registry.abort_before(first_xid).expect("it is the registry's own");
        self.last_crash.store(last_crash.0, Relaxed);
        checkpointer.phase = Phase::Writing;
        self.checkpointed_at.store(log.promised().0, Release);
        Ok(())
    }

    /// Completes a checkpoint. Makes the log durable, then every page changed before `control`'s
    /// redo point, and then `control` itself (rule 1 in `recovery`).
    pub(super) fn complete_checkpoint(
        &self,
        checkpointer: &mut Checkpointer,
        mut control: Control,
    ) -> Result<()> {
        let pool = &self.pool;
        let log = &self.pool.log;
        // Both the check and the sync must come after the summary in `control` was taken. After a
        // halt, the summary may list an abandoned commit as aborted, although the log has its
        // commit record. And it counts logged commits as committed, so the sync must reach the
        // log's end, and not just the redo point.
        log.health.check()?;
        control.durable = log.end();
        control.is_outdated = false;
        log.sync_up_to(control.durable)?;

        pool.write_back_all()?;
        pool.files.sync()?;
        control.replace(log)?;
        mark!("control file replaced");
        checkpointer.control = control;
        // The checkpoint is complete even if these fail, and the next one tries them again.
        let _ = checkpointer.control.keep_room_for_next(&*log.segments.disk);
        let _ = self.recycle_log(&checkpointer.control);
        Ok(())
    }

    /// Recycles the log that neither recovery from `control` nor a standby may need.
    pub(super) fn recycle_log(&self, control: &Control) -> Result<()> {
        let retained_from = Lsn(control.durable.0.saturating_sub(self.config.retained_log_bytes));
        let Config { checkpoint_bytes, max_held_log_bytes, .. } = self.config;
        self.pool.log.recycle(
            control.redo.lsn.min(retained_from),
            checkpoint_bytes,
            max_held_log_bytes,
        )
    }

    /// Turns a standby into a primary on a new timeline.
    pub fn promote(&self) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        let timeline = Timeline {
            number: checkpointer.control.timeline.number.get().saturating_add(1).into(),
            id: (random_u64() as u32).into(),
            start: checkpointer.replayed.lsn.0.into(),
        };
        self.pool.log.allow_use_of_reserve();
        self.begin_epoch(&mut checkpointer, timeline)
    }

    /// Logs the removal of a data file, and carries it out. No other thread may be using the file.
    /// When this returns, the record is durable, so the removal survives a crash.
    pub fn remove_file(&self, file: FileId) -> Result<()> {
        if !self.is_writing() {
            self.before_write()?;
        }
        // Keep checkpoints out. One that ran now would skip the discarded dirty pages, and could
        // move the redo point past the record of the removal. A crash before the file was gone
        // would then leave it in place, without those changes.
        let _no_checkpoint = self.checkpointer.lock();
        let log = &self.pool.log;
        let logged = with_credit_for(log, Event::RemoveFile(file), |credit, payload| {
            Ok(log.append(credit, payload))
        })?;
        self.pool.remove_file(file, logged).map_err(Error::outcome_unknown)
    }

    /// Returns the log position of the last crash. Counts that were taken before it, such as a hash
    /// index's count of entries, may be wrong and must be taken again.
    pub fn last_crash(&self) -> Lsn {
        Lsn(self.last_crash.load(Relaxed))
    }

    /// Records that a connection could not log its pending change to an entry count. `close` then
    /// does not mark the database as closed cleanly, so the next opening makes a recount due.
    pub fn note_lost_counts(&self) {
        self.has_lost_counts.store(true, Relaxed);
    }

    pub fn has_lost_counts(&self) -> bool {
        self.has_lost_counts.load(Relaxed)
    }

    /// Syncs the log and runs a last checkpoint, which marks a primary as closed cleanly unless
    /// counts were lost. No other thread may be using the engine. After an error, the next opening
    /// recovers as from a crash.
    pub fn close(&self) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        self.sync()?;
        self.pool.log.health.check()?;
        match checkpointer.phase {
            Phase::Recovered => return Ok(()),
            // A standby always opens by redoing its log, so it can do without this checkpoint.
            Phase::Following { .. } => _ = if_room(self.checkpoint_with(&mut checkpointer))?,
            Phase::Writing if self.has_lost_counts() => self.checkpoint_with(&mut checkpointer)?,
            Phase::Writing => self.checkpoint_primary(&mut checkpointer, Role::Closed)?,
        }
        // The database is closed even if this fails.
        let _ = self.pool.log.shrink_for_closing();
        Ok(())
    }
}
