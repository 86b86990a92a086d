//! Tracked allocations, for structures that own raw pointers. Without `model` they are boxes.
//!
//! Allocating and freeing count as writes, and [`deref()`] as a read, as does any operation on an
//! atomic, lock or cell inside. The rules are `data-race`, `use-after-free` and `leak`. No address is
//! reused within an execution, so an ABA mistake shows as the use after free that allows it.
#![allow(unsafe_code)]

/// As `Box::into_raw(Box::new(value))`. Only [`free`] may free it.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub fn allocate<T>(value: T) -> *mut T {
    let pointer = Box::into_raw(Box::new(value));
    #[cfg(feature = "model")]
    tracked::begin(pointer);
    pointer
}

/// As `&*pointer`. The check is made now, and not at later uses of the reference.
///
/// # Safety
///
/// `pointer` came from [`allocate`], and is not freed while the reference lasts.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub unsafe fn deref<'a, T>(pointer: *const T) -> &'a T {
    #[cfg(feature = "model")]
    tracked::touch(pointer.addr(), tracked::Use::Read);
    // SAFETY: the caller's promise.
    unsafe { &*pointer }
}

/// As `*Box::from_raw(pointer)`.
///
/// # Safety
///
/// `pointer` came from [`allocate`], and nobody uses it again.
#[inline]
#[cfg_attr(feature = "model", track_caller)]
pub unsafe fn free<T>(pointer: *mut T) -> T {
    #[cfg(feature = "model")]
    if tracked::touch(pointer.addr(), tracked::Use::Free) {
        // SAFETY: the caller's promise. The memory itself is freed when the execution ends.
        return unsafe { pointer.read() };
    }
    // SAFETY: the caller's promise.
    *unsafe { Box::from_raw(pointer) }
}

#[cfg(feature = "model")]
mod tracked {
    use std::alloc::Layout;
    use std::panic::Location;

    use crate::model::{self, USE_AFTER_FREE, short_type_name};

    #[derive(Clone, Copy, PartialEq, Eq)]
    pub(super) enum Use {
        Read,
        Free,
    }

    #[track_caller]
    pub(super) fn begin<T>(pointer: *mut T) {
        let Some(memory) = model::memory().filter(|_| size_of::<T>() > 0) else { return };
        let address = pointer.expose_provenance();
        let site = Location::caller();
        let object = memory.track(address, Layout::new::<T>(), short_type_name::<T>(), site);
        if let Some(scheduler) = model::scheduler() {
            scheduler.note(object.access(), "allocates".into());
            scheduler.guarded(object.access(), true);
        }
    }

    /// False if the allocation is not tracked.
    #[track_caller]
    pub(super) fn touch(address: usize, how: Use) -> bool {
        let Some(memory) = model::memory() else { return false };
        let Some((object, _)) = memory.allocation_at(address) else { return false };
        let access = object.access();
        let scheduler = model::scheduler();
        let verb = if how == Use::Free { "frees" } else { "reads" };
        if let Some(scheduler) = &scheduler {
            scheduler.arrive(access);
            scheduler.note(access, verb.into());
        }
        let freed_at = match how {
            Use::Read => memory.allocation_at(address).and_then(|(_, freed_at)| freed_at),
            Use::Free => memory.free(address, access.site),
        };
        if let Some((site, backend)) = freed_at.zip(model::backend()) {
            let label = access.label;
            let file = site.file();
            let line = site.line();
            let message = format!("{verb} {label}, which was freed at {file}:{line}");
            backend.house_rule_broken(USE_AFTER_FREE, message);
            panic!("no run can go on past a use after free");
        }
        scheduler.inspect(|scheduler| scheduler.guarded(access, how == Use::Free));
        true
    }
}
