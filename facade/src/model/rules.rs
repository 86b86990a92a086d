//! The house rules: how locks may be used. They are checked on every operation, against a list of
//! the locks that each actor holds.
//!
//! With no backend installed they are not checked, so that `model` changes no behaviour there. The
//! exception is for the kernel's own tests: with the feature `kernel`, breaking a rule while
//! holding a ranked lock or a spinlock panics.

use std::cell::RefCell;

use super::{Access, Hold, Object, backend, current_actor, scheduler};
use crate::sync::Label;

/// An actor may wait for a ranked lock only if every ranked lock that it holds comes earlier in the
/// order. Try-locks are exempt.
pub const LOCK_ORDER: &str = "lock-order";
/// An actor may not wait for a lock that it holds, even for a second shared hold. A writer that
/// queued between the two would wait for the first hold and block the second.
pub const NO_REENTRY: &str = "no-reentry";
/// While it holds a spinlock, an actor may do at most `MAX_SPINLOCK_ACCESSES` atomic operations,
/// and may take no lock and do no I/O.
pub const SHORT_SPINLOCK: &str = "short-spinlock";
/// An actor must hold no lock when it ends.
pub const LOCKS_RELEASED: &str = "locks-released";

pub const ALL: [&str; 4] = [LOCK_ORDER, NO_REENTRY, SHORT_SPINLOCK, LOCKS_RELEASED];

const MAX_SPINLOCK_ACCESSES: u32 = 4;

#[derive(Clone, Copy)]
struct HeldLock {
    actor: usize,
    object: *const Object,
    label: Label,
    hold: Hold,
    shared_accesses: u32,
}

