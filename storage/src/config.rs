//! The settings that an engine is opened with. Opening hands each layer its own part of them.

use std::time::Duration;

use crate::buffer::{MappingFactory, PoolConfig, RadixTable, radix};
use crate::error::{Details, Error, Result};
use crate::index::hash::CountTuning;
use crate::page::PAGE_SIZES;
use crate::txn::{RING_BITS, RegistryTuning, TxnLimits};
use crate::wal::{LogTuning, RingTail, SEGMENT_BYTES, TailFactory};

/// The smallest pool allowed. A single operation can pin up to seven pages at once.
const MIN_FRAMES: usize = 16;
const MAX_FRAMES: usize = 1 << 28;

/// How durable a commit is by the time it returns. No level can leave a damaged database: a crash
/// loses at most the latest commits, and never only part of a transaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// The commit is on the disk, and survives a power loss.
    #[default]
    Synced,
    /// The commit has been handed to the operating system, so it survives a killed process. The log
    /// is synced about every 100 ms.
    Written,
    /// The commit may be only in memory. The log is written and synced about every 100 ms.
    Buffered,
}

/// How to open an [`Engine`](crate::recovery::Engine). The methods of `latchwork::Options` that set
/// these fields describe them.
#[derive(Clone, Debug)]
pub struct Config {
    pub page_size: usize,
    pub segment_bytes: u64,
    pub pool_bytes: usize,
    pub durability: Durability,
    pub checkpoint_bytes: u64,
    /// Whether the checkpoint interval may grow beyond `checkpoint_bytes` when much of the log is
    /// full-page images.
    pub stretches_checkpoints: bool,
    pub retained_log_bytes: u64,
    pub max_held_log_bytes: u64,
    pub maps_log: bool,
    pub consistency_checking: bool,
    pub lock_timeout: Duration,
    pub is_read_only: bool,
    pub tuning: Tuning,
}

/// Sizes and thresholds that users cannot set. They are run-time values and not constants, so that
/// a scenario of the verification suite can shrink them until a few operations reach every path.
#[derive(Clone, Debug)]
pub struct Tuning {
    /// Overrides the number of frames that follows from the pool's size.
    pub frames: Option<usize>,
    /// Makes the pool's mapping from pages to frames.
    pub mapping: MappingFactory,
    /// How many bits of a page number each level of the mapping's radix tree uses. A node has
    /// `1 << radix_bits` slots.
    pub radix_bits: u32,
    /// How many locks the mapping is divided between.
    pub mapping_partitions: usize,
    /// Overrides the most pages that a scan reads ahead at once. The default is 16, or an eighth of
    /// the pool if that is less.
    pub read_ahead_pages: Option<u32>,
    /// See [`LogTuning::buffer_bytes`].
    pub log_buffer_bytes: u64,
    /// See [`LogTuning::least_tail_bytes`].
    pub least_log_tail_bytes: u64,
    /// Makes the log's tail.
    pub log_tail: TailFactory,
    /// See [`LogTuning::growth_bytes`].
    pub log_growth_bytes: u64,
    /// See [`LogTuning::credit_bytes`].
    pub log_credit_bytes: u64,
    /// [`LogTuning::reserve_bytes`], in pages.
    pub log_reserve_pages: u64,
    /// See [`LogTuning::open_files`].
    pub open_log_files: usize,
    /// How many data files are kept open.
    pub open_data_files: usize,
    /// When a hash index's writers bring its entry count up to date.
    pub count: CountTuning,
    /// See [`RegistryTuning::status_ring_bits`].
    pub status_ring_bits: u32,
    /// See [`RegistryTuning::commit_ring_bits`].
    pub commit_ring_bits: u32,
    /// The size at which a transaction's read set or write set is made coarser to save memory.
    pub key_set_bytes: usize,
    /// The size at which the write sets that are kept for validating commits are summarised.
    pub history_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            page_size: 8192,
            segment_bytes: 16 << 20,
            pool_bytes: 128 << 20,
            durability: Durability::Synced,
            checkpoint_bytes: 128 << 20,
            stretches_checkpoints: true,
            retained_log_bytes: 0,
            max_held_log_bytes: 1 << 30,
            maps_log: false,
            consistency_checking: false,
            lock_timeout: Duration::from_secs(30),
            is_read_only: false,
            tuning: Tuning::default(),
        }
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            frames: None,
            mapping: RadixTable::for_pool,
            radix_bits: radix::MAX_BITS,
            mapping_partitions: 128,
            read_ahead_pages: None,
            log_buffer_bytes: 256 << 10,
            least_log_tail_bytes: 16 << 10,
            log_tail: RingTail::starting_at,
            log_growth_bytes: 256 << 10,
            log_credit_bytes: 32 << 10,
            log_reserve_pages: 32,
            open_log_files: 64,
            open_data_files: 128,
            count: CountTuning::default(),
            status_ring_bits: RING_BITS,
            commit_ring_bits: 8,
            key_set_bytes: 4 << 20,
            history_bytes: 16 << 20,
        }
    }
}

