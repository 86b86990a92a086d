//! Reading and redoing heap pages that may lack some of their changes. Nothing here follows a chain,
//! since a lost change can break one.

use zerocopy::FromBytes;

use super::RowId;
use super::edit::{Fix, HeapEdit, SlotFix};
use super::meta::{HeapMeta, next_id_in};
use super::page::{HeapPageHeader, UNUSED, VersionHeader, is_unused};
use crate::buffer::Edit;
use crate::codec::Fields;
use crate::page::{Lsn, Page, PageKind, PageNumber};
use crate::txn::Xid;

/// A row version, taken without regard to its chain.
#[derive(Clone, Copy)]
pub struct LoneVersion<'a> {
    pub id: RowId,
    /// `None` if it is frozen.
    pub creator: Option<Xid>,
    pub deleter: Option<Xid>,
    pub data: &'a [u8],
}

fn header_of(page: &Page) -> Option<&HeapPageHeader> {
    page.fixed().filter(|_| page.is(PageKind::HeapPage))
}

/// Returns every version in the page, and none if it is not a heap page.
pub fn lone_versions(page: &Page, number: PageNumber) -> impl Iterator<Item = LoneVersion<'_>> {
    (0..).zip(page.slots()).filter_map(move |(place, slot)| {
        let header = header_of(page)?;
        let (prefix, data) = VersionHeader::ref_from_prefix(page.item(slot)).ok()?;
        let creator = header.widen(slot.head());
        let deleter = header.widen(prefix.deleter_and_claimant().0);
        Some(LoneVersion { id: RowId::new(number, place), creator, deleter, data })
    })
}

/// Returns the transactions that the page shows to have committed: any whose version another has
/// deleted, and the newest whose work pruning has made permanent.
pub fn proven_commits(page: &Page) -> impl Iterator<Item = Xid> {
    let was_seen = |it: &LoneVersion<'_>| it.deleter.is_some() && it.deleter != it.creator;
    let creators = lone_versions(page, PageNumber(0)).filter(was_seen).filter_map(|it| it.creator);
    let pruned = header_of(page).map(|header| Xid(header.pruned_through.get()));
    creators.chain(pruned.filter(|&xid| xid != Xid::NONE))
}

/// Returns the number of pages that a heap's metapage counts, or `None` if it is not one.
pub fn counted_pages(page: &Page) -> Option<u32> {
    let meta = page.fixed::<HeapMeta>().filter(|_| page.is(PageKind::HeapMeta))?;
    Some(meta.pages.get())
}

/// Makes `page` the metapage of a heap that has this many pages. It keeps the reserved ids of `old`,
/// the page that it replaces, if that is sound.
pub fn format_metapage(page: &mut Page, pages: u32, old: Option<&Page>) {
    let next_id = old.filter(|old| old.is(PageKind::HeapMeta)).and_then(next_id_in).unwrap_or(0);
    let meta = HeapMeta { pages: pages.into(), ..HeapMeta::new(100, Lsn(0)) };
    HeapEdit::WriteMeta { meta: &meta, next_id }.apply(page).expect("a metapage fits any page");
}

impl HeapEdit<'_> {
    /// Applies as much of the edit as it can to a page that may have missed earlier ones. Returns
    /// false if the page was not as the edit expects, which shows that it has.
    ///
    /// If a new version does not fit, those that are `is_garbage` make room for it.
    pub fn apply_despite_gaps(
        &self,
        page: &mut Page,
        is_garbage: &dyn Fn(&LoneVersion<'_>) -> bool,
    ) -> bool {
        match *self {
            Self::Insert { slot, .. } | Self::Update { slot, .. } => {
                let was_vacant = vacate(page, slot);
                if self.apply(page).is_some() {
                    return was_vacant;
                }
                let is_added = page.slots().get(usize::from(slot)).is_some_and(|it| !it.is_empty());
                if !is_added {
                    let garbage = lone_versions(page, PageNumber(0)).filter(is_garbage);
                    let garbage = Vec::from_iter(garbage.map(|version| version.id.slot()));
                    garbage.into_iter().for_each(|slot| free(page, slot));
                    vacate(page, slot);
                    self.apply(page);
                }
                false
            }
            Self::InsertAll { slot, xid, images } => {
                let mut images = Fields(images);
                let mut has_fitted = true;
                for (slot, data) in (slot..u16::MAX).zip(std::iter::from_fn(|| images.take_sized()))
                {
                    let insert = HeapEdit::Insert { slot, xid, data };
                    has_fitted &= insert.apply_despite_gaps(page, is_garbage);
                }
                has_fitted
            }
            Self::Prune { through, oldest_deleter, fixes } => {
                let has_fitted = self.apply(page).is_some();
                for fixes in fixes.chunks(1).filter(|_| !has_fitted) {
                    HeapEdit::Prune { through, oldest_deleter, fixes }.apply(page);
                }
                has_fitted
            }
            _ => self.apply(page).is_some(),
        }
    }
}

fn free(page: &mut Page, slot: u16) {
    let oldest_deleter = Xid(header_of(page).map_or(0, |header| header.oldest_deleter.get()));
    let fixes = &[SlotFix::new(slot, Fix::Free)];
    HeapEdit::Prune { through: Xid::NONE, oldest_deleter, fixes }.apply(page);
}

/// Makes `slot` unused, or the first past the end of the slot array. Returns whether it was already.
fn vacate(page: &mut Page, slot: u16) -> bool {
    if header_of(page).is_none() {
        return false;
    }
    let place = usize::from(slot);
    if page.slots().get(place).map_or(place == page.slots().len(), is_unused) {
        return true;
    }
    free(page, slot);
    while page.slots().len() < place && page.insert(page.slots().len(), UNUSED, &[]).is_some() {
        page.fixed_mut::<HeapPageHeader>().expect("it was checked").unused_slots += 1;
    }
    false
}
