//! fjall with write batches, which are atomic and cheaper than its transactions. A batch detects no
//! conflict, so a writer holds a lock on each of its keys from its first read to its commit.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use fjall::config::{CompressionPolicy, HashRatioPolicy, PinningPolicy, RestartIntervalPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Readable};
use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};

use crate::key_value::{NO_SUCH_ROW, RowIds, check_index, decode, encode};
use crate::key_value::{from_big_endian, from_ordered, ordered};

pub const CONTENDER: Contender = Contender {
    name: "fjall",
    is_log: |name| name.ends_with(".jnl"),
    rows_per_load: u64::MAX,
    open,
};

const LOCKS: usize = 1 << 14;

struct Fjall {
    database: Database,
    rows: Keyspace,
    index: Keyspace,
    ids: RowIds,
    persist: PersistMode,
    /// A key's lock is the one at its remainder.
    locks: Vec<Mutex<()>>,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let mut builder = Database::builder(setup.directory);
    if let Settings::Tuned { cache_bytes } = setup.settings {
        builder = builder.cache_size(cache_bytes as u64);
    }
    let database = builder.open()?;
    // Dropping the last level's filters suits only the rows, as each insert looks in vain in the index.
    let options = |expects_hits| match setup.settings {
        Settings::Default => KeyspaceCreateOptions::default(),
        Settings::Tuned { .. } => KeyspaceCreateOptions::default()
            .data_block_compression_policy(CompressionPolicy::disabled())
            .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(4))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .expect_point_read_hits(expects_hits),
    };
    let rows = database.keyspace("rows", || options(true))?;
    let index = database.keyspace("index", || options(false))?;
    let last = rows.last_key_value().map(|entry| from_big_endian(&entry.key()?)).transpose()?;
    let persist = match setup.survives {
        Survives::Kill => PersistMode::Buffer,
        Survives::PowerLoss => PersistMode::SyncData,
    };
    let locks = Vec::from_iter((0..LOCKS).map(|_| Mutex::new(())));
    Ok(Box::new(Fjall { database, rows, index, ids: RowIds::after(last), persist, locks }))
}

fn index_key(key: i64) -> [u8; 8] {
    ordered(key).to_be_bytes()
}

impl Fjall {
    /// The locks are taken in order, so writers cannot deadlock.
    fn lock(&self, keys: impl IntoIterator<Item = i64>) -> Vec<MutexGuard<'_, ()>> {
        let mut places = Vec::from_iter(keys.into_iter().map(|key| key as usize % LOCKS));
        places.sort_unstable();
        places.dedup();
        places.iter().map(|&place| self.locks[place].lock().expect("a session panicked")).collect()
    }

    fn batch(&self, items: usize) -> OwnedWriteBatch {
        OwnedWriteBatch::with_capacity(self.database.clone(), items).durability(Some(self.persist))
    }
}

impl Engine for Fjall {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    fn settle(&self) -> Result {
        self.rows.rotate_memtable_and_wait()?;
        self.index.rotate_memtable_and_wait()?;
        while self.database.outstanding_flushes() + self.database.active_compactions() > 0 {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        self.rows.iter().try_for_each(|entry| decode(&entry.value()?).map(&mut *visit))
    }

    fn check(&self) -> Result {
        let rows = self.rows.iter().map(|entry| {
            let (id, record) = entry.into_inner()?;
            Ok((decode(&record)?.key, from_big_endian(&id)?))
        });
        let index = self.index.iter().map(|entry| {
            let (key, id) = entry.into_inner()?;
            Ok((from_ordered(from_big_endian(&key)?), from_big_endian(&id)?))
        });
        check_index(rows, index)
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.database.persist(PersistMode::SyncAll)?)
    }
}

impl Session for &Fjall {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let _locks = self.lock(rows.iter().map(|row| row.key));
        let mut batch = self.batch(2 * rows.len());
        for (id, row) in self.ids.assign(rows) {
            if self.index.contains_key(index_key(row.key))? {
                return Err(DuplicateKey.into());
            }
            batch.insert(&self.rows, id.to_be_bytes(), encode(row));
            batch.insert(&self.index, index_key(row.key), id.to_be_bytes());
        }
        Ok(batch.commit()?)
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let snapshot = self.database.snapshot();
        let Some(id) = snapshot.get(&self.index, index_key(key))? else { return Ok(None) };
        Ok(Some(decode(&snapshot.get(&self.rows, id)?.ok_or(NO_SUCH_ROW)?)?.payload))
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        let snapshot = self.database.snapshot();
        for entry in snapshot.range(&self.index, index_key(from)..).take(limit) {
            rows.push(decode(&snapshot.get(&self.rows, entry.value()?)?.ok_or(NO_SUCH_ROW)?)?);
        }
        Ok(())
    }

    fn update(&mut self, row: Row) -> Result {
        let _locks = self.lock([row.key]);
        let id = self.index.get(index_key(row.key))?.ok_or(NO_SUCH_KEY)?;
        let mut batch = self.batch(1);
        batch.insert(&self.rows, id, encode(&row));
        Ok(batch.commit()?)
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let _locks = self.lock(transfer.keys);
        let read = |key| -> Result<_> {
            let id = self.index.get(index_key(key))?.ok_or(NO_SUCH_KEY)?;
            let payload = decode(&self.rows.get(&id)?.ok_or(NO_SUCH_ROW)?)?.payload;
            Ok((id, payload))
        };
        let (from_id, from) = read(transfer.keys[0])?;
        let (to_id, to) = read(transfer.keys[1])?;
        let mut batch = self.batch(2);
        for (id, row) in [from_id, to_id].into_iter().zip(transfer.applied_to([from, to])) {
            batch.insert(&self.rows, id, encode(&row));
        }
        Ok(batch.commit()?)
    }
}
