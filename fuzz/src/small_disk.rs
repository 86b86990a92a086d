//! A simulated disk that refuses a huge file, which would otherwise take as much memory.

use std::io;

use latchwork_facade::disk::{Disk, File, Mode, Ownership};
use latchwork_harness::SimDisk;

const MOST_FILE_BYTES: u64 = 4 << 20;
/// What redo may make of a fixture's data file, if the control file claims the largest pages.
const MOST_JUSTIFIED_BYTES: u64 = 128 << 20;

#[derive(Clone)]
pub(crate) struct SmallDisk {
    pub files: SimDisk,
    pub when_full: WhenFull,
}

#[derive(Clone, Copy)]
pub(crate) enum WhenFull {
    Refuse,
    /// Nothing in the input justifies a file so large.
    Panic,
}

impl SmallDisk {
    pub(crate) fn write(&self, name: &str, offset: u64, bytes: &[u8]) {
        let file = self.files.open(name, Mode::Create);
        file.and_then(|file| file.write_at(offset, bytes)).expect("no fault is armed");
    }

    pub(crate) fn replace(&self, name: &str, bytes: &[u8]) {
        self.files.remove(name).expect("the fixture has this file");
        self.write(name, 0, bytes);
    }
}

impl Disk for SmallDisk {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let file = self.files.open(name, mode)?;
        let holds_pages = name.starts_with("data-");
        Ok(Box::new(SmallFile { file, holds_pages, when_full: self.when_full }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.files.list()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.files.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.files.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.files.sync_names()
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.files.try_own()
    }

    fn location(&self) -> String {
        self.files.location()
    }
}

struct SmallFile {
    file: Box<dyn File>,
    holds_pages: bool,
    when_full: WhenFull,
}

impl SmallFile {
    fn require_room(&self, size: u64) -> io::Result<()> {
        match self.when_full {
            _ if size <= MOST_FILE_BYTES => Ok(()),
            WhenFull::Refuse if !self.holds_pages || size <= MOST_JUSTIFIED_BYTES => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => panic!("a file would grow to {size} bytes"),
        }
    }
}

impl File for SmallFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.require_room(offset + bytes.len() as u64)?;
        self.file.write_at(offset, bytes)
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.require_room(size)?;
        self.file.allocate(size)
    }

    /// The power never fails here, and a second copy of each file would only cost time.
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}
