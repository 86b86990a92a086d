//! Reads all the log that is kept, past any gaps.

use std::ops::Range;

use super::is_unreadable;
use crate::codec::Fields;
use crate::error::Result;
use crate::page::Lsn;
use crate::recovery::{Control, Record, Role};
use crate::wal::{Epoch, HEADER_BYTES, LogReader, Segments};

/// Every record that changes a page is at least this long. Every commit or abort is shorter, and
/// any two records are longer.
const MIN_PAGES_RECORD_BYTES: u64 = HEADER_BYTES as u64 + 14;
/// How far the search moves on after the disk has failed to read the log.
const UNREADABLE_STEP_BYTES: usize = 4 << 10;

/// A stretch of durable log with no valid record.
#[derive(Clone, Debug)]
pub struct Gap {
    pub positions: Range<Lsn>,
    /// Whether it can have held a change to a page.
    pub may_hide_changes: bool,
    /// Whether it can have held a commit or an abort.
    pub may_hide_outcomes: bool,
}

impl Gap {
    pub(super) fn unexplained(positions: Range<Lsn>) -> Self {
        Self { positions, may_hide_changes: true, may_hide_outcomes: true }
    }

    /// If the gap is exactly one record, its length tells what kind that was.
    fn examined(segments: &Segments, positions: Range<Lsn>) -> Self {
        let length = positions.end.0 - positions.start.0;
        let start = segments.read(positions.start, positions.start.plus(size_of::<u32>()));
        let claimed = Fields(&start.unwrap_or_default()).take_u32().map(u64::from);
        let may_hide_changes = length >= MIN_PAGES_RECORD_BYTES;
        let may_hide_outcomes = !may_hide_changes || claimed != Some(length);
        Self { positions, may_hide_changes, may_hide_outcomes }
    }
}

pub(super) enum LogItem<'a> {
    /// A record, and the position at which it ends.
    Record(Record<'a>, Lsn),
    Gap(Gap),
}

/// Calls `visit` with each record and each gap in order, and returns where the log ends.
///
/// It searches for a record only as far as the log is known to have been durable. Beyond that, an
/// invalid record is the end that a crash has left.
pub(super) fn read_past_gaps(
    segments: &Segments,
    control: Option<&Control>,
    mut visit: impl FnMut(LogItem<'_>) -> Result<()>,
) -> Result<Lsn> {
    let noted = unless_unreadable(segments.read_durable_note())?.flatten().unwrap_or_default();
    let mut durable = control.map_or(noted, |control| control.durable.max(noted));
    let oldest = segments.list()?.first().map(|&oldest| segments.start_of(oldest));
    // The oldest segment may start in the middle of a record or, in a backup, with zeros.
    let mut at = match (control, oldest) {
        (Some(control), _) => oldest.map_or(control.redo.lsn, |it| it.min(control.redo.lsn)),
        (None, None) => return Ok(durable),
        (None, Some(oldest)) => {
            let limit = durable.max(Lsn(oldest.0 + segments.size));
            Some(next_record(segments, oldest, limit)?).filter(|&it| it < limit).unwrap_or(oldest)
        }
    };
    let mut epoch: Option<Epoch> = None;
    loop {
        let mut reader = LogReader::new(segments, at);
        let mut visited = Ok(());
        unless_unreadable(reader.read_while(|frame| {
            let Ok(record) = Record::of(&frame, segments) else { return Ok(false) };
            // A valid record past the durable log may have been left by an earlier epoch.
            let is_current = frame.start < durable
                || match control {
                    Some(Control { role: Role::Closed, .. }) => false,
                    Some(it) if it.role == Role::Primary => frame.epoch == it.writing_epoch,
                    _ => epoch.is_none_or(|before| record.follows(frame.epoch, before)),
                };
            if is_current {
                visited = visit(LogItem::Record(record, frame.end()));
                at = frame.end();
                epoch = Some(frame.epoch);
            }
            Ok(is_current && visited.is_ok())
        }))?;
        visited?;
        // A standby's records say how durable its primary's log was, and not its own.
        let writing_epoch = control.map_or(epoch, |control| {
            (control.role == Role::Primary).then_some(control.writing_epoch)
        });
        if let Some(epoch) = writing_epoch.filter(|_| at >= durable) {
            let vouched = unless_unreadable(reader.durable_according_to_later_records(epoch))?;
            durable = durable.max(vouched.unwrap_or_default());
        }
        if at >= durable {
            return Ok(at);
        }
        let next = next_record(segments, at.plus(1), durable)?;
        visit(LogItem::Gap(Gap::examined(segments, at..next)))?;
        at = next;
        epoch = epoch.filter(|_| control.is_none());
    }
}

/// Returns the position of the first valid record from `from`, or `limit` if none starts before it.
fn next_record(segments: &Segments, mut from: Lsn, limit: Lsn) -> Result<Lsn> {
    while from < limit {
        match unless_unreadable(LogReader::new(segments, from).skip_to_record(limit))? {
            Some(found) => return Ok(found.min(limit)),
            None => from = from.plus(UNREADABLE_STEP_BYTES),
        }
    }
    Ok(limit)
}

fn unless_unreadable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if is_unreadable(&error) => Ok(None),
        read => read.map(Some),
    }
}
