//! Appends to the log by copying into a memory mapping, which saves a system call for each write.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::MmapRaw;

use super::File;

/// A window is large, since unmapping one takes long and should be rare.
#[cfg(target_os = "linux")]
const WINDOW_BYTES: u64 = 16 << 20;
/// Its pages are faulted in a few at a time, so that no write waits for many.
const POPULATED_BYTES: usize = 32 << 10;

/// A part of a file that is mapped into memory. Bytes copied to it are in the operating system's
/// cache, exactly as after a write: they survive the death of the process, and a sync makes them
/// durable.
pub struct Window {
    start: u64,
    /// Backups, log senders and other processes use the same file while it is mapped, so no Rust
    /// reference to these bytes may exist. A raw mapping hands out only pointers.
    mapping: MmapRaw,
    /// The part of the mapping that was faulted in last.
    populated: Range<usize>,
}

impl Window {
    /// Maps the part of `file` that contains `offset`. Returns `None` if `offset` is past the end
    /// of the file, or if the mapping fails.
    ///
    /// This exists only on Linux, which documents that a sync of a file covers its mappings.
    #[cfg(target_os = "linux")]
    pub(super) fn around(file: &std::fs::File, offset: u64) -> Option<Self> {
        let start = offset - offset % WINDOW_BYTES;
        let size = file.metadata().ok()?.len();
        let length = (offset < size).then(|| WINDOW_BYTES.min(size - start))?;
        let mut options = memmap2::MmapOptions::new();
        let mapping = options.offset(start).len(length as usize).map_raw(file).ok()?;
        let mut window = Self { start, mapping, populated: 0..0 };
        window.populate((offset - start) as usize).map(|()| window)
    }

    /// Faults in the pages around `place` with one call. This also turns what would have been a
    /// signal at the first store, such as a full disk, into `None`.
    #[cold]
    fn populate(&mut self, place: usize) -> Option<()> {
        let start = place - place % POPULATED_BYTES;
        let end = self.mapping.len().min(start + POPULATED_BYTES);
        #[cfg(target_os = "linux")]
        self.mapping.advise_range(memmap2::Advice::PopulateWrite, start, end - start).ok()?;
        self.populated = start..end;
        Some(())
    }

    /// Copies some of the start of `bytes` to `offset` in the file, and returns how many bytes that
    /// was. Returns `None` if the window cannot take any.
    #[inline]
    fn copy(&mut self, offset: u64, bytes: &[u8]) -> Option<usize> {
        let place = usize::try_from(offset.checked_sub(self.start)?).ok()?;
        if !self.populated.contains(&place) {
            (place < self.mapping.len()).then(|| self.populate(place))??;
        }
        let count = bytes.len().min(self.populated.end - place);
        // SAFETY: `place + count` is within the mapping, which is writable and lives as long as
        // `self`. `bytes` cannot overlap it, because no reference into the mapping is ever made.
        // Others may read or write these bytes through the file at the same time, but we only store
        // to them, so nothing here depends on what they hold. If the file shrinks or the disk
        // fails, the store raises SIGBUS, which ends the process.
        unsafe {
            self.mapping.as_mut_ptr().add(place).copy_from_nonoverlapping(bytes.as_ptr(), count);
        }
        Some(count)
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
            if bytes.is_empty() {
                return Ok(());
            }
            if let Some(copied) = self.window.as_mut().and_then(|it| it.copy(offset, bytes)) {
                offset += copied as u64;
                bytes = &bytes[copied..];
            } else {
                self.window = self.file.window(offset);
                self.may_map = self.window.is_some();
            }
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
        let expected = Vec::from_iter((0..17_100_000u32).map(|n| (n % 251) as u8));
        let allocated = 17_000_000;
        file.allocate(allocated).unwrap();
        let mut appender = Appender::new(Arc::clone(&file), true);
        for (bytes, offset) in expected.chunks(1000).zip((0..).step_by(1000)) {
            appender.write_at(offset, bytes).unwrap();
            assert_eq!(appender.window.is_some(), cfg!(target_os = "linux") && offset < allocated);
        }
        assert!(std::fs::read(scratch.path().join("log")).unwrap() == expected);
    }
}
