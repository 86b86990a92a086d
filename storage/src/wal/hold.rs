//! Holds, by which a backup or a sender keeps the log that it has yet to read from being recycled.
//!
//! A *hold* is a shared lock on a segment's file. So it works from another process, needs no right
//! to write and no disk space, and ends when its process dies.
//!
//! # Rules
//!
//! 1. Recycling goes from the oldest segment to the newest, and stops at the first that is held. So
//!    a hold keeps all the later segments too.
//! 2. Recycling *claims* each segment, with an exclusive lock, until it has taken its name away. A
//!    holder looks for the name after it has locked the file. So a hold that is granted is never on
//!    a segment that recycling has passed.
//! 3. A holder that moves on takes its next hold before it gives up its last.
//! 4. A hold is broken if it keeps more log than the owner's limit. Its segment is then removed and
//!    not renamed, or the lock would come to hold a future segment.
//!
//! Scenarios `standby/backup-vs-recycling` and `standby/ship-vs-recycling` race these.

use latchwork_facade::disk::{LockMode, Mode, Ownership};

use super::{Segment, Segments};
use crate::error::{IoContext, Result, if_found};

/// Keeps a segment and all later ones until it is dropped, or until the owner breaks it (rule 4).
pub struct LogHold {
    pub segment: Segment,
    _lock: Ownership,
}

impl Segments {
    /// Takes a hold. Returns `None` if the segment does not exist, or is being recycled.
    pub fn hold(&self, segment: Segment) -> Result<Option<LogHold>> {
        let lock = self.disk.try_lock_file(&segment.to_string(), LockMode::Shared);
        let Some(lock) = if_found(lock).io_context("lock", segment)?.flatten() else {
            return Ok(None);
        };
        let has_name = self.open(segment, Mode::Read)?.is_some();
        Ok(has_name.then_some(LogHold { segment, _lock: lock }))
    }

    /// Keeps holds off a segment until the result is dropped. Returns `None` if the segment is held,
    /// or if an error hides whether it is.
    pub(super) fn claim(&self, segment: Segment) -> Option<Ownership> {
        self.disk.try_lock_file(&segment.to_string(), LockMode::Exclusive).ok()?
    }
}
