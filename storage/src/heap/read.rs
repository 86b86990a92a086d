//! Reading the heap: finding the version of a row that a transaction sees, the versions that matter
//! to a uniqueness check, and the rows that no snapshot can see.

use std::ops::Range;

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::page::{HeapPage, SlotState, Version, prefetch_version};
use super::{Heap, RowId};
use crate::buffer::{PageRead, Session};
use crate::error::Result;
use crate::page::{PageNumber, SLOT_BYTES};
use crate::txn::{Registry, Txn, Viewpoint, Xid, XidStatus};

/// How many slots at the end of the slot array a writer prefetches. The newest version of an
/// updated row is likely to be among them.
const LATEST_SLOTS: usize = 32;

/// The slot of a version, and the root slot by which indexes know its row.
#[derive(Clone, Copy, Debug)]
pub struct RowLocation {
    pub root: RowId,
    pub version: RowId,
}

/// What a transaction finds at a root.
pub enum Fetched<T> {
    Visible(T),
    /// The row is obsolete to the transaction. Finding that out took this many versions, or one
    /// if pruning has left none.
    Obsolete {
        versions: usize,
    },
    /// The row is too new for the transaction, or the slot is not a root.
    Unseen,
}

/// A version that may prevent another row with the same unique key from being inserted.
pub enum KeyHolder {
    /// This running transaction has created or deleted the version, so the answer depends on how it
    /// ends.
    Undecided(Xid),
    /// The inserting transaction sees the version, and nobody has deleted it.
    Live(RowId),
    /// The version has been created or deleted since the inserting transaction's snapshot.
    Changed(RowId),
}

impl Version<'_> {
    #[inline]
    fn is_visible_to(&self, txn: &Txn) -> bool {
        self.creator.is_none_or(|xid| txn.sees(xid))
            && !self.deleter.is_some_and(|xid| txn.sees(xid))
    }

    /// Whether the version's creator has aborted.
    pub(super) fn is_aborted(&self, registry: &Registry) -> bool {
        self.creator.is_some_and(|xid| registry.is_aborted(xid))
    }

    /// Returns the deleter if it committed before `horizon`, so that no snapshot can see the
    /// version.
    pub(super) fn deleted_for_all(&self, registry: &Registry, horizon: Xid) -> Option<Xid> {
        self.deleter.filter(|&xid| xid < horizon && !registry.is_aborted(xid))
    }
}

