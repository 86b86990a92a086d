//! What scenarios, properties and benchmarks need of the insides. None of it is promised.

mod btree;
pub mod decoders;
mod mappings;
mod pages;
mod records;

use latchwork_facade::disk::Disk;
use latchwork_facade::sync::unmodelled::Arc;

pub use crate::index::btree::choice::{Goal, Point, choose};
use crate::index::hash::HashCode;
pub use crate::index::hash::connection::Tally;
pub use crate::index::hash::{CountTuning, HashShape};
pub use crate::options::Tuning;
use crate::page::{FileId, PageId, PageNumber};
use crate::recovery;
pub use crate::variants::{Interface, VARIANTS, Variant};
use crate::{
    Connection, Damage, Database, HashConnection, HashIndex, LogSender, Options, Result, Standby,
    Store,
};
pub(crate) use btree::SplitWatch;
pub use btree::{
    TreeShape, check_btree, guessed_leaf, hint_free_page, reseed, sketch_at_once, watch_splits,
};
pub use mappings::{FlatMapping, RadixMapping, RadixReader, flat_chain_of, page_hash};
pub use pages::{Pages, data_file_name, data_files, remove_file, seal_page};
pub use records::{EditSummary, RecordSummary, records};

pub fn tuning(options: &mut Options) -> &mut Tuning {
    &mut options.tuning
}

pub fn open_store(disk: impl Disk + 'static, options: &Options) -> Result<Store> {
    Store::on_disk(Arc::new(disk), options)
}

pub fn open_standby(disk: impl Disk + 'static, options: &Options) -> Result<Standby> {
    Standby::on_disk(Arc::new(disk), options)
}

pub fn open_sender(disk: impl Disk + 'static, from: Option<u64>) -> Result<LogSender> {
    LogSender::on_disk(Arc::new(disk), from)
}

pub fn backup(source: impl Disk + 'static, target: &dyn Disk) -> Result<()> {
    recovery::backup(&(Arc::new(source) as Arc<dyn Disk>), target)
}

pub fn create_hash_index(store: &Store, id: u32, shape: &HashShape) -> Result<HashIndex> {
    store.create_shaped(id, shape)
}

/// The code that an index with this seed gives a key.
pub fn hash_code(seed: u64, key: &[u8]) -> u32 {
    HashCode::of(seed, key).0
}

/// As [`hash_code`], for a table's index on one expression.
pub fn hash_code_of(seed: u64, value: &crate::Value) -> u32 {
    hash_code(seed, &value.key())
}

/// The most that the connection's way of counting says may be pending now.
pub fn lag_bound(connection: &HashConnection) -> i64 {
    connection.connection.state.counter.policy.lag_bound().into()
}

pub fn tally(connection: &HashConnection) -> Tally {
    connection.connection.state.tally.get()
}

/// Ends a connection as a PostgreSQL backend ends: its pending count is lost.
pub fn abandon(mut connection: HashConnection) -> Tally {
    connection.connection.abandon();
    tally(&connection)
}

pub fn pending_count(connection: &HashConnection) -> i64 {
    connection.connection.pending_count().into()
}

/// The structure check while connections are open but idle, with this much pending between them.
pub fn check_index(index: &HashIndex, pending: Option<i64>) -> Result<Vec<Damage>> {
    index.inner_connection().check(|| pending, &mut drop)
}

/// What the background thread calls.
pub fn checkpoint_step(store: &Store) -> Result<()> {
    store.shared.engine.checkpoint_step()
}

/// What the log's background thread calls.
pub fn grow_log_step(store: &Store) -> Result<()> {
    store.shared.engine.grow_log_step()
}

/// What compaction ends with.
pub fn remove_spare_log(store: &Store) -> Result<()> {
    store.shared.engine.pool.log.remove_spare_segments()
}

/// What the background vacuum thread calls.
pub fn vacuum_step(database: &Database) -> Result<()> {
    database.shared.tables.vacuum_step(&|| false)
}

/// How many times the connection has worked out an index's entries for a row that it wrote.
pub fn index_evaluations(connection: &Connection) -> u64 {
    connection.worker.evaluations()
}

/// The transactions whose commit status is kept.
pub fn known_transactions(database: &Database) -> std::ops::Range<u64> {
    let known = database.shared.engine.registry.known();
    known.start.0..known.end.0
}

/// Every transaction before this has ended, as every snapshot must agree.
pub fn snapshot_horizon(database: &Database) -> u64 {
    database.shared.engine.registry.horizon().0
}

/// The oldest position that a reader of a B-tree has announced, or `u64::MAX`.
pub fn oldest_reader(store: &Store) -> u64 {
    store.shared.engine.horizon.oldest().0
}

pub fn log_end(store: &Store) -> u64 {
    store.shared.engine.pool.log.end().0
}

pub fn durable_log_end(database: &Database) -> u64 {
    database.shared.engine.pool.log.durable().0
}

/// The bytes of log that writers have been promised, and have neither used nor given back.
pub fn unspent_log_credit(database: &Database) -> u64 {
    let log = &database.shared.engine.pool.log;
    log.promised().0 - log.end().0
}

fn page_id((file, number): (u32, u32)) -> PageId {
    FileId(file).page(PageNumber(number))
}
