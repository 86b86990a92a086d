//! The seam between checked code and a checker. Only a harness needs this module.
//!
//! A [`Backend`] is installed on one OS thread. While it offers a [`Scheduler`], that decides when
//! each operation happens and what it returns. Otherwise operations pass through to the real
//! atomics and locks, which is how set-up and final checks stay out of the explored schedule.

mod backend;
mod plain;
pub mod rules;
mod ticket;

use std::cell::RefCell;
use std::panic::Location;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use backend::{Access, AtomicOp, Backend, Grant, Hold, Scheduler, Site, Word};
pub use plain::Plain;
pub(crate) use ticket::Ticket;

use crate::sync::Label;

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

pub(crate) fn current_actor() -> usize {
    backend().map_or(0, |backend| backend.actor())
}

#[doc(hidden)]
pub fn is_armed(bug: &str) -> bool {
    backend().is_some_and(|backend| backend.is_armed(bug))
}

#[doc(hidden)]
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
    let value = scheduler().map(|scheduler| scheduler.atomic(access, word, op));
    rules::after_shared_access(access.label);
    value
}

/// The identity of something shared. A backend numbers it when an actor first touches it.
#[derive(Debug)]
pub struct Object {
    label: Label,
    tag: AtomicU64,
}

impl Object {
    pub const fn new(label: Label) -> Self {
        Self { label, tag: AtomicU64::new(0) }
    }

    pub const fn label(&self) -> Label {
        self.label
    }

    /// Zero until a backend sets it.
    pub fn tag(&self) -> u64 {
        self.tag.load(Ordering::Relaxed)
    }

    pub fn set_tag(&self, tag: u64) {
        self.tag.store(tag, Ordering::Relaxed);
    }

    #[track_caller]
    fn access(&self) -> Access<'_> {
        Access { object: self, label: self.label, site: Location::caller() }
    }
}
