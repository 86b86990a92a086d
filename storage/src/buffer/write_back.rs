//! Writing changed pages to their files, for an evictor or a checkpoint.
//!
//! A page may be written only once the log is durable up to its LSN. A busy page is always ahead of
//! that, and its writers would stall if a checkpoint held its latch for the length of a sync. So
//! the checkpoint copies such a page, syncs with no latch, and then writes the copy:
//!
//! 1. The copy has every change from before the checkpoint, which is all that it must write.
//! 2. The frame stays dirty, since it has later changes.
//! 3. An evictor may write a later version. The copy must not replace that once the frame is clean
//!    or reused, since nothing would write the page again. So the copy is written only while the
//!    frame is dirty with that page, under a latch that keeps evictors out.

use latchwork_facade::mark;

use super::Pool;
use super::frame::{Frame, FrameContent, Holds};
use crate::error::Result;
use crate::page::{Lsn, PageId};

/// The most pages that a checkpoint copies before it syncs the log and writes them.
const MAX_COPIES: usize = 256;

/// A page as it was when a checkpoint found it ahead of the durable log.
struct PageCopy<'a> {
    frame: &'a Frame,
    id: PageId,
    lsn: Lsn,
    sealed: Box<[u8]>,
}

impl Pool {
    /// Writes the frame's page to its file and marks the frame clean, after making the log durable
    /// up to the page's LSN. The caller's latch keeps the page from changing in between.
    ///
    /// An evictor and a checkpoint can be here at once, under shared latches, and then both write
    /// the same bytes. A checkpoint's frame may also have been reused since it was seen dirty. So
    /// it is `holds`, which the latch protects, that says which page to write.
    pub(super) fn write_back(&self, frame: &Frame, content: &FrameContent) -> Result<()> {
        match content.holds {
            Holds::Nothing => {}
            Holds::HalfChanged => return Err(self.log.health.halted()),
            Holds::Page(id) => {
                self.log.sync_up_to(content.page.lsn())?;
                self.files.write(id, &content.page.sealed(id))?;
            }
        }
        frame.mark_clean();
        Ok(())
    }

    /// Writes every change that was made before the call began, without syncing the files. It waits
    /// for latches, so the caller must hold no page.
    pub fn write_back_all(&self) -> Result<()> {
        let mut dirty = Vec::from_iter(self.frames.iter().filter(|frame| frame.state().is_dirty()));
        // Take one file at a time. Each is synced when it is closed to make room for another.
        dirty.sort_by_cached_key(|frame| frame.mapped_tag().map(|page| page.file));
        let mut copies = Vec::new();
        for frame in dirty {
            copies.extend(self.write_back_or_copy(frame)?);
            if copies.len() == MAX_COPIES {
                self.write_copies(&mut copies)?;
            }
        }
        self.write_copies(&mut copies)
    }

    fn write_back_or_copy<'a>(&self, frame: &'a Frame) -> Result<Option<PageCopy<'a>>> {
        let pin = frame.pin();
        let content = pin.content.read();
        let lsn = content.page.lsn();
        match content.holds {
            _ if !pin.state().is_dirty() => Ok(None),
            Holds::Page(id) if lsn > self.log.durable() => {
                Ok(Some(PageCopy { frame, id, lsn, sealed: content.page.sealed(id) }))
            }
            _ => self.write_back(&pin, &content).map(|()| None),
        }
    }

    fn write_copies(&self, copies: &mut Vec<PageCopy<'_>>) -> Result<()> {
        self.log.sync_up_to(copies.iter().map(|copy| copy.lsn).max().unwrap_or_default())?;
        for PageCopy { frame, id, sealed, .. } in copies.drain(..) {
            let pin = frame.pin();
            let content = pin.content.write();
            match content.holds {
                _ if !pin.state().is_dirty() => {}
                Holds::Page(held) if held != id => {}
                Holds::Page(_) if content.page.lsn() > self.log.durable() => {
                    mark!("copy of a busy page written");
                    self.files.write(id, &sealed)?;
                }
                _ => self.write_back(&pin, &content)?,
            }
        }
        Ok(())
    }
}
