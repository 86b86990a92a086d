//! The [`Disk`] that is a directory of the real file system.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{fs, io};

#[cfg(all(unix, feature = "kernel"))]
use super::database::{self, Inheritance};
use super::lock::{LOCK_FILE, LockMode};
use super::real_file::RealFile;
use super::{Disk, File, Mode, Ownership, check_house_rules, platform};

/// A directory of the real file system. The file name `lock` is reserved for [`Disk::try_own`].
///
/// It is written for Linux, macOS and Windows, and tested only on Linux on x86-64.
#[derive(Debug)]
pub struct Directory {
    pub(super) path: PathBuf,
    /// The directory itself, which its [`Ownership`] keeps open. An owner must take a failed sync
    /// for lost data, so its syncs must not fail merely for want of a file descriptor.
    owned: Mutex<Weak<platform::DirectoryHandle>>,
    /// Decides the owner and permissions of new files. If it is `None`, they belong to the
    /// process's user, and the umask decides their permissions.
    #[cfg(all(unix, feature = "kernel"))]
    inheritance: Option<Inheritance>,
}

impl Directory {
    /// Refers to the directory at `path` without touching it, so a missing directory is reported by
    /// the first operation. A relative path is resolved now, so that a later change of the working
    /// directory does not move the files.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self {
            path: std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned()),
            owned: Mutex::default(),
            #[cfg(all(unix, feature = "kernel"))]
            inheritance: None,
        }
    }

    /// Creates the directory and any missing parents, and makes every name on the path durable,
    /// even one that somebody else created. A parent that the process may not read cannot be
    /// synced, and is skipped.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let directory = Self::at(std::path::absolute(path)?);
        fs::create_dir_all(&directory.path)?;
        platform::sync_parents(&directory.path)?;
        Ok(directory)
    }

    pub(super) fn open_file(&self, name: &str, mode: Mode) -> io::Result<fs::File> {
        #[cfg(all(unix, feature = "kernel"))]
        if let Some(inheritance) = &self.inheritance {
            return inheritance.open(&self.path, name, mode);
        }
        let mut options = fs::OpenOptions::new();
        options.read(true).write(mode != Mode::Read).create(mode == Mode::Create);
        options.open(self.path.join(name))
    }

    fn owned(&self) -> MutexGuard<'_, Weak<platform::DirectoryHandle>> {
        self.owned.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn try_lock(&self, lock_mode: LockMode) -> io::Result<Option<Ownership>> {
        check_house_rules();
        platform::try_lock(self, lock_mode)
    }
}

/// These methods are for the kernel and its command. Their rules for owners and permissions apply
/// on Unix. On Windows, a new file or directory inherits from its parent directory.
#[cfg(feature = "kernel")]
#[doc(hidden)]
impl Directory {
    /// As [`at`](Self::at), and new files take the database's owner and permissions.
    pub fn of_database(path: impl AsRef<Path>) -> Self {
        Self {
            #[cfg(unix)]
            inheritance: Some(Inheritance::OWN),
            ..Self::at(path)
        }
    }

    /// As [`create`](Self::create), and new files take the database's owner and permissions.
    pub fn create_for_database(path: impl AsRef<Path>) -> io::Result<Self> {
        let directory = Self::of_database(std::path::absolute(path)?);
        fs::create_dir_all(&directory.path)?;
        directory.sync_path().map(|()| directory)
    }

    /// As [`create`](Self::create), and whatever is new takes this database's owner and
    /// permissions.
    pub fn create_for_backup(&self, target: impl AsRef<Path>) -> io::Result<Self> {
        let path = std::path::absolute(target)?;
        #[cfg(not(unix))]
        fs::create_dir_all(&path)?;
        let directory = Self {
            #[cfg(unix)]
            inheritance: Some(Inheritance::for_backup(&self.path, &path)?),
            ..Self::at(path)
        };
        directory.sync_path().map(|()| directory)
    }

    /// Makes every name on the directory's path durable.
    fn sync_path(&self) -> io::Result<()> {
        if !platform::sync_parents(&self.path)? {
            #[cfg(unix)]
            database::sync_file_system_if_new(&self.path)?;
        }
        Ok(())
    }

    /// Removes the files that `is_ours` selects, and then up to `levels` directories, starting with
    /// this one and going up. Fails if the directory has an owner, and at the first directory that
    /// is not empty.
    pub fn discard(&self, is_ours: impl Fn(&str) -> bool, levels: usize) -> io::Result<()> {
        let ownership = self.try_own()?.ok_or(io::ErrorKind::ResourceBusy)?;
        for name in self.list()?.iter().filter(|name| is_ours(name)) {
            // If one file cannot be removed, still remove the others.
            let _ = self.remove(name);
        }
        // Remove the lock file while we still hold it. Otherwise another process could lock it
        // first, and we would delete the file from under that owner. Windows refuses to remove a
        // held lock file, so there we retry after unlocking, which for the same reason cannot harm
        // a new owner.
        let removed = self.remove(LOCK_FILE);
        drop(ownership);
        if removed.is_err() {
            let _ = self.remove(LOCK_FILE);
        }
        self.path.ancestors().take(levels).try_for_each(fs::remove_dir)
    }
}

