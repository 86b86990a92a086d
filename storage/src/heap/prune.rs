//! Pruning: removing from one page the versions that no snapshot can see, and freezing those whose
//! creation every snapshot sees. The changes are planned first, and then logged as one edit (rule 4
//! in `heap`).

use latchwork_facade::mark;

use super::Heap;
use super::edit::{Fix, HeapEdit, SlotFix};
use super::page::{SlotState, Version};
use super::write::WritableHeapPage;
use crate::buffer::Session;
use crate::error::Result;
use crate::txn::{Registry, Txn, Xid};

/// A writer prunes a page only once the deleted bytes reach the page size divided by this, because
/// pruning reads the whole page. Until then, updated rows move out of a full page, which leaves it
/// with that much room for later heap-only updates.
const PRUNE_THRESHOLD_DIVISOR: usize = 16;

/// When pruning also freezes versions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freezing {
    /// For writers. Freezing gains them no space, and could make a standby's readers fail (rule 6
    /// in `heap`).
    Never,
    /// Only if the page has other changes, and so has to be logged anyway.
    IfChanged,
    Always,
}

/// The changes that pruning will make to one page.
struct PrunePlan<'r> {
    registry: &'r Registry,
    horizon: Xid,
    fixes: Vec<SlotFix>,
    /// The newest id that deleted a removed version or created a frozen one.
    through: Xid,
    /// The oldest deleter among the versions that stay.
    oldest_deleter: Option<Xid>,
    /// For each slot, whether its version stays on a chain.
    is_kept: Vec<bool>,
    /// The slot and the creator of each version that stays and was created before the horizon.
    freezable: Vec<(u16, Xid)>,
}

impl PrunePlan<'_> {
    fn fix(&mut self, slot: u16, fix: Fix) {
        self.fixes.push(SlotFix::new(slot, fix));
    }

    /// Plans the pruning of the chain at `root`. `when_empty` is applied to the root if no version
    /// stays.
    ///
    /// The versions that stay are consecutive. They start after the last one that is deleted for
    /// every snapshot, and end before the first whose creator has aborted.
    fn chain(&mut self, versions: &[Version<'_>], root: u16, when_empty: Fix) {
        let mut kept = versions;
        for (place, version) in versions.iter().enumerate() {
            if let Some(deleter) = version.deleted_for_all(self.registry, self.horizon) {
                self.through = self.through.max(deleter);
                kept = &versions[place + 1..];
            }
        }
        // Only the first version's creator is checked here. Each later one's creator is the deleter
        // of the one before, which `keep` checks. Asking twice could give two answers, if that
        // transaction aborts in between.
        if kept.first().is_some_and(|first| first.is_aborted(self.registry)) {
            kept = &[];
        }
        if kept.len() < versions.len() {
            mark!("version pruned");
            self.fix(root, kept.first().map_or(when_empty, |first| Fix::Redirect(first.slot)));
        }
        kept.iter().all(|version| self.keep(version));
    }

    /// Plans to keep `version`. Returns false if its deleter has aborted, in which case the
    /// deletion is undone and the chain ends here.
    fn keep(&mut self, version: &Version<'_>) -> bool {
        self.is_kept[usize::from(version.slot)] = true;
        let creator = version.creator.filter(|&xid| xid < self.horizon);
        self.freezable.extend(creator.map(|xid| (version.slot, xid)));
        if version.claimant.is_some_and(|xid| xid < self.horizon) {
            self.fix(version.slot, Fix::Undelete);
        }
        let Some(deleter) = version.deleter else { return true };
        if self.registry.is_aborted(deleter) {
            self.fix(version.slot, Fix::Undelete);
            return false;
        }
        self.oldest_deleter = Some(self.oldest_deleter.map_or(deleter, |xid| xid.min(deleter)));
        true
    }
}

impl Heap {
    /// Returns a slot for a version with this data that leaves `reserved` bytes free, or `None` if
    /// there is no room. If the page is too full and has enough garbage, it is pruned first.
    #[inline]
    pub(super) fn make_room<'a>(
        &self,
        session: &'a Session,
        txn: &Txn,
        page: &mut WritableHeapPage<'a>,
        data: &[u8],
        reserved: usize,
    ) -> Result<Option<u16>> {
        if let Some(slot) = page.slot_for(data, reserved) {
            return Ok(Some(slot));
        }
        let deleter = Xid(page.header().oldest_deleter.get());
        let least = match self.reserved_bytes {
            0 => self.page_size / PRUNE_THRESHOLD_DIVISOR,
            reserved => (self.page_size / PRUNE_THRESHOLD_DIVISOR).min(reserved / 2),
        };
        let is_worthwhile = usize::from(page.header().deleted_bytes) >= least;
        // Computing the horizon takes the registry's lock. The horizon cannot be past this
        // transaction's own snapshot, so test against that first.
        if self.options.writers_prune
            && is_worthwhile
            && (Xid::FIRST..txn.snapshot.oldest).contains(&deleter)
        {
            let horizon = txn.registry.horizon();
            if deleter < horizon {
                mark!("pruned by a writer");
                self.prune(session, &txn.registry, page, horizon, Freezing::Never)?;
            }
        }
        Ok(page.slot_for(data, reserved))
    }

    /// Prunes the page up to `horizon`. Logs nothing if nothing would change.
    pub(super) fn prune<'a>(
        &self,
        session: &'a Session,
        registry: &Registry,
        page: &mut WritableHeapPage<'a>,
        horizon: Xid,
        freezing: Freezing,
    ) -> Result<()> {
        let mut plan = PrunePlan {
            registry,
            horizon,
            fixes: Vec::new(),
            through: Xid::NONE,
            oldest_deleter: None,
            is_kept: vec![false; page.slot_count().into()],
            freezable: Vec::new(),
        };
        let is_indexed = self.options.is_indexed;
        let mut versions = Vec::new();
        let slots = match freezing {
            Freezing::Never => page.slots_with_garbage(|xid| registry.is_aborted(xid)),
            Freezing::IfChanged | Freezing::Always => (0..page.slot_count()).collect(),
        };
        for &root in &slots {
            versions.clear();
            page.chain(root).try_for_each(|version| version.map(|it| versions.push(it)))?;
            plan.chain(&versions, root, if is_indexed { Fix::MakeDead } else { Fix::Free });
        }
        // Free every heap-only version that was not kept, and not only those cut from a chain
        // above. An aborted update's version is on no chain once a later update or delete has
        // overwritten the link to it.
        for slot in slots {
            let SlotState::Version(version) = page.slot(slot)? else { continue };

            if version.is_heap_only && !plan.is_kept[usize::from(slot)] {
                plan.fix(slot, Fix::Free);
            }
        }
        if freezing == Freezing::Always || freezing == Freezing::IfChanged && !plan.fixes.is_empty()
        {
            let removals = std::mem::take(&mut plan.fixes);
            for (slot, creator) in std::mem::take(&mut plan.freezable) {
                mark!("version frozen");
                plan.fix(slot, Fix::Freeze);
                plan.through = plan.through.max(creator);
            }
            plan.fixes.extend(removals);
        }
        let oldest_deleter = plan.oldest_deleter.unwrap_or_default();
        if plan.fixes.is_empty() && oldest_deleter.0 == page.header().oldest_deleter.get() {
            return Ok(());
        }
        page.apply(
            session,
            HeapEdit::Prune { through: plan.through, oldest_deleter, fixes: &plan.fixes },
        )
    }
}
