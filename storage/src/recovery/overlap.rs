//! Checks the *overlap*: the part of a stream that lies before the standby's position, and that the
//! standby should therefore have already.
//!
//! Suppose that the primary's directory is copied, and the copy is opened and written to. It has
//! the same database id and timeline as the primary, so only its log shows that it has diverged.
//! Normally the first new record would fail to follow on from the standby's last. But the stream
//! may end before the standby's position, and then that test never runs. So the overlap must pass
//! two tests of its own:
//!
//! 1. Each record is of the epoch that the standby's [`EpochHistory`] has for that position.
//! 2. Each byte equals the standby's own, where the standby still keeps that log.

use super::checkpoint::Checkpointer;
use super::history::EpochHistory;
use crate::error::{Error, Refusal, Result};
use crate::page::Lsn;
use crate::wal::{Log, LogFrameBuffer, LogFrameError, MAX_RECORD_BYTES};

pub(super) struct Overlap {
    /// The position of the stream's first non-zero byte, once that has arrived. A stream can start
    /// with zeros: the sender may once have been a backup, whose first segment has zeros for the
    /// log before its redo point.
    start: Option<Lsn>,
    /// The standby's position when the stream began.
    end: Lsn,
    /// The standby's redo point. Its log before this may have been recycled, or may be zeros where
    /// a backup never copied it.
    redo_point: Lsn,
    history: EpochHistory,
    /// The bytes that have arrived and do not yet make a whole record.
    records: LogFrameBuffer,
    /// Whether a whole record has been found yet. A stream may start inside a record, so the first
    /// one has to be searched for.
    has_found_record: bool,
}

impl Overlap {
    pub(super) fn new(start: Lsn, standby: &Checkpointer) -> Self {
        Self {
            start: None,
            end: standby.replayed.lsn,
            redo_point: standby.control.redo.lsn,
            history: standby.control.history.clone(),
            records: LogFrameBuffer::new(start),
            has_found_record: false,
        }
    }

    /// Checks as many of the stream's next `bytes` as lie within the overlap, and returns how many
    /// that is.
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
        // The standby's log has a record boundary at `end`. If the stream has a record that runs
        // past it, the two logs differ.
        if from.plus(bytes.len()) == self.end && self.finish()? {
            return Err(self.diverged());
        }
        Ok(bytes.len())
    }

    /// Completes the check, once no more of the overlap will arrive. Returns true if the bytes
    /// ended inside a record.
    pub(super) fn finish(&mut self) -> Result<bool> {
        // The search for the first record may be stuck at bytes that only look like the header of a
        // long one. No more will come, so skip them and search the rest.
        while !self.has_found_record && !self.records.unread().is_empty() {
            self.records.skip(1);
            self.check_records()?;
        }
        Ok(!self.records.unread().is_empty())
    }

    /// Checks the epoch of each whole record that has arrived (test 1), and consumes those records.
    fn check_records(&mut self) -> Result<()> {
        loop {
            let position = self.records.position();
            let frame = match self.records.peek() {
                Ok(frame) => frame,
                Err(LogFrameError::Incomplete) => return Ok(()),
                Err(LogFrameError::Invalid) if self.may_be_before_first_record(position) => {
                    self.records.skip(1);
                    continue;
                }
                Err(LogFrameError::Invalid) => {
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

    /// Returns whether invalid bytes at `position` can be excused, as leading zeros or as the rest
    /// of a record that began before the stream did.
    fn may_be_before_first_record(&self, position: Lsn) -> bool {
        !self.has_found_record
            && self.start.is_none_or(|start| position < start.plus(MAX_RECORD_BYTES))
    }

    /// Compares the stream's bytes at `from` with the standby's own log (test 2). It skips segments
    /// that are gone, and the standby's zeros before its redo point.
    fn compare(&self, mut from: Lsn, mut theirs: &[u8], log: &Log) -> Result<()> {
        log.write_up_to(self.end)?;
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
