//! Each type does what std's does, in every order that its threads can run in.

use std::cell::RefCell;
use std::future::poll_fn;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::task::Poll;

use latchwork_loom as loom;
use loom::cell::{Cell, UnsafeCell};
use loom::future::{AtomicWaker, block_on};
use loom::sync::atomic::{AtomicBool, AtomicI8, AtomicPtr, AtomicUsize, fence};
use loom::sync::{Arc, Barrier, Mutex, Notify, RwLock, mpsc};
use loom::thread;

use crate::{Shared, builder, outcomes, results};

#[test]
fn a_test_with_one_thread_runs_once() {
    let test = || {
        let mut number = AtomicI8::new(127);
        assert_eq!(number.fetch_add(1, Relaxed), 127);
        assert_eq!(number.compare_exchange_weak(-128, 5, AcqRel, Acquire), Ok(-128));
        assert_eq!(number.fetch_update(SeqCst, SeqCst, |it| it.checked_mul(100)), Err(5));
        assert_eq!(number.update(SeqCst, SeqCst, |it| it * 2), 5);
        number.with_mut(|it| *it += 1);
        assert_eq!(number.fetch_max(3, Relaxed), 11);
        assert!(AtomicPtr::<u8>::default().into_inner().is_null());
        let (one, other) = (Cell::new(1), Cell::from(2));
        one.swap(&other);
        one.swap(&one);
        thread::current().unpark();
        thread::park();
        for _ in 0..40 {
            number.load(Relaxed);
            thread::yield_now();
        }
        (one.take(), one.get(), other.into_inner(), number.into_inner())
    };
    assert_eq!(results(&builder(None), test), [(2, 0, 1, 11)]);
    assert_eq!(results(&builder(Some(2)), test), [(2, 0, 1, 11)]);
}

fn store_buffering(barrier: fn()) -> (bool, bool) {
    let flags = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
    let side = move |flags: &[AtomicBool; 2], own: usize| {
        flags[own].store(true, Release);
        barrier();
        flags[1 - own].load(Acquire)
    };
    let theirs = Arc::clone(&flags);
    let other = thread::spawn(move || side(&theirs, 1));
    (side(&flags, 0), other.join().unwrap())
}

#[test]
fn loads_are_stale_unless_a_fence_forbids_it() {
    assert_eq!(outcomes(|| store_buffering(|| ())).len(), 4);
    assert_eq!(
        outcomes(|| store_buffering(|| fence(SeqCst))),
        [(false, true), (true, false), (true, true)]
    );
}

#[test]
fn a_flag_publishes_a_cell() {
    let test = || {
        let shared = Arc::new((Shared(UnsafeCell::new(0)), AtomicBool::new(false)));
        let theirs = Arc::clone(&shared);
        thread::spawn(move || {
            // SAFETY: nobody reads the cell until the flag is set.
            unsafe { *theirs.0.0.get_mut().deref() = 6 };
            theirs.1.store(true, Release);
        });
        // SAFETY: the writer has finished.
        shared.1.load(Acquire).then(|| unsafe { *shared.0.0.get().deref() })
    };
    assert_eq!(outcomes(test), [None, Some(6)]);
}

#[test]
fn locks_are_taken_in_each_order() {
    let test = || {
        let locks = Arc::new((Mutex::new(1), RwLock::new(1)));
        let theirs = Arc::clone(&locks);
        let other = thread::spawn(move || {
            *theirs.0.lock().unwrap() += 1;
            *theirs.1.write().unwrap() += 1;
        });
        *locks.0.lock().unwrap() *= 3;
        let read = *locks.1.read().unwrap();
        other.join().unwrap();
        (Arc::try_unwrap(locks).unwrap().0.into_inner().unwrap(), read)
    };
    assert_eq!(outcomes(test), [(4, 1), (4, 2), (6, 1), (6, 2)]);
}

#[test]
fn a_try_lock_fails_while_the_lock_is_held() {
    let test = || {
        let shared = Arc::new((Mutex::new(()), AtomicUsize::new(0)));
        let theirs = Arc::clone(&shared);
        let other = thread::spawn(move || theirs.0.try_lock().is_ok());
        let held = shared.0.lock().unwrap();
        shared.1.store(1, Relaxed);
        drop(held);
        other.join().unwrap()
    };
    assert_eq!(outcomes(test), [false, true]);
}

#[test]
fn messages_arrive_in_each_order() {
    let test = || {
        let (sender, receiver) = mpsc::channel();
        for (sender, message) in [(sender.clone(), 1), (sender, 2)] {
            thread::spawn(move || sender.send(message).unwrap());
        }
        (receiver.recv().ok(), receiver.recv().ok(), receiver.recv().ok())
    };
    assert_eq!(outcomes(test), [(Some(1), Some(2), None), (Some(2), Some(1), None)]);
}

#[test]
fn either_thread_drops_an_arc_last() {
    struct NotesDropper(std::rc::Rc<RefCell<String>>);

    impl Drop for NotesDropper {
        fn drop(&mut self) {
            *self.0.borrow_mut() =
                format!("{:?} {:?}", thread::current().id(), thread::current().name());
        }
    }

    let test = || {
        let dropper = std::rc::Rc::default();
        let value = Arc::new(NotesDropper(std::rc::Rc::clone(&dropper)));
        let theirs = Arc::clone(&value);
        // Nothing here is `Send`.
        let other = thread::spawn(move || drop(theirs));
        drop(value);
        other.join().unwrap();
        dropper.take()
    };
    assert_eq!(outcomes(test), ["ThreadId(0) None", "ThreadId(1) None"]);
}

