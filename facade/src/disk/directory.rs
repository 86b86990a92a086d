use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{Disk, File, Mode, Ownership};

/// A directory of the real file system.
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
            fs::File::open(parent)?.sync_all()?;
        }
        Ok(Self { path: absolute })
    }

    /// Locks the directory itself, so there is no lock file to leave behind or to delete.
    pub(super) fn try_lock(
        &self,
        lock: fn(&fs::File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Ownership>> {
        check_house_rules();
        let directory = fs::File::open(&self.path)?;
        match lock(&directory) {
            Ok(()) => Ok(Some(Box::new(Locked(directory)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

fn check_house_rules() {
    #[cfg(feature = "model")]
    crate::model::rules::before_io();
}

impl Disk for Directory {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        check_house_rules();
        let mut options = OpenOptions::new();
        options.read(true).write(mode != Mode::Read).create(mode == Mode::Create);
        Ok(Box::new(RealFile(options.open(self.path.join(name))?)))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        check_house_rules();
        let mut names = fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        check_house_rules();
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        check_house_rules();
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        check_house_rules();
        fs::File::open(&self.path)?.sync_all()
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.try_lock(fs::File::try_lock)
    }

    fn location(&self) -> String {
        self.path.display().to_string()
    }
}

struct Locked(fs::File);

impl Drop for Locked {
    /// Closing is not enough: a child that is between fork and exec shares the descriptor.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

struct RealFile(fs::File);

impl File for RealFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        check_house_rules();
        let mut filled = 0;
        while filled < buffer.len() {
            match self.0.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        check_house_rules();
        self.0.write_all_at(bytes, offset)
    }

    fn size(&self) -> io::Result<u64> {
        check_house_rules();
        Ok(self.0.metadata()?.len())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        for offset in (self.size()?..size).step_by(ZEROS.len()) {
            let count = (size - offset).min(ZEROS.len() as u64);
            self.write_at(offset, &ZEROS[..count as usize])?;
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        check_house_rules();
        self.0.sync_data()
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    fn window(&self, offset: u64) -> Option<super::Window> {
        check_house_rules();
        super::Window::around(&self.0, offset)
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
