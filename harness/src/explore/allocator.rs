//! A global allocator that remembers which actor made each allocation, and when.
//!
//! Creating an atomic, a cell or a lock writes its memory, and that write can race with another
//! thread's use. But the constructors are `const`, and so cannot tell a checker that they ran. An
//! object on the heap is no older than the allocation that holds it, so the allocation stands in.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

/// Wraps a global allocator, so that `dpor` can find an object that is published without ordering.
///
/// The harness installs one over the system's allocator. A test program that has an allocator of its
/// own turns on the feature `custom-allocator`, and wraps that:
///
/// ```ignore
/// #[global_allocator]
/// static ALLOCATOR: Allocator<MiMalloc> = Allocator(MiMalloc);
/// ```
pub struct Allocator<A>(pub A);

#[cfg(all(feature = "suite", not(feature = "custom-allocator")))]
#[global_allocator]
static ALLOCATOR: Allocator<std::alloc::System> = Allocator(std::alloc::System);

/// A point in an execution: a thread, and how far it had got.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub thread: u32,
    pub tick: u32,
}

struct LoggedAllocation {
    start: usize,
    size: usize,
    made: Moment,
}

// Neither has a destructor, since registering one may allocate.
thread_local! {
    /// `None` unless an actor is running on this thread.
    static NOW: Cell<Option<Moment>> = const { Cell::new(None) };
    static LOG: RefCell<ManuallyDrop<Vec<LoggedAllocation>>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

/// Sets the moment at which this thread's next allocations are logged. `None` stops the logging.
pub(super) fn set_now(now: Option<Moment>) {
    NOW.set(now);
}

/// Forgets the allocations of the last execution.
pub(super) fn clear_log() {
    LOG.with_borrow_mut(|log| log.clear());
}

/// Frees the log itself, at the end of a search.
pub(super) fn free_log() {
    NOW.set(None);
    drop(LOG.with_borrow_mut(|log| std::mem::take(&mut **log)));
}

/// Whether allocations are being logged. It must be called by an actor of `dpor`.
pub(super) fn is_logging() -> bool {
    let has_entries = || LOG.with_borrow(|log| !log.is_empty());
    has_entries() || {
        drop(std::hint::black_box(Box::new(0_u8)));
        has_entries()
    }
}

/// When the memory at `address` was last allocated, if an actor did that.
pub(super) fn allocation_of(address: usize) -> Option<Moment> {
    let holds_it = |it: &&LoggedAllocation| address.wrapping_sub(it.start) < it.size;
    LOG.with_borrow(|log| log.iter().rev().find(holds_it).map(|it| it.made))
}

#[inline]
fn logged(pointer: *mut u8, size: usize) -> *mut u8 {
    if let Some(made) = NOW.get() {
        // The log is already borrowed if this allocation is the log's own.
        LOG.with(|log| {
            if let Ok(mut log) = log.try_borrow_mut() {
                log.push(LoggedAllocation { start: pointer.addr(), size, made });
            }
        });
    }
    pointer
}

// SAFETY: each method passes its arguments to the inner allocator, and returns its answer unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller meets the conditions of this same method.
        logged(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for `alloc`.
        logged(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as for `alloc`.
        logged(unsafe { self.0.realloc(pointer, layout, size) }, size)
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as for `alloc`.
        unsafe { self.0.dealloc(pointer, layout) }
    }
}
