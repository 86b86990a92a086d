//! The data files behind the pool.

use std::collections::BTreeMap;
use std::ops::Range;

use latchwork_facade::disk::{Disk, File, Mode};
use latchwork_facade::mark;
use latchwork_facade::sync::{Mutex, RwLock, unmodelled::Arc};

use super::descriptors::{Descriptor, Descriptors, Unsynced};
use crate::damage::{Damage, Rule};
use crate::error::{Error, IoContext, Result, if_found};
use crate::page::{FileId, Lsn, Page, PageId, PageNumber, lsn_of};
use crate::rank;
use crate::wal::{Log, Need};

/// The files before this one are the catalog's heaps. Dropping a table may have to lengthen them.
const FIRST_USER_FILE: FileId = FileId(2);

/// Returns the most pages that a file of `present` pages can plausibly need after one step of
/// growth. A request for more comes from damage, and must not be allowed to fill the disk.
///
/// The largest step is a hash index's new splitpoint, which at most doubles the file. A crash can
/// undo the extension for the previous one, so the factor is four.
pub fn max_plausible_pages(present: u64) -> u64 {
    4 * present + 1024
}

fn missing(id: FileId) -> Error {
    Damage::in_file(id, Rule::PageExists, "the file is missing").into()
}

struct DataFile {
    descriptor: Arc<Descriptor>,
    /// The file's length in pages. The lock is held while the file grows. No page past this length
    /// is in the pool, so the growth cannot race with the write-back of such a page.
    pages: Mutex<u64>,
    /// `None` unless recovery found no room for some of those pages.
    overflow: Option<Mutex<Overflow>>,
}

impl DataFile {
    fn new(descriptor: Arc<Descriptor>, pages: u64, overflow: Option<Overflow>) -> Arc<Self> {
        Arc::new(Self {
            descriptor,
            pages: Mutex::new(pages).labelled(rank::FILE_LENGTH),
            overflow: overflow.map(|it| Mutex::new(it).labelled(rank::FILE_LENGTH.at(1))),
        })
    }
}

/// The end of a file, kept in memory because the disk is full.
///
/// A power loss can undo a file's growth, and another program can take the space before recovery
/// needs it again. The database can then still be read. Its first checkpoint waits for room.
struct Overflow {
    /// How many pages the file itself has room for.
    pages_in_file: u64,
    /// The later pages that have been written back.
    written: BTreeMap<PageNumber, Vec<u8>>,
}

impl Overflow {
    fn has(&self, page: PageId) -> bool {
        u64::from(page.number.0) >= self.pages_in_file
    }
}

/// The data files of one database. [`Descriptors`] opens and closes them as they are used.
pub struct Files {
    disk: Arc<Descriptors>,
    /// Gives up its spare files when a data file needs the space.
    log: Arc<Log>,
    page_size: u64,
    known: RwLock<BTreeMap<FileId, Arc<DataFile>>>,
}

impl Files {
    pub(super) fn new(disk: Arc<Descriptors>, log: Arc<Log>, page_size: usize) -> Self {
        let known = RwLock::new(BTreeMap::new()).labelled(rank::DATA_FILES);
        Self { disk, log, page_size: page_size as u64, known }
    }

    /// Returns the file, opening it with `mode` if this is its first use, or `None` if it does not
    /// exist.
    fn find(&self, id: FileId, mode: Mode) -> Result<Option<Arc<DataFile>>> {
        if let Some(file) = self.known.read().get(&id) {
            return Ok(Some(Arc::clone(file)));
        }
        // This may sync a file, so do it before taking the lock that every read needs.
        self.disk.make_room()?;
        let mut known = self.known.write();
        if let Some(file) = known.get(&id) {
            return Ok(Some(Arc::clone(file)));
        }
        let descriptor = Descriptor::closed(id);
        let measure = |file: &dyn File| file.size().io_context("measure", id);
        let measured = self.disk.using(&descriptor, mode, measure);
        let Some(bytes) = measured.inspect_err(|_| self.disk.discard(&descriptor))? else {
            return Ok(None);
        };
        let file = DataFile::new(descriptor, bytes / self.page_size, None);
        known.insert(id, Arc::clone(&file));
        Ok(Some(file))
    }

