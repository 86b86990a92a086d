//! Turso, in one of its two modes.
//!
//! With a write-ahead log it has one writer at a time, so writers share a connection, as SQLite's
//! do. With MVCC each has its own, and uses `BEGIN CONCURRENT`. That gives snapshot isolation, which
//! serializes the job's transactions, since each writes every changeable row that it reads.

use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::task::{Context, Poll, Waker};

use latchwork_bench_job::Result;
use latchwork_bench_job::contents::Digest;
use latchwork_bench_job::engine::{Contender, DuplicateKey, Engine, NO_SUCH_KEY, Session};
use latchwork_bench_job::engine::{Settings, Setup, Survives};
use latchwork_bench_job::row::{Payload, Row, Transfer};
use turso::{Builder, Connection, Database, Error, Statement, Value};

use crate::sql;

pub const CONTENDER: Contender = Contender {
    name: "turso",
    is_log: |name| name.ends_with("-wal") || name.ends_with("-log"),
    rows_per_load: u64::MAX,
    open,
};

/// The default is 4 MB, and a checkpoint stops every other transaction.
const MVCC_CHECKPOINT_BYTES: u64 = 64 << 20;
/// Each connection has its own cache, and filling many would take far longer than the round.
const MAX_WARMED_SESSIONS: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Journal {
    Wal,
    Mvcc,
}

/// Turso does its I/O inside `poll`, so a pending future is waiting only for another thread.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

struct Turso {
    shared: Mutex<Client>,
    database: Database,
    journal: Journal,
    /// For each connection.
    pragmas: Vec<String>,
    shares_connection: bool,
    /// Whether a session's own cache is worth filling before the round.
    warms_sessions: bool,
}

fn open(setup: Setup<'_>) -> Result<Box<dyn Engine>> {
    let has_parallel_writers = setup.sessions > 1 && !setup.only_reads;
    let is_tuned = setup.settings != Settings::Default;
    let journal = if is_tuned && has_parallel_writers { Journal::Mvcc } else { Journal::Wal };
    let shares_connection = journal == Journal::Wal && (setup.sessions == 1 || !setup.only_reads);

    let synchronous = if setup.survives == Survives::Kill { "OFF" } else { "FULL" };
    let mut pragmas = vec![format!("PRAGMA synchronous = {synchronous}")];
    if let Settings::Tuned { cache_bytes } = setup.settings {
        let connections = if shares_connection { 1 } else { setup.sessions as usize };
        pragmas.push(format!("PRAGMA cache_size = -{}", (cache_bytes / connections) >> 10));
    }

    let path = setup.directory.join("job.turso");
    let database =
        block_on(Builder::new_local(path.to_str().ok_or("the path is not UTF-8")?).build())?;
    let first = database.connect()?;
    block_on(first.execute_batch(sql::SCHEMA))?;
    if journal == Journal::Mvcc {
        for_each_row(&first, "PRAGMA journal_mode = 'mvcc'", |_| Ok(()))?;
        let threshold = format!("PRAGMA mvcc_checkpoint_threshold = {MVCC_CHECKPOINT_BYTES}");
        for_each_row(&first, &threshold, |_| Ok(()))?;
    }
    let shared = Mutex::new(Client::new(first, journal, &pragmas)?);
    let warms_sessions = is_tuned && setup.sessions <= MAX_WARMED_SESSIONS;
    Ok(Box::new(Turso { shared, database, journal, pragmas, shares_connection, warms_sessions }))
}

fn for_each_row(
    connection: &Connection,
    query: &str,
    mut visit: impl FnMut(&turso::Row) -> Result,
) -> Result {
    let mut rows = block_on(connection.query(query, ()))?;
    while let Some(row) = block_on(rows.next())? {
        visit(&row)?;
    }
    Ok(())
}

fn payload_of(value: Value) -> Result<Payload> {
    Ok(value.as_blob().ok_or("a payload is not a blob")?[..].try_into()?)
}

fn row_of(row: &turso::Row) -> Result<Row> {
    Ok(Row { key: row.get(0)?, payload: payload_of(row.get_value(1)?)? })
}

fn is_conflict(error: &Error) -> bool {
    matches!(error, Error::Busy(_) | Error::BusySnapshot(_))
        || matches!(error, Error::Error(message) if message.contains("conflict"))
}

/// A connection and its prepared statements.
struct Client {
    begin: Statement,
    commit: Statement,
    insert: Statement,
    update: Statement,
    lookup: Statement,
    range: Statement,
    connection: Connection,
    journal: Journal,
}

impl Client {
    fn new(connection: Connection, journal: Journal, pragmas: &[String]) -> Result<Self> {
        pragmas.iter().try_for_each(|pragma| for_each_row(&connection, pragma, |_| Ok(())))?;
        let prepare = |text| block_on(connection.prepare(text));
        Ok(Self {
            begin: prepare(if journal == Journal::Mvcc { "BEGIN CONCURRENT" } else { "BEGIN" })?,
            commit: prepare("COMMIT")?,
            insert: prepare(sql::INSERT)?,
            update: prepare(sql::UPDATE)?,
            lookup: prepare(sql::LOOKUP)?,
            range: prepare(sql::RANGE)?,
            connection,
            journal,
        })
    }

