//! Canaries for panics: catching and joining them, the destructors that they run, and poisoning.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::poison::{Condvar, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use latchwork_facade::sync::{AtomicBool, AtomicU32};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::Breaks;
use super::beside;
use crate::Canaries;

pub(super) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/poison-unexpected", "assertion")];
    canaries.add("sync/panic-poisons", poisons, &["poisoned", "clean"], mistakes);
    let mistakes = &[Breaks("sync/panic-unjoined", "assertion")];
    canaries.add("sync/panic-joined", joined, &[], mistakes);
    canaries.add("sync/panic-ends-scope", ends_scope, &[], &[]);
    canaries.add("sync/panic-is-per-thread", is_per_thread, &["in the destructor"], &[]);
    canaries.add("sync/panic-seen-unlocked", seen_unlocked, &["poisoned", "clean"], &[]);
    canaries.add("sync/panic-cleared", cleared, &["poisoned", "clean"], &[]);
    canaries.add("sync/panic-reaches-waiter", reaches_waiter, &[], &[]);
    let mistakes = &[Breaks("sync/downgrade-in-two-steps", "assertion")];
    canaries.add("sync/downgrade", downgrade, &[], mistakes);
    let mistakes = &[Breaks("sync/token-kept-over-scope", "deadlock")];
    canaries.add("sync/scope-uses-token", scope_uses_token, &[], mistakes);
}

/// Unwinds with `held` on the stack, past no panic hook, and catches that.
fn unwind_with<T>(held: impl FnOnce() -> T) {
    let unwind = || {
        let _held = held();
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(unwind)).is_err());
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

fn poisons() {
    let count = Mutex::new(0);
    let add_and_panic = || {
        let mut held = count.lock().unwrap();
        *held += 1;
        panic!("on purpose");
    };
    let look = || match count.lock() {
        Ok(held) => {
            assert_eq!(*held, 0);
            mark!("clean");
        }
        Err(poisoned) => {
            if seeded_bug!("sync/poison-unexpected") {
                panic!("the lock is poisoned");
            }
            assert_eq!(*poisoned.into_inner(), 1);
            mark!("poisoned");
        }
    };
    beside(|| catch_unwind(add_and_panic).unwrap_err(), look);
    assert_eq!(count.into_inner().unwrap_err().into_inner(), 1);
}

fn joined() {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let worker = thread::Builder::new().name("worker".into()).spawn(|| {
        COUNT.fetch_add(1, Relaxed);
        panic!("{} gives up", thread::current().name().unwrap());
    });
    COUNT.fetch_add(1, Relaxed);
    if !seeded_bug!("sync/panic-unjoined") {
        let panic = worker.unwrap().join().unwrap_err();
        assert_eq!(panic.downcast_ref::<String>().unwrap(), "worker gives up");
    }
}

/// A scope waits for its threads before a panic leaves it, whichever of them panicked.
fn ends_scope() {
    let count = AtomicU32::new(0);
    for (round, owner_panics) in [(1, true), (2, false)] {
        let run = || {
            thread::scope(|scope| {
                scope.spawn(|| assert!(count.fetch_add(1, Relaxed) > 9));
                assert!(!owner_panics);
            });
        };
        assert!(catch_unwind(run).is_err());
        assert_eq!(count.load(Relaxed), round);
    }
}

/// One thread's unwinding poisons nothing of another's, even while it is stopped in a destructor.
fn is_per_thread() {
    let stage = AtomicU32::new(0);
    let [untouched, poisoned] = [(); 2].map(Mutex::new);
    let pass_stages = || {
        stage.store(1, Relaxed);
        stage.store(2, Relaxed);
        assert!(thread::panicking());
    };
    let bystander = || {
        let held = untouched.lock();
        unwind_with(|| poisoned.lock());
        if stage.load(Relaxed) == 1 {
            mark!("in the destructor");
        }
        assert!(!thread::panicking());
        drop(held);
    };
    beside(|| unwind_with(|| OnDrop(pass_stages)), bystander);
    assert!(!untouched.is_poisoned() && poisoned.is_poisoned());
}

/// Only a writer poisons, and another thread can see that without the lock.
fn seen_unlocked() {
    let lock = RwLock::new(());
    unwind_with(|| lock.read());
    let (_, is_poisoned) = beside(|| unwind_with(|| lock.write()), || lock.is_poisoned());
    if is_poisoned {
        mark!("poisoned")
    } else {
        mark!("clean")
    }
    assert!(lock.read().is_err());
}

fn cleared() {
    let lock = Mutex::new(());
    unwind_with(|| lock.lock());
    let (_, is_poisoned) = beside(|| lock.clear_poison(), || lock.lock().is_err());
    if is_poisoned {
        mark!("poisoned")
    } else {
        mark!("clean")
    }
    assert!(lock.lock().is_ok());
}

fn reaches_waiter() {
    let lock = Mutex::new(());
    let changed = Condvar::new();
    let held = lock.lock().unwrap();
    beside(
        || unwind_with(|| (lock.lock(), changed.notify_one())),
        || drop(changed.wait_while(held, |()| true).map_err(PoisonError::into_inner).unwrap_err()),
    );
}

fn downgrade() {
    let lock = RwLock::new(0);
    let write_and_read = |value| {
        let mut writer = lock.write().unwrap();
        *writer = value;
        let reader = if seeded_bug!("sync/downgrade-in-two-steps") {
            drop(writer);
            lock.read().unwrap()
        } else {
            RwLockWriteGuard::downgrade(writer)
        };
        assert_eq!(*reader, value);
    };
    beside(|| write_and_read(1), || write_and_read(2));
}

/// The mistake is to park without looking first, trusting that the token is still there.
fn scope_uses_token() {
    let is_ready = AtomicBool::new(false);
    let owner = thread::current();
    thread::scope(|scope| _ = scope.spawn(|| (is_ready.store(true, Release), owner.unpark())));
    if seeded_bug!("sync/token-kept-over-scope") {
        thread::park();
    }
    assert!(is_ready.load(Acquire));
}
