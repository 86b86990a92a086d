//! The job on Latchwork, through its public API.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use latchwork::{Connection, Database, Durability, Error, FromValue, Index, Options, Query, Table};
use latchwork::{Transaction, Type};
use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, IndexKind, NO_SUCH_KEY};
use latchwork_bench_job::engine::{Session, Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};

pub const CONTENDER: Contender = Contender {
    name: "latchwork",
    is_log: |name| name.starts_with("log-"),
    rows_per_load: u64::MAX,
    open: |setup| Ok(Box::new(Latchwork::open(setup)?)),
};

const TABLE: &str = "job";
pub const INDEX: &str = "by_key";

pub struct Latchwork {
    pub database: Database,
    checkpoints: Mutex<CheckpointCounter>,
}

/// The API has no count of checkpoints. But each ends by replacing the control file with one that
/// has a later redo point, and nothing else changes that file while a primary is open. So this
/// counts the changes that it sees.
struct CheckpointCounter {
    control_file: PathBuf,
    last_seen: Vec<u8>,
    count: u64,
}

impl CheckpointCounter {
    fn poll(&mut self) -> Result<u64> {
        let contents = std::fs::read(&self.control_file)?;
        self.count += u64::from(contents != self.last_seen);
        self.last_seen = contents;
        Ok(self.count)
    }
}

pub fn options(setup: Setup<'_>) -> Options {
    let durability = match setup.survives {
        Survives::Kill => Durability::Written,
        Survives::PowerLoss => Durability::Synced,
    };
    let options = Options::default().durability(durability);
    match setup.settings {
        // Like LMDB when it is tuned, it writes through a mapping.
        Settings::Tuned { cache_bytes } => options.pool_bytes(cache_bytes).mapped_log(true),
        Settings::Default => options,
    }
}

impl Latchwork {
    pub fn open(setup: Setup<'_>) -> Result<Self> {
        Self::with_options(setup, &options(setup))
    }

    pub fn with_options(setup: Setup<'_>, options: &Options) -> Result<Self> {
        let database = Database::open(setup.directory, options)?;
        let mut connection = database.connect();
        if connection.begin()?.tables().is_empty() {
            let table = Table::new(TABLE).required("key", Type::Integer);
            connection.create_table(&table.required("payload", Type::Bytes))?;
            let index = match setup.index {
                IndexKind::Hash => Index::hash(INDEX),
                IndexKind::Btree => Index::btree(INDEX),
            };
            connection.create_index(TABLE, &index.on("key").unique())?;
        }
        Self::reading(database, setup.directory)
    }

    /// Wraps a database in `directory` that has the table already, such as a standby's.
    pub fn reading(database: Database, directory: &Path) -> Result<Self> {
        let control_file = directory.join("control");
        let last_seen = std::fs::read(&control_file)?;
        let checkpoints = Mutex::new(CheckpointCounter { control_file, last_seen, count: 0 });
        Ok(Self { database, checkpoints })
    }
}

impl Engine for Latchwork {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        Ok(Box::new(LatchworkSession(self.database.connect())))
    }

    fn warm(&self) -> Result {
        Ok(self.database.connect().stats().map(drop)?)
    }

    fn settle(&self) -> Result {
        Ok(self.database.checkpoint()?)
    }

    fn checkpoints(&self) -> Result<Option<u64>> {
        self.checkpoints.lock().expect("a poll panicked").poll().map(Some)
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        for row in self.database.connect().begin()?.query(&Query::new(TABLE))? {
            let row = row?;
            visit(Row { key: row.get("key")?, payload: row.get("payload")? });
        }
        Ok(())
    }

    fn check(&self) -> Result {
        self.database
            .connect()
            .check()?
            .first()
            .map_or(Ok(()), |damage| Err(damage.to_string().into()))
    }

    fn close(self: Box<Self>) -> Result {
        Ok(self.database.close()?)
    }
}

struct LatchworkSession(Connection);

impl Session for LatchworkSession {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let inserted = self.0.retrying(|transaction| insert(transaction, rows.iter().copied()));
        inserted.map_err(|error| match error.downcast_ref() {
            Some(Error::DuplicateKey { .. }) => DuplicateKey.into(),
            _ => error,
        })
    }

    /// A transaction that only reads never conflicts.
    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        lookup(&self.0.begin()?, key)
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        for row in self.0.begin()?.range(INDEX, from..)?.take(limit) {
            let row = row?;
            let [key, payload] = row.values() else { return Err("a row lacks a column".into()) };
            rows.push(Row { key: i64::from_value(key)?, payload: Payload::from_value(payload)? });
        }
        Ok(())
    }

    fn update(&mut self, row: Row) -> Result {
        self.0.retrying(|transaction| update(transaction, row))
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        self.0.retrying(|transaction| {
            let from = lookup(transaction, transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
            let to = lookup(transaction, transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
            transfer.applied_to([from, to]).into_iter().try_for_each(|row| update(transaction, row))
        })
    }
}

#[inline]
pub fn insert(transaction: &mut Transaction<'_>, rows: impl Iterator<Item = Row>) -> Result {
    Ok(transaction.insert_all(TABLE, rows.map(|row| (row.key, row.payload)))?)
}

#[inline]
pub fn lookup(transaction: &Transaction<'_>, key: i64) -> Result<Option<Payload>> {
    let row = transaction.get(INDEX, key)?;
    Ok(row.map(|row| Payload::from_value(&row.values()[1])).transpose()?)
}

#[inline]
pub fn update(transaction: &mut Transaction<'_>, row: Row) -> Result {
    match transaction.update(INDEX, row.key, [("payload", &row.payload)])?.rows {
        1 => Ok(()),
        changed => Err(format!("an update changed {changed} rows").into()),
    }
}
