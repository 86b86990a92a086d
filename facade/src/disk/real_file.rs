//! The [`File`] that a [`Directory`](super::Directory) opens: a file of the operating system.

use std::{fs, io};

use super::{File, Mode, check_house_rules, platform};

pub(super) struct RealFile {
    file: fs::File,
    mode: Mode,
}

impl RealFile {
    pub(super) fn new(file: fs::File, mode: Mode) -> io::Result<Self> {
        platform::after_open(&file, mode).map(|()| Self { file, mode })
    }
}

/// Repeats a partial read or write until `length` bytes are done or a call transfers nothing, and
/// returns the total. `step` is given the number of bytes done so far.
fn transfer(length: usize, mut step: impl FnMut(usize) -> io::Result<usize>) -> io::Result<usize> {
    let mut done = 0;
    while done < length {
        match step(done) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(done)
}

impl File for RealFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        check_house_rules();
        transfer(buffer.len(), |done| {
            platform::read_some(&self.file, offset + done as u64, &mut buffer[done..])
        })
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        check_house_rules();
        let write = |done| platform::write_some(&self.file, offset + done as u64, &bytes[done..]);
        let is_whole = transfer(bytes.len(), write)? == bytes.len();
        if is_whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    fn size(&self) -> io::Result<u64> {
        check_house_rules();
        Ok(self.file.metadata()?.len())
    }

    /// Writes the zeros, since a file that is only given a length may be sparse.
    fn allocate(&self, size: u64) -> io::Result<()> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        for offset in (self.size()?..size).step_by(ZEROS.len()) {
            let count = (size - offset).min(ZEROS.len() as u64);
            self.write_at(offset, &ZEROS[..count as usize])?;
        }
        Ok(())
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    fn allocate_unwritten(&self, size: u64) -> io::Result<()> {
        use rustix::fs::{FallocateFlags, fallocate};
        use rustix::io::Errno;
        let end = self.size()?;
        if size <= end {
            return Ok(());
        }
        let extend = || fallocate(&self.file, FallocateFlags::empty(), end, size - end);
        match rustix::io::retry_on_intr(extend) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL) => self.allocate(size),
            extended => Ok(extended?),
        }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        if self.size()? > size { self.file.set_len(size) } else { Ok(()) }
    }

    fn sync(&self) -> io::Result<()> {
        check_house_rules();
        platform::sync(&self.file, self.mode)
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    fn evict(&self, bytes: std::ops::Range<u64>) -> io::Result<()> {
        /// The kernel's cache holds a file in folios of up to this size, and keeps any folio that
        /// lies only partly in the range. So the range is widened to multiples of it.
        const MAX_FOLIO_BYTES: u64 = 2 << 20;
        check_house_rules();
        let start = bytes.start - bytes.start % MAX_FOLIO_BYTES;
        let length = (bytes.end.next_multiple_of(MAX_FOLIO_BYTES) - start).try_into().ok();
        Ok(rustix::fs::fadvise(&self.file, start, length, rustix::fs::Advice::DontNeed)?)
    }

    #[cfg(all(feature = "kernel", target_os = "linux"))]
    fn window(&self, offset: u64) -> Option<super::Window> {
        check_house_rules();
        super::Window::around(&self.file, offset)
    }
}
