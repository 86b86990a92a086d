//! Canopydb. Its concurrent write transactions have snapshot isolation, which serializes the job's
//! transactions, since each writes every changeable entry that it reads.

use canopydb::{Database, DbOptions, EnvOptions, Error, Transaction, Tree, TreeOptions};
use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};

use crate::key_value::{NO_SUCH_ROW, Record, RowIds, check_index, decode, encode};
use crate::key_value::{from_big_endian, from_ordered, ordered};

pub const CONTENDER: Contender = Contender {
    name: "canopydb",
    is_log: |name| name.starts_with("WAL"),
    rows_per_load: u64::MAX,
    open,
};

const ROWS: &[u8] = b"rows";
const INDEX: &[u8] = b"index";

struct Canopy {
    database: Database,
    ids: RowIds,
    changes_concurrently: bool,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let mut environment = EnvOptions::new(setup.directory);
    let mut options = DbOptions::default();
    // Without a sync, a commit still writes to the log's file.
    options.default_commit_sync = setup.survives == Survives::PowerLoss;
    let mut rows_options = TreeOptions::default();
    let mut index_options = TreeOptions::default();
    if let Settings::Tuned { cache_bytes } = setup.settings {
        environment.page_cache_size = cache_bytes;
        // Changed pages are held outside the cache until a checkpoint.
        options.checkpoint_target_size = cache_bytes / 4;
        options.throttle_memory_limit = cache_bytes;
        options.stall_memory_limit = cache_bytes;
        rows_options.fixed_key_len = size_of::<u64>() as i8;
        rows_options.fixed_value_len = size_of::<Record>() as i8;
        index_options.fixed_key_len = size_of::<i64>() as i8;
        index_options.fixed_value_len = size_of::<u64>() as i8;
    }
    let database = Database::with_options(environment, options)?;
    let transaction = database.begin_write()?;
    transaction.get_or_create_tree_with(INDEX, index_options)?;
    let last = transaction.get_or_create_tree_with(ROWS, rows_options)?.last()?;
    let last = last.map(|(id, _)| from_big_endian(&id)).transpose()?;
    transaction.commit()?;
    let changes_concurrently = setup.settings != Settings::Default && setup.sessions > 1;
    Ok(Box::new(Canopy { database, ids: RowIds::after(last), changes_concurrently }))
}

struct Trees<'t> {
    rows: Tree<'t>,
    index: Tree<'t>,
}

impl<'t> Trees<'t> {
    fn of(transaction: &'t Transaction) -> Result<Self> {
        let tree =
            |name| -> Result<_> { Ok(transaction.get_tree(name)?.ok_or("a tree is missing")?) };
        Ok(Self { rows: tree(ROWS)?, index: tree(INDEX)? })
    }

    fn id_of(&self, key: i64) -> Result<Option<canopydb::Bytes>> {
        Ok(self.index.get(&ordered(key).to_be_bytes())?)
    }

    fn row(&self, id: &[u8]) -> Result<Row> {
        decode(&self.rows.get(id)?.ok_or(NO_SUCH_ROW)?)
    }
}

impl Canopy {
    fn read<T>(&self, work: impl FnOnce(&Trees<'_>) -> Result<T>) -> Result<T> {
        let transaction = self.database.begin_read()?;
        work(&Trees::of(&transaction)?)
    }

    fn write(&self, is_concurrent: bool, work: impl Fn(&mut Trees<'_>) -> Result) -> Result {
        loop {
            let transaction = self.database.begin_write_with(is_concurrent)?;
            work(&mut Trees::of(&transaction)?)?;
            match transaction.commit() {
                Err(Error::WriteConflict) => {}
                committed => return Ok(committed.map(drop)?),
            }
        }
    }
}

impl Engine for Canopy {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(self))
    }

    fn settle(&self) -> Result {
        Ok(self.database.checkpoint()?)
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        self.read(|trees| {
            trees.rows.iter()?.try_for_each(|entry| decode(&entry?.1).map(&mut *visit))
        })
    }

    fn check(&self) -> Result {
        self.read(|trees| {
            let rows = trees.rows.iter()?.map(|entry| {
                let (id, record) = entry?;
                Ok((decode(&record)?.key, from_big_endian(&id)?))
            });
            let index = trees.index.iter()?.map(|entry| {
                let (key, id) = entry?;
                Ok((from_ordered(from_big_endian(&key)?), from_big_endian(&id)?))
            });
            check_index(rows, index)
        })
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.database.sync()?)
    }
}

impl Session for &Canopy {
    /// Conflicts are between pages, and every insert changes the last page of rows, so inserts take
    /// turns.
    fn insert(&mut self, rows: &[Row]) -> Result {
        self.write(false, |trees| {
            let keys_before = trees.index.len();
            for (id, row) in self.ids.assign(rows) {
                trees.rows.insert(&id.to_be_bytes(), &encode(row))?;
                trees.index.insert(&ordered(row.key).to_be_bytes(), &id.to_be_bytes())?;
            }
            // Counting the new keys saves a search for each.
            let are_all_new = trees.index.len() - keys_before == rows.len() as u64;
            if are_all_new { Ok(()) } else { Err(DuplicateKey.into()) }
        })
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        self.read(|trees| trees.id_of(key)?.map(|id| Ok(trees.row(&id)?.payload)).transpose())
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        self.read(|trees| {
            for entry in trees.index.range(ordered(from).to_be_bytes()..)?.take(limit) {
                rows.push(trees.row(&entry?.1)?);
            }
            Ok(())
        })
    }

    fn update(&mut self, row: Row) -> Result {
        self.write(self.changes_concurrently, |trees| {
            let id = trees.id_of(row.key)?.ok_or(NO_SUCH_KEY)?;
            Ok(trees.rows.insert(&id, &encode(&row))?)
        })
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        self.write(self.changes_concurrently, |trees| {
            let from = trees.id_of(transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
            let to = trees.id_of(transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
            let changed = transfer.applied_to([trees.row(&from)?.payload, trees.row(&to)?.payload]);
            for (id, row) in [from, to].iter().zip(&changed) {
                trees.rows.insert(id, &encode(row))?;
            }
            Ok(())
        })
    }
}
