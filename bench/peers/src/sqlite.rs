//! SQLite in WAL mode, owned by one process as the others are, so that it takes no file locks.
//!
//! It has one writer at a time, so writers share a connection: with one each, they would sleep on
//! the lock and empty each other's caches. Parallel readers have a connection each.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, Engine, Session, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use crate::key_value::check_index;

pub const CONTENDER: Contender = Contender {
    name: "sqlite",
    has_hash_index: false,
    is_log: |name| name.ends_with("-wal"),
    open,
};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS job (key INTEGER NOT NULL, payload BLOB NOT NULL);
    CREATE UNIQUE INDEX IF NOT EXISTS by_key ON job (key);";
/// `OR FAIL` needs no statement journal.
const INSERT: &str = "INSERT OR FAIL INTO job VALUES (?1, ?2)";
const LOOKUP: &str = "SELECT payload FROM job WHERE key = ?1";
const UPDATE: &str = "UPDATE OR FAIL job SET payload = ?2 WHERE key = ?1";

struct Sqlite {
    shared: Mutex<Connection>,
    path: PathBuf,
    pragmas: String,
    has_parallel_readers: bool,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let Setup { has_parallel_readers, .. } = setup;
    let locking = if has_parallel_readers { "NORMAL" } else { "EXCLUSIVE" };
    // A short log is soon overwritten in place, which makes its syncs cheaper.
    let (synchronous, checkpoint_pages) = match setup.survives {
        Survives::Kill => ("OFF", 32_768),
        Survives::PowerLoss => ("FULL", 1000),
    };
    let pragmas = format!(
        "PRAGMA locking_mode = {locking}; PRAGMA journal_mode = WAL;
         PRAGMA synchronous = {synchronous}; PRAGMA wal_autocheckpoint = {checkpoint_pages};
         PRAGMA cache_size = -{}; PRAGMA mmap_size = {}; PRAGMA temp_store = MEMORY;",
        setup.cache_bytes >> 10,
        setup.cache_bytes,
    );
    let path = setup.directory.join("job.sqlite");
    let connection = connect(&path, &pragmas)?;
    connection.execute_batch(SCHEMA)?;
    Ok(Box::new(Sqlite { shared: Mutex::new(connection), path, pragmas, has_parallel_readers }))
}

fn connect(path: &Path, pragmas: &str) -> Result<Connection> {
    let connection = Connection::open_with_flags_and_vfs(path, OpenFlags::default(), "unix-excl")?;
    connection.execute_batch(pragmas)?;
    Ok(connection)
}

/// Reads the whole table and the whole index.
fn check(connection: &Connection) -> Result {
    let mut rows = connection.prepare("SELECT key, rowid FROM job NOT INDEXED")?;
    let mut index = connection.prepare("SELECT key, rowid FROM job INDEXED BY by_key")?;
    let pair = |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned()));
    check_index(rows.query_and_then([], pair)?, index.query_and_then([], pair)?)
}

impl Sqlite {
    fn shared(&self) -> MutexGuard<'_, Connection> {
        self.shared.lock().expect("a session panicked")
    }

    fn on<T>(&self, own: Option<&Connection>, work: impl FnOnce(&Connection) -> T) -> T {
        match own {
            Some(own) => work(own),
            None => work(&self.shared()),
        }
    }
}

impl Engine for Sqlite {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let own = self.has_parallel_readers.then(|| connect(&self.path, &self.pragmas));
        let own = own.transpose()?;
        // Each connection has its own cache to warm.
        own.iter().try_for_each(check)?;
        Ok(Box::new(SqliteSession { engine: self, own }))
    }

    fn settle(&self) -> Result {
        Ok(self.shared().execute_batch("PRAGMA wal_checkpoint")?)
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        let connection = self.shared();
        let mut statement = connection.prepare("SELECT key, payload FROM job NOT INDEXED")?;
        let rows =
            statement.query_map([], |row| Ok(Row { key: row.get(0)?, payload: row.get(1)? }))?;
        Ok(rows.into_iter().try_for_each(|row| row.map(&mut *visit))?)
    }

    fn check(&self) -> Result {
        check(&self.shared())
    }

    fn close(self: Box<Self>) -> Result {
        let connection = self.shared.into_inner().expect("a session panicked");
        Ok(connection.close().map_err(|(_, error)| error)?)
    }
}

struct SqliteSession<'a> {
    engine: &'a Sqlite,
    own: Option<Connection>,
}

impl Session for SqliteSession<'_> {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let connection = self.engine.shared();
        let mut insert = connection.prepare_cached(INSERT)?;
        if let [row] = rows {
            insert.execute((row.key, &row.payload))?;
            return Ok(());
        }
        connection.prepare_cached("BEGIN")?.execute([])?;
        for row in rows {
            insert.execute((row.key, &row.payload))?;
        }
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        self.engine.on(self.own.as_ref(), |connection| {
            Ok(connection.prepare_cached(LOOKUP)?.query_row([key], |row| row.get(0)).optional()?)
        })
    }

    fn update(&mut self, row: Row) -> Result {
        match self.engine.shared().prepare_cached(UPDATE)?.execute((row.key, &row.payload))? {
            1 => Ok(()),
            changed => Err(format!("an update changed {changed} rows").into()),
        }
    }
}
