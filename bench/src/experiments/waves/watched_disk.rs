//! A directory that counts file extensions, and the splits that do I/O while they hold a latch.

use std::cell::Cell;
use std::io;

use latchwork_facade::disk::{Directory, DiskOperation, FileOperation, Hook, HookedDisk};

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

/// Wraps `directory`, so that its I/O shows in the counts of the thread that does it.
pub fn watched(directory: Directory) -> HookedDisk<Directory> {
    HookedDisk::new(directory, IoCounter)
}

struct IoCounter;

impl Hook for IoCounter {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        let DiskOperation::File(name, operation) = operation else { return Ok(()) };
        let is_data = name.starts_with("data-");
        match operation {
            // Writes to a mapped log would not be counted.
            FileOperation::Window(_) => return Err(io::ErrorKind::Unsupported.into()),
            FileOperation::Allocate(_) if is_data => {
                let counts = COUNTS.get();
                COUNTS.set(Counts { extensions: counts.extensions + 1, ..counts });
            }
            _ => {}
        }
        let Touched { data, log } = TOUCHED.get();
        TOUCHED.set(Touched { data: data || is_data, log: log || !is_data });
        Ok(())
    }
}
