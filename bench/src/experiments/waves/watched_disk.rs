//! A directory that counts file extensions, and the splits that do I/O while they hold a latch.

use std::cell::Cell;
use std::io;

use latchwork_facade::disk::{Directory, Disk, File, Mode, Ownership};

/// What this thread has done.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub splits: u64,
    /// Those that touched the tree's file.
    pub splits_with_data_io: u64,
    pub splits_with_log_io: u64,
    pub extensions: u64,
}

#[derive(Clone, Copy, Default)]
struct Touched {
    data: bool,
    log: bool,
}

thread_local! {
    static COUNTS: Cell<Counts> = Cell::default();
    static TOUCHED: Cell<Touched> = Cell::default();
}

/// Since the last call.
pub fn take_counts() -> Counts {
    COUNTS.take()
}

pub fn watch_split(is_beginning: bool) {
    let touched = TOUCHED.take();
    let mut counts = COUNTS.get();
    if !is_beginning {
        counts.splits += 1;
        counts.splits_with_data_io += u64::from(touched.data);
        counts.splits_with_log_io += u64::from(touched.log);
        COUNTS.set(counts);
    }
}

pub struct WatchedDisk(pub Directory);

impl Disk for WatchedDisk {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        let file = self.0.open(name, mode)?;
        let is_data = name.starts_with("data-");
        Ok(Box::new(WatchedFile { file, is_data }))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.0.sync_names()
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.0.try_own()
    }

    fn location(&self) -> String {
        self.0.location()
    }
}

struct WatchedFile {
    file: Box<dyn File>,
    is_data: bool,
}

impl WatchedFile {
    fn touch(&self) -> &dyn File {
        let Touched { data, log } = TOUCHED.get();
        TOUCHED.set(Touched { data: data || self.is_data, log: log || !self.is_data });
        &*self.file
    }
}

impl File for WatchedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.touch().read_at(offset, buffer)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.touch().write_at(offset, bytes)
    }

    fn size(&self) -> io::Result<u64> {
        self.touch().size()
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let counts = COUNTS.get();
        COUNTS.set(Counts { extensions: counts.extensions + u64::from(self.is_data), ..counts });
        self.touch().allocate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.touch().sync()
    }
}
