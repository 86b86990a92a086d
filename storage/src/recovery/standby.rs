//! The standby's side of log shipping.
//!
//! A [`Receiver`] checks that a stream continues this database's log. It then redoes each record,
//! and copies it to the standby's own log at the same position. With that log, a standby recovers
//! from a crash as a primary does.

use latchwork_facade::sync::unmodelled::Arc;

use super::Engine;
use super::checkpoint::Checkpointer;
use super::control::READABLE_VERSIONS;
use super::look_ahead::LookAhead;
use super::overlap::Overlap;
use super::record::{Event, Record};
use super::removal::Removal;
use super::ship::{STREAM_MAGIC, StreamHeader};
use crate::buffer::Session;
use crate::codec::{sealed_size, unseal};
use crate::error::{Error, Refusal, Result};
use crate::page::Lsn;
use crate::wal::{LogCredit, LogFrameBuffer, LogFrameError};

/// Replays one log stream, from its first byte. Give it bytes with `push`, call `step` until that
/// needs more, and call `finish` when the stream ends.
pub struct Receiver<'a> {
    engine: &'a Engine,
    session: Session,
    credit: LogCredit,
    /// The check of the part of the stream that the standby already has. It is `None` until the
    /// stream's header has been read.
    overlap: Option<Overlap>,
    /// The bytes that have been received and not yet used. The buffer's log position means nothing
    /// until the header has been read.
    buffer: LogFrameBuffer,
    look_ahead: LookAhead,
}

/// What one [`Receiver::step`] has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Redone,
    /// Nothing, since the next record has not all arrived.
    NeedsBytes,
    /// Nothing, since the caller would not have the next record make this removal yet.
    PutOff(Removal),
}

impl Engine {
    /// The end of the last record redone.
    pub fn replayed(&self) -> Lsn {
        self.checkpointer.lock().replayed.lsn
    }
}

impl<'a> Receiver<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        Self {
            engine,
            session: Session::new(Arc::clone(&engine.pool)),
            credit: LogCredit::default(),
            overlap: None,
            buffer: LogFrameBuffer::new(Lsn(0)),
            look_ahead: LookAhead::default(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.push(bytes);
    }

    /// Redoes the next record, and runs a checkpoint if that record is a redo point. It asks
    /// `puts_off` first, with what the record would take away from readers.
    pub fn step(&mut self, puts_off: impl FnOnce(Removal) -> bool) -> Result<Step> {
        let log = &self.engine.pool.log;
        let mut checkpointer = self.engine.checkpointer.lock();
        if self.overlap.is_none() {
            self.overlap = self.read_header(&checkpointer).map_err(Error::StreamRefused)?;
        }
        let Some(overlap) = &mut self.overlap else { return Ok(Step::NeedsBytes) };
        let replayed = checkpointer.replayed;
        if self.buffer.position() < replayed.lsn {
            let checked = overlap.check(self.buffer.unread(), log)?;
            self.buffer.skip(checked);
        }
        let position = replayed.lsn.0;
        let refuse = |refusal| Err(Error::StreamRefused(refusal));
        let frame = match self.buffer.peek() {
            Ok(frame) => frame,
            Err(LogFrameError::Incomplete) => return Ok(Step::NeedsBytes),
            Err(LogFrameError::Invalid) => return refuse(Refusal::BadRecord { position }),
        };
        self.look_ahead.advance(&self.buffer, &self.session);
        let record = Record::of(&frame, &log.segments)?;
        if !record.follows(frame.epoch, replayed.epoch) {
            return refuse(Refusal::Diverged { position });
        }
        let removal = Removal::of(&record);
        if puts_off(removal) {
            return Ok(Step::PutOff(removal));
        }
        // A full disk may have kept opening from recording the new format version.
        if checkpointer.control.is_outdated {
            self.engine.checkpoint_with(&mut checkpointer)?;
        }
        log.secure(&mut self.credit, frame.bytes.len())?;
        // Announce the reuse of a deleted B-tree page before it happens, so that a reader that may
        // still have a link to the page fails instead of trusting its new contents.
        if removal.page_deleted_at > Lsn(0) {
            self.engine.horizon.note_reuse(removal.page_deleted_at);
        }
        checkpointer.redo((&self.session, &self.engine.registry), &frame, &record, &mut || {
            log.append_copy(&mut self.credit, &frame)
        })?;
        self.engine.horizon.advance(frame.end());
        let is_redo_point =
            matches!(record, Record::Event(Event::Checkpoint | Event::BeginEpoch { .. }));
        self.buffer.skip(frame.bytes.len());
        if is_redo_point {
            self.engine.checkpoint_with(&mut checkpointer)?;
        }
        Ok(Step::Redone)
    }

    /// Reads the stream's header, and checks its format, database, timeline and starting position
    /// against the standby's. Returns the check for the overlap, or `None` if more bytes are needed
    /// first.
    fn read_header(&mut self, standby: &Checkpointer) -> Result<Option<Overlap>, Refusal> {
        let Some((header, rest)) =
            self.buffer.unread().split_at_checked(sealed_size::<StreamHeader>())
        else {
            return Ok(None);
        };
        let is_known = |header: &StreamHeader| {
            header.magic == STREAM_MAGIC && READABLE_VERSIONS.contains(&header.version.get())
        };
        let header = unseal(header).filter(is_known).ok_or(Refusal::NotAStream)?;
        if header.database_id != standby.control.database_id {
            return Err(Refusal::OtherDatabase);
        }
        let ours = standby.control.timeline;
        let theirs = header.timeline;
        let position = standby.replayed.lsn.0;
        // A different timeline is accepted only if it is a later one that branched off at or after
        // the standby's position, so that all the standby's log is part of its history.
        if theirs != ours && (theirs.number <= ours.number || theirs.start < position) {
            return Err(Refusal::Diverged { position });
        }
        if header.start > position {
            return Err(Refusal::Gap { start: header.start.get(), needed: position });
        }
        let start = Lsn(header.start.get());
        let mut buffer = LogFrameBuffer::new(start);
        buffer.push(rest);
        self.buffer = buffer;
        Ok(Some(Overlap::new(start, standby)))
    }

    /// Ends the stream. Returns true if it ended inside a record, which does no harm: the next
    /// stream sends that record again.
    pub fn finish(mut self) -> Result<bool> {
        let overlap = self.overlap.as_mut().ok_or(Error::StreamRefused(Refusal::NotAStream))?;
        Ok(overlap.finish()? || !self.buffer.unread().is_empty())
    }
}

impl Drop for Receiver<'_> {
    fn drop(&mut self) {
        self.engine.pool.log.refund(&mut self.credit);
    }
}
