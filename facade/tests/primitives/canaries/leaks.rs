//! Canaries for leaked `Arc`s, and for those that rightly outlast an execution.

use std::cell::RefCell;

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{Arc, AtomicU32, LazyLock, Mutex, Weak};
use latchwork_facade::{seeded_bug, thread_local};

use super::Mistake::Breaks;
use super::beside;
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[
        Breaks("sync/arc-cycle-kept", "leak"),
        Breaks("sync/arc-forgotten", "leak"),
        Breaks("sync/arc-left-raw", "leak"),
    ];
    canaries.add("sync/leak-none", every_way_out, &[], mistakes);
    canaries.add("sync/leak-thread-local", in_a_thread_local, &[], &[]);
    // Elsewhere a checker cannot tell that an object is in a static.
    if cfg!(target_os = "linux") {
        canaries.add("sync/leak-static-lock", in_a_static_lock, &[], &[]);
        canaries.add("sync/leak-static-lazy", in_a_lazy_static, &[], &[]);
        let mistakes = &[Breaks("sync/arc-forgotten-beside-statics", "leak")];
        canaries.add("sync/leak-static-numbers", beside_static_numbers, &[], mistakes);
    }
}

fn every_way_out() {
    struct Node(Mutex<Option<Arc<Node>>>);

    let node = Arc::new(Node(Mutex::new(None)));
    beside(|| *node.0.lock() = Some(Arc::clone(&node)), || drop(node.0.lock()));
    if !seeded_bug!("sync/arc-cycle-kept") {
        node.0.lock().take();
    }

    let mut moved = Arc::new_cyclic(|_: &Weak<u32>| 1);
    let weak = Arc::downgrade(&moved);
    let upgraded = weak.upgrade();
    if seeded_bug!("sync/arc-forgotten") {
        std::mem::forget(upgraded)
    } else {
        drop(upgraded)
    }
    *Arc::make_mut(&mut moved) += 1;
    assert_eq!(Arc::try_unwrap(moved), Ok(2));

    let raw = Arc::into_raw(Arc::<[u8]>::from([1, 2]));
    // SAFETY: the pointer owns one reference, and then two.
    unsafe {
        Arc::increment_strong_count(raw);
        assert_eq!(*Arc::from_raw(raw), [1, 2]);
        if !seeded_bug!("sync/arc-left-raw") {
            Arc::decrement_strong_count(raw);
        }
    }
}

fn in_a_thread_local() {
    thread_local!(static KEPT: RefCell<Option<Arc<AtomicU32>>> = const { RefCell::new(None) });
    let count = Arc::new(AtomicU32::new(0));
    let keep = || (KEPT.set(Some(Arc::clone(&count))), count.fetch_add(1, Relaxed));
    beside(keep, keep);
    assert_eq!(count.load(Relaxed), 2);
}

fn in_a_static_lock() {
    static LATEST: Mutex<Option<Arc<u32>>> = Mutex::new(None);
    beside(|| *LATEST.lock() = Some(Arc::new(1)), || *LATEST.lock() = Some(Arc::new(2)));
    assert!(LATEST.lock().is_some());
}

fn in_a_lazy_static() {
    static SHARED: LazyLock<Arc<u32>> = LazyLock::new(|| Arc::new(1));
    assert_eq!(beside(|| **SHARED, || **SHARED), (1, 1));
}

/// A static that cannot own an `Arc` excuses no leak.
fn beside_static_numbers() {
    static LOCKED: Mutex<u32> = Mutex::new(0);
    static ATOMIC: AtomicU32 = AtomicU32::new(0);
    let number = Arc::new(1);
    let store = || (*LOCKED.lock() = *number, ATOMIC.store(*number, Relaxed));
    beside(store, store);
    if seeded_bug!("sync/arc-forgotten-beside-statics") {
        std::mem::forget(number);
    }
}
