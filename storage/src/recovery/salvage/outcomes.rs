//! How each transaction ended, as far as the control file, the log and the pages still tell.

use std::collections::BTreeMap;

use crate::heap::LoneVersion;
use crate::page::Lsn;
use crate::txn::{StatusSummary, TxnRecord, Xid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Outcome {
    Committed,
    /// It was rolled back, or never finished.
    Aborted,
    /// Its last record may be in a gap. It is taken to have aborted, so that nothing appears which
    /// was never committed.
    LostWithLog,
    /// It is older than the log, and the control file that knew is lost. It is taken to have
    /// committed, as nearly every transaction whose rows are still there has.
    LostWithControl,
}

impl Outcome {
    fn is_taken_as_commit(self) -> bool {
        matches!(self, Self::Committed | Self::LostWithControl)
    }
}

pub struct Outcomes {
    /// What the last checkpoint saved in the control file.
    saved: Option<StatusSummary>,
    /// What the log's records and the pages show, for the ids that `saved` does not settle.
    ended: BTreeMap<Xid, Outcome>,
    /// The end of the last record of each transaction that has not been seen to end.
    last_heard_of: BTreeMap<Xid, Lsn>,
    /// The end of the last gap that may hide a commit or an abort.
    last_gap: Option<Lsn>,
    /// The newest id that the log names before its first gap, if it has a gap.
    newest_before_gaps: Option<Xid>,
    /// The newest id that has been met anywhere.
    newest: Xid,
    has_catalog: bool,
}

impl Outcomes {
    pub(super) fn new(saved: Option<StatusSummary>) -> Self {
        Self {
            has_catalog: saved.as_ref().is_none_or(|saved| saved.has_catalog),
            saved,
            ended: BTreeMap::new(),
            last_heard_of: BTreeMap::new(),
            last_gap: None,
            newest_before_gaps: None,
            newest: Xid::NONE,
        }
    }

    /// Whether the control file's status could be read.
    pub fn has_saved_status(&self) -> bool {
        self.saved.is_some()
    }

    /// Whether any change of definition may have committed.
    pub fn has_catalog(&self) -> bool {
        self.has_catalog
    }

    pub(super) fn of(&self, xid: Xid) -> Outcome {
        if let Some(outcome) = self.as_saved(xid).or_else(|| self.ended.get(&xid).copied()) {
            return outcome;
        }
        let last_heard_of = self.last_heard_of.get(&xid).copied();
        let may_precede_log = self.saved.is_none()
            && last_heard_of.is_none()
            && self.newest_before_gaps.is_none_or(|newest| xid <= newest);
        if may_precede_log {
            Outcome::LostWithControl
        } else if self.last_gap > last_heard_of {
            Outcome::LostWithLog
        } else {
            Outcome::Aborted
        }
    }

    fn as_saved(&self, xid: Xid) -> Option<Outcome> {
        let saved = self.saved.as_ref()?;
        let has_ended = xid < saved.next && saved.running.binary_search(&xid).is_err();
        let is_aborted = saved.aborted.binary_search(&xid).is_ok();
        has_ended.then_some(if is_aborted { Outcome::Aborted } else { Outcome::Committed })
    }

    /// Whether the version is visible, if each unknown outcome is as it is taken to be.
    pub fn is_visible(&self, version: &LoneVersion<'_>) -> bool {
        version.creator.is_none_or(|xid| self.of(xid).is_taken_as_commit())
            && !version.deleter.is_some_and(|xid| self.of(xid).is_taken_as_commit())
    }

    /// Returns the version's creator and its deleter, each only if its outcome is unknown.
    pub fn unknown_in(&self, version: &LoneVersion<'_>) -> impl Iterator<Item = Xid> {
        let is_unknown =
            |&xid: &Xid| !matches!(self.of(xid), Outcome::Committed | Outcome::Aborted);
        version.creator.into_iter().chain(version.deleter).filter(is_unknown)
    }

    /// Whether the version is known to be visible to nobody.
    pub fn is_garbage(&self, version: &LoneVersion<'_>) -> bool {
        version.creator.is_some_and(|xid| self.of(xid) == Outcome::Aborted)
            || version.deleter.is_some_and(|xid| self.of(xid) == Outcome::Committed)
            || version.deleter.is_some() && version.deleter == version.creator
    }

    pub(super) fn redo(&mut self, record: TxnRecord) {
        match record {
            TxnRecord::Commit { xid, changes_catalog } => {
                self.has_catalog |= changes_catalog;
                self.end(xid, Outcome::Committed);
            }
            TxnRecord::Abort(xid) => self.end(xid, Outcome::Aborted),
            TxnRecord::Cleanup { .. } | TxnRecord::Frozen(_) => {}
        }
    }

    fn end(&mut self, xid: Xid, outcome: Outcome) {
        self.newest = self.newest.max(xid);
        self.last_heard_of.remove(&xid);
        if self.as_saved(xid).is_none() {
            self.ended.entry(xid).or_insert(outcome);
        }
    }

    /// Notes that the transaction made the change whose record ends at `end`.
    pub(super) fn note_change(&mut self, xid: Xid, end: Lsn) {
        self.newest = self.newest.max(xid);
        self.last_heard_of.insert(xid, end);
    }

    pub(super) fn note_gap(&mut self, end: Lsn) {
        self.last_gap = Some(end);
        // With no record before the gap, nothing tells the older ids from those within it.
        let newest = if self.newest == Xid::NONE { Xid(u64::MAX) } else { self.newest };
        self.newest_before_gaps.get_or_insert(newest);
    }

    /// Whether some transaction that the log has named may have ended in a gap.
    pub(super) fn has_gaps(&self) -> bool {
        self.last_gap.is_some()
    }

    pub(super) fn note_proof_of_commit(&mut self, xid: Xid) {
        self.end(xid, Outcome::Committed);
    }
}
