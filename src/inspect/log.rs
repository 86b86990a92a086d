//! Lists the records of the write-ahead log as text, skipping over any damage.

use std::fmt;

use latchwork_facade::disk::{File, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::Inspector;
use crate::options::Options;
use latchwork_storage::buffer::BlockRef;
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::{Error, IoContext, Result};
use latchwork_storage::page::Lsn;
use latchwork_storage::recovery::{AnyEdit, Event, Record, decode_edit};
use latchwork_storage::txn::TxnRecord;
use latchwork_storage::wal::{LogReader, SEGMENT_BYTES, Segments};

/// A record of the log. It displays as one line, whose wording may change.
pub struct LogEntry<'a> {
    position: u64,
    bytes: usize,
    record: Record<'a>,
}

impl LogEntry<'_> {
    /// Returns the log position (LSN) at which the record starts.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Returns the record's length in bytes, including its header.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Inspector {
    /// Calls `visit` with each record that is still in the log, oldest first, and with any damage
    /// found between them. It stops at the first error that `visit` returns.
    pub fn read_log<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Result<LogEntry<'_>, Damage>) -> Result<(), E>,
    ) -> Result<(), E> {
        let segments = self.segments()?;
        let control = self.control.as_ref();
        let existing = segments.list()?;
        let noted = segments.read_durable_note()?.unwrap_or_default();
        // The log is known to have been synced this far. An invalid record before this position is
        // damage, and one after it is just the end of the log.
        let durable = control.map_or(noted, |control| control.durable.max(noted));
        let Some(&oldest) = existing.first() else { return Ok(()) };
        // The oldest segment may start in the middle of a record or, in a backup, with zeros. So
        // each round first searches for a record, and then reads until one is invalid.
        let mut from = segments.start_of(oldest);
        // Where the next record should start, once some have been read.
        let mut expected = None;
        let mut epoch = None;
        loop {
            let mut reader = LogReader::new(&segments, from);
            let next = reader.skip_to_record(durable)?;
            let redo = control.map(|control| control.redo.lsn);
            if let Some(hole) = expected.or(redo).filter(|&hole| hole < next) {
                let (segment, offset) = segments.locate(hole);
                // A gap is damage only if its segment still exists. A process that has the database
                // open may have recycled the segment since the listing above.
                if segments.list()?.first().is_some_and(|&it| segments.start_of(it) <= hole) {
                    let length = next.0 - hole.0;
                    let detail =
                        format!("no valid record is in {length} bytes from offset {offset}");
                    visit(Err(Damage::in_file(segment, Rule::DurableLogIntact, detail)))?;
                }
            }
            let mut outcome = Ok(());
            from = next;
            reader.read_while(|frame| {
                let entry = match Record::of(&frame, &segments) {
                    Err(Error::Damaged(damage)) => Err(*damage),
                    record => Ok(record?),
                };
                // Past the durable position, a valid record may be left over from an earlier
                // opening of the database. Its epoch gives it away.
                let is_stale = |record: &Record<'_>| {
                    epoch.is_some_and(|before| !record.follows(frame.epoch, before))
                };
                if frame.start >= durable && entry.as_ref().is_ok_and(is_stale) {
                    return Ok(false);
                }
                let position = frame.start.0;
                let bytes = frame.bytes.len();
                outcome = visit(entry.map(|record| LogEntry { position, bytes, record }));
                from = frame.end();
                epoch = Some(frame.epoch);
                Ok(outcome.is_ok())
            })?;
            if outcome.is_err() || from >= durable {
                return outcome;
            }
            expected = Some(from);
        }
    }

    /// Returns the log's segment files. Their size comes from the control file. If that is
    /// unreadable, it is the length of the first segment, provided that the log goes on in a second, and
    /// otherwise the default.
    fn segments(&self) -> Result<Segments> {
        let known = self.control.as_ref().map(|control| control.segment_bytes);
        let size = known.unwrap_or(Options::default().storage.segment_bytes);
        let mut segments = Segments { disk: Arc::clone(&self.disk), size };
        if let (None, &[first, second, ..]) = (known, &segments.list()?[..])
            && (first.offset, second.offset) == (0, 0)
            && let Some(file) = segments.open(first, Mode::Read)?
            && let Some(next) = segments.open(second, Mode::Read)?
            && !starts_blank(&*next).io_context("read", second)?
        {
            let size = file.size().io_context("measure", first)?;
            segments.size = size.clamp(*SEGMENT_BYTES.start(), *SEGMENT_BYTES.end());
        }
        Ok(segments)
    }
}

/// Whether a segment's file starts with zeros, as one does that only reserves disk space.
fn starts_blank(file: &dyn File) -> std::io::Result<bool> {
    let mut start = [0; 512];
    file.read_at(0, &mut start).map(|_| start == [0; 512])
}

/// Describes what a record does to one page.
fn write_block(f: &mut fmt::Formatter<'_>, block: &BlockRef<'_>) -> fmt::Result {
    let edit = match block.edit.map(decode_edit) {
        None => "latched".into(),
        Some(None) => "an edit that does not decode".into(),
        Some(Some(AnyEdit::Hash(edit))) => edit.describe(),
        Some(Some(AnyEdit::Tree(edit))) => edit.describe(),
        Some(Some(AnyEdit::Heap(edit))) => edit.describe(),
    };
    write!(f, "{} page {}: {edit}", block.page.file, block.page.number.0)?;
    block.image.map_or(Ok(()), |image| {
        write!(f, ", with a page image of {} bytes", image.front.len() + image.back.len())
    })
}

impl fmt::Display for LogEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.record {
            Record::Pages(ref blocks) if blocks.is_empty() => f.write_str("padding"),
            Record::Pages(ref blocks) => blocks.iter().enumerate().try_for_each(|(at, block)| {
                f.write_str(if at == 0 { "" } else { "; " }).and_then(|()| write_block(f, block))
            }),
            Record::Event(Event::Checkpoint) => f.write_str("checkpoint"),
            Record::Event(Event::BeginEpoch { timeline, first_xid, .. }) => {
                write!(
                    f,
                    "opened on timeline {}, from transaction {}",
                    timeline.number, first_xid.0
                )
            }
            Record::Event(Event::RemoveFile(file)) => write!(f, "remove {file}"),
            Record::Txn(TxnRecord::Commit { xid, changes_catalog }) => {
                let note = if changes_catalog { ", which changes definitions" } else { "" };
                write!(f, "commit transaction {}{note}", xid.0)
            }
            Record::Txn(TxnRecord::Abort(xid)) => write!(f, "abort transaction {}", xid.0),
            Record::Txn(TxnRecord::Cleanup { table, through }) => {
                write!(f, "clean up table {} through transaction {}", table.0, through.0)
            }
            Record::Txn(TxnRecord::Frozen(xid)) => write!(f, "frozen before transaction {}", xid.0),
        }
    }
}

impl fmt::Debug for LogEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", Lsn(self.position))
    }
}
