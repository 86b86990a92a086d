use super::frame::{Epoch, FrameBuffer, FrameError, LogFrame};
use super::segments::Segments;
use crate::error::Result;
use crate::page::Lsn;

/// Reads records from the segment files.
pub struct LogReader<'a> {
    segments: &'a Segments,
    buffer: FrameBuffer,
}

impl<'a> LogReader<'a> {
    pub fn new(segments: &'a Segments, from: Lsn) -> Self {
        Self { segments, buffer: FrameBuffer::new(from) }
    }

    /// False if the files have no more.
    fn fill(&mut self) -> Result<bool> {
        let from = self.buffer.position().plus(self.buffer.unread().len());
        let bytes = self.segments.read(from, Lsn(u64::MAX))?;
        self.buffer.push(&bytes);
        Ok(!bytes.is_empty())
    }

    /// Hands over each record until there is none, or `visit` declines one.
    pub fn read_while(
        &mut self,
        mut visit: impl FnMut(LogFrame<'_>) -> Result<bool>,
    ) -> Result<()> {
        loop {
            match self.buffer.peek().map(|frame| (frame.bytes.len(), visit(frame))) {
                Ok((length, Ok(true))) => self.buffer.skip(length),
                Ok((_, declined)) => return declined.map(drop),
                Err(FrameError::Incomplete) if self.fill()? => {}
                Err(_) => return Ok(()),
            }
        }
    }

    /// Moves to the next record that starts before `limit`, and returns its position. If there is
    /// none, it moves to `limit`.
    pub fn skip_to_record(&mut self, limit: Lsn) -> Result<Lsn> {
        while self.buffer.position() < limit {
            match self.buffer.peek().map(drop) {
                Ok(()) => return Ok(self.buffer.position()),
                Err(FrameError::Incomplete) if self.fill()? => {}
                Err(_) if !self.buffer.unread().is_empty() => self.buffer.skip(1),
                Err(_) => {
                    let starts = self.segments.list()?.into_iter();
                    let mut starts = starts.map(|segment| self.segments.start_of(segment));
                    let next = starts.find(|&start| start > self.buffer.position());
                    self.buffer = FrameBuffer::new(next.map_or(limit, |next| next.min(limit)));
                }
            }
        }
        Ok(self.buffer.position())
    }

    /// The furthest durable position that any later record of `epoch` vouches for, however many
    /// holes lie in between.
    pub fn durable_according_to_later_records(mut self, epoch: Epoch) -> Result<Lsn> {
        let mut durable = Lsn(0);
        let segments = self.segments;
        let mut starts = segments.list()?.into_iter().map(|segment| segments.start_of(segment));
        loop {
            self.buffer.skip_to_epoch(epoch);
            let found = self.buffer.peek().map(|frame| (frame.bytes.len(), frame.known_durable));
            match found {
                Ok((length, vouched)) => {
                    durable = durable.max(vouched);
                    self.buffer.skip(length);
                }
                Err(FrameError::Incomplete) if self.fill()? => {}
                Err(_) if !self.buffer.unread().is_empty() => self.buffer.skip(1),
                Err(_) => match starts.find(|&start| start > self.buffer.position()) {
                    Some(start) => self.buffer = FrameBuffer::new(start),
                    None => return Ok(durable),
                },
            }
        }
    }
}
