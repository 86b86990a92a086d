//! Finds where the log ends at opening, and makes sure that a further crash cannot move that end.

use std::collections::BTreeMap;

use latchwork_facade::disk::Mode;

use super::control::{Control, LogPosition, Role};
use super::record::{Event, Record};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result};
use crate::page::{FileId, Lsn};
use crate::wal::{LogReader, Segments};

/// Returns the error for a log whose valid records stop at `end`, although it was durable up to
/// `durable`.
pub(super) fn log_ends_early(segments: &Segments, end: Lsn, durable: Lsn) -> Error {
    let (segment, offset) = segments.locate(end);
    let more = durable.0 - end.0;
    let detail = format!(
        "no valid record is at offset {offset}, though the log was durable for {more} more bytes"
    );
    Damage::in_file(segment, Rule::DurableLogIntact, detail).into()
}

/// What a first reading of the log has found.
pub(super) struct LogSurvey {
    /// How far the log is known to have been durable.
    pub durable: Lsn,
    /// Where its valid records end.
    pub end: Lsn,
    /// The files that those records remove, each with the position of its last removal.
    pub removals: BTreeMap<FileId, Lsn>,
}

/// Reads the unbroken run of records from the redo point. A database that was closed cleanly has
/// none.
///
/// The durable position is the furthest that the control file, the `durable` file or any record
/// beyond the end vouches for. If the records end before it, durable log has been lost, and this
/// reports damage.
pub(super) fn survey(segments: &Segments, control: &Control) -> Result<LogSurvey> {
    let mut durable = control.durable.max(segments.read_durable_note()?.unwrap_or_default());
    let mut end = control.redo;
    let mut removals = BTreeMap::new();
    let mut reader = LogReader::new(segments, control.redo.lsn);
    if control.role != Role::Closed {
        reader.read_while(|frame| {
            let is_ours = control.role == Role::Standby || frame.epoch == control.writing_epoch;
            let record = is_ours.then(|| Record::of(&frame, segments)).transpose()?;
            let is_next = record.as_ref().is_some_and(|it| it.follows(frame.epoch, end.epoch));
            if !is_next {
                return Ok(false);
            }
            if let Some(Record::Event(Event::RemoveFile(file))) = record {
                removals.insert(file, frame.start);
            }
            end = LogPosition { lsn: frame.end(), epoch: frame.epoch };
            Ok(true)
        })?;
    }
    let end = end.lsn;
    // Only a primary can use its records as evidence. A standby's are copies, which say how durable
    // the primary's log was, not its own.
    if control.role == Role::Primary {
        durable = durable.max(reader.durable_according_to_later_records(control.writing_epoch)?);
    }
    if end < durable {
        return Err(log_ends_early(segments, end, durable));
    }
    Ok(LogSurvey { durable, end, removals })
}

/// Makes the log from `durable` to `end` durable, since redo is about to change pages on the
/// strength of it. On a standby, also erases whatever lies beyond `end`.
pub(super) fn make_end_durable(
    segments: &Segments,
    role: Role,
    durable: Lsn,
    end: Lsn,
) -> Result<()> {
    make_durable(segments, durable, end)?;
    if role == Role::Standby {
        erase_from(segments, end)?;
    }
    Ok(())
}

/// Writes the log in `from..to` again, and syncs it. A sync alone would not do: if an earlier sync
/// failed, the operating system's cache may show bytes that it has given up on writing.
fn make_durable(segments: &Segments, mut from: Lsn, to: Lsn) -> Result<()> {
    while from < to {
        let (name, bytes) = segments.find_and_read(from, to)?;
        let file = segments.open(name, Mode::Write)?.filter(|_| !bytes.is_empty());
        let file = file.ok_or_else(|| log_ends_early(segments, from, to))?;
        let offset = from.0 - segments.start_of(name).0;
        file.write_at(offset, &bytes).io_context("write", name)?;
        from = from.plus(bytes.len());
        let ends_file = from == to
            || segments.locate(from).0 != name.segment
            || file.size().io_context("measure", name)? == offset + bytes.len() as u64;
        if ends_file {
            file.sync().io_context("sync", name)?;
        }
    }
    Ok(())
}

/// Removes the segments after `end`, and fills the rest of `end`'s own segment with zeros.
///
/// A primary need not do this, because its new epoch rules out the stale records beyond a hole. A
/// standby fills the hole with the very records that were there, of the same epoch, so nothing else
/// would rule them out.
fn erase_from(segments: &Segments, end: Lsn) -> Result<()> {
    let disk = &segments.disk;
    let (last, _) = segments.locate(end);
    for later in segments.list()?.into_iter().filter(|file| file.segment > last) {
        disk.remove(&later.to_string()).io_context("remove", later)?;
    }
    disk.sync_names().io_context("sync", disk.location())?;
    let Some(file) = segments.open(last, Mode::Write)? else { return Ok(()) };

    let zeros = vec![0; segments.size.min(64 << 10) as usize];
    let size = file.size().io_context("measure", last)?;
    for offset in (segments.locate(end).1..size).step_by(zeros.len()) {
        file.write_at(offset, &zeros[..zeros.len().min((size - offset) as usize)])
            .io_context("write", last)?;
    }
    file.sync().io_context("sync", last)
}
