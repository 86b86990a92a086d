//! What an execution's `Memory` frees and resets when it is dropped, and what it must leave alone.
#![cfg(all(feature = "model", target_os = "linux"))]
#![allow(unsafe_code, reason = "raw allocations and the reset of statics are the subject")]

use std::rc::Rc;
use std::sync::Arc;

use latchwork_facade::alloc::{allocate, free};
use latchwork_facade::model::{self, Backend, Memory, Scheduler, Site};
use latchwork_facade::sync::OnceLock;

/// A backend that does nothing but offer a `Memory`.
struct MemoryOnly(Arc<Memory>);

impl Backend for MemoryOnly {
    fn scheduler(self: Rc<Self>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    fn actor(&self) -> usize {
        0
    }

    fn is_armed(&self, _: &str) -> bool {
        false
    }

    fn mark(&self, _: &'static str, _: Site) {}

    fn random(&self) -> u64 {
        0
    }

    fn house_rule_broken(&self, rule: &'static str, message: String) {
        panic!("{rule}: {message}");
    }

    fn memory(&self) -> Option<&Arc<Memory>> {
        Some(&self.0)
    }
}

fn under<T>(memory: &Arc<Memory>, work: impl FnOnce() -> T) -> T {
    model::install(Some(Rc::new(MemoryOnly(Arc::clone(memory)))));
    let result = work();
    model::install(None);
    result
}

#[test]
fn a_reference_from_a_static_once_lock_outlives_the_reset() {
    static CELL: OnceLock<u64> = OnceLock::new();
    let memory = Arc::new(Memory::saving_statics());
    let first = under(&memory, || CELL.get_or_init(|| 1));
    // SAFETY: only this thread uses the static.
    assert!(unsafe { memory.restore_statics(|| true) });
    assert_eq!(*CELL.get_or_init(|| 2), 2);
    assert_eq!(*first, 1);
}

#[test]
fn an_untracked_allocation_is_not_freed_by_the_record_of_an_earlier_one() {
    let memory = Arc::new(Memory::default());
    let tracked = under(&memory, || allocate([0_u8; 1000]));
    // SAFETY: it came from `allocate`, and is not used again.
    unsafe { free(tracked) };
    // The allocator is likely to reuse the address, of which `memory` still has a record.
    let untracked = allocate([0_u8; 999]);
    // SAFETY: as above.
    under(&memory, || unsafe { free(untracked) });
    assert!(memory.leaks().is_some(), "the earlier record was marked as freed");
}
