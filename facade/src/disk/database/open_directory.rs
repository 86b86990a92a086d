//! Opens files safely in a directory that another user may be changing at the same time.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, Mode as FileMode, OFlags, openat, unlinkat};
use rustix::io::Errno;
use rustix::process::geteuid;

use super::access::ROOT;
use crate::disk::Mode;

/// An open directory. Names are looked up through its descriptor, so they are in the directory that
/// `metadata` describes even if somebody has since put another at its path.
#[derive(Debug)]
pub(super) struct OpenDirectory {
    pub file: File,
    pub metadata: Metadata,
}

impl OpenDirectory {
    pub(super) fn at(path: &Path) -> io::Result<Self> {
        Self::with_flags(path, OFlags::empty())
    }

    /// Opens a directory that we have just created. Fails if somebody has replaced it with a
    /// symbolic link.
    pub(super) fn just_made(path: &Path) -> io::Result<Self> {
        Self::with_flags(path, OFlags::NOFOLLOW)
    }

    fn with_flags(path: &Path, flags: OFlags) -> io::Result<Self> {
        let flags = flags | OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, FileMode::empty())?);
        Ok(Self { metadata: file.metadata()?, file })
    }

    pub(super) fn is_ours(&self) -> bool {
        self.metadata.uid() == geteuid().as_raw()
    }

    /// Opens an existing file.
    ///
    /// If another user can change the directory, only a regular file is accepted. That user could
    /// otherwise plant a link, and so make us read or overwrite a file that is closed to them.
    pub(super) fn open(&self, name: &str, mode: Mode) -> io::Result<File> {
        let flags =
            OFlags::CLOEXEC | if mode == Mode::Read { OFlags::RDONLY } else { OFlags::RDWR };
        let has_trusted_owner = self.is_ours() || self.metadata.uid() == ROOT;
        if has_trusted_owner && self.metadata.mode() & 0o022 == 0 {
            return Ok(openat(&self.file, name, flags, FileMode::empty())?.into());
        }
        let refusal = |what| {
            let message = format!("{name} is {what}, in a directory that another user can change");
            Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
        };
        // Without `NONBLOCK`, opening a named pipe would wait for its other end.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = match openat(&self.file, name, flags, FileMode::empty()) {
            Err(Errno::LOOP) => return refusal("a symbolic link"),
            file => File::from(file?),
        };
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return refusal("not a plain file");
        }
        if geteuid().is_root() && metadata.nlink() > 1 && metadata.uid() != self.metadata.uid() {
            return refusal("a hard link to a file of somebody else's");
        }
        Ok(file)
    }

    /// Creates a file. Fails if the name exists, even as a dangling link. The umask applies to
    /// `mode`.
    pub(super) fn create_new(&self, name: &str, mode: u32) -> io::Result<File> {
        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        Ok(openat(&self.file, name, flags, FileMode::from_raw_mode(mode as _))?.into())
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        Ok(unlinkat(&self.file, name, AtFlags::empty())?)
    }
}
