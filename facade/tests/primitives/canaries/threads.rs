//! Canaries for spawning, joining, scopes, parking, thread-locals and statics.

use std::cell::Cell;
use std::time::Duration;

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{Arc, AtomicBool, AtomicU32, Condvar, LazyLock, Mutex, OnceLock};
use latchwork_facade::{mark, seeded_bug, thread, thread_local};

use super::Mistake::Breaks;
use super::{Data, beside};
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    canaries.add("sync/spawn", spawn, &[], &[Breaks("sync/add-in-two-steps", "assertion")]);
    canaries.add("sync/join", join, &[], &[Breaks("sync/read-before-join", "data-race")]);
    canaries.add("sync/scope", scope, &[], &[Breaks("sync/read-in-scope", "data-race")]);
    let mistakes =
        &[Breaks("sync/unpark-too-early", "deadlock"), Breaks("sync/park-trusted", "assertion")];
    canaries.add("sync/park", park, &[], mistakes);
    let mistakes = &[Breaks("sync/timed-park-trusted", "assertion")];
    canaries.add("sync/park-timeout", park_timeout, &["unparked", "timed out"], mistakes);
    canaries.add("sync/thread-locals", locals, &[], &[Breaks("sync/local-shared", "assertion")]);
    let mistakes = &[Breaks("sync/scope-trusted-with-locals", "assertion")];
    canaries.add("sync/scope-and-locals", scope_and_locals, &[], mistakes);
    canaries.add("sync/statics", statics, &[], &[Breaks("sync/static-torn", "assertion")]);
}

fn spawn() {
    let count = Arc::new(AtomicU32::new(0));
    let adders = [count.clone(), count.clone()].map(|count| {
        thread::spawn(move || match seeded_bug!("sync/add-in-two-steps") {
            true => count.store(count.load(Relaxed) + 1, Relaxed),
            false => _ = count.fetch_add(1, Relaxed),
        })
    });
    assert_ne!(adders[0].thread().id(), adders[1].thread().id());
    adders.into_iter().for_each(|adder| adder.join().unwrap());
    assert_eq!(count.load(Relaxed), 2);
}

/// Spawning orders the first write, and joining the second.
fn join() {
    let data = Data::default();
    data.set(1);
    thread::scope(|scope| {
        let child = scope.spawn(|| data.set(data.get() + 1));
        if !seeded_bug!("sync/read-before-join") {
            child.join().unwrap();
        }
        let seen = data.get();
        assert!(seen == 2 || seeded_bug!("sync/read-before-join"));
    });
}

/// The scope also waits for a thread that one of its threads spawned.
fn scope() {
    let data = Data::default();
    thread::scope(|scope| {
        scope.spawn(|| drop(scope.spawn(|| data.set(1))));
        if seeded_bug!("sync/read-in-scope") {
            data.get();
        }
    });
    assert_eq!(data.get(), 1);
}

fn park() {
    let is_ready = AtomicBool::new(false);
    let sleeper = thread::current();
    let wake = || {
        if seeded_bug!("sync/unpark-too-early") {
            sleeper.unpark();
            return is_ready.store(true, Release);
        }
        is_ready.store(true, Release);
        sleeper.unpark();
    };
    beside(wake, || {
        while !is_ready.load(Acquire) {
            thread::park();
            assert!(!seeded_bug!("sync/park-trusted") || is_ready.load(Acquire));
        }
    });
}

fn park_timeout() {
    let is_ready = AtomicBool::new(false);
    let sleeper = thread::current();
    let wake = || (is_ready.store(true, Release), sleeper.unpark());
    beside(wake, || {
        thread::park_timeout(Duration::from_micros(1));
        if !seeded_bug!("sync/timed-park-trusted") && !is_ready.load(Acquire) {
            return mark!("timed out");
        }
        assert!(is_ready.load(Acquire));
        mark!("unparked");
    });
}

fn locals() {
    struct Tally(Cell<u32>);

    impl Drop for Tally {
        fn drop(&mut self) {
            TOTAL.fetch_add(self.0.get(), Relaxed);
        }
    }

    static TOTAL: AtomicU32 = AtomicU32::new(0);
    thread_local! {
        static TALLY: Tally = const { Tally(Cell::new(0)) };
        static VISITS: Cell<u32> = Cell::default();
    }
    let count = || {
        VISITS.set(VISITS.get() + 1);
        TALLY.with(|tally| tally.0.set(tally.0.get() + 1));
        VISITS.get()
    };
    let threads = [(); 2].map(|()| thread::spawn(count));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [1, 1]);
    assert_eq!(TOTAL.load(Relaxed), 2);
    assert_eq!(VISITS.replace(9), if seeded_bug!("sync/local-shared") { 2 } else { 0 });
}

/// A join waits for a thread's thread-locals to be dropped. The end of a scope does not.
fn scope_and_locals() {
    struct Farewell;

    impl Drop for Farewell {
        fn drop(&mut self) {
            HAS_LEFT.store(true, Relaxed);
        }
    }

    static HAS_LEFT: AtomicBool = AtomicBool::new(false);
    thread_local!(static FAREWELL: Farewell = const { Farewell });
    thread::scope(|scope| {
        let child = scope.spawn(|| FAREWELL.with(|_| ()));
        if !seeded_bug!("sync/scope-trusted-with-locals") {
            child.join().unwrap();
        }
    });
    assert!(HAS_LEFT.load(Relaxed));
}

/// Passes only if each execution finds the statics at their initial values.
fn statics() {
    static COUNT: AtomicU32 = AtomicU32::new(5);
    static LIST: Mutex<Vec<u32>> = Mutex::new(Vec::new());
    static FIRST: OnceLock<u32> = OnceLock::new();
    static LAZY: LazyLock<Mutex<Vec<u32>>> = LazyLock::new(|| Mutex::new(vec![0]));
    static ADDED: Condvar = Condvar::new();
    assert_eq!(FIRST.set(1), Ok(()));
    let add = || {
        let number = if seeded_bug!("sync/static-torn") {
            COUNT.swap(COUNT.load(Relaxed) + 1, Relaxed)
        } else {
            COUNT.fetch_add(1, Relaxed)
        };
        LIST.lock().push(number);
        ADDED.notify_all();
    };
    beside(add, add);
    LAZY.lock().push(1);
    assert_eq!((COUNT.load(Relaxed), LIST.lock().len(), LAZY.lock().len()), (7, 2, 2));
}
