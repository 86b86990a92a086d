//! What `dpor` says of small programs: how many executions each has, and that the verdict is right.
#![allow(unsafe_code, reason = "a hand-written `Arc` is the subject")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::hint::spin_loop;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{Arc, AtomicBool, AtomicPtr, AtomicU32, Condvar, Mutex, RwLock, mpsc};
use latchwork_facade::thread;
use latchwork_harness::{Checker, JobResult, Scenario, Verdict};

/// Another package of the workspace may have turned the harness's own allocator off.
#[cfg(feature = "custom-allocator")]
#[global_allocator]
static ALLOCATOR: latchwork_harness::Allocator<std::alloc::System> =
    latchwork_harness::Allocator(std::alloc::System);

type Body = fn();

fn exhaustively(body: impl Fn() + Send + Sync + 'static) -> JobResult {
    Scenario::of("program", body).dpor().run_here(Checker::Dpor)
}

/// Requires that both the full search and the default one fail, with these words.
#[track_caller]
fn assert_fails(body: Body, words: &str) {
    for scenario in [Scenario::of("program", body).dpor(), Scenario::of("program", body)] {
        let panic =
            catch_unwind(AssertUnwindSafe(|| scenario.run_here(Checker::Dpor))).unwrap_err();
        let story = panic.downcast_ref::<String>().unwrap();
        let story = Vec::from_iter(story.split_whitespace()).join(" ");
        assert!(story.contains(words), "{story}");
    }
}

/// Runs `work` in this many threads, each with its number.
fn in_threads(count: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        let work = &work;
        (0..count).for_each(|number| _ = scope.spawn(move || work(number)));
    });
}

#[test]
fn each_order_of_critical_sections_is_one_execution() {
    let result = exhaustively(|| {
        let total = Mutex::new(0);
        in_threads(4, |_| *total.lock() += 1);
        assert_eq!(total.into_inner(), 4);
    });
    assert_eq!((result.verdict, result.executions), (Verdict::Exhaustive, 24));
}

#[test]
fn a_blocking_receive_adds_no_execution() {
    let result = exhaustively(|| {
        let (sender, receiver) = mpsc::channel();
        let producer = thread::spawn(move || (0..20).for_each(|n| sender.send(n).unwrap()));
        assert!(receiver.iter().eq(0..20));
        producer.join().unwrap();
    });
    assert_eq!((result.verdict, result.executions), (Verdict::Exhaustive, 1));
}

#[test]
fn reference_counts_add_executions_only_if_somebody_can_tell() {
    let executions = |keeps_own: bool| {
        let body = move || {
            let own = Arc::new(AtomicU32::new(0));
            let read = |shared: Arc<AtomicU32>| thread::spawn(move || shared.load(Relaxed));
            let readers = [own.clone(), own.clone()].map(read);
            let _kept = keeps_own.then_some(own);
            readers.into_iter().for_each(|reader| _ = reader.join().unwrap());
        };
        exhaustively(body).executions
    };
    // If main does not keep its reference, any of the three drops may be the last.
    assert_eq!([executions(true), executions(false)], [1, 6]);
}

#[test]
fn forty_threads_and_a_long_history_are_within_limits() {
    let result = exhaustively(|| {
        let words = [(); 40].map(|()| AtomicU32::new(0));
        in_threads(40, |number| words[number].store(1, Relaxed));
        assert!(words.iter().all(|word| word.load(Relaxed) == 1));
    });
    assert_eq!((result.verdict, result.executions), (Verdict::Exhaustive, 1));

    let result = exhaustively(|| {
        let count = AtomicU32::new(0);
        in_threads(2, |number| match number {
            0 => (0..300).for_each(|_| _ = count.fetch_add(1, Relaxed)),
            _ => _ = count.load(Relaxed),
        });
    });
    assert_eq!((result.verdict, result.executions), (Verdict::Exhaustive, 301));
}

#[test]
fn a_waiting_loop_exits_at_once_or_after_one_turn() {
    let result = exhaustively(|| {
        let is_ready = AtomicBool::new(false);
        in_threads(2, |number| match number {
            0 => {
                while !is_ready.load(Acquire) {
                    spin_loop();
                }
            }
            _ => is_ready.store(true, Release),
        });
    });
    assert_eq!((result.verdict, result.executions), (Verdict::Bounded, 2));
    assert_eq!(result.limits, ["waiting loops run alone for 1024 turns"]);
}

/// Spins for `turns`, and then sleeps without looking again under the lock.
fn spin_then_sleep(turns: u32) {
    let is_ready = AtomicBool::new(false);
    let lock = Mutex::new(());
    let changed = Condvar::new();
    in_threads(2, |number| {
        if number == 0 {
            is_ready.store(true, Release);
            let _held = lock.lock();
            changed.notify_all();
        } else if !(0..turns).any(|_| (is_ready.load(Acquire), spin_loop()).0) {
            changed.wait(&mut lock.lock());
        }
    });
}

