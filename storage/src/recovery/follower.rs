//! Reads a database's durable log straight from the files, so that a backup or a sender can run in
//! another process than the database's *owner*, the one that has it open for writing.

use latchwork_facade::disk::{Disk, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::control::{Control, Role};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result};
use crate::page::Lsn;
use crate::wal::{LogFile, LogHold, LogReader, Segments};

/// How much log the search for the log's end reads between looks at the durable note.
const SEARCH_STEP_BYTES: usize = 1 << 20;

/// Reads a log from outside while its owner is appending to it and recycling it. It holds the
/// log that it has yet to read.
pub(super) struct LogFollower {
    pub segments: Segments,
    /// The next position to copy.
    pub position: Lsn,
    /// On the file of `position`, or on an earlier one while that has yet to be created.
    hold: Option<LogHold>,
}

impl LogFollower {
    /// Starts at `position`. If that log is gone already, the first attempt to copy it says so.
    pub(super) fn at(segments: Segments, position: Lsn) -> Result<Self> {
        let hold = segments.hold(segments.file_among(&segments.list()?, position))?;
        Ok(Self { segments, position, hold })
    }

    /// Starts at the redo point of the last completed checkpoint, and returns its control file too.
    pub(super) fn at_redo_point(disk: &Arc<dyn Disk>) -> Result<(Self, Control)> {
        // Each attempt that fails has been overtaken by a whole checkpoint.
        const ATTEMPTS: usize = 64;
        let mut control = Control::read_existing(&**disk)?;
        let mut follower = Self::at(control.segments(disk), control.redo.lsn)?;
        for _ in 0..ATTEMPTS {
            if follower.hold.is_some() {
                break;
            }
            let latest = Control::read_existing(&**disk)?;
            if latest.redo == control.redo {
                // The log ends at the redo point, and the next segment has yet to be created.
                break;
            }
            control = latest;
            follower = Self::at(control.segments(disk), control.redo.lsn)?;
        }
        Ok((follower, control))
    }

    /// Goes back to the start of the oldest file that is kept and can be held.
    pub(super) fn rewind(&mut self) -> Result<()> {
        for file in self.segments.kept_before(self.position)? {
            self.position = self.segments.start_of(file);
            if let Some(hold) = self.segments.hold(file)? {
                self.hold = Some(hold);
                break;
            }
        }
        Ok(())
    }

    /// Moves the hold to `file`, if that exists (rule 3 in `wal::hold`).
    fn move_hold(&mut self, file: LogFile) -> Result<()> {
        if self.hold.as_ref().is_none_or(|hold| hold.file != file)
            && let Some(hold) = self.segments.hold(file)?
        {
            self.hold = Some(hold);
        }
        Ok(())
    }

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
            for segment in segments.spanning(start, end)? {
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
    ///
    /// It stops early if the durable note moves past `start`. An owner is then running, whose note
    /// can be trusted, and whose writers might keep ahead of the search for ever.
    fn end_of_records(&self, control: &Control, start: Lsn) -> Result<Lsn> {
        let mut end = start;
        let mut next_look = start.plus(SEARCH_STEP_BYTES);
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
            if end >= next_look {
                next_look = end.plus(SEARCH_STEP_BYTES);
                return Ok(is_current && self.durable()? <= start);
            }
            Ok(is_current)
        })?;
        Ok(end)
    }

    /// Passes the log from the current position up to `end` to `take`, piece by piece, each with
    /// its position. The log must be durable up to `end`. Fails with `LogGone` if the owner
    /// recycled that log before it was held, or has broken the hold.
    pub(super) fn copy_through(
        &mut self,
        end: Lsn,
        mut take: impl FnMut(Lsn, &[u8]) -> Result<()>,
    ) -> Result<()> {
        while self.position < end {
            let (segment, bytes) = self.segments.find_and_read(self.position, end)?;
            self.move_hold(segment)?;
            // Check the name after the read. A recycled segment is renamed before it is
            // overwritten, so if the name is still there, the bytes just read were this segment's.
            if self.segments.open(segment, Mode::Read)?.is_none() {
                // A broken hold would keep the removed file's space in use.
                self.hold = None;
                return Err(Error::LogGone { position: self.position.0 });
            }
            if bytes.is_empty() {
                let offset = self.position.0 - self.segments.start_of(segment).0;
                let detail = format!("it ends at offset {offset}, before the durable log does");
                return Err(Damage::in_file(segment, Rule::DurableLogIntact, detail).into());
            }
            take(self.position, &bytes)?;
            self.position = self.position.plus(bytes.len());
        }
        Ok(())
    }
}
