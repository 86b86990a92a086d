//! Canaries for the clock: loops that wait until a deadline, and arithmetic on instants.

use std::collections::HashSet;

use latchwork_facade::hint::spin_loop;
use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicBool, Condvar, Mutex, mpsc};
use latchwork_facade::time::{Duration, Instant};
use latchwork_facade::{mark, seeded_bug, thread};

use super::Mistake::Breaks;
use super::beside;
use crate::Canaries;

const LIMIT: Duration = Duration::from_millis(2);

pub(super) fn add(canaries: &mut Canaries) {
    let both_sides = &["in time", "late"];
    let mistakes = &[Breaks("time/deadline-ignored", "assertion")];
    canaries.add("time/park-until-deadline", park_until_deadline, both_sides, mistakes);
    canaries.add("time/wait-until-deadline", wait_until_deadline, both_sides, &[]);
    canaries.add("time/receive-until-deadline", receive_until_deadline, both_sides, &[]);
    canaries.add(
        "time/sleep-until-deadline",
        || poll(|| thread::sleep(LIMIT / 4)),
        both_sides,
        &[],
    );
    canaries.add("time/spin-until-deadline", || poll(spin_loop), both_sides, &[]);
    canaries.add("time/spin-with-no-hint", || poll(|| ()), both_sides, &[]);
    let mistakes = &[Breaks("time/lease-trusted", "assertion")];
    canaries.add("time/elapsed", elapsed, both_sides, mistakes);
    let mistakes = &[
        Breaks("time/park-trusted-to-last", "assertion"),
        Breaks("time/wait-trusted-to-last", "assertion"),
    ];
    canaries.add("time/timeouts-take-time", timeouts_take_time, &[], mistakes);
    let mistakes = &[Breaks("time/readings-trusted-to-differ", "assertion")];
    canaries.add("time/monotonic", monotonic, &[], mistakes);
    let mistakes = &[Breaks("time/clock-trusted-to-order", "data-race")];
    canaries.add("time/orders-nothing", orders_nothing, &[], mistakes);
    canaries.add("time/endless-timeouts", endless_timeouts, &[], &[]);
    canaries.add("time/arithmetic", arithmetic, &[], &[]);
}

/// Marks which side of the deadline a wait ended on.
fn conclude(has_succeeded: bool, deadline: Instant) {
    if has_succeeded {
        mark!("in time");
    } else {
        assert!(Instant::now() >= deadline);
        mark!("late");
    }
}

fn park_until_deadline() {
    let is_ready = AtomicBool::new(false);
    let sleeper = thread::current();
    let wake = || (is_ready.store(true, Release), sleeper.unpark());
    beside(wake, || {
        let deadline = Instant::now() + LIMIT;
        while !is_ready.load(Acquire) {
            let now = Instant::now();
            if now >= deadline {
                return conclude(false, deadline);
            }
            thread::park_timeout(deadline - now);
            assert!(!seeded_bug!("time/deadline-ignored") || Instant::now() < deadline);
        }
        conclude(true, deadline);
    });
}

fn wait_until_deadline() {
    let is_ready = Mutex::new(false);
    let changed = Condvar::new();
    let announce = || (*is_ready.lock() = true, changed.notify_one());
    beside(announce, || {
        let deadline = Instant::now() + LIMIT;
        let mut is_ready = is_ready.lock();
        while !*is_ready && !changed.wait_until(&mut is_ready, deadline).timed_out() {}
        conclude(*is_ready, deadline);
    });
}

fn receive_until_deadline() {
    let (sender, receiver) = mpsc::channel();
    let send = || (1..=2).for_each(|number| sender.send(number).unwrap());
    beside(send, || {
        let deadline = Instant::now() + LIMIT;
        let receive = || receiver.recv_timeout(deadline.duration_since(Instant::now())).ok();
        conclude(std::iter::from_fn(receive).any(|number| number == 2), deadline);
    });
}

