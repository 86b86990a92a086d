//! Sessions, which are handles on the buffer pool, and the guards that pin and latch a page. The
//! bytes of a cached page can be reached only through these guards.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use latchwork_facade::mark;
use latchwork_facade::sync::{Label, RwLockReadGuard, RwLockWriteGuard, unmodelled::Arc};

use super::Pool;
use super::change::{Change, Scratch};
use super::frame::{FrameContent, Holds, Pin};
use super::radix::TreeCache;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page, PageId};

/// A handle on the pool, used by one thread at a time. Page guards borrow the session, so no latch
/// outlives the call that uses it.
///
/// A connection has one session for its heaps, and one for each open index. Each has its own log
/// credit, and its own guard against latching a page twice.
pub struct Session {
    pub pool: Arc<Pool>,
    pub(super) scratch: RefCell<Scratch>,
    pub(super) last_record: Cell<Lsn>,
    pub(super) trees: RefCell<TreeCache>,
    /// The pages that this session has pinned, and so holds or is about to latch.
    pinned_pages: RefCell<Vec<PageId>>,
    page_visits: Cell<u64>,
}

/// A pin that is also listed in its session's `pinned_pages`. If a damaged link leads an operation
/// back to a page that it already holds, the list turns a wait for its own latch into an error.
pub(super) struct PinnedPage<'a> {
    session: &'a Session,
    id: PageId,
    pub pin: Pin<'a>,
}

impl PinnedPage<'_> {
    /// Marks the frame as holding this page, once the page has been read or changed. `content` is
    /// the frame's own, under the exclusive latch.
    #[inline]
    pub(super) fn make_readable(&self, content: &mut FrameContent) {
        content.holds = Holds::Page(self.id);
        self.session.pool.note_gap(self.pin.id, &content.page);
    }
}

impl Drop for PinnedPage<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut pinned_pages = self.session.pinned_pages.borrow_mut();
        let place = pinned_pages.iter().position(|&id| id == self.id);
        pinned_pages.swap_remove(place.expect("it was noted"));
    }
}

/// A pinned and latched page. The order of the fields releases the latch before the pin.
pub struct PageGuard<'a, Latch> {
    pub(super) latch: Latch,
    pub(super) pinned: PinnedPage<'a>,
}

/// A page under the shared latch.
pub type PageRead<'a> = PageGuard<'a, RwLockReadGuard<'a, FrameContent>>;
/// A page under the exclusive latch. It gives no mutable access: to change the page, pass it to
/// [`Change::edit`].
pub type PageWrite<'a> = PageGuard<'a, RwLockWriteGuard<'a, FrameContent>>;

impl<Latch: Deref<Target = FrameContent>> Deref for PageGuard<'_, Latch> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        &self.latch.page
    }
}

/// Either kind of guard, for code that is the same for readers and writers.
pub trait Latched<'a>: Deref<Target = Page> + Sized {
    /// Pins and latches the page, reading it from disk if necessary. `role` is the label from
    /// [`rank`](crate::rank) that gives the latch its place in the lock order.
    #[cfg_attr(feature = "model", track_caller)]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self>;

    fn id(&self) -> PageId;
}

impl<'a> Latched<'a> for PageRead<'a> {
    #[inline]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self> {
        let pinned = session.pin(id)?;
        let content = &pinned.pin.frame().content;
        let role = role.of(id.to_bits());
        loop {
            let latch = content.read_as(role);
            if latch.holds == Holds::Page(id) {
                return Ok(Self { latch, pinned });
            }
            drop(latch);
            session.latch_to_load(&pinned, role)?;
        }
    }

    fn id(&self) -> PageId {
        self.pinned.id
    }
}

impl<'a> Latched<'a> for PageWrite<'a> {
    #[inline]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self> {
        let mut page = session.latch_unread(id, role)?;
        session.load(&page.pinned, &mut page.latch)?;
        Ok(page)
    }

    fn id(&self) -> PageId {
        self.pinned.id
    }
}