#[test]
fn the_slow_path_after_a_thousand_turns_is_raced() {
    assert_fails(|| spin_then_sleep(3), "broken rule deadlock");
    assert_fails(|| spin_then_sleep(1000), "broken rule deadlock");
}

#[test]
fn each_turn_of_a_short_loop_is_explored() {
    let body = || {
        let word = AtomicU32::new(0);
        in_threads(2, |number| match number {
            0 => word.store(1, SeqCst),
            _ => {
                let seen = [(); 5].map(|()| (word.load(SeqCst), thread::yield_now()).0);
                assert_ne!(seen, [0, 0, 0, 0, 1]);
            }
        });
    };
    assert_fails(body, "left: [0, 0, 0, 0, 1]");
}

#[test]
fn a_loop_that_can_never_end_is_reported() {
    let body = || {
        let word = AtomicU32::new(0);
        in_threads(2, |number| match number {
            0 => (1..=2).for_each(|value| word.store(value, Release)),
            _ => {
                // It ends only if it sees the first store before the second.
                while word.load(Acquire) != 1 {
                    spin_loop();
                }
            }
        });
    };
    assert_fails(body, "nobody else can end the loop");
}

#[test]
fn polling_under_a_lock_needs_no_accepted_limit() {
    let body = || {
        let is_ready = Mutex::new(false);
        in_threads(2, |number| match number {
            0 => {
                while !*is_ready.lock() {
                    thread::yield_now();
                }
            }
            _ => *is_ready.lock() = true,
        });
    };
    assert_eq!(exhaustively(body).verdict, Verdict::Bounded);
    assert_eq!(Scenario::of("program", body).run_here(Checker::Dpor).verdict, Verdict::Bounded);
}

#[test]
fn a_reader_that_reads_again_behind_a_writer_deadlocks() {
    let body = || {
        let lock = RwLock::new(());
        let (sender, receiver) = mpsc::channel();
        let receiver = Mutex::new(receiver);
        in_threads(3, |number| match number {
            0 => drop((lock.read(), receiver.lock().recv())),
            1 => drop((lock.read(), sender.send(()))),
            _ => drop(lock.write()),
        });
    };
    assert_fails(body, "broken rule deadlock");
}

#[test]
fn seq_cst_data_behind_a_relaxed_flag_can_be_stale() {
    let body = || {
        let data = AtomicU32::new(0);
        let is_ready = AtomicBool::new(false);
        in_threads(2, |number| match number {
            0 => _ = (data.store(1, SeqCst), is_ready.store(true, Relaxed)),
            _ => assert!(!is_ready.load(Relaxed) || data.load(SeqCst) == 1),
        });
    };
    assert_fails(body, "stale");
}

#[test]
fn a_failure_that_cpp20_forbids_says_so() {
    let body = || {
        let words = [(); 2].map(|()| AtomicBool::new(false));
        let came_first = AtomicU32::new(0);
        in_threads(4, |number| match number {
            0 | 1 => words[number].store(true, Release),
            _ if words[number % 2].load(SeqCst) && !words[1 - number % 2].load(SeqCst) => {
                came_first.fetch_add(1, Relaxed);
            }
            _ => {}
        });
        assert!(came_first.into_inner() < 2);
    };
    assert_fails(body, "RC11 allows this execution, but C++20");
}

#[test]
fn a_default_scenario_runs_loom_only_on_request() {
    let scenario = Scenario::of("program", || {
        let count = AtomicU32::new(0);
        in_threads(2, |_| _ = count.fetch_add(1, Relaxed));
    });
    assert!(scenario.runs_under(Checker::Dpor) && !scenario.runs_under(Checker::Loom));
    for checker in [Checker::Dpor, Checker::Loom] {
        assert_eq!(scenario.run_here(checker).bound, Some(2));
    }
}

#[test]
fn one_more_look_after_a_loop_is_raced() {
    fn look_again_after(turns: u32) {
        let word = AtomicU32::new(0);
        let look = || word.load(SeqCst);
        thread::scope(|scope| {
            scope.spawn(|| word.store(1, SeqCst));
            assert!((0..turns).any(|_| (look() == 1, spin_loop()).0) || look() == 0);
        });
    }
    assert_fails(|| look_again_after(3), "assertion failed");
    assert_fails(|| look_again_after(200), "assertion failed");
}

