//! Finding the version of a row that a transaction sees, or that stands in its way.

use latchwork_facade::mark;

use super::page::{HeapPage, HeapPageHeader, Prefix, Slot, Version};
use super::{Heap, RowId};
use crate::buffer::{PageRead, Session};
use crate::error::Result;
use crate::page::{PageNumber, SLOT_BYTES, bytes_of_slots};
use crate::txn::{Registry, Txn, Xid, XidStatus};

/// The last slots of a page, which are where an updated row is likely to have gone.
const LATEST_SLOTS: usize = 32;

/// Where a version is, and the root that indexes know it by.
#[derive(Clone, Copy, Debug)]
pub struct RowLocation {
    pub root: RowId,
    pub version: RowId,
}

/// A version that may keep a unique key from being inserted.
pub enum KeyHolder {
    /// This transaction's end will tell.
    Undecided(Xid),
    /// The asker sees it, and nobody has deleted it.
    Live(RowId),
    /// It has been created or deleted since the asker's snapshot.
    Changed(RowId),
}

impl Version<'_> {
    #[inline]
    fn is_visible_to(&self, txn: &Txn) -> bool {
        self.creator.is_none_or(|xid| txn.sees(xid))
            && !self.deleter.is_some_and(|xid| txn.sees(xid))
    }

    pub(super) fn is_aborted(&self, registry: &Registry) -> bool {
        self.creator.is_some_and(|xid| registry.is_aborted(xid))
    }

    /// The deleter, if no snapshot can see the version because of it.
    pub(super) fn deleted_for_all(&self, registry: &Registry, horizon: Xid) -> Option<Xid> {
        self.deleter.filter(|&xid| xid < horizon && !registry.is_aborted(xid))
    }
}

impl HeapPage<PageRead<'_>> {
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
}

impl Heap {
    /// Starts fetching the row's slot, and where its version is if all have `data_bytes` of data.
    /// A writer is likely to add a version, too.
    #[inline]
    pub fn prefetch(&self, session: &Session, txn: &Txn, root: RowId, data_bytes: usize) {
        let Some(page) = session.prefetch(self.page_of(root)) else { return };
        let slot = usize::from(root.slot());
        let item = size_of::<Prefix>() + data_bytes;
        let end = self.page_size.saturating_sub(slot * item);
        page.fetch(bytes_of_slots::<HeapPageHeader>(slot..slot + 1))
            .fetch(end.saturating_sub(item)..end);
        if txn.has_id() {
            let gap = page.fetch_edges_of_gap().gap();
            page.fetch(gap.start.saturating_sub(LATEST_SLOTS * SLOT_BYTES)..gap.start);
        }
    }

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

    /// Gives `take` the visible version of the row. An index that was read a moment ago may name a
    /// slot that is free by now, or has been taken by a version that is too new to be seen.
    #[inline]
    pub fn fetch<T>(
        &self,
        session: &Session,
        txn: &Txn,
        root: RowId,
        take: impl FnOnce(RowLocation, &[u8]) -> T,
    ) -> Result<Option<T>> {
        let page = self.page_for(session, txn, root.page())?;
        Ok(page.visible(root.slot(), txn)?.map(|(place, data)| take(place, data)))
    }

    /// Gives `take` each visible version in the page.
    pub fn read_page(
        &self,
        session: &Session,
        txn: &Txn,
        number: u32,
        mut take: impl FnMut(RowLocation, &[u8]),
    ) -> Result<()> {
        let page = self.page_for(session, txn, PageNumber(number))?;
        for root in 0..page.slot_count() {
            page.visible(root, txn)?.inspect(|&(place, data)| take(place, data));
        }
        Ok(())
    }

    /// For a version that the transaction's snapshot keeps from being pruned, seen or not.
    pub fn read_version<T>(
        &self,
        session: &Session,
        txn: &Txn,
        version: RowId,
        take: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        Ok(take(self.page_for(session, txn, version.page())?.version(version.slot())?.data))
    }

    /// Adds those of the row's versions that matter to a unique index, newest first.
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

    /// Keeps those of the sorted `roots` of which no snapshot can see any version, and returns the
    /// newest id that made it so. Nobody sees what `own` has both created and deleted.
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

    /// Each version that some snapshot may see, now or later, and whether all agree that it was
    /// created. Nobody else may be pruning.
    pub fn undead_versions(
        &self,
        session: &Session,
        registry: &Registry,
        horizon: Xid,
    ) -> Result<Vec<(RowId, bool)>> {
        let mut found = Vec::new();
        for number in self.pages(session)? {
            let page = self.latch::<PageRead<'_>>(session, PageNumber(number))?;
            for slot in 0..page.slot_count() {
                if let Slot::Version(version) = page.slot(slot)?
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
    fn dead_since(
        &self,
        root: u16,
        registry: &Registry,
        horizon: Xid,
        own: Option<Xid>,
    ) -> Result<Option<Xid>> {
        // Earlier members of the chain may have been pruned.
        let mut since = match self.slot(root)? {
            Slot::Dead | Slot::Redirect(_) => self.pruned_through(),
            Slot::Version(version) if !version.is_heap_only => Xid::NONE,
            Slot::Version(_) | Slot::Unused => return Ok(None),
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
