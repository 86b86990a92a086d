//! The layout of the tree's pages: the metapage, and the nodes.
//!
//! A node is a slotted page whose fixed area is a `NodeHeader`. Its first item is its high key, and
//! the others follow in order. The rightmost node of a level has no high key, and keeps a blank
//! item in its place.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::regions::Regions;
use super::tuple::{Bound, Item, MAX_OVERHEAD, Tuple};
use crate::buffer::Latched;
use crate::damage::Rule;
use crate::error::{Details, Error, Result};
use crate::page::{HEADER_BYTES, PageKind, PageNumber};

pub(super) const METAPAGE: PageNumber = PageNumber(0);
pub(super) const ROOT: PageNumber = PageNumber(1);
/// The place (slot index) of the first item after the high key.
pub(super) const FIRST: usize = 1;

/// Decodes a stored page number. No node links to the metapage, so zero stands for no link.
fn link(number: U32) -> Option<PageNumber> {
    Some(PageNumber(number.get())).filter(|&number| number != METAPAGE)
}

/// The contents of the metapage.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct BTreeMeta {
    /// Nonzero until the build has written the whole tree.
    pub is_building: u8,
    pub fillfactor: u8,
    /// How far from the middle an ordinary leaf may split, in percent of a page.
    pub split_reach: u8,
    /// The level of the page in `dying`.
    pub dying_level: u8,
    /// The topmost page of the deletion in progress that is still linked to its level, though it
    /// has no downlink. Zero if no deletion is in progress.
    pub dying: U32,
    /// The most items that a node may hold besides its high key. Scenarios lower it, so that a few
    /// entries cause a split.
    pub items_per_node: U16,
    /// Where to look for free pages after opening. Only a hint.
    pub free: Regions,
}

impl BTreeMeta {
    pub(super) fn new(fillfactor: u8, split_reach: u8, items_per_node: u16) -> Self {
        Self {
            is_building: 1,
            fillfactor,
            split_reach,
            dying_level: 0,
            dying: U32::ZERO,
            items_per_node: items_per_node.into(),
            free: Regions::NONE,
        }
    }

    /// Copies the metapage's contents, or reports damage if its kind or a field is invalid.
    pub(super) fn read<'a>(page: &impl Latched<'a>) -> Result<Self> {
        let is_sound = |meta: &Self| {
            meta.items_per_node >= 3
                && (10..=100).contains(&meta.fillfactor)
                && meta.free.is_sound()
        };
        let meta =
            page.fixed().copied().filter(|meta| page.is(PageKind::TreeMeta) && is_sound(meta));
        meta.ok_or_else(|| {
            page.id().damage(Rule::PageLayout, "it is not a B-tree's metapage").into()
        })
    }

    /// Returns the page number and level at which the deletion in progress, if any, continues.
    pub(super) fn dying(&self) -> Option<(PageNumber, u8)> {
        Some((link(self.dying)?, self.dying_level))
    }

    pub(super) fn with_dying(self, top: Option<(PageNumber, u8)>) -> Self {
        let (page, dying_level) = top.unwrap_or((METAPAGE, 0));
        Self { dying: page.0.into(), dying_level, ..self }
    }
}

/// The limits on what one node holds. An item may take at most a quarter of the bytes, so an
/// overfull node can always be split into two that fit.
#[derive(Clone, Copy)]
pub(super) struct NodeCapacity {
    pub bytes: usize,
    /// The most items, counting the high key.
    pub items: usize,
}

impl NodeCapacity {
    pub(super) fn new(page_size: usize, meta: &BTreeMeta) -> Self {
        Self {
            bytes: page_size - HEADER_BYTES - size_of::<NodeHeader>(),
            items: usize::from(meta.items_per_node) + 1,
        }
    }

    /// Returns the *weight* of an item of this size: its bytes, but at least an equal share of a
    /// node that holds the most items allowed. Code that keeps a node's total weight within its
    /// bytes thus respects a scenario's limit on items too.
    pub(super) fn weigh(self, bytes: usize) -> usize {
        bytes.max(self.bytes / self.items)
    }

    pub(super) fn weight_of(self, tuples: &[Tuple]) -> usize {
        tuples.iter().map(|tuple| self.weigh(tuple.bytes())).sum()
    }

    /// Returns the size limit of a posting list, which is an item with several rows. It is small
    /// enough to leave a split many places to cut, and to log cheaply when one row changes.
    pub(super) fn posting_bytes(self) -> usize {
        self.bytes / 16
    }

