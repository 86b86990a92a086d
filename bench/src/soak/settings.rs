//! What the supervisor and the writer must agree on.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use latchwork::{Durability, Options};

use super::script::Script;

// Small, so that eviction, checkpoints and recycling all happen often.
const POOL_BYTES: usize = 16 << 20;
const CHECKPOINT_BYTES: u64 = 16 << 20;
const SEGMENT_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Level {
    Synced,
    Written,
    /// Loses acknowledged commits to a kill, so the soak should fail
    Buffered,
}

#[derive(clap::Args)]
pub struct Settings {
    /// About how many rows are live
    #[arg(long, default_value = "100000")]
    rows: NonZeroU32,
    /// Writing threads
    #[arg(long, default_value = "4")]
    threads: NonZeroU16,
    /// At most this many transactions a second, over all threads
    #[arg(long)]
    pub(super) rate: Option<NonZeroU32>,
    #[arg(long, default_value = "written")]
    durability: Level,
    /// How far the standby may fall behind
    #[arg(long, default_value_t = 256)]
    retained_mib: u32,
}

impl Settings {
    pub(super) fn script(&self) -> Script {
        Script::new(self.rows.get().into(), self.threads.get().into())
    }

    pub(super) fn options(&self) -> Options {
        let durability = match self.durability {
            Level::Synced => Durability::Synced,
            Level::Written => Durability::Written,
            Level::Buffered => Durability::Buffered,
        };
        Options::default()
            .durability(durability)
            .pool_bytes(POOL_BYTES)
            .checkpoint_bytes(CHECKPOINT_BYTES)
            .log_segment_bytes(SEGMENT_BYTES)
            .retained_log_bytes(self.retained_bytes())
    }

    fn retained_bytes(&self) -> u64 {
        u64::from(self.retained_mib) << 20
    }

    /// The documented size of the log, and one more interval since that is approximate.
    pub(super) fn most_log_bytes(&self) -> u64 {
        4 * CHECKPOINT_BYTES + 2 * SEGMENT_BYTES + self.retained_bytes()
    }

    pub(super) fn to_arguments(&self) -> Vec<String> {
        let level = self.durability.to_possible_value().expect("no level is hidden");
        let mut arguments = vec![
            format!("--rows={}", self.rows),
            format!("--threads={}", self.threads),
            format!("--durability={}", level.get_name()),
            format!("--retained-mib={}", self.retained_mib),
        ];
        arguments.extend(self.rate.map(|rate| format!("--rate={rate}")));
        arguments
    }
}

pub(super) struct Layout {
    pub primary: PathBuf,
    pub standby: PathBuf,
    pub acknowledged: PathBuf,
    /// The writer waits while this file exists.
    pub pause: PathBuf,
}

impl Layout {
    pub fn within(directory: &Path) -> Self {
        let [primary, standby, acknowledged, pause] =
            ["primary", "standby", "acknowledged", "pause"].map(|name| directory.join(name));
        Self { primary, standby, acknowledged, pause }
    }
}
