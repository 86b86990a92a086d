//! The checkpoints that a full disk calls for. The log's side of this is in `wal::reserve`.

use latchwork_facade::mark;

use super::Engine;
use super::checkpoint::{Checkpointer, Phase};
use super::control::Control;
use crate::buffer::PAGES_RECORD;
use crate::error::{Error, Result};
use crate::page::Lsn;
use crate::wal::{HEADER_BYTES, LogCredit, Payload};

/// Turns a full disk into `None`.
pub(super) fn if_room<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::DiskFull { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Engine {
    /// Recycles what log it can, if the disk has been found full. The caller must hold no page.
    #[inline]
    pub(super) fn relieve_if_due(&self) -> Result<()> {
        if self.pool.log.is_relief_due() { self.relieve() } else { Ok(()) }
    }

    /// Relief stays due until it has ended, so that other writers wait here and do not use up the
    /// log's last room. A lack of room is not reported, since the caller may need none.
    #[cold]
    fn relieve(&self) -> Result<()> {
        let log = &self.pool.log;
        let checkpointer = &mut *self.checkpointer.lock();
        if checkpointer.phase != Phase::Writing || !log.is_relief_due() {
            return Ok(());
        }
        let retained = self.config.retained_log_bytes;
        if retained == 0 {
            if_room(self.leave_long_file())?;
        }
        let end = log.end();
        if log.has_file_boundary(checkpointer.control.redo.lsn, Lsn(end.0.saturating_sub(retained)))
        {
            mark!("checkpoint for a full disk");
            if_room(self.checkpoint_with(checkpointer))?;
        } else {
            self.recycle_log(&checkpointer.control)?;
        }
        log.postpone_relief(end);
        Ok(())
    }

    /// Moves the log's end out of a long file, so that data files can have its space. It pads the
    /// log with records that change no page.
    fn leave_long_file(&self) -> Result<()> {
        const PADDING: [u8; 1] = [PAGES_RECORD];
        let log = &self.pool.log;
        let Some(boundary) = log.leave_long_file()? else { return Ok(()) };
        let record_bytes = HEADER_BYTES + PADDING.len();
        let records = (boundary.0.saturating_sub(log.end().0) as usize).div_ceil(record_bytes);
        let mut credit = LogCredit::default();
        log.secure_last_resort(&mut credit, records * record_bytes)?;
        mark!("log padded");
        (0..records).for_each(|_| _ = log.append(&mut credit, Payload::new(&PADDING)));
        Ok(())
    }

    /// If the disk has no room for the log's reserve, frees the log that recovery has just redone.
    ///
    /// That takes a checkpoint with no record, which is sound because nothing is being appended: the
    /// next epoch will begin at the same position.
    pub(super) fn make_room_for_epoch(&self, checkpointer: &mut Checkpointer) -> Result<()> {
        let log = &self.pool.log;
        if if_room(log.require_reserve())?.is_some() {
            return Ok(());
        }
        mark!("opened without a reserve");
        let control = checkpointer.control.clone();
        if control.redo == checkpointer.replayed {
            self.recycle_log(&control)?;
        } else {
            let status = self.registry.summary();
            let control = Control { redo: checkpointer.replayed, status, ..control };
            self.complete_checkpoint(checkpointer, control)?;
        }
        if if_room(log.require_reserve())?.is_none() && self.config.retained_log_bytes == 0 {
            log.restart_last_file()?;
            if_room(log.require_reserve())?;
        }
        Ok(())
    }
}
