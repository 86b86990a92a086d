//! The log's files: the segments, and the small file that says how much of the log is durable.
//!
//! The log is one stream of bytes cut into segments of equal size. A segment has no header, so a
//! position's segment and offset follow by division, and a record may span segments.
//!
//! A segment is usually one file. If that file cannot grow because the disk is full, the segment
//! goes on in a *continuation*: another file, whose name gives the offset at which it starts. It
//! starts where the file before it ends, and that file's length is durable by then and never
//! changes again. So no position is in two files.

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

/// One file of the log: a segment's first, or a continuation. A continuation displays as
/// `log-00000000002a-00040000`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogFile {
    pub segment: Segment,
    /// Where in the segment the file's first byte belongs.
    pub offset: u64,
}

impl LogFile {
    pub fn from_name(name: &str) -> Option<Self> {
        if let Some(segment) = Segment::from_name(name) {
            return Some(segment.into());
        }
        let (segment, offset) = name.rsplit_once('-')?;
        let offset = u64::from_str_radix(offset, 16).ok()?;
        let file = Self { segment: Segment::from_name(segment)?, offset };
        (file.to_string() == name).then_some(file)
    }
}

impl From<Segment> for LogFile {
    fn from(segment: Segment) -> Self {
        Self { segment, offset: 0 }
    }
}

impl fmt::Display for LogFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            0 => self.segment.fmt(f),
            offset => write!(f, "{}-{offset:08x}", self.segment),
        }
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

    /// The position of the first byte of a segment or a file.
    pub fn start_of(&self, file: impl Into<LogFile>) -> Lsn {
        let LogFile { segment, offset } = file.into();
        Lsn(segment.0.saturating_mul(self.size).saturating_add(offset))
    }

    /// The position just past a segment.
    pub(super) fn end_of(&self, segment: Segment) -> Lsn {
        Lsn(self.start_of(segment).0.saturating_add(self.size))
    }

    /// Lists the log's files, oldest first.
    pub fn list(&self) -> Result<Vec<LogFile>> {
        let names = self.disk.list().io_context("list", self.disk.location())?;
        let files = names.iter().filter_map(|name| LogFile::from_name(name));
        Ok(files.filter(|file| file.offset < self.size).collect())
    }

    /// Lists the files that may hold any of `from..to`, oldest first.
    pub fn spanning(&self, from: Lsn, to: Lsn) -> Result<Vec<LogFile>> {
        let mut files = self.list()?;
        let first = self.file_among(&files, from);
        files.retain(|&file| file >= first && self.start_of(file) < to);
        Ok(files)
    }

    /// Lists the unbroken run of files that ends with the one in which `position` belongs, oldest
    /// first. Recycling can be cut short, so a still older file may have a gap after it.
    pub fn kept_before(&self, position: Lsn) -> Result<Vec<LogFile>> {
        let files = self.list()?;
        let last = self.file_among(&files, position);
        let mut run = vec![last];
        let mut start = self.start_of(last);
        for &file in files.iter().rev().filter(|&&file| file < last) {
            let Some(handle) = self.open(file, Mode::Read)? else { break };
            let end = self.start_of(file).0 + handle.size().io_context("measure", file)?;
            if Lsn(end).min(self.end_of(file.segment)) != start {
                break;
            }
            start = self.start_of(file);
            run.push(file);
        }
        run.reverse();
        Ok(run)
    }

    /// Returns the one of the sorted `files` in which `position` belongs. If there is none, that is
    /// its segment's first file, which is missing.
    pub fn file_among(&self, files: &[LogFile], position: Lsn) -> LogFile {
        let (segment, _) = self.locate(position);
        let last = files.iter().rfind(|&&file| self.start_of(file) <= position);
        last.copied().filter(|file| file.segment == segment).unwrap_or(segment.into())
    }

    /// Opens a file of the log. Returns `None` if it does not exist.
    pub fn open(&self, file: impl Into<LogFile>, mode: Mode) -> Result<Option<Box<dyn File>>> {
        let file = file.into();
        if_found(self.disk.open(&file.to_string(), mode)).io_context("open", file)
    }

    /// Reads the start of `from..to`, stopping at the end of a file or after 256 KiB. The result is
    /// empty if no file holds `from`.
    pub fn read(&self, from: Lsn, to: Lsn) -> Result<Vec<u8>> {
        self.find_and_read(from, to).map(|(_, bytes)| bytes)
    }

    /// As [`read`](Self::read), and also returns the file in which `from` belongs.
    pub fn find_and_read(&self, from: Lsn, to: Lsn) -> Result<(LogFile, Vec<u8>)> {
        let first = LogFile::from(self.locate(from).0);
        let bytes = self.read_file(first, from, to)?;
        if !bytes.is_empty() {
            return Ok((first, bytes));
        }
        match self.file_among(&self.list()?, from) {
            file if file == first => Ok((first, bytes)),
            continuation => Ok((continuation, self.read_file(continuation, from, to)?)),
        }
    }

    fn read_file(&self, file: LogFile, from: Lsn, to: Lsn) -> Result<Vec<u8>> {
        let Some(handle) = self.open(file, Mode::Read)? else { return Ok(Vec::new()) };
        let length = to.min(self.end_of(file.segment)).0 - from.0;
        let mut bytes = vec![0; length.min(READ_BYTES) as usize];
        let offset = from.0 - self.start_of(file).0;
        let count = handle.read_at(offset, &mut bytes).io_context("read", file)?;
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
    /// Opens or creates the file and writes `durable` to it, so that later writes need no room.
    pub(super) fn open(disk: &dyn Disk, durable: Lsn) -> Result<Self> {
        let note = Self(disk.open(DURABLE_FILE, Mode::Create).io_context("open", DURABLE_FILE)?);
        note.write(durable).map(|()| note)
    }

    pub(super) fn write(&self, durable: Lsn) -> Result<()> {
        self.0.write_at(0, &sealed(&U64::new(durable.0))).io_context("write", DURABLE_FILE)
    }
}
