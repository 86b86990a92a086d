//! The flag that says whether a lock is poisoned, in builds with `model`.
//!
//! As in std it is a relaxed atomic, which can be read and cleared without the lock. A checker must
//! see those uses, but taking a lock that has never been poisoned should cost it nothing more.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LockResult, PoisonError};
use std::thread::panicking;

use crate::model::{self, AtomicOp, Object, Site, Touch, Word};

pub(super) struct Flag {
    object: Object,
    is_set: AtomicBool,
    /// Written only under an exclusive hold, so a holder can read it without telling a checker.
    was_ever_set: AtomicBool,
}

impl Word for Flag {
    fn get(&self) -> u64 {
        self.is_set.load(Relaxed).into()
    }

    fn set(&self, bits: u64) {
        self.is_set.store(bits != 0, Relaxed);
    }

    fn is_internal(&self) -> bool {
        true
    }
}

impl Flag {
    #[track_caller]
    pub(super) const fn new() -> Self {
        Self {
            object: Object::unlabelled("poison flag"),
            is_set: AtomicBool::new(false),
            was_ever_set: AtomicBool::new(false),
        }
    }

    #[track_caller]
    pub(super) fn load(&self) -> bool {
        self.object.belongs_to(self);
        let access = self.object.access();
        let Some(scheduler) = model::scheduler_for(access, Touch::Load) else {
            return self.is_set.load(Relaxed);
        };
        let is_set = scheduler.atomic(access, self, AtomicOp::Load(Relaxed)) != 0;
        scheduler.note(access, if is_set { "finds set" } else { "finds clear" }.into());
        is_set
    }

    pub(super) fn store(&self, is_set: bool, site: Site) {
        self.object.belongs_to(self);
        let access = self.object.access_at(site);
        let Some(scheduler) = model::scheduler_for(access, Touch::Write) else {
            return self.is_set.store(is_set, Relaxed);
        };
        scheduler.atomic(access, self, AtomicOp::Store(is_set.into(), Relaxed));
        scheduler.note(access, if is_set { "sets" } else { "clears" }.into());
    }

    /// Wraps `value` in an error if the lock is poisoned. The caller must hold or own the lock.
    #[track_caller]
    pub(super) fn check<T>(&self, value: T) -> LockResult<T> {
        let is_poisoned = self.was_ever_set.load(Relaxed) && self.load();
        if is_poisoned { Err(PoisonError::new(value)) } else { Ok(value) }
    }
}

/// Poisons a lock if a panic that began during an exclusive hold drops it.
pub(super) struct PoisonOnPanic<'a> {
    pub flag: &'a Flag,
    was_panicking: bool,
}

impl<'a> PoisonOnPanic<'a> {
    pub(super) fn new(flag: &'a Flag) -> Self {
        Self { flag, was_panicking: panicking() }
    }
}

impl Drop for PoisonOnPanic<'_> {
    fn drop(&mut self) {
        if !self.was_panicking && panicking() {
            self.flag.store(true, self.flag.object.access_where_made().site);
            self.flag.was_ever_set.store(true, Relaxed);
        }
    }
}
