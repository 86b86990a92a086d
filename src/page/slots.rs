//! The slot array and the items that it points to.

use std::ops::Range;

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Page;

pub(crate) const SLOT_BYTES: usize = size_of::<Slot>();

#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub(crate) struct Slot {
    head: U32,
    offset: U16,
    length: U16,
}

impl Slot {
    #[inline]
    pub(crate) fn head(&self) -> u32 {
        self.head.get()
    }

    #[inline]
    fn place(&self) -> Range<usize> {
        self.offset.into()..usize::from(self.offset) + usize::from(self.length)
    }
}

impl Page {
    #[inline]
    pub(super) fn slots_end(&self) -> usize {
        self.fixed_end() + usize::from(self.header().slot_count) * SLOT_BYTES
    }

    #[inline]
    pub(super) fn items_start(&self) -> usize {
        self.header().items_start.into()
    }

    #[inline]
    pub(crate) fn slots(&self) -> &[Slot] {
        <[Slot]>::ref_from_bytes(&self.0[self.fixed_end()..self.slots_end()]).expect("whole slots")
    }

    fn slots_mut(&mut self) -> &mut [Slot] {
        let place = self.fixed_end()..self.slots_end();
        <[Slot]>::mut_from_bytes(&mut self.0[place]).expect("whole slots")
    }

    #[inline]
    pub(crate) fn item(&self, slot: &Slot) -> &[u8] {
        &self.0[slot.place()]
    }

    /// Room for new slots and their items together.
    #[inline]
    pub(crate) fn free_bytes(&self) -> usize {
        self.items_start() - self.slots_end() + usize::from(self.header().hole_bytes)
    }

    /// `None`, with the page unchanged, if there is no room or no such place.
    pub(crate) fn insert(&mut self, index: usize, head: u32, item: &[u8]) -> Option<()> {
        let needed = SLOT_BYTES + item.len();
        if index > self.slots().len() || needed > self.free_bytes() {
            return None;
        }
        if needed > self.items_start() - self.slots_end() {
            self.close_holes();
        }
        let offset = self.push_item(item);
        let (at, end) = (self.fixed_end() + index * SLOT_BYTES, self.slots_end());
        self.0.copy_within(at..end, at + SLOT_BYTES);
        self.header_mut().slot_count += 1;
        self.slots_mut()[index] =
            Slot { head: head.into(), offset, length: U16::new(item.len() as u16) };
        Some(())
    }

    /// `None`, with the page unchanged, unless `indexes` are of slots and strictly ascending.
    pub(crate) fn remove(&mut self, indexes: &[U16]) -> Option<()> {
        let count = self.slots().len();
        if !indexes.is_sorted_by(|a, b| a < b) || usize::from(*indexes.last()?) >= count {
            return None;
        }
        let run_ends = indexes.iter().skip(1).map(|&next| usize::from(next)).chain([count]);
        for (removed, (&index, run_end)) in indexes.iter().zip(run_ends).enumerate() {
            let (index, slots) = (usize::from(index), self.slots_mut());
            let slot = slots[index];
            slots.copy_within(index + 1..run_end, index - removed);
            self.0[slot.place()].fill(0);
            self.header_mut().hole_bytes += slot.length;
        }
        self.slots_mut()[count - indexes.len()..].as_mut_bytes().fill(0);
        self.header_mut().slot_count -= indexes.len() as u16;
        Some(())
    }

    pub(crate) fn item_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        let place = self.slots().get(index)?.place();
        Some(&mut self.0[place])
    }

    pub(crate) fn set_head(&mut self, index: usize, head: u32) {
        self.slots_mut()[index].head.set(head);
    }

    /// Gives a slot another head, and `parts` end to end as its item. `None`, with the page
    /// unchanged, if there is no room or no such slot.
    pub(crate) fn replace(&mut self, index: usize, head: u32, parts: &[&[u8]]) -> Option<()> {
        let (old, length) =
            (*self.slots().get(index)?, parts.iter().map(|part| part.len()).sum::<usize>());
        if length > self.free_bytes() + usize::from(old.length) {
            return None;
        }
        if length != usize::from(old.length) {
            self.0[old.place()].fill(0);
            self.header_mut().hole_bytes += old.length;
            self.slots_mut()[index].length = U16::ZERO;
            if length > self.items_start() - self.slots_end() {
                self.close_holes();
            }
            self.header_mut().items_start -= length as u16;
            let offset = self.header().items_start;
            self.slots_mut()[index] = Slot { offset, length: U16::new(length as u16), ..old };
        }
        self.set_head(index, head);
        let mut item = self.item_mut(index)?;
        parts.iter().try_for_each(|part| {
            item.split_off_mut(..part.len()).map(|to| to.copy_from_slice(part))
        })
    }

    fn push_item(&mut self, item: &[u8]) -> U16 {
        let offset = self.items_start() - item.len();
        self.0[offset..][..item.len()].copy_from_slice(item);
        self.header_mut().items_start.set(offset as u16);
        self.header().items_start
    }

    fn close_holes(&mut self) {
        let (before, size) = (self.clone(), self.size());
        self.0[before.items_start()..].fill(0);
        self.header_mut().items_start.set(size as u16);
        self.header_mut().hole_bytes.set(0);
        for (index, slot) in before.slots().iter().enumerate() {
            self.slots_mut()[index].offset = self.push_item(before.item(slot));
        }
    }

    /// If this finds nothing, no other method can go out of bounds.
    pub(super) fn layout_fault(&self) -> Option<&'static str> {
        let items = self.items_start()..self.size();
        if self.slots_end() > items.start || items.start > items.end {
            return Some("its slots run into its items");
        }
        let mut item_bytes = usize::from(self.header().hole_bytes);
        for place in self.slots().iter().map(Slot::place) {
            if place.start < items.start || place.end > items.end {
                return Some("a slot points outside the items");
            }
            item_bytes += place.len();
        }
        (item_bytes != items.len()).then_some("its items and holes do not add up")
    }
}
