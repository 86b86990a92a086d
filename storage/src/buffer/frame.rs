//! A buffer frame, and the atomic steps that pin, map, unmap and dirty it. The rules that these
//! steps serve are in the documentation of [`buffer`](crate::buffer).

use std::ops::Deref;

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU32, AtomicU64, Label, RwLock, SpinLock};

use latchwork_facade::mark;

use crate::page::{Page, PageId};
use crate::rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameId(pub u32);

/// A frame's pin count, its usage count for the clock sweep, and its dirty and mapped flags. They
/// share one word, so that one atomic step can both pin a frame and learn whether it is mapped.
#[derive(Clone, Copy)]
pub struct FrameState(u32);

impl FrameState {
    const PINS: u32 = (1 << 24) - 1;
    const ONE_USE: u32 = 1 << 24;
    const USES: u32 = Self::MAX_USES * Self::ONE_USE;
    const DIRTY: u32 = 1 << 28;
    const MAPPED: u32 = 1 << 29;
    /// The cap on the usage count: how many turns of the clock a page can survive without being
    /// used again.
    pub(super) const MAX_USES: u32 = 3;

    pub fn pins(self) -> u32 {
        self.0 & Self::PINS
    }

    fn uses(self) -> u32 {
        (self.0 & Self::USES) / Self::ONE_USE
    }

    /// Returns the word with one more pin and, up to the cap, one more use.
    fn used_and_pinned(self) -> u32 {
        self.0 + 1 + if self.uses() < Self::MAX_USES { Self::ONE_USE } else { 0 }
    }

    pub(super) fn is_dirty(self) -> bool {
        self.0 & Self::DIRTY != 0
    }

    fn in_words(self) -> String {
        let mapped = if self.0 & Self::MAPPED != 0 { "mapped" } else { "unmapped" };
        let dirty = if self.is_dirty() { "dirty" } else { "clean" };
        format!("pins {}, uses {}, {mapped}, {dirty}", self.pins(), self.uses())
    }
}

const STATE: Label = Label::new("frame state")
    .called(|n| format!("frame {n}"))
    .values(|word| FrameState(word as u32).in_words());
const TAG: Label =
    Label::new("frame tag").called(|n| format!("frame {n}'s tag")).values(rank::any_page);

/// What a frame's bytes hold at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// The bytes mean nothing: the page has not been read yet, or has been discarded.
    Nothing,
    /// The bytes are the current contents of this page.
    Page(PageId),
    /// A change has begun and is not yet logged. Another thread sees this only if the change failed
    /// halfway, and then the bytes must be neither read nor written back.
    HalfChanged,
}

/// The part of a frame that its latch protects.
pub struct FrameContent {
    pub holds: Holds,
    pub(super) page: Page,
}

/// One page's place in the pool. The fields are ordered so that all those that a hit touches are in
/// the first cache line.
#[repr(C, align(64))]
pub struct Frame {
    pub id: FrameId,
    state: AtomicU32,
    /// A copy of the page id in `header`, for threads that hold a pin but no lock. It is valid only
    /// while the `MAPPED` flag is set.
    tag: AtomicU64,
    /// The page's bytes. This lock is the *latch*. Its label, `FRAME_CONTENT`, applies only when it
    /// is taken without a role.
    pub content: RwLock<FrameContent>,
    /// The page that the frame is mapped to.
    pub header: SpinLock<Option<PageId>>,
}

/// Keeps a frame from being evicted.
pub struct Pin<'a>(&'a Frame);

impl Deref for Pin<'_> {
    type Target = Frame;

    fn deref(&self) -> &Frame {
        self.0
    }
}

impl<'a> Pin<'a> {
    pub(super) fn frame(&self) -> &'a Frame {
        self.0
    }
}

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release, so that an evictor that later finds itself the only pinner sees everything that
        // this thread did to the frame.
        self.0.state.fetch_sub(1, Release);
    }
}

impl Frame {
    pub(super) fn new(id: FrameId, page: Page) -> Self {
        let content = FrameContent { holds: Holds::Nothing, page };
        Self {
            id,
            state: AtomicU32::new(0).labelled(STATE.at(id.0)),
            tag: AtomicU64::new(0).labelled(TAG.at(id.0)),
            header: SpinLock::new(None).labelled(rank::FRAME_HEADER.at(id.0)),
            content: RwLock::new(content).labelled(rank::FRAME_CONTENT.at(id.0)),
        }
    }

