//! A page of versions. A version's slot has its creator as head, and `deleter, link, data` as item.
//! Any other slot has an empty item, and its head says what it is.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::RowId;
use crate::buffer::Latched;
use crate::damage::Rule;
use crate::error::{Error, Result};
use crate::page::{HEADER_BYTES, PageKind, SLOT_BYTES};
use crate::txn::{RING_BITS, Xid};

pub(super) const UNUSED: u32 = 0;
pub(super) const DEAD: u32 = 1;
/// Plus the slot that it leads to.
pub(super) const REDIRECT: u32 = 2;
pub(super) const HEAP_ONLY: u16 = 1 << 15;
pub(super) const VERSION_OVERHEAD: usize = SLOT_BYTES + size_of::<Prefix>();

/// A page stores an id as this bit and the id's lower bits, and no id as zero.
pub(super) const STAMPED: u32 = 1 << 31;
const _: () = assert!(1 << RING_BITS < STAMPED, "unfrozen ids differ in their lower bits");

pub(super) fn stamp(xid: Xid) -> u32 {
    if xid == Xid::NONE { 0 } else { xid.0 as u32 | STAMPED }
}

#[inline]
pub(super) fn is_unused(slot: &crate::page::Slot) -> bool {
    slot.head() == UNUSED && slot.is_empty()
}

pub(super) fn capacity(page_size: usize) -> usize {
    page_size - HEADER_BYTES - size_of::<HeapPageHeader>()
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct HeapPageHeader {
    /// The highest id ever stamped here, which gives the stamps their upper bits.
    pub newest: U64,
    /// Or zero. Pruning gains nothing until the horizon has passed it.
    pub oldest_deleter: U64,
    pub pruned_through: U64,
    pub unused_slots: U16,
    /// Where the search for an unused slot starts.
    pub first_unused: U16,
    /// Of the versions that have been deleted since pruning last left none.
    pub deleted_bytes: U16,
}

impl HeapPageHeader {
    #[inline]
    fn widen(&self, stamp: u32) -> Option<Xid> {
        let age = (self.newest.get() as u32).wrapping_sub(stamp) % STAMPED;
        (stamp != 0).then(|| Xid(self.newest.get().wrapping_sub(age.into())))
    }
}

#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(super) struct Prefix {
    pub deleter: U32,
    /// The heap-only flag, and one more than the next version's slot.
    pub link: U16,
}

#[derive(Clone, Copy)]
pub(super) struct Version<'a> {
    pub slot: u16,
    /// `None` once frozen.
    pub creator: Option<Xid>,
    pub deleter: Option<Xid>,
    pub next: Option<u16>,
    pub is_heap_only: bool,
    pub data: &'a [u8],
}

#[derive(Clone, Copy)]
pub(super) enum Slot<'a> {
    Unused,
    Dead,
    Redirect(u16),
    Version(Version<'a>),
}

/// A latched page.
pub(super) struct HeapPage<Guard>(pub Guard);

impl<'a, Guard: Latched<'a>> HeapPage<Guard> {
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

    /// Those past the end are unused.
    #[inline]
    pub(super) fn slot(&self, number: u16) -> Result<Slot<'_>> {
        let Some(slot) = self.0.slots().get(usize::from(number)) else { return Ok(Slot::Unused) };
        let item = self.0.item(slot);
        let Ok((prefix, data)) = Prefix::ref_from_prefix(item) else {
            let other = match slot.head() {
                _ if !item.is_empty() => None,
                UNUSED => Some(Slot::Unused),
                DEAD => Some(Slot::Dead),
                head => u16::try_from(head - REDIRECT).ok().map(Slot::Redirect),
            };
            let malformed = || self.damage(Rule::PageLayout, format!("slot {number} is malformed"));
            return other.ok_or_else(malformed);
        };
        let header = self.header();
        Ok(Slot::Version(Version {
            slot: number,
            creator: header.widen(slot.head()),
            deleter: header.widen(prefix.deleter.get()),
            next: (prefix.link.get() & !HEAP_ONLY).checked_sub(1),
            is_heap_only: prefix.link.get() & HEAP_ONLY != 0,
            data,
        }))
    }

    /// For a slot that cannot have been pruned.
    #[inline]
    pub(super) fn version(&self, number: u16) -> Result<Version<'_>> {
        match self.slot(number)? {
            Slot::Version(version) => Ok(version),
            _ => Err(self.damage(Rule::ChainIntact, format!("slot {number} has lost its version"))),
        }
    }

    /// Oldest first. There are none unless the slot is a root.
    #[inline]
    pub(super) fn chain(&self, root: u16) -> impl Iterator<Item = Result<Version<'_>>> {
        let mut next = Some(root);
        let mut steps = 0;
        std::iter::from_fn(move || {
            let mut slot = next.take()?;
            if steps == 0 {
                match self.slot(root) {
                    Ok(Slot::Version(version)) if !version.is_heap_only => {
                        next = version.next;
                        steps = 1;
                        return Some(Ok(version));
                    }
                    Ok(Slot::Redirect(target)) => slot = target,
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

    /// The slots that may hold or lead to a version whose creator `is_aborted`, or that is deleted.
    pub(super) fn slots_with_garbage(&self, is_aborted: impl Fn(Xid) -> bool) -> Vec<u16> {
        let page = &*self.0;
        let header = self.header();
        let slots = self.0.slots();
        page.prefetch();
        let is_live = |slot: &crate::page::Slot| {
            Prefix::ref_from_prefix(page.item(slot)).is_ok_and(|(prefix, _)| prefix.deleter == 0)
                && !header.widen(slot.head()).is_some_and(&is_aborted)
        };
        let is_clean = |slot: &crate::page::Slot| match slot.head().checked_sub(REDIRECT) {
            _ if !slot.is_empty() => is_live(slot),
            Some(target) => slots.get(target as usize).is_some_and(is_live),
            None => true,
        };
        (0..).zip(slots).filter(|(_, slot)| !is_clean(slot)).map(|(number, _)| number).collect()
    }

    /// The slot for a new version, if there is room for it with `reserved` bytes to spare.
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
