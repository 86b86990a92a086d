//! The interface between checked code and a checker. It is for Latchwork's own crates, and carries
//! no promise.
//!
//! A checker installs a [`Backend`] on an OS thread, and each operation of the facade asks that
//! backend for a [`Scheduler`]. If there is one, it decides when the operation happens and what it
//! returns. If there is none, the operation goes to the real atomic or lock. That is how a set-up
//! and a final check stay out of the explored schedule.
//!
//! | Module | Holds |
//! |---|---|
//! | `backend`, `clock` | The traits that a checker implements |
//! | `object` | The identity by which a checker knows an atomic, a lock or a cell |
//! | `acquisition`, `borrows`, `monitor` | What the facade's locks and waits are built from |
//! | `rules` | The house rules about locks |
//! | `memory`, `statics`, `executable`, `locals` | State that must not outlast one execution |
//! | `plain`, `unscheduled` | Aids for scenarios and fixtures |
//! | `watched` | Memory that is checked for races from its creation on, as loom's cells are |

mod acquisition;
mod backend;
mod borrows;
mod clock;
mod executable;
mod locals;
mod memory;
mod monitor;
mod object;
mod plain;
pub mod rules;
mod statics;
mod unscheduled;
mod watched;

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use acquisition::{Acquisition, LockObject};
pub use backend::{Access, AtomicOp, Backend, Body, BodyRunner, Chance, Grant, Hold, WaitLimit};
pub use backend::{Blocked, Exploration, PanicId};
pub use backend::{Commuting, Conditions, Exclusive, Scheduler, Site, Touch, Wait, WaitKind, Word};
pub use clock::{Clock, Nanos, nanos};
pub(crate) use clock::{Timer, clock};
pub use locals::drop_thread_locals;
pub(crate) use locals::{has_thread_locals, local_value};
pub(crate) use memory::Counts;
pub use memory::{LEAK, Memory, USE_AFTER_FREE};
pub use monitor::Monitor;
pub use object::Object;
pub(crate) use object::{DataObject, short_type_name};
pub use plain::Plain;
pub use unscheduled::Unscheduled;
pub use watched::{OpenAccess, Watched};

thread_local! {
    static BACKEND: RefCell<Option<Rc<dyn Backend>>> = const { RefCell::new(None) };
    /// Whether the backend came from [`swap_checker`], so that [`install`] must leave it in place.
    static IS_CHECKER: Cell<bool> = const { Cell::new(false) };
}

/// Installs or removes this thread's backend.
///
/// # Panics
///
/// If a checker that schedules actors is installed on this thread.
pub fn install(backend: Option<Rc<dyn Backend>>) {
    assert!(!IS_CHECKER.get(), "a scenario cannot replace its checker's backend");
    drop(BACKEND.replace(backend));
}

/// Installs or removes a backend that has a [`Scheduler`], and returns the backend it replaces.
///
/// # Safety
///
/// The backend that is returned must not reach the checked code. Through it, that code could call
/// the scheduler out of turn, and so break the promises of [`Scheduler`].
#[expect(unsafe_code)]
pub unsafe fn swap_checker(backend: Option<Rc<dyn Backend>>) -> Option<Rc<dyn Backend>> {
    IS_CHECKER.set(backend.as_ref().is_some_and(|backend| backend.schedules()));
    BACKEND.replace(backend)
}

pub(crate) fn backend() -> Option<Rc<dyn Backend>> {
    BACKEND.try_with(|backend| backend.borrow().clone()).ok().flatten()
}

/// Runs `wait`, which blocks the OS thread until another thread acts, and tells the backend so.
pub(crate) fn really_wait<T>(blocked: Blocked, wait: impl FnOnce() -> T) -> T {
    struct Waiting(Rc<dyn Backend>);

    impl Drop for Waiting {
        fn drop(&mut self) {
            self.0.set_blocked(None);
        }
    }

    let _waiting = backend().inspect(|backend| backend.set_blocked(Some(blocked))).map(Waiting);
    wait()
}

pub(crate) fn scheduler() -> Option<Rc<dyn Scheduler>> {
    backend()?.scheduler()
}

/// As [`scheduler`], but if there is none it tells the backend of the operation.
pub(crate) fn scheduler_for(access: Access<'_>, touch: Touch) -> Option<Rc<dyn Scheduler>> {
    let backend = backend()?;
    let scheduler = Rc::clone(&backend).scheduler();
    if scheduler.is_none() {
        backend.let_through(access, touch);
    }
    scheduler
}

/// See [`Backend::incidental_scheduler`].
pub(crate) fn incidental_scheduler() -> Option<Rc<dyn Scheduler>> {
    backend()?.incidental_scheduler()
}

pub(crate) fn memory() -> Option<Arc<Memory>> {
    backend()?.memory().cloned()
}

/// Panics if a set-up is running. `action` completes the message "a set-up cannot ...".
#[track_caller]
pub(crate) fn refuse_in_set_up(action: &str) {
    assert!(
        !backend().is_some_and(|backend| backend.is_setting_up()),
        "a set-up cannot {action}, since it runs before the schedule: do that in an actor"
    );
}

pub(crate) fn current_actor() -> usize {
    backend().map_or(0, |backend| backend.actor())
}

/// Returns the current actor's number if a scheduler is running it. It is `None` on a real thread,
/// in a set-up and in a final check.
pub fn scheduled_actor() -> Option<usize> {
    backend().filter(|backend| backend.is_acting()).map(|backend| backend.actor())
}

/// Implements [`seeded_bug!`](crate::seeded_bug).
pub fn is_armed(bug: &str) -> bool {
    backend().is_some_and(|backend| backend.is_armed(bug))
}

/// Implements [`mark!`](crate::mark).
#[track_caller]
pub fn mark(name: &'static str) {
    if let Some(backend) = backend() {
        backend.mark(name, Location::caller());
    }
}

pub(crate) fn creation_tag() -> u64 {
    BACKEND.with_borrow(|backend| backend.as_ref().map_or(0, |backend| backend.creation_tag()))
}

/// Tells the checker whether to explore the choices that come from now on.
pub fn set_exploration(exploration: Exploration) {
    backend().inspect(|backend| backend.set_exploration(exploration));
}

/// See [`Scheduler::polls_spuriously`]. With no scheduler it is false.
#[track_caller]
pub fn polls_spuriously(object: &Object, must_come_first: bool) -> bool {
    let access = object.access();
    scheduler().is_some_and(|scheduler| scheduler.polls_spuriously(access, must_come_first))
}

/// Announces an operation on a simulated device, which is ordered against others on `object`.
#[track_caller]
pub fn device_operation(object: &Object, describe: impl FnOnce() -> String) {
    rules::before_io();
    if let Some(scheduler) = scheduler() {
        scheduler.device(object.access(), describe());
    }
}

/// Has the scheduler perform `op`, and returns the value read. Returns `None` if there is no
/// scheduler, in which case the caller performs it on the real atomic.
#[track_caller]
pub(crate) fn atomic(object: &Object, word: &dyn Word, op: AtomicOp<'_>) -> Option<u64> {
    let access = object.access();
    let touch = if matches!(op, AtomicOp::Load(_)) { Touch::Load } else { Touch::Write };
    let value = scheduler_for(access, touch).map(|scheduler| scheduler.atomic(access, word, op));
    rules::after_shared_access(access.label);
    value
}
