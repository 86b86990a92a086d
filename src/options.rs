//! What a program can choose when it opens a database.

use std::time::Duration;

use latchwork_storage::config::{Config, Durability};

use crate::table::TableConfig;

/// How to open a [`Database`](crate::Database) or a [`Standby`](crate::Standby).
#[derive(Clone, Debug)]
pub struct Options {
    // The hidden fields hold the sizes that scenarios shrink. They carry no promise.
    #[doc(hidden)]
    pub storage: Config,
    #[doc(hidden)]
    pub tables: TableConfig,
    /// Without them, somebody must call the step functions.
    #[doc(hidden)]
    pub background_threads: bool,
    pub(crate) creates: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            storage: Config::default(),
            tables: TableConfig::default(),
            background_threads: true,
            creates: true,
        }
    }
}

impl Options {
    /// A power of two from 1 to 32 KiB; 8 KiB by default. An existing database keeps its own.
    pub fn page_size(mut self, bytes: usize) -> Self {
        self.storage.page_size = bytes;
        self
    }

    /// The size of each log file, from 4 KiB to 1 GiB; 16 MiB by default. An existing database
    /// keeps its own.
    pub fn log_segment_bytes(mut self, bytes: u64) -> Self {
        self.storage.segment_bytes = bytes;
        self
    }

    /// Memory for cached pages, taken as it is needed; 128 MiB by default. It must hold 16 pages,
    /// and should hold 8 for each thread. Its address space is reserved at once, with 1.7 KB
    /// more for each page.
    pub fn pool_bytes(mut self, bytes: usize) -> Self {
        self.storage.pool_bytes = bytes;
        self
    }

    /// [`Durability::Synced`] by default.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.storage.durability = durability;
        self
    }

    /// Makes a commit at [`Durability::Written`] a copy into a mapping of the log, in place of a
    /// system call. It is as durable. The price is that if the log's disk fails, or fills up under a
    /// copy-on-write file system, the process may end with `SIGBUS` instead of getting an error.
    ///
    /// It is off by default, and has an effect only on Linux 5.14 or later.
    pub fn mapped_log(mut self, is_on: bool) -> Self {
        self.storage.maps_log = is_on;
        self
    }

    /// Fixes how much log is written between checkpoints. Writers wait for the checkpoint at twice
    /// this, which bounds the work of a recovery.
    ///
    /// A page's first change after a checkpoint logs all of it, so random writes to a table much
    /// larger than the interval are slow. By default it is 128 MiB, and stretches while such pages
    /// are over half of the log, up to twice [`pool_bytes`](Self::pool_bytes).
    pub fn checkpoint_bytes(mut self, bytes: u64) -> Self {
        self.storage.checkpoint_bytes = bytes;
        self.storage.stretches_checkpoints = false;
        self
    }

    /// How much of the latest log to keep for backups and standbys; by default none beyond what
    /// recovery needs.
    pub fn retained_log_bytes(mut self, bytes: u64) -> Self {
        self.storage.retained_log_bytes = bytes;
        self
    }

    /// Logs a digest of each changed page, which recovery and standbys compare with their own.
    pub fn consistency_checking(mut self, is_on: bool) -> Self {
        self.storage.consistency_checking = is_on;
        self
    }

    /// Whether vacuum runs by itself, as it does by default: in the background once a fifth of a
    /// table is garbage, and at closing for a table with twice that.
    pub fn auto_vacuum(mut self, is_on: bool) -> Self {
        self.tables.auto_vacuum = is_on;
        self
    }

    /// How long a transaction waits for another before it fails with [`LockTimeout`](crate::Error::LockTimeout); 30
    /// seconds by default. [`Duration::MAX`] is no limit.
    ///
    /// The time starts again while the other is working through one long call, such as an index build
    /// or a statement on many rows. A transaction can
    /// [set its own limit](crate::Transaction::set_lock_timeout), which never starts again.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.storage.lock_timeout = timeout;
        self
    }

    /// Whether [`Database::open`](crate::Database::open) makes a database where there is none, as
    /// it does by default.
    pub fn create_if_missing(mut self, is_on: bool) -> Self {
        self.creates = is_on;
        self
    }
}
