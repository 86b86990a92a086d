//! The data files behind the pool.

use std::collections::BTreeMap;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::sync::{
    AtomicBool, Label, Mutex, Ordering::Relaxed, RwLock, unmodelled::Arc,
};

use crate::damage::{Damage, Rule};
use crate::error::{IoContext, Result, if_found};
use crate::page::{FileId, Page, PageId};
use crate::rank;
use crate::wal::Health;

/// Returns the most pages that a file of `present` pages can plausibly need after one step of
/// growth. A request for more comes from damage, and must not be allowed to fill the disk.
///
/// The largest step is a hash index's new splitpoint, which at most doubles the file. A crash can
/// undo the extension for the previous one, so the factor is four.
pub fn max_plausible_pages(present: u64) -> u64 {
    4 * present + 1024
}

struct DataFile {
    file: Box<dyn File>,
    /// The file's length in pages. The lock is held while the file grows. No page past this length
    /// is in the pool, so the growth cannot race with the write-back of such a page.
    pages: Mutex<u64>,
}

/// The data files of one database, each opened when it is first used.
pub struct Files {
    disk: Arc<dyn Disk>,
    page_size: u64,
    open: RwLock<BTreeMap<FileId, Arc<DataFile>>>,
    /// Set once the sync of a data file has failed. The operating system may then have dropped our
    /// writes, so a read could return an older version of a page with a good checksum.
    has_lost_writes: AtomicBool,
}

impl Files {
    pub(super) fn new(disk: Arc<dyn Disk>, page_size: usize) -> Self {
        Self {
            disk,
            page_size: page_size as u64,
            open: RwLock::new(BTreeMap::new()).labelled(rank::DATA_FILES),
            has_lost_writes: AtomicBool::new(false).labelled(Label::new("lost-writes flag")),
        }
    }

    /// Returns the file, opening it with `mode` if it is not open yet, or `None` if it does not
    /// exist.
    fn find(&self, id: FileId, mode: Mode) -> Result<Option<Arc<DataFile>>> {
        if let Some(file) = self.open.read().get(&id) {
            return Ok(Some(Arc::clone(file)));
        }
        let mut open = self.open.write();
        if let Some(file) = open.get(&id) {
            return Ok(Some(Arc::clone(file)));
        }
        let Some(file) = if_found(self.disk.open(&id.to_string(), mode)).io_context("open", id)?
        else {
            return Ok(None);
        };
        let pages = file.size().io_context("measure", id)? / self.page_size;
        let file =
            Arc::new(DataFile { file, pages: Mutex::new(pages).labelled(rank::FILE_LENGTH) });
        open.insert(id, Arc::clone(&file));
        Ok(Some(file))
    }

    /// Returns the file as `find` does, but reports a missing one as damage.
    fn require(&self, id: FileId, mode: Mode) -> Result<Arc<DataFile>> {
        let missing = || Damage::in_file(id, Rule::PageExists, "the file is missing").into();
        self.find(id, mode)?.ok_or_else(missing)
    }

    fn offset(&self, page: PageId) -> u64 {
        u64::from(page.number.0) * self.page_size
    }

    pub fn list(&self) -> Result<Vec<FileId>> {
        let names = self.disk.list().io_context("list", self.disk.location())?;
        Ok(names.iter().filter_map(|name| FileId::from_name(name)).collect())
    }

    /// Returns the file's length in pages, or `None` if there is no such file.
    pub fn page_count(&self, id: FileId) -> Result<Option<u64>> {
        Ok(self.find(id, Mode::Write)?.map(|data| *data.pages.lock()))
    }

    /// Creates or grows the file, so that writing any of its first `pages` needs no more room.
    pub fn reserve(&self, id: FileId, pages: u64) -> Result<()> {
        let data = self.require(id, Mode::Create)?;
        let mut reserved = data.pages.lock();
        if *reserved < pages {
            data.file.allocate(pages * self.page_size).io_context("extend", id)?;
            *reserved = pages;
        }
        Ok(())
    }

    pub(super) fn read(&self, id: PageId, page: &mut Page, health: &Health) -> Result<()> {
        let data = self.require(id.file, Mode::Write)?;
        let loaded =
            page.load(id, |bytes| data.file.read_at(self.offset(id), bytes).io_context("read", id));
        self.check_no_lost_writes(health).and(loaded)
    }

    /// Reads `count` pages from `first`, or as many as the file has, without verifying them.
    pub(super) fn read_run(&self, first: PageId, count: usize, health: &Health) -> Result<Vec<u8>> {
        let data = self.require(first.file, Mode::Write)?;
        let mut bytes = vec![0; count * self.page_size as usize];
        let length = data.file.read_at(self.offset(first), &mut bytes).io_context("read", first)?;
        bytes.truncate(length);
        self.check_no_lost_writes(health).map(|()| bytes)
    }

    /// Fails if a data file's sync has failed, since the system may then have dropped pages that were
    /// written, and a read would return their old contents.
    ///
    /// It is called after a read and not before, so that it also notices a failure that was reported
    /// during the read. It cannot notice one whose sync call has yet to return.
    fn check_no_lost_writes(&self, health: &Health) -> Result<()> {
        if self.has_lost_writes.load(Relaxed) { Err(health.halted()) } else { Ok(()) }
    }

    pub(super) fn write(&self, id: PageId, page: &Page) -> Result<()> {
        let data = self.require(id.file, Mode::Write)?;
        data.file.write_at(self.offset(id), &page.sealed(id)).io_context("write", id)
    }

    /// Makes every write so far durable, and the files' names too. A failure halts the database.
    pub fn sync(&self, health: &Health) -> Result<()> {
        let open = self.open.read().clone();
        for (id, data) in open {
            let synced = health.halt_on_error(data.file.sync().io_context("sync", id));
            synced.inspect_err(|_| self.has_lost_writes.store(true, Relaxed))?;
        }
        health.halt_on_error(self.disk.sync_names().io_context("sync", self.disk.location()))
    }

    /// Closes and removes the file, if it exists. The pool must hold none of its pages.
    pub fn remove(&self, id: FileId) -> Result<()> {
        let mut open = self.open.write();
        open.remove(&id);
        if_found(self.disk.remove(&id.to_string())).io_context("remove", id).map(drop)
    }
}
