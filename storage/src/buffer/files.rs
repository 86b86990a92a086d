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

/// No sound file needs more in one step. A hash index's splitpoint at most doubles it, and a crash
/// can take back the last one.
pub fn max_pages_after(present: u64) -> u64 {
    4 * present + 1024
}

struct DataFile {
    file: Box<dyn File>,
    /// Held while the file grows. No page past this count is in the pool, so none is being written.
    pages: Mutex<u64>,
}

pub struct Files {
    disk: Arc<dyn Disk>,
    page_size: u64,
    open: RwLock<BTreeMap<FileId, Arc<DataFile>>>,
    /// After a failed sync, a read may return an older page with a good checksum.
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

    /// `None` if there is no such file.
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
        self.trust_reads(health).and(loaded)
    }

    /// The unchecked bytes of `count` pages from `first`, or of as many as the file has.
    pub(super) fn read_run(&self, first: PageId, count: usize, health: &Health) -> Result<Vec<u8>> {
        let data = self.require(first.file, Mode::Write)?;
        let mut bytes = vec![0; count * self.page_size as usize];
        let length = data.file.read_at(self.offset(first), &mut bytes).io_context("read", first)?;
        bytes.truncate(length);
        self.trust_reads(health).map(|()| bytes)
    }

    /// Asked after a read, so that a sync which failed during it is noticed.
    fn trust_reads(&self, health: &Health) -> Result<()> {
        if self.has_lost_writes.load(Relaxed) { Err(health.halted()) } else { Ok(()) }
    }

    pub(super) fn write(&self, id: PageId, page: &Page) -> Result<()> {
        let data = self.require(id.file, Mode::Write)?;
        data.file.write_at(self.offset(id), &page.sealed(id)).io_context("write", id)
    }

    /// Makes every write so far durable, and the files' names too.
    pub fn sync(&self, health: &Health) -> Result<()> {
        let open = self.open.read().clone();
        for (id, data) in open {
            let synced = health.halt_on_error(data.file.sync().io_context("sync", id));
            synced.inspect_err(|_| self.has_lost_writes.store(true, Relaxed))?;
        }
        health.halt_on_error(self.disk.sync_names().io_context("sync", self.disk.location()))
    }

    /// The pool must hold none of the file's pages.
    pub fn remove(&self, id: FileId) -> Result<()> {
        let mut open = self.open.write();
        open.remove(&id);
        if_found(self.disk.remove(&id.to_string())).io_context("remove", id).map(drop)
    }
}
