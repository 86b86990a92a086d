//! Keeps redo from lengthening a file by more than the log accounts for.
//!
//! Redo must extend files, since a crash can take back their lengths. But pages are formatted in
//! order, apart from a hash index's splitpoint, which at most doubles a file. So a page far beyond
//! that is damage, unless the file was removed before the crash and the log goes on to say so.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use crate::buffer::{BlockRef, Pool, max_pages_after};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{FileId, PageId};

#[derive(Default)]
pub(super) struct RedoGrowth {
    /// Each file's length when redo first met it, plus the pages formatted since.
    accounted: BTreeMap<FileId, u64>,
    /// The first page that was too far, of each file whose removal is still to come.
    awaiting_removal: BTreeMap<FileId, PageId>,
    has_recovered: bool,
}

fn too_far(page: PageId) -> Error {
    page.damage(Rule::RecordApplies, "the log names it, and it is far past the file's end").into()
}

impl RedoGrowth {
    /// False if the record is to be skipped.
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
            if u64::from(page.number.0) > max_pages_after(*pages) {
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

    /// At the log's end. From then on, a standby's files are as long as its records need.
    pub(super) fn end_recovery(&mut self) -> Result<()> {
        self.has_recovered = true;
        self.awaiting_removal.values().next().map_or(Ok(()), |&page| Err(too_far(page)))
    }
}
