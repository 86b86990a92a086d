//! Every change that can be made to a heap's pages, in the form that the log carries. Normal
//! operation and redo apply an edit with the same code. No edit looks up a transaction's status, so
//! redo needs none.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::meta::HeapMeta;
use super::page::{
    CLAIMED, DEAD, HEAP_ONLY, HeapPageHeader, REDIRECT, UNUSED, VersionHeader, is_unused,
    prefetch_version, stamp,
};
use crate::buffer::{Edit, Prefetch};
use crate::codec::{Fields, Put};
use crate::page::{Page, PageKind};
use crate::txn::Xid;

/// The first byte of an encoded heap edit. The hash index uses 1, and the B-tree 2.
pub const HEAP_EDIT: u8 = 3;

/// A change that pruning or vacuum makes to one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fix {
    /// Makes the slot unused.
    Free,
    /// Removes the slot's version or redirect, but keeps the slot from being reused.
    MakeDead,
    /// Erases the version's creator.
    Freeze,
    /// Erases the version's deleter or claimant, and its link to the next version.
    Undelete,
    /// Makes the slot a redirect to this one.
    Redirect(u16),
}

/// A slot number and a [`Fix`], as the log stores them.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SlotFix {
    slot: U16,
    fix: U16,
}

/// A fix is encoded as its index here. A redirect is this array's length plus its target.
const PLAIN_FIXES: [Fix; 4] = [Fix::Free, Fix::MakeDead, Fix::Freeze, Fix::Undelete];

impl SlotFix {
    pub(super) fn new(slot: u16, fix: Fix) -> Self {
        let code = match fix {
            Fix::Redirect(target) => PLAIN_FIXES.len() + usize::from(target),
            plain => PLAIN_FIXES.iter().take_while(|&&other| other != plain).count(),
        };
        Self { slot: slot.into(), fix: U16::new(code as u16) }
    }

    fn fix(self) -> Fix {
        let redirect = || Fix::Redirect(self.fix.get() - PLAIN_FIXES.len() as u16);
        PLAIN_FIXES.get(usize::from(self.fix)).copied().unwrap_or_else(redirect)
    }
}

impl std::fmt::Debug for SlotFix {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {:?}", self.slot, self.fix())
    }
}

