//! The record of what one execution did to memory: its tracked allocations, its `Arc`s and the
//! statics that it used.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::statics::Snapshot;
use super::{Object, Site};
use crate::sync::Label;

/// The rule broken by using or freeing a tracked allocation that was freed.
pub const USE_AFTER_FREE: &str = "use-after-free";
/// The rule broken by a tracked allocation that outlasts the final check.
pub const LEAK: &str = "leak";

struct Allocation {
    layout: Layout,
    object: Arc<Object>,
    made_at: Site,
    /// The line that freed it. The memory stays allocated until the execution ends, so that its
    /// address is not reused and a later use can be recognised.
    freed_at: Option<Site>,
}

#[derive(Default)]
struct Records {
    allocations: BTreeMap<usize, Allocation>,
    /// The identity of each `Arc`'s counts, by the address of its value.
    counts: BTreeMap<usize, Arc<Object>>,
    /// Every address that has been given a number, in the order of first appearance.
    addresses: Vec<usize>,
    statics: Vec<Snapshot>,
}

/// The record of one execution's memory. A harness makes one for each execution, and drops it when
/// none of the execution's code is running any more.
#[derive(Default)]
pub struct Memory {
    records: Mutex<Records>,
    has_allocations: AtomicBool,
    pub(super) restores_statics: bool,
}

impl Memory {
    /// Makes a record that saves each static which the execution uses, for
    /// [`restore_statics`](Self::restore_statics).
    pub fn saving_statics() -> Self {
        let mut memory = Self::default();
        memory.restores_statics = true;
        memory
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the small number that steps show in place of `address`, which differs from run to
    /// run. Null is 0.
    pub(crate) fn number(&self, address: usize) -> u32 {
        let addresses = &mut self.records().addresses;
        if address != 0 && !addresses.contains(&address) {
            addresses.push(address);
        }
        addresses.iter().position(|&known| known == address).map_or(0, |at| at as u32 + 1)
    }

    /// Overwrites each saved static with the bytes that it had before its first use. Returns false,
    /// and leaves them all as they are, if a guard of one is alive or the caller is not alone.
    ///
    /// # Safety
    ///
    /// If `is_alone` returns true, no other thread may use one of this crate's objects in a static
    /// until this returns, and no actor may be suspended in an operation on one.
    pub unsafe fn restore_statics(&self, is_alone: impl FnOnce() -> bool) -> bool {
        let saved = std::mem::take(&mut self.records().statics);
        let can_restore = saved.is_empty() || (is_alone() && !super::statics::has_guards());
        if can_restore {
            // SAFETY: there is no guard, and the caller promises the rest.
            saved.into_iter().rev().for_each(|snapshot| unsafe { snapshot.restore() });
        }
        can_restore
    }

    pub(super) fn saved_statics(&self) -> Vec<std::ops::Range<usize>> {
        self.records().statics.iter().map(Snapshot::place).collect()
    }

    pub(super) fn restore_at_end(&self, snapshot: Snapshot) {
        self.records().statics.push(snapshot);
    }

    /// Returns the identity of the reference counts of the `Arc` whose value is at `address`. If
    /// `is_new`, it replaces that of any earlier `Arc` at the same address.
    pub(crate) fn counts(&self, address: usize, is_new: bool, site: Site) -> Arc<Object> {
        let counts = &mut self.records().counts;
        if is_new {
            counts.remove(&address);
        }
        Arc::clone(counts.entry(address).or_insert_with(|| {
            let object = Object::made_at("Arc", site);
            object.set_incidental(true);
            Arc::new(object)
        }))
    }

    /// Records a new allocation, and returns its identity.
    pub(crate) fn track(
        &self,
        address: usize,
        layout: Layout,
        kind: &'static str,
        made_at: Site,
    ) -> Arc<Object> {
        let object = Arc::new(Object::new(Label::new(kind).at(self.number(address))));
        let allocation = Allocation { layout, object: object.clone(), made_at, freed_at: None };
        self.records().allocations.insert(address, allocation);
        self.has_allocations.store(true, Relaxed);
        object
    }

    fn with_allocation<T>(
        &self,
        address: usize,
        work: impl FnOnce(&mut Allocation) -> T,
    ) -> Option<T> {
        let mut records = self.records();
        let (start, allocation) = records.allocations.range_mut(..=address).next_back()?;
        (address - start < allocation.layout.size()).then(|| work(allocation))
    }

    /// The tracked allocation that `address` lies in, and where it was freed if it was.
    #[inline]
    pub fn allocation_at(&self, address: usize) -> Option<(Arc<Object>, Option<Site>)> {
        if !self.has_allocations.load(Relaxed) {
            return None;
        }
        self.with_allocation(address, |it| (Arc::clone(&it.object), it.freed_at))
    }

    /// Returns the identity of the tracked allocation with exactly this address and layout.
    ///
    /// An address inside a record is not enough to free by. Code that runs with no backend frees a
    /// tracked allocation without updating its record, and the allocator may then put an untracked
    /// allocation of another size in the same place.
    pub(crate) fn exact_allocation(&self, address: usize, layout: Layout) -> Option<Arc<Object>> {
        let records = self.records();
        let allocation = records.allocations.get(&address)?;
        (allocation.layout == layout).then(|| Arc::clone(&allocation.object))
    }

    /// Marks an allocation as freed at `site`, to be deallocated when `self` is dropped. Returns
    /// where it had been freed before, if it had.
    ///
    /// # Safety
    ///
    /// `address` must be a live allocation of the global allocator that nobody else deallocates,
    /// and [`exact_allocation`](Self::exact_allocation) must have found it by its layout.
    pub(crate) unsafe fn free(&self, address: usize, site: Site) -> Option<Site> {
        self.with_allocation(address, |it| it.freed_at.replace(site))?
    }

    /// Describes the allocations that have not been freed, if there are any.
    pub fn leaks(&self) -> Option<String> {
        let Records { allocations, addresses, .. } = &*self.records();
        let oldest_first = addresses.iter().filter_map(|address| allocations.get(address));
        let mut leaked = oldest_first.filter(|allocation| allocation.freed_at.is_none());
        let Allocation { object, made_at, .. } = leaked.next()?;
        let label = object.label();
        let file = made_at.file();
        let line = made_at.line();
        let first = format!("{label}, allocated at {file}:{line}, is never freed");
        Some(match leaked.count() {
            0 => first,
            others => format!("{first}, nor {others} more"),
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let records = self.records();
        for (&address, allocation) in &records.allocations {
            if allocation.freed_at.is_some() {
                let pointer = std::ptr::with_exposed_provenance_mut(address);
                // SAFETY: only `free` sets `freed_at`, and its caller handed over a live allocation
                // with this address and layout.
                unsafe { std::alloc::dealloc(pointer, allocation.layout) };
            }
        }
    }
}
