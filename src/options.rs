use std::time::Duration;

use crate::buffer::PoolShape;
use crate::error::{Error, Result};
use crate::index::btree::{BTreeOptions, SEARCHES_PER_COPY};
use crate::index::hash::{HashShape, HashTuning};
use crate::page::PAGE_SIZES;
use crate::txn::Limits;
use crate::wal::{LogTuning, SEGMENT_BYTES};

/// How often the log is synced at the levels that do not wait for it.
pub(crate) const SYNC_WINDOW: Duration = Duration::from_millis(100);
/// One operation pins up to seven pages.
const FEWEST_FRAMES: usize = 16;
const MOST_FRAMES: usize = 1 << 28;

/// What a write has done by the time it returns. No level can leave a damaged database: a crash
/// takes back at most the latest writes, each of them whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It is on the disk, and survives a power loss.
    #[default]
    Synced,
    /// The operating system has it, so it survives a killed process. The log is synced about every
    /// 100 ms.
    Written,
    /// It is in memory, and the log is written and synced about every 100 ms.
    Buffered,
}

/// How to open a [`Database`](crate::Database) or a [`Standby`](crate::Standby).
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) page_size: usize,
    pub(crate) segment_bytes: u64,
    pool_bytes: usize,
    pub(crate) durability: Durability,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) retained_log_bytes: u64,
    maps_log: bool,
    consistency_checking: bool,
    pub(crate) auto_vacuum: bool,
    lock_timeout: Duration,
    pub(crate) creates: bool,
    pub(crate) is_read_only: bool,
    pub(crate) tuning: Tuning,
}

/// What only scenarios and benchmarks change.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// In place of the number that follows from the pool's size.
    pub frames: Option<usize>,
    pub radix_bits: u32,
    /// In place of 16, or an eighth of a smaller pool.
    pub read_ahead_pages: Option<u32>,
    pub mapping_partitions: usize,
    pub log_buffer_bytes: u64,
    pub log_growth_bytes: u64,
    pub log_credit_bytes: u64,
    /// Whether page images lengthen the checkpoint interval.
    pub stretches_checkpoints: bool,
    pub hash: HashTuning,
    /// For the hash indexes of tables, in place of one from the fillfactor and a random seed.
    pub hash_shape: Option<HashShape>,
    /// For the B-trees of tables.
    pub items_per_node: u16,
    /// The memory in which the build of a table's B-tree sorts.
    pub sort_bytes: usize,
    /// A connection copies an inner node of a table's B-tree at most once in this many searches.
    pub searches_per_sketch: u32,
    pub status_ring_bits: u32,
    pub heap_only_updates: bool,
    /// Fewer dead versions than this are never worth a vacuum.
    pub least_garbage: u64,
    /// A lookup that passes over this many entries in a row tries to remove them.
    pub dead_run: usize,
    /// A read set or a write set is coarsened at this size.
    pub key_set_bytes: usize,
    /// The write sets that are kept for validation are summarised at this size.
    pub history_bytes: usize,
    /// After this many conflicts in a row, `retrying` reserves what it reads.
    pub conflicts_before_reserving: u32,
    #[cfg(feature = "internals")]
    pub(crate) pool_design: Option<crate::buffer::table::PoolDesign>,
    /// Without them, somebody must call the step functions.
    pub background_threads: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            page_size: 8192,
            segment_bytes: 16 << 20,
            pool_bytes: 128 << 20,
            durability: Durability::Synced,
            checkpoint_bytes: 128 << 20,
            retained_log_bytes: 0,
            maps_log: false,
            consistency_checking: false,
            auto_vacuum: true,
            lock_timeout: Duration::from_secs(30),
            creates: true,
            is_read_only: false,
            tuning: Tuning {
                frames: None,
                radix_bits: crate::buffer::radix::MOST_BITS,
                read_ahead_pages: None,
                mapping_partitions: 128,
                log_buffer_bytes: 256 << 10,
                log_growth_bytes: 256 << 10,
                log_credit_bytes: 32 << 10,
                stretches_checkpoints: true,
                hash: HashTuning::default(),
                hash_shape: None,
                items_per_node: u16::MAX,
                sort_bytes: BTreeOptions::default().sort_bytes,
                searches_per_sketch: SEARCHES_PER_COPY,
                status_ring_bits: crate::txn::RING_BITS,
                heap_only_updates: true,
                least_garbage: 500,
                dead_run: 32,
                key_set_bytes: 4 << 20,
                history_bytes: 16 << 20,
                conflicts_before_reserving: 8,
                #[cfg(feature = "internals")]
                pool_design: None,
                background_threads: true,
            },
        }
    }
}

impl Options {
    /// A power of two from 1 to 32 KiB; 8 KiB by default. An existing database keeps its own.
    pub fn page_size(mut self, bytes: usize) -> Self {
        self.page_size = bytes;
        self
    }

    /// The size of each log file, from 4 KiB to 1 GiB; 16 MiB by default. An existing database
    /// keeps its own.
    pub fn log_segment_bytes(mut self, bytes: u64) -> Self {
        self.segment_bytes = bytes;
        self
    }

