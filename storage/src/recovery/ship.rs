//! The sending side of log shipping.
//!
//! A stream is one header and then the log's bytes, unchanged. Each record has its own checksum, so
//! the sender need not parse what it sends, and may start anywhere, even inside a record.

use std::io::Write;
use std::path::Path;

use latchwork_facade::disk::{Directory, Disk};
use latchwork_facade::sync::unmodelled::Arc;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::{Control, FORMAT_VERSION, Timeline};
use super::follower::LogFollower;
use crate::codec::sealed;
use crate::error::{Details, Error, IoContext, Result};
use crate::page::Lsn;

pub(super) const STREAM_MAGIC: [u8; 8] = *b"LATCHLOG";
const STREAM: &str = "the log stream";

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct StreamHeader {
    pub magic: [u8; 8],
    pub version: U32,
    pub database_id: U64,
    pub timeline: Timeline,
    /// The log position of the first byte after the header.
    pub start: U64,
}

/// Sends a database's log to a standby. It only reads, so it can run in another
/// process beside the database's owner.
///
/// Until it is dropped, it keeps the owner from recycling the log that it has yet to send, up to
/// the owner's `Options::max_held_log_bytes`.
pub struct LogSender {
    tail: LogFollower,
    /// The log's real end when this sender was opened. The log is durable that far, even if the
    /// durable note never says so.
    end_at_opening: Lsn,
    unsent_header: Option<StreamHeader>,
}

impl std::fmt::Debug for LogSender {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("LogSender").field("position", &self.position()).finish_non_exhaustive()
    }
}

impl LogSender {
    /// Starts at `from`, which is usually the standby's position, or
    /// else at the oldest log that is kept. A position past the end of the log is an
    /// [`InvalidOption`](Error::InvalidOption).
    pub fn open(path: impl AsRef<Path>, from: Option<u64>) -> Result<Self> {
        Self::on_disk(Arc::new(Directory::of_database(path)), from)
    }

    #[doc(hidden)]
    pub fn on_disk(disk: Arc<dyn Disk>, from: Option<u64>) -> Result<Self> {
        let (tail, control) = match from {
            Some(from) => {
                let control = Control::read_existing(&*disk)?;
                (LogFollower::at(control.segments(&disk), Lsn(from))?, control)
            }
            None => {
                let (mut tail, control) = LogFollower::at_redo_point(&disk)?;
                tail.rewind().map(|()| (tail, control))?
            }
        };
        let position = tail.position;
        let end_at_opening = tail.synced_end()?;
        if position > end_at_opening {
            let text = format!(
                "position {} is past the end of the log, which is at {}: the position is wrong, \
                 or the standby has log that this database lacks",
                position.0, end_at_opening.0
            );
            return Err(Error::InvalidOption(
                Details::new(text).with_limit(end_at_opening.0).with_actual(position.0),
            ));
        }
        let header = StreamHeader {
            magic: STREAM_MAGIC,
            version: FORMAT_VERSION.into(),
            database_id: control.database_id.into(),
            timeline: control.timeline,
            start: position.0.into(),
        };
        Ok(Self { tail, end_at_opening, unsent_header: Some(header) })
    }

    /// Where the next [`send`](Self::send) starts.
    pub fn position(&self) -> u64 {
        self.tail.position.0
    }

    /// Sends only the stream's header, which is enough for a standby to tell that it has fallen
    /// behind. [`send`](Self::send) does this too.
    #[doc(hidden)]
    pub fn announce(&mut self, stream: &mut impl Write) -> Result<()> {
        let Some(header) = self.unsent_header.take() else { return Ok(()) };
        stream.write_all(&sealed(&header)).io_context("write", STREAM)
    }

    /// Sends all the log that is durable now and not yet sent, and returns the position reached.
    /// Call it again, with the same `stream`, to follow the primary.
    pub fn send(&mut self, stream: &mut impl Write) -> Result<u64> {
        self.announce(stream)?;
        let end = self.tail.durable()?.max(self.end_at_opening);
        self.tail
            .copy_through(end, |_, bytes| stream.write_all(bytes).io_context("write", STREAM))?;
        stream.flush().io_context("write", STREAM)?;
        Ok(self.tail.position.0)
    }
}
