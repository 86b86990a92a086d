//! Counts a hash index's *duplicates-only* pages: the overflow pages that are full of entries with
//! one hash code, and that no split can therefore shorten.
//!
//! The count only times splits, so it may be stale. It is kept in memory, and starts from zero when
//! the index is opened.

use std::collections::{BTreeMap, BTreeSet};

use latchwork_facade::sync::Mutex;
use latchwork_storage::buffer::{Latched, PageRead};
use latchwork_storage::error::Result;
use latchwork_storage::index::hash::{ChainCursor, HashCode};
use latchwork_storage::page::PageId;
use latchwork_storage::rank;

use crate::hash_design::Handle;

/// The duplicates-only pages of one bucket.
struct Bucket {
    /// A code that the bucket owned when it was last read.
    code: HashCode,
    pages: BTreeSet<PageId>,
}

/// How much of a chain may have changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extent {
    /// A page has been added at the front, so the one behind it has just filled.
    Front,
    Whole,
}

/// The buckets that have duplicates-only pages, by their primary pages.
pub(crate) struct DuplicatePages(Mutex<BTreeMap<PageId, Bucket>>);

impl DuplicatePages {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()).labelled(rank::INDEX_HINTS))
    }

    pub(crate) fn count(&self) -> usize {
        self.0.lock().values().map(|bucket| bucket.pages.len()).sum()
    }

    /// Reads that much of the chain of the bucket that owns `code`, and updates the count.
    pub(crate) fn update(&self, handle: &mut Handle, code: HashCode, extent: Extent) -> Result<()> {
        let mut operation = handle.operation();
        let primary = operation.latch_bucket_exclusive(code)?;
        let capacity = operation.state.meta.entries_per_page.get() as usize;
        let mut pages = BTreeSet::new();
        let mut cursor = ChainCursor::after(&primary);
        for _ in 0..if extent == Extent::Front { 2 } else { usize::MAX } {
            let Some(page) = cursor.step::<PageRead<'_>>(operation.session)? else { break };
            let (_, entries) = page.select(usize::MAX, |_| true);
            let is_one_code = entries.iter().all(|entry| entry.code() == entries[0].code());
            if is_one_code && entries.len() >= capacity.max(2) {
                pages.insert(page.0.id());
            }
        }
        // The bucket is still latched, so an older reading cannot overwrite a newer one.
        let mut buckets = self.0.lock();
        let id = primary.0.id();
        if let Some(known) = buckets.remove(&id).filter(|_| extent == Extent::Front) {
            pages.extend(known.pages);
        }
        if !pages.is_empty() {
            buckets.insert(id, Bucket { code, pages });
        }
        Ok(())
    }

    /// Reads again each bucket that had duplicates-only pages.
    pub(crate) fn update_all(&self, handle: &mut Handle) -> Result<()> {
        let codes = Vec::from_iter(self.0.lock().values().map(|bucket| bucket.code));
        codes.into_iter().try_for_each(|code| self.update(handle, code, Extent::Whole))
    }
}
