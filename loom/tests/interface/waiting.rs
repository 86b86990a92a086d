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
fn a_loop_may_wait_on_a_flag_of_std() {
    let test = || {
        let flag = std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0));
        let theirs = std::sync::Arc::clone(&flag);
        thread::spawn(move || {
            while theirs.compare_exchange(1, 2, Relaxed, Relaxed).is_err() {
                thread::yield_now();
            }
        });
        thread::yield_now();
        flag.store(1, Relaxed);
        while flag.load(Relaxed) == 1 {
            thread::yield_now();
        }
        flag.load(Relaxed)
    };
    assert_eq!(outcomes(test), [2]);
}

#[test]
fn a_thread_that_keeps_yielding_lets_the_others_finish() {
    let test = || {
        let flag = flag_set_later();
        let is_set = (0..10).any(|_| {
            thread::yield_now();
            flag.load(Acquire)
        });
        assert!(is_set);
    };
    assert_eq!(outcomes(test), [()]);
}

#[test]
fn a_race_is_found_although_a_yield_would_hide_it() {
    assert_fails("Causality violation", || {
        let shared = Arc::new(crate::Shared((loom::cell::Cell::new(0), AtomicBool::new(false))));
        let theirs = Arc::clone(&shared);
        thread::spawn(move || {
            theirs.0.0.set(1);
            theirs.0.1.store(true, Release);
        });
        // It gives up, and reads the cell anyway.
        _ = (0..40).any(|_| {
            loom::hint::spin_loop();
            shared.0.1.load(Acquire)
        });
        shared.0.0.get();
    });
}

#[test]
fn two_threads_that_wait_do_not_starve_a_third() {
    let test = || {
        let flag = Arc::new(AtomicBool::new(false));
        let wait = |flag: Arc<AtomicBool>| {
            while !flag.load(Acquire) {
                thread::yield_now();
            }
            flag.load(Relaxed)
        };
        let (for_waiter, for_writer) = (Arc::clone(&flag), Arc::clone(&flag));
        thread::spawn(move || wait(for_waiter));
        thread::spawn(move || for_writer.store(true, Release));
        wait(flag)
    };
    assert_eq!(outcomes(test), [true]);
}

#[test]
fn each_turn_of_a_loop_that_only_reads_is_raced() {
    let test = || {
        let flag = flag_set_later();
        (0..20).position(|_| flag.load(Acquire)).unwrap_or(20)
    };
    assert_eq!(outcomes(test), Vec::from_iter(0..=20));
}

#[test]
fn each_turn_of_a_loop_that_works_under_a_lock_is_raced() {
    assert_fails("the count is 7", || {
        let count = Arc::new(Mutex::new(0));
        let theirs = Arc::clone(&count);
        thread::spawn(move || {
            for _ in 0..12 {
                *theirs.lock().unwrap() += 1;
                thread::yield_now();
            }
        });
        for _ in 0..12 {
            let seen = *count.lock().unwrap();
            assert!(seen != 7, "the count is {seen}");
            thread::yield_now();
        }
    });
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
        for _ in 0..400 {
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
    assert!(message.starts_with("Model exceeded maximum number of branches"), "{message}");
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

/// The main thread must be preempted before its load, which conflicts with nothing, so that the turn
/// which the yield forces on it does not take the lock.
#[test]
fn a_thread_can_win_a_lock_after_it_has_yielded() {
    let message = failure_under(&builder(Some(2)), || {
        let (unshared, first) = (AtomicUsize::new(0), Arc::new(Mutex::new(None)));
        let theirs = Arc::clone(&first);
        thread::spawn(move || {
            thread::yield_now();
            theirs.lock().unwrap().get_or_insert("the other");
        });
        unshared.load(Relaxed);
        assert_eq!(*first.lock().unwrap().get_or_insert("main"), "main");
    });
    assert!(message.contains("the other"), "{message}");
}

#[test]
fn a_thread_that_blocks_on_a_preempted_holder_lets_a_third_run() {
    let message = failure_under(&builder(Some(1)), || {
        let shared = std::rc::Rc::new((AtomicUsize::new(0), Mutex::new(AtomicUsize::new(0))));
        let draw = |shared: &(AtomicUsize, _)| shared.0.fetch_add(1, Relaxed);
        let (second, third) = (shared.clone(), shared.clone());
        let second = thread::spawn(move || {
            let ticket = draw(&second);
            drop(second.1.lock());
            draw(&second);
            ticket
        });
        let third = thread::spawn(move || draw(&third));
        let ticket = draw(&shared);
        shared.1.lock().unwrap().load(Relaxed);
        draw(&shared);
        assert_ne!([ticket, second.join().unwrap(), third.join().unwrap()], [0, 1, 2]);
    });
    assert!(message.contains("with 1 preemption"), "{message}");
}

/// A swap could take effect before the store that has ended the wait, and so could each one after it.
#[test]
fn a_loop_that_waits_by_writing_ends() {
    fn count_under_spinlock(hint: fn()) -> usize {
        let shared = Arc::new((AtomicBool::new(false), AtomicUsize::new(0)));
        let add = move |(is_locked, count): &(AtomicBool, AtomicUsize)| {
            while is_locked.swap(true, Acquire) {
                hint();
            }
            count.store(count.load(Relaxed) + 1, Relaxed);
            is_locked.store(false, Release);
        };
        let theirs = Arc::clone(&shared);
        let other = thread::spawn(move || add(&theirs));
        add(&shared);
        other.join().unwrap();
        shared.1.load(Relaxed)
    }
    assert_eq!(outcomes(|| count_under_spinlock(loom::hint::spin_loop)), [2]);
    assert_eq!(outcomes(|| count_under_spinlock(|| ())), [2]);
}

#[test]
fn two_threads_may_wait_by_writing_the_same_atomic() {
    let test = || {
        let turns = Arc::new(AtomicUsize::new(0));
        let wait = |turns: Arc<AtomicUsize>| {
            thread::spawn(move || {
                while turns.fetch_add(2, Relaxed).is_multiple_of(2) {
                    thread::yield_now();
                }
            })
        };
        let waiters = [Arc::clone(&turns), Arc::clone(&turns)].map(wait);
        thread::yield_now();
        turns.store(1, Relaxed);
        waiters.into_iter().for_each(|it| it.join().unwrap());
        turns.load(Relaxed)
    };
    assert_eq!(outcomes(test), [5]);
}
