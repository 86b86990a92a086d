//! The public handles, which are thin wrappers around the `table` layer.
//!
//! | Handle | Is | Wraps |
//! |---|---|---|
//! | `Database`, `Standby` | An open database, shared between threads | `OpenDatabase` |
//! | `Connection` | One thread's session | An `Executor` |
//! | `Transaction` | The connection's current transaction | A mutable borrow of the executor |
//! | `Rows` | An open scan | A shared borrow of the transaction |
//!
//! The borrows enforce two rules at compile time: a connection runs one transaction at a time, and
//! a transaction cannot write while one of its scans is open.
//!
//! Every database, standby and connection handle holds a reference to the `OpenDatabase`. Dropping
//! the last one stops the background threads, runs any overdue vacuum and closes the engine.

mod background;
mod connection;
mod definitions;
mod replay;
mod rows;
mod standby;
mod transaction;

use std::path::Path;

use latchwork_facade::disk::{Directory, Disk, ReadOnly};
use latchwork_facade::sync::unmodelled::Arc;

use crate::options::Options;
use crate::table::{SnapshotStats, Tables};
use background::Background;
pub use connection::Connection;
use latchwork_storage::error::{Details, Error, IoContext, Result};
use latchwork_storage::recovery::{self, Engine, Role};
use replay::ReaderGate;
pub use rows::{Row, Rows};
pub use standby::{Received, Standby};
pub use transaction::Transaction;

/// The state that all handles on one database share. Dropping the last reference closes the
/// database.
pub(crate) struct OpenDatabase {
    pub engine: Arc<Engine>,
    pub tables: Arc<Tables>,
    /// `None` unless the database was opened as a standby.
    reader_gate: Option<ReaderGate>,
    /// `None` once the database is closed, or if it is read-only and so has nothing to close.
    background: Option<Background>,
}

impl OpenDatabase {
    fn open(disk: Arc<dyn Disk>, options: &Options, role: Role) -> Result<Arc<Self>> {
        options.storage.validate()?;
        let engine = Arc::new(Engine::open(disk, &options.storage, role).map_err(suggest_salvage)?);
        let tables = Arc::new(Tables::new(Arc::clone(&engine), options.tables.clone()));
        if role == Role::Primary && !options.storage.is_read_only {
            tables.rebuild_outdated();
        }
        Ok(Arc::new(Self {
            background: (!options.storage.is_read_only)
                .then(|| Background::start(&tables, options.background_threads))
                .transpose()?,
            reader_gate: (role == Role::Standby).then(ReaderGate::new),
            engine,
            tables,
        }))
    }

    /// On a standby whose replay is catching up, waits a bounded time for it.
    #[inline]
    fn admit_transaction(&self) {
        if let Some(gate) = &self.reader_gate {
            gate.pass();
        }
    }

    fn location(&self) -> String {
        self.engine.pool.log.segments.disk.location()
    }

    /// Closes the database if this is the last reference to it, and otherwise fails with `InUse`.
    fn close_last(self: Arc<Self>) -> Result<()> {
        let in_use = || {
            Error::InUse(Details::new(
                "the database, which closes with its last handle or connection,",
            ))
        };
        Arc::into_inner(self).ok_or_else(in_use)?.close()
    }

    /// Stops the background threads and closes the engine. A second call does nothing.
    fn close(&mut self) -> Result<()> {
        let Some(background) = self.background.take() else { return Ok(()) };
        let has_watched = background.has_threads();
        drop(background);
        if has_watched {
            // No snapshot is left, so this removes any report of one.
            let _ = self.tables.watch_snapshots_step();
        }
        // This is only housekeeping, so its error is ignored. One that matters has halted the
        // engine, and closing the engine reports that.
        let _ = self.tables.close();
        self.engine.close()
    }
}

/// If damage keeps a database from opening, adds what can be done about it.
fn suggest_salvage(mut error: Error) -> Error {
    if let Error::Damaged(damage) = &mut error {
        damage.detail += "; `latchwork salvage` copies what can still be read";
    }
    error
}

impl Drop for OpenDatabase {
    fn drop(&mut self) {
        // No acknowledged commit depends on a clean close: if it fails, the next opening recovers.
        let _ = self.close();
    }
}

