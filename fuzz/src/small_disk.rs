//! A simulated disk that refuses a huge file, which would otherwise take as much memory.

use std::io;

use latchwork_facade::disk::{Disk, DiskOperation, FileOperation, Hook, HookedDisk, Mode};
use latchwork_harness::SimDisk;

const MAX_FILE_BYTES: u64 = 4 << 20;
/// What redo may make of a fixture's data file, if the control file claims the largest pages.
const MAX_JUSTIFIED_BYTES: u64 = 128 << 20;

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
    /// The disk to give to the kernel: the same files, with the limit on their size.
    pub(crate) fn limited(&self) -> HookedDisk<SimDisk> {
        HookedDisk::new(self.files.clone(), self.when_full)
    }

    pub(crate) fn write(&self, name: &str, offset: u64, bytes: &[u8]) {
        let file = self.files.open(name, Mode::Create);
        file.and_then(|file| file.write_at(offset, bytes)).expect("no fault is armed");
    }

    pub(crate) fn replace(&self, name: &str, bytes: &[u8]) {
        self.files.remove(name).expect("the fixture has this file");
        self.write(name, 0, bytes);
    }
}

impl Hook for WhenFull {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        let (name, size) = match operation {
            DiskOperation::File(name, FileOperation::Write(bytes)) => (name, bytes.end),
            DiskOperation::File(name, FileOperation::Allocate(size)) => (name, *size),
            _ => return Ok(()),
        };
        let holds_pages = name.starts_with("data-");
        match self {
            _ if size <= MAX_FILE_BYTES => Ok(()),
            Self::Refuse if !holds_pages || size <= MAX_JUSTIFIED_BYTES => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => panic!("a file would grow to {size} bytes"),
        }
    }

    /// The power never fails here, and a second copy of each file would only cost time.
    fn skips_file_syncs(&self) -> bool {
        true
    }
}
