//! Holds, by which a backup or a sender keeps the log that it has yet to read from being recycled.
//!
//! A *hold* is a shared lock on a file of the log. So it works from another process, needs no right
//! to write and no disk space, and ends when its process dies.
//!
//! # Rules
//!
//! 1. Recycling goes from the oldest file to the newest, and stops at the first that is held. So
//!    a hold keeps all the later files too.
//! 2. Recycling *claims* each file, with an exclusive lock, until it has taken its name away. A
//!    holder looks for the name after it has locked the file. So a hold that is granted is never on
//!    a file that recycling has passed.
//! 3. A holder that moves on takes its next hold before it gives up its last.
//! 4. A hold is broken if it keeps more log than the owner's limit. Its file is then removed and
//!    not renamed, or the lock would come to hold a spare.
//! 5. On a disk that has been full, and still has no room for a segment, a hold is broken unless it
//!    keeps just one file and the log has a spare. The file is emptied too, since the lock would
//!    keep its space in use.
//!
//! Scenarios `standby/backup-vs-recycling` and `standby/ship-vs-recycling` race these.

use latchwork_facade::disk::{LockMode, Mode, Ownership};

use super::{LogFile, Segments};
use crate::error::{IoContext, Result, if_found};

/// Keeps a file and all later ones until it is dropped, or until the owner breaks it (rule 4).
pub struct LogHold {
    pub file: LogFile,
    _lock: Ownership,
}

impl Segments {
    /// Takes a hold. Returns `None` if the file does not exist, or is being recycled.
    pub fn hold(&self, file: LogFile) -> Result<Option<LogHold>> {
        let lock = self.disk.try_lock_file(&file.to_string(), LockMode::Shared);
        let Some(lock) = if_found(lock).io_context("lock", file)?.flatten() else {
            return Ok(None);
        };
        let has_name = self.open(file, Mode::Read)?.is_some();
        Ok(has_name.then_some(LogHold { file, _lock: lock }))
    }

    /// Keeps holds off a file until the result is dropped. Returns `None` if the file is held,
    /// or if an error hides whether it is.
    pub(super) fn claim(&self, file: LogFile) -> Option<Ownership> {
        self.disk.try_lock_file(&file.to_string(), LockMode::Exclusive).ok()?
    }
}
