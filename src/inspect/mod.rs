//! Describes a database's pages and log records, even if its files are too damaged to open.
//!
//! The inspector reads the files directly and never writes. Only to look up the names of tables and
//! indexes, and to see pages as they are after redo, does it open the database, read-only.

mod log;

use std::path::Path;

use latchwork_facade::disk::{Directory, Disk, File, Mode};
use latchwork_facade::sync::unmodelled::Arc;

use crate::options::Options;
use crate::store::Database;
use crate::table::{SnapshotStats, describe_image};
use latchwork_storage::damage::{Damage, Rule};
use latchwork_storage::error::{Details, Error, IoContext, Result, collect_damage, if_found};
use latchwork_storage::index::{btree, hash};
use latchwork_storage::page::{
    FileId, PAGE_SIZES, Page, PageDescription, PageId, PageNumber, describe_bytes,
};
use latchwork_storage::recovery::{self, Control, Role};
pub use log::LogEntry;

/// The size of the buffer pool with which the inspector opens the database.
const POOL_PAGES: usize = 256;

/// Describes pages and log records as far as they can be read. It never writes.
///
/// ```
/// # use latchwork::*;
/// # let directory = tempfile::tempdir()?;
/// let fruit = Table::new("fruit").column("name", Type::Text);
/// Database::open(&directory, &Options::default())?.connect().create_table(&fruit)?;
/// let metapage = Inspector::open(&directory)?.page("fruit", 0)?;
/// assert!(metapage.fields.contains(&("fillfactor", "100".into())));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Inspector {
    path: Box<Path>,
    disk: Arc<dyn Disk>,
    /// The contents of the control file, or `None` if it is damaged or missing.
    control: Option<Control>,
}

impl std::fmt::Debug for Inspector {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Inspector").field(&self.path).finish()
    }
}

