use std::fs::{self, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::platform::{self, LOCK_FILE};
use super::real_file::RealFile;
use super::{Disk, File, Mode, Ownership, check_house_rules};

/// A directory of the real file system.
///
/// It is written for Linux, macOS and Windows, and tested only on Linux on x86-64. On Windows it
/// keeps the name `lock` for itself.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
}

impl Directory {
    /// Touches nothing: a missing directory shows in the first operation. A relative path is
    /// resolved now, so that a later change of the working directory does not move the files.
    pub fn at(path: impl AsRef<Path>) -> Self {
        Self { path: std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().to_owned()) }
    }

    /// Makes the directory and its parents where they are missing, durably.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        let absolute = std::path::absolute(&path)?;
        let missing = absolute.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(&absolute)?;
        for parent in absolute.ancestors().skip(1).take(missing) {
            platform::sync_directory(parent)?;
        }
        Ok(Self { path: absolute })
    }

    /// For the `latchwork` command. Unless the directory is in use, removes the files that `is_ours`
    /// picks, and then the last `levels` parts of its path for as long as they are empty.
    #[cfg(feature = "kernel")]
    #[doc(hidden)]
    pub fn discard(&self, is_ours: impl Fn(&str) -> bool, levels: usize) -> io::Result<()> {
        let ownership = self.try_own()?.ok_or(io::ErrorKind::ResourceBusy)?;
        for name in self.list()?.iter().filter(|name| is_ours(name)) {
            // One file that will not go is no reason to keep the others.
            let _ = self.remove(name);
        }
        if let Some(name) = LOCK_FILE {
            drop(ownership);
            self.remove(name)?;
        }
        self.path.ancestors().take(levels).try_for_each(fs::remove_dir)
    }

    pub(super) fn try_lock(&self, is_shared: bool) -> io::Result<Option<Ownership>> {
        check_house_rules();
        let Some(file) = platform::open_to_lock(&self.path, is_shared)? else {
            return Ok(Some(Box::new(())));
        };
        match if is_shared { file.try_lock_shared() } else { file.try_lock() } {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Disk for Directory {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        check_house_rules();
        Ok(Box::new(RealFile::open(&self.path.join(name), mode)?))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        check_house_rules();
        let mut names = fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.retain(|name| Some(name.as_str()) != LOCK_FILE);
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        check_house_rules();
        platform::rename(&self.path.join(from), &self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        check_house_rules();
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        check_house_rules();
        platform::sync_directory(&self.path)
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.try_lock(false)
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}

struct Locked(fs::File);

impl Drop for Locked {
    /// Closing is not enough: a child that is between fork and exec shares the descriptor, and
    /// Windows takes its time over the locks of a closed file.
    fn drop(&mut self) {
        let _ = self.0.unlock();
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
}
