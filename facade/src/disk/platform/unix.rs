//! File operations on Linux and macOS.
//!
//! On macOS, `fsync` leaves data in the drive's cache. std uses `F_FULLFSYNC` there for both
//! `sync_data` and `sync_all`, so no special case is needed.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::disk::lock::{FileLock, LOCK_FILE, LockMode};
use crate::disk::{Directory, Mode, Ownership};

/// Locks both the directory and a file in it, since neither is enough.
///
/// The directory's lock is not enough because NFS passes only locks on regular files to its server.
/// The file's lock is not enough because the file may be missing, and it cannot be created by a
/// reader or on a full disk. An exclusive lock on NFS needs the file to be open for writing.
pub(crate) fn try_lock(
    directory: &Directory,
    lock_mode: LockMode,
) -> io::Result<Option<Ownership>> {
    let Some(on_directory) = FileLock::try_new(File::open(&directory.path)?, lock_mode).transpose()
    else {
        return Ok(None);
    };
    let mode = if lock_mode == LockMode::Shared { Mode::Read } else { Mode::Create };
    let is_missing = |error: &io::Error| {
        use ErrorKind::{NotFound, QuotaExceeded, StorageFull};
        matches!(error.kind(), NotFound | StorageFull | QuotaExceeded)
    };
    match directory.open_file(LOCK_FILE, mode) {
        Err(error) if is_missing(&error) => Ok(Some(Box::new(on_directory?))),
        file => {
            let on_file = FileLock::try_new(file?, lock_mode)?;
            // Some network file systems refuse to lock a directory at all.
            Ok(on_file.map(|on_file| Box::new((on_file, on_directory.ok())) as Ownership))
        }
    }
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

/// A directory that is open, so that its names can be synced.
pub(crate) struct DirectoryHandle(File);

impl DirectoryHandle {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }
}

/// Makes every name on the absolute `path` durable, by syncing the directory that holds it. Returns
/// false if it had to skip a directory that the process may not read.
pub(crate) fn sync_parents(path: &Path) -> io::Result<bool> {
    let mut parents = BTreeSet::new();
    find_parents(path, &mut parents)?;
    let mut is_complete = true;
    for parent in parents {
        let Err(error) = DirectoryHandle::open(&parent).and_then(|it| it.sync()) else { continue };
        match error.kind() {
            ErrorKind::PermissionDenied => is_complete = false,
            // The path may cross another file system that cannot be synced, such as a read-only
            // root.
            _ if on_other_devices(&parent, path) => {}
            _ => return Err(error),
        }
    }
    Ok(is_complete)
}

fn on_other_devices(one: &Path, other: &Path) -> bool {
    let device = |path: &Path| path.metadata().map(|it| it.dev());
    matches!((device(one), device(other)), (Ok(one), Ok(other)) if one != other)
}

/// Adds the directory that holds each part of `path`, and does the same for each link's target.
fn find_parents(path: &Path, parents: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    // Remove any trailing slash, which would make `read_link` follow a link and not read it.
    let path = PathBuf::from_iter(path.components());
    for (part, parent) in path.ancestors().zip(path.ancestors().skip(1)) {
        let parent = parent.canonicalize()?;
        if let Ok(target) = part.read_link() {
            find_parents(&parent.join(target), parents)?;
        }
        parents.insert(parent);
    }
    Ok(())
}

#[cfg(feature = "command")]
fn output_type() -> io::Result<fs::FileType> {
    use std::os::fd::AsFd;
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(output.metadata()?.file_type())
}

#[cfg(feature = "command")]
pub(crate) fn output_is_a_file() -> bool {
    output_type().is_ok_and(|it| it.is_file())
}

/// Polls standard output for a hang-up.
///
/// On macOS, `poll` reports nothing unless some event is asked for, and reports a device as
/// invalid. So this asks about writing, and polls only pipes and sockets.
#[cfg(feature = "command")]
pub(crate) fn output_is_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use std::os::unix::fs::FileTypeExt;
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
    output_type().is_ok_and(|it| it.is_fifo() || it.is_socket())
        && poll(&mut watched, Some(&Timespec::default())).is_ok()
        && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP | PollFlags::NVAL)
}

#[test]
fn the_parents_of_a_path_include_those_of_each_link_and_its_target() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    for directory in ["first", "second", "real/deep/db"] {
        fs::create_dir_all(root.join(directory)).unwrap();
    }
    std::os::unix::fs::symlink("../second/link", root.join("first/link")).unwrap();
    std::os::unix::fs::symlink(root.join("real/deep/db"), root.join("second/link")).unwrap();
    let mut parents = BTreeSet::new();
    find_parents(&root.join("first/link/"), &mut parents).unwrap();
    let mut expected = BTreeSet::from_iter(root.ancestors().map(Path::to_owned));
    expected.extend(["first", "second", "real", "real/deep"].map(|name| root.join(name)));
    assert_eq!(parents, expected);
}
