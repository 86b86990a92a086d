//! Reads the log back from its files: in order for redo, or searching past holes and damage.

use super::frame::{Epoch, LogFrame, LogFrameBuffer, LogFrameError};
use super::segments::Segments;
use crate::error::Result;
use crate::page::Lsn;

/// Reads records from the segment files.
pub struct LogReader<'a> {
    segments: &'a Segments,
    buffer: LogFrameBuffer,
}

impl<'a> LogReader<'a> {
    pub fn new(segments: &'a Segments, from: Lsn) -> Self {
        Self { segments, buffer: LogFrameBuffer::new(from) }
    }

    /// Reads more of the log into the buffer. Returns false if the files have nothing at that
    /// position.
    fn fill(&mut self) -> Result<bool> {
        let from = self.buffer.position().plus(self.buffer.unread().len());
        let bytes = self.segments.read(from, Lsn(u64::MAX))?;
        self.buffer.push(&bytes);
        Ok(!bytes.is_empty())
    }

    /// Calls `visit` with each record in turn, until no valid record follows or `visit` returns
    /// false. The reader then stays at the start of whatever stopped it.
    pub fn read_while(
        &mut self,
        mut visit: impl FnMut(LogFrame<'_>) -> Result<bool>,
    ) -> Result<()> {
        loop {
            match self.buffer.peek().map(|frame| (frame.bytes.len(), visit(frame))) {
                Ok((length, Ok(true))) => self.buffer.skip(length),
                Ok((_, declined)) => return declined.map(drop),
                Err(LogFrameError::Incomplete) if self.fill()? => {}
                Err(_) => return Ok(()),
            }
        }
    }

    /// Searches byte by byte for the next valid record that starts before `limit`, skipping damage
    /// and missing segments. Moves there, or to `limit` if there is none, and returns the new
    /// position.
    pub fn skip_to_record(&mut self, limit: Lsn) -> Result<Lsn> {
        while self.buffer.position() < limit {
            match self.buffer.peek().map(drop) {
                Ok(()) => return Ok(self.buffer.position()),
                Err(LogFrameError::Incomplete) if self.fill()? => {}
                Err(_) if !self.buffer.unread().is_empty() => self.buffer.skip(1),
                Err(_) => {
                    let starts = self.segments.list()?.into_iter();
                    let mut starts = starts.map(|file| self.segments.start_of(file));
                    let next = starts.find(|&start| start > self.buffer.position());
                    self.buffer = LogFrameBuffer::new(next.map_or(limit, |next| next.min(limit)));
                }
            }
        }
        Ok(self.buffer.position())
    }

    /// Searches all the rest of the log, past any holes, for records of `epoch`. Each says how far
    /// the log was durable when it was appended, and this returns the furthest such position.
    ///
    /// Recovery calls it from the first invalid record. If the result lies beyond that record, then
    /// durable log has been damaged, and the log was not merely cut short by a crash.
    pub fn durable_according_to_later_records(mut self, epoch: Epoch) -> Result<Lsn> {
        let mut durable = Lsn(0);
        let segments = self.segments;
        let mut starts = segments.list()?.into_iter().map(|file| segments.start_of(file));
        loop {
            self.buffer.skip_to_epoch(epoch);
            let found = self.buffer.peek().map(|frame| (frame.bytes.len(), frame.known_durable));
            match found {
                Ok((length, vouched)) => {
                    durable = durable.max(vouched);
                    self.buffer.skip(length);
                }
                Err(LogFrameError::Incomplete) if self.fill()? => {}
                Err(_) if !self.buffer.unread().is_empty() => self.buffer.skip(1),
                Err(_) => match starts.find(|&start| start > self.buffer.position()) {
                    Some(start) => self.buffer = LogFrameBuffer::new(start),
                    None => return Ok(durable),
                },
            }
        }
    }
}
