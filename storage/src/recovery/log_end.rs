//! Finds where the log ends at opening, and makes sure that a further crash cannot move that end.

use latchwork_facade::disk::Mode;

use super::control::{Control, LogPosition, Role};
use super::record::Record;
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result};
use crate::page::Lsn;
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

/// Reads the unbroken run of records from the redo point. Returns where it ends, and a reader that
/// has stopped there. A database that was closed cleanly has no such records.
fn last_record<'a>(segments: &'a Segments, control: &Control) -> Result<(Lsn, LogReader<'a>)> {
    let mut end = control.redo;
    let mut reader = LogReader::new(segments, control.redo.lsn);
    if control.role != Role::Closed {
        reader.read_while(|frame| {
            let is_ours = control.role == Role::Standby || frame.epoch == control.writing_epoch;
            let is_next = is_ours && Record::of(&frame, segments)?.follows(frame.epoch, end.epoch);
            if !is_next {
                return Ok(false);
            }
            end = LogPosition { lsn: frame.end(), epoch: frame.epoch };
            Ok(true)
        })?;
    }
    Ok((end.lsn, reader))
}

/// Returns how far the log is known to have been durable, and then where its valid records end.
///
/// The first is the furthest that the control file, the `durable` file or any record beyond the end
/// vouches for. If the records end before it, durable log has been lost, and this reports damage.
pub(super) fn find_end(segments: &Segments, control: &Control) -> Result<(Lsn, Lsn)> {
    let mut durable = control.durable.max(segments.read_durable_note()?.unwrap_or_default());
    let (end, reader) = last_record(segments, control)?;
    // Only a primary can use its records as evidence. A standby's are copies, which say how durable
    // the primary's log was, not its own.
    if control.role == Role::Primary {
        durable = durable.max(reader.durable_according_to_later_records(control.writing_epoch)?);
    }
    if end < durable {
        return Err(log_ends_early(segments, end, durable));
    }
    Ok((durable, end))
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
        let (segment, offset) = segments.locate(from);
        let bytes = segments.read(from, to)?;
        let file = segments.open(segment, Mode::Write)?.filter(|_| !bytes.is_empty());
        let file = file.ok_or_else(|| log_ends_early(segments, from, to))?;
        file.write_at(offset, &bytes).io_context("write", segment)?;
        from = from.plus(bytes.len());
        if from == to || segments.locate(from).0 != segment {
            file.sync().io_context("sync", segment)?;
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
    for later in segments.list()?.into_iter().filter(|&segment| segment > last) {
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