/// A directory of tables, with one process as its owner and any number of writing threads.
///
/// A clone is another handle to the same database, which closes with its last handle or connection.
///
/// ```
/// use latchwork::{Database, Options, Query, Table, Type};
///
/// # let directory = tempfile::tempdir()?;
/// let database = Database::open(&directory, &Options::default())?;
/// database.connect().create_table(&Table::new("visits").column("thread", Type::Integer))?;
/// std::thread::scope(|threads| {
///     for thread in 0..4 {
///         let mut connection = database.connect();
///         threads.spawn(move || connection.retrying(|it| it.insert("visits", thread)).unwrap());
///     }
/// });
/// assert_eq!(database.connect().begin()?.count(&Query::new("visits"))?, 4);
/// database.close()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Database {
    shared: Arc<OpenDatabase>,
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Database").field(&self.shared.location()).finish()
    }
}

impl Database {
    /// Opens the database in the directory `path`, creating or recovering it as needed.
    pub fn open(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        options.storage.validate()?;
        let is_new = match recovery::require_database(&Directory::of_database(&path)) {
            Err(error @ Error::UnknownFormat { .. }) => return Err(error),
            Err(error) if !options.creates => return Err(suggest_salvage(error)),
            // Any other error may come from another process that is still creating the database. If
            // it is real, it is met again once the directory's lock is held.
            found => matches!(found, Err(Error::NotFound(_))),
        };
        let directory =
            Directory::create_for_database(&path).io_context("create", path.as_ref().display())?;
        if is_new {
            // Check the pool's size first: taking the lock creates a file, and a creation that is
            // refused should leave none behind.
            options.storage.pool_config(options.storage.page_size)?;
        }
        Self::on_disk(Arc::new(directory), options)
    }

    /// Opens a database, a backup or a standby's directory without writing to it. Any number of
    /// processes can do so at once, but not while a process has it open for writing.
    ///
    /// If there is log to redo, as after a crash, the pages that it changes are held in memory.
    pub fn open_read_only(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let disk = ReadOnly::new(Directory::of_database(path));
        let mut options = options.clone();
        options.storage.is_read_only = true;
        let is_standby =
            recovery::require_database(&disk).map_err(suggest_salvage)?.role == Role::Standby;
        let role = if is_standby { Role::Standby } else { Role::Primary };
        OpenDatabase::open(Arc::new(disk), &options, role).map(|shared| Self { shared })
    }

    /// As [`open`](Self::open), on any disk, such as a simulated one.
    #[doc(hidden)]
    pub fn on_disk(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        OpenDatabase::open(disk, options, Role::Primary).map(|shared| Self { shared })
    }

    /// Returns the table layer. Model-checking scenarios call its step functions, and those of the
    /// `engine`, in place of the background threads.
    #[doc(hidden)]
    pub fn table_layer(&self) -> &Arc<Tables> {
        &self.shared.tables
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.shared.engine
    }

    /// Opens a connection. Each thread needs its own. A connection is cheap to make, but reusing
    /// one is cheaper still.
    pub fn connect(&self) -> Connection {
        Connection::new(&self.shared)
    }

    /// Makes every commit so far durable, whatever the durability level.
    pub fn sync(&self) -> Result<()> {
        self.shared.engine.sync()
    }

    /// Takes a checkpoint now. Checkpoints are also taken automatically.
    pub fn checkpoint(&self) -> Result<()> {
        self.shared.engine.checkpoint()
    }

    /// Returns the age of the oldest open transaction's snapshot, and what it keeps vacuum from
    /// reclaiming, or `None` if no transaction is open. It reads no table, so it is cheap enough to
    /// monitor. [`Connection::stats`] says how much is held in each table.
    pub fn oldest_snapshot(&self) -> Result<Option<SnapshotStats>> {
        self.shared.tables.oldest_snapshot()
    }

    /// Closes the database as dropping the last handle does, but reports any error. It fails with
    /// [`Error::InUse`] if another handle or a connection still exists.
    pub fn close(self) -> Result<()> {
        self.shared.close_last()
    }
}

/// Copies the database at `source`, which may be open in this or another process, to `target`.
///
/// The copy holds everything that was durable when the call began. To restore it, open it as a
/// [`Standby`] and promote that. The copy's permissions never let in more users than the original's
/// do.
///
/// While it runs, it keeps the log that it needs from being recycled, up to the owner's
/// [`Options::max_held_log_bytes`]. If it fails it removes its files, and if it is killed the next
/// backup to `target` replaces them.
pub fn backup(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let source = Directory::of_database(source);
    recovery::require_database(&source)?;
    let copy = source.create_for_backup(&target).io_context("create", target.as_ref().display())?;
    recovery::backup(&(Arc::new(source) as Arc<dyn Disk>), &copy, &Options::default().storage)
}