impl Disk for Directory {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        check_house_rules();
        Ok(Box::new(RealFile::new(self.open_file(name, mode)?, mode)?))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        check_house_rules();
        let mut names = fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| name != LOCK_FILE);
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        check_house_rules();
        platform::rename(&self.path.join(from), &self.path.join(to))
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    fn exchange(&self, one: &str, other: &str) -> io::Result<()> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        check_house_rules();
        let [one, other] = [one, other].map(|name| self.path.join(name));
        match renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE) {
            // This is how a file system says that it does not know the flag.
            Err(rustix::io::Errno::INVAL) => Err(io::ErrorKind::Unsupported.into()),
            exchanged => Ok(exchanged?),
        }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        check_house_rules();
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        check_house_rules();
        let owned = self.owned().upgrade();
        match owned {
            Some(directory) => directory.sync(),
            None => platform::DirectoryHandle::open(&self.path)?.sync(),
        }
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        let Some(lock) = self.try_lock(LockMode::Exclusive)? else { return Ok(None) };
        let directory = Arc::new(platform::DirectoryHandle::open(&self.path)?);
        *self.owned() = Arc::downgrade(&directory);
        Ok(Some(Box::new((lock, directory))))
    }

    #[cfg(feature = "kernel")]
    fn try_lock_file(&self, name: &str, mode: LockMode) -> io::Result<Option<Ownership>> {
        check_house_rules();
        let access = if mode == LockMode::Shared { Mode::Read } else { Mode::Write };
        super::file_lock::try_lock(self.open_file(name, access)?, mode)
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocation_keeps_old_bytes_and_reads_stop_at_the_end() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::create(scratch.path().join("a/b")).unwrap();
        let file = disk.open("data", Mode::Create).unwrap();
        file.write_at(0, b"abc").unwrap();
        file.allocate(5).unwrap();
        file.allocate(1).unwrap();
        let mut buffer = [9; 8];
        assert_eq!(file.read_at(0, &mut buffer).unwrap(), 5);
        assert_eq!(&buffer[..5], b"abc\0\0");
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    #[test]
    fn truncation_only_shortens_and_an_exchange_keeps_both_files() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::at(scratch.path());
        for (name, size) in [("short", 1), ("long", 9)] {
            let file = disk.open(name, Mode::Create).unwrap();
            file.write_at(0, b"abc").unwrap();
            file.truncate(size).unwrap();
        }
        disk.exchange("short", "long").unwrap();
        let read = |name| fs::read_to_string(scratch.path().join(name)).unwrap();
        assert_eq!(["short", "long"].map(read), ["abc", "a"]);
    }

    #[test]
    fn an_open_file_can_be_replaced_renamed_and_removed_and_a_reader_can_sync() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::at(scratch.path());
        let _owner = disk.try_own().unwrap();
        let [old, new] = ["old", "new"].map(|name| disk.open(name, Mode::Create).unwrap());
        new.write_at(2, b"x").unwrap();
        disk.rename("new", "old").unwrap();
        assert_eq!(disk.list().unwrap(), ["old"]);
        let reader = disk.open("old", Mode::Read).unwrap();
        reader.sync().unwrap();
        assert!(reader.write_at(0, b"y").is_err());
        disk.remove("old").unwrap();
        disk.sync_names().unwrap();
        assert_eq!([old.size().unwrap(), reader.size().unwrap()], [0, 3]);
        assert!(disk.list().unwrap().is_empty());
    }

    #[cfg(feature = "kernel")]
    #[test]
    fn discarding_spares_an_owned_directory_and_the_files_of_others() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::create(scratch.path().join("a/b")).unwrap();
        drop(["ours", "theirs"].map(|name| disk.open(name, Mode::Create).unwrap()));
        let owner = disk.try_own().unwrap();
        assert!(disk.discard(|_| true, 2).is_err());
        drop(owner);
        assert!(disk.discard(|name| name == "ours", 2).is_err());
        assert_eq!(disk.list().unwrap(), ["theirs"]);
        disk.discard(|_| true, 2).unwrap();
        assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
    }

    #[test]
    fn a_relative_path_is_resolved_at_once() {
        let here = std::env::current_dir().unwrap();
        assert_eq!(Directory::at("db").path, here.join("db"));
        assert_eq!(Directory::create(".").unwrap().path, here);
    }

    #[test]
    fn a_directory_has_one_owner_at_a_time() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::at(scratch.path());
        let owner = disk.try_own().unwrap();
        assert!(owner.is_some());
        assert!(disk.try_own().unwrap().is_none());
        drop(owner);
        assert!(disk.try_own().unwrap().is_some());
    }

    /// Another machine on NFS sees the lock on the file and not the one on the directory.
    #[cfg(unix)]
    #[test]
    fn the_lock_on_the_directory_and_the_lock_on_the_file_each_keep_an_owner_out() {
        let scratch = tempfile::tempdir().unwrap();
        let disk = Directory::at(scratch.path());
        for locked in [scratch.path().to_owned(), scratch.path().join("lock")] {
            let owner = disk.try_own().unwrap();
            let rival = fs::File::open(locked).unwrap();
            assert!(rival.try_lock_shared().is_err());
            drop(owner);
            rival.try_lock_shared().unwrap();
            assert!(disk.try_own().unwrap().is_none());
            rival.unlock().unwrap();
        }
    }
}
