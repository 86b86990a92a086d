//! Pruning: removing from one page the versions that no snapshot can see, and freezing the rest.

use latchwork_facade::mark;

use super::Heap;
use super::edit::{Fix, HeapEdit, SlotFix};
use super::page::{Slot, Version};
use super::write::WritableHeapPage;
use crate::buffer::Session;
use crate::error::Result;
use crate::txn::{Registry, Txn, Xid};

/// Pruning reads the whole page, so a writer waits until this share of it is deleted. Meanwhile
/// updated rows move out of a full page, which leaves it that much room for good.
const PRUNED_AT_ONE_IN: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Freezing {
    /// Freezing would fail a standby's readers for no gain in space.
    Never,
    /// Only in a page that has to be logged anyway.
    IfChanged,
    Always,
}

struct PrunePlan<'r> {
    registry: &'r Registry,
    horizon: Xid,
    fixes: Vec<SlotFix>,
    /// The newest deleter of what is removed.
    through: Xid,
    oldest_deleter: Option<Xid>,
    /// The slots that stay on a chain.
    is_kept: Vec<bool>,
    freezable: Vec<(u16, Xid)>,
}

impl PrunePlan<'_> {
    fn fix(&mut self, slot: u16, fix: Fix) {
        self.fixes.push(SlotFix::new(slot, fix));
    }

    /// What is kept is one stretch: after the last version that is deleted, and before any aborted.
    fn chain(&mut self, versions: &[Version<'_>], root: u16, when_empty: Fix) {
        let mut kept = versions;
        for (place, version) in versions.iter().enumerate() {
            if let Some(deleter) = version.deleted_for_all(self.registry, self.horizon) {
                self.through = self.through.max(deleter);
                kept = &versions[place + 1..];
            }
        }
        // A later member's creator is judged as the deleter of the one before.
        if kept.first().is_some_and(|first| first.is_aborted(self.registry)) {
            kept = &[];
        }
        if kept.len() < versions.len() {
            mark!("version pruned");
            self.fix(root, kept.first().map_or(when_empty, |first| Fix::Redirect(first.slot)));
        }
        kept.iter().all(|version| self.keep(version));
    }

    /// False if the chain ends here, because the version's deleter has aborted.
    fn keep(&mut self, version: &Version<'_>) -> bool {
        self.is_kept[usize::from(version.slot)] = true;
        let creator = version.creator.filter(|&xid| xid < self.horizon);
        self.freezable.extend(creator.map(|xid| (version.slot, xid)));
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
    /// The slot for `data`, after pruning the page if it takes that.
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
            0 => self.page_size / PRUNED_AT_ONE_IN,
            reserved => (self.page_size / PRUNED_AT_ONE_IN).min(reserved / 2),
        };
        let is_worthwhile = usize::from(page.header().deleted_bytes) >= least;
        if self.purpose.writers_prune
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
        let is_awaited = self.purpose.is_indexed;
        let mut versions = Vec::new();
        let slots = match freezing {
            Freezing::Never => page.slots_with_garbage(|xid| registry.is_aborted(xid)),
            Freezing::IfChanged | Freezing::Always => (0..page.slot_count()).collect(),
        };
        for &root in &slots {
            versions.clear();
            page.chain(root).try_for_each(|version| version.map(|it| versions.push(it)))?;
            plan.chain(&versions, root, if is_awaited { Fix::MakeDead } else { Fix::Free });
        }
        // Not only those cut from a chain just now: an aborted one may have been replaced in it.
        for slot in slots {
            let Slot::Version(version) = page.slot(slot)? else { continue };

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
