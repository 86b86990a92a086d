//! What `dpor` says of small programs: how many executions each has, and that the verdict is right.

use std::panic::{AssertUnwindSafe, catch_unwind};

use latchwork_facade::hint::spin_loop;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release, SeqCst};
use latchwork_facade::sync::{Arc, AtomicBool, AtomicU32, Condvar, Mutex, RwLock, mpsc};
use latchwork_facade::thread;
use latchwork_harness::{Checker, JobResult, Scenario, Verdict};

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
    let scenario = Scenario::of("program", body).dpor();
    assert!(catch_unwind(AssertUnwindSafe(|| scenario.run_here(Checker::Dpor))).is_err());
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