impl HeapPage<PageRead<'_>> {
    /// Returns the location and the data of the version that `txn` sees in the chain at `root`, if
    /// it sees one.
    #[inline]
    pub(super) fn visible(&self, root: u16, txn: &Txn) -> Result<Option<(RowLocation, &[u8])>> {
        for version in self.chain(root) {
            let version = version?;
            if version.is_visible_to(txn) {
                if version.is_heap_only {
                    mark!("heap-only version read");
                }
                let place =
                    RowLocation { root: self.id_of(root), version: self.id_of(version.slot) };
                return Ok(Some((place, version.data)));
            }
        }
        Ok(None)
    }

    /// If the row at `root` is obsolete to `txn`, returns its number of versions, and whether it is
    /// `txn` that has deleted the last.
    fn obsolete(&self, root: u16, txn: &Txn) -> Result<Option<(usize, bool)>> {
        if !self.slot(root)?.is_root() {
            return Ok(None);
        }
        let mut versions = 0;
        let mut is_own = false;
        for version in self.chain(root) {
            let version = version?;
            if version.is_aborted(&txn.registry) {
                break;
            }
            let Some(deleter) = version.deleter.filter(|&xid| txn.sees(xid)) else {
                return Ok(None);
            };
            versions += 1;
            is_own = txn.has_id() && deleter == txn.id();
        }
        Ok(Some((versions.max(1), is_own)))
    }

    /// Whether every row in the page is obsolete to `txn`, through no work of its own.
    fn is_obsolete(&self, txn: &Txn) -> Result<bool> {
        for root in 0..self.slot_count() {
            if self.slot(root)?.is_root() && self.obsolete(root, txn)?.is_none_or(|it| it.1) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Heap {
    /// Prefetches into the CPU's cache the parts of the page that reading this row will need.
    ///
    /// `data_bytes` is the likely size of the row. A writer is likely to add a version, so it also
    /// fetches both edges of the page's free gap, and the last slots.
    #[inline]
    pub fn prefetch(&self, session: &Session, txn: &Txn, root: RowId, data_bytes: usize) {
        let Some(page) = session.prefetch(self.page_of(root)) else { return };
        prefetch_version(page, self.page_size, root.slot(), data_bytes);
        if txn.has_id() {
            let gap = page.fetch_edges_of_gap().gap();
            page.fetch(gap.start.saturating_sub(LATEST_SLOTS * SLOT_BYTES)..gap.start);
        }
    }

    /// Latches a page for reading. Fails if it has been pruned past the snapshot (rule 6 in
    /// `heap`).
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    fn page_for<'a>(
        &self,
        session: &'a Session,
        txn: &Txn,
        number: PageNumber,
    ) -> Result<HeapPage<PageRead<'a>>> {
        let page = self.latch(session, number)?;
        txn.require_newer_than(page.pruned_through())?;
        Ok(page)
    }

    /// Calls `take`, under the page's latch, with the version of the row that `txn` sees.
    ///
    /// To see none is no error, even if `root` came from an index a moment ago. Vacuum may have freed the
    /// slot since, and a version that is too new for the snapshot may have taken it.
    #[inline]
    pub fn fetch<T>(
        &self,
        session: &Session,
        txn: &Txn,
        root: RowId,
        take: impl FnOnce(RowLocation, &[u8]) -> T,
    ) -> Result<Fetched<T>> {
        let page = self.page_for(session, txn, root.page())?;
        if let Some((place, data)) = page.visible(root.slot(), txn)? {
            return Ok(Fetched::Visible(take(place, data)));
        }
        let obsolete = page.obsolete(root.slot(), txn)?;
        Ok(obsolete.map_or(Fetched::Unseen, |(versions, _)| Fetched::Obsolete { versions }))
    }

    /// Does as `fetch` does for each of `roots`, which are all in one page, under one latch.
    pub fn fetch_in_page(
        &self,
        session: &Session,
        txn: &Txn,
        roots: &[RowId],
        mut take: impl FnMut(RowLocation, &[u8]),
    ) -> Result<()> {
        let Some(first) = roots.first() else { return Ok(()) };
        let page = self.page_for(session, txn, first.page())?;
        for root in roots {
            page.visible(root.slot(), txn)?.inspect(|&(place, data)| take(place, data));
        }
        Ok(())
    }

    /// Calls `take`, under the page's latch, with each version in the page that `txn` sees.
    /// Returns the pages that a scan is then done with: this one, and if it is empty or obsolete,
    /// those around it that are known to be so too. `recent_pages` is for rule 3 in `obsolete_pages`.
    pub fn read_page(
        &self,
        session: &Session,
        txn: &Txn,
        number: u32,
        recent_pages: usize,
        mut take: impl FnMut(RowLocation, &[u8]),
    ) -> Result<Range<u32>> {
        let page = self.page_for(session, txn, PageNumber(number))?;
        for root in 0..page.slot_count() {
            page.visible(root, txn)?.inspect(|&(place, data)| take(place, data));
        }
        // A standby has no viewpoint, since replay fills pages without taking them out of the sets.
        let Some(viewpoint) = txn.viewpoint() else { return Ok(number..number + 1) };
        if let Some(empty) = self.note_if_empty(&page) {
            return Ok(empty);
        }
        if !page.is_obsolete(txn)? {
            return Ok(number..number + 1);
        }
        self.has_obsolete_pages.store(true, Relaxed);
        let run = self.space.lock().obsolete_pages.add(number, viewpoint.committed(), recent_pages);
        if run.len() > 1 {
            mark!("obsolete pages skipped");
        }
        Ok(run)
    }

    /// Estimates how many slots a scan would visit, from a few pages. Unlike the heap's counters,
    /// that also holds on a standby, after a crash, and for rows that are not yet committed.
    pub fn estimate_rows(&self, session: &Session) -> Result<usize> {
        const SAMPLES: usize = 4;
        /// Visiting a page takes as long as testing this many rows, even if it has none.
        const MIN_SLOTS: u16 = 4;
        let pages = self.pages(session)?;
        let mut slots = MIN_SLOTS;
        for number in pages.clone().step_by(pages.len().div_ceil(SAMPLES).max(1)) {
            slots =
                slots.max(self.latch::<PageRead<'_>>(session, PageNumber(number))?.slot_count());
        }
        Ok(pages.len().saturating_mul(slots.into()))
    }

    /// Calls `take` with the data of one particular version, with no check of its visibility. The
    /// transaction's snapshot must keep that version from being pruned.
    pub fn read_version<T>(
        &self,
        session: &Session,
        txn: &Txn,
        version: RowId,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        Ok(take(self.page_for(session, txn, version.page())?.version(version.slot())?.data))
    }

    /// Appends to `found` the versions of the row that a uniqueness check must consider, newest
    /// first.
    pub fn key_holders(
        &self,
        session: &Session,
        txn: &Txn,
        root: RowId,
        found: &mut Vec<KeyHolder>,
    ) -> Result<()> {
        let page = self.latch::<PageRead<'_>>(session, root.page())?;
        let first = found.len();
        for version in page.chain(root.slot()) {
            let Version { slot, creator, deleter, .. } = version?;
            let status_of = |xid| txn.status_of(xid).ok_or_else(|| page.unknown_status(slot, xid));
            let created = creator.map_or(Ok(XidStatus::Seen), status_of)?;
            let version = page.id_of(slot);
            found.push(match (created, deleter.map(status_of).transpose()?) {
                (XidStatus::Aborted, _) => break,

                (XidStatus::Running(xid), _) | (_, Some(XidStatus::Running(xid))) => {
                    KeyHolder::Undecided(xid)
                }
                (XidStatus::Seen, None | Some(XidStatus::Aborted)) => KeyHolder::Live(version),
                (_, None | Some(XidStatus::Aborted))
                | (XidStatus::Seen, Some(XidStatus::CommittedSince)) => KeyHolder::Changed(version),
                (_, Some(XidStatus::Seen | XidStatus::CommittedSince)) => continue,
            });
        }
        found[first..].reverse();
        Ok(())
    }

    /// Filters the sorted `roots` down to the rows of which no snapshot can see any version, so
    /// that their index entries can be removed. Returns the newest id that may have deleted one of
    /// them.
    ///
    /// A version that the transaction `own` has both created and deleted counts as visible to
    /// nobody.
    pub fn retain_dead(
        &self,
        session: &Session,
        registry: &Registry,
        own: Option<Xid>,
        roots: &mut Vec<RowId>,
    ) -> Result<Xid> {
        let horizon = registry.horizon();
        let mut through = Xid::NONE;
        let mut dead = Vec::new();
        for neighbours in roots.chunk_by(|a, b| a.page() == b.page()) {
            let page = self.latch::<PageRead<'_>>(session, neighbours[0].page())?;
            for &root in neighbours {
                if let Some(since) = page.dead_since(root.slot(), registry, horizon, own)? {
                    through = through.max(since);
                    dead.push(root);
                }
            }
        }
        *roots = dead;
        Ok(through)
    }

    /// Returns those of the sorted `roots` that are obsolete from `viewpoint`, which must be that
    /// of `txn`, with or without its own work. Each comes with the viewpoint that it is so from.
    pub fn obsolete_among(
        &self,
        session: &Session,
        txn: &Txn,
        viewpoint: Viewpoint,
        roots: &[RowId],
    ) -> Result<Vec<(u64, Viewpoint)>> {
        let mut obsolete = Vec::new();
        for neighbours in roots.chunk_by(|a, b| a.page() == b.page()) {
            let page = self.latch::<PageRead<'_>>(session, neighbours[0].page())?;
            for root in neighbours {
                match page.obsolete(root.slot(), txn)? {
                    Some((_, false)) => obsolete.push((root.0, viewpoint.committed())),
                    Some((_, true)) if viewpoint != viewpoint.committed() => {
                        obsolete.push((root.0, viewpoint))
                    }
                    _ => {}
                }
            }
        }
        Ok(obsolete)
    }

    /// Returns each version that a present or future snapshot may see, with a flag that is true if
    /// every snapshot sees its creation. Nobody else may prune the heap during the call.
    pub fn surviving_versions(
        &self,
        session: &Session,
        registry: &Registry,
        horizon: Xid,
    ) -> Result<Vec<(RowId, bool)>> {
        let mut found = Vec::new();
        for number in self.pages(session)? {
            let page = self.latch::<PageRead<'_>>(session, PageNumber(number))?;
            for slot in 0..page.slot_count() {
                if let SlotState::Version(version) = page.slot(slot)?
                    && !version.is_aborted(registry)
                    && version.deleted_for_all(registry, horizon).is_none()
                {
                    found.push((page.id_of(slot), version.creator.is_none_or(|xid| xid < horizon)));
                }
            }
        }
        Ok(found)
    }
}

impl HeapPage<PageRead<'_>> {
    /// If no snapshot can see any version of the row at `root`, returns the newest id that may have
    /// deleted one. Returns `None` if some snapshot may, or if the slot is not a root.
    fn dead_since(
        &self,
        root: u16,
        registry: &Registry,
        horizon: Xid,
        own: Option<Xid>,
    ) -> Result<Option<Xid>> {
        // If earlier versions have been pruned, `pruned_through` stands in for their deleters.
        let mut since = match self.slot(root)? {
            SlotState::Dead | SlotState::Redirect(_) => self.pruned_through(),
            SlotState::Version(version) if !version.is_heap_only => Xid::NONE,
            SlotState::Version(_) | SlotState::Unused => return Ok(None),
        };
        for version in self.chain(root) {
            let version = version?;
            if version.is_aborted(registry) {
                break;
            }
            if own.is_some() && [version.creator, version.deleter] == [own; 2] {
                continue;
            }
            let Some(deleter) = version.deleted_for_all(registry, horizon) else { return Ok(None) };
            since = since.max(deleter);
        }
        Ok(Some(since))
    }
}
