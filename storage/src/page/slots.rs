//! The slot array and the items that it points to.

use std::ops::{Range, RangeInclusive};

use latchwork_facade::memory::prefetch;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{HEADER_BYTES, Page};

pub const SLOT_BYTES: usize = size_of::<Slot>();
/// How many slots on either side of a guessed position a search prefetches. On an 8 KiB page of
/// random heads, a head is this close to where even spacing would put it 98 times in 100.
pub const SEARCH_RADIUS: usize = 24;

/// An entry of the slot array: where one item is, and its head.
#[derive(Clone, Copy, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct Slot {
    head: U32,
    offset: U16,
    length: U16,
}

impl Slot {
    #[inline]
    pub fn head(&self) -> u32 {
        self.head.get()
    }

    /// Whether its item has no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Returns the item's byte range within the page.
    #[inline]
    fn place(&self) -> Range<usize> {
        self.offset.into()..usize::from(self.offset) + usize::from(self.length)
    }
}

/// Returns the byte range that `slots` take up in a page whose fixed area is a `T`.
#[inline]
pub fn slot_byte_range<T>(slots: Range<usize>) -> Range<usize> {
    let place = |slot| HEADER_BYTES + size_of::<T>() + slot * SLOT_BYTES;
    place(slots.start)..place(slots.end)
}

