//! Reference counting. Each thread reads through its reference and drops it; some clone it first.
//! The last drop writes to the value, which races unless the count orders it after every read.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::{Arc, AtomicUsize, fence, thread};
use super::support::Data;

struct Payload(Data);

impl Drop for Payload {
    fn drop(&mut self) {
        self.0.set(0);
    }
}

fn share<P: Clone + Send + 'static>(
    pointer: P,
    threads: usize,
    cloners: usize,
    read: fn(&P) -> usize,
) {
    let work = move |pointer: P, me: usize| {
        let clone = (me < cloners).then(|| pointer.clone());
        assert_eq!(read(clone.as_ref().unwrap_or(&pointer)), 1);
    };
    let spawn = |me| {
        let pointer = pointer.clone();
        thread::spawn(move || work(pointer, me))
    };
    let handles: Vec<_> = (1..threads).map(spawn).collect();
    work(pointer, 0);
    handles.into_iter().for_each(|handle| handle.join().unwrap());
}

pub(super) fn library(threads: usize, cloners: usize) {
    share(Arc::new(Payload(Data::new(1))), threads, cloners, |payload| payload.0.get());
}

struct Inner {
    references: AtomicUsize,
    payload: Payload,
}

struct Counted(NonNull<Inner>);

// SAFETY: `Inner` is `Send` and `Sync`, and its count is atomic.
#[allow(unsafe_code)]
unsafe impl Send for Counted {}

#[allow(unsafe_code)]
impl Counted {
    fn new(payload: Payload) -> Self {
        let inner = Box::new(Inner { references: AtomicUsize::new(1), payload });
        Self(NonNull::from(Box::leak(inner)))
    }

    fn inner(&self) -> &Inner {
        // SAFETY: This reference is counted, so the allocation has not been freed.
        unsafe { self.0.as_ref() }
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.inner().references.fetch_add(1, Relaxed);
        Self(self.0)
    }
}

#[allow(unsafe_code)]
impl Drop for Counted {
    fn drop(&mut self) {
        if self.inner().references.fetch_sub(1, Release) == 1 {
            fence(Acquire);
            // SAFETY: The pointer came from a box, and this was the last reference to it.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

pub(super) fn handwritten(threads: usize, cloners: usize) {
    share(Counted::new(Payload(Data::new(1))), threads, cloners, |counted| {
        counted.inner().payload.0.get()
    });
}
