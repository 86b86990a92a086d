//! Tracked allocations, for structures that own raw pointers. Without `model` they are boxes.
//!
//! A checker counts allocating and freeing as writes. It counts [`deref()`] as a read, and so too
//! any operation on an atomic, lock or cell inside the allocation. It reports a mistake as
//! `data-race`, `use-after-free` or `leak`. No address is reused within an execution, so an ABA
//! mistake shows as the use after free that makes it possible.
//!
//! ```
//! use latchwork_facade::alloc::{allocate, deref, free};
//!
//! let pointer = allocate(7);
//! // SAFETY: the pointer came from `allocate`, and is freed once, after its last use.
//! unsafe {
//!     assert_eq!(*deref(pointer), 7);
//!     free(pointer);
//! }
//! ```
#![allow(unsafe_code)]

#[cfg(feature = "model")]
use std::alloc::Layout;

/// Moves `value` to the heap, as `Box::into_raw(Box::new(value))` does. Only [`free`] may free it.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn allocate<T>(value: T) -> *mut T {
    let pointer = Box::into_raw(Box::new(value));
    #[cfg(feature = "model")]
    tracked::begin(pointer.cast(), Layout::new::<T>(), crate::model::short_type_name::<T>());
    pointer
}

/// Borrows the value, as `&*pointer` does. A checker examines this call, and not later uses of the
/// reference.
///
/// # Safety
///
/// `pointer` must have come from [`allocate`] and not have been freed. While the reference lasts,
/// nobody may free the value, or change it except through its own atomics, locks and cells.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub unsafe fn deref<'a, T>(pointer: *const T) -> &'a T {
    #[cfg(feature = "model")]
    tracked::read(pointer.addr());
    // SAFETY: the caller promises a live allocation that nobody changes or frees meanwhile.
    unsafe { &*pointer }
}

/// Frees the allocation and returns its value, as `*Box::from_raw(pointer)` does.
///
/// # Safety
///
/// `pointer` must have come from [`allocate`] and not have been freed. Nobody may use it again, nor
/// any reference that [`deref()`] has made from it.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub unsafe fn free<T>(pointer: *mut T) -> T {
    #[cfg(feature = "model")]
    // SAFETY: the caller gives up an allocation from `allocate`, and this function leaves it
    // allocated if the answer is true.
    if unsafe { tracked::free(pointer.cast(), Layout::new::<T>()) } {
        // SAFETY: the value is still there, and the caller promises that nobody uses it again.
        return unsafe { pointer.read() };
    }
    // SAFETY: `allocate` made the pointer from a box, and the caller gives up its ownership.
    *unsafe { Box::from_raw(pointer) }
}

#[cfg(feature = "model")]
#[doc(hidden)]
pub mod tracked {
    use std::alloc::Layout;
    use std::panic::Location;

    use crate::model::{self, Commuting, Object, Site, USE_AFTER_FREE};

    /// Starts tracking a new allocation, if an execution is running.
    #[track_caller]
    pub fn begin(pointer: *mut u8, layout: Layout, kind: &'static str) {
        let Some(memory) = model::memory().filter(|_| layout.size() > 0) else { return };
        let address = pointer.expose_provenance();
        let site = Location::caller();
        let object = memory.track(address, layout, kind, site);
        if let Some(scheduler) = model::scheduler() {
            scheduler.note(object.access(), "allocates".into());
            scheduler.guarded(object.access(), true);
        }
    }

    /// Checks a read of `address`, if it lies in a tracked allocation.
    #[track_caller]
    pub(super) fn read(address: usize) {
        let Some(memory) = model::memory() else { return };
        let Some((object, _)) = memory.allocation_at(address) else { return };
        check(&object, "reads", false, || memory.allocation_at(address)?.1);
    }

    /// Checks the freeing of `pointer`, and hands its memory to the execution, which deallocates
    /// it when it ends. Returns false, and does nothing, if the allocation is not tracked.
    ///
    /// # Safety
    ///
    /// `pointer` must have come from the global allocator, with this layout. If this returns true,
    /// nobody else may deallocate it.
    #[track_caller]
    pub unsafe fn free(pointer: *mut u8, layout: Layout) -> bool {
        let Some(memory) = model::memory() else { return false };
        let address = pointer.expose_provenance();
        let Some(object) = memory.exact_allocation(address, layout) else {
            return false;
        };
        let site = Location::caller();
        // SAFETY: the caller gives up this allocation, and the record has its address and layout.
        check(&object, "frees", true, || unsafe { memory.free(address, site) });
        true
    }

    /// Makes one use of an allocation a step, and checks it for a use after free and a data race.
    ///
    /// `freed_at` is called after the scheduling point, since another actor may free it there.
    #[track_caller]
    fn check(
        object: &Object,
        verb: &'static str,
        writes: bool,
        freed_at: impl FnOnce() -> Option<Site>,
    ) {
        let access = object.access();
        let scheduler = model::scheduler();
        if let Some(scheduler) = &scheduler {
            scheduler.arrive_commuting(access, Commuting::Counting);
            scheduler.note(access, verb.into());
        }
        if let Some((site, backend)) = freed_at().zip(model::backend()) {
            let label = access.label;
            let file = site.file();
            let line = site.line();
            let message = format!("{verb} {label}, which was freed at {file}:{line}");
            backend.house_rule_broken(USE_AFTER_FREE, message);
            panic!("no run can go on past a use after free");
        }
        scheduler.inspect(|scheduler| scheduler.guarded(access, writes));
    }
}
