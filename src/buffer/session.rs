//! One connection's way into the pool. Page bytes are reachable only through its guards.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use latchwork_facade::sync::{Label, RwLockReadGuard, RwLockWriteGuard, unmodelled::Arc};
use latchwork_facade::{mark, seeded_bug};

use super::Pool;
use super::change::{Change, Scratch};
use super::frame::{Content, Holds, Pin};
use super::radix::Handles;
use crate::damage::Rule;
use crate::error::Result;
use crate::page::{Lsn, Page, PageId};

/// Used by one thread at a time. Its guards borrow it, so no latch outlives a call.
pub(crate) struct Session {
    pub pool: Arc<Pool>,
    pub(super) scratch: RefCell<Scratch>,
    pub(super) last_record: Cell<Lsn>,
    pub(super) handles: RefCell<Handles>,
    latched: RefCell<Vec<PageId>>,
}

/// A pin, noted so that a damaged link cannot make a session wait for itself.
pub(super) struct Claim<'a> {
    session: &'a Session,
    id: PageId,
    pub pin: Pin<'a>,
}

impl Claim<'_> {
    /// `content` is the frame's, and has just been read or changed.
    #[inline]
    pub(super) fn make_readable(&self, content: &mut Content) {
        content.holds = Holds::Page(self.id);
        self.session.pool.note_gap(self.pin.id, &content.page);
    }
}

impl Drop for Claim<'_> {
    #[inline]
    fn drop(&mut self) {
        let mut latched = self.session.latched.borrow_mut();
        let place = latched.iter().position(|&id| id == self.id);
        latched.swap_remove(place.expect("it was noted"));
    }
}

/// A latched page. The latch is released before the pin.
pub(crate) struct Guard<'a, Latch> {
    pub(super) latch: Latch,
    pub(super) claim: Claim<'a>,
}

pub(crate) type PageRead<'a> = Guard<'a, RwLockReadGuard<'a, Content>>;
/// Gives no mutable access: pass it to [`Change::edit`].
pub(crate) type PageWrite<'a> = Guard<'a, RwLockWriteGuard<'a, Content>>;

impl<Latch: Deref<Target = Content>> Deref for Guard<'_, Latch> {
    type Target = Page;

    #[inline]
    fn deref(&self) -> &Page {
        &self.latch.page
    }
}

/// Either kind of guard, for code that is the same for readers and writers.
pub(crate) trait Latched<'a>: Deref<Target = Page> + Sized {
    /// `role` is the page's rank.
    #[cfg_attr(feature = "model", track_caller)]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self>;

    fn id(&self) -> PageId;
}

impl<'a> Latched<'a> for PageRead<'a> {
    #[inline]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self> {
        let claim = session.claim(id)?;
        let content = &claim.pin.frame().content;
        let role = role.of(id.to_bits());
        loop {
            let latch = content.read_as(role);
            if latch.holds == Holds::Page(id) {
                return Ok(Self { latch, claim });
            }
            drop(latch);
            session.latch_to_load(&claim, role)?;
        }
    }

    fn id(&self) -> PageId {
        self.claim.id
    }
}

impl<'a> Latched<'a> for PageWrite<'a> {
    #[inline]
    fn latch(session: &'a Session, id: PageId, role: Label) -> Result<Self> {
        let mut page = session.latch_unread(id, role)?;
        session.load(&page.claim, &mut page.latch)?;
        Ok(page)
    }

    fn id(&self) -> PageId {
        self.claim.id
    }
}

impl Session {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        Self {
            scratch: RefCell::new(Scratch::new(pool.log.redo_point())),
            pool,
            last_record: Cell::default(),
            handles: RefCell::default(),
            latched: RefCell::default(),
        }
    }

    /// The end of this session's last record: what a commit waits for.
    pub(crate) fn last_record(&self) -> Lsn {
        self.last_record.get()
    }

    pub(crate) fn change<'c, 'a>(&'a self) -> Change<'c, 'a> {
        Change::new(self)
    }

    /// With no page held: secures log space for this many pages, so that the changes to come need no
    /// I/O for it. If this fails, the change that needs the space will say why.
    #[inline]
    pub(crate) fn secure_ahead(&self, pages: usize) {
        let _ = self
            .pool
            .log
            .secure(&mut self.scratch.borrow_mut().credit, pages * self.pool.shape.page_size);
    }

    /// `None` if somebody holds the page's latch.
    #[cfg_attr(feature = "model", track_caller)]
    pub(crate) fn try_write(&self, id: PageId, role: Label) -> Result<Option<PageWrite<'_>>> {
        let Some(mut page) = self.try_latch_unread(id, role)? else { return Ok(None) };
        self.load(&page.claim, &mut page.latch)?;
        Ok(Some(page))
    }

    /// Latches a page that is about to be formatted, without reading it.
    #[cfg_attr(feature = "model", track_caller)]
    pub(crate) fn overwrite(&self, id: PageId, role: Label) -> Result<PageWrite<'_>> {
        self.reserve(id)?;
        if seeded_bug!("buffer/zeroed-frame-findable") {
            let content = &mut *self.latch_unread(id, role)?.latch;
            content.page = Page::blank(self.pool.shape.page_size);
            content.holds = Holds::Page(id);
        }
        self.latch_unread(id, role)
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(crate) fn try_overwrite(&self, id: PageId, role: Label) -> Result<Option<PageWrite<'_>>> {
        self.reserve(id)?;
        self.try_latch_unread(id, role)
    }

    /// A crash can take back the length that a file was given for pages not yet in use.
    fn reserve(&self, id: PageId) -> Result<()> {
        self.pool.files.reserve(id.file, u64::from(id.number.0) + 1)
    }

    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn latch_unread(&self, id: PageId, role: Label) -> Result<PageWrite<'_>> {
        let claim = self.claim(id)?;
        Ok(Guard { latch: claim.pin.frame().content.write_as(role.of(id.to_bits())), claim })
    }

    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn try_latch_unread(
        &self,
        id: PageId,
        role: Label,
    ) -> Result<Option<PageWrite<'_>>> {
        let claim = self.claim(id)?;
        let role = role.of(id.to_bits());
        Ok(claim.pin.frame().content.try_write_as(role).map(|latch| Guard { latch, claim }))
    }

    #[inline(always)]
    fn claim(&self, id: PageId) -> Result<Claim<'_>> {
        if self.latched.borrow().contains(&id) {
            return Err(id.damage(Rule::OneOwner, "two links of one operation lead to it").into());
        }
        let pin = self.pool.pin(&mut self.handles.borrow_mut(), id)?;
        self.latched.borrow_mut().push(id);
        Ok(Claim { session: self, id, pin })
    }

    #[cold]
    fn latch_to_load(&self, claim: &Claim<'_>, role: Label) -> Result<()> {
        self.load(claim, &mut claim.pin.content.write_as(role))
    }

    /// Takes the latch, not its content, so that to a checker a hit is only a read.
    #[inline]
    fn load(&self, claim: &Claim<'_>, latch: &mut RwLockWriteGuard<'_, Content>) -> Result<()> {
        if latch.holds == Holds::Page(claim.id) { Ok(()) } else { self.read_in(claim, latch) }
    }

    #[cold]
    fn read_in(&self, claim: &Claim<'_>, content: &mut Content) -> Result<()> {
        let pool = &self.pool;
        if content.holds == Holds::HalfChanged {
            return Err(pool.log.health.halted());
        }
        mark!("page read from disk");
        pool.files.read(claim.id, &mut content.page, &pool.log.health)?;
        claim.make_readable(content);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.pool.log.refund(&mut self.scratch.get_mut().credit);
    }
}
