//! The checkpoint interval: how many bytes of log are written between checkpoints.
//!
//! After each checkpoint, the first change to a page logs a full-page image. With a fixed interval
//! and a large table, nearly every random write would be such a first change, and would log and
//! write back a whole page. So by default the interval stretches until images are only half of it.
//!
//! It stretches to at most twice the pool's size, since a page that is evicted is written back
//! anyway. The interval only decides when checkpoints run, so any value is safe.

use latchwork_facade::mark;
use latchwork_facade::sync::{AtomicU64, Label, Ordering::Relaxed};

use crate::buffer::PoolConfig;
use crate::config::Config;
use crate::wal::Log;

const LOG_BYTES_PER_IMAGE_BYTE: u64 = 2;

pub(super) struct CheckpointInterval {
    /// The configured interval.
    least: u64,
    /// The longest that the interval may stretch to.
    most: u64,
    /// The interval of which the images logged so far would be half, as `adapt_to_images` last
    /// computed it.
    wanted: AtomicU64,
}

impl CheckpointInterval {
    pub(super) fn new(config: &Config, pool: &PoolConfig) -> Self {
        let least = config.checkpoint_bytes;
        let stretch = if config.stretches_checkpoints { pool.frames } else { 0 };
        let most = least.max(LOG_BYTES_PER_IMAGE_BYTE * (stretch * pool.page_size) as u64);
        Self { least, most, wanted: AtomicU64::new(0).labelled(Label::new("checkpoint interval")) }
    }

    /// Returns whether `bytes` of log make up a whole interval.
    #[inline]
    pub(super) fn is_reached_by(&self, bytes: u64) -> bool {
        bytes >= self.least && (bytes >= self.most || bytes >= self.wanted.load(Relaxed))
    }

    /// Recomputes the interval from the images logged since the redo point. It must not be called
    /// during a checkpoint, which has just reset that count.
    pub(super) fn adapt_to_images(&self, log: &Log) {
        if self.most > self.least {
            let wanted = LOG_BYTES_PER_IMAGE_BYTE * log.image_bytes();
            if wanted > self.least {
                mark!("interval stretched");
            }
            self.wanted.store(wanted, Relaxed);
        }
    }
}
