//! What scenarios, properties and benchmarks need of the insides. None of it is promised.

mod btree;
pub mod decoders;
mod tables;

use latchwork_facade::disk::Disk;
use latchwork_facade::sync::unmodelled::Arc;

use crate::buffer::{Latched, PageRead, PageWrite, Session};
pub use crate::index::btree::choice::{Goal, Point, choose};
pub use crate::index::hash::connection::Tally;
use crate::index::hash::{ChainHeader, Entry, HashCode, HashEdit, RowId};
pub use crate::index::hash::{CountTuning, HashShape};
pub use crate::options::Tuning;
use crate::page::{FileId, Lsn, PageId, PageNumber};
use crate::recovery::{self, Record};
pub use crate::variants::{Interface, VARIANTS, Variant};
use crate::wal::Reader;
use crate::{
    Connection, Damage, Database, HashConnection, HashIndex, LogSender, Options, Result, Standby,
    Store, rank,
};
pub(crate) use btree::SplitWatch;
pub use btree::{TreeShape, check_btree, hint_free_page, reseed, sketch_at_once, watch_splits};
pub use tables::{FlatMapping, RadixMapping, RadixReader, flat_chain_of, page_hash};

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
    let mut key = Vec::new();
    value.push_key(&mut key);
    hash_code(seed, &key)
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

/// Removes a file of [`Pages`], as [`Store::remove_index`] does an index's.
pub fn remove_file(store: &Store, file: u32) -> Result<()> {
    store.shared.engine.remove_file(FileId(file))
}

pub fn pending_count(connection: &HashConnection) -> i64 {
    connection.connection.pending_count().into()
}

/// The structure check while connections are open but idle, with this much pending between them.
pub fn check_index(index: &HashIndex, pending: Option<i64>) -> Result<Vec<Damage>> {
    index.inner_connection().check(pending, &mut drop)
}

/// What the background thread calls.
pub fn checkpoint_step(store: &Store) -> Result<()> {
    store.shared.engine.checkpoint_step()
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

/// A record in a store's log files.
#[derive(Clone, Debug)]
pub struct RecordSummary {
    pub end: u64,
    pub edits: Vec<EditSummary>,
}

#[derive(Clone, Debug)]
pub struct EditSummary {
    /// Such as `AddCount(3)`.
    pub description: String,
    pub has_image: bool,
}

/// The records that have been written out, from the record boundary `from`.
pub fn records(store: &Store, from: u64) -> Result<Vec<RecordSummary>> {
    let (segments, mut records) = (&store.shared.engine.pool.log.segments, Vec::new());
    Reader::new(segments, Lsn(from)).read_while(|frame| {
        let edits = match Record::of(&frame, segments)? {
            Record::Event(event) => {
                vec![EditSummary { description: format!("{event:?}"), has_image: false }]
            }
            Record::Txn(record) => {
                vec![EditSummary { description: format!("{record:?}"), has_image: false }]
            }
            Record::Pages(blocks) => (blocks.iter())
                .filter_map(|block| {
                    Some((recovery::decode_edit(block.edit?)?, block.image.is_some()))
                })
                .map(|(edit, has_image)| EditSummary { description: edit.to_string(), has_image })
                .collect(),
        };
        records.push(RecordSummary { end: frame.end().0, edits });
        Ok(true)
    })?;
    Ok(records)
}

/// The buffer pool without an index on top. Pages are `(file, number)`, and hold lists of values.
pub struct Pages(Session);

fn page_id((file, number): (u32, u32)) -> PageId {
    FileId(file).page(PageNumber(number))
}

fn role_of(page: (u32, u32)) -> latchwork_facade::sync::Label {
    rank::BUCKET.at(page.1).called(rank::any_page)
}

/// Gives any bytes the checksum of this page.
pub fn seal_page(page: (u32, u32), bytes: &mut [u8]) {
    let checksum = crate::page::checksum(page_id(page), bytes);
    bytes[..4].copy_from_slice(&checksum.to_le_bytes());
}

impl Pages {
    pub fn of(store: &Store) -> Self {
        Self(Session::new(Arc::clone(&store.shared.engine.pool)))
    }

    pub fn of_standby(standby: &Standby) -> Self {
        Self(Session::new(Arc::clone(&standby.shared.engine.pool)))
    }

    pub fn create(&self, page: (u32, u32)) -> Result<()> {
        let mut page = self.0.overwrite(page_id(page), role_of(page))?;
        self.0
            .change()
            .edit(&mut page, &HashEdit::FormatBucket(ChainHeader::of_first_bucket()))
            .commit()
    }

    /// A logged change that does not wait for the log.
    pub fn append(&self, page: (u32, u32), value: u32) -> Result<()> {
        let mut page = PageWrite::latch(&self.0, page_id(page), role_of(page))?;
        let entries = [Entry::new(HashCode(value), RowId(0))];
        self.0.change().edit(&mut page, &HashEdit::Insert(&entries)).commit()
    }

    /// Waits until this handle's changes are durable.
    pub fn commit(&self) -> Result<()> {
        let synced = self.0.pool.log.sync_through(self.0.last_record());
        synced.map_err(|error| crate::Error::OutcomeUnknown { cause: error.to_string() })
    }

    /// Waits until this handle's changes are with the operating system.
    pub fn write_out(&self) -> Result<()> {
        self.0.pool.log.write_through(self.0.last_record()).map(drop)
    }

    /// Sorted.
    pub fn values(&self, page: (u32, u32)) -> Result<Vec<u32>> {
        Ok(self.latch(page)?.slots().iter().map(|slot| slot.head()).collect())
    }

    /// Makes `work`'s try-locks on a hash index's metapage fail. It must not wait for that page.
    pub fn holding_metapage<T>(&self, index: u32, work: impl FnOnce() -> T) -> Result<T> {
        let unranked = latchwork_facade::sync::Label::new("held metapage").latch();
        PageRead::latch(&self.0, page_id((index, 0)), unranked).map(|_held| work())
    }

    /// What would be written to the page's file.
    pub fn bytes(&self, page: (u32, u32)) -> Result<Box<[u8]>> {
        Ok(self.latch(page)?.sealed(page_id(page)))
    }

    fn latch(&self, page: (u32, u32)) -> Result<PageRead<'_>> {
        PageRead::latch(&self.0, page_id(page), role_of(page))
    }

    /// Forgets the file's cached pages from this one on.
    pub fn invalidate_from(&self, first: (u32, u32)) {
        self.0.pool.invalidate_from(page_id(first));
    }

    pub fn read_ahead(&self, first: (u32, u32), count: u32) {
        self.0.read_ahead(page_id(first), count);
    }

    /// Latches and releases the page, which is the least that a reader does.
    #[inline]
    pub fn touch(&self, page: (u32, u32)) -> Result<()> {
        self.latch(page).map(drop)
    }

    pub fn pinned_frames(&self) -> usize {
        self.0.pool.pinned_frames()
    }
}
