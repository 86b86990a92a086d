//! File operations on Windows.
//!
//! Win32 documents no way to lock or flush a directory. So only the lock file is locked, and a file
//! is flushed as soon as it is created or renamed, which makes its name durable.
//!
//! std opens files with every kind of sharing, so an open one can be renamed, replaced and removed.
#![allow(unsafe_code)]

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle, RawHandle};
use std::path::Path;

use crate::disk::lock::{FileLock, LOCK_FILE, LockMode};
use crate::disk::{Directory, Mode, Ownership};

const GENERIC_WRITE: u32 = 0x4000_0000;
const FILE_SHARE_READ: u32 = 1;
const FILE_SHARE_WRITE: u32 = 2;
const FILE_SHARE_DELETE: u32 = 4;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn ReOpenFile(original: RawHandle, access: u32, sharing: u32, flags: u32) -> HandleOrInvalid;
}

pub(crate) fn try_lock(
    directory: &Directory,
    lock_mode: LockMode,
) -> io::Result<Option<Ownership>> {
    let is_shared = lock_mode == LockMode::Shared;
    let open = |writes| {
        // Do not share deletion. If the file could be deleted while it is locked, a second owner
        // could create and lock a new one.
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE;
        let mut options = OpenOptions::new();
        options.read(true).write(writes).create(writes).share_mode(sharing);
        options.open(directory.path.join(LOCK_FILE))
    };
    let opened = match open(!is_shared) {
        // A database copied from another system may have no lock file. Create it, since a reader
        // must still keep writers out.
        Err(error) if is_shared && error.kind() == ErrorKind::NotFound => open(true),
        opened => opened,
    };
    match opened {
        // Nobody can write to a read-only volume, so a reader needs no lock.
        Err(error) if is_shared && error.kind() == ErrorKind::ReadOnlyFilesystem => {
            Ok(Some(Box::new(())))
        }
        opened => {
            Ok(FileLock::try_new(opened?, lock_mode)?.map(|lock| Box::new(lock) as Ownership))
        }
    }
}

/// Flushes a file that may just have been created, to make its name durable.
pub(crate) fn after_open(file: &File, mode: Mode) -> io::Result<()> {
    let may_be_new = mode == Mode::Create && file.metadata()?.len() == 0;
    if may_be_new { file.sync_all() } else { Ok(()) }
}

/// This and `write_some` move the file's cursor, which nothing uses.
pub(crate) fn read_some(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub(crate) fn write_some(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    file.seek_write(bytes, offset)
}

/// Flushes the file. That needs a handle that may write, so a file opened for reading, as a backup
/// opens the primary's log, is reopened first.
pub(crate) fn sync(file: &File, mode: Mode) -> io::Result<()> {
    if mode != Mode::Read {
        return file.sync_all();
    }
    match reopen_to_write(file) {
        // Nothing is waiting to be written to such a volume.
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem => Ok(()),
        writable => writable?.sync_all(),
    }
}

/// Opens the same file again for writing. It goes by the handle, since the name may have changed.
fn reopen_to_write(file: &File) -> io::Result<File> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: `file` keeps its handle open during the call. The result is either a new handle that
    // we own or `INVALID_HANDLE_VALUE`, which is what `HandleOrInvalid` stands for.
    let handle = unsafe { ReOpenFile(file.as_raw_handle(), GENERIC_WRITE, sharing, 0) };
    OwnedHandle::try_from(handle).map(File::from).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    OpenOptions::new().write(true).open(to)?.sync_all()
}

/// Stands for an open directory. Its names are durable already.
pub(crate) struct DirectoryHandle;

impl DirectoryHandle {
    pub(crate) fn open(_: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn sync_parents(_: &Path) -> io::Result<bool> {
    Ok(true)
}

/// Always false, because metadata on Windows does not tell a file from a pipe.
#[cfg(feature = "command")]
pub(crate) fn output_is_a_file() -> bool {
    false
}

/// Always false, because Windows can poll only sockets. A writer finds out at its next write.
#[cfg(feature = "command")]
pub(crate) fn output_is_closed() -> bool {
    false
}
