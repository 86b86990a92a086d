//! Everything that moves the control file on: checkpoints, a new epoch, promotion and closing.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::random_u64;

use super::control::{Control, LogPosition, Role, Timeline};
use super::growth::RedoGrowth;
use super::record::Event;
use super::{Engine, NOT_WRITING};
use crate::config::Durability;
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn};
use crate::wal::{self, Epoch, Log, LogCredit, Payload};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// A primary that has not begun its epoch, and so may not write.
    Recovered,
    Writing,
    /// A standby can only restart where its primary could, since page images follow those points.
    Following {
        redo_point: LogPosition,
    },
}

pub(super) struct Checkpointer {
    /// As last written, apart from `timeline`, `history` and `last_crash`, which may be ahead.
    pub control: Control,
    pub phase: Phase,
    /// The end of the last record redone.
    pub replayed: LogPosition,
    pub growth: RedoGrowth,
}

impl Checkpointer {
    pub(super) fn new(control: Control) -> Self {
        let following = Phase::Following { redo_point: control.redo };
        let phase = if control.role == Role::Standby { following } else { Phase::Recovered };
        Self { replayed: control.redo, phase, control, growth: RedoGrowth::default() }
    }

    pub(super) fn last_crash(&self) -> Lsn {
        let has_crashed = self.phase != Phase::Writing && self.control.role != Role::Closed;
        if has_crashed { self.replayed.lsn } else { self.control.last_crash }
    }
}

