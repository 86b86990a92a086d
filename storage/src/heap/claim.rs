//! Claiming a version, which never waits.

use latchwork_facade::mark;

use super::edit::HeapEdit;
use super::page::Version;
use super::write::WritableHeapPage;
use super::{HeapWriter, RowId};
use crate::buffer::Session;
use crate::error::Result;
use crate::txn::{Txn, Xid, XidStatus};

impl Version<'_> {
    /// Returns the claimant, if that is a running transaction other than `txn`.
    #[inline]
    pub(super) fn rival_claimant(&self, txn: &Txn) -> Option<Xid> {
        self.claimant.filter(|&xid| matches!(txn.status_of(xid), Some(XidStatus::Running(_))))
    }
}

impl HeapWriter {
    /// Claims a version that the transaction sees, and returns true. Returns false if another
    /// transaction has a claim on it, is deleting it, or has deleted it since the snapshot.
    pub fn try_claim(&mut self, session: &Session, txn: &Txn, version: RowId) -> Result<bool> {
        let mut page: WritableHeapPage<'_> = self.heap.latch(session, version.page())?;
        let found = page.version(version.slot())?;
        let is_deleted = found.deleter.is_some_and(|xid| !txn.registry.is_aborted(xid));
        if is_deleted || found.rival_claimant(txn).is_some() {
            mark!("busy row passed over");
            return Ok(false);
        }
        page.apply(session, HeapEdit::Claim { slot: version.slot(), xid: txn.id() })?;
        self.claimed.insert(version.0);
        Ok(true)
    }
}
