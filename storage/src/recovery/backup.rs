//! Online backup: copies the data files while they are changing, together with the log that makes
//! them consistent.
//!
//! The log is copied from the redo point that the source's control file named when the backup
//! began. A page that is written during the copy may be read torn. But such a page has changed
//! since that redo point, so the copied log replaces it whole when the backup is opened.

use std::ops::Range;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use super::control::{Control, Role};
use super::destination::{Destination, write_unfinished_control};
use super::follower::LogFollower;
use crate::config::Config;
use crate::error::{IoContext, Result, if_found};
use crate::page::{FileId, Lsn};
use crate::wal::Segment;

const COPY_BYTES: usize = 1 << 20;
/// The most log that is copied after each piece of data. With no limit, writers that kept up with
/// the copy would keep the backup from ever ending.
const LOG_BYTES_PER_COPY: usize = 2 * COPY_BYTES;
/// A backup that lags the log by this much is not keeping up with the writers. Copying log would
/// only drag it out and so add to the log, and it is better to finish the data first. Past this
/// range, which ends at half the default limit on held log, it cannot afford to.
const LAG_PUT_OFF: Range<u64> = 32 << 20..512 << 20;

/// Copies the database in `source`, which may be in use, to `target`. The copy opens as a standby.
/// It gets the reserve of log that `config` calls for, if there is room.
pub fn backup(source: &Arc<dyn Disk>, target: &dyn Disk, config: &Config) -> Result<()> {
    let (tail, control) = LogFollower::at_redo_point(source)?;
    Destination::create(target, || {
        let mut log = LogCopy { tail, target, open: None };
        for file in FileId::all_on(&**source)? {
            copy_file(&**source, target, file, &mut log)?;
        }
        log.copy_through(log.tail.synced_end()?)?;
        log.sync()?;
        let control = Control { role: Role::Standby, durable: log.tail.position, ..control };
        write_unfinished_control(target, &control)?;
        let reserve_bytes = config.log_tuning(control.page_size).reserve_bytes;
        let _ = log.tail.segments.allocate_reserve_on(target, control.durable, reserve_bytes);
        Ok(())
    })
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
        // Copy the log as we go, so that even a long backup holds little of it.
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
    /// Copies some of the log that the source has reported durable, unless that is better put off.
    fn catch_up(&mut self) -> Result<()> {
        let durable = self.tail.durable()?;
        if LAG_PUT_OFF.contains(&durable.0.saturating_sub(self.tail.position.0)) {
            return Ok(());
        }
        self.copy_through(durable.min(self.tail.position.plus(LOG_BYTES_PER_COPY)))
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
