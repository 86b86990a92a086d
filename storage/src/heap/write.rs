//! Inserting, deleting and updating row versions, and resolving conflicts between the writers of
//! one row.

use latchwork_facade::mark;

use super::edit::{Fix, HeapEdit, SlotFix};
use super::page::{HeapPage, VERSION_OVERHEAD};
use super::{HeapWriter, RowId};
use crate::buffer::{PageWrite, Session};
use crate::codec::Fields;
use crate::damage::Rule;
use crate::error::{Awaited, Conflict, Error, Result};
use crate::txn::{Txn, Xid};

pub(super) type WritableHeapPage<'a> = HeapPage<PageWrite<'a>>;

/// The outcome of an attempt at a heap-only update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replaced {
    /// The update is complete, and the row has kept its root. This is its new version.
    HeapOnly(RowId),
    /// The page had no room. The old version is deleted, and the caller must insert the new one.
    NoRoom,
}

/// What an update may do to a version that its own transaction has created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnVersion {
    Overwrite,
    /// It is kept, since the transaction may yet go back to it.
    Keep,
}

impl<'a> WritableHeapPage<'a> {
    /// Applies `edit` to the page, and logs it.
    #[inline]
    pub(super) fn apply(&mut self, session: &'a Session, edit: HeapEdit<'_>) -> Result<()> {
        session.change().edit(&mut self.0, &edit).apply_and_log()
    }
}

impl HeapWriter {
    /// Inserts a root version that is created by `xid`, and returns its id.
    ///
    /// With [`Xid::NONE`] the version is frozen, and so visible to all. That is only for a heap
    /// that no other snapshot knows of.
    pub fn insert(&mut self, session: &Session, txn: &Txn, xid: Xid, data: &[u8]) -> Result<RowId> {
        let (mut page, slot) = self.page_with_room(session, txn, data)?;
        page.apply(session, HeapEdit::Insert { slot, xid, data })?;
        self.current.inserted += 1;
        Ok(page.id_of(slot))
    }

    /// Inserts many root versions, several to a log record, and appends their ids to `roots`.
    /// `images` has the bytes of each row, preceded by their length.
    pub fn insert_all(
        &mut self,
        session: &Session,
        txn: &Txn,
        xid: Xid,
        mut images: &[u8],
        roots: &mut Vec<RowId>,
    ) -> Result<()> {
        while let Some(first) = Fields(images).take_sized() {
            let (mut page, slot) = self.page_with_room(session, txn, first)?;
            let mut rest = Fields(images);
            let mut count = 1;
            rest.take_sized();
            // One record fills consecutive slots, and only those past the end of the slot array are
            // sure to be free. So a version that reuses a slot gets a record to itself.
            let mut room = if slot == page.slot_count() { page.0.free_bytes() } else { 0 };
            room = room.saturating_sub(self.heap.reserved_bytes + VERSION_OVERHEAD + first.len());
            while let Some(next) = Fields(rest.0).take_sized()
                && let Some(left) = room.checked_sub(VERSION_OVERHEAD + next.len())
            {
                rest.take_sized();
                room = left;
                count += 1;
            }
            let taken = &images[..images.len() - rest.0.len()];
            page.apply(session, HeapEdit::InsertAll { slot, xid, images: taken })?;
            roots.extend((slot..slot + count).map(|slot| page.id_of(slot)));
            self.current.inserted += u64::from(count);
            images = rest.0;
        }
        Ok(())
    }

    /// Marks as deleted a version that the transaction sees. If another transaction has deleted it,
    /// waits for that one to end, and fails with a conflict if it committed (rule 2 in `heap`).
    pub fn delete(&mut self, session: &Session, txn: &Txn, version: RowId) -> Result<()> {
        let page = self.latch_to_change(session, txn, version)?;
        self.stamp_deleted(session, txn, page, version)
    }

