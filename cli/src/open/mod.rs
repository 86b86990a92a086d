//! Opening a database as each kind of command needs, with errors that say what to do.

mod new_directory;

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use latchwork::{Database, Durability, Error, Inspector, Options, Standby};
use latchwork_facade::disk::{Directory, Disk, ReadOnly};

use crate::args::DatabaseArgs;
use crate::names;
use crate::output::{note, progress};
pub(crate) use new_directory::NewDirectory;

const PATIENCE: Duration = Duration::from_secs(1);

/// The memory for pages, unless `--cache` says.
#[derive(Clone, Copy)]
pub(crate) enum Cache {
    /// For work that passes each page once, and would only fill more.
    Sequential = 8 << 20,
    Random = 256 << 20,
}

fn options(args: &DatabaseArgs, cache: Cache) -> Options {
    Options::default()
        .durability(Durability::Synced)
        .create_if_missing(false)
        .retained_log_bytes(args.retain_log)
        .pool_bytes(args.cache.map_or(cache as usize, |bytes| bytes as usize))
}

fn is_database(path: &Path) -> bool {
    path.is_dir() && !matches!(Inspector::open(path), Err(Error::NotFound(_)))
}

/// Every command that needs a database starts here.
pub(crate) fn inspector(path: &Path) -> Result<Inspector> {
    let hint = || names::nearest_path(path, |path| path.join("control").is_file());
    if path.is_file() {
        bail!("{} is a file, and a database is a directory{}", path.display(), hint());
    }
    Inspector::open(path).map_err(|error| match error {
        Error::NotFound(_) => anyhow!("there is no database at {}{}", path.display(), hint()),
        other => other.into(),
    })
}

/// Whether some process has the database open for writing.
pub(crate) fn has_owner(path: &Path) -> Result<bool> {
    let shared = ReadOnly::new(Directory::of_database(path)).try_own();
    Ok(shared.with_context(|| format!("cannot lock {}", path.display()))?.is_none())
}

pub(crate) fn explain(path: &Path, error: Error) -> anyhow::Error {
    let path = path.display();
    match error {
        Error::InUse(_) => anyhow!(
            "the database at {path} is in use by another process, and this command cannot run \
             beside it: wait for it to close, or work on a copy from `latchwork backup`"
        ),
        Error::IsStandby => anyhow!(
            "{path} is a backup or a standby, and takes no writes until `latchwork promote`"
        ),
        Error::IsPrimary => {
            anyhow!("{path} is already a primary: a standby starts as a `latchwork backup`")
        }
        other => other.into(),
    }
}

/// Spares every later reader from redoing the log in memory. If it fails, this reader does that.
pub(crate) fn recover_if_crashed(args: &DatabaseArgs) -> Result<()> {
    if inspector(&args.path)?.is_left_open() {
        let _spinner = progress::spinner("Recovering");
        // How much log the owner retains is not known, so none is given up.
        let options = options(args, Cache::Random).retained_log_bytes(u64::MAX).auto_vacuum(false);
        let _ = Database::open(&args.path, &options).and_then(Database::close);
    }
    Ok(())
}

/// Waits a moment for another command to finish.
pub(crate) fn retry_while_in_use<T>(
    path: &Path,
    open: impl Fn() -> latchwork::Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        match open() {
            Err(Error::InUse(_)) if start.elapsed() < PATIENCE => thread::sleep(PATIENCE / 50),
            opened => return opened.map_err(|error| explain(path, error)),
        }
    }
}

pub(crate) fn reading(args: &DatabaseArgs, cache: Cache) -> Result<Database> {
    recover_if_crashed(args)?;
    retry_while_in_use(&args.path, || Database::open_read_only(&args.path, &options(args, cache)))
}

pub(crate) fn writing(args: &DatabaseArgs, cache: Cache) -> Result<Database> {
    inspector(&args.path)?;
    retry_while_in_use(&args.path, || Database::open(&args.path, &options(args, cache)))
}

pub(crate) fn standby(args: &DatabaseArgs) -> Result<Standby> {
    inspector(&args.path)?;
    retry_while_in_use(&args.path, || Standby::open(&args.path, &options(args, Cache::Random)))
}

/// Creates the database if there is none.
pub(crate) fn for_import(
    args: &DatabaseArgs,
    table: &str,
    page_size: Option<usize>,
) -> Result<(Database, Option<NewDirectory>)> {
    if !is_database(&args.path) {
        let created = NewDirectory::at(&args.path)?;
        let hint = names::nearest_path(&args.path, is_database);
        if !hint.is_empty() {
            note(format!("database {:?} is new{hint}", args.path));
        }
        let options = options(args, Cache::Sequential).create_if_missing(true);
        let options = page_size.into_iter().fold(options, Options::page_size);
        let database = Database::open(&args.path, &options);
        return Ok((database.map_err(|error| explain(&args.path, error))?, Some(created)));
    }
    if let (Some(wanted), Some(size)) = (page_size, inspector(&args.path)?.page_size())
        && wanted != size
    {
        note(format!("the database keeps its page size of {size}"));
    }
    let database = writing(args, Cache::Sequential)?;
    if database.connect().begin()?.indexes(table).unwrap_or_default().is_empty() {
        return Ok((database, None));
    }
    database.close()?;
    Ok((writing(args, Cache::Random)?, None))
}

/// After a commit, which stands whatever happens here.
pub(crate) fn close(database: Database) {
    let _spinner = progress::spinner("Closing");
    if let Err(error) = database.close() {
        note(format!("the change is safe in the log, but closing failed: {error}"));
    }
}
