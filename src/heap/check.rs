//! The structure check of a heap's pages.

use super::Heap;
use super::page::{HeapPage, Slot, capacity};
use super::row_set::RowSet;
use crate::buffer::{PageRead, Session};
use crate::damage::{Damage, Rule};
use crate::error::Result;
use crate::page::PageNumber;
use crate::txn::Txn;

/// What a heap's readable pages hold.
#[derive(Default)]
pub(crate) struct Census {
    /// With the metapage.
    pub pages: u64,
    pub used_bytes: u64,
    /// The slots that an index may name.
    pub roots: RowSet,
    /// The roots that have a visible version.
    pub visible: RowSet,
    pub visible_count: u64,
    /// The numbers of the pages of which nothing is known.
    pub damaged_pages: RowSet,
}

impl Heap {
    /// Nobody may be writing.
    pub(crate) fn check(
        &self,
        session: &Session,
        txn: &Txn,
        found: &mut Vec<Damage>,
    ) -> Result<Census> {
        let (pages, files) = (self.pages(session)?, &session.pool.files);
        let mut census = Census { pages: pages.end.into(), ..Census::default() };
        let in_file = files.page_count(self.file)?.unwrap_or(0);
        // One page past the file's end speaks for the rest.
        for number in pages.clone().take_while(|&number| u64::from(number) <= in_file) {
            session.read_ahead(self.file.page(PageNumber(number)), pages.end - number);
            let page = self.latch(session, PageNumber(number));
            let checked = page.and_then(|page| page.check(txn, &mut census));
            if Damage::collect(checked, found)?.is_none() {
                census.damaged_pages.insert(number.into());
            }
        }
        Ok(census)
    }
}

impl HeapPage<PageRead<'_>> {
    fn check(&self, txn: &Txn, census: &mut Census) -> Result<()> {
        let broken =
            |slot, what| Err(self.damage(Rule::ChainIntact, format!("slot {slot} {what}")));
        let (mut is_chained, known) = (vec![false; self.slot_count().into()], txn.registry.known());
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
            let is_root = match self.slot(slot)? {
                Slot::Unused => {
                    unused += 1;
                    false
                }
                Slot::Dead | Slot::Redirect(_) => true,
                Slot::Version(version) => {
                    let mut ids = version.creator.into_iter().chain(version.deleter);
                    if let Some(xid) = ids.find(|xid| !known.contains(xid)) {
                        let detail =
                            format!("slot {slot} names transaction {}, of no status", xid.0);
                        return Err(self.damage(Rule::StatusKnown, detail));
                    }
                    if !is_chained[usize::from(slot)] && !version.is_aborted(&txn.registry) {
                        return broken(slot, "is heap-only, and on no chain");
                    }
                    !version.is_heap_only
                }
            };
            if is_root {
                census.roots.insert(self.id_of(slot).0);
            }
            if self.visible(slot, txn)?.is_some() {
                census.visible.insert(self.id_of(slot).0);
                census.visible_count += 1;
            }
        }
        if self.header().unused_slots != unused {
            return Err(self.damage(Rule::PageLayout, "it miscounts its unused slots"));
        }
        census.used_bytes += (capacity(self.0.size()) - self.0.free_bytes()) as u64;
        Ok(())
    }
}
