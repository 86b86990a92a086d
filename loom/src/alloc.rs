//! Allocations that must be freed before an execution ends.
#![allow(unsafe_code)]

pub use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::BTreeMap;

use latchwork_facade::alloc::tracked;

use crate::leaks::{Leak, Ticket};

std::thread_local! {
    static LIVE: RefCell<BTreeMap<usize, (Layout, Ticket)>> = const { RefCell::new(BTreeMap::new()) };
}

#[track_caller]
fn track(layout: Layout, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let ticket = Ticket::new(Leak::Allocation);
    let pointer = allocate();
    if !pointer.is_null() {
        tracked::begin(pointer, layout, "allocation");
        // An entry that is still there was not freed by `dealloc`, and so remains a leak.
        std::mem::forget(
            LIVE.with_borrow_mut(|live| live.insert(pointer.addr(), (layout, ticket))),
        );
    }
    pointer
}

/// As [`std::alloc::alloc`]. The test fails unless [`dealloc`] frees the memory.
///
/// # Safety
///
/// As for [`std::alloc::alloc`].
#[track_caller]
pub unsafe fn alloc(layout: Layout) -> *mut u8 {
    // SAFETY: the caller meets std's conditions.
    track(layout, || unsafe { std::alloc::alloc(layout) })
}

/// As [`alloc`], for memory that is filled with zeros.
///
/// # Safety
///
/// As for [`std::alloc::alloc_zeroed`].
#[track_caller]
pub unsafe fn alloc_zeroed(layout: Layout) -> *mut u8 {
    // SAFETY: the caller meets std's conditions.
    track(layout, || unsafe { std::alloc::alloc_zeroed(layout) })
}

/// As [`std::alloc::dealloc`]. The test fails if an atomic, a cell or a lock in the memory is used
/// after this, or unordered with it.
///
/// # Safety
///
/// As for [`std::alloc::dealloc`].
#[track_caller]
pub unsafe fn dealloc(ptr: *mut u8, layout: Layout) {
    let live = LIVE.with_borrow_mut(|live| live.remove(&ptr.addr()));
    let (allocated, _ticket) =
        live.expect("pointer not tracked: it is freed already, or is not from `loom::alloc`");
    assert_eq!(
        layout, allocated,
        "the memory is freed with another layout than it was allocated with"
    );
    // SAFETY: `track` had this pointer from the global allocator, with this layout, and it has not
    // been freed. The execution frees it if it takes it, and otherwise this function does.
    unsafe {
        if !tracked::free(ptr, layout) {
            std::alloc::dealloc(ptr, layout);
        }
    }
}

/// A value that must be dropped or taken out before the execution ends.
#[derive(Debug)]
pub struct Track<T> {
    value: T,
    _ticket: Ticket,
}

impl<T> Track<T> {
    /// Starts tracking `value`.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Self { value, _ticket: Ticket::new(Leak::Allocation) }
    }

    /// Borrows the value.
    pub fn get_ref(&self) -> &T {
        &self.value
    }

    /// Borrows the value mutably.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.value
    }

    /// Stops tracking the value, and returns it.
    pub fn into_inner(self) -> T {
        self.value
    }
}
