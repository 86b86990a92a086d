//! Keeps a damaged record from making redo extend a file enormously.
//!
//! Redo must be able to extend files, since a crash can undo an extension. But a file's pages are
//! formatted in order, except that a hash index reserves a whole splitpoint of buckets at once,
//! which at most doubles the file. So a record that names a page far beyond the file's length is
//! damage.
//!
//! There is one exception. If the file was removed before the crash, earlier records can name pages
//! of a file that is now missing. So during recovery such records are skipped, and reported as
//! damage only if the log ends without a record of the removal.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::buffer::{BlockRef, Pool, max_plausible_pages};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{FileId, PageId};

#[derive(Default)]
pub(super) struct RedoGrowthLimit {
    /// Each file's length in pages when redo first met it, plus the pages formatted since.
    accounted: BTreeMap<FileId, u64>,
    /// The files whose records are being skipped until the log removes them, each with the first
    /// page that was too far out.
    awaiting_removal: BTreeMap<FileId, PageId>,
    /// Whether recovery has ended, so that any further records come from a standby's stream.
    has_recovered: bool,
}

fn too_far(page: PageId) -> Error {
    page.damage(Rule::RecordApplies, "the log names it, and it is far past the file's end").into()
}

impl RedoGrowthLimit {
    /// Returns whether a record with these blocks is to be redone. False means that it is to be
    /// skipped, because the log is expected to remove one of its files later.
    pub(super) fn admits(&mut self, pool: &Pool, blocks: &[BlockRef<'_>]) -> Result<bool> {
        for &BlockRef { page, formats, image, .. } in blocks {
            if self.awaiting_removal.contains_key(&page.file) {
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
                if self.has_recovered {
                    return Err(too_far(page));
                }
                self.awaiting_removal.insert(page.file, page);
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn note_removal(&mut self, file: FileId) {
        self.accounted.remove(&file);
        self.awaiting_removal.remove(&file);
    }

    /// Marks the end of recovery, and reports damage if records were skipped for a removal that
    /// never came. From here on, a standby's files are as long as its records need, so a page too
    /// far out is reported at once.
    pub(super) fn end_recovery(&mut self) -> Result<()> {
        self.has_recovered = true;
        self.awaiting_removal.values().next().map_or(Ok(()), |&page| Err(too_far(page)))
    }
}
