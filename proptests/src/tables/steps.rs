//! What can be done to a database of one table.

use latchwork::{Durability, Options};
use latchwork_storage::index::hash::HashShape;
use proptest::collection::vec;
use proptest::prelude::*;

use super::model::{Change, FILTERS, INDEXES, Row};

/// Few enough that they collide.
pub const IDS: std::ops::Range<i64> = 0..60;

#[derive(Clone, Debug)]
pub struct Setting {
    pub page_size: usize,
    pub fillfactor: u8,
    pub heap_only_updates: bool,
    pub has_tiny_nodes: bool,
    /// A bit for each of the model's indexes.
    pub indexes: u16,
}

impl Setting {
    pub fn strategy() -> impl Strategy<Value = Self> {
        let page_size = prop_oneof![Just(1024), (10..=15u32).prop_map(|bits| 1usize << bits)];
        (page_size, 30..=100u8, prop::bool::weighted(0.8), any::<bool>(), any::<u16>()).prop_map(
            |(page_size, fillfactor, heap_only_updates, has_tiny_nodes, indexes)| Self {
                page_size,
                fillfactor,
                heap_only_updates,
                has_tiny_nodes,
                indexes,
            },
        )
    }

    pub(super) fn options(&self) -> Options {
        let options = Options::default().page_size(self.page_size).pool_bytes(24 * self.page_size);
        let options = options.log_segment_bytes(64 << 10).retained_log_bytes(u64::MAX);
        let mut options = options.durability(Durability::Synced).consistency_checking(true);
        // One thread both holds snapshots on the standby and replays.
        options = options.replay_wait(std::time::Duration::ZERO);
        options.background_threads = false;
        options.tables.heap_only_updates = self.heap_only_updates;
        options.tables.min_garbage = 5;
        options.storage.tuning.status_ring_bits = 9;
        options.storage.tuning.log_growth_bytes = 16 << 10;
        options.tables.dead_run = 2;
        if self.has_tiny_nodes {
            options.tables.items_per_node = 4;
            let shape = HashShape::new(75, 1);
            options.tables.hash_shape =
                Some(HashShape { entries_per_page: 4, extension: 2, ..shape });
        }
        options
    }
}

#[derive(Clone, Debug)]
pub enum Statement {
    Insert(Row),
    /// In one call, those whose ids are new.
    InsertAll(Vec<Row>),
    /// Rows of ids from this one on, which are new or else replaced.
    UpsertRun(Row, i64),
    Update(usize, Change),
    Delete(usize),
    DeleteId(i64),
    /// By another connection, while this transaction is open.
    Vacuum,
    Checkpoint,
    Ship,
}

#[derive(Clone, Copy, Debug)]
pub enum Ending {
    Commit,
    RollBack,
    /// The power fails after this many of the transaction's disk operations, or after its commit.
    Crash {
        after: u64,
        seed: u64,
    },
}

#[derive(Clone, Debug)]
pub enum Step {
    Transaction(Vec<Statement>, Ending),
    /// Creates the index, or drops it if it is there.
    ToggleIndex(usize),
    AddColumn,
    Vacuum,
    BackgroundStep,
    Compact,
    Reopen,
    Ship,
    CrashStandby(u64),
    Failover,
    /// A snapshot on each side is held across these, and then read.
    Holding(Vec<Step>),
}

fn row() -> impl Strategy<Value = Row> {
    let length = prop_oneof![6 => 0..12usize, 2 => 100..400usize, 1 => 2000..12_000usize];
    (IDS, prop::option::weighted(0.8, 0..6i64), 0..10i64, length, any::<bool>(), vec(0..5i64, 0..4))
        .prop_map(|(id, a, b, length, is_noise, tags)| Row {
            id,
            a,
            b,
            text: (length, is_noise),
            name: b % 3,
            size: 0,
            tags,
        })
}

fn statement() -> impl Strategy<Value = Statement> {
    let text = (0..9000usize, any::<bool>())
        .prop_map(|(length, is_noise)| Change::SetText(length, is_noise));
    let change = prop_oneof![9 => prop::sample::select(Change::PLAIN.to_vec()), 1 => text];
    prop_oneof![
        4 => row().prop_map(Statement::Insert),
        2 => vec(row(), 0..40).prop_map(Statement::InsertAll),
        3 => (row(), 1..25i64).prop_map(|(row, count)| Statement::UpsertRun(row, count)),
        10 => (0..FILTERS.len(), change).prop_map(|(filter, change)| Statement::Update(filter, change)),
        1 => (0..FILTERS.len()).prop_map(Statement::Delete),
        2 => IDS.prop_map(Statement::DeleteId),
        2 => prop::sample::select(vec![Statement::Vacuum, Statement::Checkpoint, Statement::Ship]),
    ]
}

impl Step {
    pub fn strategy() -> impl Strategy<Value = Self> {
        prop_oneof![12 => Self::plain(), 1 => vec(Self::plain(), 1..6).prop_map(Self::Holding)]
    }

    fn plain() -> impl Strategy<Value = Self> {
        let crash =
            (0..40u64, any::<u64>()).prop_map(|(after, seed)| Ending::Crash { after, seed });
        let ending =
            prop_oneof![7 => Just(Ending::Commit), 2 => Just(Ending::RollBack), 1 => crash];
        let rare = vec![Self::AddColumn, Self::Compact, Self::Reopen, Self::Failover];
        prop_oneof![
            20 => (vec(statement(), 1..4), ending).prop_map(|(body, ending)| Self::Transaction(body, ending)),
            6 => prop::sample::select(vec![Self::Vacuum, Self::BackgroundStep, Self::Ship]),
            2 => (0..INDEXES.len()).prop_map(Self::ToggleIndex),
            2 => prop::sample::select(rare),
            1 => any::<u64>().prop_map(Self::CrashStandby),
        ]
    }
}
