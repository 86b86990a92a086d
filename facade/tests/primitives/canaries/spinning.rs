//! Canaries for loops that spin or yield. A checker must cut short a loop that only waits, and
//! still explore every turn of one that does work.

use latchwork_facade::hint::spin_loop;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{Arc, AtomicBool, AtomicU32, Mutex, mpsc};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::{Breaks, WeaklyBreaks};
use super::{Data, beside, relaxed_if};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes =
        &[Breaks("sync/spin-relaxed", "data-race"), Breaks("sync/spin-never-released", "deadlock")];
    canaries.add("sync/three-spinners", three_spinners, &[], mistakes);
    let mistakes = &[Breaks("sync/park-without-recheck", "deadlock")];
    canaries.add("sync/spin-then-park", spin_then_park, &[], mistakes);
    canaries.add("sync/poll-under-lock", poll_under_lock, &[], &[]);
    canaries.add("sync/yield-while-working", yield_while_working, &["saw 4"], &[]);
    canaries.add("sync/yield-between-sections", yield_between_sections, &["saw 4"], &[]);
    canaries.add("sync/yield-between-sends", yield_between_sends, &["saw 4"], &[]);
    canaries.add("sync/yield-between-clones", yield_between_clones, &["saw 6"], &[]);
    let mistakes = &[WeaklyBreaks("sync/yield-trusted-to-order", "assertion")];
    canaries.add("sync/read-again-after-yield", read_again_after_yield, &[], mistakes);
}

fn three_spinners() {
    let is_locked = AtomicBool::new(false);
    let data = Data::default();
    let add = || {
        while is_locked.swap(true, relaxed_if(seeded_bug!("sync/spin-relaxed"), Acquire)) {
            spin_loop();
        }
        data.set(data.get() + 1);
        is_locked.store(seeded_bug!("sync/spin-never-released"), Release);
    };
    beside(add, || beside(add, add));
    assert_eq!(data.get(), 3);
}

/// The mistake comes after a hundred turns of the loop, and shows only if the other thread runs
/// just then.
fn spin_then_park() {
    let is_ready = AtomicBool::new(false);
    let is_parking = AtomicBool::new(false);
    let sleeper = thread::current();
    let wake = || {
        is_ready.store(true, SeqCst);
        if is_parking.load(SeqCst) {
            sleeper.unpark();
        }
    };
    beside(wake, || {
        for _ in 0..100 {
            if is_ready.load(SeqCst) {
                return;
            }
            spin_loop();
        }
        is_parking.store(true, SeqCst);
        if seeded_bug!("sync/park-without-recheck") {
            thread::park();
        }
        while !is_ready.load(SeqCst) {
            thread::park();
        }
    });
}

fn poll_under_lock() {
    let queue = Mutex::new(Vec::new());
    let take = || {
        loop {
            if let Some(item) = queue.lock().pop() {
                return item;
            }
            thread::yield_now();
        }
    };
    assert_eq!(beside(|| queue.lock().push(1), take).1, 1);
}

/// A loop that yields but makes progress can be preempted on any turn.
fn yield_while_working() {
    let count = AtomicU32::new(0);
    let work = || (0..5).for_each(|_| (count.fetch_add(1, Relaxed), thread::yield_now()).1);
    if beside(work, || count.fetch_add(0, Relaxed)).1 == 4 {
        mark!("saw 4");
    }
    assert_eq!(count.into_inner(), 5);
}

/// The loop's turns differ only in what they do under the lock, which still counts as progress.
fn yield_between_sections() {
    let latest = Mutex::new(0);
    let work = || (0..6).for_each(|n| (*latest.lock() = n, thread::yield_now()).1);
    if beside(work, || *latest.lock()).1 == 4 {
        mark!("saw 4");
    }
    assert_eq!(latest.into_inner(), 5);
}

fn yield_between_sends() {
    let (sender, receiver) = mpsc::channel();
    let work = || (0..6).for_each(|n| (sender.send(n).unwrap(), thread::yield_now()).1);
    let early = beside(work, || receiver.try_iter().count()).1;
    if early == 4 {
        mark!("saw 4");
    }
    assert_eq!(early + receiver.try_iter().count(), 6);
}

fn yield_between_clones() {
    let shared = Arc::new(());
    let work = || Vec::from_iter((0..6).map(|_| (shared.clone(), thread::yield_now())));
    if beside(work, || Arc::strong_count(&shared)).1 == 6 {
        mark!("saw 6");
    }
}

fn read_again_after_yield() {
    let data = AtomicU32::new(0);
    let is_ready = AtomicBool::new(false);
    let order = relaxed_if(seeded_bug!("sync/yield-trusted-to-order"), Release);
    let look = || data.load(Relaxed);
    beside(
        || (data.store(1, Relaxed), is_ready.store(true, order)),
        || {
            look();
            let was_ready = is_ready.load(Acquire);
            thread::yield_now();
            assert!(look() == 1 || !was_ready);
        },
    );
}
