//! A directory that counts one thread's file extensions, and the I/O that it does under a latch.

use std::cell::{Cell, RefCell};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use latchwork_facade::disk::{Directory, DiskOperation, FileOperation, Hook, HookedDisk};
use latchwork_storage::buffer::Pool;

/// What this thread has done.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// Operations on the tree's file while a page was latched for writing.
    pub latched_data_io: u64,
    /// The same for the other files.
    pub latched_log_io: u64,
    pub extensions: u64,
    pub latched_extensions: u64,
    pub page_writes: u64,
    pub latched_page_writes: u64,
}

/// Whether a sync reaches the real file. One that is skipped is still counted.
#[derive(PartialEq, Eq)]
pub enum Syncs {
    Done,
    Skipped,
}

thread_local! {
    /// It is empty on the background threads, whose I/O is not counted.
    static POOL: RefCell<Weak<Pool>> = RefCell::default();
    static COUNTS: Cell<Counts> = Cell::default();
    static OVERHEAD: Cell<Duration> = Cell::default();
}

/// Starts this thread's counts from zero. It must be the only thread that changes `pool`'s pages.
pub fn start_counting(pool: &Arc<Pool>) {
    POOL.set(Arc::downgrade(pool));
    COUNTS.take();
}

/// Since the last call, or the start.
pub fn take_counts() -> Counts {
    COUNTS.take()
}

/// Runs `work`, and returns how long it took apart from the counting, which looks at every frame.
pub fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    OVERHEAD.take();
    let started = Instant::now();
    let result = work();
    (started.elapsed().saturating_sub(OVERHEAD.get()), result)
}

/// A pin alone proves nothing, since a background checkpoint pins each page that it writes. But it
/// latches them only for reading, so a page that cannot be read is held by the one writing thread.
fn has_write_latch(pool: &Pool) -> bool {
    pool.frames.iter().any(|frame| frame.state().pins() > 0 && frame.content.try_read().is_none())
}

/// Wraps `directory`, so that its I/O shows in the counts of the thread that does it.
pub fn watched(directory: Directory, syncs: Syncs) -> HookedDisk<Directory> {
    HookedDisk::new(directory, IoCounter(syncs))
}

struct IoCounter(Syncs);

impl Hook for IoCounter {
    fn before(&self, operation: &DiskOperation<'_>) -> io::Result<()> {
        let DiskOperation::File(name, operation) = operation else { return Ok(()) };
        if matches!(operation, FileOperation::Window(_)) {
            // Writes to a mapped log would not be counted.
            return Err(io::ErrorKind::Unsupported.into());
        }
        let Some(pool) = POOL.with_borrow(Weak::upgrade) else { return Ok(()) };
        let started = Instant::now();
        let is_data = name.starts_with("data-");
        let is_latched = has_write_latch(&pool);
        let mut counts = COUNTS.get();
        counts.latched_data_io += u64::from(is_latched && is_data);
        counts.latched_log_io += u64::from(is_latched && !is_data);
        let is_extension = is_data && matches!(operation, FileOperation::Allocate(_));
        counts.extensions += u64::from(is_extension);
        counts.latched_extensions += u64::from(is_latched && is_extension);
        let is_page_write = is_data && matches!(operation, FileOperation::Write(_));
        counts.page_writes += u64::from(is_page_write);
        counts.latched_page_writes += u64::from(is_latched && is_page_write);
        COUNTS.set(counts);
        OVERHEAD.set(OVERHEAD.get() + started.elapsed());
        Ok(())
    }

    fn skips_file_syncs(&self) -> bool {
        self.0 == Syncs::Skipped
    }
}
