//! The changes that can be made to a hash index's page, and their encoding in the log. Normal
//! operation and redo both make them through `apply`.

use zerocopy::little_endian::{I32, I64, U16, U32, U64};

use super::bitmap;
use super::cells::{self, HashEntry};
use super::chain::{self, ChainHeader, SplitState, parts_mut};
use super::meta::HashMeta;
use crate::buffer::{Edit, Prefetch};
use crate::codec::{Fields, Put};
use crate::index::HASH_EDIT;
use crate::page::{Lsn, Page, PageKind, PageNumber};

/// A change to one page.
#[derive(Debug)]
pub enum HashEdit<'a> {
    FormatMeta(&'a HashMeta),
    /// Adds to the metapage's count: a handle's pending count, plus the entries that the same
    /// record adds or removes.
    AddCount(i32),
    /// Corrects the metapage's count by `missing`, which a recount found, and records that the
    /// crash at the LSN `at` is accounted for.
    Recount {
        missing: i64,
        at: Lsn,
    },
    AddBucket,
    /// Adds `count` slots to the metapage, and sets the bitmap page at which searches start.
    AddSlots {
        count: u32,
        search_from: u32,
    },
    /// Formats an empty primary page, with cells for the given number of entries.
    FormatBucket(ChainHeader, u16),
    /// Formats an empty overflow page, with cells for the given number of entries.
    FormatOverflow(ChainHeader, u16),
    SetNext(PageNumber),
    /// Sets a primary page's depth, as well as its split mark.
    SetSplit(SplitState),
    Insert(&'a [HashEntry]),
    /// Removes the entries in these cells, which are listed in ascending order.
    Remove(&'a [U16]),
    FormatBitmap {
        bits: u32,
    },
    /// Marks an overflow page as in use, by setting its bit in a bitmap page.
    ClaimBit(u32),
    /// Marks consecutive overflow pages as free, by clearing their bits in a bitmap page.
    FreeBits {
        first: u32,
        count: u32,
    },
}

impl<'a> HashEdit<'a> {
    /// Decodes the bytes that follow the `HASH_EDIT` tag. Returns `None` if they are malformed.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let edit = match fields.take::<u8>()? {
            0 => Self::FormatMeta(fields.take_rest().filter(|all| all.len() == 1)?.first()?),
            1 => Self::AddCount(fields.take::<I32>()?.get()),
            2 => Self::Recount {
                missing: fields.take::<I64>()?.get(),
                at: Lsn(fields.take::<U64>()?.get()),
            },
            3 => Self::AddBucket,
            4 => Self::AddSlots { count: fields.take_u32()?, search_from: fields.take_u32()? },
            5 => Self::FormatBucket(fields.take()?, fields.take::<U16>()?.get()),
            6 => Self::FormatOverflow(fields.take()?, fields.take::<U16>()?.get()),
            7 => Self::SetNext(PageNumber(fields.take_u32()?)),
            8 => Self::SetSplit(fields.take()?),
            9 => Self::Insert(fields.take_rest()?),
            10 => Self::Remove(fields.take_rest()?),
            11 => Self::FormatBitmap { bits: fields.take_u32()? },
            12 => Self::ClaimBit(fields.take_u32()?),
            13 => Self::FreeBits { first: fields.take_u32()?, count: fields.take_u32()? },
            _ => return None,
        };
        fields.finish(edit)
    }

    /// Prefetches the parts of `page` that `apply` is likely to use.
    #[inline]
    pub(crate) fn prefetch(&self, page: Prefetch<'_>, page_size: usize) {
        match self {
            Self::Insert([entry]) => {
                let entries = chain::max_entries(page_size) as u16;
                let [bits, cells] = chain::likely_bytes(page_size, entries, entry.code());
                page.fetch(bits).fetch(cells);
            }
            Self::Remove(_) => _ = page.fetch(0..page_size),
            _ => {}
        }
    }
}

fn meta(page: &mut Page) -> Option<&mut HashMeta> {
    page.is(PageKind::HashMeta).then(|| page.fixed_mut())?
}

fn add_count(meta: &mut HashMeta, delta: i64) {
    meta.ntuples.set(meta.ntuples.get().saturating_add(delta));
}

impl Edit for HashEdit<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let word = U32::new;
        let out = out.put(&HASH_EDIT);
        match *self {
            Self::FormatMeta(meta) => out.put(&0u8).put(meta),
            Self::AddCount(delta) => out.put(&1u8).put(&I32::new(delta)),
            Self::Recount { missing, at } => {
                out.put(&2u8).put(&I64::new(missing)).put(&U64::new(at.0))
            }
            Self::AddBucket => out.put(&3u8),
            Self::AddSlots { count, search_from } => {
                out.put(&4u8).put(&[count, search_from].map(word))
            }
            Self::FormatBucket(header, entries) => {
                out.put(&5u8).put(&header).put(&U16::new(entries))
            }
            Self::FormatOverflow(header, entries) => {
                out.put(&6u8).put(&header).put(&U16::new(entries))
            }
            Self::SetNext(next) => out.put(&7u8).put(&word(next.0)),
            Self::SetSplit(state) => out.put(&8u8).put(&state),
            Self::Insert(entries) => out.put(&9u8).put(entries),
            Self::Remove(places) => out.put(&10u8).put(places),
            Self::FormatBitmap { bits } => out.put(&11u8).put(&word(bits)),
            Self::ClaimBit(bit) => out.put(&12u8).put(&word(bit)),
            Self::FreeBits { first, count } => out.put(&13u8).put(&[first, count].map(word)),
        };
    }

    fn formats(&self) -> bool {
        use HashEdit::{FormatBitmap, FormatBucket, FormatMeta, FormatOverflow};
        matches!(self, FormatMeta(_) | FormatBucket(..) | FormatOverflow(..) | FormatBitmap { .. })
    }

    fn apply(&self, page: &mut Page) -> Option<()> {
        match *self {
            Self::FormatMeta(meta) => page.format_with(PageKind::HashMeta, meta)?,
            Self::AddCount(delta) => add_count(meta(page)?, delta.into()),
            Self::Recount { missing, at } => {
                add_count(meta(page)?, missing);
                meta(page)?.counted_at.set(at.0);
            }
            Self::AddBucket => meta(page)?.add_bucket()?,
            Self::AddSlots { count, search_from } => {
                meta(page)?.add_slots(count)?;
                meta(page)?.search_from.set(search_from);
            }
            Self::FormatBucket(header, entries) => {
                chain::format(page, PageKind::HashBucket, header, entries)?
            }
            Self::FormatOverflow(header, entries) => {
                chain::format(page, PageKind::HashOverflow, header, entries)?
            }
            Self::SetNext(next) => parts_mut(page)?.0.next.set(next.0),
            Self::SetSplit(state) => parts_mut(page)?.0.state = state,
            Self::Insert(entries) => {
                let (_, table) = parts_mut(page)?;
                entries.iter().try_for_each(|&entry| cells::insert(table, entry))?;
            }
            Self::Remove(places) => cells::remove(parts_mut(page)?.1, places)?,
            Self::FormatBitmap { bits } => bitmap::format(page, bits)?,
            Self::ClaimBit(bit) => bitmap::set(page, bit, true)?,
            Self::FreeBits { first, count } => {
                (first..first.checked_add(count)?)
                    .try_for_each(|bit| bitmap::set(page, bit, false))?;
            }
        }
        Some(())
    }
}
