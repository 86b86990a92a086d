//! How much log is written between checkpoints.
//!
//! Each checkpoint makes every page that is changed afterwards log its image again. With a fixed
//! interval and a large table, random writes would log and write back a page each. So the default
//! interval stretches until images are half of it. The pool's size limits that, since a page that
//! is evicted is written anyway. It only times the checkpoints: any value is safe.

use latchwork_facade::mark;
use latchwork_facade::sync::{AtomicU64, Label, Ordering::Relaxed};

use crate::buffer::PoolConfig;
use crate::config::Config;
use crate::wal::Log;

const LOG_BYTES_PER_IMAGE_BYTE: u64 = 2;

pub(super) struct CheckpointInterval {
    least: u64,
    most: u64,
    /// What the page images called for, when the checkpointer last looked.
    wanted: AtomicU64,
}

impl CheckpointInterval {
    pub(super) fn new(config: &Config, pool: &PoolConfig) -> Self {
        let least = config.checkpoint_bytes;
        let stretch = if config.stretches_checkpoints { pool.frames } else { 0 };
        let most = least.max(LOG_BYTES_PER_IMAGE_BYTE * (stretch * pool.page_size) as u64);
        Self { least, most, wanted: AtomicU64::new(0).labelled(Label::new("checkpoint interval")) }
    }

    #[inline]
    pub(super) fn is_filled_by(&self, bytes: u64) -> bool {
        bytes >= self.least && (bytes >= self.most || bytes >= self.wanted.load(Relaxed))
    }

    /// Not during a checkpoint, which has started the count of images afresh.
    pub(super) fn follow_images(&self, log: &Log) {
        if self.most > self.least {
            let wanted = LOG_BYTES_PER_IMAGE_BYTE * log.image_bytes();
            if wanted > self.least {
                mark!("interval stretched");
            }
            self.wanted.store(wanted, Relaxed);
        }
    }
}
