//! Linux and macOS. On macOS `fsync` leaves data in the drive's cache, so std makes both of its
//! syncs an `F_FULLFSYNC` there.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::disk::Mode;

/// The directory itself is locked, so there is no file to leave behind or to delete.
pub(crate) const LOCK_FILE: Option<&str> = None;

/// `None` if no owner can ever come.
pub(crate) fn open_to_lock(directory: &Path, _is_shared: bool) -> io::Result<Option<File>> {
    File::open(directory).map(Some)
}

pub(crate) fn after_open(_: &File, _: Mode) -> io::Result<()> {
    Ok(())
}

pub(crate) fn read_some(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub(crate) fn write_some(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

pub(crate) fn sync(file: &File, _: Mode) -> io::Result<()> {
    file.sync_data()
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

pub(crate) fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

#[cfg(feature = "command")]
pub(crate) fn output_is_a_file() -> bool {
    use std::os::fd::AsFd;
    let output = io::stdout().as_fd().try_clone_to_owned().map(File::from);
    output.and_then(|it| it.metadata()).is_ok_and(|it| it.is_file())
}

#[cfg(feature = "command")]
pub(crate) fn output_closes_within(patience: std::time::Duration) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Timespec::try_from(patience).ok().as_ref()).is_ok_and(|events| events > 0)
}