impl Session {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self {
            scratch: RefCell::new(Scratch::new(pool.log.redo_point())),
            pool,
            last_record: Cell::default(),
            trees: RefCell::default(),
            pinned_pages: RefCell::default(),
            page_visits: Cell::new(0),
        }
    }

    /// Returns how many times this session has pinned a page.
    pub fn page_visits(&self) -> u64 {
        self.page_visits.get()
    }

    /// Returns the LSN of this session's last record. Code that works outside a transaction flushes
    /// the log to here. A transaction flushes to its commit record instead.
    pub fn last_record(&self) -> Lsn {
        self.last_record.get()
    }

    /// Starts an atomic, logged change to one or more pages.
    pub fn change<'c, 'a>(&'a self) -> Change<'c, 'a> {
        Change::new(self)
    }

    /// Secures enough log credit for `pages` whole pages, so that the changes to come need not do
    /// I/O for it while they hold latches. Call it with no page held.
    ///
    /// A failure is ignored here: the change that needs the space will report it.
    #[inline]
    pub fn secure_ahead(&self, pages: usize) {
        let _ = self
            .pool
            .log
            .secure(&mut self.scratch.borrow_mut().credit, pages * self.pool.config.page_size);
    }

    /// Latches the page exclusively without waiting for the latch, and reads it if necessary.
    /// Returns `None` if another thread holds the latch.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_latch_exclusive(&self, id: PageId, role: Label) -> Result<Option<PageWrite<'_>>> {
        let Some(mut page) = self.try_latch_unread(id, role)? else { return Ok(None) };
        self.load(&page.pinned, &mut page.latch)?;
        Ok(Some(page))
    }

    /// Latches a page exclusively without reading it, for a caller that is about to replace all of
    /// it. The file is first extended to include the page.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn latch_for_overwrite(&self, id: PageId, role: Label) -> Result<PageWrite<'_>> {
        self.reserve(id)?;

        self.latch_unread(id, role)
    }

    /// Does as `latch_for_overwrite` does, but returns `None` if another thread holds the latch.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn try_latch_for_overwrite(
        &self,
        id: PageId,
        role: Label,
    ) -> Result<Option<PageWrite<'_>>> {
        self.reserve(id)?;
        self.try_latch_unread(id, role)
    }

    /// Extends the page's file, if necessary, to include the page. Even if the file was extended
    /// for it earlier, a crash may have undone that while the page was not yet in use.
    fn reserve(&self, id: PageId) -> Result<()> {
        self.pool.files.reserve(id.file, u64::from(id.number.0) + 1)
    }

    /// Pins the page and latches it exclusively, without reading it. The frame may hold nothing.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn latch_unread(&self, id: PageId, role: Label) -> Result<PageWrite<'_>> {
        let pinned = self.pin(id)?;
        Ok(PageGuard { latch: pinned.pin.frame().content.write_as(role.of(id.to_bits())), pinned })
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn try_latch_unread(
        &self,
        id: PageId,
        role: Label,
    ) -> Result<Option<PageWrite<'_>>> {
        let pinned = self.pin(id)?;
        let role = role.of(id.to_bits());
        Ok(pinned.pin.frame().content.try_write_as(role).map(|latch| PageGuard { latch, pinned }))
    }

    #[inline(always)]
    fn pin(&self, id: PageId) -> Result<PinnedPage<'_>> {
        if self.pinned_pages.borrow().contains(&id) {
            return Err(id.damage(Rule::OneOwner, "two links of one operation lead to it").into());
        }
        let pin = self.pool.pin(&mut self.trees.borrow_mut(), id)?;
        self.pinned_pages.borrow_mut().push(id);
        self.page_visits.set(self.page_visits.get() + 1);
        Ok(PinnedPage { session: self, id, pin })
    }

    /// Takes the exclusive latch just long enough to read the page in, for a reader that found its
    /// frame empty.
    #[cold]
    fn latch_to_load(&self, pinned: &PinnedPage<'_>, role: Label) -> Result<()> {
        self.load(pinned, &mut pinned.pin.content.write_as(role))
    }

    /// Reads the page from disk unless the frame already holds it.
    ///
    /// It takes the guard, and not `&mut FrameContent`, because a model checker counts a mutable
    /// dereference of the guard as a write. This way a hit is only a read.
    #[inline]
    fn load(
        &self,
        pinned: &PinnedPage<'_>,
        latch: &mut RwLockWriteGuard<'_, FrameContent>,
    ) -> Result<()> {
        if latch.holds == Holds::Page(pinned.id) { Ok(()) } else { self.read_in(pinned, latch) }
    }

    #[cold]
    fn read_in(&self, pinned: &PinnedPage<'_>, content: &mut FrameContent) -> Result<()> {
        let pool = &self.pool;
        if content.holds == Holds::HalfChanged {
            return Err(pool.log.health.halted());
        }
        mark!("page read from disk");
        pool.files.read(pinned.id, &mut content.page)?;
        pinned.make_readable(content);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pool.log.refund(&mut self.scratch.get_mut().credit);
    }
}
