//! What a program can choose when it opens a database.

use std::time::Duration;

use latchwork_storage::config::{Config, Durability};

use crate::table::TableConfig;

/// How to open a [`Database`](crate::Database) or a [`Standby`](crate::Standby).
#[derive(Clone, Debug)]
pub struct Options {
    /// The storage engine's settings. The hidden fields are public so that model-checking scenarios
    /// can shrink their sizes. They are not a stable interface.
    #[doc(hidden)]
    pub storage: Config,
    /// The table layer's settings.
    #[doc(hidden)]
    pub tables: TableConfig,
    /// Whether to start the background threads. Without them, the caller must run their step
    /// functions, such as `checkpoint_step` and `vacuum_step`.
    #[doc(hidden)]
    pub background_threads: bool,
    /// Whether a standby starts a thread in order to go on receiving while replay waits for readers.
    #[doc(hidden)]
    pub replay_thread: bool,
    pub(crate) replay_wait: Duration,
    /// Whether opening creates the database if there is none.
    pub(crate) creates: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            storage: Config::default(),
            tables: TableConfig::default(),
            background_threads: true,
            replay_thread: true,
            replay_wait: Duration::from_secs(10),
            creates: true,
        }
    }
}

impl Options {
    /// Sets the page size: a power of two from 1 to 32 KiB, and 8 KiB by default. An existing
    /// database keeps the size that it was created with.
    pub fn page_size(mut self, bytes: usize) -> Self {
        self.storage.page_size = bytes;
        self
    }

    /// Sets the size of each log file: from 4 KiB to 1 GiB, and 16 MiB by default. An existing
    /// database keeps the size that it was created with.
    pub fn log_segment_bytes(mut self, bytes: u64) -> Self {
        self.storage.segment_bytes = bytes;
        self
    }

    /// Sets the size of the buffer pool, which caches pages; 128 MiB by default. It must hold 16
    /// pages, and should hold 8 for each thread.
    ///
    /// Memory is taken only as it is needed. The address space is reserved at once, with 1.7 KB
    /// extra for each page.
    pub fn pool_bytes(mut self, bytes: usize) -> Self {
        self.storage.pool_bytes = bytes;
        self
    }

    /// Sets how durable a transaction is when its commit returns; [`Durability::Synced`] by
    /// default.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.storage.durability = durability;
        self
    }

    /// Makes a commit at [`Durability::Written`] copy its records into a memory mapping of the log,
    /// instead of making a system call. The commit is just as durable. The price is that if the
    /// log's disk fails, or fills up under a copy-on-write file system, the process may end with
    /// `SIGBUS` instead of getting an error.
    ///
    /// It is off by default, and has an effect only on Linux 5.14 or later.
    pub fn mapped_log(mut self, is_on: bool) -> Self {
        self.storage.maps_log = is_on;
        self
    }

    /// Sets a fixed amount of log to be written between checkpoints. If twice this amount builds
    /// up, writers wait for the checkpoint, which bounds the work of a recovery.
    ///
    /// The first change to a page after a checkpoint logs a full-page image, so random writes to a
    /// table much larger than the interval are slow. If this option is not set, the interval is 128
    /// MiB, and grows while such images make up over half of the log, up to twice
    /// [`pool_bytes`](Self::pool_bytes).
    pub fn checkpoint_bytes(mut self, bytes: u64) -> Self {
        self.storage.checkpoint_bytes = bytes;
        self.storage.stretches_checkpoints = false;
        self
    }

    /// Sets how much of the latest log to keep for standbys whose senders are not running. By
    /// default there is none, beyond what recovery needs.
    pub fn retained_log_bytes(mut self, bytes: u64) -> Self {
        self.storage.retained_log_bytes = bytes;
        self
    }

    /// Sets the most log that running [backups](crate::backup) and [senders](crate::LogSender) can
    /// keep from being recycled, beyond what is kept anyway; 1 GiB by default. One that falls
    /// further behind fails with [`LogGone`](crate::Error::LogGone).
    pub fn max_held_log_bytes(mut self, bytes: u64) -> Self {
        self.storage.max_held_log_bytes = bytes;
        self
    }

    /// Logs a digest of each changed page. Recovery and standbys compare it with the page that they
    /// get by redoing the change.
    pub fn consistency_checking(mut self, is_on: bool) -> Self {
        self.storage.consistency_checking = is_on;
        self
    }

    /// Sets whether vacuum runs automatically, as it does by default. It runs in the background
    /// once a fifth of a table is garbage, and as the database closes for a table with twice that
    /// much.
    pub fn auto_vacuum(mut self, is_on: bool) -> Self {
        self.tables.auto_vacuum = is_on;
        self
    }

    /// Sets how long a transaction waits for another before it fails with
    /// [`LockTimeout`](crate::Error::LockTimeout); 30 seconds by default. [`Duration::MAX`] means
    /// no limit.
    ///
    /// The timer restarts as long as the other transaction is making progress within one long call,
    /// such as an index build or a statement on many rows. A transaction can [set its own
    /// limit](crate::Transaction::set_lock_timeout), whose timer never restarts.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.storage.lock_timeout = timeout;
        self
    }

    /// Sets how long a standby's replay waits for the transactions that need what it is about to
    /// remove; 10 seconds by default. After that they may fail with
    /// [`ReadTooOld`](crate::Error::ReadTooOld).
    ///
    /// Readers delay no record by more than twice this time. With zero, replay never waits, and
    /// [`Duration::MAX`] means no limit.
    pub fn replay_wait(mut self, limit: Duration) -> Self {
        self.replay_wait = limit;
        self
    }

    /// Whether [`Database::open`](crate::Database::open) makes a database where there is none, as
    /// it does by default.
    pub fn create_if_missing(mut self, is_on: bool) -> Self {
        self.creates = is_on;
        self
    }
}