    /// Memory for cached pages, taken as it is needed; 128 MiB by default. It must hold 16 pages,
    /// and should hold 8 for each thread. Its address space is reserved at once, with 1.7 KB
    /// more for each page.
    pub fn pool_bytes(mut self, bytes: usize) -> Self {
        self.pool_bytes = bytes;
        self
    }

    /// [`Durability::Synced`] by default.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.durability = durability;
        self
    }

    /// Makes a commit at [`Durability::Written`] a copy into a mapping of the log, in place of a
    /// system call. It is as durable. The price is that if the log's disk fails, or fills up under a
    /// copy-on-write file system, the process may end with `SIGBUS` instead of getting an error.
    ///
    /// It is off by default, and has an effect only on Linux 5.14 or later.
    pub fn mapped_log(mut self, is_on: bool) -> Self {
        self.maps_log = is_on;
        self
    }

    /// Fixes how much log is written between checkpoints. Writers wait for the checkpoint at twice
    /// this, which bounds the work of a recovery.
    ///
    /// A page's first change after a checkpoint logs all of it, so random writes to a table much
    /// larger than the interval are slow. By default it is 128 MiB, and stretches while such pages
    /// are over half of the log, up to twice [`pool_bytes`](Self::pool_bytes).
    pub fn checkpoint_bytes(mut self, bytes: u64) -> Self {
        self.checkpoint_bytes = bytes;
        self.tuning.stretches_checkpoints = false;
        self
    }

    /// How much of the latest log to keep for backups and standbys; by default none beyond what
    /// recovery needs.
    pub fn retained_log_bytes(mut self, bytes: u64) -> Self {
        self.retained_log_bytes = bytes;
        self
    }

    /// Logs a digest of each changed page, which recovery and standbys compare with their own.
    pub fn consistency_checking(mut self, is_on: bool) -> Self {
        self.consistency_checking = is_on;
        self
    }

    /// Whether vacuum runs by itself, as it does by default: in the background once a fifth of a
    /// table is garbage, and at closing for a table with twice that.
    pub fn auto_vacuum(mut self, is_on: bool) -> Self {
        self.auto_vacuum = is_on;
        self
    }

    /// How long a transaction waits for another before it fails with [`Error::LockTimeout`]; 30
    /// seconds by default. [`Duration::MAX`] is no limit.
    ///
    /// The time starts again while the other is working through one long call, such as an index build
    /// or a statement on many rows. A transaction can
    /// [set its own limit](crate::Transaction::set_lock_timeout), which never starts again.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.lock_timeout = timeout;
        self
    }

    /// Whether [`Database::open`](crate::Database::open) makes a database where there is none, as
    /// it does by default.
    pub fn create_if_missing(mut self, is_on: bool) -> Self {
        self.creates = is_on;
        self
    }

    /// Before anything is created.
    pub(crate) fn validate(&self) -> Result<()> {
        let page_size = self.page_size;
        let segment = self.segment_bytes;
        let mistake = if !PAGE_SIZES.contains(&page_size) {
            format!("page size {page_size} is not one of {PAGE_SIZES:?}")
        } else if !SEGMENT_BYTES.contains(&segment) {
            format!("log segment size {segment} is not from 4 KiB to 1 GiB")
        } else if self.checkpoint_bytes == 0 {
            "the checkpoint interval is zero".into()
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption(mistake))
    }

    pub(crate) fn pool_shape(&self, page_size: usize) -> Result<PoolShape> {
        let frames = self.pool_bytes / page_size;
        if !(FEWEST_FRAMES..=MOST_FRAMES).contains(&frames) {
            return Err(Error::InvalidOption(format!(
                "a pool of {} bytes holds {frames} pages, not from {FEWEST_FRAMES} to {MOST_FRAMES}",
                self.pool_bytes
            )));
        }
        let frames = self.tuning.frames.unwrap_or(frames);
        Ok(PoolShape {
            page_size,
            frames,
            radix_bits: self.tuning.radix_bits,
            read_ahead_pages: self.tuning.read_ahead_pages.unwrap_or((frames / 8).min(16) as u32),
            #[cfg(feature = "internals")]
            design: self.tuning.pool_design,
            mapping_partitions: self.tuning.mapping_partitions,
            logs_digests: self.consistency_checking,
        })
    }

    pub(crate) fn transaction_limits(&self) -> Limits {
        Limits {
            lock_timeout: self.lock_timeout,
            key_set_bytes: self.tuning.key_set_bytes,
            history_bytes: self.tuning.history_bytes,
        }
    }

    pub(crate) fn log_tuning(&self) -> LogTuning {
        LogTuning {
            buffer_bytes: self.tuning.log_buffer_bytes,
            growth_bytes: self.tuning.log_growth_bytes,
            credit_bytes: self.tuning.log_credit_bytes,
            is_mapped: self.maps_log && self.durability == Durability::Written,
        }
    }
}