    /// Loads the state with acquire ordering. If it shows the frame clean, the write-back that
    /// cleaned it happened before, so a checkpoint's sync of the file will cover that write.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn state(&self) -> FrameState {
        FrameState(self.state.load(Acquire))
    }

    /// Loads the state with no ordering. Use it only as a hint, or under a lock that keeps the part
    /// of interest from changing.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn relaxed_state(&self) -> FrameState {
        FrameState(self.state.load(Relaxed))
    }

    /// Pins the frame without counting a use. The frame may be mapped to any page or none, so the
    /// caller must check afterwards what it holds.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn pin(&self) -> Pin<'_> {
        self.state.fetch_add(1, Relaxed);
        Pin(self)
    }

    /// Pins the frame and counts a use. The caller holds the lock of the frame's entry, so the
    /// frame cannot be unmapped meanwhile.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn pin_counting_use(&self) -> Pin<'_> {
        self.state.update(Relaxed, Relaxed, |word| FrameState(word).used_and_pinned());
        Pin(self)
    }

    /// Pins a frame that a lock-free lookup found, and returns the pin if the frame really is
    /// mapped to `page`.
    ///
    /// The pin comes before the check of the tag. In the other order, the frame could be evicted
    /// and reused between the two.
    #[inline]
    pub(super) fn pin_if_mapped_to(&self, page: PageId) -> Option<Pin<'_>> {
        let before = self.state.update(Acquire, Relaxed, |word| FrameState(word).used_and_pinned());
        let pin = Pin(self);
        let is_right = before & FrameState::MAPPED != 0 && self.tag.load(Relaxed) == page.to_bits();
        if !is_right {
            mark!("guess was wrong");
        }
        is_right.then_some(pin)
    }

    /// Returns the page that `pin_if_mapped_to` would accept this frame for, if any. The caller
    /// holds the lock of the frame's entry.
    pub(super) fn mapped_tag(&self) -> Option<PageId> {
        (self.relaxed_state().0 & FrameState::MAPPED != 0)
            .then(|| PageId::from_bits(self.tag.load(Relaxed)))
    }

    /// Maps an empty frame to `page`. The caller is the evictor that emptied it, and holds the lock
    /// of the page's entry. The flag is set last, with release ordering, so that a thread that sees
    /// the flag also sees the tag.
    pub(super) fn map(&self, page: PageId) {
        *self.header.lock() = Some(page);
        self.tag.store(page.to_bits(), Relaxed);
        self.state.fetch_or(FrameState::MAPPED, Release);
    }

    /// Unmaps the frame even if other threads have pinned it, as invalidation does. `header` is the
    /// frame's own, which the caller has locked.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn unmap(&self, header: &mut Option<PageId>) {
        self.state.fetch_and(!FrameState::MAPPED, Relaxed);
        *header = None;
    }

    /// Unmaps the frame for eviction, if it is clean and the caller has the only pin (rule 1 in
    /// `buffer`). Returns false, and changes nothing, otherwise. `header` is the frame's own, which
    /// the caller has locked.
    pub(super) fn unmap_if_unused(&self, header: &mut Option<PageId>) -> bool {
        let is_unused = |word| FrameState(word).pins() == 1 && !FrameState(word).is_dirty();
        let unmapped = |word| if is_unused(word) { word & !FrameState::MAPPED } else { word };
        let was_unused = is_unused(self.state.update(Acquire, Relaxed, unmapped));
        header.take_if(|_| was_unused);
        was_unused
    }

    /// Visits the frame for the clock sweep, and pins it if it can be a victim.
    ///
    /// A pinned frame is left alone. An unpinned frame is taken if its usage count is zero, or if
    /// `ignores_uses` is set. Otherwise its usage count goes down by one.
    pub fn visit_for_clock(&self, ignores_uses: bool) -> Option<Pin<'_>> {
        let is_idle = |state: FrameState| state.pins() == 0 && (ignores_uses || state.uses() == 0);
        let before = self.state.update(Relaxed, Relaxed, |word| match FrameState(word) {
            state if is_idle(state) => (word & !FrameState::USES) + 1,
            state if state.pins() == 0 => word - FrameState::ONE_USE,
            _ => word,
        });
        is_idle(FrameState(before)).then(|| Pin(self))
    }

    /// Sets the dirty flag. The caller holds the exclusive latch. Relaxed ordering is enough for a
    /// checkpoint to see it (rule 6 in `buffer`).
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn mark_dirty(&self) {
        // The flag is cleared only under the latch, which this thread holds, so a relaxed load
        // cannot be stale.
        if !self.relaxed_state().is_dirty() {
            self.state.fetch_or(FrameState::DIRTY, Relaxed);
        }
    }

    /// Clears the dirty flag after a write-back. The caller holds the latch in either mode.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn mark_clean(&self) {
        self.state.fetch_and(!FrameState::DIRTY, Release);
    }

    /// Clears the dirty flag of a page that is being discarded. The caller holds the exclusive
    /// latch. Unlike `mark_clean` it needs no release, as there is no write for others to be
    /// ordered after.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn clear_dirty_unwritten(&self) {
        self.state.fetch_and(!FrameState::DIRTY, Relaxed);
    }
}
