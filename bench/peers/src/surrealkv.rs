//! SurrealKV. Its transactions have snapshot isolation, which serializes the job's transactions,
//! since each writes every changeable entry that it reads. It has one space of keys, so the two
//! maps are told apart by a prefix.

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use surrealkv::{CompactRangeOptions, Durability, Error, LSMIterator, Mode, Transaction};
use surrealkv::{Tree, TreeBuilder};
use tokio::runtime::Runtime;

use crate::key_value::{NO_SUCH_ROW, RowIds, check_index, decode, encode};
use crate::key_value::{from_big_endian, from_ordered, ordered};

pub const CONTENDER: Contender = Contender {
    name: "surrealkv",
    is_log: |name| name.ends_with(".wal"),
    rows_per_load: 10_000,
    open,
};

/// A point read searches one block, and the default is 64 KiB.
const TUNED_BLOCK_BYTES: usize = 4096;

#[derive(Clone, Copy)]
enum Map {
    Index,
    Rows,
}

impl Map {
    fn key(self, number: u64) -> [u8; 9] {
        let mut key = [self as u8; 9];
        key[1..].copy_from_slice(&number.to_be_bytes());
        key
    }

    /// Its entries from the number `from` on, each as `convert` makes it.
    fn entries<T>(
        self,
        transaction: &Transaction,
        from: u64,
        convert: impl Fn(u64, &[u8]) -> Result<T>,
    ) -> Result<impl Iterator<Item = Result<T>>> {
        let mut cursor = transaction.scan(self.key(from).to_vec()..vec![self as u8 + 1])?;
        let mut has_started = false;
        let mut step = move || {
            let is_first = !std::mem::replace(&mut has_started, true);
            let has_entry = if is_first { cursor.seek_first()? } else { cursor.next()? };
            if !has_entry {
                return Ok(None);
            }
            convert(from_big_endian(&cursor.key().user_key()[1..])?, &cursor.value_ref()?).map(Some)
        };
        Ok(std::iter::from_fn(move || step().transpose()))
    }
}

struct Surreal {
    tree: Tree,
    ids: RowIds,
    durability: Durability,
    /// It runs the log's writer, flushes and compactions, and must outlive the tree.
    runtime: Runtime,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let mut builder = TreeBuilder::new().with_path(setup.directory.into());
    if let Settings::Tuned { cache_bytes } = setup.settings {
        builder = builder
            .with_block_cache_capacity(cache_bytes as u64)
            .with_block_size(TUNED_BLOCK_BYTES)
            .with_block_restart_interval(4)
            .without_compression();
    }
    let runtime = Runtime::new()?;
    let tree = runtime.block_on(builder.build_async())?;
    let durability = match setup.survives {
        Survives::Kill => Durability::Eventual,
        Survives::PowerLoss => Durability::Immediate,
    };
    let ids = RowIds::after(last_id(&tree.begin_with_mode(Mode::ReadOnly)?)?);
    Ok(Box::new(Surreal { tree, ids, durability, runtime }))
}

fn last_id(transaction: &Transaction) -> Result<Option<u64>> {
    let mut cursor = transaction.scan(&Map::Rows.key(0)..)?;
    cursor.seek_last()?.then(|| from_big_endian(&cursor.key().user_key()[1..])).transpose()
}

fn id_of(transaction: &Transaction, key: i64) -> Result<Option<u64>> {
    transaction.get(&Map::Index.key(ordered(key)))?.map(|id| from_big_endian(&id)).transpose()
}

fn row(transaction: &Transaction, id: u64) -> Result<Row> {
    decode(&transaction.get(&Map::Rows.key(id))?.ok_or(NO_SUCH_ROW)?)
}

fn put_row(transaction: &mut Transaction, id: u64, row: &Row) -> Result {
    Ok(transaction.set(&Map::Rows.key(id), &encode(row))?)
}

impl Surreal {
    fn snapshot(&self) -> Result<Transaction> {
        Ok(self.tree.begin_with_mode(Mode::ReadOnly)?)
    }

    fn write(&self, work: impl Fn(&mut Transaction) -> Result) -> Result {
        loop {
            let mut transaction = self.tree.begin()?.with_durability(self.durability);
            work(&mut transaction)?;
            match self.runtime.block_on(transaction.commit()) {
                Err(Error::TransactionWriteConflict | Error::TransactionRetry) => {
                    std::thread::yield_now();
                }
                committed => return Ok(committed?),
            }
        }
    }
}

impl Engine for Surreal {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    /// A compaction down to level 0 only flushes the memtables.
    fn settle(&self) -> Result {
        let _context = self.runtime.enter();
        let flush = CompactRangeOptions { target_level: Some(0), ..Default::default() };
        Ok(self.tree.compact_range(None, None, &flush)?)
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        let snapshot = self.snapshot()?;
        let mut rows = Map::Rows.entries(&snapshot, 0, |_, record| decode(record))?;
        rows.try_for_each(|row| row.map(&mut *visit))
    }

    fn check(&self) -> Result {
        let snapshot = self.snapshot()?;
        let rows = Map::Rows.entries(&snapshot, 0, |id, record| Ok((decode(record)?.key, id)))?;
        let pair = |key, id: &[u8]| Ok((from_ordered(key), from_big_endian(id)?));
        check_index(rows, Map::Index.entries(&snapshot, 0, pair)?)
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.runtime.block_on(self.tree.close())?)
    }
}

impl Session for &Surreal {
    fn insert(&mut self, rows: &[Row]) -> Result {
        self.write(|transaction| {
            for (id, row) in self.ids.assign(rows) {
                if id_of(transaction, row.key)?.is_some() {
                    return Err(DuplicateKey.into());
                }
                put_row(transaction, id, row)?;
                transaction.set(&Map::Index.key(ordered(row.key)), &id.to_be_bytes())?;
            }
            Ok(())
        })
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        let snapshot = self.snapshot()?;
        id_of(&snapshot, key)?.map(|id| Ok(row(&snapshot, id)?.payload)).transpose()
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        let snapshot = self.snapshot()?;
        for id in
            Map::Index.entries(&snapshot, ordered(from), |_, id| from_big_endian(id))?.take(limit)
        {
            rows.push(row(&snapshot, id?)?);
        }
        Ok(())
    }

    fn update(&mut self, row: Row) -> Result {
        self.write(|transaction| {
            let id = id_of(transaction, row.key)?.ok_or(NO_SUCH_KEY)?;
            put_row(transaction, id, &row)
        })
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        self.write(|transaction| {
            let from = id_of(transaction, transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
            let to = id_of(transaction, transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
            let changed = transfer
                .applied_to([row(transaction, from)?.payload, row(transaction, to)?.payload]);
            put_row(transaction, from, &changed[0])?;
            put_row(transaction, to, &changed[1])
        })
    }
}
