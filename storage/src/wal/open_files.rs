//! The files that writing and syncing the log can need, which are kept open (rule 5 in `wal`).

use std::collections::BTreeMap;
use std::ops::Range;

use latchwork_facade::disk::File;
use latchwork_facade::sync::unmodelled::Arc;

use super::segments::{DurableNote, LogFile};
use crate::page::Lsn;

#[derive(Clone)]
pub(super) struct OpenFile {
    pub name: LogFile,
    pub handle: Arc<dyn File>,
    /// The positions for which the file has room, from that of its first byte.
    pub room: Range<Lsn>,
}

#[derive(Default)]
pub(super) struct OpenFiles {
    /// Every file that has room between the durable position and the allocated one.
    pub files: BTreeMap<LogFile, OpenFile>,
    /// The `durable` file. It is `None` only while a full disk has kept it from being created, and
    /// then no room is allocated.
    pub note: Option<Arc<DurableNote>>,
}

impl OpenFiles {
    /// Returns the files with room for any of `positions`, which must have been allocated.
    pub(super) fn spanning(&self, positions: Range<Lsn>) -> impl Iterator<Item = OpenFile> {
        let files = self.files.values().skip_while(move |file| file.room.end <= positions.start);
        files.take_while(move |file| file.room.start < positions.end).cloned()
    }

    /// Closes the files that have nothing left to write or sync. Call it only when the log has
    /// moved on from all of them.
    pub(super) fn close_up_to(&mut self, durable: Lsn) {
        self.files.retain(|_, file| file.room.end > durable);
    }
}
