//! Operations on atomics and fences. The engine decides what each reads, and this records it.

use std::sync::atomic::Ordering;

use latchwork_facade::model::{Access, AtomicOp, Site, Word};

use super::{Execution, ObjectId, Resource};
use crate::explore::trace::{Action, Reordering};
use crate::types::bug::Weakening;
use crate::types::change::Change;
use crate::types::ordering_change::Role;

/// An operation on an atomic, with the orderings that are left to it under a seeded bug or the audit.
pub(crate) struct AtomicRequest<'a> {
    pub access: Access<'a>,
    pub word: &'a dyn Word,
    pub op: AtomicOp<'a>,
}

/// What an operation on an atomic did.
pub(crate) struct AtomicOutcome {
    /// The value that it read. For a store this means nothing.
    pub read: u64,
    pub written: Option<u64>,
    /// The atomic's newest value before the operation.
    pub newest: u64,
    pub reordering: Option<Reordering>,
}

impl AtomicRequest<'_> {
    /// What the operation writes if it reads `old`, and does not fail spuriously.
    pub(crate) fn written_over(&self, old: u64) -> Option<u64> {
        match self.op {
            AtomicOp::Load(_) => None,
            AtomicOp::Store(value, _) => Some(value),
            AtomicOp::Modify { change, .. } => change(old),
        }
    }

    /// Its ordering, which for a compare-and-swap depends on whether it `writes`.
    pub(crate) fn order(&self, writes: bool) -> Ordering {
        match self.op {
            AtomicOp::Load(order) | AtomicOp::Store(_, order) => order,
            AtomicOp::Modify { success, .. } if writes => success,
            AtomicOp::Modify { failure, .. } => failure,
        }
    }

    pub(crate) fn is_weak(&self) -> bool {
        matches!(self.op, AtomicOp::Modify { has_failed_spuriously: Some(_), .. })
    }

    /// Performs the operation on the newest value.
    #[cfg(any(feature = "loom", feature = "shuttle"))]
    pub(crate) fn perform_on_newest(&self, fails_spuriously: bool) -> AtomicOutcome {
        let newest = self.word.get();
        let written = self.written_over(newest).filter(|_| !fails_spuriously);
        self.word.set(written.unwrap_or(newest));
        AtomicOutcome { read: newest, written, newest, reordering: None }
    }
}

impl Execution {
    pub(super) fn perform_atomic(
        &self,
        access: Access<'_>,
        word: &dyn Word,
        op: AtomicOp<'_>,
    ) -> u64 {
        let op = match word.is_internal() {
            true => op,
            false if self.is_loom_test() => self.loom_op(access.site, op),
            false => self.weakened_op(access, op),
        };
        let request = &AtomicRequest { access, word, op };
        let AtomicOutcome { read, written, newest, reordering } = self.engine.atomic(self, request);
        if let AtomicOp::Modify { has_failed_spuriously: Some(has_failed), .. } = op {
            has_failed.set(written.is_none());
        }
        if word.is_internal() {
            return read;
        }
        if written.is_some() && self.has_unsync_loads.get() {
            self.refuse_race_with_unsync_load(access);
        }
        let shown = |bits| {
            let shown = word.shown(bits);
            if shown != bits {
                self.trail.borrow_mut().has_addresses = true;
                self.note_pointer(access.site);
            }
            shown
        };
        let order = request.order(written.is_some());
        let action = match (op, written) {
            (AtomicOp::Store(value, _), _) => Action::Store { value: shown(value), order },
            (AtomicOp::Modify { .. }, new) if new.is_some() || read == newest => {
                Action::Modify { old: shown(read), new: new.map(shown), order }
            }
            // A compare-and-swap that fails is only a load.
            _ => Action::Load { value: shown(read), newest: shown(newest), order },
        };
        self.record_reordered(action, Some(access), access.site, reordering);
        read
    }

    /// The scheduling point before an operation on an atomic, with the checks that it can be used.
    pub(crate) fn atomic_point(&self, request: &AtomicRequest<'_>) -> (usize, ObjectId) {
        let (me, object) = self.point_without_use(request.access);
        if !request.word.is_internal() && !self.search.scenario.is_safe_rust {
            self.refuse_unpublished(request.access, std::ptr::from_ref(request.word).addr());
            if self.engine.atomic_races(me, object) {
                self.report_race(request.access, false);
            }
        }
        (me, object)
    }

    fn weakened_op<'a>(&self, access: Access<'_>, op: AtomicOp<'a>) -> AtomicOp<'a> {
        let is_relaxed = self.weakening() == Some(Weakening::Relaxed(access.label.name()));
        let change = self.search.change_at(access.site);
        // See `Change::applied_to` for `acquire_release`.
        let weakened = |order, acquire_release| match change {
            _ if is_relaxed => Ordering::Relaxed,
            Some(change) => change.applied_to(order, acquire_release),
            None => order,
        };
        match op {
            AtomicOp::Load(order) => AtomicOp::Load(weakened(order, Ordering::Acquire)),
            AtomicOp::Store(value, order) => {
                AtomicOp::Store(value, weakened(order, Ordering::Release))
            }
            AtomicOp::Modify { success, failure, expected, change, has_failed_spuriously } => {
                let success = weakened(success, Ordering::AcqRel);
                let failure = weakened(failure, Ordering::Acquire);
                AtomicOp::Modify { success, failure, expected, change, has_failed_spuriously }
            }
        }
    }

    pub(super) fn perform_fence(&self, order: Ordering, site: Site) {
        let order = self.audited_order(site, Role::Fence, order);
        if order == Ordering::Relaxed || self.search.change_at(site) == Some(Change::DropFence) {
            return;
        }
        if order == Ordering::SeqCst {
            self.writes(Resource::SeqCstFences);
        }
        self.engine.fence(self.actor.get(), order, site, self.is_idling_at_site(site));
        self.record(Action::Fence(order), None, site);
    }
}