/// Secures room for `event`, and lets `append` log it.
fn with_room<T>(
    log: &Log,
    event: Event,
    append: impl FnOnce(&mut LogCredit, Payload<'_>) -> Result<T>,
) -> Result<T> {
    let mut credit = LogCredit::default();
    let bytes = event.encode();
    log.secure_from_reserve(&mut credit, wal::HEADER_BYTES + bytes.len())?;
    let outcome = append(&mut credit, Payload::new(&bytes));
    log.refund(&mut credit);
    outcome
}

impl Engine {
    /// Called with no page held. Makes the writer wait for a checkpoint that is overdue.
    #[inline]
    pub fn before_write(&self) -> Result<()> {
        if self.is_checkpoint_due(2) { self.checkpoint_if_due(2) } else { Ok(()) }
    }

    /// False for a standby, and for a primary that has not yet found room to begin its epoch.
    pub fn is_writing(&self) -> bool {
        self.checkpointed_at().is_some()
    }

    /// Whoever gets an answer comes after the beginning of the epoch.
    #[inline]
    fn checkpointed_at(&self) -> Option<u64> {
        Some(self.checkpointed_at.load(Acquire)).filter(|&last| last != NOT_WRITING)
    }

    /// Waits until the record that ends at `end` is as durable as the options ask.
    #[inline]
    pub fn commit(&self, end: Lsn) -> Result<()> {
        let flushed = match self.config.durability {
            Durability::Synced => self.pool.log.sync_through(end),
            Durability::Written => self.pool.log.write_through(end).map(drop),
            Durability::Buffered => Ok(()),
        };
        flushed.map_err(Error::outcome_unknown)
    }

    /// A step of background work: syncs the log.
    pub fn sync(&self) -> Result<()> {
        self.pool.log.sync_through(self.pool.log.end())
    }

    /// A step of background work: spares the writers the making of the log's files.
    pub fn grow_log_step(&self) -> Result<()> {
        let max_bytes = self.config.checkpoint_bytes / 4;
        if self.is_writing() { self.pool.log.grow_ahead(max_bytes) } else { Ok(()) }
    }

    /// A step of background work: a checkpoint, if the interval has passed.
    pub fn checkpoint_step(&self) -> Result<()> {
        if self.is_writing() { self.checkpoint_if_due(1) } else { Ok(()) }
    }

    #[inline]
    fn is_checkpoint_due(&self, intervals: u64) -> bool {
        self.checkpointed_at().is_none_or(|last| {
            let since = self.pool.log.promised().0.saturating_sub(last);
            self.interval.is_filled_by(since / intervals)
        })
    }

    #[cold]
    fn checkpoint_if_due(&self, intervals: u64) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        self.interval.follow_images(&self.pool.log);
        if self.is_checkpoint_due(intervals) {
            self.checkpoint_with(&mut checkpointer)
        } else {
            Ok(())
        }
    }

    pub fn checkpoint(&self) -> Result<()> {
        self.checkpoint_with(&mut self.checkpointer.lock())
    }

    pub(super) fn checkpoint_with(&self, checkpointer: &mut Checkpointer) -> Result<()> {
        if self.config.is_read_only {
            return Err(Error::ReadOnly);
        }
        let control = checkpointer.control.clone();
        match checkpointer.phase {
            Phase::Recovered => self.begin_epoch(checkpointer, control.timeline),
            Phase::Writing => self.checkpoint_primary(checkpointer, Role::Primary),
            Phase::Following { redo_point } if redo_point == control.redo => Ok(()),
            Phase::Following { redo_point } => self.advance(
                checkpointer,
                Control { redo: redo_point, status: self.registry.summary(), ..control },
            ),
        }
    }

    /// Writers carry on meanwhile: what they change after the redo point is in the log.
    fn checkpoint_primary(&self, checkpointer: &mut Checkpointer, role: Role) -> Result<()> {
        let log = &self.pool.log;
        let control = checkpointer.control.clone();
        let lsn = with_room(log, Event::Checkpoint, |credit, payload| {
            Ok(log.append_redo_point(credit, payload))
        })?;
        let began_at = log.promised();
        let redo = LogPosition { lsn, epoch: control.writing_epoch };
        self.advance(
            checkpointer,
            Control { redo, role, status: self.registry.summary(), ..control },
        )?;
        // A swap, which carries on the release that began the epoch.
        self.checkpointed_at.swap(began_at.0, Relaxed);
        Ok(())
    }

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
        with_room(
            log,
            Event::BeginEpoch { previous: redo.epoch, timeline, first_xid },
            |credit, payload| {
                self.advance(checkpointer, control)?;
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

    /// Makes every page changed before `control`'s redo point durable, and then `control` itself.
    fn advance(&self, checkpointer: &mut Checkpointer, mut control: Control) -> Result<()> {
        let pool = &self.pool;
        let log = &self.pool.log;
        log.health.check()?;
        control.durable = log.end();
        log.sync_through(control.durable)?;

        pool.write_back_all()?;
        pool.files.sync(&log.health)?;
        control.write(&*log.segments.disk, &log.health)?;
        mark!("control file replaced");
        let retained_from = Lsn(control.durable.0.saturating_sub(self.config.retained_log_bytes));
        let needed_from = control.redo.lsn.min(retained_from);
        checkpointer.control = control;
        // The checkpoint stands without these, and the next one tries again.
        let _ = checkpointer.control.keep_room_for_next(&*log.segments.disk);
        let _ = log.recycle(needed_from, self.config.checkpoint_bytes);
        Ok(())
    }

    /// Turns a standby into a primary on a new timeline.
    pub fn promote(&self) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        let timeline = Timeline {
            number: checkpointer.control.timeline.number.get().saturating_add(1).into(),
            id: (random_u64() as u32).into(),
            start: checkpointer.replayed.lsn.0.into(),
        };
        self.begin_epoch(&mut checkpointer, timeline)
    }

    /// Nobody may be using the file. Returns once the removal is durable.
    pub fn remove_file(&self, file: FileId) -> Result<()> {
        if !self.is_writing() {
            self.before_write()?;
        }
        // A checkpoint that skipped the discarded pages must not end before the file is gone.
        let _no_checkpoint = self.checkpointer.lock();
        let log = &self.pool.log;
        let logged = with_room(log, Event::RemoveFile(file), |credit, payload| {
            Ok(log.append(credit, payload))
        })?;
        self.pool.remove_file(file, logged).map_err(Error::outcome_unknown)
    }

    /// Indexes last counted before this position are due a recount.
    pub fn last_crash(&self) -> Lsn {
        Lsn(self.last_crash.load(Relaxed))
    }

    pub fn note_lost_counts(&self) {
        self.has_lost_counts.store(true, Relaxed);
    }

    pub fn has_lost_counts(&self) -> bool {
        self.has_lost_counts.load(Relaxed)
    }

    /// Nobody else may be using the engine. After an error, the next opening recovers.
    pub fn close(&self) -> Result<()> {
        let mut checkpointer = self.checkpointer.lock();
        self.sync()?;
        self.pool.log.health.check()?;
        match checkpointer.phase {
            Phase::Recovered => Ok(()),
            Phase::Following { .. } => self.checkpoint_with(&mut checkpointer),
            Phase::Writing if self.has_lost_counts() => self.checkpoint_with(&mut checkpointer),
            Phase::Writing => self.checkpoint_primary(&mut checkpointer, Role::Closed),
        }
    }
}
