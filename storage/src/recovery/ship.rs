//! The sending side of log shipping. It reads a database's durable log straight from the files, so
//! it can run in another process than the database's *owner*, the one that has it open for writing.
//!
//! A stream is one header and then the log's bytes, unchanged. Each record has its own checksum, so
//! the sender need not parse what it sends, and may start anywhere, even inside a record.

use std::io::Write;
use std::path::Path;

use latchwork_facade::disk::{Directory, Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::control::{Control, FORMAT_VERSION, Role, Timeline};
use crate::codec::sealed;
use crate::damage::{Damage, Rule};
use crate::error::{Details, Error, IoContext, Result};
use crate::page::Lsn;
use crate::wal::{LogReader, Segments};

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

/// Reads a log from outside while its owner is appending to it and recycling it. Backup and
/// shipping both use it.
pub(super) struct LogFollower {
    pub segments: Segments,
    /// The next position to copy.
    pub position: Lsn,
}

impl LogFollower {
    /// Returns how far the log is durable according to the durable note, which is the `durable`
    /// file, or else the control file. The owner updates the note before it writes back any page
    /// that depends on that log, so the result covers every page that the running owner has
    /// written.
    pub(super) fn durable(&self) -> Result<Lsn> {
        // A read that overlaps the owner's write can be torn, so try a few times. A note that a
        // crash has torn stays torn, so do not try for ever.
        const READS: usize = 8;
        let note = (0..READS).find_map(|_| self.segments.read_durable_note().transpose());
        match note.transpose()? {
            Some(durable) => Ok(durable),
            None => Ok(Control::read_existing(&*self.segments.disk)?.durable),
        }
    }

    /// Finds where the log's records really end, makes the log durable that far, and returns that
    /// position. The note alone is not enough: after a power loss it can be behind both the commits
    /// and the pages on disk, and there may be no owner to bring it up to date.
    pub(super) fn synced_end(&self) -> Result<Lsn> {
        let segments = &self.segments;
        let control = Control::read_existing(&*segments.disk)?;
        let start = self.durable()?.max(control.durable);
        let mut end = self.end_of_records(&control, start)?;
        if start < end {
            for segment in segments.spanning(start, end) {
                let Some(file) = segments.open(segment, Mode::Read)? else { continue };
                file.sync().io_context("sync", segment)?;
                let base = segments.start_of(segment).0;
                file.evict(start.0.saturating_sub(base)..end.0 - base)
                    .io_context("evict", segment)?;
            }
            // Read the records again, now from the disk. If another process's sync has failed, the
            // operating system's cache may have shown records that the disk lacks.
            end = end.min(self.end_of_records(&control, start)?);
        }
        // The owner may have recycled that log, or reopened it, since the search began.
        Ok(end.max(self.durable()?))
    }

    /// Returns the end of the unbroken run of records from `start`, leaving out any stale ones from
    /// an earlier epoch.
    fn end_of_records(&self, control: &Control, start: Lsn) -> Result<Lsn> {
        let mut end = start;
        LogReader::new(&self.segments, start).read_while(|frame| {
            let is_current = match control.role {
                Role::Closed => false,
                Role::Primary => frame.epoch == control.writing_epoch,
                // A standby erases whatever lies past its end when it opens.
                Role::Standby => true,
            };
            if is_current {
                end = frame.end();
            }
            Ok(is_current)
        })?;
        Ok(end)
    }

    /// Passes the log from the current position up to `end` to `take`, piece by piece, each with
    /// its position. The log must be durable up to `end`. Fails with `LogGone` if the owner has
    /// recycled a segment that is still needed.
    pub(super) fn copy_through(
        &mut self,
        end: Lsn,
        mut take: impl FnMut(Lsn, &[u8]) -> Result<()>,
    ) -> Result<()> {
        while self.position < end {
            let (segment, offset) = self.segments.locate(self.position);
            let bytes = self.segments.read(self.position, end)?;
            // Check the name after the read. A recycled segment is renamed before it is
            // overwritten, so if the name is still there, the bytes just read were this segment's.

            if self.segments.open(segment, Mode::Read)?.is_none() {
                return Err(Error::LogGone { position: self.position.0 });
            }
            if bytes.is_empty() {
                let detail = format!("it ends at offset {offset}, before the durable log does");
                return Err(Damage::in_file(segment, Rule::DurableLogIntact, detail).into());
            }
            take(self.position, &bytes)?;
            self.position = self.position.plus(bytes.len());
        }
        Ok(())
    }
}

/// Sends a database's log to a standby. It only reads, so it can run in another
/// process beside the database's owner.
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
        let control = Control::read_existing(&*disk)?;
        let segments = control.segments(&disk);
        let position = match from {
            Some(from) => Lsn(from),
            None => {
                // Walk back from the redo point's segment for as long as the numbers are
                // consecutive. Recycling can be cut short, so a still older segment may have a gap
                // after it.
                let mut oldest = segments.locate(control.redo.lsn).0;
                let existing = segments.list()?;
                for &segment in existing.iter().rev() {
                    oldest = if segment.0 + 1 == oldest.0 { segment } else { oldest };
                }
                segments.start_of(oldest)
            }
        };
        let tail = LogFollower { segments, position };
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
