//! Notices a page whose write the operating system has lost.
//!
//! If the system fails to write a page to the disk, it may drop the page from its cache at once, and
//! report the failure only at the next sync. A read in between gets an older version, with a good
//! checksum. Changing that would log an image of it, and so lose the later changes for good. So each
//! file remembers the LSNs of its pages that are written and not yet synced, and reads compare them.

use std::collections::BTreeMap;

use latchwork_facade::sync::RwLock;

use crate::error::Result;
use crate::page::{Lsn, PageNumber};
use crate::rank;

#[derive(Default)]
struct Writes {
    /// Those that the sync in progress covers, or that a failed one should have.
    being_synced: BTreeMap<PageNumber, Lsn>,
    later: BTreeMap<PageNumber, Lsn>,
}

pub(super) struct UnsyncedPages(RwLock<Writes>);

impl UnsyncedPages {
    pub(super) fn new() -> Self {
        Self(RwLock::new(Writes::default()).labelled(rank::UNSYNCED_PAGES))
    }

    /// Records a write that has returned.
    pub(super) fn note(&self, page: PageNumber, lsn: Lsn) {
        self.0.write().later.insert(page, lsn);
    }

    /// Whether a page that has been read with this LSN is older than its last write.
    pub(super) fn is_stale(&self, page: PageNumber, lsn: Lsn) -> bool {
        let writes = self.0.read();
        let written = writes.later.get(&page).or_else(|| writes.being_synced.get(&page));
        written.is_some_and(|&written| lsn < written)
    }

    /// Calls `sync`, and forgets the earlier writes once it has succeeded. Calls must not overlap.
    pub(super) fn forget_after(&self, sync: impl FnOnce() -> Result<()>) -> Result<()> {
        let mut writes = self.0.write();
        let Writes { being_synced, later } = &mut *writes;
        being_synced.append(later);
        drop(writes);
        sync()?;
        let _freed_after_unlocking = std::mem::take(&mut self.0.write().being_synced);
        Ok(())
    }
}
