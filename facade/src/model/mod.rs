//! The seam between checked code and a checker. It is for Latchwork's own crates, and carries no
//! promise.
//!
//! A [`Backend`] is installed on one OS thread. While it offers a [`Scheduler`], that decides when
//! each operation happens and what it returns. Otherwise operations pass through to the real
//! atomics and locks, which is how set-up and final checks stay out of the explored schedule.

mod backend;
mod clock;
mod locals;
mod memory;
mod monitor;
mod object;
mod plain;
pub mod rules;
mod statics;
mod ticket;
mod unscheduled;

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;

pub use backend::{Access, AtomicOp, Backend, Body, BodyRunner, Chance, Grant, Hold, Patience};
pub use backend::{Scheduler, Site, Touch, Word};
pub use clock::{Clock, Nanos, nanos};
pub(crate) use clock::{Timer, clock};
pub use locals::drop_thread_locals;
pub(crate) use locals::{has_thread_locals, local_value};
pub use memory::{LEAK, Memory, USE_AFTER_FREE};
pub(crate) use monitor::Monitor;
pub use object::Object;
pub(crate) use object::short_type_name;
pub use plain::Plain;
pub(crate) use ticket::Ticket;
pub use unscheduled::Unscheduled;

thread_local! {
    static BACKEND: RefCell<Option<Rc<dyn Backend>>> = const { RefCell::new(None) };
}

/// Installs or removes this thread's backend, and returns the one it replaces.
pub fn install(backend: Option<Rc<dyn Backend>>) -> Option<Rc<dyn Backend>> {
    BACKEND.replace(backend)
}

/// None while unwinding: a guard that reached a failed checker would panic again and abort.
pub(crate) fn backend() -> Option<Rc<dyn Backend>> {
    if std::thread::panicking() {
        return None;
    }
    BACKEND.try_with(|backend| backend.borrow().clone()).ok().flatten()
}

pub(crate) fn scheduler() -> Option<Rc<dyn Scheduler>> {
    backend()?.scheduler()
}

pub(crate) fn scheduler_for(access: Access<'_>, touch: Touch) -> Option<Rc<dyn Scheduler>> {
    let backend = backend()?;
    let scheduler = Rc::clone(&backend).scheduler();
    if scheduler.is_none() {
        backend.let_through(access, touch);
    }
    scheduler
}

pub(crate) fn scheduler_in_passing() -> Option<Rc<dyn Scheduler>> {
    backend()?.scheduler_in_passing()
}

pub(crate) fn memory() -> Option<Arc<Memory>> {
    backend()?.memory().cloned()
}

/// `action` is as in "spawn a thread".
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

/// `None` on a real thread, and in a set-up or a final check.
pub(crate) fn scheduled_actor() -> Option<usize> {
    backend().filter(|backend| backend.is_acting()).map(|backend| backend.actor())
}

pub fn is_armed(bug: &str) -> bool {
    backend().is_some_and(|backend| backend.is_armed(bug))
}

#[track_caller]
pub fn mark(name: &'static str) {
    if let Some(backend) = backend() {
        backend.mark(name, Location::caller());
    }
}

/// Announces an operation on a simulated device, which is ordered against others on `object`.
#[track_caller]
pub fn device_operation(object: &Object, describe: impl FnOnce() -> String) {
    rules::before_io();
    if let Some(scheduler) = scheduler() {
        scheduler.device(object.access(), describe());
    }
}

#[track_caller]
pub(crate) fn atomic(object: &Object, word: &dyn Word, op: AtomicOp<'_>) -> Option<u64> {
    let access = object.access();
    let touch = if matches!(op, AtomicOp::Load(_)) { Touch::Load } else { Touch::Write };
    let value = scheduler_for(access, touch).map(|scheduler| scheduler.atomic(access, word, op));
    rules::after_shared_access(object.label());
    value
}
