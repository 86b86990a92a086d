//! The layout of a heap page, and reading its slots and chains.
//!
//! Each slot of a slotted page has a 32-bit *head*, and points to an *item* of bytes. The heap uses
//! them as follows:
//!
//! ```text
//! slot       head                    item
//! version    the creator's stamp     the deleter's stamp (4), link (2), data
//! unused     UNUSED                  empty
//! dead       DEAD                    empty
//! redirect   REDIRECT + target slot  empty
//! ```
//!
//! A *stamp* is a 64-bit transaction id cut down to 31 bits. The page's header has the newest whole
//! id, from which the upper bits are recovered.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::RowId;
use crate::buffer::{Latched, Prefetch};
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{HEADER_BYTES, PageKind, SLOT_BYTES, slot_byte_range};
use crate::txn::{RING_BITS, Xid};

pub(super) const UNUSED: u32 = 0;
pub(super) const DEAD: u32 = 1;
/// The head of a redirect is this plus the number of the slot that it leads to.
pub(super) const REDIRECT: u32 = 2;
/// The bit of a version's `link` that marks it as heap-only.
pub(super) const HEAP_ONLY: u16 = 1 << 15;
/// The bit of a version's `link` that makes its deleter's stamp that of a claimant.
pub(super) const CLAIMED: u16 = 1 << 14;
/// The bytes that a version takes besides its data.
pub(super) const VERSION_OVERHEAD: usize = SLOT_BYTES + size_of::<VersionHeader>();

/// The bit that is set in the stamp of every real id, so that zero can mean no id.
pub(super) const STAMPED: u32 = 1 << 31;
const _: () = assert!(1 << RING_BITS < STAMPED, "unfrozen ids differ in their lower bits");

/// Returns the form in which a page stores `xid`.
pub(super) fn stamp(xid: Xid) -> u32 {
    if xid == Xid::NONE { 0 } else { xid.0 as u32 | STAMPED }
}

#[inline]
pub(super) fn is_unused(slot: &crate::page::Slot) -> bool {
    slot.head() == UNUSED && slot.is_empty()
}

/// Returns the bytes that an empty page has for slots and items.
pub(super) fn capacity(page_size: usize) -> usize {
    page_size - HEADER_BYTES - size_of::<HeapPageHeader>()
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct HeapPageHeader {
    /// The highest id that has ever been stamped on this page. It supplies the stamps' upper bits.
    pub newest: U64,
    /// The oldest id that has deleted a version here, or zero if there is none. Pruning can remove
    /// no deleted version until the horizon has passed it.
    pub oldest_deleter: U64,
    /// The newest id whose work pruning has made permanent (rule 6 in `heap`).
    pub pruned_through: U64,
    pub unused_slots: U16,
    /// Where the search for an unused slot starts.
    pub first_unused: U16,
    /// The size of the versions that have been deleted since pruning last left the page with no
    /// deleted version. Writers use it to judge whether pruning is worthwhile.
    pub deleted_bytes: U16,
}

impl HeapPageHeader {
    /// Recovers the whole id from a stamp, or returns `None` for zero. It is the latest id, no
    /// later than `newest`, that has those low 31 bits.
    #[inline]
    pub(super) fn widen(&self, stamp: u32) -> Option<Xid> {
        let age = (self.newest.get() as u32).wrapping_sub(stamp) % STAMPED;
        (stamp != 0).then(|| Xid(self.newest.get().wrapping_sub(age.into())))
    }
}

/// The bytes of a version's item that come before its data.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct VersionHeader {
    /// The stamp of the deleter or the claimant, or zero.
    pub deleter: U32,
    /// The top bits are `HEAP_ONLY` and `CLAIMED`. The rest is the next version's slot plus one, or
    /// zero if the chain ends here.
    pub link: U16,
}

impl VersionHeader {
    /// Returns the stamps of the deleter and of the claimant, of which at least one is zero.
    #[inline]
    pub(super) fn deleter_and_claimant(&self) -> (u32, u32) {
        let stamp = self.deleter.get();
        if self.link.get() & CLAIMED == 0 { (stamp, 0) } else { (0, stamp) }
    }

