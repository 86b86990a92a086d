//! Locks on a file that others go on reading and writing.
//!
//! On Windows and SMB a lock keeps others from using the bytes that it covers. So on Windows and
//! Linux it covers one byte, far past the end of any file. Elsewhere it is an `flock`. On each
//! system it belongs to the open file and not to the process, so two holders in one process conflict
//! as any others do, and it ends when its process dies.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use super::{LockMode, Ownership};

/// Returns `None` if somebody holds a lock that conflicts. Where the file system gives no locks,
/// nobody can hold one, so the attempt succeeds.
pub(super) fn try_lock(file: File, mode: LockMode) -> io::Result<Option<Ownership>> {
    match system::lock(&file, mode) {
        Ok(()) => Ok(Some(Box::new(Locked(file)))),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(Some(Box::new(()))),
        Err(error) => Err(error),
    }
}

struct Locked(File);

impl Drop for Locked {
    /// Closing the file may not release the lock at once: see `FileLock`.
    fn drop(&mut self) {
        let _ = system::unlock(&self.0);
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::os::fd::AsRawFd;

    use super::{File, LockMode, io};

    pub(super) fn lock(file: &File, mode: LockMode) -> io::Result<()> {
        let kind = if mode == LockMode::Shared { libc::F_RDLCK } else { libc::F_WRLCK };
        set(file, kind).map_err(|error| match error.raw_os_error() {
            Some(libc::EACCES) => io::ErrorKind::WouldBlock.into(),
            Some(libc::ENOLCK | libc::EINVAL) => io::ErrorKind::Unsupported.into(),
            _ => error,
        })
    }

    pub(super) fn unlock(file: &File) -> io::Result<()> {
        set(file, libc::F_UNLCK)
    }

    fn set(file: &File, kind: libc::c_int) -> io::Result<()> {
        // SAFETY: every field of `flock` is an integer, for which zero is valid.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        range.l_type = kind as libc::c_short;
        range.l_whence = libc::SEEK_SET as libc::c_short;
        range.l_start = libc::off_t::MAX - 1;
        range.l_len = 1;
        // SAFETY: `file` keeps the descriptor open, and this command only reads one `flock`.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const range) };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}

#[cfg(all(unix, not(target_os = "linux")))]
mod system {
    use super::{File, LockMode, io};

    pub(super) fn lock(file: &File, mode: LockMode) -> io::Result<()> {
        Ok(if mode == LockMode::Shared { file.try_lock_shared() } else { file.try_lock() }?)
    }

    pub(super) fn unlock(file: &File) -> io::Result<()> {
        file.unlock()
    }
}

#[cfg(windows)]
mod system {
    use std::os::windows::io::{AsRawHandle, RawHandle};

    use super::{File, LockMode, io};

    const LOCKFILE_FAIL_IMMEDIATELY: u32 = 1;
    const LOCKFILE_EXCLUSIVE_LOCK: u32 = 2;
    const ERROR_LOCK_VIOLATION: i32 = 33;
    /// The upper half of the locked byte's offset.
    const OFFSET_HIGH: u32 = 1 << 30;

    #[repr(C)]
    struct Overlapped {
        internal: [usize; 2],
        offset: [u32; 2],
        event: usize,
    }

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn LockFileEx(
            file: RawHandle,
            flags: u32,
            reserved: u32,
            length_low: u32,
            length_high: u32,
            start: *mut Overlapped,
        ) -> i32;
        fn UnlockFile(
            file: RawHandle,
            offset_low: u32,
            offset_high: u32,
            length_low: u32,
            length_high: u32,
        ) -> i32;
    }

    pub(super) fn lock(file: &File, mode: LockMode) -> io::Result<()> {
        let exclusive = if mode == LockMode::Shared { 0 } else { LOCKFILE_EXCLUSIVE_LOCK };
        let flags = LOCKFILE_FAIL_IMMEDIATELY | exclusive;
        let mut start = Overlapped { internal: [0; 2], offset: [0, OFFSET_HIGH], event: 0 };
        // SAFETY: `file` keeps the handle open. It is synchronous, so the system has finished with
        // `start` when the call returns.
        if unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut start) } != 0 {
            return Ok(());
        }
        let error = io::Error::last_os_error();
        let is_held = error.raw_os_error() == Some(ERROR_LOCK_VIOLATION);
        Err(if is_held { io::ErrorKind::WouldBlock.into() } else { error })
    }

    pub(super) fn unlock(file: &File) -> io::Result<()> {
        // SAFETY: `file` keeps the handle open, and the other arguments are plain numbers.
        let status = unsafe { UnlockFile(file.as_raw_handle(), 0, OFFSET_HIGH, 1, 0) };
        if status != 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }
}
