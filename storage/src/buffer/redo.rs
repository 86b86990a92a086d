//! Applies a record's blocks again, in recovery or on a standby that is being read.

use latchwork_facade::sync::Label;

use super::change::HaltOnDrop;
use super::frame::FrameStatus;
use super::record::BlockRef;
use super::session::{Latched, PageWrite, Session};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page};
use crate::rank;

/// Decodes an edit and applies it. `None` if it is no edit, or does not fit the page.
pub(crate) type ApplyEdit = fn(&[u8], &mut Page) -> Option<()>;

impl Session {
    /// Latches every page before changing any, so that a reader sees all of the record or none.
    /// `log_it` runs once the record is sure to apply, while the pages are still latched.
    pub fn redo(
        &self,
        blocks: &[BlockRef<'_>],
        end: Lsn,
        apply: ApplyEdit,
        log_it: &mut dyn FnMut(),
    ) -> Result<()> {
        let latch = |(block, place)| self.latch_for_redo(block, rank::REDONE_PAGE.at(place));
        let mut pages = blocks.iter().zip(0..).map(latch).collect::<Result<Vec<_>>>()?;
        let unfinished = HaltOnDrop(&self.pool.log.health);
        for (block, page) in blocks.iter().zip(&mut pages) {
            if let Some(edit) = block.edit {
                self.pool
                    .log
                    .health
                    .halt_on_error(self.redo_block(block, edit, page, end, apply))?;
            }
        }
        log_it();
        let edited = blocks.iter().zip(&mut pages).filter(|(block, _)| block.edit.is_some());
        edited.for_each(|(_, page)| page.finish_change(end));
        std::mem::forget(unfinished);
        Ok(())
    }

    /// A page's first record after the redo point replaces it whole, so a torn one is never read.
    fn latch_for_redo(&self, block: &BlockRef<'_>, role: Label) -> Result<PageWrite<'_>> {
        match block.edit {
            None => self.latch_unread(block.page, role),
            Some(_) if block.formats || block.image.is_some() => self.overwrite(block.page, role),
            Some(_) => PageWrite::latch(self, block.page, role),
        }
    }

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
        content.holds = FrameStatus::HalfChanged;
        if block.formats {
            // A record that only claims to format must not meet what the frame held before.
            content.page.clear();
        } else if block.image.is_none() && content.page.lsn() >= end {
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