    #[inline]
    pub(super) fn next(&self) -> Option<u16> {
        (self.link.get() & !(HEAP_ONLY | CLAIMED)).checked_sub(1)
    }
}

/// A decoded row version, which borrows its data from the page.
#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub slot: u16,
    /// The transaction that created it, or `None` if it is frozen.
    pub creator: Option<Xid>,
    /// The transaction that deleted it, which may be running or may have aborted.
    pub deleter: Option<Xid>,
    /// The last transaction to claim it, which may have ended. A deleter takes its place.
    pub claimant: Option<Xid>,
    /// The slot of the next newer version in the chain.
    pub next: Option<u16>,
    pub is_heap_only: bool,
    pub data: &'a [u8],
}

/// What a slot holds.
#[derive(Clone, Copy)]
pub(super) enum SlotState<'a> {
    Unused,
    /// A root with no versions left, which indexes may still point to.
    Dead,
    /// A root whose own version has been pruned. The chain continues in this slot.
    Redirect(u16),
    Version(Version<'a>),
}

impl SlotState<'_> {
    /// Whether an index may point to this slot.
    pub(super) fn is_root(&self) -> bool {
        match self {
            Self::Unused => false,
            Self::Dead | Self::Redirect(_) => true,
            Self::Version(version) => !version.is_heap_only,
        }
    }
}

/// A latched heap page. `Guard` is a shared or an exclusive latch.
pub(super) struct HeapPage<Guard>(pub Guard);

impl<'a, Guard: Latched<'a>> HeapPage<Guard> {
    /// Wraps a latched page. Reports damage if it is not a heap page.
    #[inline]
    pub(super) fn of(page: Guard) -> Result<Self> {
        let is_sound = page.is(PageKind::HeapPage) && page.fixed::<HeapPageHeader>().is_some();
        let page = Self(page);
        if is_sound { Ok(page) } else { Err(page.damage(Rule::PageLayout, "it holds no rows")) }
    }

    #[cold]
    pub(super) fn damage(&self, rule: Rule, detail: impl ToString) -> Error {
        self.0.id().damage(rule, detail).into()
    }

    /// Returns the damage report for a version that names an id whose status is not known.
    #[cold]
    pub(super) fn unknown_status(&self, slot: u16, xid: Xid) -> Error {
        let detail = format!("slot {slot} names transaction {}, of no status", xid.0);
        self.damage(Rule::StatusKnown, detail)
    }

    #[inline]
    pub(super) fn header(&self) -> &HeapPageHeader {
        self.0.fixed().expect("it was checked")
    }

    pub(super) fn pruned_through(&self) -> Xid {
        Xid(self.header().pruned_through.get())
    }

    pub(super) fn id_of(&self, slot: u16) -> RowId {
        RowId::new(self.0.id().number, slot)
    }

    #[inline]
    pub(super) fn slot_count(&self) -> u16 {
        self.0.slots().len() as u16
    }

