//! Each kind of fault fails the test by a panic that has loom's words in it.

use std::future::pending;
use std::sync::atomic::Ordering::{self, Acquire, Relaxed, Release};
use std::task::Poll;

use latchwork_loom as loom;
use loom::alloc::{Layout, Track, alloc, dealloc};
use loom::cell::{Cell, UnsafeCell};
use loom::future::block_on;
use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, fence};
use loom::sync::{Arc, Mutex, mpsc};
use loom::thread;

use crate::{Shared, assert_fails, builder, failure_under};

/// Runs the two on one value, side by side.
fn race<T: 'static>(value: T, first: fn(&T), second: fn(&T)) {
    let value = Arc::new(Shared(value));
    let theirs = Arc::clone(&value);
    let other = thread::spawn(move || second(&theirs.0));
    first(&value.0);
    other.join().unwrap();
}

pub(crate) fn lost_update() {
    let count = Arc::new(AtomicUsize::new(0));
    let add = |count: &AtomicUsize| count.store(count.load(Relaxed) + 1, Relaxed);
    let theirs = Arc::clone(&count);
    let other = thread::spawn(move || add(&theirs));
    add(&count);
    other.join().unwrap();
    assert_eq!(
        count.load(Relaxed),
        2,
        "an update was lost, and this sentence is too long for one line of a report"
    );
}

#[test]
#[should_panic(
    expected = "an update was lost, and this sentence is too long for one line of a report\n  left: 1"
)]
fn should_panic_finds_the_words_of_an_assertion() {
    loom::model(lost_update);
}

#[test]
fn a_counterexample_is_shrunk_and_has_the_tests_own_lines() {
    let message = failure_under(&builder(None), lost_update);
    assert!(message.contains("with 1 preemption\n") && !message.contains("stale"), "{message}");
    let steps = Vec::from_iter(message.lines().filter(|it| it.contains("AtomicUsize")));
    assert!(
        steps.len() >= 4 && steps.iter().all(|it| it.contains("interface/failures.rs:")),
        "{message}"
    );
    assert!(message.contains("replay: LATCHWORK_REPLAY=failures::a_counterexample"), "{message}");
}

#[test]
fn a_threads_panic_fails_the_test_whatever_its_joiner_does() {
    assert_fails("on purpose", || _ = thread::spawn(|| panic!("on purpose")).join());
    assert_fails("on purpose", || _ = thread::spawn(|| panic!("on purpose")));
}

#[test]
fn a_panic_that_the_test_catches_is_no_failure() {
    let caught = crate::outcomes(|| {
        thread::spawn(|| std::panic::catch_unwind(|| panic!()).is_err()).join().unwrap()
    });
    assert_eq!(caught, [true]);
}

#[test]
fn a_second_panic_in_a_destructor_does_not_abort() {
    struct Bomb;

    impl Drop for Bomb {
        fn drop(&mut self) {
            thread::yield_now();
            panic!("the second");
        }
    }

    assert_fails("the first", || {
        let _bomb = Bomb;
        panic!("the first");
    });
}

#[test]
fn a_guard_that_aborts_on_a_panic_does_not() {
    struct AbortOnDrop;

    impl Drop for AbortOnDrop {
        fn drop(&mut self) {
            std::process::abort();
        }
    }

    assert_fails("on purpose", || {
        let _guard = AbortOnDrop;
        panic!("on purpose");
    });
}

#[test]
fn a_failure_that_holds_one_of_stds_locks_is_still_reported() {
    static OUTSIDE: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let message = failure_under(&builder(None), || {
        let _held = OUTSIDE.lock();
        race(Cell::new(0), |it| it.set(1), |it| it.set(2));
    });
    assert!(message.starts_with("Causality violation"), "{message}");
}

