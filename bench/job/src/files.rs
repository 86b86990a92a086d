//! Where databases go, how they are copied, and how much room they take.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{SeekFrom, seek, statfs, statvfs};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::Result;

const SHARED_MEMORY: &str = "/dev/shm";

/// Shared memory if it has this much room, or else the temporary directory.
pub fn memory_directory(needed_bytes: u64) -> PathBuf {
    let has_room = statvfs(SHARED_MEMORY).is_ok_and(|it| it.f_bavail * it.f_frsize >= needed_bytes);
    if has_room { SHARED_MEMORY.into() } else { std::env::temp_dir() }
}

pub fn is_in_memory(directory: &Path) -> bool {
    const TMPFS_MAGIC: u16 = 0x1994;
    statfs(directory).is_ok_and(|it| it.f_type as u16 == TMPFS_MAGIC)
}

pub fn scratch_in(parent: &Path) -> Result<TempDir> {
    TempDir::with_prefix_in("latchwork-bench-", parent)
        .map_err(|error| format!("cannot make a directory in {}: {error}", parent.display()).into())
}

/// Keeps holes, and syncs the copy so that writing it back does not disturb what is timed next.
pub fn copy_directory(source: &Path, target: &Path) -> io::Result<()> {
    fs::create_dir_all(target)?;
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let copy = if entry.file_type()?.is_dir() { copy_directory } else { copy_file };
        copy(&entry.path(), &target.join(entry.file_name()))?;
    }
    File::open(target)?.sync_all()
}

fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let mut source = File::open(source)?;
    let mut target = File::create(target)?;
    target.set_len(source.metadata()?.len())?;
    let mut end = 0;
    loop {
        let start = match seek(&source, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return target.sync_all(),
            start => start?,
        };
        end = seek(&source, SeekFrom::Hole(start))?;
        source.seek(io::SeekFrom::Start(start))?;
        target.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut (&source).take(end - start), &mut target)?;
    }
}

/// Allocated bytes, so a sparse file's holes do not count.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct DiskUse {
    pub data_bytes: u64,
    pub log_bytes: u64,
}

impl DiskUse {
    pub fn of(directory: &Path, is_log: fn(&str) -> bool) -> io::Result<Self> {
        let mut total = Self::default();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let metadata = match entry.metadata() {
                // A running engine renames and removes files.
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            if metadata.is_dir() {
                let inner = Self::of(&entry.path(), is_log)?;
                total.data_bytes += inner.data_bytes;
                total.log_bytes += inner.log_bytes;
            } else if is_log(&entry.file_name().to_string_lossy()) {
                total.log_bytes += metadata.blocks() * 512;
            } else {
                total.data_bytes += metadata.blocks() * 512;
            }
        }
        Ok(total)
    }
}

pub fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