    /// Returns the file as `find` does, but reports a missing one as damage.
    fn require(&self, id: FileId, mode: Mode) -> Result<Arc<DataFile>> {
        self.find(id, mode)?.ok_or_else(|| missing(id))
    }

    fn offset(&self, page: PageId) -> u64 {
        u64::from(page.number.0) * self.page_size
    }

    pub fn list(&self) -> Result<Vec<FileId>> {
        FileId::all_on(&*self.disk)
    }

    /// Returns the file's length in pages, or `None` if there is no such file.
    pub fn page_count(&self, id: FileId) -> Result<Option<u64>> {
        Ok(self.find(id, Mode::Write)?.map(|data| *data.pages.lock()))
    }

    /// Creates or grows the file, so that writing any of its first `pages` needs no more room.
    pub fn reserve(&self, id: FileId, pages: u64) -> Result<()> {
        let need =
            if id < FIRST_USER_FILE { Need::Essential } else { Need::Data(pages * self.page_size) };
        self.reserve_for(need, id, pages)
    }

    fn reserve_for(&self, need: Need, id: FileId, pages: u64) -> Result<()> {
        let data = match self.find(id, Mode::Write)? {
            Some(data) => data,
            None => self.log.with_room(need, || self.require(id, Mode::Create))?,
        };
        let mut reserved = data.pages.lock();
        if *reserved < pages {
            self.grow(need, (id, &data), *reserved..pages)?;
            *reserved = pages;
        }
        Ok(())
    }

    /// Adds room for `pages` to the file's end. On a full disk it adds none, since a part would only
    /// keep the last of the space from smaller needs.
    fn grow(&self, need: Need, (id, data): (FileId, &DataFile), pages: Range<u64>) -> Result<()> {
        let DataFile { descriptor, overflow, .. } = data;
        let mode = if overflow.is_some() { Mode::Create } else { Mode::Write };
        let extend = |file: &dyn File| {
            let extended =
                file.allocate_unwritten(pages.end * self.page_size).io_context("extend", id);
            descriptor.note(Unsynced::Length);
            extended
        };
        let grown = self.log.with_room(need, || self.disk.using(descriptor, mode, extend));
        if matches!(grown, Err(Error::DiskFull { .. })) {
            let _ = self.disk.using(descriptor, Mode::Write, |file| {
                file.truncate(pages.start * self.page_size).io_context("truncate", id)
            });
        }
        grown?.ok_or_else(|| missing(id))
    }

    /// As [`reserve`](Self::reserve), for recovery, which must have the pool to itself. If the disk is
    /// full, the pages that do not fit are kept in memory.
    pub fn reserve_or_overflow(&self, id: FileId, pages: u64) -> Result<()> {
        let known = self.find(id, Mode::Write)?;
        if let Some(data) = known.filter(|data| data.overflow.is_some()) {
            let mut length = data.pages.lock();
            *length = pages.max(*length);
            return Ok(());
        }
        match self.reserve_for(Need::Essential, id, pages) {
            Err(Error::DiskFull { .. }) => mark!("redo overflowed into memory"),
            reserved => return reserved,
        }
        let (descriptor, pages_in_file) = match self.find(id, Mode::Write)? {
            Some(data) => (Arc::clone(&data.descriptor), *data.pages.lock()),
            None => (Descriptor::closed(id), 0),
        };
        let overflow = Overflow { pages_in_file, written: BTreeMap::new() };
        self.known.write().insert(id, DataFile::new(descriptor, pages, Some(overflow)));
        Ok(())
    }

    /// Moves the pages that have overflowed into their file, which fails while the disk is full.
    fn store_overflow(&self, id: FileId, data: &DataFile) -> Result<()> {
        let Some(overflow) = &data.overflow else { return Ok(()) };
        let pages = data.pages.lock();
        let mut overflow = overflow.lock();
        if overflow.pages_in_file < *pages {
            self.grow(Need::Essential, (id, data), overflow.pages_in_file..*pages)?;
        }
        for (&number, bytes) in &overflow.written {
            self.write_to_file(data, id.page(number), bytes)?;
        }
        *overflow = Overflow { pages_in_file: u64::MAX, written: BTreeMap::new() };
        Ok(())
    }

