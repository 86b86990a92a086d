//! Online backup: copies the data files while they are changing, together with the log that makes
//! them consistent.
//!
//! The log is copied from the redo point that the source's control file named when the backup
//! began. A page that is written during the copy may be read torn. But such a page has changed
//! since that redo point, so the copied log replaces it whole when the backup is opened.

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::control::{Control, Role, holds_a_database};
use super::ship::LogFollower;
use crate::error::{Details, Error, IoContext, Result, if_found};
use crate::page::{FileId, Lsn};
use crate::wal::{Health, Segment};

const COPY_BYTES: usize = 1 << 20;

/// Copies the database in `source`, which may be in use, to `target`. The copy opens as a standby.
/// Its control file is written last, so an unfinished backup never opens.
pub fn backup(source: &Arc<dyn Disk>, target: &dyn Disk) -> Result<()> {
    let control = Control::read_existing(&**source)?;
    let location = target.location();
    let _ownership = target
        .try_own()
        .io_context("lock", &location)?
        .ok_or_else(|| Error::InUse(Details::new(location.clone()).at(&location)))?;
    if holds_a_database(target)? {
        let text = format!("a database at {location}");
        return Err(Error::AlreadyExists(Details::new(text).at(&location)));
    }
    let tail = LogFollower { segments: control.segments(source), position: control.redo.lsn };
    let mut log = LogCopy { tail, target, open: None };
    log.catch_up()?;
    for file in FileId::all_on(&**source)? {
        copy_file(&**source, target, file, &mut log)?;
    }
    log.catch_up()?;
    log.copy_through(log.tail.synced_end()?)?;
    log.sync()?;
    target.sync_names().io_context("sync", &location)?;
    Control { role: Role::Standby, durable: log.tail.position, ..control }
        .write(target, &Health::default())
}

/// Copies one data file and syncs the copy, keeping the copy of the log up to date meanwhile.
fn copy_file(
    source: &dyn Disk,
    target: &dyn Disk,
    id: FileId,
    log: &mut LogCopy<'_>,
) -> Result<()> {
    // A file that has been removed since it was listed can be skipped: the log records the removal.
    let Some(from) = if_found(source.open(&id.to_string(), Mode::Read)).io_context("open", id)?
    else {
        return Ok(());
    };
    let to = target.open(&id.to_string(), Mode::Create).io_context("create", id)?;
    // The file may grow during the copy. Pages past this length are first written after the redo
    // point, so redo makes them from the log.
    let size = from.size().io_context("measure", id)?;
    let mut bytes = vec![0; COPY_BYTES.min(size as usize)];
    for offset in (0..size).step_by(COPY_BYTES) {
        let count = from.read_at(offset, &mut bytes).io_context("read", id)?;
        to.write_at(offset, &bytes[..count]).io_context("write", id)?;
        // Copy the log as we go. Otherwise, during a long backup, the source's checkpoints would
        // recycle log that has not been copied yet.
        log.catch_up()?;
    }
    to.sync().io_context("sync", id)
}

/// Copies the source's log into the backup's segment files.
struct LogCopy<'a> {
    tail: LogFollower,
    target: &'a dyn Disk,
    /// The target's segment that is being written. It is synced when the copy moves on to the next.
    open: Option<(Segment, Box<dyn File>)>,
}

impl LogCopy<'_> {
    /// Copies as much of the log as the source has reported durable.
    fn catch_up(&mut self) -> Result<()> {
        self.copy_through(self.tail.durable()?)
    }

    fn copy_through(&mut self, end: Lsn) -> Result<()> {
        let segments = self.tail.segments.clone();
        let open = &mut self.open;
        self.tail.copy_through(end, |position, bytes| {
            let (segment, offset) = segments.locate(position);
            if let Some((finished, file)) = open.take_if(|(current, _)| *current != segment) {
                file.sync().io_context("sync", finished)?;
            }
            let (_, file) = match open {
                Some(open) => open,
                None => {
                    let file = self.target.open(&segment.to_string(), Mode::Create);
                    open.insert((segment, file.io_context("create", segment)?))
                }
            };
            file.write_at(offset, bytes).io_context("write", segment)
        })
    }

    fn sync(&self) -> Result<()> {
        self.open.iter().try_for_each(|(segment, file)| file.sync().io_context("sync", segment))
    }
}
