//! The structure check of a heap. It verifies each page's slots and chains, and collects the row
//! ids that the indexes are then checked against.

use super::page::{HeapPage, SlotState, VERSION_OVERHEAD, capacity};
use super::row_set::RowSet;
use super::{Heap, RowId};
use crate::buffer::{PageRead, Session};
use crate::damage::{Damage, Rule};
use crate::error::{Result, collect_damage};
use crate::page::PageNumber;
use crate::txn::{Txn, Xid};

/// What the check has found in a heap's readable pages.
#[derive(Default)]
pub struct HeapSurvey {
    /// The number of pages, counting the metapage.
    pub pages: u64,
    pub used_bytes: u64,
    /// The row ids that an index may point to.
    pub roots: RowSet,
    /// The roots that have a version which the checking transaction sees.
    pub visible: RowSet,
    pub visible_count: u64,
    /// The horizon when the check began.
    horizon: Xid,
    /// The versions whose deletion has committed, and that the horizon keeps from being pruned.
    pub held_versions: u64,
    pub held_bytes: u64,
    /// The numbers of the pages that could not be read or failed the check. Nothing can be
    /// concluded about their rows.
    pub damaged_pages: RowSet,
}

impl Heap {
    /// Checks every page, appends any damage to `found`, and returns what the pages hold. Each page
    /// is checked by itself under its latch, so writers can run at the same time.
    pub fn check(
        &self,
        session: &Session,
        txn: &Txn,
        found: &mut Vec<Damage>,
    ) -> Result<HeapSurvey> {
        let pages = self.pages(session)?;
        let files = &session.pool.files;
        let mut survey = HeapSurvey {
            pages: pages.end.into(),
            horizon: txn.registry.horizon(),
            ..HeapSurvey::default()
        };
        let in_file = files.page_count(self.file)?.unwrap_or(0);
        // If the file is too short, report only the first missing page.
        for number in pages.clone().take_while(|&number| u64::from(number) <= in_file) {
            session.read_ahead(self.file.page(PageNumber(number)), pages.end - number);
            let page = self.latch(session, PageNumber(number));
            let checked = page.and_then(|page| page.check(txn, &mut survey));
            if collect_damage(checked, found)?.is_none() {
                survey.damaged_pages.insert(number.into());
            }
        }
        Ok(survey)
    }

    /// Whether `row` is a root slot at this moment. It may come from a damaged index, so a page
    /// that is out of range or damaged gives false and not an error.
    pub fn has_root(&self, session: &Session, row: RowId) -> Result<bool> {
        if !self.pages(session)?.contains(&row.page().0) {
            return Ok(false);
        }
        let page = self.latch::<PageRead<'_>>(session, row.page());
        let is_root = page.and_then(|page| {
            Ok(row.slot() < page.slot_count() && page.slot(row.slot())?.is_root())
        });
        Ok(collect_damage(is_root, &mut Vec::new())?.unwrap_or(false))
    }
}

impl HeapPage<PageRead<'_>> {
    /// Checks the page's chains, transaction ids and count of unused slots, and adds its rows to
    /// the survey. Stops at the first damage.
    fn check(&self, txn: &Txn, survey: &mut HeapSurvey) -> Result<()> {
        let broken =
            |slot, what| Err(self.damage(Rule::ChainIntact, format!("slot {slot} {what}")));
        let mut is_chained = vec![false; self.slot_count().into()];
        let known = txn.registry.known();
        for root in 0..self.slot_count() {
            let mut deleter_before = None;
            for version in self.chain(root) {
                let version = version?;
                if std::mem::replace(&mut is_chained[usize::from(version.slot)], true) {
                    return broken(version.slot, "is on two chains");
                }
                let follows = |deleter| version.creator.is_none() || version.creator == deleter;
                if !deleter_before
                    .is_none_or(|deleter| Option::is_some(&deleter) && follows(deleter))
                {
                    return broken(
                        version.slot,
                        "was not created by the deleter of the one before",
                    );
                }
                deleter_before = Some(version.deleter);
            }
        }
        let mut unused = 0;
        for slot in 0..self.slot_count() {
            let content = self.slot(slot)?;
            match &content {
                SlotState::Unused => unused += 1,
                SlotState::Dead | SlotState::Redirect(_) => {}
                SlotState::Version(version) => {
                    let mut ids = version.creator.into_iter().chain(version.deleter);
                    if let Some(xid) = ids.find(|xid| !known.contains(xid)) {
                        return Err(self.unknown_status(slot, xid));
                    }
                    if !is_chained[usize::from(slot)] && !version.is_aborted(&txn.registry) {
                        return broken(slot, "is heap-only, and on no chain");
                    }
                    if version.deleter.is_some_and(|xid| xid >= survey.horizon && txn.sees(xid)) {
                        survey.held_versions += 1;
                        survey.held_bytes += (VERSION_OVERHEAD + version.data.len()) as u64;
                    }
                }
            }
            if content.is_root() {
                survey.roots.insert(self.id_of(slot).0);
            }
            if self.visible(slot, txn)?.is_some() {
                survey.visible.insert(self.id_of(slot).0);
                survey.visible_count += 1;
            }
        }
        if self.header().unused_slots != unused {
            return Err(self.damage(Rule::PageLayout, "it miscounts its unused slots"));
        }
        survey.used_bytes += (capacity(self.0.size()) - self.0.free_bytes()) as u64;
        Ok(())
    }
}
