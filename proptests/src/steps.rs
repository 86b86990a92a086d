//! What is generated: a database's settings, and the steps done to it.

use latchwork::{Durability, Options};
use latchwork_harness::Fault;
use latchwork_storage::index::hash::{CountTuning, HashShape};
use proptest::prelude::*;
use proptest::sample::select;

use crate::subject::Kind;

pub const CONNECTIONS: usize = 3;
pub(crate) const COUNTING: CountTuning =
    CountTuning { warm_up: 0, batch: 4, cap: 3, batching_cap: 6 };

#[derive(Clone, Debug)]
pub struct Setting {
    pub page_size: usize,
    pub frames: usize,
    pub durability: Durability,
    pub checkpoint_bytes: u64,
    pub kind: Kind,
}

/// `entries_per_page` is capped by the page size.
pub fn hash_kind(entries_per_page: impl Strategy<Value = u32>) -> impl Strategy<Value = Kind> {
    (entries_per_page, 50..=100u8, 2..12u32, 1..5u32, 0..4u64).prop_map(
        |(entries_per_page, fillfactor, slots_per_bitmap, extension, seed)| {
            Kind::Hash(HashShape {
                entries_per_page,
                slots_per_bitmap,
                extension,
                ..HashShape::new(fillfactor, seed)
            })
        },
    )
}

pub fn tree_kind(items_per_node: impl Strategy<Value = u16>) -> impl Strategy<Value = Kind> {
    items_per_node.prop_map(|items_per_node| Kind::Tree { items_per_node })
}

impl Setting {
    pub fn strategy(kind: impl Strategy<Value = Kind>) -> impl Strategy<Value = Self> {
        let levels = select(&[Durability::Synced, Durability::Written, Durability::Buffered][..]);
        (0..6u32, 8..40usize, levels, select(&[1 << 30, 1 << 12][..]), kind).prop_map(
            |(doublings, frames, durability, checkpoint_bytes, kind)| Self {
                page_size: 1024 << doublings,
                frames,
                durability,
                checkpoint_bytes,
                kind,
            },
        )
    }

    pub fn options(&self) -> Options {
        let mut options = Options::default()
            .page_size(self.page_size)
            .log_segment_bytes(8 * self.page_size as u64)
            .durability(self.durability)
            .checkpoint_bytes(self.checkpoint_bytes)
            .consistency_checking(true);
        options.storage.tuning.frames = Some(self.frames);
        options.storage.tuning.count = COUNTING;
        options.background_threads = false;
        options.storage.tuning.log_growth_bytes = 4096;
        options.storage.tuning.log_credit_bytes = 512;
        options.storage.tuning.log_buffer_bytes = 1024;
        options
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    /// New rows, with keys `key`, `key + stride` and so on.
    Insert {
        connection: usize,
        key: u32,
        stride: u32,
        count: u32,
    },
    /// With `is_contended`, the metapage is busy meanwhile, so the connection starts batching.
    Delete {
        connection: usize,
        pick: usize,
        is_contended: bool,
    },
    /// Removes the rows that are not multiples of `keep`.
    Vacuum {
        connection: usize,
        keep: u64,
    },
    Reconnect {
        connection: usize,
    },
    Checkpoint,
    RecreateIndex,
    Reopen,
    /// Arms a fault on the primary's disk. One that stops the database leads to a power loss.
    Fault {
        fault: Fault,
        after: u64,
        seed: u64,
    },
    CrashPrimary {
        seed: u64,
    },
    /// The standby loses power this many disk operations into its next stream.
    CrashStandby {
        after: u64,
        seed: u64,
    },
    /// Ships the log one record at a time, and compares after each.
    Ship,
    /// Promotes the standby, and makes a new one from a backup.
    Failover,
}

impl Step {
    pub fn on_one_database(most_inserts: u32) -> impl Strategy<Value = Self> {
        let connection = || 0..CONNECTIONS;
        prop_oneof![
            10 => (connection(), 0..64u32, 0..2u32, 1..=most_inserts)
                .prop_map(|(connection, key, stride, count)| Self::Insert { connection, key, stride, count }),
            6 => (connection(), 0..1000usize, any::<bool>())
                .prop_map(|(connection, pick, is_contended)| Self::Delete { connection, pick, is_contended }),
            2 => (connection(), select(&[1, 2, 3, 1000][..])).prop_map(|(connection, keep)| Self::Vacuum { connection, keep }),
            1 => connection().prop_map(|connection| Self::Reconnect { connection }),
            1 => Just(Self::Checkpoint),
            1 => Just(Self::Reopen),
        ]
    }

    pub fn with_crashes_and_a_standby() -> impl Strategy<Value = Self> {
        let seed = || 0..1000u64;
        prop_oneof![
            50 => Self::on_one_database(6),
            6 => Just(Self::Ship),
            4 => (select(Fault::ALL), 0..12u64, seed()).prop_map(|(fault, after, seed)| Self::Fault { fault, after, seed }),
            2 => seed().prop_map(|seed| Self::CrashPrimary { seed }),
            3 => (0..30u64, seed()).prop_map(|(after, seed)| Self::CrashStandby { after, seed }),
            1 => Just(Self::Failover),
            1 => Just(Self::RecreateIndex),
        ]
    }
}