    /// Returns an error if an entry with this key and payload could exceed a quarter of a node.
    pub(super) fn require_fit(self, key: &[u8], payload: &[u8]) -> Result<()> {
        let size = key.len() + payload.len();
        let limit = self.bytes / 4 - MAX_OVERHEAD;
        if size <= limit {
            return Ok(());
        }
        Err(Error::LimitReached(
            Details::new(format!(
                "a key and payload of {size} bytes are over this page size's limit of {limit}"
            ))
            .with_limit(limit)
            .with_actual(size),
        ))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum NodeState {
    /// An ordinary node.
    Live,
    /// The node has split, and its new right sibling has no downlink yet.
    Unfinished,
    /// An empty leaf that has been detached from the tree above, but is still linked to its level.
    /// Its one item records its old lower bound, by which the left sibling is found.
    Dying,
    /// Unlinked from its level. The page's LSN is the time of the deletion. Only the right link is
    /// still meaningful, for searches that were already on their way here.
    Deleted,
    /// Added when the file was extended, and never yet used as a node.
    Spare,
}

/// The fixed area of a node's page.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
#[repr(C)]
pub struct NodeHeader {
    right: U32,
    /// Leaves are at zero.
    pub level: u8,
    state: u8,
}

impl NodeHeader {
    pub(super) fn new(level: u8, right: Option<PageNumber>, state: NodeState) -> Self {
        Self { right: right.unwrap_or(METAPAGE).0.into(), level, state: state as u8 }
    }

    #[inline]
    pub(super) fn right(&self) -> Option<PageNumber> {
        link(self.right)
    }

    /// Decodes the state. Returns `None` for an unknown value, which means that the page is
    /// damaged.
    #[inline]
    pub(super) fn state(&self) -> Option<NodeState> {
        use NodeState::{Deleted, Dying, Live, Spare, Unfinished};
        [Live, Unfinished, Dying, Deleted, Spare].get(usize::from(self.state)).copied()
    }

    pub(super) fn with_state(self, state: NodeState) -> Self {
        Self { state: state as u8, ..self }
    }

    pub(super) fn with_right(self, right: Option<PageNumber>) -> Self {
        Self { right: right.unwrap_or(METAPAGE).0.into(), ..self }
    }
}

/// A latched node. `header` and `state` are as they were when it was latched.
pub struct Node<Guard> {
    pub page: Guard,
    pub header: NodeHeader,
    pub state: NodeState,
    /// The node's position in the left-to-right sequence of latches that this operation has taken
    /// on its level. It becomes part of the latch's rank, so that the lock order can be checked.
    pub turn: u32,
}

impl<'a, Guard: Latched<'a>> Node<Guard> {
    /// Wraps a latched page, or reports damage if the page is not a B-tree node.
    #[inline]
    pub(super) fn of(page: Guard, turn: u32) -> Result<Self> {
        let header = page
            .fixed::<NodeHeader>()
            .copied()
            .filter(|_| page.is(PageKind::TreeNode) && !page.slots().is_empty());
        match header.and_then(|header| Some((header, header.state()?))) {
            Some((header, state)) => Ok(Self { page, header, state, turn }),
            None => Err(page
                .id()
                .damage(Rule::OneOwner, "a link leads to it, but it is no B-tree node")
                .into()),
        }
    }

    #[cold]
    pub(super) fn damage(&self, rule: Rule, detail: impl ToString) -> Error {
        self.page.id().damage(rule, detail).into()
    }

    pub(super) fn number(&self) -> PageNumber {
        self.page.id().number
    }

    /// Returns whether the node covers no range, because it is being deleted, deleted or spare.
    #[inline]
    pub(super) fn is_dead(&self) -> bool {
        !matches!(self.state, NodeState::Live | NodeState::Unfinished)
    }

    /// Returns the place just past the last item.
    #[inline]
    pub(super) fn end(&self) -> usize {
        self.page.slots().len()
    }

    #[inline]
    pub(super) fn item(&self, place: usize) -> Result<Item<'_>> {
        let item = self
            .page
            .slots()
            .get(place)
            .and_then(|slot| Item::parse(slot.head(), self.page.item(slot)));
        item.ok_or_else(|| {
            self.damage(Rule::PageLayout, format!("item {place} is missing or malformed"))
        })
    }

    /// Returns the exclusive upper bound of the node's range, or `None` for a level's rightmost
    /// node.
    pub(super) fn high_key(&self) -> Result<Option<Bound>> {
        self.header.right().map(|_| Ok(self.item(0)?.bound())).transpose()
    }

    /// Returns the page that the downlink at `place` points to.
    #[inline]
    pub(super) fn child(&self, place: usize) -> Result<PageNumber> {
        let child = U32::read_from_bytes(self.item(place)?.payload).ok().and_then(link);
        child.ok_or_else(|| self.damage(Rule::PageLayout, format!("item {place} has no downlink")))
    }

    /// Decodes every item, starting with the high key.
    pub(super) fn tuples(&self) -> Result<Vec<Tuple>> {
        // Leave room for the items that an insert is about to add.
        let mut tuples = Vec::with_capacity(self.end() + 2);
        for place in 0..self.end() {
            tuples.push(self.item(place)?.to_tuple());
        }
        Ok(tuples)
    }
}