    pub(super) fn read(&self, id: PageId, page: &mut Page) -> Result<()> {
        let data = self.require(id.file, Mode::Write)?;
        let loaded = page.load(id, |bytes| self.read_bytes(&data, id, bytes));
        let lsn = match loaded {
            Ok(()) => Some(page.lsn()),
            // Zeros are what is left of a page whose first write is lost.
            Err(Error::Damaged(_)) => Some(Lsn(0)),
            Err(_) => None,
        };
        if lsn.is_some_and(|lsn| data.descriptor.pages.is_stale(id.number, lsn)) {
            mark!("lost write noticed");
            self.disk.halt_for_lost_writes(format!("the system has lost a write to {id}"));
        }
        self.disk.check_no_lost_writes().and(loaded)
    }

    /// Reads up to `count` pages from `first`, without verifying them. It stops before one whose last
    /// write is lost, which is left for `read` to report.
    pub(super) fn read_run(&self, first: PageId, count: usize) -> Result<Vec<u8>> {
        let data = self.require(first.file, Mode::Write)?;
        let count = if data.overflow.is_some() { count.min(1) } else { count };
        let mut bytes = vec![0; count * self.page_size as usize];
        let length = self.read_bytes(&data, first, &mut bytes)?;
        let pages = bytes[..length].chunks_exact(self.page_size as usize).zip(first.number.0..);
        let is_current = |&(page, number): &(&[u8], u32)| {
            !data.descriptor.pages.is_stale(PageNumber(number), lsn_of(page))
        };
        bytes.truncate(pages.take_while(is_current).count() * self.page_size as usize);
        self.disk.check_no_lost_writes().map(|()| bytes)
    }

    fn read_bytes(&self, data: &DataFile, first: PageId, bytes: &mut [u8]) -> Result<usize> {
        if let Some(overflow) = data.overflow.as_ref().map(Mutex::lock).filter(|it| it.has(first)) {
            let mut written = overflow.written.get(&first.number).map_or(&[][..], Vec::as_slice);
            return std::io::Read::read(&mut written, bytes).io_context("read", first);
        }
        let read =
            |file: &dyn File| file.read_at(self.offset(first), bytes).io_context("read", first);
        self.disk.using(&data.descriptor, Mode::Write, read)?.ok_or_else(|| missing(first.file))
    }

    /// Writes `bytes`, which come from [`Page::sealed`].
    pub(super) fn write(&self, id: PageId, bytes: &[u8]) -> Result<()> {
        let data = self.require(id.file, Mode::Write)?;
        match data.overflow.as_ref().map(Mutex::lock).filter(|it| it.has(id)) {
            Some(mut overflow) => _ = overflow.written.insert(id.number, bytes.to_vec()),
            None => self.write_to_file(&data, id, bytes)?,
        }
        Ok(())
    }

    fn write_to_file(&self, data: &DataFile, id: PageId, bytes: &[u8]) -> Result<()> {
        let write = |file: &dyn File| {
            let written = file.write_at(self.offset(id), bytes).io_context("write", id);
            data.descriptor.pages.note(id.number, lsn_of(bytes));
            data.descriptor.note(Unsynced::Pages);
            written
        };
        self.disk.using(&data.descriptor, Mode::Write, write)?.ok_or_else(|| missing(id.file))
    }

    /// Makes every write so far durable, and the files' names too. A failed sync halts the database.
    pub fn sync(&self) -> Result<()> {
        let known = self.known.read().clone();
        for (id, data) in known {
            self.store_overflow(id, &data)?;
            self.disk.sync(&data.descriptor)?;
        }
        // Another thread may have synced a file in order to close it, and failed.
        self.disk.check_no_lost_writes()?;
        let synced = self.disk.sync_names().io_context("sync", self.disk.location());
        self.disk.health.halt_on_error(synced)
    }

    /// Closes and removes the file, if it exists. The pool must hold none of its pages.
    pub fn remove(&self, id: FileId) -> Result<()> {
        let mut known = self.known.write();
        if let Some(data) = known.remove(&id) {
            self.disk.discard(&data.descriptor);
        }
        if_found(self.disk.remove(&id.to_string())).io_context("remove", id).map(drop)
    }
}