#[test]
fn a_loop_that_counts_its_turns_waits_if_it_is_endless_and_works_if_it_ends() {
    let waiting = || {
        let is_ready = AtomicBool::new(false);
        let turns = AtomicU32::new(0);
        in_threads(2, |number| match number {
            0 => {
                while !is_ready.load(Acquire) {
                    turns.fetch_add(1, Relaxed);
                    spin_loop();
                }
            }
            _ => is_ready.store(true, Release),
        });
    };
    assert_eq!(exhaustively(waiting).verdict, Verdict::Bounded);
    assert_eq!(Scenario::of("program", waiting).run_here(Checker::Dpor).verdict, Verdict::Bounded);

    let working = || {
        let count = AtomicU32::new(0);
        in_threads(2, |number| match number {
            0 => (0..30).for_each(|_| (count.fetch_add(1, SeqCst), thread::yield_now()).1),
            _ => assert_ne!(count.fetch_add(0, SeqCst), 17),
        });
    };
    assert_fails(working, "left: 17");
}

#[test]
fn two_loops_that_write_and_undo_have_finitely_many_executions() {
    let result = exhaustively(|| {
        let entrants = AtomicU32::new(0);
        in_threads(2, |_| {
            while entrants.fetch_add(1, Acquire) != 0 {
                entrants.fetch_sub(1, Relaxed);
                spin_loop();
            }
            entrants.fetch_sub(1, Release);
        });
    });
    assert_eq!(result.verdict, Verdict::Bounded);
}

#[test]
fn a_writer_keeps_no_reader_out_of_a_free_lock() {
    exhaustively(|| {
        let lock = RwLock::new(false);
        in_threads(2, |number| match number {
            0 => *lock.write() = true,
            _ if lock.try_read().is_none() => assert!(*lock.write(), "nobody held it"),
            _ => {}
        });
    });
}

#[test]
fn the_retry_after_a_spurious_failure_is_raced() {
    let body = || {
        let word = AtomicU32::new(0);
        let is_retrying = Mutex::new(false);
        in_threads(2, |number| match number {
            0 => {
                while word.compare_exchange_weak(0, 1, Relaxed, Relaxed).is_err() {
                    [true, false].into_iter().for_each(|value| *is_retrying.lock() = value);
                }
            }
            _ => assert!(!*is_retrying.lock()),
        });
    };
    assert_fails(body, "assertion failed");
}

/// A count that frees its value with no acquire. The function has the name of std's.
struct Handle(*mut (AtomicU32, UnsafeCell<u32>));

// SAFETY: it is wrong on purpose, and a checker runs all its threads on one.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    fn pair() -> [Self; 2] {
        [Box::into_raw(Box::new((AtomicU32::new(2), UnsafeCell::new(0)))); 2].map(Self)
    }

    #[inline(never)]
    fn drop_slow(&self) {
        // SAFETY: the count has reached zero, so this is the last handle.
        drop(unsafe { Box::from_raw(self.0) });
    }
}

impl Drop for Handle {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: this handle's share of the count keeps the value alive.
        let (count, cell) = unsafe { &*self.0 };
        cell.with(|_| ());
        if count.fetch_sub(1, Release) == 1 {
            self.drop_slow();
        }
    }
}

fn drop_in_threads<T: Send + 'static>(values: [T; 2]) {
    let threads = values.map(|value| thread::spawn(move || drop(value)));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn only_a_drop_by_the_arc_of_std_is_taken_to_be_ordered() {
    assert_fails(|| drop_in_threads(Handle::pair()), "broken rule data-race");

    let in_std_arc = exhaustively(|| {
        let shared = std::sync::Arc::new(vec![AtomicU32::new(0)]);
        let add = |shared: std::sync::Arc<Vec<AtomicU32>>| {
            thread::spawn(move || shared[0].fetch_add(1, Relaxed))
        };
        [shared.clone(), shared].map(add).into_iter().for_each(|it| _ = it.join().unwrap());
    });
    assert_eq!(in_std_arc.verdict, Verdict::Exhaustive, "{:?}", in_std_arc.limits);

    let unknown = exhaustively(|| drop_in_threads(Handle::pair().map(std::sync::Arc::new)));
    assert!(unknown.limits[0].starts_with("access by a destructor inside std's Arc"));
}

#[test]
fn an_arc_that_is_published_with_no_ordering_is_a_race() {
    let body = || {
        let published = AtomicPtr::<u8>::default();
        in_threads(2, |number| match (number, published.load(Relaxed)) {
            (0, _) => published.store(Arc::into_raw(Arc::new(0)).cast_mut(), Relaxed),
            (_, pointer) if pointer.is_null() => {}
            // SAFETY: the pointer is from `into_raw`, and its reference lasts until after the scope.
            (_, pointer) => unsafe {
                Arc::increment_strong_count(pointer);
                Arc::decrement_strong_count(pointer);
            },
        });
        // SAFETY: the pointer is from `into_raw`, and this takes back its reference.
        drop(unsafe { Arc::from_raw(published.into_inner()) });
    };
    assert_fails(body, "unordered with its creation");
}
