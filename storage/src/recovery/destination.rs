//! The directory that a backup or a salvage writes a new database into.
//!
//! Before anything else it gets the file `control.unfinished`, and the last step renames that file
//! to `control`. So wherever the work stops, even by a kill or a power loss, the directory holds
//! either a whole database, or files that do not open and that the next attempt may replace.

use std::io;

use latchwork_facade::disk::{Disk, File, Mode, Ownership};
use latchwork_facade::sync::unmodelled::Arc;

use super::control::{CONTROL, Control, UNFINISHED_CONTROL, holds_a_database};
use crate::config::Config;
use crate::error::{Details, Error, IoContext, Result, if_found};
use crate::page::FileId;
use crate::wal::LogFile;

/// Whether the directory holds a backup or a salvage that is running, or that never ended.
pub fn is_unfinished_copy(disk: &dyn Disk) -> Result<bool> {
    let names = disk.list().io_context("list", disk.location())?;
    let has = |wanted| names.iter().any(|name| name == wanted);
    Ok(has(UNFINISHED_CONTROL) && !has(CONTROL))
}

/// A locked directory with an unfinished database in it.
pub(super) struct Destination<'a> {
    disk: &'a dyn Disk,
    _ownership: Ownership,
}

impl<'a> Destination<'a> {
    /// Has `fill` write a database's files to `disk`, with `control.unfinished` as its control file,
    /// and then makes them a database. `fill` must sync each file. After an error they are removed.
    pub(super) fn create<T>(disk: &'a dyn Disk, fill: impl FnOnce() -> Result<T>) -> Result<T> {
        let destination = Self::lock(disk)?;
        let filled = destination.begin().and_then(|()| fill());
        let finished = filled.and_then(|done| destination.finish().map(|()| done));
        // The first error is the one to report. What cannot be removed stays marked as unfinished.
        finished.inspect_err(|_| drop(destination.abandon()))
    }

    fn lock(disk: &'a dyn Disk) -> Result<Self> {
        let location = disk.location();
        let ownership = disk
            .try_own()
            .io_context("lock", &location)?
            .ok_or_else(|| Error::InUse(Details::new(location.clone()).at(&location)))?;
        if holds_a_database(disk)? && !is_unfinished_copy(disk)? {
            let text = format!("a database at {location}");
            return Err(Error::AlreadyExists(Details::new(text).at(&location)));
        }
        Ok(Self { disk, _ownership: ownership })
    }

    /// Marks the directory, and removes whatever an earlier attempt has left in it.
    fn begin(&self) -> Result<()> {
        let marker = self.disk.open(UNFINISHED_CONTROL, Mode::Create);
        marker.io_context("create", UNFINISHED_CONTROL)?;
        self.remove_contents()
    }

    fn finish(&self) -> Result<()> {
        self.sync_names()?;
        self.disk.rename(UNFINISHED_CONTROL, CONTROL).io_context("rename", UNFINISHED_CONTROL)?;
        self.sync_names()
    }

    /// Removes the unfinished database, with its mark last.
    fn abandon(&self) -> Result<()> {
        // If only the last sync failed, the control file has its final name already.
        if_found(self.disk.rename(CONTROL, UNFINISHED_CONTROL)).io_context("rename", CONTROL)?;
        self.sync_names()?;
        self.remove_contents()?;
        self.disk.remove(UNFINISHED_CONTROL).io_context("remove", UNFINISHED_CONTROL)
    }

    /// Durably removes a database's files, apart from the mark.
    fn remove_contents(&self) -> Result<()> {
        let is_content = |name: &String| {
            FileId::from_name(name).is_some()
                || LogFile::from_name(name).is_some()
                || ["durable", "control.next", "control.spare", "snapshot"].contains(&name.as_str())
        };
        let names = self.disk.list().io_context("list", self.disk.location())?;
        for name in names.into_iter().filter(is_content) {
            self.disk.remove(&name).io_context("remove", &name)?;
        }
        self.sync_names()
    }

    fn sync_names(&self) -> Result<()> {
        self.disk.sync_names().io_context("sync", self.disk.location())
    }
}

/// Writes the control file of an unfinished database, and syncs it.
pub(super) fn write_unfinished_control(disk: &dyn Disk, control: &Control) -> Result<()> {
    let file = disk.open(UNFINISHED_CONTROL, Mode::Write).io_context("open", UNFINISHED_CONTROL)?;
    file.write_at(0, &control.encode()).io_context("write", UNFINISHED_CONTROL)?;
    file.sync().io_context("sync", UNFINISHED_CONTROL)
}

/// Makes an empty database on `disk` that only `fill` can open, through the view that it is given.
/// It becomes a database for others once `fill` has closed it and succeeded.
pub fn create_unfinished<T>(
    disk: &Arc<dyn Disk>,
    config: &Config,
    fill: impl FnOnce(Arc<dyn Disk>) -> Result<T>,
) -> Result<T> {
    Destination::create(&**disk, || {
        let control = Control::of_new_database(config.page_size, config.segment_bytes);
        write_unfinished_control(&**disk, &control)?;
        fill(Arc::new(UnfinishedView(Arc::clone(disk))))
    })
}

/// A [`Destination`] as an engine needs to see it: unlocked, and with its mark as its control file.
struct UnfinishedView(Arc<dyn Disk>);

fn real_name(name: &str) -> &str {
    if name == CONTROL { UNFINISHED_CONTROL } else { name }
}

impl Disk for UnfinishedView {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        self.0.open(real_name(name), mode)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, real_name(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.0.sync_names()
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        Ok(Some(Box::new(())))
    }

    fn location(&self) -> String {
        self.0.location()
    }
}
