//! Canaries for spawned tasks, wakers, and polls that nothing has asked for.

use std::future::poll_fn;
use std::task::Poll;

use latchwork_facade::future::{ArcWake, block_on, spawn, waker};
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{Arc, AtomicBool, AtomicU32};
use latchwork_facade::{seeded_bug, thread};

use super::Mistake::Breaks;
use super::{Data, beside};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[
        Breaks("sync/read-before-await", "data-race"),
        Breaks("sync/task-never-woken", "deadlock"),
    ];
    canaries.add("sync/task", awaited, &[], mistakes);
    let mistakes = &[Breaks("sync/second-poll-trusted", "assertion")];
    canaries.add("sync/task-polled-spuriously", polled_spuriously, &[], mistakes);
    let mistakes = &[Breaks("sync/waker-forgotten", "leak")];
    canaries.add("sync/task-waker", counted_waker, &[], mistakes);
}

fn awaited() {
    let data = Arc::new(Data::default());
    let shared = Arc::clone(&data);
    let task = spawn(async move {
        shared.set(1);
        if seeded_bug!("sync/task-never-woken") {
            std::future::pending::<()>().await;
        }
        7
    });
    if seeded_bug!("sync/read-before-await") {
        data.get();
    }
    assert_eq!(block_on(async { task.await.unwrap() + data.get() }), 8);
}

/// Being polled again does not mean that the waker was called.
fn polled_spuriously() {
    let is_done = Arc::new(AtomicBool::new(false));
    let mut worker = None;
    block_on(poll_fn(|context| {
        let is_trusting = worker.is_some() && seeded_bug!("sync/second-poll-trusted");
        worker.get_or_insert_with(|| {
            let is_done = Arc::clone(&is_done);
            let waker = context.waker().clone();
            thread::spawn(move || (is_done.store(true, Release), waker.wake()))
        });
        if is_trusting || is_done.load(Acquire) { Poll::Ready(()) } else { Poll::Pending }
    }));
    assert!(is_done.load(Relaxed));
    worker.unwrap().join().unwrap();
}

/// A checker sees the references that wakers hold.
fn counted_waker() {
    struct Wakes(AtomicU32);

    impl ArcWake for Wakes {
        fn wake_by_ref(this: &Arc<Self>) {
            this.0.fetch_add(1, Relaxed);
        }
    }

    let wakes = Arc::new(Wakes(AtomicU32::new(0)));
    let own = waker(Arc::clone(&wakes));
    let other = own.clone();
    beside(move || other.wake(), || own.wake_by_ref());
    assert_eq!(wakes.0.load(Relaxed), 2);
    if seeded_bug!("sync/waker-forgotten") {
        std::mem::forget(own);
    }
}