    fn stamp_deleted<'a>(
        &mut self,
        session: &'a Session,
        txn: &Txn,
        mut page: WritableHeapPage<'a>,
        version: RowId,
    ) -> Result<()> {
        page.apply(session, HeapEdit::Delete { slot: version.slot(), xid: txn.id() })?;
        self.current.deleted += 1;
        txn.count_superseded();
        Ok(())
    }

    /// Deletes a version that this transaction has created, unless it has already done so.
    pub fn delete_own(&mut self, session: &Session, txn: &Txn, version: RowId) -> Result<()> {
        let page: WritableHeapPage<'_> = self.heap.latch(session, version.page())?;
        if page.version(version.slot())?.deleter.is_some() {
            return Ok(());
        }
        self.stamp_deleted(session, txn, page, version)
    }

    /// Undoes this transaction's deletion of the version, and removes any heap-only versions that
    /// it has chained to it, the last of which it must have deleted. A claim that the transaction
    /// had on the version holds again.
    pub fn undelete(&mut self, session: &Session, txn: &Txn, version: RowId) -> Result<()> {
        let mut page: WritableHeapPage<'_> = self.heap.latch(session, version.page())?;
        let slot = version.slot();
        let mut fixes = vec![SlotFix::new(slot, Fix::Undelete)];
        let mut next = page.version(slot)?.next;
        while let Some(later) = next {
            if fixes.len() > page.slot_count().into() {
                return Err(page.damage(Rule::ChainIntact, format!("slot {slot} leads to a loop")));
            }
            mark!("heap-only update undone");
            fixes.push(SlotFix::new(later, Fix::Free));
            next = page.version(later)?.next;
        }
        let oldest_deleter = Xid(page.header().oldest_deleter.get());
        page.apply(session, HeapEdit::Prune { through: Xid::NONE, oldest_deleter, fixes: &fixes })?;
        self.current.deleted -= 1;
        if self.claimed.contains(version.0) {
            page.apply(session, HeapEdit::Claim { slot, xid: txn.id() })?;
        }
        Ok(())
    }

    /// Tries to replace `version` by a heap-only version with this data. The update must change
    /// nothing in any index. It waits and fails as [`delete`](Self::delete) does.
    pub fn replace(
        &mut self,
        session: &Session,
        txn: &Txn,
        version: RowId,
        data: &[u8],
        own_version: OwnVersion,
    ) -> Result<Replaced> {
        let mut page = self.latch_to_change(session, txn, version)?;
        let old = version.slot();
        let xid = txn.id();
        let replaced = page.version(old)?;
        // Nobody else can see a version that this transaction created, so overwrite it if the data
        // fits. Otherwise updating one row over and over would build a chain that cannot be pruned.
        if replaced.creator == Some(xid)
            && own_version == OwnVersion::Overwrite
            && data.len() <= replaced.data.len() + page.0.free_bytes()
        {
            mark!("own version overwritten");
            return page
                .apply(session, HeapEdit::Overwrite { slot: old, data })
                .map(|()| Replaced::HeapOnly(version));
        }
        let Some(slot) = self.heap.make_room(session, txn, &mut page, data, 0)? else {
            mark!("no room for a heap-only version");
            return self.stamp_deleted(session, txn, page, version).map(|()| Replaced::NoRoom);
        };
        txn.count_superseded();
        page.apply(session, HeapEdit::Update { old, slot, xid, data })?;
        Ok(Replaced::HeapOnly(page.id_of(slot)))
    }

    /// Returns the version's page, latched exclusively, once the version has no deleter or one that
    /// has aborted, and nobody else's claim. Waits for a running rival with the latch released, and
    /// fails with a conflict if a deleter has committed (rules 1 and 2 in `heap`).
    fn latch_to_change<'a>(
        &self,
        session: &'a Session,
        txn: &Txn,
        version: RowId,
    ) -> Result<WritableHeapPage<'a>> {
        let mut ended = None;
        loop {
            let page: WritableHeapPage<'a> = self.heap.latch(session, version.page())?;

            let found = page.version(version.slot())?;
            if let Some(claimant) = found.rival_claimant(txn) {
                mark!("claim waited for");
                drop(page);
                txn.wait_for(claimant, Awaited::Row)?;
                continue;
            }
            let deleter = found.deleter;
            let Some(rival) = deleter.filter(|&xid| !txn.registry.is_aborted(xid)) else {
                if ended.is_some() {
                    mark!("rival aborted");
                }
                return Ok(page);
            };
            // A transaction does not see what it has deleted, so only damage can lead it here. That
            // must not be reported as a conflict, which `retrying` would retry for ever. The same
            // goes for a deleter of unknown status, below.
            if rival == txn.id() {
                let detail = format!("slot {} is reached twice", version.slot());
                return Err(page.damage(Rule::ChainIntact, detail));
            }
            if ended == Some(rival) {
                txn.status_of(rival).ok_or_else(|| page.unknown_status(version.slot(), rival))?;
                mark!("first writer won");
                return Err(Error::Conflict(Conflict::RowChanged));
            }
            drop(page);
            txn.wait_for(rival, Awaited::Row)?;
            ended = Some(rival);
        }
    }
}
