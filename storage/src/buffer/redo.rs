//! Redoes a record that changes pages, during crash recovery or on a standby. A standby has readers
//! meanwhile, so redo latches pages as the original change did.

use latchwork_facade::sync::Label;
use smallvec::SmallVec;

use super::change::HaltOnDrop;
use super::frame::Holds;
use super::record::{BlockRef, MAX_BLOCKS};
use super::session::{Latched, PageWrite, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page};
use crate::rank;

/// A function that decodes an edit and applies it to a page. It returns `None` if the bytes are not
/// an edit, or the edit does not fit the page.
pub(crate) type ApplyEdit = fn(&[u8], &mut Page) -> Option<()>;

impl Session {
    /// Applies the blocks of the record that ends at `end`. It latches every page before changing
    /// any, so that a reader sees all of the record or none. A failure after that halts the
    /// database.
    ///
    /// `append_to_log` is called once every block has applied, while the pages are still latched. A
    /// standby uses it to copy the record to its own log before any of the pages can be written
    /// back.
    pub fn redo(
        &self,
        blocks: &[BlockRef<'_>],
        end: Lsn,
        apply: ApplyEdit,
        append_to_log: &mut dyn FnMut(),
    ) -> Result<()> {
        let latch = |(block, place)| self.latch_for_redo(block, rank::REDONE_PAGE.at(place));
        let mut pages = SmallVec::<[_; MAX_BLOCKS]>::new();
        for page in blocks.iter().zip(0..).map(latch) {
            pages.push(page?);
        }
        let unfinished = HaltOnDrop(&self.pool.log.health);
        for (block, page) in blocks.iter().zip(&mut pages) {
            if let Some(edit) = block.edit {
                self.pool
                    .log
                    .health
                    .halt_on_error(self.redo_block(block, edit, page, end, apply))?;
            }
        }
        append_to_log();
        let edited = blocks.iter().zip(&mut pages).filter(|(block, _)| block.edit.is_some());
        edited.for_each(|(_, page)| page.finish_change(end));
        std::mem::forget(unfinished);
        Ok(())
    }

    /// Latches a block's page, and reads it only if the edit depends on the old contents. A page's
    /// first record after the redo point formats it or has an image, so a torn page is never read.
    fn latch_for_redo(&self, block: &BlockRef<'_>, role: Label) -> Result<PageWrite<'_>> {
        match block.edit {
            None => self.latch_unread(block.page, role),
            Some(_) if block.formats || block.image.is_some() => {
                self.latch_for_overwrite(block.page, role)
            }
            Some(_) => PageWrite::latch(self, block.page, role),
        }
    }

    /// Restores the block's image or applies its edit, and compares the result with any digest. The
    /// frame is left half-changed, for the caller to finish.
    fn redo_block(
        &self,
        block: &BlockRef<'_>,
        edit: &[u8],
        page: &mut PageWrite<'_>,
        end: Lsn,
        apply: ApplyEdit,
    ) -> Result<()> {
        let damage =
            |rule, what| block.page.damage(rule, format!("the record ending at {} {what}", end.0));
        page.pinned.pin.mark_dirty();
        let content = &mut *page.latch;
        content.holds = Holds::HalfChanged;
        if block.formats {
            // A damaged record may have this flag with an edit that does not format. Clear the
            // page, so that such an edit cannot work on whatever the frame held before.
            content.page.clear();
        } else if block.image.is_none() && content.page.lsn() >= end {
            // Redo never skips a record by comparing LSNs. It has already replaced this page whole
            // (rule 2 in `recovery`), so the page cannot be ahead of the log that it has replayed.
            return Err(damage(Rule::RecordApplies, "is older than the page").into());
        }
        match block.image {
            Some(image) => content.page.restore(block.page, image)?,
            None => apply(edit, &mut content.page)
                .ok_or_else(|| damage(Rule::RecordApplies, "does not fit the page"))?,
        }
        if block.digest.is_some_and(|digest| digest != content.page.digest()) {
            return Err(damage(Rule::RedoMatchesPrimary, "left it different on the primary").into());
        }
        Ok(())
    }
}
