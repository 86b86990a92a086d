//! Files: one flat directory behind a trait, so that a simulated disk can stand in for it.
//!
//! Nothing is durable until it is synced: a file's bytes and length by [`File::sync`], and the
//! creation, renaming and removal of names by [`Disk::sync_names`].
//!
//! ```
//! use latchwork_facade::disk::{Directory, Disk, Mode};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let path = scratch.path();
//! // Replace a file so that a crash leaves either the old contents or the new.
//! let disk = Directory::create(path)?;
//! let file = disk.open("settings.new", Mode::Create)?;
//! file.write_at(0, b"fast")?;
//! file.sync()?;
//! disk.rename("settings.new", "settings")?;
//! disk.sync_names()?;
//! # std::io::Result::Ok(())
//! ```

#[cfg(feature = "kernel")]
mod appender;
#[cfg(all(unix, feature = "kernel"))]
mod database;
mod directory;
#[cfg(feature = "kernel")]
mod file_lock;
#[cfg(feature = "kernel")]
mod hooked;
mod lock;
mod platform;
#[cfg(feature = "kernel")]
mod read_only;
mod real_file;

use std::io;
use std::ops::Range;

#[cfg(feature = "kernel")]
#[doc(hidden)]
pub use appender::{Appender, Window};
pub use directory::Directory;
#[cfg(feature = "kernel")]
#[doc(hidden)]
pub use hooked::{DiskOperation, FileOperation, Hook, HookedDisk};
#[doc(hidden)]
pub use lock::LockMode;
#[cfg(feature = "kernel")]
#[doc(hidden)]
pub use read_only::ReadOnly;

/// How a file is opened. A [`Disk`] refuses a mode that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Reading a file that exists.
    Read,
    /// Reading and writing a file that exists.
    Write,
    /// As `Write`, making an empty file if there is none.
    Create,
}

/// The exclusive right to write to a disk. It is given up when it is dropped, or when the process
/// dies.
pub type Ownership = Box<dyn Send + Sync>;

/// A set of named files, with no folders. A later release may add methods with defaults, here and
/// to [`File`].
pub trait Disk: Send + Sync {
    /// Opens a file. Fails with [`NotFound`](io::ErrorKind::NotFound) if it is missing, unless the
    /// mode is [`Mode::Create`].
    #[cfg_attr(feature = "model", track_caller)]
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>>;

    /// Returns the names of all the files, sorted.
    #[cfg_attr(feature = "model", track_caller)]
    fn list(&self) -> io::Result<Vec<String>>;

    /// Renames a file. If `to` exists, it is replaced atomically.
    #[cfg_attr(feature = "model", track_caller)]
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Swaps the names of two files, atomically. Unlike a renaming, it frees no space that another
    /// program could take. By default it fails with [`Unsupported`](io::ErrorKind::Unsupported).
    #[cfg_attr(feature = "model", track_caller)]
    fn exchange(&self, _one: &str, _other: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Removes a file's name. A [`File`] that is already open stays usable, as it does after a
    /// renaming.
    #[cfg_attr(feature = "model", track_caller)]
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes every creation, renaming and removal so far durable. While the disk is owned through
    /// this handle, that needs no free file descriptor.
    #[cfg_attr(feature = "model", track_caller)]
    fn sync_names(&self) -> io::Result<()>;

    /// Takes ownership of the disk without waiting. Returns `None` if somebody else owns it.
    #[cfg_attr(feature = "model", track_caller)]
    fn try_own(&self) -> io::Result<Option<Ownership>>;

    /// Takes an advisory lock on a file that exists, without waiting. Returns `None` if somebody
    /// holds one that conflicts. The lock follows the file through a renaming, and keeps nobody from
    /// using it. On a disk that has no such locks, every attempt succeeds. It carries no promise.
    #[doc(hidden)]
    #[cfg_attr(feature = "model", track_caller)]
    fn try_lock_file(&self, name: &str, _mode: LockMode) -> io::Result<Option<Ownership>> {
        self.open(name, Mode::Read).map(|_| Some(Box::new(()) as Ownership))
    }

    /// Describes where the disk is, for messages.
    fn location(&self) -> String;
}

/// An open file. It has no cursor, so threads can share it.
pub trait File: Send + Sync {
    /// Fills `buffer`, unless the file ends first. Returns the number of bytes read.
    #[cfg_attr(feature = "model", track_caller)]
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;

    /// Writes all of `bytes`. After an error, any part of them may have been written.
    #[cfg_attr(feature = "model", track_caller)]
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Returns the file's length in bytes.
    #[cfg_attr(feature = "model", track_caller)]
    fn size(&self) -> io::Result<u64>;

    /// Grows the file to at least `size` bytes. The new zeros take up real space, so a full disk is
    /// reported now and not when they are overwritten. Nobody may write past the old end meanwhile.
    #[cfg_attr(feature = "model", track_caller)]
    fn allocate(&self, size: u64) -> io::Result<()>;

    /// As [`allocate`](Self::allocate), but the file system may set the space aside without writing
    /// the zeros. That is much quicker, and makes the first sync of each new block slower.
    #[cfg_attr(feature = "model", track_caller)]
    fn allocate_unwritten(&self, size: u64) -> io::Result<()> {
        self.allocate(size)
    }

    /// Shortens the file to at most `size` bytes, and frees the space of the rest. By default it
    /// fails with [`Unsupported`](io::ErrorKind::Unsupported).
    #[cfg_attr(feature = "model", track_caller)]
    fn truncate(&self, _size: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes the bytes and the length durable, whoever wrote them and whatever the [`Mode`].
    ///
    /// After an error the unsynced writes may be gone for good, even if a second call succeeds.
    #[cfg_attr(feature = "model", track_caller)]
    fn sync(&self) -> io::Result<()>;

    /// Drops these bytes from the operating system's cache, except those still waiting to be
    /// written, so that later reads show what the disk holds. This matters after a failed sync,
    /// when the cache can hold bytes that never reached the disk. By default it does nothing.
    #[cfg_attr(feature = "model", track_caller)]
    fn evict(&self, _bytes: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    /// Maps a part of the file that includes `offset`, if the file can be mapped. It carries no
    /// promise.
    #[cfg(feature = "kernel")]
    #[doc(hidden)]
    fn window(&self, _offset: u64) -> Option<Window> {
        None
    }
}

/// The system's error codes for a process that has too many files open, and for a machine that has.
const OUT_OF_DESCRIPTORS: &[i32] = if cfg!(windows) { &[4] } else { &[24, 23] };

/// Whether `error` says that no more files can be opened until some are closed.
pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
}

/// Returns the error that the system gives to a process that has too many files open.
#[doc(hidden)]
pub fn out_of_descriptors() -> io::Error {
    io::Error::from_raw_os_error(OUT_OF_DESCRIPTORS[0])
}

/// Under `model`, reports I/O that is done while a spinlock is held.
fn check_house_rules() {
    #[cfg(feature = "model")]
    crate::model::rules::before_io();
}

/// Whether standard output is a regular file. It is false where the system cannot tell.
#[cfg(feature = "command")]
#[doc(hidden)]
pub fn output_is_a_file() -> bool {
    platform::output_is_a_file()
}

/// Whether standard output is a pipe or socket whose reader has closed it. It is false where the
/// system cannot tell.
#[cfg(feature = "command")]
#[doc(hidden)]
pub fn output_is_closed() -> bool {
    platform::output_is_closed()
}
