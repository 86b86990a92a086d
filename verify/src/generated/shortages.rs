//! A disk that is full, or short of file descriptors, and what must work all the same.

use std::sync::atomic::Ordering::Relaxed;

use latchwork_harness::{Outcome, SimDisk, ensure, reached};

use super::client::Client;
use super::operations::Definition::{DropIndex, DropTable};
use super::operations::{BY_KEY, Filter, Op, Sacrifice, Shortage, TABLE, Task, Write};
use super::stage::Stage;
use super::world::{TIGHT_DATA_FILES, TIGHT_LOG_FILES};

pub(super) fn impose(disk: &SimDisk, shortage: Shortage) {
    match shortage {
        Shortage::Space(kib) => disk.set_capacity(Some(disk.used_bytes() + (u64::from(kib) << 10))),
        Shortage::Descriptors(count) => disk.limit_descriptors(Some(count.into())),
    }
}

/// Ends any fault of the disk, and lifts its limits.
pub(super) fn mend(disk: &SimDisk) {
    disk.heal();
    disk.set_capacity(None);
    disk.limit_descriptors(None);
}

impl Stage {
    /// Frees space on a disk that may be full. A lack of room is no excuse meanwhile, if the log can
    /// go round in its reserve and recovery has had the room that it needed.
    pub(super) fn free_space(&self, client: &mut Client, sacrifice: Sacrifice) -> Outcome {
        client.perform(self, &[Op::Commit])?;
        let first = match sacrifice {
            Sacrifice::Rows => Write::DeleteWhere(Filter::All).into(),
            Sacrifice::Index => DropIndex(BY_KEY).into(),
            Sacrifice::Table => DropTable(TABLE).into(),
        };
        let must_work = self.image.is("disk", "tight")
            && self.image.is("log", "recycled")
            && !self.has_lost_room;
        if must_work && self.disk.capacity().is_some() {
            reached("space freed on a full disk");
        }
        self.must_find_room.store(must_work, Relaxed);
        let work = [first, Op::Commit, Task::Vacuum.into(), Task::Checkpoint.into()];
        let outcome = client.perform(self, &work);
        self.must_find_room.store(false, Relaxed);
        outcome
    }

    /// Requires that an idle database keeps no more files open than its world allows. No backup or
    /// sender may be running.
    pub(super) fn require_few_open_files(&self) -> Outcome {
        // Each actor can exceed the cache by one file. The log has the `durable` file too, and files
        // for whatever room the actors have been promised.
        let most = TIGHT_DATA_FILES + 2 * TIGHT_LOG_FILES + 2 * self.program.len() + 1;
        let open = self.disk.open_files();
        ensure!(
            open <= most || !self.image.is("disk", "tight"),
            "few-files-are-open",
            "{open} files are open, and at most {most} may be"
        );
        Ok(())
    }
}