#[test]
fn unordered_accesses_are_causality_violations() {
    assert_fails("Causality violation: Concurrent write accesses to `UnsafeCell`.", || {
        race(UnsafeCell::new(0), |it| it.with_mut(|_| ()), |it| it.with_mut(|_| ()));
    });
    assert_fails("Causality violation: Concurrent read and write accesses", || {
        race(Cell::new(0), |it| it.set(1), |it| _ = it.get());
    });
    // SAFETY: it is not safe, and the model says so.
    let peek: fn(&AtomicUsize) = |it| _ = unsafe { it.unsync_load() };
    let change: fn(&AtomicUsize) = |it| _ = it.fetch_add(1, Release);
    for (first, second) in [(peek, change), (change, peek)] {
        let message =
            failure_under(&builder(None), move || race(AtomicUsize::new(0), first, second));
        let words = message.lines().next().unwrap();
        assert!(words.contains("atomic store") && words.contains("`unsync_load`"), "{message}");
    }
    builder(None).check(move || race(AtomicUsize::new(0), peek, |it| _ = it.load(Relaxed)));
}

#[test]
fn a_pointer_keeps_its_access_open_until_it_is_dropped() {
    assert_fails("currently reading from cell", || {
        let cell = UnsafeCell::new(0);
        let _reading = cell.get();
        cell.with_mut(|_| ());
    });
    assert_fails("currently writing to cell", || {
        let cell = UnsafeCell::new(0);
        cell.with_mut(|_| cell.with(|_| ()));
    });
    let unlock_then_drop = |(cell, flag): &(UnsafeCell<u8>, AtomicBool)| {
        let _writing = cell.get_mut();
        flag.store(true, Release);
    };
    let read_if_set = |(cell, flag): &(UnsafeCell<u8>, AtomicBool)| {
        _ = flag.load(Acquire).then(|| cell.with(|_| ()))
    };
    builder(None).check(move || {
        race((UnsafeCell::new(0), AtomicBool::new(false)), unlock_then_drop, read_if_set)
    });
    assert_fails("Causality violation", || {
        let flag_too_early = |(cell, flag): &(UnsafeCell<u8>, AtomicBool)| {
            let _writing = cell.get_mut();
            flag.store(true, Release);
            flag.load(Relaxed);
        };
        race((UnsafeCell::new(0), AtomicBool::new(false)), flag_too_early, |(cell, flag)| {
            flag.load(Acquire).then(|| cell.with(|_| ()));
        });
    });
}

fn publish(order: Ordering) {
    let slot = Arc::new(AtomicPtr::new(std::ptr::null_mut()));
    let theirs = Arc::clone(&slot);
    thread::spawn(move || theirs.store(Box::into_raw(Box::new(AtomicUsize::new(1))), order));
    // SAFETY: the box is never freed.
    unsafe { slot.load(Acquire).as_ref() }.inspect(|it| _ = it.load(Relaxed));
}

#[test]
fn making_an_atomic_is_a_write() {
    builder(None).check(|| publish(Release));
    assert_fails("unordered with its creation by thread 1", || publish(Relaxed));
}

/// A count of references by hand. Loom passes it with any orderings, since it checks no drop.
fn count_by_hand(order: Ordering) {
    let shared = Box::into_raw(Box::new((AtomicUsize::new(2), Cell::new(0))));
    // SAFETY: each thread owns one reference, and the last frees the box.
    let finish = move || unsafe {
        (*shared).1.get();
        if (*shared).0.fetch_sub(1, order) == 1 {
            fence(Acquire);
            drop(Box::from_raw(shared));
        }
    };
    thread::spawn(finish);
    finish();
}

#[test]
fn dropping_is_a_write() {
    builder(None).check(|| count_by_hand(Release));
    assert_fails("Causality violation", || count_by_hand(Relaxed));
}

#[test]
fn a_count_that_is_not_modelled_may_decide_who_drops() {
    builder(None).check(|| {
        let count = std::rc::Rc::new(AtomicUsize::new(0));
        let theirs = std::rc::Rc::clone(&count);
        thread::spawn(move || theirs.fetch_add(1, Relaxed));
        count.fetch_add(1, Relaxed);
    });
}

#[test]
fn a_write_through_with_mut_lasts_until_the_call_returns() {
    assert_fails("Causality violation", || {
        let value = Box::into_raw(Box::new(AtomicUsize::new(0)));
        let is_ready = Arc::new(AtomicBool::new(false));
        let theirs = Arc::clone(&is_ready);
        // SAFETY: the box is never freed, and the model reports the race before anything is overwritten.
        thread::spawn(move || theirs.load(Acquire).then(|| unsafe { (*value).load(Relaxed) }));
        // SAFETY: as above.
        unsafe { &mut *value }.with_mut(|_| {
            is_ready.store(true, Release);
            thread::yield_now();
        });
    });
}

