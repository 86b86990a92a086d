//! Keeps only so many data files open, and closes some when the process runs out of descriptors.
//!
//! The system reports a failed write-back only to the descriptors that were open at the time, and
//! to the first one opened afterwards if it has not forgotten the file by then. So closing a file
//! with unsynced pages could lose the only news that they are gone.
//!
//! # Rules
//!
//! 1. A file is used under its descriptor's shared lock, and opened or closed under the exclusive
//!    one. A thread holds one such lock at a time.
//! 2. A file that has had a page written since its last sync is synced before it is closed. A failure
//!    halts the database, as it does in a checkpoint.
//! 3. A write marks the file once it has returned, and a sync clears the mark before it starts. So a
//!    write that the sync may have missed leaves the mark set.
//! 4. A file that has only grown is closed without a sync, and opened again for the next checkpoint's.
//!    Zeros that the system dropped are never read as a page.
//!
//! Files are closed in the order in which they were opened, so using one writes nothing shared.
//! Scenario `buffer/close-vs-checkpoint` checks this.

use std::collections::VecDeque;
use std::io;

use latchwork_facade::disk::{Disk, File, LockMode, Mode, Ownership, is_out_of_descriptors};
use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicBool, AtomicU8, Label, Mutex, RwLock, unmodelled::Arc};

use super::unsynced_pages::UnsyncedPages;
use crate::error::{IoContext, Result, if_found};
use crate::page::FileId;
use crate::rank;
use crate::wal::Health;

/// A change to a file, as a bit of `Descriptor::unsynced`.
#[derive(Clone, Copy)]
pub(super) enum Unsynced {
    Length = 1,
    Pages = 2,
}

enum State {
    Open(Box<dyn File>),
    Closed,
    /// The name may since have passed to another file, so it must not be opened again.
    Removed,
}

/// One data file's place in the cache, whether or not the file is open.
pub(super) struct Descriptor {
    id: FileId,
    state: RwLock<State>,
    unsynced: AtomicU8,
    pub pages: UnsyncedPages,
}

impl Descriptor {
    pub(super) fn closed(id: FileId) -> Arc<Self> {
        Arc::new(Self {
            id,
            state: RwLock::new(State::Closed).labelled(rank::DESCRIPTOR),
            unsynced: AtomicU8::new(0).labelled(Label::new("unsynced changes")),
            pages: UnsyncedPages::new(),
        })
    }

    /// Records a change. Call it after the change, while the file is still in use (rule 3).
    pub(super) fn note(&self, change: Unsynced) {
        self.unsynced.fetch_or(change as u8, Relaxed);
    }
}

/// A database's disk, with the cache of its open data files.
///
/// As a [`Disk`], it closes data files to make room for whatever else the database has to open.
pub struct Descriptors {
    disk: Arc<dyn Disk>,
    pub health: Arc<Health>,
    /// The cache's size. Threads that open files at the same time can each exceed it by one.
    limit: usize,
    /// The files that are open, oldest first.
    open: Mutex<VecDeque<Arc<Descriptor>>>,
    /// Set once the sync of a data file has failed, or a read has found a write lost. Any read could
    /// then return an older version of a page with a good checksum.
    has_lost_writes: AtomicBool,
}

impl Descriptors {
    pub fn new(disk: Arc<dyn Disk>, limit: usize) -> Self {
        Self {
            disk,
            health: Arc::default(),
            limit,
            open: Mutex::new(VecDeque::new()).labelled(rank::OPEN_DESCRIPTORS),
            has_lost_writes: AtomicBool::new(false).labelled(Label::new("lost-writes flag")),
        }
    }

    /// Calls `work` with the file, which is first opened with `mode` if it is closed. Returns `None`
    /// if there is no such file.
    pub(super) fn using<T>(
        &self,
        descriptor: &Arc<Descriptor>,
        mode: Mode,
        work: impl FnOnce(&dyn File) -> Result<T>,
    ) -> Result<Option<T>> {
        match &*descriptor.state.read() {
            State::Open(file) => return work(&**file).map(Some),
            State::Removed => return Ok(None),
            State::Closed => {}
        }
        self.make_room()?;
        let id = descriptor.id;
        let Some(file) = if_found(self.open(&id.to_string(), mode)).io_context("open", id)? else {
            return Ok(None);
        };
        let mut state = descriptor.state.write();
        if matches!(*state, State::Closed) {
            *state = State::Open(file);
            self.open.lock().push_back(Arc::clone(descriptor));
        }
        let State::Open(file) = &*state else { return Ok(None) };
        work(&**file).map(Some)
    }

