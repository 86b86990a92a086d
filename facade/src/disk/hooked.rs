//! A disk that calls a hook around each operation, for tests and benchmarks that count, check or
//! refuse I/O.
//!
//! ```
//! use std::io;
//!
//! use latchwork_facade::disk::{Directory, Disk, DiskOperation, Hook, HookedDisk, Mode};
//!
//! struct KeepsEveryFile;
//!
//! impl Hook for KeepsEveryFile {
//!     fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
//!         match operation {
//!             DiskOperation::Remove(_) => Err(io::ErrorKind::PermissionDenied.into()),
//!             _ => Ok(()),
//!         }
//!     }
//! }
//!
//! let scratch = tempfile::tempdir()?;
//! let disk = HookedDisk::new(Directory::at(&scratch), KeepsEveryFile);
//! disk.open("data", Mode::Create)?;
//! assert!(disk.remove("data").is_err());
//! # io::Result::Ok(())
//! ```

// If `Disk` or `File` gains a method with a default, the wrappers here must forward it too.
#![deny(clippy::missing_trait_methods)]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::{Disk, File, LockMode, Mode, Ownership, Window};

/// What a [`HookedDisk`] calls around each operation on it or on one of its files.
pub trait Hook: Send + Sync + 'static {
    /// Called before the operation. An error refuses it: the caller gets that error, and the inner
    /// disk is not touched.
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()>;

    /// Called after the operation, if it succeeded.
    fn after(&self, _operation: &DiskOperation<'_>) {}

    /// Whether [`File::sync`] is to succeed without reaching the inner file. The hook still hears
    /// of it.
    fn skips_file_syncs(&self) -> bool {
        false
    }
}