impl Inspector {
    /// Opens the database at `path` for inspection. This takes no lock, so another process may have
    /// the database open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::on_disk(Arc::new(Directory::at(&path)), path.as_ref())
    }

    /// Like `open`, but reads the files from `disk`. The names of tables and indexes are still
    /// looked up in the database at `path`.
    #[doc(hidden)]
    pub fn on_disk(disk: Arc<dyn Disk>, path: &Path) -> Result<Self> {
        let control = match recovery::require_database(&*disk) {
            Err(Error::Damaged(_)) => None,
            control => Some(control?),
        };
        Ok(Self { path: path.into(), disk, control })
    }

    /// Returns the database's page size, or `None` if the control file is damaged.
    pub fn page_size(&self) -> Option<usize> {
        self.control.as_ref().map(|control| control.page_size)
    }

    /// Whether the database is a primary that has not been closed: the process that opened it is
    /// still running, or has crashed.
    pub fn is_left_open(&self) -> bool {
        self.control.as_ref().is_some_and(|control| control.role == Role::Primary)
    }

    /// Returns what the database's owner last reported of its [oldest
    /// snapshot](Database::oldest_snapshot), which it does each second once that is a second old.
    /// After a crash, the last report stays until the database is opened for writing.
    pub fn oldest_snapshot(&self) -> Result<Option<SnapshotStats>> {
        SnapshotStats::reported_on(&*self.disk)
    }

    /// Whether the files are those of a backup or a salvage that is still running, or was killed.
    pub fn is_unfinished_copy(&self) -> Result<bool> {
        recovery::is_unfinished_copy(&*self.disk)
    }

    /// Returns each data file's name, with the name of the table or index that it belongs to.
    pub fn owners(&self) -> Result<Vec<(String, String)>> {
        let mut connection = self.database()?.connect();
        connection.begin()?.rollback();
        let files = connection.executor.catalog.named_files();
        Ok(files.into_iter().map(|(file, owner, _)| (file.to_string(), owner)).collect())
    }

    /// Describes page `number` of a table, an index, or a data file such as `data-2`.
    ///
    /// A file's name works even if the database cannot be opened. The page is then shown as it is
    /// on disk, without the changes that recovery would redo.
    pub fn page(&self, name: &str, number: u32) -> Result<PageDescription> {
        let database = self.database();
        let mut disk = Arc::clone(&self.disk);
        let mut holding_rows = Vec::new();
        let named = database.and_then(|database| {
            let pool = &database.engine().pool;
            // A read-only database writes back to an overlay in memory. Reading through that
            // overlay shows the page as redo has left it.
            pool.write_back_all()?;
            disk = Arc::clone(&pool.log.segments.disk);
            let mut connection = database.connect();
            connection.begin()?.rollback();
            let files = connection.executor.catalog.named_files().into_iter();
            holding_rows.extend(files.filter_map(|(file, _, has_rows)| has_rows.then_some(file)));
            connection.executor.catalog.file_named(name)
        });
        let file = named.or_else(|error| FileId::from_name(name).ok_or(error))?;
        let bytes = self.read_page(&*disk, file, number)?;
        Ok(Self::describe_page(file.page(PageNumber(number)), &bytes, holding_rows.contains(&file)))
    }

    /// Reads every page of every data file, whether or not anything links to it, and returns those
    /// with a bad checksum or layout.
    pub fn unsound_pages(&self) -> Result<Vec<Damage>> {
        let mut found = Vec::new();
        for id in FileId::all_on(&*self.disk)? {
            let file = self.disk.open(&id.to_string(), Mode::Read).io_context("open", id)?;
            let mut page = Page::blank(self.page_size_of(id, &*file));
            let size = page.size() as u64;
            let length = file.size().io_context("measure", id)?;
            for number in 0..length / size {
                let read =
                    |bytes: &mut [u8]| file.read_at(number * size, bytes).io_context("read", id);
                collect_damage(page.load(id.page(PageNumber(number as u32)), read), &mut found)?;
                // A page of zeros is not reported, since it may never have been used.
                found.pop_if(|damage| damage.rule == Rule::PageExists);
            }
        }
        Ok(found)
    }

    /// Opens the database read-only. Every call opens it again, so the pool is kept small: setting
    /// up a large one would take most of the time.
    fn database(&self) -> Result<Database> {
        let page_size = self.page_size().unwrap_or(PAGE_SIZES[PAGE_SIZES.len() - 1]);
        Database::open_read_only(&self.path, &Options::default().pool_bytes(POOL_PAGES * page_size))
    }

    /// Returns the page size from the control file. If that is unreadable, it guesses the size at
    /// which one of the file's first two pages is valid, and falls back on the default.
    fn page_size_of(&self, id: FileId, file: &dyn File) -> usize {
        let is_sound = |size: usize, number: u32| {
            let offset = u64::from(number) * size as u64;
            let read = |bytes: &mut [u8]| file.read_at(offset, bytes).io_context("read", id);
            Page::blank(size).load(id.page(PageNumber(number)), read).is_ok()
        };
        let guess = || PAGE_SIZES.into_iter().find(|&size| is_sound(size, 0) || is_sound(size, 1));
        self.page_size().or_else(guess).unwrap_or(Options::default().storage.page_size)
    }

    /// Reads a page's bytes without validating them.
    fn read_page(&self, disk: &dyn Disk, id: FileId, number: u32) -> Result<Vec<u8>> {
        let file = if_found(disk.open(&id.to_string(), Mode::Read)).io_context("open", id)?;
        let file = file.ok_or_else(|| {
            Error::NotFound(Details::new(format!("the file {id}")).named(&id.to_string()))
        })?;
        let size = self.page_size_of(id, &*file);
        let mut bytes = vec![0; size];
        // A page that is cut short is padded with zeros, and so fails its checksum when described.
        if file.read_at(u64::from(number) * size as u64, &mut bytes).io_context("read", id)? == 0 {
            let pages = file.size().io_context("measure", id)?.div_ceil(size as u64);
            let text = format!("page {number} of {id}, which has {pages} pages from 0,");
            return Err(Error::NotFound(Details::new(text)));
        }
        Ok(bytes)
    }
}

impl Inspector {
    /// Describes any bytes as a page. With `holds_rows`, a heap page's items are shown as rows.
    #[doc(hidden)]
    pub fn describe_page(id: PageId, bytes: &[u8], holds_rows: bool) -> PageDescription {
        let data = if holds_rows { describe_image } else { describe_bytes };
        Page::describe(id, bytes, |page, out| {
            latchwork_storage::heap::describe_page(page, out, data)
                .or_else(|| btree::describe_page(page, out))
                .or_else(|| hash::describe_page(page, out))
        })
    }
}