    /// Closes files until one more can be opened within the limit.
    pub(super) fn make_room(&self) -> Result<()> {
        self.close_beyond(self.limit - 1)
    }

    /// Closes the oldest files until only `count` are open.
    fn close_beyond(&self, count: usize) -> Result<()> {
        loop {
            let mut open = self.open.lock();
            let Some(oldest) = (open.len() > count).then(|| open.pop_front()).flatten() else {
                return Ok(());
            };
            drop(open);
            self.close(&oldest)?;
        }
    }

    fn close(&self, descriptor: &Descriptor) -> Result<()> {
        let mut state = descriptor.state.write();
        let State::Open(file) = &*state else { return Ok(()) };
        mark!("data file closed");
        let has_pages = descriptor.unsynced.load(Relaxed) & Unsynced::Pages as u8 != 0;
        let synced = if has_pages { self.sync_open(descriptor, &**file) } else { Ok(()) };
        *state = State::Closed;
        synced
    }

    /// Makes the file's changes so far durable. A failed sync halts the database.
    pub(super) fn sync(&self, descriptor: &Arc<Descriptor>) -> Result<()> {
        // The lock waits for a thread that has cleared the mark and is syncing the file to close it.
        let state = descriptor.state.read();
        let has_changes = descriptor.unsynced.load(Relaxed) != 0;
        drop(state);
        if has_changes {
            self.using(descriptor, Mode::Write, |file| self.sync_open(descriptor, file))?;
        }
        Ok(())
    }

    fn sync_open(&self, descriptor: &Descriptor, file: &dyn File) -> Result<()> {
        if descriptor.unsynced.swap(0, Relaxed) == 0 {
            return Ok(());
        }
        let synced =
            descriptor.pages.forget_after(|| file.sync().io_context("sync", descriptor.id));
        synced.inspect_err(|error| self.halt_for_lost_writes(error))
    }

    pub(super) fn halt_for_lost_writes(&self, cause: impl ToString) {
        self.health.halt(cause);
        self.has_lost_writes.store(true, Relaxed);
    }

    /// Fails if a data file's sync has failed, since the system may then have dropped pages that were
    /// written, and a read would return their old contents.
    ///
    /// Call it after a read and not before, so that it also notices a failure that was reported
    /// during the read. Until a failure is reported, `unsynced_pages` guards against it.
    pub(super) fn check_no_lost_writes(&self) -> Result<()> {
        if self.has_lost_writes.load(Relaxed) { Err(self.health.halted()) } else { Ok(()) }
    }

    /// Closes a file that is about to be removed, without a sync.
    pub(super) fn discard(&self, descriptor: &Arc<Descriptor>) {
        *descriptor.state.write() = State::Removed;
        self.open.lock().retain(|open| !Arc::ptr_eq(open, descriptor));
    }

    /// Decides whether to repeat an operation that has failed with `error`. If it found no free
    /// descriptor, this closes half of the data files, which leaves some for the host program too.
    fn has_made_room_after(&self, error: &io::Error) -> bool {
        if !is_out_of_descriptors(error) {
            return false;
        }
        mark!("out of descriptors");
        let count = self.open.lock().len();
        count > 0 && self.close_beyond(count / 2).is_ok()
    }
}

/// Repeats `$call` for as long as closing data files may help it. This is a macro so that a checker
/// reports the operation at the line that asked for it, which it could not through a closure.
macro_rules! with_descriptor {
    ($descriptors:expr, $call:expr) => {
        loop {
            match $call {
                Err(error) if $descriptors.has_made_room_after(&error) => {}
                outcome => break outcome,
            }
        }
    };
}

#[deny(clippy::missing_trait_methods)]
impl Disk for Descriptors {
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn File>> {
        with_descriptor!(self, self.disk.open(name, mode))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        with_descriptor!(self, self.disk.list())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn exchange(&self, one: &str, other: &str) -> io::Result<()> {
        self.disk.exchange(one, other)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.disk.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.disk.sync_names()
    }

    fn try_own(&self) -> io::Result<Option<Ownership>> {
        self.disk.try_own()
    }

    fn try_lock_file(&self, name: &str, mode: LockMode) -> io::Result<Option<Ownership>> {
        with_descriptor!(self, self.disk.try_lock_file(name, mode))
    }

    fn location(&self) -> String {
        self.disk.location()
    }
}
