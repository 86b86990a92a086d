//! Canaries for the holds that the facade has only with the feature `parking_lot`.

use latchwork_facade::sync::{Mutex, RwLock, RwLockUpgradableReadGuard as Upgradable};
use latchwork_facade::time::{Duration, Instant};
use latchwork_facade::{mark, seeded_bug};

use crate::Canaries;
use crate::canaries::Mistake::Breaks;
use crate::canaries::beside;

const MOMENT: Duration = Duration::from_micros(1);

pub(crate) fn add(canaries: &mut Canaries) {
    let mistakes = &[Breaks("sync/timed-lock-trusted", "assertion")];
    canaries.add("sync/timed-lock", timed_lock, &["timed out", "locked"], mistakes);
    canaries.add("time/lock-until-deadline", lock_until_deadline, &["in time", "late"], &[]);
    canaries.add("sync/timed-locks-cross", timed_locks_cross, &["backed off"], &[]);
    let mistakes = &[
        Breaks("sync/upgrade-by-relocking", "assertion"),
        Breaks("sync/upgrade-awaited", "deadlock"),
    ];
    canaries.add("sync/upgrade", upgrade, &[], mistakes);
    canaries.add("sync/upgradable-shares", upgradable_shares, &[], &[]);
}

fn timed_lock() {
    let count = Mutex::new(0);
    let add = || count.try_lock_for(MOMENT).map(|mut count| *count += 1).is_some();
    let has_added = beside(|| *count.lock() += 1, add).1;
    match has_added {
        true => mark!("locked"),
        false => mark!("timed out"),
    }
    let expected = 1 + u32::from(has_added || seeded_bug!("sync/timed-lock-trusted"));
    assert_eq!(count.into_inner(), expected);
}

fn lock_until_deadline() {
    let lock = Mutex::new(());
    let attempt = || {
        let deadline = Instant::now() + MOMENT;
        if lock.try_lock_until(deadline).is_some() {
            return mark!("in time");
        }
        assert!(Instant::now() >= deadline);
        mark!("late");
    };
    beside(|| drop(lock.lock()), attempt);
}

/// Opposite orders, which only the timeout keeps from being a deadlock.
fn timed_locks_cross() {
    let a = RwLock::new(0);
    let b = RwLock::new(0);
    let add_to_both = || {
        let mut b = b.write();
        a.try_write_until(std::time::Instant::now()).map(|mut a| (*a, *b) = (*a + 1, *b + 1))
    };
    let read_both = || {
        let a = a.try_read_for(MOMENT);
        a.inspect(|a| assert_eq!(**a, *b.read())).is_some()
    };
    if beside(read_both, add_to_both).1.is_none() {
        mark!("backed off");
    }
}

fn upgrade() {
    let count = RwLock::new(0);
    let add = || {
        let seen = count.upgradable_read();
        let next = *seen + 1;
        if seeded_bug!("sync/upgrade-by-relocking") {
            drop(seen);
            return *count.write() = next;
        }
        *Upgradable::upgrade(seen) = next;
    };
    beside(add, || {
        let reader = count.read();
        assert!(*reader <= 1);
        let _kept = seeded_bug!("sync/upgrade-awaited").then_some(reader);
        beside(add, || ());
    });
    assert_eq!(count.into_inner(), 2);
}

fn upgradable_shares() {
    let lock = RwLock::new(());
    let _held = lock.upgradable_read();
    let attempts = || {
        [
            lock.try_read().is_some(),
            lock.try_upgradable_read().is_some(),
            lock.try_write().is_some(),
        ]
    };
    assert_eq!(beside(attempts, || ()).0, [true, false, false]);
}
