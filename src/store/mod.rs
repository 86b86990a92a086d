//! The public handles.

mod background;
mod connection;
mod rows;
mod standby;
mod transaction;

use std::path::Path;

use latchwork_facade::disk::{Directory, Disk, ReadOnly};
use latchwork_facade::sync::unmodelled::Arc;

use crate::options::Options;
use crate::table::Tables;
use background::Background;
pub use connection::Connection;
use latchwork_storage::error::{Details, Error, IoContext, Result};
use latchwork_storage::recovery::{self, Engine, Role};
pub use rows::{Row, Rows};
pub use standby::{Received, Standby};
pub use transaction::Transaction;

/// What every handle keeps alive. The last one to go closes the database.
pub(crate) struct OpenDatabase {
    pub engine: Arc<Engine>,
    pub tables: Arc<Tables>,
    /// `None` once closed, and for a reader, which has nothing to close.
    background: Option<Background>,
}

impl OpenDatabase {
    fn open(disk: Arc<dyn Disk>, options: &Options, role: Role) -> Result<Arc<Self>> {
        options.storage.validate()?;
        let engine = Arc::new(Engine::open(disk, &options.storage, role)?);
        let tables = Arc::new(Tables::new(Arc::clone(&engine), options.tables.clone()));
        Ok(Arc::new(Self {
            background: (!options.storage.is_read_only)
                .then(|| Background::start(&tables, options.background_threads))
                .transpose()?,
            engine,
            tables,
        }))
    }

    fn location(&self) -> String {
        self.engine.pool.log.segments.disk.location()
    }

    fn close_last(self: Arc<Self>) -> Result<()> {
        let in_use = || {
            Error::InUse(Details::new(
                "the database, which closes with its last handle or connection,",
            ))
        };
        Arc::into_inner(self).ok_or_else(in_use)?.close()
    }

    fn close(&mut self) -> Result<()> {
        let Some(background) = self.background.take() else { return Ok(()) };
        drop(background);
        // Only housekeeping. An error that matters has halted the engine, which says so.
        let _ = self.tables.close();
        self.engine.close()
    }
}

impl Drop for OpenDatabase {
    fn drop(&mut self) {
        // Nothing acknowledged depends on this: if it fails, the next opening recovers.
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
            Err(error) if !options.creates => return Err(error),
            // Any other error is met again under the lock, where no creation can be half done.
            found => matches!(found, Err(Error::NotFound(_))),
        };
        let directory =
            Directory::create_for_database(&path).io_context("create", path.as_ref().display())?;
        if is_new {
            // Taking the lock leaves a file, which a refused creation should not.
            options.storage.pool_config(options.storage.page_size)?;
        }
        Self::on_disk(Arc::new(directory), options)
    }

    /// Opens a database, a backup or a standby's directory without writing a byte. Any number of
    /// processes can do so at once, but not beside an owner.
    ///
    /// If there is log to redo, as after a crash, the pages that it changes are held in memory.
    pub fn open_read_only(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        let disk = ReadOnly::new(Directory::of_database(path));
        let mut options = options.clone();
        options.storage.is_read_only = true;
        let is_standby = recovery::require_database(&disk)?.role == Role::Standby;
        let role = if is_standby { Role::Standby } else { Role::Primary };
        OpenDatabase::open(Arc::new(disk), &options, role).map(|shared| Self { shared })
    }

    /// As [`open`](Self::open), on any disk, such as a simulated one.
    #[doc(hidden)]
    pub fn on_disk(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        OpenDatabase::open(disk, options, Role::Primary).map(|shared| Self { shared })
    }

    /// With `engine`, the layers below this handle. A scenario calls their step functions in place of
    /// the background threads.
    #[doc(hidden)]
    pub fn table_layer(&self) -> &Arc<Tables> {
        &self.shared.tables
    }

    #[doc(hidden)]
    pub fn engine(&self) -> &Arc<Engine> {
        &self.shared.engine
    }

    /// Each thread needs a connection of its own. One is cheap to make, and cheaper to keep.
    pub fn connect(&self) -> Connection {
        Connection::new(&self.shared)
    }

    /// Makes every commit so far durable, whatever the durability level.
    pub fn sync(&self) -> Result<()> {
        self.shared.engine.sync()
    }

    /// Takes a checkpoint now. They also happen by themselves.
    pub fn checkpoint(&self) -> Result<()> {
        self.shared.engine.checkpoint()
    }

    /// Does what dropping the last handle does, and reports any error.
    pub fn close(self) -> Result<()> {
        self.shared.close_last()
    }
}

/// Copies the database at `source`, which may be open in this or another process, to `target`.
///
/// The copy holds everything that was durable when the call began. It opens as a [`Standby`], and
/// promoting that restores it. It is never open to more users than the database is.
pub fn backup(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    let source = Directory::of_database(source);
    recovery::require_database(&source)?;
    let copy = source.create_for_backup(&target).io_context("create", target.as_ref().display())?;
    recovery::backup(&(Arc::new(source) as Arc<dyn Disk>), &copy)
}
