//! Advisory file locks, which keep a second writer out of a directory. The operating system
//! releases them when their process dies.

use std::fs::{File, TryLockError};
use std::io;

/// The name of the file that is locked. It is empty, because on Windows and SMB a lock also keeps
/// others from reading the file.
pub(super) const LOCK_FILE: &str = "lock";

/// Whether a lock can have other holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// It conflicts with any other.
    Exclusive,
    /// It conflicts only with an exclusive one.
    Shared,
}

/// A lock on an open file or directory, held until this is dropped.
pub(super) struct FileLock(File);

impl FileLock {
    /// Returns `None` if somebody else holds a lock that conflicts.
    pub(super) fn try_new(file: File, lock_mode: LockMode) -> io::Result<Option<Self>> {
        let locked = match lock_mode {
            LockMode::Exclusive => file.try_lock(),
            LockMode::Shared => file.try_lock_shared(),
        };
        match locked {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(io::Error::new(
                error.kind(),
                format!("the file system gives no lock, so two writers could meet: {error}"),
            )),
        }
    }
}

impl Drop for FileLock {
    /// Unlocks explicitly, because closing the file may not release the lock at once. A child
    /// process shares the descriptor between fork and exec, and Windows releases the locks of a
    /// closed file only after a delay.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}
