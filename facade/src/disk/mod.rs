//! Files: one flat directory behind a trait, so that a simulated disk can stand in for it.
//!
//! Nothing is durable until it is synced: a file's bytes and length by [`File::sync`], and the
//! creation, renaming and removal of names by [`Disk::sync_names`].

#[cfg(feature = "kernel")]
mod appender;
#[cfg(all(unix, feature = "kernel"))]
mod database;
mod directory;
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

/// Held by the one process that may write to a disk. Dropping it, or dying, gives up the claim.
pub type Ownership = Box<dyn Send + Sync>;

/// A set of named files, with no folders. A later release may add methods with defaults, here and
/// to [`File`].
pub trait Disk: Send + Sync {
    /// Fails with [`NotFound`](io::ErrorKind::NotFound) if the file is missing and is not to be made.
    #[cfg_attr(feature = "model", track_caller)]
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>>;

    /// Every name, sorted.
    #[cfg_attr(feature = "model", track_caller)]
    fn list(&self) -> io::Result<Vec<String>>;

    /// Replaces `to` atomically if it exists.
    #[cfg_attr(feature = "model", track_caller)]
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// A [`File`] that is open stays usable, as it does after a renaming.
    #[cfg_attr(feature = "model", track_caller)]
    fn remove(&self, name: &str) -> io::Result<()>;

    /// Makes every creation, renaming and removal so far durable.
    #[cfg_attr(feature = "model", track_caller)]
    fn sync_names(&self) -> io::Result<()>;

    /// `None` if somebody else owns the disk.
    #[cfg_attr(feature = "model", track_caller)]
    fn try_own(&self) -> io::Result<Option<Ownership>>;

    /// Where the disk is, for messages.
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

    /// In bytes.
    #[cfg_attr(feature = "model", track_caller)]
    fn size(&self) -> io::Result<u64>;

    /// Grows the file to at least `size` with zeros that take up room, so that a full disk shows
    /// now and not when they are overwritten. Nobody may be writing past the old end.
    #[cfg_attr(feature = "model", track_caller)]
    fn allocate(&self, size: u64) -> io::Result<()>;

    /// Makes the bytes and the length durable, whoever wrote them and whatever the [`Mode`].
    ///
    /// After an error the unsynced writes may be gone for good, even if a second call succeeds.
    #[cfg_attr(feature = "model", track_caller)]
    fn sync(&self) -> io::Result<()>;

    /// Drops these bytes from the operating system's cache, as far as they are not waiting to be
    /// written, so that reads show what the disk holds. After a failed sync that may be less than
    /// the cache does. By default it does nothing.
    #[cfg_attr(feature = "model", track_caller)]
    fn evict(&self, _bytes: Range<u64>) -> io::Result<()> {
        Ok(())
    }

    /// A stretch that includes `offset`, if the file can be mapped. It carries no promise.
    #[cfg(feature = "kernel")]
    #[doc(hidden)]
    fn window(&self, _offset: u64) -> Option<Window> {
        None
    }
}

fn check_house_rules() {
    #[cfg(feature = "model")]
    crate::model::rules::before_io();
}

/// False where the system does not say.
#[cfg(feature = "command")]
#[doc(hidden)]
pub fn output_is_a_file() -> bool {
    platform::output_is_a_file()
}

/// Whether the reader of standard output has left. False where the system does not say.
#[cfg(feature = "command")]
#[doc(hidden)]
pub fn output_is_closed() -> bool {
    platform::output_is_closed()
}