/// Returns how many of `slots`, which are sorted by head, have a head below `head`.
///
/// A plain binary search of a page that is not in the CPU cache would wait for one cache miss after
/// another. So this guesses where `head` would be if the heads were spread evenly over `range`,
/// prefetches the slots around there, and searches those first. A bad guess only costs time.
#[inline]
pub fn count_below(slots: &[Slot], head: u32, range: RangeInclusive<u32>) -> usize {
    let (low, high) = range.into_inner();
    let guess = u64::from(head.min(high).saturating_sub(low)) * slots.len() as u64
        / (u64::from(high.saturating_sub(low)) + 1);
    let near = (guess as usize).saturating_sub(SEARCH_RADIUS)
        ..slots.len().min(guess as usize + SEARCH_RADIUS);
    prefetch(&slots[near.clone()]);
    let search =
        |part: Range<usize>| part.start + slots[part].partition_point(|slot| slot.head() < head);
    match search(near.clone()) {
        count if count == near.start => search(0..count),
        count if count == near.end => search(count..slots.len()),
        count => count,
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
    pub fn slots(&self) -> &[Slot] {
        <[Slot]>::ref_from_bytes(&self.0[self.slots_place()]).expect("whole slots")
    }

    #[inline]
    fn slots_place(&self) -> Range<usize> {
        self.fixed_end()..self.slots_end()
    }

    /// Returns the byte range between the last slot and the first item.
    #[inline]
    pub fn gap(&self) -> Range<usize> {
        self.slots_end()..self.items_start()
    }

    /// Starts to bring the whole page into the CPU cache.
    pub fn prefetch(&self) {
        prefetch(&*self.0);
    }

    #[inline]
    fn slots_mut(&mut self) -> &mut [Slot] {
        let place = self.slots_place();
        <[Slot]>::mut_from_bytes(&mut self.0[place]).expect("whole slots")
    }

    #[inline]
    pub fn item(&self, slot: &Slot) -> &[u8] {
        &self.0[slot.place()]
    }

    /// Returns the room for new slots and their items together: the gap plus the holes.
    #[inline]
    pub fn free_bytes(&self) -> usize {
        self.items_start() - self.slots_end() + usize::from(self.header().hole_bytes)
    }

    /// Inserts `item` with a new slot at `index`, moving the later slots up by one. Returns `None`,
    /// with the page unchanged, if there is no room or `index` is past the end.
    #[inline]
    pub fn insert(&mut self, index: usize, head: u32, item: &[u8]) -> Option<()> {
        self.insert_blank(index, head, item.len()).map(|blank| blank.copy_from_slice(item))
    }

    /// Inserts an item of `length` bytes as `insert` does, and returns it for the caller to fill.
    #[inline]
    pub fn insert_blank(&mut self, index: usize, head: u32, length: usize) -> Option<&mut [u8]> {
        let slots = self.slots_place();
        let needed = SLOT_BYTES + length;
        let at = Some(slots.start + index * SLOT_BYTES).filter(|&at| at <= slots.end)?;
        if slots.end + needed > self.items_start() {
            (needed <= self.free_bytes()).then(|| self.close_holes())?;
        }
        let header = self.header_mut();
        header.slot_count += 1;
        header.items_start -= length as u16;
        let slot =
            Slot { head: head.into(), offset: header.items_start, length: U16::new(length as u16) };
        if at < slots.end {
            self.0.copy_within(at..slots.end, at + SLOT_BYTES);
        }
        self.0[at..at + SLOT_BYTES].copy_from_slice(slot.as_bytes());
        Some(&mut self.0[slot.place()])
    }

    /// Removes the slots at `indexes` and their items, moving the later slots down. Returns `None`,
    /// with the page unchanged, unless `indexes` is non-empty, strictly ascending and within range.
    pub fn remove(&mut self, indexes: &[U16]) -> Option<()> {
        let count = self.slots().len();
        if !indexes.is_sorted_by(|a, b| a < b) || usize::from(*indexes.last()?) >= count {
            return None;
        }
        let run_ends = indexes.iter().skip(1).map(|&next| usize::from(next)).chain([count]);
        for (removed, (&index, run_end)) in indexes.iter().zip(run_ends).enumerate() {
            let index = usize::from(index);
            let slots = self.slots_mut();
            let slot = slots[index];
            slots.copy_within(index + 1..run_end, index - removed);
            self.0[slot.place()].fill(0);
            self.header_mut().hole_bytes += slot.length;
        }
        self.slots_mut()[count - indexes.len()..].as_mut_bytes().fill(0);
        self.header_mut().slot_count -= indexes.len() as u16;
        Some(())
    }

    pub fn item_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        let place = self.slots().get(index)?.place();
        Some(&mut self.0[place])
    }

    pub fn set_head(&mut self, index: usize, head: u32) {
        self.slots_mut()[index].head.set(head);
    }

    /// Replaces the head of the slot at `index`, and replaces its item with the concatenation of
    /// `parts`. Returns `None`, with the page unchanged, if there is no room or no such slot.
    pub fn replace(&mut self, index: usize, head: u32, parts: &[&[u8]]) -> Option<()> {
        let old = *self.slots().get(index)?;
        let length = parts.iter().map(|part| part.len()).sum::<usize>();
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

    /// Compacts the items, so that the space of every hole becomes part of the gap.
    #[cold]
    fn close_holes(&mut self) {
        let start = self.items_start();
        let end = start + usize::from(self.header().hole_bytes);
        if self.fill_holes_from_front(end).is_none() {
            self.pack_items();
        }
        self.0[start..end].fill(0);
        self.header_mut().items_start.set(end as u16);
        self.header_mut().hole_bytes.set(0);
    }

    /// Compacts items of equal size by moving those before `start` into the holes after it. `start`
    /// is where the items will begin once there are no holes.
    ///
    /// The other items stay in place, which is where a reader prefetches them. Returns `None`, with
    /// the page unchanged, unless the non-empty items all have one size and lie at multiples of it
    /// from the page's end.
    fn fill_holes_from_front(&mut self, start: usize) -> Option<()> {
        let size = self.size();
        let mut items = self.slots().iter().filter(|slot| !slot.is_empty());
        let length = usize::from(items.clone().next()?.length);
        let mut is_hole = vec![true; (size - start) / length];
        items.try_for_each(|slot| {
            let behind = size - slot.place().end;
            (slot.place().len() == length && behind.is_multiple_of(length)).then_some(())?;
            is_hole.get_mut(behind / length).into_iter().for_each(|it| *it = false);
            Some(())
        })?;
        let mut holes = (1..).zip(is_hole).filter(|it| it.1).map(|(nth, _)| size - nth * length);
        let slots = self.slots_place();
        let (front, items) = self.0.split_at_mut(slots.end);
        for slot in <[Slot]>::mut_from_bytes(&mut front[slots.clone()]).expect("whole slots") {
            if slot.place().start < start {
                let to = if slot.is_empty() { size } else { holes.next().expect("they add up") };
                let from = slot.place().start - slots.end;
                items.copy_within(from..from + slot.place().len(), to - slots.end);
                slot.offset.set(to as u16);
            }
        }
        Some(())
    }

    /// Compacts items of any size, by laying them out again in slot order from the page's end.
    fn pack_items(&mut self) {
        let start = self.items_start();
        let size = self.size();
        let slots = self.slots_place();
        let (front, items) = self.0.split_at_mut(start);
        let before = items.to_vec();
        let mut end = size;
        for slot in <[Slot]>::mut_from_bytes(&mut front[slots]).expect("whole slots") {
            let place = slot.place();
            end -= place.len();
            items[end - start..][..place.len()]
                .copy_from_slice(&before[place.start - start..place.end - start]);
            slot.offset.set(end as u16);
        }
    }

    /// Checks the header and the slots against the page's bounds, and describes the first fault. If
    /// there is none, no other method can go out of bounds.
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
