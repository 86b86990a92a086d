//! Decides how redo may extend data files.
//!
//! Redo must be able to extend files, since a crash can undo an extension. But a file's pages are
//! formatted in order, except that a hash index reserves a whole splitpoint of buckets at once,
//! which at most doubles the file. So a record that names a page far beyond the file's length is
//! damage, and must not be allowed to fill the disk.
//!
//! Recovery skips the records of a file that the log goes on to remove. That file may be gone
//! already, and other files may have taken its space.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use latchwork_facade::mark;

use crate::buffer::{BlockRef, Pool, max_plausible_pages};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{FileId, Lsn};

pub(super) struct RedoGrowthLimit {
    /// Each file's length in pages when redo first met it, plus the pages formatted since.
    accounted: BTreeMap<FileId, u64>,
    /// The position of each file's last removal in the log that is being recovered. It is `None`
    /// once recovery has ended, and any further records come from a standby's stream.
    removals: Option<BTreeMap<FileId, Lsn>>,
}

impl RedoGrowthLimit {
    pub(super) fn for_recovery(removals: BTreeMap<FileId, Lsn>) -> Self {
        Self { accounted: BTreeMap::new(), removals: Some(removals) }
    }

    /// Returns whether the record with these blocks, which starts at `position`, is to be redone.
    /// False means that the log removes its file later.
    pub(super) fn admits(
        &mut self,
        pool: &Pool,
        blocks: &[BlockRef<'_>],
        position: Lsn,
    ) -> Result<bool> {
        for &BlockRef { page, formats, image, .. } in blocks {
            let removal = self.removals.as_ref().and_then(|removals| removals.get(&page.file));
            if removal.is_some_and(|&removed_at| position < removed_at) {
                mark!("record of a removed file skipped");
                return Ok(false);
            }
            if !formats && image.is_none() {
                continue;
            }
            let pages = match self.accounted.entry(page.file) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(pool.files.page_count(page.file)?.unwrap_or(0)),
            };
            *pages += u64::from(formats);
            if u64::from(page.number.0) > max_plausible_pages(*pages) {
                let detail = "the log names it, and it is far past the file's end";
                return Err(page.damage(Rule::RecordApplies, detail).into());
            }
            if self.removals.is_some() {
                pool.files.reserve_or_overflow(page.file, u64::from(page.number.0) + 1)?;
            }
        }
        Ok(true)
    }

    pub(super) fn note_removal(&mut self, file: FileId) {
        self.accounted.remove(&file);
    }

    pub(super) fn end_recovery(&mut self) {
        self.removals = None;
    }
}
