//! How pages leave the pool: the clock sweep and invalidation.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::frame::{Frame, FrameState, Holds, Pin};
use super::{Mapping, Pool};
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn, PageId, PageNumber};

impl Pool {
    /// Runs the clock sweep until it has evicted a victim. Returns that frame pinned, unmapped and
    /// holding nothing.
    ///
    /// The sweep goes on long enough to bring any usage count down to zero. A last pass then takes
    /// any unpinned frame. If that finds none, this returns the error of a failed write-back, if
    /// there was one, or else `PoolExhausted`.
    pub(super) fn claim_victim(&self) -> Result<Pin<'_>> {
        let frames = self.frames.len();
        let hand = || (&self.frames[self.clock_hand.fetch_add(1, Relaxed) % frames], false);
        let sweep = std::iter::repeat_with(hand).take(frames * (FrameState::MAX_USES as usize + 1));
        // Other threads move the hand too, so the sweep may skip frames. Only a pass over all of
        // them shows that none can be had.
        let last_pass = self.frames.iter().map(|frame| (frame, true));
        let mut first_failure = None;
        for (frame, ignores_uses) in sweep.chain(last_pass) {
            let Some(victim) = frame.visit_for_clock(ignores_uses) else { continue };
            // After one write has failed, only a clean frame is worth trying.
            match self.evict(&victim, first_failure.is_none()) {
                Ok(true) => return Ok(victim),
                Ok(false) => mark!("victim given up"),
                Err(error) => first_failure = Some(error),
            }
        }
        Err(first_failure.unwrap_or(Error::PoolExhausted { frames }))
    }

    /// Writes the victim back if it is dirty and `may_write` is set, and then unmaps and empties
    /// it. Returns false if another thread has started to use it, or it is still dirty.
    ///
    /// It never waits for a latch. The caller may hold pages of any rank, so waiting could
    /// deadlock. It can still block, on a sync of the log and the write of a page. That is so even
    /// if the caller only reads, and at any level of `Durability`.
    fn evict(&self, victim: &Pin<'_>, may_write: bool) -> Result<bool> {
        if may_write && victim.relaxed_state().is_dirty() {
            let Some(content) = victim.content.try_read() else { return Ok(false) };
            mark!("dirty victim written");
            self.write_back(victim, &content)?;
        }
        // The entry must be locked before the header, but only the header says which entry that is.
        // So read the header, lock both in order, and check that it has not changed.
        let mapped = *victim.header.lock();
        let entry = mapped.map(|page| self.mapping.lock_entry(page));
        let mut header = victim.header.lock();
        if *header != mapped || !victim.unmap_if_unused(&mut header) {
            return Ok(false);
        }
        drop(header);
        if let Some(mut entry) = entry {
            entry.unlink(victim.id);
        }
        // Forget the bytes. The page could be loaded into another frame, changed, evicted and
        // mapped to this frame again, and these stale bytes would then pass for it.
        //
        // A checkpoint or an invalidation that saw the frame dirty may have pinned and latched it
        // since it was unmapped. The frame then stays unmapped with its stale bytes. That is safe,
        // because it cannot be mapped again until another evictor has come through here and emptied
        // it.
        let Some(mut content) = victim.content.try_write() else { return Ok(false) };
        content.holds = Holds::Nothing;
        Ok(true)
    }

    /// Discards a file's cached pages and removes the file. `logged` is the LSN of the record of
    /// the removal, which is made durable first.
    ///
    /// Discarding dirty pages cannot be undone. So if the file then cannot be removed, the database
    /// halts, and recovery finishes the job.
    pub fn remove_file(&self, file: FileId, logged: Lsn) -> Result<()> {
        self.log.sync_up_to(logged)?;
        self.invalidate_from(file.page(PageNumber(0)));
        self.log.health.halt_on_error(self.files.remove(file))
    }

    /// Drops a file's pages from `first` on from the pool without writing them, even if they are
    /// dirty. No other thread may be changing them.
    pub fn invalidate_from(&self, first: PageId) {
        self.mapping.for_each_from(&self.frames, first, &mut |(frame, page)| {
            self.mapping.invalidate(self.frame(frame), page)
        });
    }
}

/// Invalidates `page`, which `frame` held a moment ago. The pin keeps an evictor from reusing the
/// frame between the emptying of its header and the removal of its entry (rule 3 in `buffer`).
pub fn pin_and_unmap(mapping: &dyn Mapping, frame: &Frame, page: PageId) {
    let _pin = frame.pin();
    frame.discard_changes(page);
    let mut entry = mapping.lock_entry(page);
    let mut header = frame.header.lock();
    if *header != Some(page) {
        return mark!("evicted before it was invalidated");
    }
    frame.unmap(&mut header);
    drop(header);
    entry.unlink(frame.id);
}

impl Frame {
    /// Discards the frame's contents if it is dirty and holds `page`. Taking the exclusive latch
    /// waits for any write-back in progress, which must not land after the file has been removed.
    pub fn discard_changes(&self, page: PageId) {
        if self.state().is_dirty() {
            let mut content = self.content.write();
            if content.holds == Holds::Page(page) {
                content.holds = Holds::Nothing;
                self.clear_dirty_unwritten();
            }
        }
    }
}