#[test]
fn readers_of_a_lock_run_in_each_order() {
    assert_fails("an update was lost", || {
        let count = Arc::new(loom::sync::RwLock::new(std::sync::atomic::AtomicUsize::new(0)));
        let add = |count: &loom::sync::RwLock<std::sync::atomic::AtomicUsize>| {
            let seen = count.read().unwrap().load(Relaxed);
            count.read().unwrap().store(seen + 1, Relaxed);
        };
        let theirs = Arc::clone(&count);
        let other = thread::spawn(move || add(&theirs));
        add(&count);
        other.join().unwrap();
        assert_eq!(count.read().unwrap().load(Relaxed), 2, "an update was lost");
    });
}

#[test]
fn waiting_for_ever_is_a_deadlock() {
    assert_fails("deadlock; threads = ", || {
        let lock_both = |first: &Mutex<()>, second: &Mutex<()>| drop((first.lock(), second.lock()));
        let locks = Arc::new([Mutex::new(()), Mutex::new(())]);
        let theirs = Arc::clone(&locks);
        thread::spawn(move || lock_both(&theirs[1], &theirs[0]));
        lock_both(&locks[0], &locks[1]);
    });
    assert_fails("deadlock", || {
        let lock = Mutex::new(());
        drop((lock.lock(), lock.lock()));
    });
    assert_fails("deadlock", || block_on(pending()));
}

#[test]
fn what_is_never_dropped_is_a_leak() {
    assert_fails("Arc leaked", || std::mem::forget(Arc::new(0)));
    assert_fails("Allocation leaked", || std::mem::forget(Track::new(0)));
    // SAFETY: the layout is not empty.
    assert_fails("Allocation leaked", || _ = unsafe { alloc(Layout::new::<u8>()) });
    assert_fails("Messages leaked", || {
        let (sender, receiver) = mpsc::channel();
        sender.send(1).unwrap();
        std::mem::forget(receiver);
    });
    assert_fails("Arc leaked: a waker", || {
        block_on(std::future::poll_fn(|context| {
            std::mem::forget(context.waker().clone());
            Poll::Ready(())
        }));
    });
    assert_eq!(crate::outcomes(|| Track::new(4).into_inner()), [4]);
}

#[test]
fn freed_memory_cannot_be_used_or_freed_again() {
    fn freed() -> *mut AtomicUsize {
        // SAFETY: the memory is allocated, filled and freed with one layout.
        unsafe {
            let pointer = alloc(Layout::new::<AtomicUsize>()).cast::<AtomicUsize>();
            pointer.write(AtomicUsize::new(0));
            dealloc(pointer.cast(), Layout::new::<AtomicUsize>());
            pointer
        }
    }
    // SAFETY: it is not safe, but the model keeps the memory until the execution ends.
    assert_fails("Use after free", || unsafe { (*freed()).store(1, Relaxed) });
    // SAFETY: it is not safe, and `dealloc` refuses.
    assert_fails("pointer not tracked", || unsafe {
        dealloc(freed().cast(), Layout::new::<AtomicUsize>())
    });
}

#[test]
#[should_panic(expected = "from outside a Loom model")]
fn the_types_do_not_work_outside_a_model() {
    AtomicUsize::new(0);
}

#[test]
fn a_real_thread_cannot_use_the_models_types() {
    assert_fails("Any { .. }", || {
        let flag = AtomicBool::new(false);
        std::thread::scope(|scope| scope.spawn(|| flag.store(true, Release)).join().unwrap());
    });
}

#[test]
fn a_yield_lets_another_thread_into_data_that_is_not_modelled() {
    fn enter_broken_lock((lock, users): &(AtomicBool, std::cell::Cell<u8>)) {
        if !lock.load(Acquire) {
            lock.store(true, Relaxed);
            users.set(users.get() + 1);
            thread::yield_now();
            assert_eq!(users.replace(0), 1, "two threads are inside");
            lock.store(false, Release);
        }
    }
    assert_fails("two threads are inside", || {
        race(Default::default(), enter_broken_lock, enter_broken_lock)
    });
}