/// One logged change to one page of a heap.
#[derive(Debug)]
pub enum HeapEdit<'a> {
    /// Formats the metapage with these contents.
    WriteMeta { meta: &'a HeapMeta, next_id: u64 },
    /// Sets the page count in the metapage.
    SetPages(u32),
    /// Formats an empty page for versions.
    Format,
    /// Adds a root version that is created by `xid`. With `Xid::NONE`, it is frozen from the start.
    Insert { slot: u16, xid: Xid, data: &'a [u8] },
    /// Adds root versions in consecutive slots, from `slot` on. `images` has the data of each,
    /// preceded by its length.
    InsertAll { slot: u16, xid: Xid, images: &'a [u8] },
    /// Marks a version as deleted by `xid`.
    Delete { slot: u16, xid: Xid },
    /// Marks a version as claimed by `xid`.
    Claim { slot: u16, xid: Xid },
    /// Makes a heap-only update: adds a version in `slot`, and marks the one in `old` as deleted
    /// and links it to the new one.
    Update { old: u16, slot: u16, xid: Xid, data: &'a [u8] },
    /// Replaces the data of a version that only its creator can see.
    Overwrite { slot: u16, data: &'a [u8] },
    /// Applies `fixes` in order, raises the header's `pruned_through` to `through`, and sets its
    /// `oldest_deleter`.
    Prune { through: Xid, oldest_deleter: Xid, fixes: &'a [SlotFix] },
}

impl<'a> HeapEdit<'a> {
    /// Decodes the bytes that follow [`HEAP_EDIT`]. Returns `None` if they are malformed.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let slot = |fields: &mut Fields<'_>| fields.take().map(U16::get);
        let xid = |fields: &mut Fields<'_>| fields.take_varint().map(Xid);
        let f = &mut fields;
        let edit = match f.take::<u8>()? {
            0 => {
                let (meta, rest) = HeapMeta::ref_from_prefix(f.0).ok()?;
                f.0 = rest;
                Self::WriteMeta {
                    meta,
                    next_id: if rest.is_empty() { 0 } else { f.take_varint()? },
                }
            }
            1 => Self::SetPages(f.take_u32()?),
            2 => Self::Format,
            3 => Self::Insert { slot: slot(f)?, xid: xid(f)?, data: f.take_rest()? },
            4 => Self::Delete { slot: slot(f)?, xid: xid(f)? },
            5 => Self::Update { old: slot(f)?, slot: slot(f)?, xid: xid(f)?, data: f.take_rest()? },
            6 => Self::Overwrite { slot: slot(f)?, data: f.take_rest()? },
            7 => Self::Prune { through: xid(f)?, oldest_deleter: xid(f)?, fixes: f.take_rest()? },
            8 => Self::InsertAll { slot: slot(f)?, xid: xid(f)?, images: f.take_rest()? },
            9 => Self::Claim { slot: slot(f)?, xid: xid(f)? },
            _ => return None,
        };
        fields.finish(edit)
    }

    /// Prefetches the parts of `page` that `apply` is likely to use.
    #[inline]
    pub(crate) fn prefetch(&self, page: Prefetch<'_>, page_size: usize) {
        match *self {
            Self::Update { old, data, .. } => {
                prefetch_version(page, page_size, old, data.len());
                page.fetch_edges_of_gap();
            }
            Self::Delete { slot, .. } => prefetch_version(page, page_size, slot, 0),
            Self::Prune { .. } => _ = page.fetch(0..page.gap().start),
            _ => {}
        }
    }

    /// Returns the transaction id that the edit stamps on the page, if it stamps one.
    pub fn xid(&self) -> Option<Xid> {
        match *self {
            Self::Insert { xid, .. }
            | Self::InsertAll { xid, .. }
            | Self::Delete { xid, .. }
            | Self::Claim { xid, .. }
            | Self::Update { xid, .. } => Some(xid),
            _ => None,
        }
    }
}

impl Edit for HeapEdit<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let out = out.put(&HEAP_EDIT);
        match *self {
            Self::WriteMeta { meta, next_id: 0 } => out.put(&0u8).put(meta),
            Self::WriteMeta { meta, next_id } => out.put(&0u8).put(meta).put_varint(next_id),
            Self::SetPages(pages) => out.put(&1u8).put(&U32::new(pages)),
            Self::Format => out.put(&2u8),
            Self::Insert { slot, xid, data } => {
                out.put(&3u8).put(&U16::new(slot)).put_varint(xid.0).put(data)
            }
            Self::InsertAll { slot, xid, images } => {
                out.put(&8u8).put(&U16::new(slot)).put_varint(xid.0).put(images)
            }
            Self::Delete { slot, xid } => out.put(&4u8).put(&U16::new(slot)).put_varint(xid.0),
            Self::Claim { slot, xid } => out.put(&9u8).put(&U16::new(slot)).put_varint(xid.0),
            Self::Update { old, slot, xid, data } => {
                out.put(&5u8).put(&[old, slot].map(U16::new)).put_varint(xid.0).put(data)
            }
            Self::Overwrite { slot, data } => out.put(&6u8).put(&U16::new(slot)).put(data),
            Self::Prune { through, oldest_deleter, fixes } => {
                out.put(&7u8).put_varint(through.0).put_varint(oldest_deleter.0).put(fixes)
            }
        };
    }

    fn formats(&self) -> bool {
        matches!(self, Self::WriteMeta { .. } | Self::Format)
    }

    fn apply(&self, page: &mut Page) -> Option<()> {
        match *self {
            Self::WriteMeta { meta, next_id } => {
                page.format_with(PageKind::HeapMeta, meta)?;
                if next_id == 0 {
                    Some(())
                } else {
                    page.insert(0, 0, U64::new(next_id).as_bytes())
                }
            }
            Self::SetPages(pages) => page
                .is(PageKind::HeapMeta)
                .then(|| page.fixed_mut::<HeapMeta>().map(|it| it.pages.set(pages)))?,
            Self::Format => page.format_with(PageKind::HeapPage, &HeapPageHeader::default()),
            Self::Insert { slot, xid, data } => add(page, slot, xid, 0, data),
            Self::InsertAll { mut slot, xid, images } => {
                let mut images = Fields(images);
                while !images.0.is_empty() {
                    add(page, slot, xid, 0, images.take_sized()?)?;
                    slot += 1;
                }
                Some(())
            }
            Self::Delete { slot, xid } => delete(page, slot, xid, None),
            Self::Claim { slot, xid } => claim(page, slot, xid),
            Self::Update { old, slot, xid, data } => {
                add(page, slot, xid, HEAP_ONLY, data)?;
                delete(page, old, xid, Some(slot))
            }
            Self::Overwrite { slot, data } => {
                let prefix = *prefix(page, slot)?;
                let slot = usize::from(slot);
                page.replace(slot, page.slots()[slot].head(), &[prefix.as_bytes(), data])
            }
            Self::Prune { through, oldest_deleter, fixes } => {
                fixes.iter().try_for_each(|fix| apply_fix(page, fix.slot.get(), fix.fix()))?;
                trim_unused(page)?;
                let header = header(page)?;
                header.pruned_through = header.pruned_through.max(through.0.into());
                header.oldest_deleter.set(oldest_deleter.0);
                if oldest_deleter == Xid::NONE {
                    header.deleted_bytes.set(0);
                }
                Some(())
            }
        }
    }
}

fn header(page: &mut Page) -> Option<&mut HeapPageHeader> {
    page.is(PageKind::HeapPage).then(|| page.fixed_mut())?
}

fn prefix(page: &mut Page, slot: u16) -> Option<&mut VersionHeader> {
    header(page)?;
    Some(VersionHeader::mut_from_prefix(page.item_mut(slot.into())?).ok()?.0)
}

/// Puts a new version in `slot`, which must be unused or just past the end of the slot array.
/// Returns `None` if it is neither, or if the version does not fit.
fn add(page: &mut Page, slot: u16, xid: Xid, flags: u16, data: &[u8]) -> Option<()> {
    let slot = usize::from(slot);
    let prefix = VersionHeader { deleter: U32::ZERO, link: flags.into() };
    let is_new = slot == page.slots().len();
    if is_new {
        let item = page.insert_blank(slot, stamp(xid), size_of::<VersionHeader>() + data.len())?;
        let (front, back) = item.split_at_mut(size_of::<VersionHeader>());
        front.copy_from_slice(prefix.as_bytes());
        back.copy_from_slice(data);
    } else {
        page.slots().get(slot).filter(|slot| is_unused(slot))?;
        page.replace(slot, stamp(xid), &[prefix.as_bytes(), data])?;
    }
    let header = header(page)?;
    header.unused_slots.set(header.unused_slots.get().checked_sub((!is_new).into())?);
    header.first_unused.set(slot as u16 + 1);
    header.newest = header.newest.max(xid.0.into());
    Some(())
}

/// Sets a version's deleter and link, and updates the page's header to match.
fn delete(page: &mut Page, slot: u16, xid: Xid, next: Option<u16>) -> Option<()> {
    let prefix = prefix(page, slot)?;
    prefix.deleter.set(stamp(xid));
    prefix.link.set(prefix.link.get() & HEAP_ONLY | next.map_or(0, |next| next + 1));
    let bytes = page.item_mut(slot.into())?.len() as u16;
    let header = header(page)?;
    header.deleted_bytes.set(header.deleted_bytes.get().saturating_add(bytes));
    header.newest = header.newest.max(xid.0.into());
    if xid != Xid::NONE && (header.oldest_deleter == 0 || xid.0 < header.oldest_deleter.get()) {
        header.oldest_deleter.set(xid.0);
    }
    Some(())
}

/// Sets a version's claimant, in place of any deleter that has aborted.
fn claim(page: &mut Page, slot: u16, xid: Xid) -> Option<()> {
    let prefix = prefix(page, slot)?;
    prefix.deleter.set(stamp(xid));
    prefix.link.set(prefix.link.get() & HEAP_ONLY | CLAIMED);
    let header = header(page)?;
    header.newest = header.newest.max(xid.0.into());
    Some(())
}

fn apply_fix(page: &mut Page, slot: u16, fix: Fix) -> Option<()> {
    match fix {
        Fix::Free => page.replace(slot.into(), UNUSED, &[]),
        Fix::MakeDead => page.replace(slot.into(), DEAD, &[]),
        Fix::Redirect(target) => page.replace(slot.into(), REDIRECT + u32::from(target), &[]),
        Fix::Freeze => prefix(page, slot).map(drop).map(|()| page.set_head(slot.into(), 0)),
        Fix::Undelete => delete(page, slot, Xid::NONE, None),
    }
}

/// Drops the unused slots at the end of the slot array, and recounts those that remain.
fn trim_unused(page: &mut Page) -> Option<()> {
    let used = page.slots().iter().rposition(|slot| !is_unused(slot)).map_or(0, |last| last + 1);
    let trimmed = Vec::from_iter((used..page.slots().len()).map(|slot| U16::new(slot as u16)));
    if !trimmed.is_empty() {
        page.remove(&trimmed)?;
    }
    let unused = page.slots().iter().filter(|slot| is_unused(slot)).count();
    let header = header(page)?;
    header.unused_slots.set(unused as u16);
    header.first_unused.set(0);
    Some(())
}
