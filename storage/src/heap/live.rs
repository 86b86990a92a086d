//! What a heap remembers, in memory, of the rows that every snapshot sees. A reader that has found
//! such a *live* row in an index need not visit the heap to learn that it is visible.
//!
//! This does the job of a visibility map, but by row and not by page. So neither an insert nor a
//! heap-only update has anything to clear, and nothing is logged.
//!
//! # Rules
//!
//! 1. A row joins the set under its page's latch, if it was created before the horizon and the
//!    last version of its chain has no deleter.
//! 2. A deleter takes the row out after stamping it, and before committing. By the latch, a reader
//!    that adds the row either does so first, or sees the stamp. A reader that finds the row in the
//!    set therefore has a snapshot without the deletion.
//! 3. A reader may ask about a root long after it read the index entry, which vacuum may have
//!    removed since. A row that has taken the slot meanwhile is newer than the reader's snapshot.
//!    That holds the horizon back, so the new row cannot be in the set.
//! 4. A standby does not use the set, since replay deletes rows without taking them out.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::sync::{AtomicBool, Label, RwLock};

use super::page::HeapPage;
use super::{Heap, RowId, RowSet};
use crate::buffer::{PageRead, Session};
use crate::error::Result;
use crate::rank;
use crate::txn::{Registry, Xid};

/// Roughly the most memory that one heap's set takes, which is enough for 50 million rows.
const MAX_BYTES: usize = 32 << 20;

pub(super) struct LiveRows {
    /// Spares deleters the lock until the set is first used. Relaxed ordering is enough, since a
    /// page's latch orders a deleter after the addition of its row (rule 2).
    is_in_use: AtomicBool,
    roots: RwLock<RowSet>,
}

impl LiveRows {
    pub(super) fn new() -> Self {
        Self {
            is_in_use: AtomicBool::new(false).labelled(Label::new("live rows flag")),
            roots: RwLock::new(RowSet::default()).labelled(rank::LIVE_ROWS),
        }
    }
}

impl HeapPage<PageRead<'_>> {
    /// Whether the row at `root` may join the set (rule 1).
    fn is_live(&self, root: u16, registry: &Registry, horizon: Xid) -> Result<bool> {
        for (place, version) in self.chain(root).enumerate() {
            let version = version?;
            let is_too_new = version.creator.is_some_and(|xid| xid >= horizon);
            if place == 0 && (is_too_new || version.is_aborted(registry)) {
                break;
            }
            if version.deleter.is_none_or(|xid| registry.is_aborted(xid)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Heap {
    /// Calls `work` with a test of whether a root is known to be live. It must take no lock.
    pub fn with_live_rows<T>(&self, work: impl FnOnce(&dyn Fn(RowId) -> bool) -> T) -> T {
        let roots = self.live_rows.roots.read();
        work(&|root| roots.contains(root.0))
    }

    /// Visits the row's page, and returns whether the row is live. If it is, that is remembered,
    /// and so is every other live row in a page of which nothing was known.
    pub fn learn_if_live(
        &self,
        session: &Session,
        registry: &Registry,
        horizon: Xid,
        root: RowId,
    ) -> Result<bool> {
        let page = self.latch::<PageRead<'_>>(session, root.page())?;
        if !page.is_live(root.slot(), registry, horizon)? {
            return Ok(false);
        }
        let known = self.live_rows.roots.read();
        if known.bytes() >= MAX_BYTES {
            return Ok(true);
        }
        let nearest = known.starting_at(page.id_of(0).0).next();
        drop(known);
        let mut found = vec![root];
        if nearest.is_none_or(|known| RowId(known).page() != root.page()) {
            for slot in 0..page.slot_count() {
                found.extend(page.is_live(slot, registry, horizon)?.then(|| page.id_of(slot)));
            }
        }
        mark!("live rows learnt");
        self.live_rows.is_in_use.store(true, Relaxed);
        let mut roots = self.live_rows.roots.write();
        found.into_iter().for_each(|root| roots.insert(root.0));
        Ok(true)
    }

    /// Takes a row out of the set. Its last version must have been stamped as deleted (rule 2).
    #[inline]
    pub fn forget_live(&self, root: RowId) {
        if self.live_rows.is_in_use.load(Relaxed) {
            self.live_rows.roots.write().remove(root.0);
        }
    }
}