/// A call of a method of [`Disk`], or of one of its files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DiskOperation<'a> {
    /// [`Disk::open`].
    Open(&'a str, Mode),
    /// [`Disk::list`].
    List,
    /// [`Disk::rename`], from the first name to the second.
    Rename(&'a str, &'a str),
    /// [`Disk::exchange`].
    Exchange(&'a str, &'a str),
    /// [`Disk::remove`].
    Remove(&'a str),
    /// [`Disk::sync_names`].
    SyncNames,
    /// [`Disk::try_own`].
    TryOwn,
    /// [`Disk::try_lock_file`].
    TryLockFile(&'a str, LockMode),
    /// An operation on the file that was opened under this name.
    File(&'a str, FileOperation),
}

/// A call of a method of [`File`]. Ranges are the bytes that the caller asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FileOperation {
    /// [`File::read_at`].
    Read(Range<u64>),
    /// [`File::write_at`].
    Write(Range<u64>),
    /// [`File::size`].
    Size,
    /// [`File::allocate`], to this size.
    Allocate(u64),
    /// [`File::truncate`], to this size.
    Truncate(u64),
    /// [`File::sync`].
    Sync,
    /// [`File::evict`].
    Evict(Range<u64>),
    /// [`File::window`], around this offset. Writes to a window bypass the hook, so a hook that
    /// must see every write refuses this. The caller then falls back to plain writes.
    Window(u64),
}

/// Forwards every operation to an inner disk, and calls a [`Hook`] around it.
pub struct HookedDisk<D> {
    disk: D,
    hook: Arc<dyn Hook>,
}

impl<D: Disk> HookedDisk<D> {
    /// Wraps `disk`. The files that it opens share `hook`.
    pub fn new(disk: D, hook: impl Hook) -> Self {
        Self { disk, hook: Arc::new(hook) }
    }
}

/// Evaluates `$call` between the hook's `before` and `after`.
///
/// A function that took a closure would not do. A checker reports each operation at the line that
/// asked for it, and `#[track_caller]` does not pass that line through a closure.
macro_rules! hooked {
    ($hook:expr, $operation:expr, $call:expr) => {{
        let operation = $operation;
        $hook.before(&operation)?;
        $call.inspect(|_| $hook.after(&operation))
    }};
}

impl<D: Disk> Disk for HookedDisk<D> {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let file = hooked!(self.hook, DiskOperation::Open(name, mode), self.disk.open(name, mode))?;
        Ok(Box::new(HookedFile { file, name: name.to_owned(), hook: Arc::clone(&self.hook) }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        hooked!(self.hook, DiskOperation::List, self.disk.list())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        hooked!(self.hook, DiskOperation::Rename(from, to), self.disk.rename(from, to))
    }

    fn exchange(&self, one: &str, other: &str) -> io::Result<()> {
        hooked!(self.hook, DiskOperation::Exchange(one, other), self.disk.exchange(one, other))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        hooked!(self.hook, DiskOperation::Remove(name), self.disk.remove(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        hooked!(self.hook, DiskOperation::SyncNames, self.disk.sync_names())
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        hooked!(self.hook, DiskOperation::TryOwn, self.disk.try_own())
    }

    fn try_lock_file(&self, name: &str, mode: LockMode) -> io::Result<Option<Ownership>> {
        let operation = DiskOperation::TryLockFile(name, mode);
        hooked!(self.hook, operation, self.disk.try_lock_file(name, mode))
    }

    fn location(&self) -> String {
        self.disk.location()
    }
}

struct HookedFile {
    file: Box<dyn File>,
    name: String,
    hook: Arc<dyn Hook>,
}

impl HookedFile {
    fn named(&self, operation: FileOperation) -> DiskOperation<'_> {
        DiskOperation::File(&self.name, operation)
    }
}

fn span(offset: u64, bytes: &[u8]) -> Range<u64> {
    offset..offset.saturating_add(bytes.len() as u64)
}

impl File for HookedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let read = FileOperation::Read(span(offset, buffer));
        hooked!(self.hook, self.named(read), self.file.read_at(offset, buffer))
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let write = FileOperation::Write(span(offset, bytes));
        hooked!(self.hook, self.named(write), self.file.write_at(offset, bytes))
    }

    fn size(&self) -> io::Result<u64> {
        hooked!(self.hook, self.named(FileOperation::Size), self.file.size())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        hooked!(self.hook, self.named(FileOperation::Allocate(size)), self.file.allocate(size))
    }

    fn allocate_unwritten(&self, size: u64) -> io::Result<()> {
        let allocate = self.named(FileOperation::Allocate(size));
        hooked!(self.hook, allocate, self.file.allocate_unwritten(size))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        hooked!(self.hook, self.named(FileOperation::Truncate(size)), self.file.truncate(size))
    }

    fn sync(&self) -> io::Result<()> {
        let sync = self.named(FileOperation::Sync);
        let is_skipped = self.hook.skips_file_syncs();
        hooked!(self.hook, sync, if is_skipped { Ok(()) } else { self.file.sync() })
    }

    fn evict(&self, bytes: Range<u64>) -> io::Result<()> {
        hooked!(self.hook, self.named(FileOperation::Evict(bytes.clone())), self.file.evict(bytes))
    }

    fn window(&self, offset: u64) -> Option<Window> {
        let operation = self.named(FileOperation::Window(offset));
        self.hook.before(&operation).ok()?;
        self.file.window(offset).inspect(|_| self.hook.after(&operation))
    }
}

#[cfg(test)]
#[expect(clippy::missing_trait_methods)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::disk::Directory;

    /// Lists the operations that succeed, and refuses writes past the first 100 bytes.
    #[derive(Clone, Default)]
    struct Recorder(Arc<Mutex<Vec<String>>>);

    impl Hook for Recorder {
        fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
            match operation {
                DiskOperation::File(_, FileOperation::Write(bytes)) if bytes.end > 100 => {
                    Err(io::ErrorKind::StorageFull.into())
                }
                _ => Ok(()),
            }
        }

        fn after(&self, operation: &DiskOperation<'_>) {
            self.0.lock().unwrap().push(match operation {
                DiskOperation::File(name, operation) => format!("{name}: {operation:?}"),
                operation => format!("{operation:?}"),
            });
        }
    }

    /// The inner hook hears only of what the outer disk forwards.
    #[test]
    fn every_operation_is_forwarded_unless_it_is_refused() {
        let scratch = tempfile::tempdir().unwrap();
        let inner = Recorder::default();
        let outer = Recorder::default();
        let disk = HookedDisk::new(Directory::at(&scratch), inner.clone());
        let disk = HookedDisk::new(disk, outer.clone());

        disk.try_own().unwrap();
        let file = disk.open("a", Mode::Create).unwrap();
        file.allocate(8).unwrap();
        file.write_at(1, b"xy").unwrap();
        assert_eq!(file.write_at(100, b"z").unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(file.size().unwrap(), 8);
        assert_eq!(file.read_at(6, &mut [0; 4]).unwrap(), 2);
        file.truncate(7).unwrap();
        file.sync().unwrap();
        file.evict(0..8).unwrap();
        disk.rename("a", "b").unwrap();
        assert_eq!(disk.list().unwrap(), ["b"]);
        assert!(disk.remove("a").is_err());
        disk.remove("b").unwrap();
        disk.sync_names().unwrap();

        let expected = [
            "TryOwn",
            r#"Open("a", Create)"#,
            "a: Allocate(8)",
            "a: Write(1..3)",
            "a: Size",
            "a: Read(6..10)",
            "a: Truncate(7)",
            "a: Sync",
            "a: Evict(0..8)",
            r#"Rename("a", "b")"#,
            "List",
            r#"Remove("b")"#,
            "SyncNames",
        ];
        assert_eq!(*inner.0.lock().unwrap(), expected);
        assert_eq!(*outer.0.lock().unwrap(), expected);
        assert_eq!(file.window(0).is_some(), cfg!(target_os = "linux"));
    }
}
