//! Checks the *overlap*: the part of a stream that lies before the standby's position.
//!
//! A copy of the primary that has taken its own writes has the same identity and timeline, so only
//! its log gives it away. Its stream may end before the standby's position, and then no record is
//! ever tried against the standby's last. So the overlap must pass two tests:
//!
//! 1. Each record is of the epoch that the standby's [`EpochHistory`] has for that position.
//! 2. Each byte equals the standby's own, where the standby still keeps that log.

use super::checkpoint::Checkpointer;
use super::history::EpochHistory;
use crate::error::{Error, Refusal, Result};
use crate::page::Lsn;
use crate::wal::{FrameBuffer, FrameError, Log, MAX_RECORD_BYTES};

pub(super) struct Overlap {
    /// Where the stream's first byte of log is, once it has come. A backup's first segment has
    /// zeros for the log before its redo point, and the sender may once have been a backup.
    start: Option<Lsn>,
    /// The standby's position when the stream began.
    end: Lsn,
    /// Before this, the standby's log may be gone, or be zeros where it was never copied.
    redo_point: Lsn,
    history: EpochHistory,
    /// What has arrived and is not yet a whole record.
    records: FrameBuffer,
    /// A stream may start inside a record, so the first whole one has to be searched for.
    has_found_record: bool,
}

impl Overlap {
    pub(super) fn new(start: Lsn, standby: &Checkpointer) -> Self {
        Self {
            start: None,
            end: standby.replayed.lsn,
            redo_point: standby.control.redo.lsn,
            history: standby.control.history.clone(),
            records: FrameBuffer::new(start),
            has_found_record: false,
        }
    }

    /// Checks the stream's next `bytes` as far as they overlap, and returns how many do.
    pub(super) fn check(&mut self, bytes: &[u8], log: &Log) -> Result<usize> {
        let from = self.records.position().plus(self.records.unread().len());
        let bytes = &bytes[..(self.end.0 - from.0).min(bytes.len() as u64) as usize];
        let zeros = match self.start {
            None => bytes.iter().take_while(|&&byte| byte == 0).count(),
            Some(_) => 0,
        };
        if zeros < bytes.len() {
            self.start.get_or_insert(from.plus(zeros));
        }
        self.records.push(bytes);
        self.check_records()?;
        self.compare(from.plus(zeros), &bytes[zeros..], log)?;
        // One of the standby's records ends here, so none of the stream's may run on.
        if from.plus(bytes.len()) == self.end && self.finish()? {
            return Err(self.diverged());
        }
        Ok(bytes.len())
    }

    /// For when no more of the overlap will come. True if it ended inside a record.
    pub(super) fn finish(&mut self) -> Result<bool> {
        // The search may be waiting on bytes that only looked like the start of a long record.
        while !self.has_found_record && !self.records.unread().is_empty() {
            self.records.skip(1);
            self.check_records()?;
        }
        Ok(!self.records.unread().is_empty())
    }

    fn check_records(&mut self) -> Result<()> {
        loop {
            let position = self.records.position();
            let frame = match self.records.peek() {
                Ok(frame) => frame,
                Err(FrameError::Incomplete) => return Ok(()),
                Err(FrameError::Invalid) if self.may_be_before_first_record(position) => {
                    self.records.skip(1);
                    continue;
                }
                Err(FrameError::Invalid) => {
                    return Err(Error::StreamRefused(Refusal::BadRecord { position: position.0 }));
                }
            };
            let ours = self.history.epoch_before(frame.end());
            if ours.is_some_and(|ours| ours != frame.epoch) {
                return Err(self.diverged());
            }
            self.records.skip(frame.bytes.len());
            self.has_found_record = true;
        }
    }

    fn may_be_before_first_record(&self, position: Lsn) -> bool {
        !self.has_found_record
            && self.start.is_none_or(|start| position < start.plus(MAX_RECORD_BYTES))
    }

    fn compare(&self, mut from: Lsn, mut theirs: &[u8], log: &Log) -> Result<()> {
        log.write_through(self.end)?;
        while !theirs.is_empty() {
            let rest_of_segment = log.segments.size - log.segments.locate(from).1;
            let ours = log.segments.read(from, from.plus(theirs.len()))?;
            let differs = (from.0..).zip(ours.iter().zip(theirs)).any(|(at, (ours, theirs))| {
                ours != theirs && (*ours != 0 || at >= self.redo_point.0)
            });
            if differs {
                return Err(self.diverged());
            }
            let passed = match ours.len() {
                0 => theirs.len().min(rest_of_segment as usize),
                compared => compared,
            };
            from = from.plus(passed);
            theirs = &theirs[passed..];
        }
        Ok(())
    }

    fn diverged(&self) -> Error {
        Error::StreamRefused(Refusal::Diverged { position: self.end.0 })
    }
}
