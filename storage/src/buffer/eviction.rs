//! How pages leave the pool: the clock sweep, write-back and invalidation.

use latchwork_facade::mark;
use latchwork_facade::sync::Ordering::Relaxed;

use super::frame::{Frame, FrameContent, FrameState, FrameStatus, Pin};
use super::{Mapping, Pool};
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn, PageId, PageNumber};

impl Pool {
    /// A frame that is unmapped, holds nothing, and is pinned for the caller.
    pub(super) fn free_frame(&self) -> Result<Pin<'_>> {
        let frames = self.frames.len();
        let hand = || (&self.frames[self.clock_hand.fetch_add(1, Relaxed) % frames], false);
        let sweep = std::iter::repeat_with(hand).take(frames * (FrameState::MAX_USES as usize + 1));
        // Others move the hand too, so only a pass of our own shows that every frame is pinned.
        let last_pass = self.frames.iter().map(|frame| (frame, true));
        let mut first_failure = None;
        for (frame, desperate) in sweep.chain(last_pass) {
            let Some(victim) = frame.pin_if_idle(desperate) else { continue };
            // After one write has failed, only a clean frame is worth trying.
            match self.evict(&victim, first_failure.is_none()) {
                Ok(true) => return Ok(victim),
                Ok(false) => mark!("victim given up"),
                Err(error) => first_failure = Some(error),
            }
        }
        Err(first_failure.unwrap_or(Error::PoolExhausted { frames }))
    }

    /// False if somebody else has started to use the victim. Never waits for a latch: the caller
    /// may hold pages of any rank.
    fn evict(&self, victim: &Pin<'_>, may_write: bool) -> Result<bool> {
        if may_write && victim.unordered_state().is_dirty() {
            let Some(content) = victim.content.try_read() else { return Ok(false) };
            mark!("dirty victim written");
            self.write_back(victim, &content)?;
        }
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
        // The page may change in another frame and come back to this one, so forget its bytes.
        let Some(mut content) = victim.content.try_write() else { return Ok(false) };
        content.holds = FrameStatus::Nothing;
        Ok(true)
    }

    /// The caller's latch keeps the page from changing until the frame is marked clean.
    fn write_back(&self, frame: &Frame, content: &FrameContent) -> Result<()> {
        match content.holds {
            FrameStatus::Nothing => {}
            FrameStatus::HalfChanged => return Err(self.log.health.halted()),
            FrameStatus::Page(id) => {
                self.log.sync_through(content.page.lsn())?;
                self.files.write(id, &content.page)?;
            }
        }
        frame.mark_clean();
        Ok(())
    }

    /// Writes every page that was dirty when the call began. The caller holds no page.
    pub fn write_back_all(&self) -> Result<()> {
        for frame in self.frames.iter().filter(|frame| frame.state().is_dirty()) {
            let pin = frame.pin();
            let content = pin.content.read();
            if pin.state().is_dirty() {
                self.write_back(&pin, &content)?;
            }
        }
        Ok(())
    }

    /// Carries out the removal that the log records at `logged`. There is no way back from
    /// discarding dirty pages, so a failure halts the database and recovery finishes the job.
    pub fn remove_file(&self, file: FileId, logged: Lsn) -> Result<()> {
        self.log.sync_through(logged)?;
        self.invalidate_from(file.page(PageNumber(0)));
        self.log.health.halt_on_error(self.files.remove(file))
    }

    /// Forgets a file's pages from `first` on, dirty or not. Nobody may be changing them.
    pub fn invalidate_from(&self, first: PageId) {
        self.mapping.for_each_from(&self.frames, first, &mut |(frame, page)| {
            self.mapping.invalidate(self.frame(frame), page)
        });
    }
}

/// Invalidates `page`, which `frame` held a moment ago. The pin keeps an evictor from reusing the frame
/// between the emptying of its header and the removal of its entry (rule 3).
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
    /// The latch waits out a write-back, which must not land after the file is gone.
    pub fn discard_changes(&self, page: PageId) {
        if self.state().is_dirty() {
            let mut content = self.content.write();
            if content.holds == FrameStatus::Page(page) {
                content.holds = FrameStatus::Nothing;
                self.forget_dirt();
            }
        }
    }
}
