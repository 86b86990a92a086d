use std::ops::Deref;

use latchwork_facade::sync::Ordering::{Acquire, Relaxed, Release};
use latchwork_facade::sync::{AtomicU32, AtomicU64, Label, RwLock, SpinLock};

use latchwork_facade::mark;

use crate::page::{Page, PageId};
use crate::rank;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameId(pub u32);

/// Pins, recent use and two flags in one word, so that a pin is one atomic step.
#[derive(Clone, Copy)]
pub struct FrameState(u32);

impl FrameState {
    const PINS: u32 = (1 << 24) - 1;
    const ONE_USE: u32 = 1 << 24;
    const USES: u32 = Self::MAX_USES * Self::ONE_USE;
    const DIRTY: u32 = 1 << 28;
    const MAPPED: u32 = 1 << 29;
    /// How many turns of the clock a page can outlast without being used again.
    pub(super) const MAX_USES: u32 = 3;

    pub fn pins(self) -> u32 {
        self.0 & Self::PINS
    }

    fn uses(self) -> u32 {
        (self.0 & Self::USES) / Self::ONE_USE
    }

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameStatus {
    Nothing,
    Page(PageId),
    /// A change was begun and never logged. The bytes must be neither read nor written back.
    HalfChanged,
}

pub struct FrameContent {
    pub holds: FrameStatus,
    pub(super) page: Page,
}

/// All that a hit touches is in its first cache line.
#[repr(C, align(64))]
pub struct Frame {
    pub id: FrameId,
    state: AtomicU32,
    /// The header's page again, for those who hold a pin and no lock. Current while `MAPPED` is set.
    tag: AtomicU64,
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
        // Whoever finds itself the sole pinner must see what earlier pinners did.
        self.0.state.fetch_sub(1, Release);
    }
}

impl Frame {
    pub(super) fn new(id: FrameId, page: Page) -> Self {
        let content = FrameContent { holds: FrameStatus::Nothing, page };
        Self {
            id,
            state: AtomicU32::new(0).labelled(STATE.at(id.0)),
            tag: AtomicU64::new(0).labelled(TAG.at(id.0)),
            header: SpinLock::new(None).labelled(rank::FRAME_HEADER.at(id.0)),
            content: RwLock::new(content).labelled(rank::FRAME_CONTENT.at(id.0)),
        }
    }

    /// Whoever sees the frame clean comes after the write that made it so.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn state(&self) -> FrameState {
        FrameState(self.state.load(Acquire))
    }

    /// For a hint, or under a lock that keeps what is asked from changing.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn unordered_state(&self) -> FrameState {
        FrameState(self.state.load(Relaxed))
    }

    /// Does not count as a use. The caller checks the header afterwards.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn pin(&self) -> Pin<'_> {
        self.state.fetch_add(1, Relaxed);
        Pin(self)
    }

    /// Under the lock of the frame's entry.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn pin_for_use(&self) -> Pin<'_> {
        self.state.update(Relaxed, Relaxed, |word| FrameState(word).used_and_pinned());
        Pin(self)
    }

    /// For a frame that was found without a lock, and so may hold any page or none.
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

    /// The page that a lock-free hit would accept this frame for. Under its entry's lock.
    pub(super) fn published(&self) -> Option<PageId> {
        (self.unordered_state().0 & FrameState::MAPPED != 0)
            .then(|| PageId::from_bits(self.tag.load(Relaxed)))
    }

    /// By the evictor that emptied the frame, under the lock of the page's entry.
    pub(super) fn map(&self, page: PageId) {
        *self.header.lock() = Some(page);
        self.tag.store(page.to_bits(), Relaxed);
        self.state.fetch_or(FrameState::MAPPED, Release);
    }

    /// Under the header's lock, whatever pins there are.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn unmap(&self, header: &mut Option<PageId>) {
        self.state.fetch_and(!FrameState::MAPPED, Relaxed);
        *header = None;
    }

    /// Under the header's lock. False, and no change, if the frame is dirty or has another pin.
    pub(super) fn unmap_if_unused(&self, header: &mut Option<PageId>) -> bool {
        let is_unused = |word| FrameState(word).pins() == 1 && !FrameState(word).is_dirty();
        let unmapped = |word| if is_unused(word) { word & !FrameState::MAPPED } else { word };
        let was_unused = is_unused(self.state.update(Acquire, Relaxed, unmapped));
        header.take_if(|_| was_unused);
        was_unused
    }

    /// The clock hand's visit: pins a frame that is unpinned and, unless the hand is `desperate`,
    /// not recently used.
    pub fn pin_if_idle(&self, desperate: bool) -> Option<Pin<'_>> {
        let is_idle = |state: FrameState| state.pins() == 0 && (desperate || state.uses() == 0);
        let before = self.state.update(Relaxed, Relaxed, |word| match FrameState(word) {
            state if is_idle(state) => (word & !FrameState::USES) + 1,
            state if state.pins() == 0 => word - FrameState::ONE_USE,
            _ => word,
        });
        is_idle(FrameState(before)).then(|| Pin(self))
    }

    /// Under the exclusive latch.
    #[inline]
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn mark_dirty(&self) {
        // Only a latch holder clears the flag, so this load is current.
        if !self.unordered_state().is_dirty() {
            self.state.fetch_or(FrameState::DIRTY, Relaxed);
        }
    }

    /// Under either latch.
    #[cfg_attr(feature = "model", track_caller)]
    pub fn mark_clean(&self) {
        self.state.fetch_and(!FrameState::DIRTY, Release);
    }

    /// Under the exclusive latch. There is no write for anybody to come after.
    #[cfg_attr(feature = "model", track_caller)]
    pub(super) fn forget_dirt(&self) {
        self.state.fetch_and(!FrameState::DIRTY, Relaxed);
    }
}