fn poll(pause: fn()) {
    let is_ready = AtomicBool::new(false);
    let wait = || {
        let deadline = Instant::now() + LIMIT;
        while Instant::now() < deadline {
            if is_ready.load(Acquire) {
                return conclude(true, deadline);
            }
            pause();
        }
        conclude(false, deadline);
    };
    beside(|| is_ready.store(true, Release), wait);
}

/// The mistake is to act on a lease that was valid when it was checked.
fn elapsed() {
    let granted = Instant::now();
    let owner = Mutex::new("holder");
    let take_over = || {
        let mut owner = owner.lock();
        if granted.elapsed() > LIMIT {
            *owner = "successor";
        }
    };
    beside(take_over, || {
        let held = (!seeded_bug!("time/lease-trusted")).then(|| owner.lock());
        if granted.elapsed() > LIMIT {
            return mark!("late");
        }
        mark!("in time");
        assert_eq!(*held.unwrap_or_else(|| owner.lock()), "holder");
    });
}

fn timeouts_take_time() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let lock = Mutex::new(());
    let never = Condvar::new();
    let start = Instant::now();
    if seeded_bug!("time/park-trusted-to-last") {
        thread::park_timeout(LIMIT);
    } else {
        beside(|| (thread::sleep(LIMIT), drop(lock.lock())), || drop(lock.lock()));
    }
    assert!(receiver.recv_timeout(LIMIT).is_err());
    if seeded_bug!("time/wait-trusted-to-last") {
        never.wait_for(&mut lock.lock(), LIMIT);
    } else {
        assert!(never.wait_while_for(&mut lock.lock(), |()| true, LIMIT).timed_out());
    }
    assert!(start.elapsed() >= 3 * LIMIT);
}

fn monotonic() {
    let stamps = Mutex::new(Vec::new());
    let stamp = || {
        let mut stamps = stamps.lock();
        stamps.push(Instant::now());
    };
    beside(|| (stamp(), thread::sleep(LIMIT), stamp()), stamp);
    let stamps = stamps.into_inner();
    assert!(stamps.is_sorted() && stamps[2] - stamps[0] >= LIMIT);
    if seeded_bug!("time/readings-trusted-to-differ") {
        assert_eq!(HashSet::<&Instant>::from_iter(&stamps).len(), 3);
    }
}

fn orders_nothing() {
    let data = super::Data::default();
    let is_written = AtomicBool::new(false);
    let order = super::relaxed_if(seeded_bug!("time/clock-trusted-to-order"), Release);
    let write = || (data.set(1), Instant::now(), is_written.store(true, order));
    beside(write, || {
        if is_written.load(Acquire) {
            let _ = Instant::now();
            assert_eq!(data.get(), 1);
        }
    });
}

fn endless_timeouts() {
    let (sender, receiver) = mpsc::channel();
    let sleeper = thread::current();
    let start = Instant::now();
    let wake = || (sleeper.unpark(), sender.send(()).unwrap());
    beside(wake, || {
        thread::park_timeout(Duration::MAX);
        if receiver.recv_timeout(Duration::MAX).is_err() {
            assert_eq!(start.elapsed(), Duration::MAX);
        }
        assert!(Instant::now() + LIMIT > start);
    });
}

fn arithmetic() {
    let has_run = AtomicBool::new(false);
    let (start, _) =
        beside(|| (Instant::now(), has_run.store(true, Relaxed)).0, || has_run.load(Relaxed));
    let mut later = start + LIMIT;
    assert_eq!((later - start, start - later), (LIMIT, Duration::ZERO));
    assert_eq!(later.checked_duration_since(start), Some(LIMIT));
    assert_eq!(start.checked_duration_since(later), None);
    assert_eq!((start.checked_add(Duration::MAX), start.checked_sub(Duration::MAX)), (None, None));
    later += LIMIT;
    later -= 2 * LIMIT;
    assert_eq!(HashSet::from([start, later, start + LIMIT - LIMIT]).len(), 1);
}
