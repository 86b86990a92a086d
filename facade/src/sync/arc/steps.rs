//! How a checker sees each use of an `Arc`'s reference counts.
//!
//! Each use is a scheduling point. These uses order memory, as they do in std:
//!
//! - Dropping an `Arc`, and the end of `new_cyclic`, happen before the last drop, a successful
//!   `upgrade`, `get_mut` or `try_unwrap`, and a `make_mut` that does not clone.
//! - Dropping a `Weak` happens before a successful `get_mut`, and before `Weak::weak_count`.
//!
//! std has a few more acquires, whose callers cannot tell what they have acquired: in `downgrade`,
//! in a failed `get_mut`, and as the allocation is freed. They are left out, so that a checker
//! reports code which relies on them.

use std::borrow::Cow;
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::model::{self, Commuting, Counts, Scheduler, Site};

/// One operation on the reference counts, which may now go ahead.
pub(super) struct CountStep {
    /// `None` in a set-up, in a final check and on real threads. References are counted even then,
    /// so that a leak is found.
    scheduler: Option<Rc<dyn Scheduler>>,
    counts: Arc<Counts>,
    site: Site,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// A reference is added.
    Add,
    /// A reference is dropped. A destructor has no caller's line, so the step shows the line that
    /// made the `Arc`.
    Drop,
    DropWeak,
    /// The count is examined, and what the actor does next depends on it.
    Inspect,
}

/// The reference through which the counts are used.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    address: usize,
    is_strong: bool,
}

impl Reference {
    pub(super) fn strong<T: ?Sized>(arc: &super::Arc<T>) -> Self {
        Self { address: super::Arc::as_ptr(arc).addr(), is_strong: true }
    }

    pub(super) fn weak<T: ?Sized>(weak: &super::Weak<T>) -> Self {
        Self { address: weak.as_ptr().addr(), is_strong: false }
    }
}

/// Records a new `Arc` with this many strong references, if an execution is running.
pub(super) fn record_new<T: ?Sized>(value: *const T, references: usize, site: Site) {
    if let Some(memory) = model::backend().as_ref().and_then(|backend| backend.memory()) {
        memory.new_counts(value.addr(), site).set_references(references);
    }
}

/// Reads a count as a step. This orders no memory, unless `read` acquires.
#[track_caller]
pub(super) fn read_count(
    reference: Reference,
    read: impl FnOnce(Option<&CountStep>) -> usize,
) -> usize {
    let step = CountStep::arrive(reference, Purpose::Inspect);
    let count = read(step.as_ref());
    step.inspect(|step| step.note(format!("reads a count of {count} in")));
    count
}

impl CountStep {
    /// Lets other actors run before the operation. Returns `None` if no execution is running.
    #[track_caller]
    pub(super) fn arrive(reference: Reference, purpose: Purpose) -> Option<Self> {
        Self::arrive_at(reference, purpose, Location::caller())
    }

    pub(super) fn arrive_at(reference: Reference, purpose: Purpose, caller: Site) -> Option<Self> {
        let Reference { address, is_strong } = reference;
        // A `Weak::new` has no counts, and no real address.
        let backend = model::backend().filter(|_| address != usize::MAX)?;
        let counts = backend.memory().map(|memory| memory.counts(address, is_strong, caller));
        let scheduler = match purpose {
            Purpose::Add | Purpose::Drop | Purpose::DropWeak => backend.incidental_scheduler(),
            Purpose::Inspect => backend.scheduler(),
        };
        let counts = counts?;
        let is_drop = matches!(purpose, Purpose::Drop | Purpose::DropWeak);
        let site = counts.object.origin().filter(|_| is_drop).unwrap_or(caller);
        if let Some(scheduler) = &scheduler {
            let access = counts.object.access_at(site);
            match purpose {
                Purpose::Add | Purpose::DropWeak => {
                    scheduler.arrive_commuting(access, Commuting::Counting);
                }
                Purpose::Drop => scheduler.arrive_commuting(access, Commuting::Ending),
                Purpose::Inspect => {
                    counts.object.set_incidental(false);
                    scheduler.arrive(access);
                    scheduler.observe(&counts.object, Commuting::Ending);
                    scheduler.observe(&counts.object, Commuting::Counting);
                }
            }
        }
        Some(Self { scheduler, counts, site })
    }

    fn note(&self, action: impl Into<Cow<'static, str>>) {
        if let Some(scheduler) = &self.scheduler {
            scheduler.note(self.counts.object.access_at(self.site), action.into());
        }
    }

    pub(super) fn note_count(&self, action: &'static str, change: i8) {
        if let Some(scheduler) = &self.scheduler {
            scheduler.note_count(self.counts.object.access_at(self.site), action, change);
        }
    }

    /// Records the outcome of an attempt, which is an acquire if it succeeded.
    pub(super) fn conclude(&self, succeeded: bool, success: &'static str, failure: &'static str) {
        if succeeded {
            self.acquire_drops();
        }
        self.note(if succeeded { success } else { failure });
    }

    pub(super) fn acquire_drops(&self) {
        self.scheduler.as_ref().inspect(|scheduler| scheduler.acquire(&self.counts.object));
    }

    /// Records the first strong reference of `new_cyclic`, after which a `Weak` can be upgraded.
    pub(super) fn complete(&self) {
        self.counts.set_references(1);
        self.scheduler.as_ref().inspect(|scheduler| scheduler.release(&self.counts.object));
        self.note_count("completes", 1);
    }

    pub(super) fn add_reference(&self) {
        self.counts.add_references(1);
    }

    /// Records that the value has been moved out, so that no strong reference is left.
    pub(super) fn vacate(&self) {
        self.counts.end();
    }

    pub(super) fn give_up(&self, is_last: bool) {
        if is_last {
            self.vacate()
        } else {
            self.counts.add_references(-1)
        }
        let Some(scheduler) = &self.scheduler else { return };
        scheduler.release(&self.counts.object);
        if is_last {
            scheduler.observe(&self.counts.object, Commuting::Ending);
            scheduler.acquire(&self.counts.object);
        }
        let action = if is_last { "drops the last reference to" } else { "drops a reference to" };
        self.note_count(action, -1);
    }

    pub(super) fn give_up_weak(&self) {
        let Some(scheduler) = &self.scheduler else { return };
        self.counts.has_weak_drops.store(true, Relaxed);
        scheduler.release(&self.counts.weak_drops);
        self.note_count("drops a weak reference to", -1);
    }

    pub(super) fn acquire_weak_drops(&self) {
        let scheduler = self.scheduler.as_ref();
        if let Some(scheduler) = scheduler.filter(|_| self.counts.has_weak_drops.load(Relaxed)) {
            scheduler.acquire(&self.counts.weak_drops);
        }
    }
}