thread_local! {
    /// The locks held by all the actors on this OS thread.
    static HELD: RefCell<Vec<HeldLock>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` on the list of held locks. Returns `None` if the list has been destroyed, as it may
/// have been when another thread-local's destructor takes a lock.
fn with_held<T>(work: impl FnOnce(&mut Vec<HeldLock>) -> T) -> Option<T> {
    HELD.try_with(|held| work(&mut held.borrow_mut())).ok()
}

/// Calls `test` on each lock that the current actor holds, and returns its first `Some`.
fn find_held<T>(mut test: impl FnMut(&mut HeldLock) -> Option<T>) -> Option<T> {
    with_held(|held| {
        let actor = if held.is_empty() { return None } else { current_actor() };
        held.iter_mut().filter(|held| held.actor == actor).find_map(&mut test)
    })?
}

fn report(rule: &'static str, message: String) {
    match backend() {
        // Except under a scheduler, a report may be a panic, and a second one would abort.
        backend
            if std::thread::panicking() && !backend.as_ref().is_some_and(|it| it.is_acting()) => {}
        Some(backend) => backend.house_rule_broken(rule, message),
        None => panic!("{rule}: {message}"),
    }
}

pub(super) fn before_lock(access: Access<'_>, hold: Hold, waits: bool) {
    let wanted = access.label;
    let broken = find_held(|held| {
        let holding = held.label;
        if held.hold == Hold::Spinning {
            Some((SHORT_SPINLOCK, format!("takes {wanted} under the spinlock {holding}")))
        } else if waits && std::ptr::eq(held.object, access.object) {
            Some((NO_REENTRY, format!("waits for {wanted} while holding it as {holding}")))
        } else if waits && holding.order()? >= wanted.order()? {
            Some((LOCK_ORDER, format!("waits for {wanted} while holding {holding}")))
        } else {
            None
        }
    });
    if let Some((rule, message)) = broken {
        if let Some(scheduler) = scheduler() {
            scheduler.refused(access, hold);
        }
        report(rule, message);
    }
}

/// Records that the current actor holds a lock, and returns that actor for `after_unlock`.
pub(super) fn after_lock(access: Access<'_>, hold: Hold) -> usize {
    let Access { object, label: &label, .. } = access;
    let is_kernels =
        cfg!(feature = "kernel") && (label.order().is_some() || hold == Hold::Spinning);
    let actor = match backend() {
        Some(backend) => backend.actor(),
        None if is_kernels => 0,
        None => return 0,
    };
    with_held(|held| held.push(HeldLock { actor, object, label, hold, shared_accesses: 0 }));
    actor
}

pub(super) fn after_unlock(actor: usize, object: &Object) {
    with_held(|held| {
        let released = |held: &HeldLock| held.actor == actor && std::ptr::eq(held.object, object);
        if let Some(index) = held.iter().rposition(released) {
            held.remove(index);
        }
    });
}

pub(crate) fn after_shared_access(touched: &Label) {
    if with_held(|held| held.iter().all(|held| held.hold != Hold::Spinning)) != Some(false) {
        return;
    }
    let overrun = find_held(|held| {
        held.shared_accesses += u32::from(held.hold == Hold::Spinning);
        (held.shared_accesses > MAX_SPINLOCK_ACCESSES).then_some(held.label)
    });
    if let Some(spinlock) = overrun {
        let message = format!(
            "makes more than {MAX_SPINLOCK_ACCESSES} shared accesses under the spinlock \
             {spinlock}, the last to {touched}"
        );
        report(SHORT_SPINLOCK, message);
    }
}

pub(crate) fn before_io() {
    if let Some(spinlock) = find_held(|held| (held.hold == Hold::Spinning).then_some(held.label)) {
        report(SHORT_SPINLOCK, format!("does I/O under the spinlock {spinlock}"));
    }
}

/// Checks that the current actor holds no lock. A harness calls it as each actor ends.
pub fn at_actor_end() {
    if let Some(lock) = find_held(|held| Some(held.label)) {
        report(LOCKS_RELEASED, format!("ends while holding {lock}"));
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use crate::model::{Unscheduled, install};
    use crate::sync::{AtomicU32, Label, Mutex, Ordering, RwLock, SpinLock};

    fn check_rules() {
        install(Some(Rc::new(Unscheduled { who: "it", bug: None, random: Box::new(|| 0) })));
    }

    fn page(number: u32) -> Mutex<()> {
        Mutex::new(()).labelled(Label::ranked("page", 1).at(number))
    }

    #[test]
    #[should_panic(expected = "lock-order: it waits for page 1 while holding page 2")]
    fn positions_order_one_rank() {
        check_rules();
        let first = page(1);
        let second = page(2);
        let _held = (second.lock(), first.lock());
    }

    #[test]
    fn a_try_lock_may_go_against_the_order() {
        check_rules();
        let first = page(1);
        let second = page(2);
        let _held = second.lock();
        assert!(first.try_lock().is_some());
    }

    #[test]
    #[should_panic(expected = "no-reentry")]
    fn a_shared_lock_is_not_reentrant() {
        check_rules();
        let lock = RwLock::new(());
        let _held = (lock.read(), lock.read());
    }

    #[test]
    #[should_panic(expected = "short-spinlock: it takes page 1")]
    fn no_lock_under_a_spinlock() {
        check_rules();
        let spinlock = SpinLock::new(());
        let other = page(1);
        let _held = (spinlock.lock(), other.try_lock());
    }

    #[test]
    #[should_panic(expected = "short-spinlock: it makes more than 4")]
    fn no_walk_under_a_spinlock() {
        check_rules();
        let spinlock = SpinLock::new(());
        let next = AtomicU32::new(0);
        let _held = spinlock.lock();
        while next.fetch_add(1, Ordering::Relaxed) < 4 {}
    }

    #[test]
    #[should_panic(expected = "short-spinlock: it does I/O")]
    fn no_io_under_a_spinlock() {
        check_rules();
        let spinlock = SpinLock::new(());
        let _held = spinlock.lock();
        super::before_io();
    }

    #[test]
    #[should_panic(expected = "locks-released: it ends while holding page 1")]
    fn no_lock_outlives_its_actor() {
        check_rules();
        let lock = page(1);
        std::mem::forget(lock.lock());
        super::at_actor_end();
    }
}
