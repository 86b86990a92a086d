//! The log's files: the segments, and the small file that says how much of the log is durable.
//!
//! The log is one stream of bytes cut into segments of equal size. A segment has no header, so a
//! position's segment and offset follow by division, and a record may span segments.

use std::fmt;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::sync::unmodelled::Arc;
use zerocopy::little_endian::U64;

use crate::codec::{sealed, sealed_size, unseal};
use crate::error::{IoContext, Result, if_found};
use crate::page::Lsn;

/// The file that holds the *durable note*, which tells other processes and the next recovery how
/// much of the log is durable. It is written after each sync and never synced itself, so it may be
/// behind the truth but is never ahead.
const DURABLE_FILE: &str = "durable";
/// The segment sizes that are allowed.
pub const SEGMENT_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=1 << 30;
/// The most that one call of `Segments::read` returns.
const READ_BYTES: u64 = 256 << 10;

/// A segment's number. It displays as the file's name, such as `log-00000000002a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment(pub u64);

impl Segment {
    pub fn from_name(name: &str) -> Option<Self> {
        let segment = Self(u64::from_str_radix(name.strip_prefix("log-")?, 16).ok()?);
        (segment.to_string() == name).then_some(segment)
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "log-{:012x}", self.0)
    }
}

/// Locates and reads the segments in one database's directory.
#[derive(Clone)]
pub struct Segments {
    pub disk: Arc<dyn Disk>,
    /// The size of a full segment, in bytes.
    pub size: u64,
}

impl Segments {
    /// The segment that holds `position`, and the offset within it.
    pub fn locate(&self, position: Lsn) -> (Segment, u64) {
        (Segment(position.0 / self.size), position.0 % self.size)
    }

    pub fn start_of(&self, segment: Segment) -> Lsn {
        Lsn(segment.0.saturating_mul(self.size))
    }

    /// The segments that hold any of `from..to`.
    pub fn spanning(&self, from: Lsn, to: Lsn) -> impl Iterator<Item = Segment> + use<> {
        (from.0 / self.size..to.0.div_ceil(self.size)).map(Segment)
    }

    /// Lists the segments that exist, oldest first.
    pub fn list(&self) -> Result<Vec<Segment>> {
        let names = self.disk.list().io_context("list", self.disk.location())?;
        Ok(names.iter().filter_map(|name| Segment::from_name(name)).collect())
    }

    /// Opens a segment's file. Returns `None` if it does not exist.
    pub fn open(&self, segment: Segment, mode: Mode) -> Result<Option<Box<dyn File>>> {
        if_found(self.disk.open(&segment.to_string(), mode)).io_context("open", segment)
    }

    /// Reads the start of `from..to`, stopping at the segment's end or after 256 KiB. The result is
    /// empty if the segment is missing or its file ends at or before `from`.
    pub fn read(&self, from: Lsn, to: Lsn) -> Result<Vec<u8>> {
        let (segment, offset) = self.locate(from);
        let Some(file) = self.open(segment, Mode::Read)? else { return Ok(Vec::new()) };
        let mut bytes = vec![0; (to.0 - from.0).min(self.size - offset).min(READ_BYTES) as usize];
        let count = file.read_at(offset, &mut bytes).io_context("read", segment)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// Reads the position in the `durable` file. Returns `None` if the file is missing, or is torn
    /// by a crash or by a write in progress.
    pub fn read_durable_note(&self) -> Result<Option<Lsn>> {
        let file =
            if_found(self.disk.open(DURABLE_FILE, Mode::Read)).io_context("open", DURABLE_FILE)?;
        let mut bytes = [0; sealed_size::<U64>()];
        file.map(|file| file.read_at(0, &mut bytes))
            .transpose()
            .io_context("read", DURABLE_FILE)?;
        Ok(unseal::<U64>(&bytes).map(|position| Lsn(position.get())))
    }
}

/// The `durable` file, open for writing.
pub(super) struct DurableNote(Box<dyn File>);

impl DurableNote {
    pub(super) fn open(disk: &dyn Disk) -> Result<Self> {
        disk.open(DURABLE_FILE, Mode::Create).map(Self).io_context("open", DURABLE_FILE)
    }

    pub(super) fn write(&self, durable: Lsn) -> Result<()> {
        self.0.write_at(0, &sealed(&U64::new(durable.0))).io_context("write", DURABLE_FILE)
    }
}
