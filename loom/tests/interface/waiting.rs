//! Loops and waits: each that loom finishes is finished, and the spurious events that it lacks are tried.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use latchwork_loom as loom;
use loom::sync::atomic::{AtomicBool, AtomicUsize};
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;

use crate::{assert_fails, builder, failure_under, outcomes};

/// Returns a flag that another thread sets.
fn flag_set_later() -> Arc<AtomicBool> {
    let flag = Arc::new(AtomicBool::new(false));
    let theirs = Arc::clone(&flag);
    thread::spawn(move || theirs.store(true, Release));
    flag
}

#[test]
fn a_loop_that_waits_ends_with_a_hint_or_without() {
    fn wait(hint: fn()) -> bool {
        let flag = flag_set_later();
        while !flag.load(Acquire) {
            hint();
        }
        flag.load(Relaxed)
    }
    assert_eq!(outcomes(|| wait(loom::hint::spin_loop)), [true]);
    assert_eq!(outcomes(|| wait(|| ())), [true]);
}

#[test]
fn a_queue_can_be_polled_under_its_lock() {
    let test = || {
        let queue = Arc::new(Mutex::new(Vec::new()));
        for item in [1, 2] {
            let queue = Arc::clone(&queue);
            thread::spawn(move || queue.lock().unwrap().push(item));
        }
        loop {
            if let Some(item) = queue.lock().unwrap().pop() {
                return item;
            }
            thread::yield_now();
        }
    };
    assert_eq!(outcomes(test), [1, 2]);
}

#[test]
fn what_follows_a_long_loop_is_explored() {
    assert_fails("an update was lost", || {
        let flag = AtomicBool::new(false);
        thread::spawn(|| ()).join().unwrap();
        for _ in 0..1500 {
            flag.load(Relaxed);
            thread::yield_now();
        }
        crate::failures::lost_update();
    });
}

#[test]
fn a_loop_may_watch_the_real_clock() {
    let test = || {
        let flag = AtomicBool::new(false);
        let start = Instant::now();
        while !flag.load(Acquire) && start.elapsed() < Duration::from_millis(20) {
            thread::yield_now();
        }
        flag.into_inner()
    };
    assert_eq!(outcomes(test), [false]);
}

#[test]
fn a_loop_that_nobody_ends_fails_in_looms_words() {
    let message = failure_under(&builder(Some(0)), || {
        let flag = AtomicBool::new(false);
        while !flag.load(Acquire) {
            thread::yield_now();
        }
    });
    assert!(
        message.starts_with("deadlock; Model exceeded maximum number of branches"),
        "{message}"
    );
    assert_fails("Model exceeded maximum number of branches", || {
        let count = AtomicUsize::new(0);
        loop {
            count.fetch_add(1, Relaxed);
        }
    });
}

/// Returns what the waiter finds, after it has waited at most `max_waits` times.
fn wait_on_condvar(max_waits: usize) -> bool {
    let shared = Arc::new((Mutex::new(false), Condvar::new()));
    let theirs = Arc::clone(&shared);
    thread::spawn(move || {
        *theirs.0.lock().unwrap() = true;
        theirs.1.notify_one();
    });
    let mut is_ready = shared.0.lock().unwrap();
    for _ in 0..max_waits {
        if !*is_ready {
            let (guard, result) = shared.1.wait_timeout(is_ready, Duration::ZERO).unwrap();
            assert!(!result.timed_out());
            is_ready = guard;
        }
    }
    *is_ready
}

#[test]
fn a_condvar_wakes_spuriously_and_never_times_out() {
    assert_eq!(outcomes(|| wait_on_condvar(usize::from(u8::MAX))), [true]);
    assert_eq!(outcomes(|| wait_on_condvar(1)), [false, true]);
}

#[test]
fn a_weak_compare_and_swap_fails_spuriously_beside_another_thread() {
    let test = || {
        let count = AtomicUsize::new(0);
        thread::spawn(|| ());
        count.compare_exchange_weak(0, 1, Relaxed, Relaxed)
    };
    assert_eq!(outcomes(test), [Ok(0), Err(0)]);
}