    fn warm(&self) -> Result {
        sql::WARM.iter().try_for_each(|query| for_each_row(&self.connection, query, |_| Ok(())))
    }

    /// Rolls back after any error, and tries again after a conflict.
    fn retrying<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            let error = match attempt(self) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            if !self.connection.is_autocommit()? {
                let rolled_back = block_on(self.connection.execute("ROLLBACK", ()));
                rolled_back.map_err(|failure| format!("cannot roll back: {failure:?}"))?;
            }
            match error.downcast_ref() {
                Some(error) if is_conflict(error) => std::thread::yield_now(),
                // Its variant of the error is not the same in both modes.
                Some(_) if error.to_string().contains("UNIQUE constraint failed") => {
                    return Err(DuplicateKey.into());
                }
                _ => return Err(error),
            }
        }
    }

    /// A lone statement is a transaction by itself, but not a concurrent one.
    fn write(&mut self, statements: usize, work: impl Fn(&mut Self) -> Result) -> Result {
        if statements == 1 && self.journal == Journal::Wal {
            return self.retrying(work);
        }
        self.retrying(|client| {
            block_on(client.begin.execute(()))?;
            work(client)?;
            Ok(block_on(client.commit.execute(())).map(drop)?)
        })
    }

    fn payload(&mut self, key: i64) -> Result<Option<Payload>> {
        match block_on(self.lookup.query_row([key])) {
            Err(Error::QueryReturnedNoRows) => Ok(None),
            row => payload_of(row?.get_value(0)?).map(Some),
        }
    }

    fn replace(&mut self, row: Row) -> Result {
        match block_on(self.update.execute((row.key, &row.payload[..])))? {
            1 => Ok(()),
            changed => Err(format!("an update changed {changed} rows").into()),
        }
    }
}

impl Turso {
    fn shared(&self) -> MutexGuard<'_, Client> {
        self.shared.lock().expect("a session panicked")
    }

    fn digest(&self, query: &str) -> Result<Digest> {
        let mut digest = Digest::default();
        for_each_row(&self.shared().connection, query, |row| {
            digest.add(&[row.get::<i64>(0)?, row.get(1)?].map(i64::cast_unsigned));
            Ok(())
        })?;
        Ok(digest)
    }
}

impl Engine for Turso {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let mut own = None;
        if !self.shares_connection {
            let client = Client::new(self.database.connect()?, self.journal, &self.pragmas)?;
            if self.warms_sessions {
                client.warm()?;
            }
            own = Some(client);
        }
        Ok(Box::new(TursoSession { engine: self, own }))
    }

    fn warm(&self) -> Result {
        self.shared().warm()
    }

    fn settle(&self) -> Result {
        for_each_row(&self.shared().connection, "PRAGMA wal_checkpoint(TRUNCATE)", |row| {
            if row.get::<i64>(0)? == 0 { Ok(()) } else { Err("the checkpoint was blocked".into()) }
        })
    }

    fn scan(&self, visit: &mut dyn FnMut(Row)) -> Result {
        for_each_row(&self.shared().connection, sql::SCAN, |row| row_of(row).map(&mut *visit))
    }

    fn check(&self) -> Result {
        self.digest(sql::IDS_IN_INDEX)?.expect(self.digest(sql::IDS_IN_TABLE)?, "the index")
    }

    fn close(self: Box<Self>) -> Result {
        Ok(())
    }
}

struct TursoSession<'a> {
    engine: &'a Turso,
    own: Option<Client>,
}

impl TursoSession<'_> {
    fn with_client<T>(&mut self, work: impl FnOnce(&mut Client) -> T) -> T {
        match &mut self.own {
            Some(own) => work(own),
            None => work(&mut self.engine.shared()),
        }
    }
}

impl Session for TursoSession<'_> {
    fn insert(&mut self, rows: &[Row]) -> Result {
        let insert = |client: &mut Client| {
            for row in rows {
                block_on(client.insert.execute((row.key, &row.payload[..])))?;
            }
            Ok(())
        };
        self.with_client(|client| client.write(rows.len(), insert))
    }

    fn lookup(&mut self, key: i64) -> Result<Option<Payload>> {
        self.with_client(|client| client.retrying(|client| client.payload(key)))
    }

    fn range(&mut self, from: i64, limit: usize, rows: &mut Vec<Row>) -> Result {
        self.with_client(|client| {
            let mut found = block_on(client.range.query([from]))?;
            for _ in 0..limit {
                let Some(row) = block_on(found.next())? else { break };
                rows.push(row_of(&row)?);
            }
            drop(found);
            Ok(client.range.reset()?)
        })
    }

    fn update(&mut self, row: Row) -> Result {
        self.with_client(|client| client.write(1, |client| client.replace(row)))
    }

    fn transfer(&mut self, transfer: Transfer) -> Result {
        let apply = |client: &mut Client| {
            let from = client.payload(transfer.keys[0])?.ok_or(NO_SUCH_KEY)?;
            let to = client.payload(transfer.keys[1])?.ok_or(NO_SUCH_KEY)?;
            transfer.applied_to([from, to]).into_iter().try_for_each(|row| client.replace(row))
        };
        self.with_client(|client| client.write(4, apply))
    }
}
