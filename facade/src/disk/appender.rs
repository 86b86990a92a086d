//! Appends to the log by copying into a memory mapping, which saves a system call for each write.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;

use memmap2::MmapRaw;

use super::File;

/// A part of a file that is mapped into memory. Bytes copied to it are in the operating system's
/// cache, exactly as after a write: they survive the death of the process, and a sync makes them
/// durable.
pub struct Window {
    start: u64,
    /// Backups, log senders and other processes use the same file while it is mapped, so no Rust
    /// reference to these bytes may exist. A raw mapping hands out only pointers.
    mapping: MmapRaw,
}

impl Window {
    /// Maps the part of `file` that contains `offset`. Returns `None` if `offset` is past the end
    /// of the file, or if the mapping fails.
    ///
    /// This exists only on Linux, which documents that a sync of a file covers its mappings.
    #[cfg(target_os = "linux")]
    pub(super) fn around(file: &std::fs::File, offset: u64) -> Option<Self> {
        const BYTES: u64 = 256 << 10;
        let start = offset - offset % BYTES;
        let size = file.metadata().ok()?.len();
        let length = (offset < size).then(|| BYTES.min(size - start))?;
        let mut options = memmap2::MmapOptions::new();
        let mapping = options.offset(start).len(length as usize).map_raw(file).ok()?;
        // Fault in all the pages with one call. This also turns what would have been a signal at
        // the first store, such as a full disk, into an error.
        mapping.advise(memmap2::Advice::PopulateWrite).ok()?;
        Some(Self { start, mapping })
    }

    /// Copies the start of `bytes` to `offset` in the file, as far as the window reaches. Returns
    /// the number of bytes copied, which is zero if `offset` is outside the window.
    #[inline]
    fn copy(&mut self, offset: u64, bytes: &[u8]) -> usize {
        let place = offset.checked_sub(self.start).and_then(|place| usize::try_from(place).ok());
        let Some(place) = place.filter(|&place| place < self.mapping.len()) else { return 0 };
        let count = bytes.len().min(self.mapping.len() - place);
        // SAFETY: `place + count` is within the mapping, which is writable and lives as long as
        // `self`. `bytes` cannot overlap it, because no reference into the mapping is ever made.
        // Others may read or write these bytes through the file at the same time, but we only store
        // to them, so nothing here depends on what they hold. If the file shrinks or the disk
        // fails, the store raises SIGBUS, which ends the process.
        unsafe {
            self.mapping.as_mut_ptr().add(place).copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
        count
    }
}

/// Writes to a file in ascending order, through a [`Window`] that moves along with the writes. Once
/// the file fails to give a window, it uses plain writes.
pub struct Appender {
    file: Arc<dyn File>,
    may_map: bool,
    window: Option<Window>,
}

impl Appender {
    /// Makes an appender for `file`. If `may_map` is false, it uses only plain writes.
    pub fn new(file: Arc<dyn File>, may_map: bool) -> Self {
        Self { file, may_map, window: None }
    }

    /// As [`File::write_at`].
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub fn write_at(&mut self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while self.may_map {
            let copied = self.window.as_mut().map_or(0, |window| window.copy(offset, bytes));
            offset += copied as u64;
            bytes = &bytes[copied..];
            if bytes.is_empty() {
                return Ok(());
            }
            self.window = self.file.window(offset);
            self.may_map = self.window.is_some();
        }
        self.file.write_at(offset, bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::{Directory, Disk, Mode};

    #[test]
    fn writes_cross_windows_and_the_end_of_the_file() {
        let scratch = tempfile::tempdir().unwrap();
        let file: Arc<dyn File> = Directory::at(&scratch).open("log", Mode::Create).unwrap().into();
        let expected = Vec::from_iter((0..700_000u32).map(|n| (n % 251) as u8));
        file.allocate(600_000).unwrap();
        let mut appender = Appender::new(Arc::clone(&file), true);
        for (bytes, offset) in expected.chunks(1000).zip((0..).step_by(1000)) {
            appender.write_at(offset, bytes).unwrap();
            assert_eq!(appender.window.is_some(), cfg!(target_os = "linux") && offset < 600_000);
        }
        assert!(std::fs::read(scratch.path().join("log")).unwrap() == expected);
    }
}