    /// Decodes a slot. A number past the end of the slot array counts as unused.
    #[inline]
    pub(super) fn slot(&self, number: u16) -> Result<SlotState<'_>> {
        let Some(slot) = self.0.slots().get(usize::from(number)) else {
            return Ok(SlotState::Unused);
        };
        let item = self.0.item(slot);
        let Ok((prefix, data)) = VersionHeader::ref_from_prefix(item) else {
            let other = match slot.head() {
                _ if !item.is_empty() => None,
                UNUSED => Some(SlotState::Unused),
                DEAD => Some(SlotState::Dead),
                head => u16::try_from(head - REDIRECT).ok().map(SlotState::Redirect),
            };
            let malformed = || self.damage(Rule::PageLayout, format!("slot {number} is malformed"));
            return other.ok_or_else(malformed);
        };
        let header = self.header();
        let (deleter, claimant) = prefix.deleter_and_claimant();
        Ok(SlotState::Version(Version {
            slot: number,
            creator: header.widen(slot.head()),
            deleter: header.widen(deleter),
            claimant: header.widen(claimant),
            next: prefix.next(),
            is_heap_only: prefix.link.get() & HEAP_ONLY != 0,
            data,
        }))
    }

    /// Returns the version in a slot that cannot have been pruned. Reports damage if there is none.
    #[inline]
    pub(super) fn version(&self, number: u16) -> Result<Version<'_>> {
        match self.slot(number)? {
            SlotState::Version(version) => Ok(version),
            _ => Err(self.damage(Rule::ChainIntact, format!("slot {number} has lost its version"))),
        }
    }

    /// Returns the versions of the chain that starts at `root`, oldest first. There are none if the
    /// slot is dead or is not a root. A broken or looping chain yields an error.
    #[inline]
    pub(super) fn chain(&self, root: u16) -> impl Iterator<Item = Result<Version<'_>>> {
        let mut next = Some(root);
        let mut steps = 0;
        std::iter::from_fn(move || {
            let mut slot = next.take()?;
            if steps == 0 {
                match self.slot(root) {
                    Ok(SlotState::Version(version)) if !version.is_heap_only => {
                        next = version.next;
                        steps = 1;
                        return Some(Ok(version));
                    }
                    Ok(SlotState::Redirect(target)) => slot = target,
                    Ok(_) => return None,
                    Err(error) => return Some(Err(error)),
                }
            }
            steps += 1;
            Some(self.version(slot).and_then(|version| {
                if !version.is_heap_only || steps > self.slot_count() {
                    let detail = format!("the chain from slot {root} runs into a root or a loop");
                    return Err(self.damage(Rule::ChainIntact, detail));
                }
                next = version.next;
                Ok(version)
            }))
        })
    }

    /// Returns the slots that pruning needs to examine: the versions that have a deleter or a
    /// claimant or whose creator `is_aborted`, and the redirects that lead to such a version.
    pub(super) fn slots_with_garbage(&self, is_aborted: impl Fn(Xid) -> bool) -> Vec<u16> {
        let page = &*self.0;
        let header = self.header();
        let slots = self.0.slots();
        page.prefetch();
        let is_live = |slot: &crate::page::Slot| {
            VersionHeader::ref_from_prefix(page.item(slot))
                .is_ok_and(|(prefix, _)| prefix.deleter == 0)
                && !header.widen(slot.head()).is_some_and(&is_aborted)
        };
        let is_clean = |slot: &crate::page::Slot| match slot.head().checked_sub(REDIRECT) {
            _ if !slot.is_empty() => is_live(slot),
            Some(target) => slots.get(target as usize).is_some_and(is_live),
            None => true,
        };
        (0..).zip(slots).filter(|(_, slot)| !is_clean(slot)).map(|(number, _)| number).collect()
    }

    /// Returns the slot for a new version with this data, or `None` if it would not leave
    /// `reserved` bytes free. An unused slot is preferred to a new one. An empty page ignores
    /// `reserved`, so that any version fits in it.
    #[inline]
    pub(super) fn slot_for(&self, data: &[u8], reserved: usize) -> Option<u16> {
        let header = self.header();
        let slots = self.0.slots();
        let unused = match header.unused_slots.get() {
            0 => None,
            _ => (header.first_unused.into()..slots.len()).find(|&slot| is_unused(&slots[slot])),
        };
        let needed = VERSION_OVERHEAD + data.len() - unused.map_or(0, |_| SLOT_BYTES);
        let reserved = if self.slot_count() == 0 { 0 } else { reserved };
        (needed + reserved <= self.0.free_bytes())
            .then(|| unused.map_or(self.slot_count(), |slot| slot as u16))
    }
}

/// Prefetches a slot, and the place where its version would be if every version in the page had
/// `data_bytes` of data.
#[inline]
pub(super) fn prefetch_version(page: Prefetch<'_>, page_size: usize, slot: u16, data_bytes: usize) {
    let slot = usize::from(slot);
    let item = size_of::<VersionHeader>() + data_bytes;
    let end = page_size.saturating_sub(slot * item);
    page.fetch(slot_byte_range::<HeapPageHeader>(slot..slot + 1))
        .fetch(end.saturating_sub(item)..end);
}
