//! SQLite. When tuned it is in WAL mode, and owned by one process as the others are, so that it
//! takes no file locks. As it comes, it has a rollback journal.
//!
//! It has one writer at a time, so writers share a connection: with one each, they would sleep on
//! the lock and empty each other's caches. Parallel readers have a connection each.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use latchwork_bench_job::Result;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Statement};

use crate::key_value::check_index;
use crate::sql;

pub const CONTENDER: Contender = Contender {
    name: "sqlite",
    is_log: |name| name.ends_with("-wal"),
    rows_per_load: u64::MAX,
    open,
};

struct Sqlite {
    shared: Mutex<Connection>,
    connector: Connector,
    has_parallel_readers: bool,
}

struct Connector {
    path: PathBuf,
    vfs: &'static str,
    pragmas: String,
}

impl Connector {
    fn connect(&self) -> Result<Connection> {
        let connection =
            Connection::open_with_flags_and_vfs(&self.path, OpenFlags::default(), self.vfs)?;
        connection.execute_batch(&self.pragmas)?;
        Ok(connection)
    }
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let has_parallel_readers = setup.only_reads && setup.sessions > 1;
    // A short log is soon overwritten in place, which makes its syncs cheaper.
    let (synchronous, checkpoint_pages) = match setup.survives {
        Survives::Kill => ("OFF", 32_768),
        Survives::PowerLoss => ("FULL", 1000),
    };
    let path = setup.directory.join("job.sqlite");
    let mut pragmas = format!("PRAGMA synchronous = {synchronous};");
    let mut vfs = "unix";
    if let Settings::Tuned { cache_bytes } = setup.settings {
        let locking = if has_parallel_readers { "NORMAL" } else { "EXCLUSIVE" };
        let connections = if has_parallel_readers { setup.sessions as usize } else { 1 };
        // A mapping is a second cache, so there is none unless the cache could hold the whole file.
        let fits = std::fs::metadata(&path).map_or(0, |file| file.len()) <= cache_bytes as u64;
        let mapped_bytes = if fits { cache_bytes } else { 0 };
        pragmas = format!(
            "PRAGMA locking_mode = {locking}; PRAGMA journal_mode = WAL; {pragmas}
             PRAGMA wal_autocheckpoint = {checkpoint_pages}; PRAGMA temp_store = MEMORY;
             PRAGMA cache_size = -{}; PRAGMA mmap_size = {mapped_bytes};",
            (cache_bytes / connections) >> 10,
        );
        vfs = "unix-excl";
    }
    let connector = Connector { path, vfs, pragmas };
    let connection = connector.connect()?;
    connection.execute_batch(sql::SCHEMA)?;
    Ok(Box::new(Sqlite { shared: Mutex::new(connection), connector, has_parallel_readers }))
}

fn warm(connection: &Connection) -> Result {
    Ok(sql::WARM.iter().try_for_each(|query| connection.query_row(query, [], |_| Ok(())))?)
}

fn row_of(row: &rusqlite::Row<'_>) -> rusqlite::Result<Row> {
    Ok(Row { key: row.get(0)?, payload: row.get(1)? })
}

fn insert(statement: &mut Statement<'_>, row: &Row) -> Result {
    match statement.execute((row.key, &row.payload)) {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::ConstraintViolation) => {
            Err(DuplicateKey.into())
        }
        inserted => Ok(inserted.map(drop)?),
    }
}

fn lookup(connection: &Connection, key: i64) -> Result<Option<Payload>> {
    Ok(connection.prepare_cached(sql::LOOKUP)?.query_row([key], |row| row.get(0)).optional()?)
}

fn update(connection: &Connection, row: Row) -> Result {
    match connection.prepare_cached(sql::UPDATE)?.execute((row.key, &row.payload))? {
        1 => Ok(()),
        changed => Err(format!("an update changed {changed} rows").into()),
    }
}

fn in_transaction(connection: &Connection, work: impl FnOnce() -> Result) -> Result {
    connection.prepare_cached("BEGIN")?.execute([])?;
    let outcome = work();
    connection.prepare_cached(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" })?.execute([])?;
    outcome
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
        let own = self.has_parallel_readers.then(|| self.connector.connect());
        let own = own.transpose()?;
        // Each connection has its own cache to warm.
        own.iter().try_for_each(warm)?;
        Ok(Box::new(SqliteSession { engine: self, own }))
    }

    fn warm(&self) -> Result {
        warm(&self.shared())
    }

    fn settle(&self) -> Result {
        Ok(self.shared().execute_batch("PRAGMA wal_checkpoint")?)
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        let connection = self.shared();
        let mut statement = connection.prepare(sql::SCAN)?;
        let rows = statement.query_map([], row_of)?;
        Ok(rows.into_iter().try_for_each(|row| row.map(&mut *visit))?)
    }

    fn check(&self) -> Result {
        let connection = self.shared();
        let mut rows = connection.prepare(sql::IDS_IN_TABLE)?;
        let mut index = connection.prepare(sql::IDS_IN_INDEX)?;
        let pair =
            |row: &rusqlite::Row<'_>| Ok((row.get(0)?, row.get::<_, i64>(1)?.cast_unsigned()));
        check_index(rows.query_and_then([], pair)?, index.query_and_then([], pair)?)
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
        let mut statement = connection.prepare_cached(sql::INSERT)?;
        if let [row] = rows {
            return insert(&mut statement, row);
        }
        in_transaction(&connection, || rows.iter().try_for_each(|row| insert(&mut statement, row)))
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        self.engine.on(self.own.as_ref(), |connection| lookup(connection, key))
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        self.engine.on(self.own.as_ref(), |connection| {
            let mut statement = connection.prepare_cached(sql::RANGE)?;
            for row in statement.query_map([from], row_of)?.take(limit) {
                rows.push(row?);
            }
            Ok(())
        })
    }

    fn update(&mut self, row: Row) -> Result {
        update(&self.engine.shared(), row)
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let connection = self.engine.shared();
        in_transaction(&connection, || {
            let from = lookup(&connection, transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
            let to = lookup(&connection, transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
            transfer.applied_to([from, to]).into_iter().try_for_each(|row| update(&connection, row))
        })
    }
}
