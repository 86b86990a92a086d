//! The handle on a standby, which replays a log stream and can be promoted.

use std::io::Read;
use std::path::Path;

use latchwork_facade::disk::{Directory, Disk};
use latchwork_facade::sync::unmodelled::Arc;

use super::replay::{Patience, replay};
use super::{Database, OpenDatabase, suggest_salvage};
use crate::options::Options;
use latchwork_storage::error::{IoContext, Result};
use latchwork_storage::recovery::{self, Role};

/// A [`backup`](crate::backup) that follows its primary's log, and serves reads meanwhile.
pub struct Standby {
    shared: Arc<OpenDatabase>,
    patience: Patience,
}

/// How a log stream ended, as returned by [`Standby::receive`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Received {
    /// Whether the stream ended inside a record, which means that the primary had more to send.
    pub was_cut: bool,
}

impl std::fmt::Debug for Standby {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Standby").field(&self.shared.location()).finish()
    }
}

impl Standby {
    /// Opens a backup, or a standby that has stopped or crashed.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        recovery::require_database(&Directory::of_database(&path)).map_err(suggest_salvage)?;
        // The backup may have been moved here, under a name that is not yet durable.
        let directory =
            Directory::create_for_database(&path).io_context("sync", path.as_ref().display())?;
        Self::on_disk(Arc::new(directory), options)
    }

    /// As [`open`](Self::open), on any disk, such as a simulated one.
    #[doc(hidden)]
    pub fn on_disk(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        let shared = OpenDatabase::open(disk, options, Role::Standby)?;
        Ok(Self { shared, patience: Patience::new(options) })
    }

    /// Returns a handle for reading, which other threads can use during [`receive`](Self::receive).
    /// It accepts writes once the standby is promoted.
    ///
    /// A standby cannot make its primary keep old row versions, so replay waits for a transaction
    /// that may need what it is about to remove. One that outlasts [`Options::replay_wait`] may
    /// fail with [`ReadTooOld`](crate::Error::ReadTooOld).
    pub fn database(&self) -> Database {
        Database { shared: Arc::clone(&self.shared) }
    }

    /// Returns the log position (LSN) that replay has reached, where the next stream must carry on.
    pub fn position(&self) -> u64 {
        self.shared.engine.replayed().0
    }

    /// Replays what a [`LogSender`](crate::LogSender) sends, until the stream ends. What was
    /// replayed before an error stands, and another stream can carry on from there.
    ///
    /// While replay [waits for readers](Options::replay_wait), this goes on reading the stream, up
    /// to 256 MiB ahead. It returns once all that it has read is replayed.
    pub fn receive(&mut self, stream: impl Read) -> Result<Received> {
        let was_cut = replay(&self.shared, &mut self.patience, stream)?;
        self.shared.engine.sync().map(|()| Received { was_cut })
    }

    /// Stops following the primary, and starts a new timeline that accepts writes. Transactions
    /// that the primary had not finished are rolled back.
    pub fn promote(self) -> Result<Database> {
        self.shared.tables.promote().map(|()| Database { shared: self.shared })
    }

    /// Closes the standby as dropping the last handle does, but reports any error.
    pub fn close(self) -> Result<()> {
        self.shared.close_last()
    }
}