impl Config {
    /// Checks the page size, the segment size and the checkpoint interval. Call it before any file
    /// is created, so that a bad setting leaves nothing behind.
    pub fn validate(&self) -> Result<()> {
        let Self { page_size, segment_bytes, .. } = self;
        let (option, mistake) = if !PAGE_SIZES.contains(page_size) {
            ("page_size", format!("page size {page_size} is not one of {PAGE_SIZES:?}"))
        } else if !SEGMENT_BYTES.contains(segment_bytes) {
            (
                "log_segment_bytes",
                format!("log segment size {segment_bytes} is not from 4 KiB to 1 GiB"),
            )
        } else if self.checkpoint_bytes == 0 {
            ("checkpoint_bytes", "the checkpoint interval is zero".into())
        } else {
            return Ok(());
        };
        Err(Error::InvalidOption(Details::new(mistake).of_option(option)))
    }

    /// Returns the buffer pool's settings, or an error if the pool would have too few or too many
    /// frames.
    ///
    /// `page_size` is the database's own. An existing database keeps the size that it was created
    /// with, whatever `self.page_size` says.
    pub fn pool_config(&self, page_size: usize) -> Result<PoolConfig> {
        let frames = self.pool_bytes / page_size;
        if !(MIN_FRAMES..=MAX_FRAMES).contains(&frames) {
            let text = format!(
                "a pool of {} bytes holds {frames} pages, not from {MIN_FRAMES} to {MAX_FRAMES}",
                self.pool_bytes
            );
            return Err(Error::InvalidOption(Details::new(text).of_option("pool_bytes")));
        }
        let frames = self.tuning.frames.unwrap_or(frames);
        Ok(PoolConfig {
            page_size,
            frames,
            mapping: self.tuning.mapping,
            radix_bits: self.tuning.radix_bits,
            read_ahead_pages: self.tuning.read_ahead_pages.unwrap_or((frames / 8).min(16) as u32),
            mapping_partitions: self.tuning.mapping_partitions,
            logs_digests: self.consistency_checking,
        })
    }

    pub fn registry_tuning(&self) -> RegistryTuning {
        let Tuning { status_ring_bits, commit_ring_bits, .. } = self.tuning;
        RegistryTuning { status_ring_bits, commit_ring_bits }
    }

    pub fn transaction_limits(&self) -> TxnLimits {
        TxnLimits {
            lock_timeout: self.lock_timeout,
            key_set_bytes: self.tuning.key_set_bytes,
            history_bytes: self.tuning.history_bytes,
        }
    }

    /// Returns the log's settings. `page_size` is the database's own.
    pub fn log_tuning(&self, page_size: usize) -> LogTuning {
        LogTuning {
            reserve_bytes: self.tuning.log_reserve_pages * page_size as u64,
            open_files: self.tuning.open_log_files,
            buffer_bytes: self.tuning.log_buffer_bytes,
            least_tail_bytes: self.tuning.least_log_tail_bytes,
            tail: self.tuning.log_tail,
            growth_bytes: self.tuning.log_growth_bytes,
            credit_bytes: self.tuning.log_credit_bytes,
            is_mapped: self.maps_log && self.durability == Durability::Written,
        }
    }
}
