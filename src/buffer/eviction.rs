//! How pages leave the pool: the clock sweep, write-back and invalidation.

use latchwork_facade::sync::Ordering::Relaxed;
use latchwork_facade::{mark, seeded_bug};

use super::Pool;
use super::frame::{Content, Frame, Holds, Pin, State};
use crate::error::{Error, Result};
use crate::page::{FileId, Lsn, PageId};

impl Pool {
    /// A frame that is unmapped, holds nothing, and is pinned for the caller.
    pub(super) fn free_frame(&self) -> Result<Pin<'_>> {
        let frames = self.frames.len();
        let hand = || (&self.frames[self.clock_hand.fetch_add(1, Relaxed) % frames], false);
        let sweep = std::iter::repeat_with(hand).take(frames * (State::MOST_USES as usize + 1));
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
        if may_write && victim.state().is_dirty() {
            let Some(content) = victim.content.try_read() else { return Ok(false) };
            mark!("dirty victim written");
            self.write_back(victim, &content)?;
        }
        let mapped = *victim.header.lock();
        let bucket = mapped.map(|page| self.table.exclusive(page));
        {
            let (mut header, state) = (victim.header.lock(), victim.state());
            let is_dirty = state.is_dirty() && !seeded_bug!("buffer/evict-without-dirty-recheck");
            if *header != mapped || state.pins() != 1 || is_dirty {
                return Ok(false);
            }
            *header = None;
        }
        if let Some(bucket) = bucket {
            bucket.unlink(victim.id);
        }
        // The page may change in another frame and come back to this one, so forget its bytes.
        let Some(mut content) = victim.content.try_write() else { return Ok(false) };
        content.holds = Holds::Nothing;
        Ok(true)
    }

    /// The caller's latch keeps the page from changing until the frame is marked clean.
    fn write_back(&self, frame: &Frame, content: &Content) -> Result<()> {
        match content.holds {
            Holds::Nothing => {}
            Holds::HalfChanged => return Err(self.log.health.halted()),
            Holds::Page(id) => {
                if !seeded_bug!("buffer/page-before-log") {
                    self.log.sync_through(content.page.lsn())?;
                }
                self.files.write(id, &content.page)?;
            }
        }
        frame.mark_clean();
        Ok(())
    }

    /// Writes every page that was dirty when the call began. The caller holds no page.
    pub(crate) fn write_back_all(&self) -> Result<()> {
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
    pub(crate) fn remove_file(&self, file: FileId, logged: Lsn) -> Result<()> {
        self.log.sync_through(logged)?;
        self.invalidate_file(file);
        self.log.health.halt_on_error(self.files.remove(file))
    }

    /// Forgets a file's pages, dirty or not. Nobody may be changing them.
    pub(crate) fn invalidate_file(&self, file: FileId) {
        for frame in &self.frames {
            let mapped = *frame.header.lock();
            if let Some(page) = mapped.filter(|page| page.file == file) {
                self.invalidate(frame, page);
            }
        }
    }

    fn invalidate(&self, frame: &Frame, page: PageId) {
        // Without the pin, the sweep could see the empty header and reuse a still-linked entry.
        let _pin = (!seeded_bug!("buffer/unlock-before-unlink")).then(|| frame.pin());
        // The latch waits out a write-back, which must not land after the file is gone.
        if frame.state().is_dirty() {
            let mut content = frame.content.write();
            if content.holds == Holds::Page(page) {
                content.holds = Holds::Nothing;
                frame.mark_clean();
            }
        }
        let bucket = self.table.exclusive(page);
        let mut header = frame.header.lock();
        if *header != Some(page) {
            return mark!("evicted before it was invalidated");
        }
        *header = None;
        let _header = seeded_bug!("buffer/unlink-under-spinlock").then_some(header);
        bucket.unlink(frame.id);
    }
}
