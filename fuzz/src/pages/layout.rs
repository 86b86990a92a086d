//! A page taken apart as `docs/formats.md` describes it, so that an item can change its length and
//! the page still add up.

use crate::database::PAGE_BYTES;

const HEADER_BYTES: usize = 24;
/// Of the fixed area, the slots, the items' start and the holes.
const SIZES: usize = 16;
const SLOT_BYTES: usize = 8;
pub(crate) const HEAD_BYTES: usize = 4;

#[derive(Clone)]
pub(crate) struct Parts {
    /// The header, up to its sizes.
    start: Vec<u8>,
    pub fixed: Vec<u8>,
    /// Each slot's head, followed by its item.
    pub slots: Vec<Vec<u8>>,
}

impl Parts {
    /// `None` if the page's sizes are out of range.
    pub(crate) fn of(page: &[u8]) -> Option<Self> {
        let word =
            |bytes: &[u8], at: usize| usize::from(bytes[at]) | usize::from(bytes[at + 1]) << 8;
        let (fixed, rest) = page[HEADER_BYTES..].split_at_checked(word(page, SIZES))?;
        let slots =
            rest.get(..word(page, SIZES + 2) * SLOT_BYTES)?.chunks(SLOT_BYTES).map(|slot| {
                let item = page.get(word(slot, HEAD_BYTES)..)?.get(..word(slot, HEAD_BYTES + 2))?;
                Some([&slot[..HEAD_BYTES], item].concat())
            });
        let slots = slots.collect::<Option<_>>()?;
        Some(Self { start: page[..SIZES].to_vec(), fixed: fixed.to_vec(), slots })
    }

    /// `None` if they no longer fit a page.
    pub(crate) fn join(&self) -> Option<Vec<u8>> {
        let word = |number: usize| (number as u16).to_le_bytes();
        let mut slots = Vec::new();
        let mut items = Vec::new();
        for slot in &self.slots {
            let (head, item) = slot.split_at_checked(HEAD_BYTES)?;
            items.splice(..0, item.iter().copied());
            let offset = PAGE_BYTES.checked_sub(items.len())?;
            slots.extend([head, &word(offset), &word(item.len())].concat());
        }
        let items_start = PAGE_BYTES - items.len();
        let sizes = [self.fixed.len(), self.slots.len(), items_start, 0].map(word);
        let front = [&self.start, sizes.as_flattened(), &self.fixed, &slots].concat();
        let gap = vec![0; items_start.checked_sub(front.len())?];
        Some([front, gap, items].concat())
    }
}
