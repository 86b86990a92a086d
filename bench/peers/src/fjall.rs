//! fjall with write batches, which are atomic and cheaper than its transactions, and with tables
//! laid out for point reads.

use std::time::Duration;

use fjall::config::{CompressionPolicy, HashRatioPolicy, PinningPolicy, RestartIntervalPolicy};
use fjall::{Database, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode, Readable};
use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, Engine, Session, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row};

use crate::key_value::{NO_SUCH_KEY, NO_SUCH_ROW, RowIds, check_index, decode, encode};

pub const CONTENDER: Contender =
    Contender { name: "fjall", has_hash_index: false, is_log: |name| name.ends_with(".jnl"), open };

struct Fjall {
    database: Database,
    rows: Keyspace,
    index: Keyspace,
    ids: RowIds,
    persist: PersistMode,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let database =
        Database::builder(setup.directory).cache_size(setup.cache_bytes as u64).open()?;
    let options = || {
        KeyspaceCreateOptions::default()
            .data_block_compression_policy(CompressionPolicy::disabled())
            .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
            .data_block_restart_interval_policy(RestartIntervalPolicy::all(4))
            .index_block_pinning_policy(PinningPolicy::all(true))
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .expect_point_read_hits(true)
    };
    let rows = database.keyspace("rows", options)?;
    let index = database.keyspace("index", options)?;
    let last = rows.last_key_value().map(|entry| number(&entry.key()?)).transpose()?;
    let persist = match setup.survives {
        Survives::Kill => PersistMode::Buffer,
        Survives::PowerLoss => PersistMode::SyncData,
    };
    Ok(Box::new(Fjall { database, rows, index, ids: RowIds::after(last), persist }))
}

fn number(bytes: &[u8]) -> Result<u64> {
    Ok(u64::from_be_bytes(bytes.try_into()?))
}

impl Fjall {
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
            Ok((decode(&record)?.key, number(&id)?))
        });
        let index = self.index.iter().map(|entry| {
            let (key, id) = entry.into_inner()?;
            Ok((number(&key)?.cast_signed(), number(&id)?))
        });
        check_index(rows, index)
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.database.persist(PersistMode::SyncAll)?)
    }
}

impl Session for &Fjall {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let mut batch = self.batch(2 * rows.len());
        for (id, row) in self.ids.assign(rows) {
            batch.insert(&self.rows, id.to_be_bytes(), encode(row));
            batch.insert(&self.index, row.key.to_be_bytes(), id.to_be_bytes());
        }
        Ok(batch.commit()?)
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let snapshot = self.database.snapshot();
        let Some(id) = snapshot.get(&self.index, key.to_be_bytes())? else { return Ok(None) };
        Ok(Some(decode(&snapshot.get(&self.rows, id)?.ok_or(NO_SUCH_ROW)?)?.payload))
    }

    /// It detects no conflict, which the job's updates do not need.
    fn update(&mut self, row: Row) -> Result {
        let id = self.index.get(row.key.to_be_bytes())?.ok_or(NO_SUCH_KEY)?;
        let mut batch = self.batch(1);
        batch.insert(&self.rows, id, encode(&row));
        Ok(batch.commit()?)
    }
}
