//! The record of what one execution did to memory: its tracked allocations, its `Arc`s and the
//! statics that it used.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::statics::Snapshot;
use super::{Object, Site};
use crate::sync::Label;

/// The rule broken by using or freeing a tracked allocation that was freed.
pub const USE_AFTER_FREE: &str = "use-after-free";
/// The rule broken by a tracked allocation or an `Arc` that outlasts the final check.
pub const LEAK: &str = "leak";

struct Allocation {
    layout: Layout,
    object: Arc<Object>,
    made_at: Site,
    /// The line that freed it. The memory stays allocated until the execution ends, so that its
    /// address is not reused and a later use can be recognised.
    freed_at: Option<Site>,
}

/// What an execution knows of one `Arc`'s reference counts.
pub(crate) struct Counts {
    /// Stands for both counts in steps. Dropping a strong reference releases it.
    pub object: Object,
    /// Dropping a weak reference releases it.
    pub weak_drops: Object,
    pub has_weak_drops: AtomicBool,
    /// How many strong references exist, if this execution made the `Arc`. Otherwise it is zero.
    references: AtomicUsize,
    /// Whether the last strong reference has gone, so that the address may be used again.
    has_ended: AtomicBool,
}

impl Counts {
    fn new(site: Site) -> Self {
        let object = Object::made_at("Arc", site);
        let weak_drops = object.part();
        object.set_incidental(true);
        weak_drops.set_incidental(true);
        let has_weak_drops = false.into();
        Self { object, weak_drops, has_weak_drops, references: 0.into(), has_ended: false.into() }
    }

    /// Records that no strong reference is left.
    pub(crate) fn end(&self) {
        self.set_references(0);
        self.has_ended.store(true, Relaxed);
    }

    pub(crate) fn set_references(&self, count: usize) {
        self.references.store(count, Relaxed);
    }

    /// Does nothing if the references are not being counted.
    pub(crate) fn add_references(&self, change: isize) {
        let changed = |count: usize| (count > 0).then(|| count.wrapping_add_signed(change));
        _ = self.references.try_update(Relaxed, Relaxed, changed);
    }
}

#[derive(Default)]
struct Records {
    allocations: BTreeMap<usize, Allocation>,
    /// Each `Arc`'s counts, by the address of its value.
    counts: BTreeMap<usize, Arc<Counts>>,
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
    /// Whether the execution has used a static that can own an `Arc`.
    has_owning_static: AtomicBool,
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

    pub(super) fn note_owning_static(&self) {
        self.has_owning_static.store(true, Relaxed);
    }

    /// Records a new `Arc`, whose value is at `address`, in place of any earlier one there.
    pub(crate) fn new_counts(&self, address: usize, site: Site) -> Arc<Counts> {
        let counts = Arc::new(Counts::new(site));
        self.records().counts.insert(address, Arc::clone(&counts));
        counts
    }

    /// Returns the counts of the `Arc` whose value is at `address`, for the holder of a strong or a
    /// weak reference. If it was made outside the execution, steps name it by the `site` of its
    /// first use.
    pub(crate) fn counts(&self, address: usize, is_strong: bool, site: Site) -> Arc<Counts> {
        let mut records = self.records();
        let counts = records.counts.entry(address).or_insert_with(|| Counts::new(site).into());
        // An `Arc` that was made unobserved has taken the address of one that has ended.
        if is_strong && counts.has_ended.load(Relaxed) {
            *counts = Counts::new(site).into();
        }
        Arc::clone(counts)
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

    /// Describes the allocations that have not been freed, or else the `Arc`s, if there are any.
    pub fn leaks(&self) -> Option<String> {
        self.leaked_allocations().or_else(|| self.leaked_arcs())
    }

    /// Moving an `Arc` is no operation, so one that a static holds cannot be told from one that is
    /// lost. None is reported if the execution has used a static that could hold one.
    fn leaked_arcs(&self) -> Option<String> {
        if self.has_owning_static.load(Relaxed) {
            return None;
        }
        let records = self.records();
        let leaked = records.counts.values().filter(|counts| counts.references.load(Relaxed) > 0);
        let sites = leaked.filter_map(|counts| counts.object.origin());
        // Addresses differ from run to run, so they must not decide which one is named.
        let (file, line) = sites.clone().map(|site| (site.file(), site.line())).min()?;
        let first = format!("the Arc made at {file}:{line} is never freed");
        Some(and_others(first, sites.count() - 1))
    }

    fn leaked_allocations(&self) -> Option<String> {
        let Records { allocations, addresses, .. } = &*self.records();
        let oldest_first = addresses.iter().filter_map(|address| allocations.get(address));
        let mut leaked = oldest_first.filter(|allocation| allocation.freed_at.is_none());
        let Allocation { object, made_at, .. } = leaked.next()?;
        let label = object.label();
        let file = made_at.file();
        let line = made_at.line();
        let first = format!("{label}, allocated at {file}:{line}, is never freed");
        Some(and_others(first, leaked.count()))
    }
}

fn and_others(first_leak: String, others: usize) -> String {
    if others == 0 { first_leak } else { format!("{first_leak}, nor {others} more") }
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