#[test]
fn an_arc_can_hold_a_trait_object_and_pass_through_a_pointer() {
    let test = || {
        let value: Arc<dyn Fn() -> u8> = Arc::from_std(std::sync::Arc::new(|| 7));
        let pointer = Arc::into_raw(value);
        // SAFETY: the pointer owns one reference, and then two.
        let (mut one, other) = unsafe {
            Arc::increment_strong_count(pointer);
            (Arc::from_raw(pointer), Arc::from_raw(pointer))
        };
        (Arc::strong_count(&one), Arc::get_mut(&mut one).is_some(), other())
    };
    assert_eq!(outcomes(test), [(2, false, 7)]);
}

#[test]
fn a_barrier_has_one_leader() {
    let test = || {
        let barrier = std::sync::Arc::new(Barrier::new(2));
        let theirs = std::sync::Arc::clone(&barrier);
        let named = thread::Builder::new().name("other".into());
        let other = named.spawn(move || theirs.wait().is_leader()).unwrap();
        assert_eq!(other.thread().name(), Some("other"));
        (barrier.wait().is_leader(), other.join().unwrap())
    };
    assert_eq!(outcomes(test), [(false, true), (true, false)]);
}

#[test]
fn a_notify_wakes_its_waiter_once_for_no_reason() {
    let test = || {
        let shared = Arc::new((Notify::new(), AtomicBool::new(false)));
        let theirs = Arc::clone(&shared);
        thread::spawn(move || {
            theirs.1.store(true, Relaxed);
            theirs.0.notify();
        });
        (0..).take_while(|_| !shared.1.load(Relaxed)).inspect(|_| shared.0.wait()).count()
    };
    assert_eq!(outcomes(test), [0, 1, 2]);
}

#[test]
fn a_future_is_woken_through_an_atomic_waker() {
    let test = || {
        let shared = Arc::new((AtomicWaker::new(), AtomicUsize::new(0)));
        let theirs = Arc::clone(&shared);
        thread::spawn(move || {
            theirs.1.store(9, Relaxed);
            theirs.0.wake();
        });
        block_on(poll_fn(|context| {
            shared.0.register_by_ref(context.waker());
            Some(shared.1.load(Relaxed)).filter(|&it| it > 0).map_or(Poll::Pending, Poll::Ready)
        }))
    };
    assert_eq!(outcomes(test), [9]);
}

#[test]
fn a_lazy_static_is_made_once_in_each_execution() {
    loom::lazy_static! {
        static ref TICKETS: Arc<AtomicUsize> = {
            thread::yield_now();
            Arc::default()
        };
    }
    let test = || {
        let other = thread::spawn(|| TICKETS.fetch_add(1, Relaxed));
        (TICKETS.fetch_add(1, Relaxed), other.join().unwrap())
    };
    assert_eq!(outcomes(test), [(0, 1), (1, 0)]);
}

#[test]
fn only_a_threads_first_use_of_a_lazy_static_is_a_branch() {
    loom::lazy_static! {
        static ref ONE: usize = 1;
    }
    let test = || {
        let sum = || (0..3000).map(|_| *ONE).sum::<usize>();
        let other = thread::spawn(sum);
        sum() + other.join().unwrap()
    };
    assert_eq!(outcomes(test), [6000]);
}

#[test]
fn a_thread_local_is_dropped_before_its_thread_is_joined() {
    struct Counted(RefCell<Option<Arc<AtomicUsize>>>);

    impl Drop for Counted {
        fn drop(&mut self) {
            assert!(COUNTED.try_with(|_| ()).is_err());
            self.0.take().inspect(|drops| _ = drops.fetch_add(1, Relaxed));
        }
    }

    loom::thread_local!(static COUNTED: Counted = const { Counted(RefCell::new(None)) });
    let test = || {
        let drops = Arc::new(AtomicUsize::new(0));
        let theirs = Arc::clone(&drops);
        thread::spawn(|| COUNTED.with(|it| *it.0.borrow_mut() = Some(theirs))).join().unwrap();
        (drops.load(Relaxed), COUNTED.with(|it| it.0.borrow().is_some()))
    };
    assert_eq!(outcomes(test), [(1, false)]);
}

#[test]
fn more_threads_than_looms_limit_may_run() {
    let test = || {
        let threads =
            Vec::from_iter((0..2 * loom::MAX_THREADS).map(|it| thread::spawn(move || it)));
        threads.into_iter().map(|it| it.join().unwrap()).sum::<usize>()
    };
    assert_eq!(results(&builder(None), test), [45]);
}

/// Loom sees nothing of std's `Arc`, so its tests often drop a shared value with no order that it can see.
#[test]
fn a_value_in_one_of_stds_arcs_may_be_dropped_by_either_thread() {
    struct Counter(AtomicUsize, Mutex<()>);

    impl Drop for Counter {
        fn drop(&mut self) {
            self.1.get_mut().unwrap();
            self.0.load(Relaxed);
        }
    }

    let test = || {
        let counter = std::sync::Arc::new(Counter(AtomicUsize::new(0), Mutex::new(())));
        let theirs = std::sync::Arc::clone(&counter);
        let other = thread::spawn(move || {
            *theirs.1.lock().unwrap() = ();
            theirs.0.fetch_add(1, Relaxed)
        });
        let own = counter.0.fetch_add(1, Relaxed);
        drop(counter);
        (own, other.join().unwrap())
    };
    assert_eq!(outcomes(test), [(0, 1), (1, 0)]);
}
